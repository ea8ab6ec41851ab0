/* Room for small guarded blocks, in a game that frees many.
 *
 * The quarantine gives blocks back late, and an allocator that reuses them one by one soon scatters
 * the game's new blocks over all of its heap. A slab has places of one size, which are reused
 * several at a time and in order of address. It is one block of the real allocator, and goes back
 * there once it is empty. The slot after a block's own has the number of its slab. */
#ifndef PHI_RECORDER_GUARD_SLABS_H
#define PHI_RECORDER_GUARD_SLABS_H

#include "recorder/guard/shadow.h"

enum {
    PHI_SLAB_PLACES = 32,
    PHI_SLAB_REUSE_AT = 16,   /* with this many places free, a slab is offered again */
    PHI_SLAB_STRIDE_MIN = 64, /* two slots */
    PHI_SLAB_STRIDE_MAX = 512,
    PHI_SLAB_SIZES = PHI_SLAB_STRIDE_MAX / 16 + 1,
    PHI_SLAB_LANES = 64, /* threads take one each, in turn */
};

/* A bit for each free place in the lower half. */
typedef _Atomic uint64_t phi_places;

typedef struct {
    phi_places returned;     /* with their count above; 0 too if the slab has no memory */
    uintptr_t inverted_base; /* a scan for leaks would take the base for a pointer */
    _Atomic uint32_t next;   /* among those offered */
    uint32_t stride;
} phi_guard_slab;

typedef struct {
    alignas(64) phi_places by_size[PHI_SLAB_SIZES]; /* with their slab's number above */
} phi_slab_lane;

extern struct phi_slabs {
    phi_guard_slab *items;     /* from 1 */
    _Atomic size_t stride_max; /* 0 until they are used */
    phi_slab_lane lanes[PHI_SLAB_LANES];
} phi_slabs PHI_HIDDEN;

bool phi_slabs_init(void);

/* Until then every block lies where the real allocator puts it. */
static inline void phi_slabs_start_using(void) { phi_slabs.stride_max = PHI_SLAB_STRIDE_MAX; }

/* Of a block of these bytes, guards included. */
PHI_INLINE size_t phi_slab_stride(size_t bytes)
{
    return PHI_MAX((bytes + 15) / 16 * 16, (size_t)PHI_SLAB_STRIDE_MIN);
}

PHI_INLINE phi_places *phi_slabs_at_hand(size_t stride)
{
    return &phi_slabs.lanes[phi_guard_thread.lane % PHI_SLAB_LANES].by_size[stride / 16];
}

/* Returns a slab's number and places, of which the caller owns the lowest; 0 if there are none. */
uint64_t phi_slabs_take_slow(size_t stride);

/* Returns the base of a place, and gives its block's origin. NULL if it is to get none. */
PHI_INLINE void *phi_slabs_take(size_t bytes, unsigned *origin)
{
    size_t stride = phi_slab_stride(bytes);
    if (stride > atomic_load_explicit(&phi_slabs.stride_max, memory_order_relaxed))
        return NULL;
    phi_places *at_hand = phi_slabs_at_hand(stride);
    uint64_t places = atomic_load_explicit(at_hand, memory_order_relaxed);
    if (PHI_UNLIKELY(!(uint32_t)places ||
                     !atomic_compare_exchange_strong(at_hand, &places, places & (places - 1))) &&
        !(places = phi_slabs_take_slow(stride)))
        return NULL;
    unsigned index = (unsigned)__builtin_ctzll(places);
    uintptr_t base = ~phi_slabs.items[places >> 32].inverted_base + index * stride;
    phi_shadow_set_extra(base + PHI_GUARD.width, 0, (uint32_t)(places >> 32));
    *origin = PHI_ORIGIN_SLAB + index;
    return (void *)base;
}

/* Of the block that starts there. */
PHI_INLINE phi_guard_slab *phi_guarded_slab(uintptr_t start)
{
    return &phi_slabs.items[phi_shadow_extra(start, 0)];
}

void phi_slab_offer(phi_guard_slab *slab);

/* Returns a place whose block has no slot any more. */
PHI_INLINE void phi_slab_put(phi_guard_slab *slab, unsigned index)
{
    uintptr_t base = ~slab->inverted_base; /* which can change once this place is returned */
    uint64_t before = atomic_load_explicit(&slab->returned, memory_order_relaxed), after;
    do {
        PHI_ASSERT(!(before >> index & 1));
        after = before + ((uint64_t)1 << 32) + ((uint64_t)1 << index);
        after = after >> 32 == PHI_SLAB_PLACES ? 0 : after;
    } while (!atomic_compare_exchange_weak(&slab->returned, &before, after));
    if (PHI_UNLIKELY(after >> 32 == PHI_SLAB_REUSE_AT))
        phi_slab_offer(slab);
    else if (PHI_UNLIKELY(!after))
        phi_guard_real_free(base); /* it stays on offer, and gets new memory when it is chosen */
}

#endif
