/* A slot for every 32 bytes of the heap, which no two guarded blocks start in. Finding a block
 * takes two loads and no lock, and its neighbours are the slots beside it. */
#ifndef PHI_RECORDER_GUARD_SHADOW_H
#define PHI_RECORDER_GUARD_SHADOW_H

#include "recorder/guard/block.h"

enum {
    PHI_GRANULE_BITS = 5,
    PHI_ZONE_BITS = 15, /* one page of slots, which is swept as a whole */
    PHI_REGION_BITS = 26,
    PHI_ZONE_SLOTS = 1 << (PHI_ZONE_BITS - PHI_GRANULE_BITS),
    PHI_REGION_ZONES = 1 << (PHI_REGION_BITS - PHI_ZONE_BITS),
    PHI_REGIONS = 1 << (PHI_ADDRESS_BITS - PHI_REGION_BITS),
};

/* Above a slot's flags: bit 4 of the start, the block's origin, and its size. The origin is log2 of
 * the distance from the base, or else a place in a slab. A larger size is in two extra slots. */
enum {
    PHI_SLOT_ODD = 1 << 6,
    PHI_SLOT_ORIGIN_SHIFT = 7,
    PHI_SLOT_SIZE_SHIFT = 13,
    PHI_SLOT_SIZE_LARGE = (1 << 19) - 1,
    PHI_ORIGIN_SLAB = 32, /* plus the index of its place */
};

typedef struct phi_region {
    phi_slot slots[PHI_REGION_ZONES * PHI_ZONE_SLOTS];
    _Atomic uint64_t swept_stamps[PHI_REGION_ZONES];
    atomic_bool is_used[PHI_REGION_ZONES];
    atomic_bool is_announced;
    uintptr_t number; /* not its address, which a scan for leaks would take for a pointer */
    struct phi_region *next;
} phi_region;

extern struct phi_shadow {
    phi_region *_Atomic *regions;
    phi_region *_Atomic newest;
    _Atomic size_t largest; /* of the large sizes so far */
} phi_shadow PHI_HIDDEN;

bool phi_shadow_init(void);

PHI_INLINE phi_region *phi_shadow_region(uintptr_t address)
{
    return atomic_load_explicit(&phi_shadow.regions[(address >> PHI_REGION_BITS) % PHI_REGIONS],
                                memory_order_acquire);
}

PHI_INLINE phi_slot *phi_region_slot(phi_region *region, uintptr_t address)
{
    return &region->slots[(address >> PHI_GRANULE_BITS) % PHI_COUNT(region->slots)];
}

PHI_INLINE size_t phi_zone_index(uintptr_t address)
{
    return (address >> PHI_ZONE_BITS) % PHI_REGION_ZONES;
}

PHI_INLINE uintptr_t phi_zone_of(uintptr_t address) { return address >> PHI_ZONE_BITS; }

/* The slots after a block's own can hold 30 more bits each, if no other block can start there. */
PHI_INLINE phi_slot *phi_shadow_extra_slot(uintptr_t start, size_t nth)
{
    uintptr_t address = start + ((nth + 1) << PHI_GRANULE_BITS);
    return phi_region_slot(phi_shadow_region(address), address);
}

PHI_INLINE uint32_t phi_shadow_extra(uintptr_t start, size_t nth)
{
    return atomic_load_explicit(phi_shadow_extra_slot(start, nth), memory_order_relaxed) >>
           PHI_SLOT_STATE_BITS;
}

PHI_INLINE void phi_shadow_set_extra(uintptr_t start, size_t nth, uint32_t value)
{
    atomic_store_explicit(phi_shadow_extra_slot(start, nth), value << PHI_SLOT_STATE_BITS,
                          memory_order_relaxed);
}

size_t phi_shadow_large_size(uintptr_t start);

/* Reads the slot of the granule that holds `address`; false if no block starts in it. */
PHI_INLINE bool phi_shadow_read(phi_slot *slot, uintptr_t address, phi_guarded *block)
{
    uint32_t word = atomic_load(slot); /* after a sweep has set its zone: see phi_shadow_remove */
    if (!(word & PHI_SLOT_STATE))
        return false;
    block->start = (address & ~(uintptr_t)31) | (word & PHI_SLOT_ODD) >> 2;
    block->size = word >> PHI_SLOT_SIZE_SHIFT;
    if (PHI_UNLIKELY(block->size == PHI_SLOT_SIZE_LARGE))
        block->size = phi_shadow_large_size(block->start);
    block->head_bytes = PHI_GUARD.width;
    block->tail_bytes = phi_guard_tail_bytes(block->size);
    block->word = word;
    block->slot = slot;
    return true;
}

PHI_INLINE bool phi_shadow_find(uintptr_t address, phi_guarded *block)
{
    phi_region *region = address >> PHI_ADDRESS_BITS ? NULL : phi_shadow_region(address);
    return region && phi_shadow_read(phi_region_slot(region, address), address, block) &&
           block->start == address;
}

PHI_INLINE unsigned phi_shadow_origin(const phi_guarded *block)
{
    return block->word >> PHI_SLOT_ORIGIN_SHIFT & 63;
}

PHI_INLINE size_t phi_origin_lead_bytes(unsigned origin)
{
    return origin >= PHI_ORIGIN_SLAB ? PHI_GUARD.width : (size_t)1 << origin;
}

PHI_INLINE size_t phi_shadow_lead_bytes(const phi_guarded *block)
{
    return phi_origin_lead_bytes(phi_shadow_origin(block));
}

phi_region *phi_shadow_prepare(uintptr_t start, size_t size);

/* Publishes a live block whose guards are written. False if there is no memory for its slot. */
PHI_INLINE bool phi_shadow_add(uintptr_t start, size_t size, unsigned origin)
{
    PHI_ASSERT(start % 16 == 0 && origin < 64);
    phi_region *region = phi_shadow_region(start);
    if (PHI_UNLIKELY(!region || !region->is_used[phi_zone_index(start)] ||
                     size >= PHI_SLOT_SIZE_LARGE))
        region = phi_shadow_prepare(start, size);
    if (PHI_UNLIKELY(!region))
        return false;
    uint32_t word = PHI_SLOT_LIVE | (uint32_t)(start & 16) << 2 | origin << PHI_SLOT_ORIGIN_SHIFT |
                    (uint32_t)PHI_MIN(size, (size_t)PHI_SLOT_SIZE_LARGE) << PHI_SLOT_SIZE_SHIFT;
    atomic_store_explicit(phi_region_slot(region, start), word, memory_order_release);
    return true;
}

/* Empties the slot. Returns false if a sweep may still be reading the block: either it sees the
 * empty slot, or we see its zone. */
PHI_INLINE bool phi_shadow_remove(const phi_guarded *block)
{
    atomic_exchange(block->slot, 0);
    return atomic_load(&phi_sweep.zone) != phi_zone_of(block->start);
}

/* The nearest block that starts in the granule of `address` or before it, and may end within
 * `reach` of it; or that starts in it or within `reach` after it. */
bool phi_shadow_before(uintptr_t address, size_t reach, phi_guarded *block);
bool phi_shadow_after(uintptr_t address, size_t reach, phi_guarded *block);

/* The block that has the address in its bytes or its guards. */
bool phi_shadow_around(uintptr_t address, phi_guarded *block);

#endif
