/* The C library does not know of this thread, since pthread_create allocates, and takes locks that
 * a caller of free may hold. So nothing that it calls may use thread-local data, not even errno. */
#include "malloc/background.h"

#include "malloc/space.h"
#include "malloc/system.h"

#include <sched.h>
#include <sys/prctl.h>

enum {
    PERIOD_NS = 500 * 1000 * 1000,
    HELD_MIN_BYTES = 16 << 20, /* a smaller process is left without the thread */
    NAPS_MAX = 20000,
    STACK_BYTES = PHI_UNIT_BYTES,
};

/* The kernel writes NONE when a thread has ended, however it ends. */
enum { NONE, RUNNING, NOTIFIED, HURRIED, ENDING };

/* Two, so that a thread can start while the last one is ending. The kernel zeroes them in a copy of
 * the process, which has neither. */
static struct {
    PHI_OWN_PAGES _Atomic uint32_t states[2];
    atomic_bool is_working; /* one of them, or malloc_trim */
} threads;

static phi_background_work *the_work;
static _Atomic uintptr_t main_thread_pointer; /* 0 while no thread is allowed */
static atomic_bool is_forbidden;
static cpu_set_t first_cores; /* the process's, at start-up */

void phi_background_allow(phi_background_work *work)
{
    the_work = work;
    if (!phi_the_space.settings.background)
        return;
    PHI_SYS(sched_getaffinity, 0, sizeof first_cores, &first_cores);
    main_thread_pointer = phi_thread_pointer();
}

static void wipe_on_fork(void)
{
    static atomic_bool is_wiped;
    if (!is_wiped)
        is_wiped = phi_system_wipe_on_fork(&threads, sizeof threads);
}

/* Its wait has a limit, for a child of fork on a kernel that does not wipe pages. */
void phi_background_pause(void)
{
    if (!main_thread_pointer)
        return;
    wipe_on_fork();
    for (int naps = 0; atomic_exchange(&threads.is_working, true) && naps < NAPS_MAX; naps++)
        phi_system_nap();
}

void phi_background_resume(void)
{
    if (main_thread_pointer)
        threads.is_working = false;
}

/* A thread inherits its starter's core and priority, which may be those of the game's audio. Each
 * is changed only if need be, since a service's seccomp filter may allow no more than asking. */
static void leave_starters_core(void)
{
    long policy = PHI_SYS(sched_getscheduler, 0);
    if (policy == SCHED_FIFO || policy == SCHED_RR)
        PHI_SYS(sched_setscheduler, 0, SCHED_OTHER, &(struct sched_param){0});
    cpu_set_t cores = {0};
    if (PHI_SYS(sched_getaffinity, 0, sizeof cores, &cores) > 0 && !CPU_EQUAL(&cores, &first_cores))
        PHI_SYS(sched_setaffinity, 0, sizeof first_cores, &first_cores);
}

static int run(void *own_state)
{
    _Atomic uint32_t *state = own_state;
    leave_starters_core();
    PHI_SYS(prctl, PR_SET_NAME, "panoheap-malloc");
    for (bool is_first = true;; is_first = false) {
        uint32_t seen = *state;
        if (!is_first && seen != HURRIED)
            phi_futex_wait(state, seen, PERIOD_NS);
        bool is_hurried = atomic_exchange(state, RUNNING) == HURRIED;
        if (is_forbidden)
            return 0;
        if (atomic_exchange(&threads.is_working, true))
            continue;
        bool has_more = the_work(is_hurried ? PHI_WAKING_HURRIED
                                 : is_first ? PHI_WAKING_FIRST
                                            : PHI_WAKING_TIMED);
        phi_background_resume();
        uint32_t running = RUNNING;
        if (!has_more && atomic_compare_exchange_strong(state, &running, ENDING))
            return 0;
    }
}

/* Returns false if no thread is there to see it. */
static bool tell(uint32_t news)
{
    for (size_t i = 0; i < PHI_COUNT(threads.states); i++) {
        uint32_t state = threads.states[i];
        while (state != NONE && state != ENDING) {
            if (state >= news)
                return true;
            if (atomic_compare_exchange_weak(&threads.states[i], &state, news)) {
                if (news == HURRIED)
                    phi_system_wake(&threads.states[i]);
                return true;
            }
        }
    }
    return false;
}

/* A stack lies beside the tables, where a scan for leaks does not take its words for the game's. */
static int start_in(size_t slot)
{
    static bool has_stack[PHI_COUNT(threads.states)];
    char *stack = phi_the_space.side_room + (2 * slot + 1) * STACK_BYTES;
    int error = has_stack[slot] ? 0 : phi_system_map(stack, STACK_BYTES, false);
    if (error)
        return error;
    has_stack[slot] = true;
    return phi_system_start_thread(run, &threads.states[slot], stack + STACK_BYTES,
                                   main_thread_pointer);
}

static void start_thread(void)
{
    static atomic_bool is_refused;
    if (is_refused || is_forbidden)
        return;
    wipe_on_fork();
    size_t i = threads.states[0] == ENDING;
    uint32_t none = NONE;
    if (!atomic_compare_exchange_strong(&threads.states[i], &none, NOTIFIED))
        return;

    /* Asked again, since phi_background_forbid waits only for a slot that it sees taken. */
    int error = is_forbidden ? -EPERM : start_in(i);
    if (error) {
        is_refused = error != -EAGAIN && error != -ENOMEM;
        threads.states[i] = NONE;
    }
}

void phi_background_notify(size_t held_bytes)
{
    if (main_thread_pointer && !tell(NOTIFIED) && held_bytes >= HELD_MIN_BYTES)
        start_thread();
}

void phi_background_hurry(void)
{
    if (main_thread_pointer)
        tell(HURRIED);
}

void phi_background_forbid(void)
{
    if (phi_the_space.settings.background_in_sandbox)
        return;
    is_forbidden = true;
    for (int naps = 0; (threads.states[0] || threads.states[1]) && naps < NAPS_MAX; naps++) {
        tell(HURRIED);
        phi_system_nap();
    }
}
