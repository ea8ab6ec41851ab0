#include "recorder/process/state.h"

#include "base/escape.h"
#include "recorder/loader/lookup.h"
#include "recorder/process/seccomp.h"

#include <signal.h>

enum { STALL_NS = 2000000000, GAP_NS = 50000000 };

struct phi_recorder phi_recorder;
struct phi_this_process phi_this_process;
__thread struct phi_this_thread phi_this_thread = {.image = UINT32_MAX};

void phi_complain(const char *first, const char *second, const char *third)
{
    const char *parts[] = {"panoheap: ", first, second, third};
    char line[512], *end = line, *last = line + sizeof line - PHI_ESCAPE_BYTES_MAX - 1;
    for (size_t i = 0; i < PHI_COUNT(parts); i++)
        for (const char *at = parts[i]; *at && end <= last;)
            end = phi_escape_next(end, &at);
    *end++ = '\n';

    /* Our message must not kill the game with the signal of a closed pipe or a size limit. */
    uint64_t mask = phi_signals_block();
    long result =
        phi_seccomp_allows(PHI_NEED_WRITE) ? PHI_SYS(write, STDERR_FILENO, line, end - line) : 0;
    if (result == -EPIPE || result == -EFBIG) {
        uint64_t raised = 1ull << ((result == -EPIPE ? SIGPIPE : SIGXFSZ) - 1);
        PHI_SYS(rt_sigtimedwait, &raised, 0, &(struct timespec){0}, sizeof raised);
    }
    phi_signals_restore(mask);
}

uint64_t phi_clock_ns(void)
{
    struct timespec now = {0};
    if (phi_recorder.read_clock)
        phi_recorder.read_clock(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t phi_stamp_slow(void)
{
    return phi_session_unique_stamp(phi_recorder.session, phi_clock_ns());
}

void phi_process_stop(enum phi_stop reason)
{
    /* A collector that is at work tells the user itself. After --pid, the game's output is not the
     * user's terminal. */
    if (phi_session_stop(phi_recorder.session, reason, phi_stamp()) && !phi_startup.is_late &&
        (reason == PHI_STOP_STALLED || reason == PHI_STOP_COLLECTOR_DIED))
        phi_complain("recording stopped because ", phi_stop_reason(reason),
                     "; the game runs on, and the trace is incomplete");
    phi_recorder.off = true;
    phi_this_process.image = 0;
}

bool phi_session_goes_on(void)
{
    enum phi_stop stop = phi_session_stopped(phi_recorder.session);
    if (!stop && phi_startup.is_late && phi_session_collector_died(phi_recorder.session))
        stop = PHI_STOP_COLLECTOR_DIED;
    if (stop)
        phi_process_stop(stop);
    return !stop;
}

bool phi_keep_waiting(phi_wait_state *wait)
{
    phi_session *session = phi_recorder.session;
    if (!phi_session_goes_on())
        return false;

    /* A long gap means that we were stopped too, as by Ctrl-Z, and does not count. */
    uint64_t now_ns = phi_clock_ns(), heartbeat = phi_sealed_get(&session->heartbeat);
    wait->still_ns += PHI_MIN(now_ns - wait->checked_ns, PHI_MAX(wait->sleep_ns, (uint64_t)GAP_NS));
    wait->checked_ns = now_ns;
    if (heartbeat > wait->heartbeat) {
        wait->heartbeat = heartbeat;
        wait->still_ns = 0;
    }
    enum phi_stop problem = heartbeat >= PHI_SEALED_LIMIT         ? PHI_STOP_DAMAGED
                            : phi_session_collector_died(session) ? PHI_STOP_COLLECTOR_DIED
                            : wait->still_ns >= STALL_NS          ? PHI_STOP_STALLED
                                                                  : PHI_STOP_NONE;
    if (problem)
        phi_process_stop(problem);
    else
        phi_session_ring_doorbell(session);
    return !problem;
}

void phi_process_wipe_on_fork(void *start, size_t size)
{
    PHI_ASSERT(((uintptr_t)start | size) % phi_page_bytes() == 0);
    PHI_SYS(madvise, start, size, MADV_WIPEONFORK);
}

void phi_process_clear_pages(void *start, size_t size)
{
    if (!phi_seccomp_allows(PHI_NEED_MMAP))
        return;
    PHI_SYS(mmap, start, size, PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
    if (!phi_seccomp_allows(PHI_NEED_MORE_RINGS))
        return;
    PHI_SYS(madvise, start, size, MADV_DONTDUMP);
    PHI_SYS(madvise, start, size, MADV_NOHUGEPAGE);
}

void phi_process_identify(pid_t pid)
{
    if (phi_this_process.pid)
        return;
    phi_this_process.fork_id = phi_this_thread.fork_id;
    phi_this_process.pid = pid;
    phi_this_thread.fork_id = 0;
}

pid_t phi_own_tid(void)
{
    /* Taking a free lock of this kind writes the id into it. Even a filter that we could not read
     * will allow futex. */
    uint32_t lock = 0;
    if (phi_seccomp_allows(PHI_NEED_LOCK_OWNER) &&
        PHI_SYS(futex, &lock, FUTEX_TRYLOCK_PI_PRIVATE) == 0)
        return (pid_t)lock;
    return (pid_t)(phi_seccomp_allows(PHI_NEED_GETTID) ? PHI_SYS(gettid)
                                                       : phi_thread_id(pthread_self()));
}

/* A thread that the C library does not know is the first of a new process. */
pid_t phi_own_pid(void)
{
    pid_t tid = phi_own_tid();
    return phi_this_process.pid && tid == phi_thread_id(pthread_self()) ? phi_this_process.pid
                                                                        : tid;
}
