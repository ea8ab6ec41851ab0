#include "attach/borrow.h"

#include "arch/sys.h"
#include "attach/safe_point.h"
#include "attach/threads.h"
#include "collect/game/clock.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CALLS_BYTES = 4 << 10, DATA_BYTES = 8 << 10, NAP_US_MIN = 10, NAP_US_MAX = 200 };
enum { SYSCALL_STOP = SIGTRAP | 0x80 };

#define PATIENCE_NS ((uint64_t)10 * 1000000000)
#define STALL_NS ((uint64_t)50 * 1000000)   /* a running thread holds no lock of malloc's so long */
#define ASIDE_PATIENCE_NS (6 * PATIENCE_NS) /* to give up leaves the loader locked */
#define ALL_SIGNALS (~(((uint64_t)1 << (SIGKILL - 1)) | ((uint64_t)1 << (SIGSTOP - 1))))

/* It lies before the stub, for the next step and for other copies of panoheap. */
typedef struct {
    uint32_t magic;
    uint32_t tid;  /* that is using the stub; it stays if its tracer dies */
    uint64_t area; /* which is kept, since to map it takes several stops */
} header;

enum { MAGIC = 0x62757473 };

uint64_t phi_borrow_place(const phi_target *target)
{
    uint64_t start = phi_target_spare_code(target, sizeof(header) + phi_stub_bytes());
    return start ? start + sizeof(header) : 0;
}

bool phi_borrow_is_possible(const phi_target *target)
{
    header before = {0};
    uint64_t stub = phi_borrow_place(target);
    phi_target_read(target, stub - sizeof before, &before, sizeof before);
    pid_t tid = (pid_t)before.tid;
    if (before.magic != MAGIC || !tid ||
        phi_proc_status(tid, "Tgid") != phi_proc_status(target->reader.tid, "Tgid"))
        return true;
    return phi_thread_signals(tid, "SigBlk") != ALL_SIGNALS &&
           phi_threads_move_on(&(phi_pids){.items = &tid, .count = 1},
                               (phi_extent){stub, stub + phi_stub_bytes()});
}

/* Unlike a write to /proc/PID/mem, this may always change code. */
static bool poke(const phi_borrow *borrow, uint64_t address, const void *data, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(long)) {
        long word = 0;
        memcpy(&word, (const char *)data + at, PHI_MIN(bytes - at, sizeof word));
        if (ptrace(PTRACE_POKEDATA, borrow->thread->tid, address + at, word) != 0)
            return false;
    }
    return true;
}

/* The mask changes only on the stub's way back, which would restore it. A handler that runs there
 * finds the thread's own stack. Set the registers next. */
static bool set_mask(const phi_borrow *borrow, uint64_t mask)
{
    const phi_frozen_thread *thread = borrow->thread;
    return phi_stub_start_return(thread->tid, &thread->registers, borrow->stub) &&
           ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof mask, &mask) == 0;
}

static bool resume(phi_borrow *borrow, int request, int signal)
{
    borrow->is_lost |= ptrace(request, borrow->thread->tid, 0, (long)signal) != 0;
    return !borrow->is_lost;
}

/* The status of a stop; 0 while it runs. With WNOWAIT, a signal is still delivered if we die. */
static int poll_stop(phi_borrow *borrow)
{
    siginfo_t info = {0};
    int result = waitid(P_PID, (id_t)borrow->thread->tid, &info,
                        WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL);
    borrow->is_lost |= result != 0 || (info.si_pid && info.si_code != CLD_TRAPPED);
    return info.si_pid && !borrow->is_lost ? info.si_status : 0;
}

typedef struct {
    uint64_t end_ns;
    unsigned nap_us;
} patience;

/* The end of a process's first thread is not reported while others live. */
static bool nap(phi_borrow *borrow, patience *left)
{
    uint64_t now_ns = phi_monotonic_ns();
    left->end_ns = left->end_ns ?: now_ns + PATIENCE_NS;
    left->nap_us = PHI_MIN(left->nap_us + NAP_US_MIN, (unsigned)NAP_US_MAX);
    phi_process_stat stat;
    borrow->is_lost |= now_ns > left->end_ns ||
                       (left->nap_us == NAP_US_MAX &&
                        (!phi_process_read_stat(borrow->thread->tid, &stat) || stat.state == 'Z'));
    if (!borrow->is_lost)
        usleep(left->nap_us);
    return !borrow->is_lost;
}

/* A signal that cannot be blocked, such as SIGSTOP, is passed on. The thread itself goes on with
 * our work, and stops with the others once we let it go. */
static int signal_of(int status) { return status >> 8 || status == SYSCALL_STOP ? 0 : status; }

static bool step_to_syscall_stop(phi_borrow *borrow)
{
    patience left = {0};
    for (int status = 0; status != SYSCALL_STOP;) {
        resume(borrow, PTRACE_SYSCALL, signal_of(status));
        while (!(status = poll_stop(borrow)))
            if (!nap(borrow, &left))
                return false;
    }
    return true;
}

/* The thread must have been asked to stop. Reads its registers. */
static bool await_interrupt(phi_borrow *borrow, phi_thread_registers *now)
{
    patience left = {0};
    for (int status; (status = poll_stop(borrow)) >> 8 != PTRACE_EVENT_STOP;) {
        if (status) /* any stop uses the request up */
            ptrace(PTRACE_INTERRUPT, borrow->thread->tid, 0, 0);
        if (!(status ? resume(borrow, PTRACE_CONT, signal_of(status)) : nap(borrow, &left)))
            return false;
    }
    borrow->is_lost |= !phi_freeze_read_registers(borrow->thread->tid, now);
    return !borrow->is_lost;
}

long phi_borrow_syscall(phi_borrow *borrow, long number,
                        const uint64_t arguments[PHI_SYSCALL_ARGUMENTS])
{
    const phi_frozen_thread *thread = borrow->thread;
    phi_thread_registers now;
    borrow->is_lost =
        borrow->is_lost || !set_mask(borrow, ALL_SIGNALS) ||
        !phi_stub_start_syscall(thread->tid, &thread->registers, borrow->stub, number, arguments);
    for (int stops = 0; stops < 2; stops++) /* at its entry, and at its exit */
        if (borrow->is_lost || !step_to_syscall_stop(borrow))
            return -ESRCH;
    ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
    return resume(borrow, PTRACE_CONT, 0) && await_interrupt(borrow, &now) ? now.result : -ESRCH;
}

/* For the thread as it stands, with its own signal mask. */
static bool write_stub(phi_borrow *borrow)
{
    const phi_frozen_thread *thread = borrow->thread;
    struct {
        header header;
        char code[PHI_STUB_BYTES_MAX];
    } stub = {{MAGIC, (uint32_t)thread->tid, 0}, {0}};
    PHI_ASSERT(borrow->stub && phi_stub_bytes() <= sizeof stub.code);
    if (ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof borrow->mask, &borrow->mask) != 0)
        return false;
    phi_stub_make(stub.code, &thread->registers, borrow->mask);
    return poke(borrow, borrow->stub - sizeof(header), &stub, sizeof(header) + phi_stub_bytes());
}

int phi_borrow_begin(phi_borrow *borrow, const phi_target *target, phi_frozen_thread *thread)
{
    *borrow = (phi_borrow){target, thread, .stub = phi_borrow_place(target), .is_lost = true};

    /* After an exec, the target's addresses mean nothing, and reading through it fails. */
    header before;
    if (!phi_target_read(target, borrow->stub - sizeof before, &before, sizeof before))
        return -ESRCH;
    if (ptrace(PTRACE_SETOPTIONS, thread->tid, 0, (long)PTRACE_O_TRACESYSGOOD) != 0 ||
        !write_stub(borrow))
        return -errno;
    borrow->is_lost = false;

    /* A stub that went on by itself has unmapped its area. */
    const uint64_t mapping[PHI_SYSCALL_ARGUMENTS] = {0, PHI_STUB_AREA_BYTES, PROT_READ | PROT_WRITE,
                                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                                                     UINT64_MAX};
    long area = before.magic == MAGIC && !before.tid && before.area
                    ? (long)before.area
                    : phi_borrow_syscall(borrow, SYS_mmap, mapping);
    if (phi_sys_failed(area))
        return (int)area;
    borrow->area = (uint64_t)area;
    return 0;
}

void phi_borrow_end(phi_borrow *borrow)
{
    if (!borrow->is_lost && set_mask(borrow, borrow->mask) &&
        phi_stub_restore(borrow->thread->tid, &borrow->thread->registers))
        poke(borrow, borrow->stub - sizeof(header), &(header){MAGIC, 0, borrow->area},
             sizeof(header));
}

uint64_t phi_borrow_put(phi_borrow *borrow, const void *data, size_t bytes)
{
    uint64_t address = borrow->area + CALLS_BYTES + borrow->data_bytes;
    borrow->data_bytes += (bytes + 15) & ~(size_t)15;
    PHI_ASSERT(borrow->data_bytes <= DATA_BYTES);
    borrow->is_lost = borrow->is_lost || !poke(borrow, address, data, bytes);
    return address;
}

typedef struct {
    phi_stub_call *calls, *restores;
    size_t count, restore_count;
    phi_stub_vectors *own_vectors; /* NULL unless the list may be set aside */
} running_list;

/* Exchanges the list's values of errno and the like with the thread's own. */
static bool swap_own_words(const phi_borrow *borrow, const running_list *list)
{
    for (phi_stub_call *at = list->restores; at < list->restores + list->restore_count; at++) {
        uint32_t words[2];
        if (!phi_target_read(borrow->target, at->arguments[0], words, sizeof words) ||
            !poke(borrow, at->arguments[0], (uint32_t[]){(uint32_t)at->arguments[1], words[1]},
                  sizeof words))
            return false;
        at->arguments[1] = words[0];
    }
    return true;
}

static bool still_waits(const phi_borrow *borrow, const phi_thread_registers *work)
{
    uint32_t word;
    return phi_target_read(borrow->target, work->arguments[0], &word, sizeof word) &&
           word == (uint32_t)work->arguments[2];
}

/* Lets the thread run, and stops it at a safe point once the lock has changed hands. */
static bool await_lock(phi_borrow *borrow, const phi_thread_registers *work)
{
    phi_frozen_thread *thread = borrow->thread;
    patience left = {.end_ns = phi_monotonic_ns() + ASIDE_PATIENCE_NS};
    for (resume(borrow, PTRACE_CONT, 0); nap(borrow, &left);) {
        int status = poll_stop(borrow);
        if (status) {
            resume(borrow, PTRACE_CONT, signal_of(status));
        } else if (!still_waits(borrow, work) &&
                   (phi_thread_is_in_futex_wait(thread->tid) ||
                    phi_cost_of_stopping(thread->tid, thread->tid) != PHI_THREAD_UNFIT)) {
            ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
            if (await_interrupt(borrow, &thread->registers) &&
                phi_can_go_on_loading(borrow->target, thread))
                return true;
            resume(borrow, PTRACE_CONT, 0);
        }
    }
    return false;
}

/* Makes the stub and the list end where the thread is now. */
static bool renew_way_back(phi_borrow *borrow, const running_list *list)
{
    phi_stub_vectors *vectors = list->own_vectors;
    uint64_t restores =
        borrow->area + (uint64_t)(list->restores - list->calls) * sizeof *list->calls;
    return write_stub(borrow) && swap_own_words(borrow, list) &&
           poke(borrow, restores, list->restores, list->restore_count * sizeof *list->restores) &&
           phi_stub_read_vectors(borrow->thread->tid, vectors) &&
           poke(borrow, borrow->area + PHI_STUB_AREA_BYTES - PHI_STUB_VECTOR_BYTES, vectors->data,
                vectors->bytes);
}

static void set_aside(phi_borrow *borrow, const running_list *list)
{
    const phi_frozen_thread *thread = borrow->thread;
    PHI_AUTO phi_stub_vectors *vectors = phi_zalloc(1, sizeof *vectors);
    phi_thread_registers work;
    ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
    if (!await_interrupt(borrow, &work))
        return;
    if (phi_is_futex_wait(work.syscall, work.arguments) && phi_stub_is_restarting(&work))
        borrow->is_lost =
            !phi_stub_read_vectors(thread->tid, vectors) || !swap_own_words(borrow, list) ||
            !set_mask(borrow, borrow->mask) ||
            !phi_stub_set_aside(thread->tid, &work, &thread->registers, list->own_vectors) ||
            !await_lock(borrow, &work) || !renew_way_back(borrow, list) ||
            !set_mask(borrow, ALL_SIGNALS) || !phi_stub_take_up(thread->tid, &work, vectors);
    if (!borrow->is_lost)
        resume(borrow, PTRACE_CONT, 0);
}

static void await_end(phi_borrow *borrow, const running_list *list)
{
    uint64_t stalled_ns = phi_monotonic_ns() + STALL_NS;
    for (patience left = {0}; !borrow->is_lost && !list->calls[list->count - 1].result;) {
        int status = poll_stop(borrow);
        if (status) {
            resume(borrow, PTRACE_CONT, signal_of(status));
        } else if (list->own_vectors && phi_monotonic_ns() > stalled_ns &&
                   phi_thread_is_in_futex_wait(borrow->thread->tid)) {
            set_aside(borrow, list);
            stalled_ns = phi_monotonic_ns() + STALL_NS;
            left = (patience){0};
        } else if (nap(borrow, &left)) {
            borrow->is_lost = !phi_target_read(borrow->target, borrow->area, list->calls,
                                               list->count * sizeof *list->calls);
        }
    }
}

static bool run(phi_borrow *borrow, const running_list *list)
{
    const phi_frozen_thread *thread = borrow->thread;
    size_t bytes = list->count * sizeof *list->calls;
    PHI_ASSERT(bytes <= CALLS_BYTES && list->calls[list->count - 1].function == PHI_STUB_END);
    borrow->is_lost =
        borrow->is_lost || !poke(borrow, borrow->area, list->calls, bytes) ||
        !set_mask(borrow, ALL_SIGNALS) ||
        !phi_stub_start_calls(thread->tid, &thread->registers, borrow->stub, borrow->area) ||
        !resume(borrow, PTRACE_CONT, 0);
    await_end(borrow, list);
    if (borrow->is_lost)
        return false;

    /* If we were slow, it has gone on by itself. */
    phi_thread_registers now;
    ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
    borrow->is_lost = !await_interrupt(borrow, &now) || !phi_stub_is_waiting(&now, borrow->stub) ||
                      !phi_target_read(borrow->target, borrow->area, list->calls, bytes);
    return !borrow->is_lost;
}

bool phi_borrow_run(phi_borrow *borrow, phi_stub_call *calls, size_t count)
{
    return run(borrow, &(running_list){calls, .count = count});
}

/* glibc's malloc is in order wherever it waits for a lock. jemalloc, for one, may be half-way
 * through its thread's cache, which the game would then use. */
static bool may_set_aside(const phi_target *target)
{
    for (size_t i = 0; i < target->modules.count; i++)
        if (target->modules.items[i].is_allocator)
            return false;
    return true;
}

bool phi_borrow_run_blocking(phi_borrow *borrow, phi_stub_call *calls, size_t count,
                             phi_stub_call *restores, size_t restore_count)
{
    PHI_AUTO phi_stub_vectors *vectors = phi_zalloc(1, sizeof *vectors);
    bool is_movable =
        may_set_aside(borrow->target) && phi_stub_read_vectors(borrow->thread->tid, vectors);
    return run(borrow,
               &(running_list){calls, restores, count, restore_count, is_movable ? vectors : NULL});
}
