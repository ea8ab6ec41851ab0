/* There is no stub for this machine, so no thread is ever borrowed.
 *
 * Linux forgets a thread's system call before a tracer sees the thread stop. A borrowed thread
 * would so begin each sleep again from its start, and miss the EINTR of a signal that came
 * meanwhile. */
#include "arch/stub.h"

const char *phi_stub_obstacle(void) { return "on aarch64 that would disturb its system calls"; }

size_t phi_stub_bytes(void) { return 0; }

void phi_stub_make(void *stub, const phi_thread_registers *stopped, uint64_t mask)
{
    (void)stub, (void)stopped, (void)mask;
}

bool phi_stub_is_restarting(const phi_thread_registers *stopped)
{
    (void)stopped;
    return false;
}

bool phi_stub_start_return(pid_t tid, const phi_thread_registers *stopped, uint64_t stub)
{
    (void)tid, (void)stopped, (void)stub;
    return false;
}

bool phi_stub_start_syscall(pid_t tid, const phi_thread_registers *stopped, uint64_t stub,
                            long number, const uint64_t arguments[PHI_SYSCALL_ARGUMENTS])
{
    (void)tid, (void)stopped, (void)stub, (void)number, (void)arguments;
    return false;
}

bool phi_stub_start_calls(pid_t tid, const phi_thread_registers *stopped, uint64_t stub,
                          uint64_t area)
{
    (void)tid, (void)stopped, (void)stub, (void)area;
    return false;
}

bool phi_stub_is_waiting(const phi_thread_registers *now, uint64_t stub)
{
    (void)now, (void)stub;
    return false;
}

bool phi_stub_restore(pid_t tid, const phi_thread_registers *stopped)
{
    (void)tid, (void)stopped;
    return false;
}

bool phi_stub_read_vectors(pid_t tid, phi_stub_vectors *vectors)
{
    (void)tid, (void)vectors;
    return false;
}

bool phi_stub_set_aside(pid_t tid, const phi_thread_registers *work,
                        const phi_thread_registers *stopped, const phi_stub_vectors *vectors)
{
    (void)tid, (void)work, (void)stopped, (void)vectors;
    return false;
}

bool phi_stub_take_up(pid_t tid, const phi_thread_registers *work, const phi_stub_vectors *vectors)
{
    (void)tid, (void)work, (void)vectors;
    return false;
}
