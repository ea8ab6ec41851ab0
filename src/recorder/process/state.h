/* The recorder's state in this process and thread, its clock, and how it waits and stops. */
#ifndef PHI_RECORDER_PROCESS_STATE_H
#define PHI_RECORDER_PROCESS_STATE_H

#include "protocol/session.h"
#include "recorder/loader/lookup.h"

#include <pthread.h>

/* What a forked child keeps. */
extern struct phi_recorder {
    phi_session *session; /* NULL if we never joined one */
    phi_settings settings;
    char session_entry[64]; /* "PANOHEAP_SESSION=..." for the programs that we start */
    atomic_bool off;
    bool records_all;      /* we have joined a session, and it does not sample */
    bool samples_directly; /* it samples, and malloc is the C library's; see sample/direct.h */
    bool has_ordered_cycles;
    bool has_detached_pool; /* see phi_senders_after_fork */
    uint32_t image;
    uint32_t image_base;         /* keeps the ids of a process's recordings apart, after --pid */
    _Atomic uint32_t forks;      /* hands out their ids, from 1 */
    _Atomic uint32_t generation; /* changes when a stack may have been unmapped */
    _Atomic uint32_t code_generation; /* changes first when code is loaded or unloaded */
    __typeof__(clock_gettime) *read_clock;
    void (*prefetch_for_free)(const void *block); /* what the guards will read; NULL without them */
} phi_recorder PHI_HIDDEN;

/* What a forked child finds zeroed, however it was forked. */
extern struct phi_this_process {
    PHI_OWN_PAGES _Atomic uint32_t image; /* 0 unless we are recording */
    _Atomic uint32_t starting;
    pid_t pid;
    alignas(64) const void *_Atomic sole_thread; /* see phi_call_stamp */
    uint32_t fork_id;           /* of the fork that made this process; 0 if no handler saw it */
    _Atomic uint32_t frames[2]; /* presents and API frames; counted only for scans */
} phi_this_process PHI_HIDDEN;

extern __thread struct phi_this_thread {
    struct phi_sender *sender;
    uint32_t image;    /* of `sender`; differs from phi_this_process.image until there is one */
    bool in_allocator; /* may stay set after an exception or a longjmp, until the next call */
    bool is_internal;  /* we are using the C library ourselves */
    bool has_spared_allocator; /* the guards made the latest free without a real call */
    uint32_t fenced_calls;
    uint32_t fork_id;                  /* of the fork that this thread is making */
    struct phi_sender *forking_sender; /* its sender when that fork began, or NULL */
    uintptr_t presenting;              /* the stack address of the outermost present, or 0 */
    const void *wrapped_allocator;     /* the object whose own entry point is running, or NULL */
    const uintptr_t *gpu_call;         /* a word in the outermost GPU hook's frame, or NULL */
    struct phi_gl_context *gl_context; /* that is current */
} phi_this_thread __attribute__((tls_model("initial-exec")));

/* The kernel's id of a thread, which its CPU clock encodes; 0 if it has ended. */
static inline long phi_thread_id(pthread_t thread)
{
    clockid_t clock;
    return phi_next.pthread_getcpuclockid(thread, &clock) == 0 ? ~(clock >> 3) : 0;
}

/* As gettid and getpid. Both tell a vfork child from its parent, unless a seccomp filter forbids
 * every way to do so. */
pid_t phi_own_tid(void);
pid_t phi_own_pid(void);

/* Whether this is the process that is being recorded, and not its vfork child. */
static inline bool phi_is_recorded_process(void)
{
    return phi_this_process.image && phi_own_pid() == phi_this_process.pid;
}

/* Sets `pid` and `fork_id`, unless that was done. Threads: the one that forked. */
void phi_process_identify(pid_t pid);

/* Stops recording in this process and in all others. The user is told once. */
void phi_process_stop(enum phi_stop reason);

/* One for each wait. */
typedef struct {
    uint64_t sleep_ns; /* set it if that may be over 50 ms; the rest starts as zeros */
    uint64_t heartbeat, checked_ns, still_ns;
} phi_wait_state;

/* Whether the session is still recording. If not, this process stops too. */
bool phi_session_goes_on(void);

/* Wakes the collector, and tells whether it is worth waiting for. If not, recording has been
 * stopped. Call it after each sleep. */
bool phi_keep_waiting(phi_wait_state *wait);

/* Makes whole pages of zero-initialised data read as zero again in a forked child. */
void phi_process_wipe_on_fork(void *start, size_t size);

/* Puts fresh private pages in place of a mapping, unless a seccomp filter forbids that. */
void phi_process_clear_pages(void *start, size_t size);

/* Writes "panoheap: ", the parts and a newline to standard error. */
void phi_complain(const char *first, const char *second, const char *third);

/* Reads the digits at `*text`, if any, and moves past them. */
static inline uint64_t phi_read_decimal(const char **text)
{
    uint64_t value = 0;
    while (**text >= '0' && **text <= '9')
        value = 10 * value + (uint64_t)(*(*text)++ - '0');
    return value;
}

uint64_t phi_clock_ns(void);
uint64_t phi_stamp_slow(void);

/* The time, for measuring a duration. It is not ordered with other threads. */
PHI_INLINE uint64_t phi_ticks(void)
{
    return PHI_LIKELY(phi_recorder.settings.use_tsc) ? phi_cycles() : phi_stamp_slow();
}

/* The time of an event: later than that of any event which this thread has seen happen. */
PHI_INLINE uint64_t phi_stamp(void)
{
    uint64_t stamp = PHI_LIKELY(phi_recorder.settings.use_tsc)
                         ? phi_cycles_ordered(phi_recorder.has_ordered_cycles)
                         : phi_stamp_slow();
    if (PHI_UNLIKELY(atomic_load_explicit(&phi_this_process.sole_thread, memory_order_acquire)))
        atomic_exchange(&phi_this_process.sole_thread, NULL);
    return stamp;
}

#endif
