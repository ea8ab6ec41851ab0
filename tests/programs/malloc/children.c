/* Starts a child while another thread is stopped in the middle of growing the heap. A child that
 * shares the memory must wait for that thread. One with a copy has no such thread, and must not. */
#include "machine.h"
#include "scenario.h"

#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { NO_NAMESPACES = 77 };

static __thread bool must_stop;
static atomic_bool is_stopped, has_waited, has_overtaken;
static bool is_copy;

/* The allocator makes its system calls through this. */
long syscall(long number, ...)
{
    long a[6], result;
    va_list arguments;
    va_start(arguments, number);
    for (size_t i = 0; i < COUNT(a); i++)
        a[i] = va_arg(arguments, long);
    va_end(arguments);

    if (number == SYS_mmap && must_stop) {
        must_stop = false;
        for (is_stopped = true; is_stopped;)
            sched_yield();
    } else if (number == SYS_mmap && is_stopped) {
        has_overtaken = true;
    } else if (number == SYS_nanosleep) {
        if (is_copy)
            _exit(1);
        has_waited = true;
        is_stopped = false;
    } else if (number == SYS_madvise && a[2] == MADV_WIPEONFORK && getenv("OLD_KERNEL")) {
        errno = EINVAL;
        return -1;
    }

    result = raw_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (result >= 0 || result < -4095)
        return result;
    errno = (int)-result;
    return -1;
}

static void *grow_and_stop(void *unused)
{
    (void)unused;
    must_stop = true;
    return filled(16 * MIB, 1);
}

static int grow_in_child(void *has_copy)
{
    is_copy = has_copy;
    return !is_filled(filled(32 * MIB, 2), 32 * MIB, 2);
}

static int status_of(pid_t child)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void beside_growth(pid_t (*start_child)(void), bool shares_memory)
{
    void *block;
    pthread_t grower = start_thread(grow_and_stop, 0);
    while (!is_stopped)
        sched_yield();
    CHECK(status_of(start_child()) == 0);
    CHECK(!has_overtaken && has_waited == shares_memory);
    is_stopped = false;
    pthread_join(grower, &block);
    CHECK(is_filled(block, 16 * MIB, 1));
}

static pid_t clone_with(int flags)
{
    static _Alignas(16) char stack[256 << 10];
    return clone(grow_in_child, stack + sizeof stack, flags | SIGCHLD,
                 flags & CLONE_VM ? NULL : stack);
}

static pid_t run_copy(pid_t child)
{
    if (child == 0)
        _exit(grow_in_child(&child));
    return child;
}

static pid_t by_vfork(void)
{
    pid_t child = vfork();
    if (child == 0)
        _exit(grow_in_child(NULL));
    return child;
}

static pid_t by_clone_vm(void) { return clone_with(CLONE_VM); }
static pid_t by_fork(void) { return run_copy(fork()); }
static pid_t by_bare_fork(void) { return run_copy(_Fork()); }
static pid_t by_clone(void) { return clone_with(0); }
static pid_t in_new_namespace(void) { return clone_with(CLONE_NEWPID); }

static void vfork_waits(void) { beside_growth(by_vfork, true); }
static void clone_vm_waits(void) { beside_growth(by_clone_vm, true); }
static void fork_goes_on(void) { beside_growth(by_fork, false); }
static void bare_fork_goes_on(void) { beside_growth(by_bare_fork, false); }
static void clone_goes_on(void) { beside_growth(by_clone, false); }

/* Parent and child are both process 1, each of its own namespace. */
static void child_with_the_same_pid_goes_on(void)
{
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0)
        exit(NO_NAMESPACES);
    pid_t first = fork();
    if (first)
        exit(status_of(first));
    CHECK(getpid() == 1);
    beside_growth(in_new_namespace, false);
}

int main(int argc, char **argv)
{
    static const scenario all[] = {
        SCENARIO(vfork_waits),   SCENARIO(clone_vm_waits),
        SCENARIO(fork_goes_on),  SCENARIO(bare_fork_goes_on),
        SCENARIO(clone_goes_on), SCENARIO(child_with_the_same_pid_goes_on),
    };
    return run_scenario(all, COUNT(all), argc > 1 ? argv[1] : NULL);
}
