#include "scan/freeze.h"

#include "base/linux.h"
#include "scan/proc.h"
#include "util/map.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NAP_US_MIN = 20, NAP_US_MAX = 2000, PATIENCE_US = 3000000 };

static bool has_ended(pid_t tid)
{
    phi_process_stat stat;
    return !phi_process_read_stat(tid, &stat) || stat.state == 'Z' || stat.state == 'X';
}

/* These fail with EINTR after a mere stop, where others restart; see signal(7). They have done
 * nothing by then, so they can run again. */
static bool fails_after_stop(int64_t call)
{
    static const int calls[] = {
        SYS_epoll_pwait,    SYS_epoll_pwait2, SYS_rt_sigtimedwait,
        SYS_semop,          SYS_semtimedop,   SYS_io_getevents,
        SYS_io_uring_enter, SYS_accept,       SYS_accept4,
        SYS_connect,        SYS_read,         SYS_readv,
        SYS_recvfrom,       SYS_recvmsg,      SYS_recvmmsg,
        SYS_write,          SYS_writev,       SYS_sendto,
        SYS_sendmsg,        SYS_sendmmsg,     PHI_OLD_SYSCALLS(SYS_epoll_wait)};
    for (size_t i = 0; i < PHI_COUNT(calls); i++)
        if (call == calls[i])
            return true;
    return false;
}

bool phi_freeze_read_registers(pid_t tid, phi_thread_registers *registers)
{
    if (!phi_debugger_read_registers(tid, registers))
        return false;
    if (registers->result != -EINTR || !fails_after_stop(registers->syscall))
        return true;
    phi_debugger_restart_syscall(tid);
    return phi_debugger_read_registers(tid, registers);
}

/* With WNOWAIT, the kernel still delivers the thread's pending signal if we die. */
static bool take_stop(phi_frozen_thread *thread)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)thread->tid, &info, WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0 ||
        !info.si_pid || !phi_freeze_read_registers(thread->tid, &thread->registers))
        return false;
    thread->is_stopped = true;
    thread->signal = info.si_status >> 8 ? 0 : info.si_status;
    return true;
}

static int wait_for_stops(phi_frozen_threads *threads)
{
    for (unsigned nap_us = NAP_US_MIN, waited_us = 0;; nap_us = PHI_MIN(2 * nap_us, NAP_US_MAX)) {
        bool are_all_stopped = true;
        for (size_t i = threads->count; i-- > 0;) {
            phi_frozen_thread *thread = &threads->items[i];
            if (thread->is_stopped || take_stop(thread))
                continue;
            if (nap_us == NAP_US_MAX && has_ended(thread->tid))
                *thread = threads->items[--threads->count];
            else
                are_all_stopped = false;
        }
        if (are_all_stopped)
            return 0;
        if (waited_us >= PATIENCE_US)
            return -ETIMEDOUT;
        usleep(nap_us);
        waited_us += nap_us;
    }
}

/* Returns 0, also for a thread that has ended; or -errno. */
static int seize(pid_t tid, phi_frozen_threads *threads)
{
    if (ptrace(PTRACE_SEIZE, tid, 0, 0) != 0) {
        int error = errno;
        return has_ended(tid) ? 0 : -error;
    }
    ptrace(PTRACE_INTERRUPT, tid, 0, 0);
    *PHI_PUSH(threads) = (phi_frozen_thread){.tid = tid};
    return 0;
}

/* Returns how many threads were new, or -errno. */
static int seize_new(pid_t pid, phi_frozen_threads *threads, phi_map *seen)
{
    PHI_AUTO phi_pids tids = {0};
    int count = phi_proc_list_threads(pid, &tids);
    for (size_t i = 0; count >= 0 && i < tids.count; i++) {
        pid_t tid = tids.items[i];
        if ((*phi_map_put(seen, (uint64_t)tid))++)
            continue;
        count = seize(tid, threads) ?: count + 1;
    }
    return count == -ENOENT ? -ESRCH : count;
}

int phi_freeze(pid_t pid, phi_frozen_threads *threads)
{
    /* A thread may start another until it has stopped, so look until nothing is new. */
    phi_map seen = {0};
    int result;
    do {
        result = seize_new(pid, threads, &seen);
        int error = wait_for_stops(threads);
        result = error ? error : result;
    } while (result > 0);
    phi_map_fini(&seen);
    if (!result && !threads->count)
        result = -ESRCH;
    if (result)
        phi_thaw(threads);
    return result;
}

int phi_freeze_thread(pid_t tid, phi_frozen_threads *threads)
{
    int result = seize(tid, threads) ?: wait_for_stops(threads);
    result = result || threads->count ? result : -ESRCH;
    if (result)
        phi_thaw(threads);
    return result;
}

void phi_thaw(phi_frozen_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        ptrace(PTRACE_DETACH, threads->items[i].tid, 0, (long)threads->items[i].signal);
    free(threads->items);
    *threads = (phi_frozen_threads){0};
}
