/* Makes rings, finds those that the game's threads have claimed, and recycles them. */
#ifndef PHI_COLLECT_GAME_RINGS_H
#define PHI_COLLECT_GAME_RINGS_H

#include "collect/game/images.h"

/* A ring that a thread has claimed, and how far we have read it. */
typedef struct {
    phi_ring_reader reader;
    uint32_t index;
    phi_image *image;
    phi_game_thread *thread; /* NULL before its THREAD note */
    pid_t host_tid;          /* 0 until it is needed */
    bool is_gone;            /* its thread has ended */
    bool has_moved;          /* since its writer was last told */

    uint64_t prefetched;         /* the position up to which calls' blocks have been prefetched */
    uint64_t stamp;              /* of the next record, while the rings are being merged */
    PHI_VECTOR(uint32_t) stacks; /* the trace's stacks, by the numbers that the ring gives them */
    uint32_t newest_stack; /* of its latest STACK record, if that was new to the trace; else 0 */
    uint64_t guard_ticks;  /* the guards' share of the next call's duration */

    /* The latest FREE that had no duration when we read it. While `is_late`, it is in the trace,
     * but is still the next record, where its duration may yet appear. While `is_joining`, it has
     * been skipped, to be written with the FREE_END that comes next. */
    bool is_late, is_joining;
    uint64_t late_address, late_size, joining_stamp;
} phi_active_ring;

typedef struct {
    uint64_t serial;         /* of its current use */
    uint64_t previous_end;   /* the last position of its previous use, or 0 */
    phi_active_ring *active; /* NULL until a thread has claimed it */
} phi_ring_slot;

typedef struct {
    phi_images *images;
    phi_control *control;
    uint32_t count, group_count, supply;
    bool evicts_segments; /* from the processor's caches, once they are read */
    uint64_t latest_serial;
    PHI_VECTOR(phi_active_ring *) active;
    phi_ring *groups[PHI_RING_GROUPS];
    int group_segments[PHI_RING_GROUPS];
    phi_ring_slot slots[PHI_RINGS_MAX];
} phi_rings;

/* `rings` starts as zero. False with errno set on failure. */
bool phi_rings_open(phi_rings *rings, phi_images *images);
void phi_rings_close(phi_rings *rings);

/* Makes the group and all before it, unless they exist. */
bool phi_rings_make_group(phi_rings *rings, size_t group);

/* Adds the rings that threads have claimed since the last call. */
void phi_rings_discover(phi_rings *rings);

/* Takes back the rings of threads that have ended, and keeps some spare. Asking the kernel about
 * every thread is slow, so that happens only if `checks_all` or if rings run short. */
void phi_rings_recycle(phi_rings *rings, bool checks_all);

/* As phi_ring_follow_wrap, and counts the pages of the segment that it leaves. */
bool phi_rings_follow_wrap(const phi_rings *rings, phi_active_ring *ring);

/* Drops all active rings, read or not. */
void phi_rings_abandon(phi_rings *rings);

/* These stop the recording: if the game has written over the session's list of rings, and if a ring
 * that was taken back is still being written. */
void phi_rings_check(const phi_rings *rings);
void phi_rings_check_free(const phi_rings *rings);

/* Brings the image's count of the recorder's own pages up to date. */
void phi_rings_count_pages(const phi_rings *rings, const phi_image *image);

#endif
