#include "attach/threads.h"

#include "arch/debugger.h"
#include "base/linux.h"
#include "collect/game/clock.h"
#include "util/sort.h"
#include "util/text.h"

#include <linux/futex.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOVED_ON_NS = 1000000, PATIENCE_NS = 1000000000, NAP_US = 500, LOW_PRIORITY = 10 };

typedef struct {
    bool is_known, is_running;
    int64_t call; /* negative if it waits for something else, such as a page */
    uint64_t arguments[PHI_SYSCALL_ARGUMENTS], pc;
} position;

/* The file has "running"; or the call, its arguments if there is one, the stack pointer and pc. */
static position read_position(pid_t tid)
{
    char text[256], *at = text;
    position found = {.is_known = phi_process_read(tid, "syscall", text, sizeof text) > 0};
    if (!found.is_known || (found.is_running = text[0] == 'r'))
        return found;
    found.call = strtoll(at, &at, 10);
    for (size_t i = 0; found.call >= 0 && i < PHI_SYSCALL_ARGUMENTS; i++)
        found.arguments[i] = strtoull(at, &at, 16);
    (void)strtoull(at, &at, 16);
    found.pc = strtoull(at, NULL, 16);
    return found;
}

bool phi_is_lock_wait(int64_t call, const uint64_t *arguments)
{
    enum { CONTENDED = 2 };
    int operation = (int)arguments[1] & FUTEX_CMD_MASK;
    return call == SYS_futex && operation != FUTEX_WAIT_BITSET &&
           (operation != FUTEX_WAIT || (int)arguments[2] == CONTENDED);
}

bool phi_is_futex_wait(int64_t call, const uint64_t *arguments)
{
    int operation = (int)arguments[1] & FUTEX_CMD_MASK;
    return call == SYS_futex && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
}

bool phi_thread_is_in_futex_wait(pid_t tid)
{
    position now = read_position(tid);
    return now.is_known && !now.is_running && phi_is_futex_wait(now.call, now.arguments);
}

/* A socket may have a timeout. */
static enum phi_thread_cost cost_of_reading(pid_t tid, uint64_t descriptor)
{
    PHI_AUTO char *path = PHI_PROC_PATH(tid, "fd/%d", (int)descriptor);
    char name[16] = "";
    bool is_socket = readlink(path, name, sizeof name - 1) < 0 || phi_text_starts(name, "socket:");
    return is_socket ? PHI_THREAD_TIMED : PHI_THREAD_IDLE;
}

static bool is_one_of(int64_t call, const int *calls, size_t count)
{
    while (count && calls[count - 1] != call)
        count--;
    return count;
}

#define IS_ONE_OF(call, ...)                                                                       \
    is_one_of(call, (const int[]){__VA_ARGS__}, PHI_COUNT(((const int[]){__VA_ARGS__})))

/* See "Interruption of system calls and library functions by stop signals" in signal(7). A write
 * that has sent a part would return that. */
static enum phi_thread_cost cost_of_call(pid_t tid, int64_t call, const uint64_t *arguments)
{
    if (phi_is_lock_wait(call, arguments))
        return PHI_THREAD_UNFIT;
    if (IS_ONE_OF(call, SYS_futex, SYS_restart_syscall, SYS_nanosleep, SYS_clock_nanosleep,
                  SYS_ppoll, SYS_pselect6, SYS_rt_sigsuspend, SYS_wait4, SYS_waitid, SYS_semop,
                  SYS_msgrcv, SYS_mq_timedreceive, SYS_flock,
                  PHI_OLD_SYSCALLS(SYS_poll, SYS_select, SYS_pause)))
        return PHI_THREAD_IDLE;
    if (IS_ONE_OF(call, SYS_epoll_pwait, PHI_OLD_SYSCALLS(SYS_epoll_wait)))
        return (int)arguments[3] < 0 ? PHI_THREAD_IDLE : PHI_THREAD_TIMED;
    if (IS_ONE_OF(call, SYS_epoll_pwait2, SYS_semtimedop, SYS_rt_sigtimedwait))
        return arguments[call == SYS_rt_sigtimedwait ? 2 : 3] ? PHI_THREAD_TIMED : PHI_THREAD_IDLE;
    if (IS_ONE_OF(call, SYS_read, SYS_readv))
        return cost_of_reading(tid, arguments[0]);
    if (IS_ONE_OF(call, SYS_recvfrom, SYS_recvmsg))
        return arguments[call == SYS_recvmsg ? 2 : 3] & MSG_WAITALL ? PHI_THREAD_UNFIT
                                                                    : PHI_THREAD_TIMED;
    return IS_ONE_OF(call, SYS_accept, SYS_accept4) ? PHI_THREAD_TIMED : PHI_THREAD_UNFIT;
}

static bool is_special(pid_t pid, pid_t tid)
{
    int policy = sched_getscheduler(tid) & ~SCHED_RESET_ON_FORK;
    return (policy != SCHED_OTHER && policy != SCHED_BATCH) ||
           getpriority(PRIO_PROCESS, (id_t)tid) >=
               getpriority(PRIO_PROCESS, (id_t)pid) + LOW_PRIORITY;
}

enum phi_thread_cost phi_cost_of_stopping(pid_t pid, pid_t tid)
{
    phi_process_stat stat;
    if (!phi_process_read_stat(tid, &stat) || !strchr("RST", stat.state))
        return PHI_THREAD_UNFIT;
    if (stat.state == 'T')
        return PHI_THREAD_STOPPED;

    /* If the file is missing or closed to us, ptrace will tell. */
    position now = read_position(tid);
    enum phi_thread_cost cost = !now.is_known || now.is_running
                                    ? PHI_THREAD_RUNNING
                                    : cost_of_call(tid, now.call, now.arguments);
    if (cost < PHI_THREAD_SPECIAL && is_special(pid, tid))
        return PHI_THREAD_SPECIAL;
    return cost == PHI_THREAD_IDLE && tid == pid ? PHI_THREAD_MAIN : cost;
}

enum { CPU_TIME_NS, WAITING_NS, TURNS };

static uint64_t read_schedstat(pid_t tid, int field)
{
    char text[128] = "", *at = text;
    phi_process_read(tid, "schedstat", text, sizeof text);
    while (field--)
        (void)strtoull(at, &at, 10);
    return strtoull(at, NULL, 10);
}

void phi_threads_sort(phi_pids *tids)
{
    PHI_AUTO uint64_t *keys = phi_zalloc(tids->count + 1, sizeof *keys);
    for (size_t i = 0; i < tids->count; i++) {
        uint64_t turns = read_schedstat(tids->items[i], TURNS);
        keys[i] = PHI_MIN(turns, (uint64_t)UINT32_MAX) << 32 | (uint32_t)tids->items[i];
    }
    phi_sort_by_key(keys, tids->count, sizeof *keys);
    for (size_t i = 0; i < tids->count; i++)
        tids->items[i] = (pid_t)(uint32_t)keys[i];
}

static bool has_moved_on(pid_t tid, uint64_t cpu_ns, phi_extent code)
{
    phi_process_stat stat;
    position now = read_position(tid);
    return !phi_process_read_stat(tid, &stat) || stat.state == 'Z' ||
           (now.is_known && !now.is_running && !phi_extent_has(code, now.pc)) ||
           (now.is_running && read_schedstat(tid, CPU_TIME_NS) >= cpu_ns + MOVED_ON_NS);
}

bool phi_threads_move_on(const phi_pids *tids, phi_extent code)
{
    PHI_AUTO uint64_t *cpu_ns = phi_zalloc(tids->count + 1, sizeof *cpu_ns);
    for (size_t i = 0; i < tids->count; i++)
        cpu_ns[i] = read_schedstat(tids->items[i], CPU_TIME_NS);
    uint64_t end_ns = phi_monotonic_ns() + PATIENCE_NS;
    for (size_t i = 0; i < tids->count; i++) {
        while (!has_moved_on(tids->items[i], cpu_ns[i], code)) {
            if (phi_monotonic_ns() > end_ns)
                return false;
            usleep(NAP_US);
        }
    }
    return true;
}

uint64_t phi_thread_signals(pid_t tid, const char *field)
{
    uint64_t set = 0;
    phi_proc_status_numbers(tid, field, 16, &set, 1);
    return set;
}
