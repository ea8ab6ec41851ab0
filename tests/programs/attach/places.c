/* A program whose only thread stands in one awkward place, and checks that nothing changed. */
#include "running.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

static int wait_ms = 150;

/* Above the sizes of glibc's thread cache, so each call takes the arena's lock. */
static void churn(void)
{
    static unsigned char *blocks[64];
    static unsigned turn;
    unsigned slot = ++turn * 7 % 64;
    CHECK(!blocks[slot] || (blocks[slot][0] == slot && blocks[slot][1099] == slot));
    free(blocks[slot]);
    blocks[slot] = malloc(1100 + turn * 48 % 3000);
    blocks[slot][0] = blocks[slot][1099] = (unsigned char)slot;
}

static void *rest(void *unused) { return unused; }

static void in_malloc(void)
{
    pthread_t thread; /* glibc takes no lock until there has been a second thread */
    CHECK(pthread_create(&thread, NULL, rest, NULL) == 0 && pthread_join(thread, NULL) == 0);
    while (goes_on())
        churn();
}

static void every(int number, void (*handler)(int), long period_us)
{
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, period_us}, {0, period_us}}, NULL);
}

static void linger(int number)
{
    (void)number;
    poll(NULL, 0, 2);
}

static void in_handler(void)
{
    every(SIGALRM, linger, 8000);
    in_malloc();
}

static void never_return(int number)
{
    (void)number;
    while (goes_on())
        poll(NULL, 0, 10);
}

static void only_in_handler(void)
{
    signal(SIGUSR1, never_return);
    raise(SIGUSR1);
}

static int visit(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)info, (void)size, (void)unused;
    return usleep(50);
}

static void in_loader(void)
{
    while (goes_on()) {
        void *library = dlopen("libm.so.6", RTLD_NOW);
        CHECK(library && dlsym(library, "cos") && dlclose(library) == 0);
        dl_iterate_phdr(visit, NULL);
        usleep(200);
    }
}

static pthread_mutex_t games_lock = PTHREAD_MUTEX_INITIALIZER;

static int take_games_lock(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)info, (void)size, (void)unused;
    pthread_mutex_lock(&games_lock);
    return !pthread_mutex_unlock(&games_lock);
}

static void *iterate(void *unused)
{
    while (!flags->ends) {
        dl_iterate_phdr(take_games_lock, NULL);
        usleep(2000);
    }
    return unused;
}

/* A dlopen that waits for the loader would never end: the loader waits for our lock. */
static void with_lock(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, iterate, NULL) == 0);
    while (goes_on()) {
        pthread_mutex_lock(&games_lock);
        usleep(20000);
        pthread_mutex_unlock(&games_lock);
        usleep(100);
    }
    pthread_join(thread, NULL);
}

#define WAITS(name, call, expected)                                                                \
    static void name(void)                                                                         \
    {                                                                                              \
        int epoll = epoll_create1(0);                                                              \
        struct timespec span = {wait_ms / 1000, wait_ms % 1000 * 1000000L};                        \
        while (goes_on() && epoll >= 0 && span.tv_nsec >= 0) {                                     \
            int64_t start_ms = now_ms();                                                           \
            CHECK((call) == (expected));                                                           \
            CHECK(now_ms() - start_ms >= wait_ms - 1);                                             \
        }                                                                                          \
    }

static int wait_for_semaphore(struct timespec span)
{
    sem_t never;
    struct timespec end;
    sem_init(&never, 0, 0);
    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_sec += span.tv_sec + (end.tv_nsec + span.tv_nsec) / 1000000000;
    end.tv_nsec = (end.tv_nsec + span.tv_nsec) % 1000000000;
    return sem_clockwait(&never, CLOCK_MONOTONIC, &end) ? errno : 0;
}

WAITS(in_nanosleep, nanosleep(&span, NULL), 0)
WAITS(in_poll, poll(NULL, 0, wait_ms), 0)
WAITS(in_pselect, pselect(0, NULL, NULL, NULL, &span, NULL), 0)
WAITS(in_epoll, epoll_wait(epoll, &(struct epoll_event){0}, 1, wait_ms), 0)
WAITS(in_semaphore, wait_for_semaphore(span), ETIMEDOUT)

static volatile sig_atomic_t has_rung;

static void ring(int number) { has_rung = number; }

/* Each signal must end the wait, even one that comes while the thread is borrowed. */
static void in_sigsuspend(void)
{
    sigset_t alarm, none, now;
    sigemptyset(&none);
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    every(SIGALRM, ring, 1000);
    while (goes_on()) {
        has_rung = 0;
        CHECK(sigsuspend(&none) == -1 && errno == EINTR && has_rung);
        CHECK(sigprocmask(SIG_BLOCK, NULL, &now) == 0 && sigismember(&now, SIGALRM));
    }
}

static void with_state(void)
{
    sigset_t blocked, now;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    raise(SIGUSR1);
    CHECK(!dlopen("no-such-library.so", RTLD_NOW));
    while (goes_on()) {
        errno = EDOM;
        CHECK(poll(NULL, 0, 20) == 0 && errno == EDOM);
        sigprocmask(SIG_BLOCK, NULL, &now);
        CHECK(sigismember(&now, SIGUSR1) && !sigismember(&now, SIGUSR2));
        CHECK(sigpending(&now) == 0 && sigismember(&now, SIGUSR1));
    }
    const char *message = dlerror();
    CHECK(message && strstr(message, "no-such-library.so"));
}

typedef double lanes __attribute__((vector_size(64)));

/* It keeps values in the widest vector registers and, being a leaf, in the red zone. */
__attribute__((noinline)) static int compute(void)
{
    volatile uint64_t low[12];
    lanes a = {1, 2, 3, 4, 5, 6, 7, 8}, b = a * 3, c = a * 5;
    long double wide = 0;
    uint64_t sum = 0, count = 0;
    for (unsigned i = 0; i < 12; i++)
        low[i] = i;
    for (; count < 200000; count++) {
        a += 1, b += 2, c += 3;
        wide += 1;
        sum += low[count % 12] == count % 12;
    }
    int is_right = sum == count && wide == count;
    for (int i = 0; i < 8; i++)
        is_right &= a[i] == i + 1 + 1.0 * count && b[i] == 3 * (i + 1) + 2.0 * count &&
                    c[i] == 5 * (i + 1) + 3.0 * count;
    return is_right;
}

static volatile int has_miscomputed;

static void keep_computing(void)
{
    for (; !flags->ends; flags->laps++)
        has_miscomputed |= !compute();
}

/* No system call, on a fiber with 1 KiB of stack. */
static void in_fiber(void)
{
    enum { STACK_BYTES = 1024, BELOW_BYTES = 64 << 10 };
    static char memory[BELOW_BYTES + STACK_BYTES];
    ucontext_t outside, fiber;
    memset(memory, 'x', BELOW_BYTES);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = memory + BELOW_BYTES, .ss_size = STACK_BYTES};
    fiber.uc_link = &outside;
    makecontext(&fiber, keep_computing, 0);
    goes_on();
    swapcontext(&outside, &fiber);
    CHECK(!has_miscomputed && strspn(memory, "x") >= BELOW_BYTES);
}

static void in_memset(void)
{
    static char memory[8 << 20];
    while (goes_on())
        keep(memset(memory, (int)flags->laps, sizeof memory));
}

#ifdef __x86_64__
enum { POINTER = 0x5eed0 };

static volatile int holds_pointers;
static uintptr_t own_frame;

static void find_roots(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    const greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK(own_frame - (uintptr_t)context < 64 << 10);
    CHECK(!holds_pointers || (saved[REG_RBX] == POINTER && saved[REG_R12] == POINTER));
}

/* A garbage collector's handler must find itself on the thread's stack, with its registers. */
static void with_roots(void)
{
    own_frame = (uintptr_t)__builtin_frame_address(0);
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = find_roots, .sa_flags = SA_SIGINFO}, 0);
    ualarm(500, 500);
    while (goes_on())
        __asm__ volatile("mov %1, %%rbx; mov %1, %%r12; movl $1, %0;"
                         "mov %2, %%eax; syscall; movl $0, %0"
                         : "=m"(holds_pointers)
                         : "i"(POINTER), "i"(SYS_pause)
                         : "rax", "rbx", "rcx", "r11", "r12", "memory");
    ualarm(0, 0);
}
#else
static void with_roots(void) {}
#endif

static void *outlive(void *unused)
{
    in_poll();
    exit(finish());
    return unused;
}

static void without_main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, outlive, NULL);
    pthread_exit(NULL);
}

static void not_dumpable(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    in_poll();
}

#define MODE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {MODE(in_malloc), MODE(in_handler),   MODE(only_in_handler), MODE(in_loader),
                 MODE(with_lock), MODE(in_nanosleep), MODE(in_poll),         MODE(in_pselect),
                 MODE(in_epoll),  MODE(in_semaphore), MODE(in_sigsuspend),   MODE(with_state),
                 MODE(in_fiber),  MODE(in_memset),    MODE(without_main),    MODE(not_dumpable),
                 MODE(with_roots)};
    open_flags(argv[1]);
    wait_ms = argc > 3 ? atoi(argv[3]) : wait_ms;
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(modes[i].name, argv[2]) == 0) {
            modes[i].run();
            return finish();
        }
    }
    return 2;
}
