/* The segments that the rings of one recording borrow. Writers take them, and the reader puts them
 * back. The lowest free one is taken, so the same few stay in the cache.
 *
 * The bits need no seal. If the game clears one, a segment is lost and rings wait sooner. If it
 * sets one, two rings share a segment, and their records fail their checks. */
#ifndef PHI_PROTOCOL_SEGMENT_POOL_H
#define PHI_PROTOCOL_SEGMENT_POOL_H

#include "arch/arch.h"
#include "protocol/record.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stddef.h>

enum {
    PHI_SEGMENT_WORDS = 1 << 12,
    PHI_POOL_SEGMENTS = 2048, /* 64 MiB */
};

typedef struct {
    _Atomic uint64_t free_bits[PHI_POOL_SEGMENTS / 64];
    PHI_OWN_PAGES uint64_t words[PHI_POOL_SEGMENTS * PHI_SEGMENT_WORDS];
    uint64_t overhang[PHI_CALL_WORDS_MAX]; /* lets the reader look before it knows the length */
} phi_segment_pool;

static inline void phi_segment_pool_init(phi_segment_pool *pool)
{
    for (size_t i = 0; i < PHI_COUNT(pool->free_bits); i++)
        pool->free_bits[i] = UINT64_MAX;
}

/* PHI_POOL_SEGMENTS if none is free. A retry means that another thread has made progress. */
static inline size_t phi_segment_pool_take(phi_segment_pool *pool)
{
    for (size_t i = 0; i < PHI_COUNT(pool->free_bits); i++)
        for (uint64_t bits = atomic_load_explicit(&pool->free_bits[i], memory_order_relaxed); bits;)
            if (atomic_compare_exchange_weak(&pool->free_bits[i], &bits, bits & (bits - 1)))
                return 64 * i + (size_t)__builtin_ctzll(bits);
    return PHI_POOL_SEGMENTS;
}

static inline void phi_segment_pool_put(phi_segment_pool *pool, size_t segment)
{
    atomic_fetch_or(&pool->free_bits[segment / 64], (uint64_t)1 << segment % 64);
}

#endif
