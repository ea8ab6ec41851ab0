/* The memory that a collector shares with every process of one recording.
 *
 * It is System V shared memory: that needs no descriptor and no file system, and neither the size
 * of /dev/shm nor a file-size limit applies to it. The collector marks each segment as removed at
 * once, so that it vanishes with its last user; Linux still lets others attach by id.
 *
 * The game can write over any of it, so it holds no pointer. Each field is sealed, or has a copy in
 * the collector to be compared with, or can at worst wake a sleeper early or late. */
#ifndef PHI_PROTOCOL_SESSION_H
#define PHI_PROTOCOL_SESSION_H

#include "protocol/guard.h"
#include "protocol/ring.h"
#include "protocol/scan_points.h"

#include <stddef.h>

/* Holds "SEGMENT:TOKEN", both decimal. */
#define PHI_SESSION_VARIABLE "PANOHEAP_SESSION"

enum {
    PHI_SESSION_MAGIC = 0x70686f6e,

    /* Raise it with each release that changes the layout or meaning of anything in this folder. */
    PHI_PROTOCOL_VERSION = 3,

    /* Rings come in groups, each one shared segment. Each new group doubles their number. */
    PHI_FIRST_GROUP_RINGS = 8,
    PHI_RING_GROUPS = 11,
    PHI_RINGS_MAX = PHI_FIRST_GROUP_RINGS << (PHI_RING_GROUPS - 1),

    /* No single stray byte, and no common fill, pauses a recording. */
    PHI_PAUSED = 0x5d3ac719,
};

/* The index of a group's first ring, which is also how many the groups before it have. */
static inline size_t phi_ring_group_start(size_t group)
{
    return ((size_t)1 << group) / 2 * PHI_FIRST_GROUP_RINGS;
}

static inline size_t phi_ring_group_size(size_t group)
{
    return phi_ring_group_start(group + 1) - phi_ring_group_start(group);
}

static inline size_t phi_ring_group_of(size_t ring)
{
    return 63 - (size_t)__builtin_clzll(ring / (PHI_FIRST_GROUP_RINGS / 2) | 1);
}

/* The state of a ring is one of these, plus PHI_RING_STATES times the serial number of its use. */
enum phi_ring_state { PHI_RING_FREE, PHI_RING_CLAIMED, PHI_RING_ACTIVE, PHI_RING_STATES };

enum phi_unwinder { PHI_UNWINDER_FAST, PHI_UNWINDER_LIBUNWIND, PHI_UNWINDER_CHECK };

enum phi_stop {
    PHI_STOP_NONE,
    PHI_STOP_BY_COLLECTOR,
    PHI_STOP_STALLED,
    PHI_STOP_COLLECTOR_DIED,
    PHI_STOP_NO_RING,
    PHI_STOP_FILTER,
    PHI_STOP_RING_LOST,
    PHI_STOP_DAMAGED,
};

typedef struct {
    uint64_t slow_ticks;                /* a free that takes this long gets a stack */
    uint64_t sample_bytes, sample_seed; /* see base/sampling.h; 0 to record every call */
    uint64_t cached_ticks; /* counted for a call that glibc's thread cache serves; 0: it is timed */
    uint8_t unwinder;      /* enum phi_unwinder */
    bool use_tsc;
    bool free_stacks;
    bool records_lua; /* by --heaps */
    bool records_gpu;
    bool waits_at_marks; /* for a snapshot of resident memory */
    bool announce_all;   /* the collector wants every module before its code runs */
    phi_scan_points scan;
    phi_guard_settings guard;
} phi_settings;

/* Fixed before the first process attaches. The first three fields are the same in every version. */
typedef struct {
    uint32_t version, magic;
    uint64_t token;

    uint64_t layout; /* PHI_SESSION_LAYOUT */
    phi_settings settings;
    uint64_t checksum;
} phi_session_header;

typedef struct {
    phi_session_header header;
    _Atomic uint32_t paused;     /* PHI_PAUSED or 0 */
    phi_sealed stop;             /* enum phi_stop */
    _Atomic uint64_t stop_stamp; /* nothing stamped later is sound; set before `stop` */

    /* A robust futex of the collector's: the kernel marks it when the collector dies. */
    alignas(64) _Atomic uint32_t collector_life;
    _Atomic uint32_t doorbell; /* set to wake the collector */
    phi_sealed heartbeat;
    phi_sealed modules_to_patch; /* so far; while it is 0, the game need not ask */

    alignas(64) phi_sealed last_stamp; /* where the TSC is not used */

    alignas(64) phi_sealed lost_events, stacks_compared, stacks_differing;

    alignas(64) phi_guard_shared guard;

    /* A thread that finds no free ring adds to the demand, and waits for the supply to change. */
    phi_sealed ring_demand;
    _Atomic uint32_t ring_supply;
    phi_sealed group_segments[PHI_RING_GROUPS];
    phi_sealed ring_count, ring_states[PHI_RINGS_MAX]; /* enum phi_ring_state */

    phi_segment_pool pool;
} phi_session;

/* Tells apart most builds between two releases. */
#define PHI_SESSION_LAYOUT                                                                         \
    ((uint64_t)PHI_NOTE_KINDS << 56 | (uint64_t)sizeof(phi_ring) << 32 | sizeof(phi_session))

static inline uint64_t phi_session_checksum(const phi_session_header *header)
{
    uint64_t sum = phi_salt(0);
    for (size_t at = 0; at < offsetof(phi_session_header, checksum); at++)
        sum = phi_seal(sum + ((const unsigned char *)header)[at]);
    return sum;
}

static inline void phi_session_ring_doorbell(phi_session *session)
{
    if (!atomic_exchange(&session->doorbell, 1))
        phi_futex_wake(&session->doorbell);
}

static inline bool phi_session_collector_died(phi_session *session)
{
    return atomic_load(&session->collector_life) == FUTEX_OWNER_DIED;
}

static inline enum phi_stop phi_session_stopped(const phi_session *session)
{
    uint64_t stop = phi_sealed_get(&session->stop);
    return (enum phi_stop)PHI_MIN(stop, (uint64_t)PHI_STOP_DAMAGED);
}

/* Ends the recording for everybody. Returns true to the first caller only. */
static inline bool phi_session_stop(phi_session *session, enum phi_stop reason, uint64_t stamp)
{
    uint64_t no_stamp = 0;
    atomic_compare_exchange_strong(&session->stop_stamp, &no_stamp, stamp);

    /* Makes the damage permanent: a second stray write could hide that a process has left. */
    if (phi_session_stopped(session) == PHI_STOP_DAMAGED)
        phi_sealed_set(&session->stop, PHI_STOP_DAMAGED);
    return phi_sealed_change(&session->stop, PHI_STOP_NONE, reason);
}

static inline const char *phi_stop_reason(enum phi_stop stop)
{
    switch (stop) {
    case PHI_STOP_STALLED:
        return "the collector did not respond for 2 seconds";
    case PHI_STOP_COLLECTOR_DIED:
        return "the collector was killed";
    case PHI_STOP_NO_RING:
        return "a thread could not get a ring (over 8,192 live threads, no address space left, a "
               "change of user, or a seccomp filter)";
    case PHI_STOP_FILTER:
        return "the game's seccomp filter forbids futex or rt_sigprocmask, which recording needs";
    case PHI_STOP_RING_LOST:
        return "a thread or process that seemed to have ended went on, as can happen after a raw "
               "clone";
    default:
        return "the game wrote over the recorder's memory";
    }
}

/* Other clocks can give two threads the same time, so this makes each stamp later than the last. */
static inline uint64_t phi_session_unique_stamp(phi_session *session, uint64_t now_ns)
{
    for (;;) {
        uint64_t last = phi_sealed_get(&session->last_stamp), stamp = PHI_MAX(now_ns, last + 1);

        /* A thread may be stopped after it reads the clock, but hardly for 5 hours. */
        if (last > now_ns + ((uint64_t)1 << 44)) {
            phi_session_stop(session, PHI_STOP_DAMAGED, now_ns);
            return now_ns;
        }
        if (phi_sealed_change(&session->last_stamp, last, stamp))
            return stamp;
    }
}

#endif
