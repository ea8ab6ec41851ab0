/* A lock-free ring with one producer and one consumer, in different processes. Positions count
 * words and never wrap. A record is always in one piece. */
#ifndef PHI_RING_RING_H
#define PHI_RING_RING_H

#include "ring/record.h"
#include "ring/sys.h"

#include <stdalign.h>

enum {
    PHI_RING_WORDS = 1 << 19,  /* 4 MiB */
    PHI_RING_STRIDE = 1 << 13, /* the producer looks up from its work once in this many words */
    PHI_RING_PRIVATE_BYTES = 60 << 10,
};

typedef struct {
    /* Written by the producer. */
    alignas(64) _Atomic uint64_t head;
    uint64_t limit; /* a record of any size fits at every position below this */

    /* Written by the consumer. */
    alignas(64) _Atomic uint64_t tail;
    _Atomic uint32_t waiting; /* the producer sets it, and sleeps until it is cleared */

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
    return &ring->words[position % PHI_RING_WORDS];
}

PHI_INLINE bool phi_ring_has_room(const phi_ring *ring)
{
    return phi_ring_head(ring) < ring->limit;
}

PHI_INLINE void phi_ring_publish(phi_ring *ring, uint64_t head)
{
    atomic_store_explicit(&ring->head, head, memory_order_release);
}

/* Moves the limit on, wrapping if need be. Returns false if the ring is full. */
static inline bool phi_ring_make_room(phi_ring *ring)
{
    uint64_t head = phi_ring_head(ring), lap_end = (head | (PHI_RING_WORDS - 1)) + 1;
    uint64_t free_end = atomic_load_explicit(&ring->tail, memory_order_acquire) + PHI_RING_WORDS;
    if (lap_end - head <= PHI_RECORD_WORDS_MAX) {
        if (free_end < lap_end)
            return false;
        *phi_ring_at(ring, head) = PHI_RECORD_WRAP;
        phi_ring_publish(ring, head = lap_end);
        lap_end += PHI_RING_WORDS;
    }
    ring->limit =
        PHI_MIN(PHI_MIN(free_end, lap_end) - PHI_RECORD_WORDS_MAX, head + PHI_RING_STRIDE);
    return head < ring->limit;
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
        return PHI_MIN((position | (PHI_RING_WORDS - 1)) + 1, head);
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
