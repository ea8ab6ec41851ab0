#include "attach/steps.h"

#include "arch/sys.h"
#include "attach/filters.h"
#include "attach/load.h"
#include "attach/obstacles.h"
#include "attach/safe_point.h"
#include "attach/threads.h"
#include "collect/game/clock.h"
#include "util/thread.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define MS ((uint64_t)1000000)
#define PATIENCE_NS (10000 * MS)
#define TIMED_PATIENCE_NS (5000 * MS) /* then a wait's timeout is made to start over */
#define FRESH_NS (200 * MS)           /* a wait that we restarted this recently loses little */
#define TARGET_LIFE_NS (50 * MS)

enum { NAP_US = 200, IN_A_HURRY = 500, LONG_NAP_US = 2000, REFUSALS_MAX = 10 };

/* One step, over all its attempts. Its functions return 0, -EAGAIN, or -1 with `error` filled. */
typedef struct {
    phi_attachment *attachment;
    phi_attach_request request;
    phi_error *error;
    uint64_t start_ns;

    phi_target target;
    uint64_t target_ns; /* when it was read; 0 if it must be read again */
    unsigned refusals;
    bool is_target_open, is_quiet_known;
    phi_map sleeps;    /* by tid: how often it had gone to sleep, plus 1 */
    const char *place; /* why the latest thread was of no use */

    pid_t tid;
    int (*work)(void *self, phi_frozen_thread *thread);
    int result;
} search;

static int take_answer(search *self, enum phi_attach_answer answer)
{
    switch (answer) {
    case PHI_ATTACH_DONE:
        return 0;
    case PHI_ATTACH_AGAIN:
        self->is_quiet_known = false;
        return -EAGAIN;
    case PHI_ATTACH_IS_PRELOADED:
    case PHI_ATTACH_IS_RECORDED:
        return phi_fail(self->error, "it is being recorded already; end that recording first");
    case PHI_ATTACH_OTHER_BUILD:
        return phi_fail(self->error,
                        "it still holds the recorder of another release of panoheap (%s); attach "
                        "with that one, or start the game again",
                        self->target.recorder->region->path);
    default:
        return phi_fail(self->error, "it cannot use our shared memory; see `ipcs -l`, and whether "
                                     "its `ulimit -v` leaves room");
    }
}

static int use_thread(search *self, phi_borrow *borrow)
{
    if (self->target.recorder)
        return take_answer(self, phi_call_recorder(borrow, self->request));
    int result = phi_load_recorder(borrow, self->attachment->library, self->error);
    self->request.is_quiet = self->is_quiet_known = result == 0;
    return result ?: -EAGAIN;
}

static bool is_loader_busy(const phi_target *target)
{
    for (size_t i = 0; i < (target->recorder ? 1 : target->lock_count); i++) {
        pthread_mutex_t lock;
        if (!phi_target_read(target, target->locks[i], &lock, sizeof lock) || lock.__data.__lock)
            return true;
    }
    return false;
}

static int check_filters(void *context, phi_frozen_thread *thread)
{
    return phi_filters_check(thread->tid, ((search *)context)->error);
}

/* The thread itself may hold one of the loader's locks, which would not stop it from taking that.
 */
static int borrow_if_safe(void *context, phi_frozen_thread *thread)
{
    search *self = context;
    const char *place = phi_unsafe_place(&self->target, thread);
    self->place = place ?: self->place;
    if (place || is_loader_busy(&self->target))
        return -EAGAIN;
    if (phi_has_own_filters(thread->tid) && check_filters(self, thread) != 0)
        return -1;
    phi_borrow borrow;
    int result = phi_borrow_begin(&borrow, &self->target, thread);
    if (result == 0)
        result = use_thread(self, &borrow);
    else
        result = result == -ESRCH ? -EAGAIN
                                  : phi_fail(self->error,
                                             "it could not be given memory for our "
                                             "work: %s",
                                             strerror(-result));
    phi_borrow_end(&borrow);
    self->target_ns = 0;
    return result;
}

/* A refusal must last: one of our own threads may only have been slow to let go. */
static int explain_failed_stop(search *self, int failure)
{
    if (failure == -ESRCH || failure == -ETIMEDOUT || phi_is_traced_by_us(self->tid) ||
        ++self->refusals < REFUSALS_MAX)
        return -EAGAIN;
    return phi_explain_refusal(self->tid, self->error);
}

/* The game waits whenever this thread oversleeps. From Linux 6.12 on, a short slice lets it run as
 * soon as it wakes. */
static void hurry(void)
{
    enum { SLICE_NS = 100000, SLACK_NS = 1000 };
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } wishes = {sizeof wishes, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0),
                .slice_ns = SLICE_NS};
    PHI_SYS(sched_setattr, 0, &wishes);
    prctl(PR_SET_TIMERSLACK, SLACK_NS);
}

static void *trace(void *context)
{
    search *self = context;
    phi_attachment *attachment = self->attachment;
    phi_frozen_threads frozen = {0};
    hurry();
    uint64_t start_ns = phi_monotonic_ns();
    int failure = phi_freeze_thread(self->tid, &frozen);
    self->result = failure ? explain_failed_stop(self, failure) : self->work(self, frozen.items);
    phi_thaw(&frozen);
    attachment->latest_tid = self->tid;
    attachment->latest_ns = phi_monotonic_ns();
    attachment->held_ns = PHI_MAX(attachment->held_ns, attachment->latest_ns - start_ns);
    return NULL;
}

/* On a thread of its own, since ending that is the only sure way to let go of the game's. */
static int with_stopped(search *self, pid_t tid, int work(void *, phi_frozen_thread *))
{
    self->tid = tid;
    self->work = work;
    pthread_join(phi_start_thread(trace, self, "ph-attach"), NULL);
    return self->result;
}

/* A wait that has only just begun loses nothing by starting over. */
static bool may_restart_wait(search *self, pid_t tid)
{
    uint64_t *known = phi_map_put(&self->sleeps, (uint64_t)tid), before = *known;
    *known = phi_proc_status(tid, "voluntary_ctxt_switches") + 1;
    uint64_t now_ns = phi_monotonic_ns();
    return (before && before != *known) || now_ns - self->start_ns > TIMED_PATIENCE_NS ||
           (tid == self->attachment->latest_tid && now_ns - self->attachment->latest_ns < FRESH_NS);
}

/* Tries the threads that a stop costs least first. */
static int try_threads(search *self, const phi_pids *tids)
{
    pid_t pid = self->attachment->pid;
    PHI_AUTO uint8_t *costs = phi_zalloc(tids->count + 1, 1);
    int result = -EAGAIN;
    for (unsigned wanted = PHI_THREAD_IDLE; wanted <= PHI_THREAD_TIMED; wanted++) {
        for (size_t i = 0; i < tids->count && result == -EAGAIN && self->target_ns; i++) {
            if (wanted == PHI_THREAD_IDLE || costs[i] == wanted) /* it may have changed since */
                costs[i] = (uint8_t)phi_cost_of_stopping(pid, tids->items[i]);
            if (costs[i] == PHI_THREAD_STOPPED)
                return phi_explain_stopped(pid, self->error);
            if (costs[i] <= wanted &&
                (wanted < PHI_THREAD_TIMED || may_restart_wait(self, tids->items[i]))) {
                result = with_stopped(self, tids->items[i], borrow_if_safe);
                costs[i] = PHI_THREAD_UNFIT;
            }
        }
    }
    return result;
}

/* The hooks run on every thread. Those with as many filters are taken to have the same. */
static int check_all_filters(search *self, const phi_pids *tids)
{
    uint64_t checked = 0;
    for (size_t i = 0; i < tids->count && !self->attachment->has_checked_filters; i++) {
        uint64_t bit = (uint64_t)1 << phi_proc_status(tids->items[i], "Seccomp_filters") % 64;
        if (checked & bit || !phi_has_own_filters(tids->items[i]))
            continue;
        int result = with_stopped(self, tids->items[i], check_filters);
        if (result != 0)
            return result;
        checked |= bit;
    }
    self->attachment->has_checked_filters = true;
    return 0;
}

/* To an exec or an exit. Address 0 gives an error while that memory exists, and an end of file
 * afterwards. */
static bool has_lost_memory(int memory)
{
    char byte;
    return memory >= 0 && pread(memory, &byte, 1, 0) == 0;
}

static int refresh_target(search *self)
{
    if (self->target_ns && phi_monotonic_ns() - self->target_ns < TARGET_LIFE_NS)
        return 0;
    if (self->is_target_open)
        phi_target_close(&self->target);
    self->is_target_open = true;
    self->target_ns = 0;
    pid_t pid = self->attachment->pid;
    if (!phi_target_open(&self->target, pid)) {
        self->place = "inside the loader";
        return phi_check_process(pid, self->error) ?: -EAGAIN;
    }
    if (self->request.step != PHI_ATTACH_JOIN && !self->target.recorder)
        return phi_fail(self->error, "it has run another program meanwhile; attach again");
    if (phi_check_target(&self->target, self->error) != 0)
        return has_lost_memory(self->target.reader.memory) ? -EAGAIN : -1;
    if (!phi_borrow_is_possible(&self->target))
        return -EAGAIN;
    self->target_ns = phi_monotonic_ns();
    return 0;
}

static int attempt(search *self)
{
    int result = refresh_target(self);
    PHI_AUTO phi_pids tids = {0};
    phi_proc_list_threads(self->attachment->pid, &tids);
    if (result != 0 || (result = check_all_filters(self, &tids)) != 0)
        return result;
    const phi_target *target = &self->target;
    if (self->request.step == PHI_ATTACH_JOIN && target->recorder && !self->is_quiet_known)
        self->request.is_quiet =
            phi_threads_move_on(&tids, phi_target_extent(target, target->recorder));
    self->is_quiet_known |= target->recorder != NULL;
    phi_threads_sort(&tids);
    if (!is_loader_busy(target))
        return try_threads(self, &tids);
    self->place = "waiting while one was inside the loader";
    return -EAGAIN;
}

static int search_and_step(search *self)
{
    phi_attachment *attachment = self->attachment;
    for (unsigned attempts = 0;; attempts++) {
        int result = flock(attachment->lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK
                         ? attempt(self)
                         : -EAGAIN;
        if (result != -EAGAIN)
            return result;
        if (self->request.step != PHI_ATTACH_LEAVE && *attachment->is_cancelled)
            return phi_fail(self->error, "panoheap was interrupted first");
        if (phi_monotonic_ns() - self->start_ns > PATIENCE_NS)
            return phi_fail(self->error,
                            "for 10 s, none of its threads was in a place where it can safely load "
                            "a library (last seen: %s); attach while it does something else, or "
                            "start it with `panoheap record`",
                            self->place);
        usleep(attempts < IN_A_HURRY ? NAP_US : LONG_NAP_US);
    }
}

int phi_attachment_step(phi_attachment *attachment, enum phi_attach_step step, phi_error *error)
{
    search self = {attachment, attachment->request, error, .start_ns = phi_monotonic_ns(),
                   .place = "in a system call that must not be interrupted"};
    self.request.step = step;
    attachment->has_checked_filters &= step != PHI_ATTACH_JOIN;
    int result = search_and_step(&self);
    flock(attachment->lock, LOCK_UN);
    if (step == PHI_ATTACH_JOIN && result == 0) {
        attachment->uses_marks = phi_target_uses_marks(&self.target);
        if (attachment->memory >= 0)
            close(attachment->memory);
        attachment->memory = self.target.reader.memory;
        self.target.reader.memory = -1;
    }
    if (self.is_target_open)
        phi_target_close(&self.target);
    phi_map_fini(&self.sleeps);
    return result;
}

int phi_attachment_open(phi_attachment *attachment, pid_t pid, phi_error *error)
{
    *attachment = (phi_attachment){pid, .lock = phi_proc_open(pid, "."), .memory = -1};

    /* The tracer that we would find may be another panoheap, in the middle of a step. */
    for (uint64_t end_ns = phi_monotonic_ns() + PATIENCE_NS;
         flock(attachment->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         usleep(LONG_NAP_US))
        if (phi_monotonic_ns() > end_ns)
            return phi_fail(error, "another panoheap is attaching to it; end that first");
    int result = phi_check_process(pid, error);
    flock(attachment->lock, LOCK_UN);
    return result ?: phi_share_ipc_namespace(pid, error);
}

void phi_attachment_close(phi_attachment *attachment)
{
    if (attachment->lock >= 0)
        close(attachment->lock);
    if (attachment->memory >= 0)
        close(attachment->memory);
}

bool phi_attachment_was_replaced(const phi_attachment *attachment)
{
    return has_lost_memory(attachment->memory) && phi_process_rss(attachment->pid) > 0;
}
