/* A lock-free ring with one producer and one consumer, in different processes.
 *
 * Positions count words and never wrap. The ring is made of segments, and a record lies within one.
 * The producer always goes on in the lowest free segment, so while the consumer keeps up the same
 * few stay in the cache. Going round all of them would push the game's own data out of it. */
#ifndef PHI_RING_RING_H
#define PHI_RING_RING_H

#include "ring/record.h"
#include "ring/sys.h"

#include <stdalign.h>

enum {
    PHI_SEGMENT_WORDS = 1 << 13,
    PHI_RING_SEGMENTS = 64,
    PHI_RING_WORDS = PHI_RING_SEGMENTS * PHI_SEGMENT_WORDS, /* 4 MiB */
    PHI_RING_PRIVATE_BYTES = 1152 << 10,

    /* What a thread touches of the header and the private state: this, and more for its stacks. */
    PHI_RING_FIXED_PAGES = 17,
    PHI_RING_BYTES_PER_STACK_NUMBER = 66,
};

typedef struct {
    /* Written by the producer. */
    alignas(64) _Atomic uint64_t head;
    uint64_t limit;   /* a record of any size fits at every position below this */
    uintptr_t origin; /* where position 0 would be, if all were in the head's segment */

    /* Also by the producer, before the head gets there: where each segment of positions is. */
    alignas(64) uint8_t segments[PHI_RING_SEGMENTS];

    /* Written by the consumer. */
    alignas(64) _Atomic uint64_t tail;
    _Atomic uint32_t waiting; /* the producer sets it, and sleeps until it is cleared */
    _Atomic uint32_t answers; /* counts the requests that the collector has carried out */

    /* Written once, by the thread that claims the ring. */
    alignas(64) uint32_t image, tid;

    /* The producer's own state lives here too, so that it is recycled with the ring. */
    alignas(4096) unsigned char private_state[PHI_RING_PRIVATE_BYTES];
    uint64_t words[PHI_RING_WORDS];
    uint64_t overhang[PHI_RECORD_WORDS_MAX]; /* keeps the reader of a damaged record in bounds */
} phi_ring;

PHI_INLINE uint64_t phi_ring_head(const phi_ring *ring)
{
    return atomic_load_explicit(&ring->head, memory_order_relaxed);
}

PHI_INLINE uint64_t *phi_ring_at(phi_ring *ring, uint64_t position)
{
    size_t segment = ring->segments[position / PHI_SEGMENT_WORDS % PHI_RING_SEGMENTS];
    return &ring->words[segment % PHI_RING_SEGMENTS * PHI_SEGMENT_WORDS +
                        position % PHI_SEGMENT_WORDS];
}

PHI_INLINE bool phi_ring_has_room(const phi_ring *ring)
{
    return phi_ring_head(ring) < ring->limit;
}

PHI_INLINE void phi_ring_publish(phi_ring *ring, uint64_t head)
{
    atomic_store_explicit(&ring->head, head, memory_order_release);
}

/* The producer's shorter way to a position in the head's segment. */
PHI_INLINE uint64_t *phi_ring_record(const phi_ring *ring, uint64_t position)
{
    return (uint64_t *)(ring->origin + position * sizeof(uint64_t));
}

static inline void phi_ring_enter_segment(phi_ring *ring, uint64_t start)
{
    ring->origin = (uintptr_t)phi_ring_at(ring, start) - start * sizeof(uint64_t);
    ring->limit = start + PHI_SEGMENT_WORDS - PHI_RECORD_WORDS_MAX;
}

/* For the producer of a ring whose head and tail are 0. */
static inline void phi_ring_start(phi_ring *ring)
{
    ring->segments[0] = 0;
    phi_ring_enter_segment(ring, 0);
}

/* Goes on in a free segment. Returns false if there is none. */
static inline bool phi_ring_make_room(phi_ring *ring)
{
    uint64_t head = phi_ring_head(ring), next = head / PHI_SEGMENT_WORDS + 1, in_use = 0;
    uint64_t oldest = atomic_load_explicit(&ring->tail, memory_order_acquire) / PHI_SEGMENT_WORDS;
    if (next - oldest >= PHI_RING_SEGMENTS)
        return false;
    for (; oldest < next; oldest++)
        in_use |= (uint64_t)1 << ring->segments[oldest % PHI_RING_SEGMENTS] % PHI_RING_SEGMENTS;
    ring->segments[next % PHI_RING_SEGMENTS] = (uint8_t)__builtin_ctzll(~in_use);
    *phi_ring_at(ring, head) = PHI_RECORD_WRAP;

    /* In this order, a producer that is abandoned halfway has no room rather than the wrong room.
     */
    phi_ring_publish(ring, next * PHI_SEGMENT_WORDS);
    atomic_signal_fence(memory_order_seq_cst);
    phi_ring_enter_segment(ring, next * PHI_SEGMENT_WORDS);
    return true;
}

/* Sleeps until the consumer has moved on from `tail`, or for `timeout_ns`. */
static inline void phi_ring_sleep(phi_ring *ring, uint64_t tail, long timeout_ns)
{
    atomic_store(&ring->waiting, 1);
    if (atomic_load(&ring->tail) == tail)
        phi_futex_wait(&ring->waiting, 1, timeout_ns);
}

/* The consumer's position of the next record, which is `head` if there is none. */
PHI_INLINE uint64_t phi_ring_skip_wrap(phi_ring *ring, uint64_t position, uint64_t head)
{
    if (position < head && PHI_UNLIKELY(__atomic_load_n(phi_ring_at(ring, position),
                                                        __ATOMIC_RELAXED) == PHI_RECORD_WRAP))
        return PHI_MIN((position | (PHI_SEGMENT_WORDS - 1)) + 1, head);
    return position;
}

/* Gives back all before `tail`. */
static inline void phi_ring_release(phi_ring *ring, uint64_t tail)
{
    atomic_store(&ring->tail, tail);
    if (atomic_load(&ring->waiting) && atomic_exchange(&ring->waiting, 0))
        phi_futex_wake(&ring->waiting);
}

#endif
