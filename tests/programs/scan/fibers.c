/* fibers SWITCH STACK THREAD MOMENT
 *
 * A scheduler holds a block of 7000 bytes and runs a fiber, which holds one of 500. Each has its
 * pointer only in its own frame. A block of 30 bytes is lost.
 *
 *   SWITCH   ucontext, assembly, jump (setjmp and longjmp) or signal (a handler on sigaltstack)
 *   STACK    local (an array in an outer frame), below (far down the thread's stack), main (an
 *            array of the main thread), global, malloc or mmap
 *   THREAD   main or worker
 *   MOMENT   inside (the fiber sets the mark "now" and exits), outside (the scheduler does, with
 *            the fiber suspended), waiting (the fiber sleeps, and another thread does) or idle
 *            (the same, but the fiber holds nothing and has no frame of its own) */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE /* which forbids a longjmp to another stack */
#include <panoheap/marks.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define SITE __attribute__((noipa))

enum { STACK_BYTES = 1 << 17 };

static char **words;
static char *main_array, global_array[STACK_BYTES] __attribute__((aligned(16)));
static ucontext_t scheduler_context, fiber_context;
static jmp_buf scheduler_jump, fiber_jump;
static void *scheduler_top, *fiber_top;
static sem_t is_waiting;

static bool chose(int position, const char *word) { return strcmp(words[position], word) == 0; }

/* Like most switches written by hand, these have no unwind tables. call_on leaves the frame
 * pointer as it is, so that following it leads back to the scheduler. */
void switch_to(void **saved, void *top), call_on(void **saved, void *top, void (*start)(void));
#ifdef __aarch64__
__asm__(".macro each op\n"
        "  \\op x19, x20, [sp]; \\op x21, x22, [sp, #16]; \\op x23, x24, [sp, #32]\n"
        "  \\op x25, x26, [sp, #48]; \\op x27, x28, [sp, #64]; \\op x29, x30, [sp, #80]\n"
        ".endm\n"
        ".macro save\n"
        "  sub sp, sp, #96; each stp; mov x9, sp; str x9, [x0]; mov sp, x1\n"
        ".endm\n"
        ".text\n"
        "switch_to: save; each ldp; add sp, sp, #96; ret\n"
        "call_on: save; blr x2; brk #0\n");
#else
__asm__(".macro save\n"
        "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi); mov %rsi, %rsp\n"
        ".endm\n"
        ".text\n"
        "switch_to: save; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n"
        "call_on: save; call *%rdx; ud2\n");
#endif

SITE static void take(void *volatile *slot, size_t bytes) { *slot = calloc(1, bytes); }

/* So that no copy of a pointer stays below the caller's frame. */
SITE static void wipe(void)
{
    char below[8192];
    explicit_bzero(below, sizeof below);
}

SITE static void end(void)
{
    ph_mark_point("now");
    exit(0);
}

SITE static void fiber(void)
{
    if (chose(4, "idle")) {
        sem_post(&is_waiting);
        sleep(1000);
        return;
    }
    void *volatile job;
    take(&job, 500);
    wipe();
    if (chose(4, "inside"))
        end();
    if (chose(4, "waiting")) {
        sem_post(&is_waiting);
        for (;;)
            pause();
    }
    if (chose(1, "ucontext"))
        swapcontext(&fiber_context, &scheduler_context);
    else if (chose(1, "assembly"))
        switch_to(&fiber_top, scheduler_top);
    else if (!_setjmp(fiber_jump))
        _longjmp(scheduler_jump, 1);
    free(job);
}

static void on_signal(int number)
{
    (void)number;
    fiber();
}

SITE static void schedule(char *stack)
{
    void *volatile level;
    take(&level, 7000);
    wipe();
    if (chose(1, "ucontext")) {
        getcontext(&fiber_context);
        fiber_context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
        makecontext(&fiber_context, fiber, 0);
        swapcontext(&scheduler_context, &fiber_context);
    } else if (chose(1, "signal")) {
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_BYTES}, NULL);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK},
                  NULL);
        if (!_setjmp(scheduler_jump))
            raise(SIGUSR1);
    } else if (!_setjmp(scheduler_jump)) {
        call_on(&scheduler_top, stack + STACK_BYTES, fiber);
    }
    end();
    free(level);
}

static void *run(void *unused)
{
    char array[STACK_BYTES] __attribute__((aligned(16))) = {0};
    void *volatile lost;
    take(&lost, 30);
    lost = NULL;
    wipe();
    schedule(chose(2, "local")    ? array
             : chose(2, "below")  ? (char *)((uintptr_t)array - 2 * STACK_BYTES)
             : chose(2, "main")   ? main_array
             : chose(2, "global") ? global_array
             : chose(2, "malloc") ? calloc(1, STACK_BYTES)
                                  : mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0));
    __asm__ volatile("" : : "r"(array) : "memory");
    return unused;
}

static void *end_later(void *unused)
{
    sem_wait(&is_waiting);
    usleep(20000);
    end();
    return unused;
}

/* The main thread holds a block of 90000 bytes too, below its array. */
SITE static void start(void)
{
    void *volatile world;
    take(&world, 90000);
    wipe();
    pthread_t thread;
    pthread_create(&thread, NULL, end_later, NULL);
    if (chose(3, "main"))
        run(NULL);
    pthread_create(&thread, NULL, run, NULL);
    pthread_join(thread, NULL);
    free(world);
}

int main(int argc, char **argv)
{
    char array[STACK_BYTES] __attribute__((aligned(16))) = {0};
    main_array = array;
    words = argv;
    sem_init(&is_waiting, 0, 0);
    if (argc == 5)
        start();
    main_array = NULL;
    return 1;
}
