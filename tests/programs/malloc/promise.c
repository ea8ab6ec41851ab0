/* Lets the kernel count the page faults and system calls of threads that do nothing but use the
 * allocator, from their first call on, and prints both. */
#include "machine.h"
#include "scenario.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { SLOTS = 50000, CALLS_PER_LEVEL = 250000, LEVELS = 3 };

static char *_Atomic slots[SLOTS];
static atomic_long faults, system_calls;
static __thread bool counting;

/* Makes the trapped call after all, with the one argument that the filter lets through. */
static void count_system_call(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    system_calls += counting;
#ifdef __aarch64__
    const long *x = (const long *)machine->regs;
    machine->regs[0] = raw_syscall(info->si_syscall, x[0], x[1], x[2], x[3], x[4], 1L << 40);
#else
    greg_t *r = machine->gregs;
    r[REG_RAX] = raw_syscall(info->si_syscall, r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10],
                             r[REG_R8], 1L << 40);
#endif
}

/* The sixth argument serves as the pass, since only mmap has one and anonymous memory ignores it.
 */
static void trap_system_calls(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 5, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getrusage, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PAUSE_CALL, 3, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[5]) + 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 1 << 8, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    sigaction(SIGSYS,
              &(struct sigaction){.sa_sigaction = count_system_call, .sa_flags = SA_SIGINFO}, NULL);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(code), code}) == 0);
}

static long thread_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

/* As in the tail benchmark: 16 bytes to 4.25 MiB. */
static size_t level_size(uint64_t *seed)
{
    unsigned kind = next_random(seed) % 10000, random = next_random(seed);
    if (kind < 9900)
        return kind < 9000 ? 16 + random % 240 : 256 + random % 3840;
    return kind < 9995 ? 4096 + random % 61440 : 262144 + random % (4 * MIB);
}

static void replace_block(uint64_t *seed, size_t slot_count, size_t size)
{
    char *block = size % 16 == 0   ? memalign(64, size)
                  : size % 16 == 1 ? calloc(1, size)
                                   : malloc(size);
    if (size % 16 == 2)
        block = realloc(block, size += size / 2);
    for (size_t offset = 0; offset < size; offset += 4096)
        block[offset] = 1;
    free(atomic_exchange(&slots[next_random(seed) % slot_count], block));
}

__attribute__((noinline)) static void touch_stack(void)
{
    char room[32 << 10];
    memset(room, 1, sizeof room);
    __asm__ volatile("" : : "r"(room) : "memory");
}

static atomic_int finished;

static void count_levels(uint64_t seed)
{
    touch_stack();
    trap_system_calls();
    long before = thread_faults();
    counting = true;
    for (int level = 0; level < LEVELS; level++) {
        for (int call = 0; call < CALLS_PER_LEVEL; call++)
            replace_block(&seed, SLOTS, level_size(&seed));
        for (size_t slot = 0; slot < SLOTS; slot++)
            free(atomic_exchange(&slots[slot], NULL));
    }
    counting = false;
    faults += thread_faults() - before;
}

/* It sleeps rather than ends, since ending needs system calls that cannot be made from a handler.
 */
static void *play_levels(void *seed)
{
    count_levels((uintptr_t)seed);
    finished++;
    pause();
    return NULL;
}

static void play_on(int threads)
{
    memset(slots, 0, sizeof slots);
    faults = 0; /* so that their page is resident */
    system_calls = 0;
    for (int i = 1; i < threads; i++)
        start_thread(play_levels, i + 1);
    count_levels(1);
    while (finished < threads - 1)
        usleep(10000);
    printf("faults=%ld system_calls=%ld\n", faults, system_calls);
}

static void one_thread(void) { play_on(1); }
static void three_threads(void) { play_on(3); }

static atomic_bool frozen;

static void freeze(int signal)
{
    (void)signal;
    for (frozen = true; frozen;)
        usleep(50);
    finished++;
}

static void *churn(void *unused)
{
    for (uint64_t seed = 1;;)
        replace_block(&seed, 2000, mixed_size(&seed));
    return unused;
}

/* Stops a thread wherever it is, mostly inside the allocator. Waiting for it would never end. */
static void beside_a_frozen_thread(void)
{
    signal(SIGUSR1, freeze);
    pthread_t other = start_thread(churn, 0);
    uint64_t seed = 2;
    for (int round = 0; round < 100; round++) {
        usleep(200);
        pthread_kill(other, SIGUSR1);
        while (!frozen)
            usleep(50);
        for (int call = 0; call < 4000; call++)
            replace_block(&seed, 2000, mixed_size(&seed));
        for (frozen = false; finished <= round;)
            usleep(50);
    }
    printf("system_calls=%zu\n", ph_malloc_stats().system_calls);
}

int main(int argc, char **argv)
{
    static const scenario all[] = {SCENARIO(one_thread), SCENARIO(three_threads),
                                   SCENARIO(beside_a_frozen_thread)};
    return run_scenario(all, COUNT(all), argc > 1 ? argv[1] : NULL);
}
