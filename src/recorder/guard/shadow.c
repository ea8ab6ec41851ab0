#include "recorder/guard/shadow.h"

enum { GRANULE = 1 << PHI_GRANULE_BITS, EXTRA_BITS = 32 - PHI_SLOT_STATE_BITS };

struct phi_shadow phi_shadow;

bool phi_shadow_init(void)
{
    phi_shadow.regions = phi_guard_map_table(PHI_REGIONS * sizeof(void *));
    return phi_shadow.regions != NULL;
}

static phi_region *ensure_region(uintptr_t address)
{
    phi_region *region = phi_shadow_region(address), *other = NULL;
    if (region || !(region = phi_sys_map(sizeof *region, PROT_READ | PROT_WRITE)))
        return region;
    region->number = address >> PHI_REGION_BITS;
    if (!atomic_compare_exchange_strong(&phi_shadow.regions[address >> PHI_REGION_BITS], &other,
                                        region)) {
        PHI_SYS(munmap, region, sizeof *region);
        return other;
    }
    region->next = phi_shadow.newest;
    while (!atomic_compare_exchange_weak(&phi_shadow.newest, &region->next, region))
        ;
    return region;
}

static void announce(phi_region *region)
{
    if (!region->is_announced && !phi_this_thread.is_internal &&
        !atomic_exchange(&region->is_announced, true))
        phi_guard_announce_tables((phi_mem_range){(uintptr_t)region, sizeof *region});
}

phi_region *phi_shadow_prepare(uintptr_t start, size_t size)
{
    if ((start + size) >> PHI_ADDRESS_BITS || !ensure_region(start) ||
        !ensure_region(start + 2ul * GRANULE))
        return NULL;
    if (size >= PHI_SLOT_SIZE_LARGE) {
        phi_shadow_set_extra(start, 0, (uint32_t)size);
        phi_shadow_set_extra(start, 1, (uint32_t)(size >> EXTRA_BITS));
        for (size_t largest = phi_shadow.largest; largest < size;)
            atomic_compare_exchange_weak(&phi_shadow.largest, &largest, size);
    }
    phi_shadow_region(start)->is_used[phi_zone_index(start)] = true;
    announce(phi_shadow_region(start));
    return phi_shadow_region(start);
}

size_t phi_shadow_large_size(uintptr_t start)
{
    return phi_shadow_extra(start, 0) | (size_t)phi_shadow_extra(start, 1) << EXTRA_BITS;
}

static bool search(uintptr_t from, size_t reach, bool goes_up, phi_guarded *block)
{
    for (uintptr_t at = from;
         !(at >> PHI_ADDRESS_BITS) && (goes_up ? at - from : from - at) <= reach;) {
        phi_region *region = phi_shadow_region(at);
        uintptr_t step = GRANULE;
        if (!region)
            step = 1 << PHI_REGION_BITS;
        else if (!region->is_used[phi_zone_index(at)])
            step = 1 << PHI_ZONE_BITS;
        else if (phi_shadow_read(phi_region_slot(region, at), at, block))
            return true;
        at = goes_up ? (at | (step - 1)) + 1 : (at & ~(step - 1)) - 1;
    }
    return false;
}

bool phi_shadow_before(uintptr_t address, size_t reach, phi_guarded *block)
{
    reach += PHI_MAX(phi_shadow.largest, (size_t)PHI_SLOT_SIZE_LARGE);
    return search(address, reach, false, block);
}

bool phi_shadow_after(uintptr_t address, size_t reach, phi_guarded *block)
{
    return search(address, reach, true, block);
}

static bool holds(const phi_guarded *block, uintptr_t address)
{
    return address - (block->start - block->head_bytes) <
           block->head_bytes + block->size + block->tail_bytes;
}

bool phi_shadow_around(uintptr_t address, phi_guarded *block)
{
    return (phi_shadow_after(address, PHI_GUARD.width, block) && holds(block, address)) ||
           (phi_shadow_before(address - GRANULE, PHI_GUARD.width, block) && holds(block, address));
}
