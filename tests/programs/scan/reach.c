/* reach SHAPE lose|keep: builds heap shapes, and drops or keeps the way to them. */
#define _GNU_SOURCE
#include <panoheap/marks.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SITE __attribute__((noipa))

struct node {
    struct node *next, *other;
    char data[];
};

static bool keeps;
static void *volatile roots[64];
static __thread void *volatile in_tls;
static sem_t ready;

SITE static void hold(void *block)
{
    static int count;
    if (keeps)
        roots[count++] = block;
}

SITE static struct node *list(int length, size_t size)
{
    struct node *head = NULL;
    while (length--) {
        struct node *node = malloc(size);
        memset(node, 0, size);
        node->next = head;
        head = node;
    }
    return head;
}

SITE static struct node *ring(int length, size_t size)
{
    struct node *head = list(length, size), *last = head;
    for (; last->next; last = last->next)
        last->next->other = last;
    return last->next = head;
}

SITE static void *parent_of(void *child)
{
    struct node *parent = calloc(1, 88);
    parent->other = child;
    return parent;
}

static void lists(void)
{
    hold(list(1000, 24));
    hold(list(3, 300000));
    hold(malloc(0));

    /* What a freed block pointed to is lost, wherever in the block the pointer was. */
    void *volatile *table = calloc(100, sizeof *table);
    for (int i = 0; i < 20; i++)
        hold(table[5 * i] = list(1, 40));
    free((void *)table);

    /* The allocator's pointer to the top of the heap leads into this one. */
    hold(list(1, 2008));
}

static void cycles(void)
{
    hold(ring(1, 32));
    hold(ring(2, 48));
    hold(ring(50, 64));
    hold(parent_of(ring(7, 80)));
}

static void interior(void)
{
    roots[60] = (char *)list(4, 100) + 50;
    roots[61] = (char *)list(1, 24) + 16;
    roots[62] = parent_of((char *)list(1, 200) + 199);
    hold(parent_of((char *)list(1, 120) + 8));
    char *block = (char *)list(1, 64);
    roots[63] = block + 64;
    hold(block);
}

static void mappings(void)
{
    const int access = PROT_READ | PROT_WRITE;
    void **own = mmap(NULL, 1 << 20, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void **raw = (void **)syscall(SYS_mmap, NULL, 4096, access, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    own[70000] = list(2, 56);
    raw[1] = list(2, 72);
    mprotect(own, 1 << 20, PROT_READ);
    if (!keeps) {
        munmap(own, 1 << 20);
        munmap(raw, 4096);
    }
}

/* Without address randomisation the heap directly follows the zeroed data. Older kernels make one
 * mapping of the two at once, and newer ones after a change such as this. */
static void globals(void)
{
    extern char data_end[] __asm__("_end");
    static void *volatile large[1 << 14];
    large[10000] = list(2, 280);
    hold(list(2, 296));
    void *heap = (void *)(((uintptr_t)data_end + 4095) & -(uintptr_t)4096);
    mprotect(heap, 4096, PROT_READ);
    mprotect(heap, 4096, PROT_READ | PROT_WRITE);
}

static void *ends(void *argument)
{
    struct node *volatile on_stack[64];
    for (int i = 0; i < 8; i++)
        hold(on_stack[8 * i] = list(2, 136));
    hold(argument);
    return NULL;
}

static void *sleeps(void *unused)
{
    struct node *volatile on_stack = list(3, 152);
    in_tls = list(2, 168);
    hold(list(2, 184));
    free(list(1, 16));
    sem_post(&ready);
    while (on_stack)
        pause();
    return unused;
}

/* Only a register has the address, and memory only its complement. */
static void *spins(void *hidden)
{
    sem_post(&ready);
#ifdef __aarch64__
    __asm__ volatile("mvn x21, %0; mov x8, %2; str x8, [%1]; 1: svc #0; b 1b"
                     :
                     : "r"(hidden), "r"(&roots[59]), "i"(SYS_sched_yield)
                     : "x21", "x8", "x0", "memory");
#else
    __asm__ volatile("mov %0, %%r13; not %%r13; movl $1, (%1); 1: mov %2, %%eax; syscall; jmp 1b"
                     :
                     : "r"(hidden), "r"(&roots[59]), "i"(SYS_sched_yield)
                     : "r13", "rax", "rcx", "r11", "memory");
#endif
    return NULL;
}

SITE static uintptr_t hidden_list(void) { return ~(uintptr_t)list(2, 216); }

static void threads(void)
{
    pthread_t thread;
    sem_init(&ready, 0, 0);
    in_tls = list(2, 104);
    pthread_create(&thread, NULL, sleeps, NULL);
    sem_wait(&ready);
    pthread_create(&thread, NULL, spins, (void *)hidden_list());
    sem_wait(&ready);
    while (!roots[59])
        usleep(1000);
    pthread_create(&thread, NULL, ends, list(1, 232));
    pthread_join(thread, NULL);
}

/* exit may push what is left in rax, which Valgrind takes for a pointer. So there it is cleared. */
static uint64_t leftover_mask = UINT64_MAX;

/* Exits while a caller still has a block in a register that calls preserve. */
SITE static void leave(void)
{
#ifdef __x86_64__
    __asm__ volatile("and %0, %%rax" : : "m"(leftover_mask) : "rax");
#endif
    exit(0);
}

static void early_exit(void)
{
    struct node *block = list(2, 248);
    hold(list(2, 264));
    leave();
    free(block);
}

static void huge(void) { hold(malloc(200 << 20)); }

SITE static void fill_stack(void *word)
{
    void *volatile words[2048];
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = word;
    (void)words[0];
}

/* Sets a signal's action while the unused stack is full of pointers to a block. */
static void action(void)
{
    signal(SIGUSR2, SIG_IGN); /* binds the function */
    fill_stack(malloc(4321));
    signal(SIGUSR1, SIG_IGN);
    fill_stack(NULL);
}

static void frames(void)
{
    for (int frame = 1; frame <= 10; frame++) {
        hold(list(1, 1000));
        if (frame == 7)
            ph_mark_point("level done");
        ph_mark_frame();
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*volatile run)(void);
    } shapes[] = {{"lists", lists},       {"cycles", cycles},   {"interior", interior},
                  {"mappings", mappings}, {"threads", threads}, {"exit", early_exit},
                  {"frames", frames},     {"globals", globals}, {"huge", huge},
                  {"action", action}};
    const char *preloads = getenv("LD_PRELOAD");
    if (preloads && strstr(preloads, "vgpreload"))
        leftover_mask = 0;
    keeps = argc == 3 && strcmp(argv[2], "keep") == 0;
    for (size_t i = 0; argc == 3 && i < sizeof shapes / sizeof *shapes; i++)
        if (strstr(argv[1], shapes[i].name))
            shapes[i].run();
    return 0;
}
