/* The memory that a collector shares with every process of one recording.
 *
 * It is System V shared memory: that needs no descriptor and no file system, and neither the size
 * of /dev/shm nor a file-size limit applies to it. The collector marks each segment as removed at
 * once, so that it vanishes with its last user; Linux still lets others attach by id. */
#ifndef PHI_RING_SESSION_H
#define PHI_RING_SESSION_H

#include "ring/guard.h"
#include "ring/ring.h"
#include "ring/scan_points.h"

#include <pthread.h>

/* Holds "SEGMENT:TOKEN", both decimal. */
#define PHI_SESSION_VARIABLE "PANOHEAP_SESSION"

/* The library and the collector come from one build; this catches an installation that mixes them.
 */
#define PHI_SESSION_MAGIC (0x70686f6e00000000u + sizeof(phi_session) + sizeof(phi_ring))

enum {
    PHI_BANK_RINGS = 8, /* rings come in segments of this many, made as threads need them */
    PHI_BANKS_MAX = 1024,
    PHI_RINGS_MAX = PHI_BANK_RINGS * PHI_BANKS_MAX,
};

enum phi_ring_state { PHI_RING_ABSENT, PHI_RING_FREE, PHI_RING_CLAIMED, PHI_RING_ACTIVE };

enum phi_unwinder { PHI_UNWINDER_FAST, PHI_UNWINDER_LIBUNWIND, PHI_UNWINDER_CHECK };

enum phi_stop {
    PHI_STOP_NONE,
    PHI_STOP_BY_COLLECTOR,
    PHI_STOP_STALLED,
    PHI_STOP_COLLECTOR_DIED,
    PHI_STOP_NO_RING,
};

/* Fixed before the first process attaches. */
typedef struct {
    uint64_t slow_ticks; /* a free that takes this long gets a stack */
    uint8_t unwinder;    /* enum phi_unwinder */
    bool use_tsc;
    bool free_stacks;
    bool announce_all; /* the collector wants every module before its code runs */
    phi_scan_points scan;
    phi_guard_settings guard;
} phi_settings;

typedef struct {
    uint64_t magic, token;
    phi_settings settings;
    _Atomic uint32_t stop; /* enum phi_stop */
    _Atomic uint32_t paused;
    _Atomic uint64_t stop_stamp; /* nothing stamped later is sound; set before `stop` */

    /* Robust, and held by the collector: the kernel marks it when the collector dies. */
    alignas(64) pthread_mutex_t collector_life;
    _Atomic uint64_t heartbeat;
    _Atomic uint32_t doorbell; /* set to wake the collector */

    alignas(64) _Atomic uint64_t last_stamp; /* where the TSC is not used */

    alignas(64) _Atomic uint32_t images, forks; /* each hands out ids from 1 */
    _Atomic uint64_t lost_events, stacks_compared, stacks_differing;

    alignas(64) phi_guard_shared guard;

    /* A thread that finds no free ring adds to the demand, and waits for the supply to change. */
    _Atomic uint32_t ring_demand, ring_supply;
    _Atomic uint32_t bank_count;
    int bank_segments[PHI_BANKS_MAX];
    _Atomic uint8_t ring_states[PHI_RINGS_MAX]; /* enum phi_ring_state */
} phi_session;

static inline void phi_session_ring_doorbell(phi_session *session)
{
    if (!atomic_exchange(&session->doorbell, 1))
        phi_futex_wake(&session->doorbell);
}

static inline bool phi_session_collector_died(phi_session *session)
{
    return __atomic_load_n(&session->collector_life.__data.__lock, __ATOMIC_RELAXED) &
           FUTEX_OWNER_DIED;
}

/* Ends the recording for everybody. Returns true to the first caller only. */
static inline bool phi_session_stop(phi_session *session, enum phi_stop reason, uint64_t stamp)
{
    uint64_t no_stamp = 0;
    uint32_t no_reason = PHI_STOP_NONE;
    atomic_compare_exchange_strong(&session->stop_stamp, &no_stamp, stamp);
    return atomic_compare_exchange_strong(&session->stop, &no_reason, reason);
}

static inline const char *phi_stop_reason(unsigned stop)
{
    switch (stop) {
    case PHI_STOP_STALLED:
        return "the collector did not respond for 2 seconds";
    case PHI_STOP_COLLECTOR_DIED:
        return "the collector was killed";
    default:
        return "a thread could not get a ring (over 8,192 live threads, no address space left, or "
               "a change of user)";
    }
}

/* Not ordered with the instructions around it. */
PHI_INLINE uint64_t phi_tsc(void) { return __builtin_ia32_rdtsc(); }

/* Read only after every earlier instruction has finished. */
PHI_INLINE uint64_t phi_tsc_ordered(void)
{
    uint32_t low, high;
    __asm__ volatile("rdtscp" : "=a"(low), "=d"(high) : : "rcx", "memory");
    return (uint64_t)high << 32 | low;
}

/* Other clocks can give two threads the same time, so this makes each stamp later than the last. */
static inline uint64_t phi_session_unique_stamp(phi_session *session, uint64_t now_ns)
{
    uint64_t last = atomic_load(&session->last_stamp), stamp;
    do
        stamp = PHI_MAX(now_ns, last + 1);
    while (!atomic_compare_exchange_weak(&session->last_stamp, &last, stamp));
    return stamp;
}

#endif
