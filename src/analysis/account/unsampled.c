#include "analysis/account/unsampled.h"

#include "util/search.h"

typedef PHI_VECTOR(phi_extent) extents;

void phi_unsampled_take(phi_unsampled *all, const phi_event *event)
{
    if (event->kind != PHI_EVENT_FREE) {
        *phi_map_put(&all->positions, event->block.id) = all->live.count;
        *PHI_PUSH(&all->live) = event->block;
        return;
    }
    const uint64_t *found = phi_map_find(&all->positions, event->block.id);
    if (!found)
        return;
    size_t at = *found;
    all->live.items[at] = all->live.items[--all->live.count];
    *phi_map_put(&all->positions, all->live.items[at].id) = at;
    phi_map_remove(&all->positions, event->block.id);
}

void phi_unsampled_fini(phi_unsampled *all)
{
    free(all->live.items);
    phi_map_fini(&all->positions);
}

static extents list_pages(const phi_memory_snapshot *snapshot, unsigned state)
{
    extents found = {0};
    for (size_t i = 0; i < snapshot->regions.count; i++) {
        const phi_anonymous_region *region = &snapshot->regions.items[i];
        uint64_t at = region->start;
        for (size_t j = 0; j < region->run_count; j++) {
            phi_state_run run = snapshot->runs.items[region->first_run + j];
            if (run.state == state)
                *PHI_PUSH(&found) = (phi_extent){at, at + run.bytes};
            at += run.bytes;
        }
    }
    return found;
}

static uint64_t bytes_in(const extents *pages, const phi_block *block)
{
    phi_extent own = {block->address, block->address + phi_block_own_size(block)};
    uint64_t bytes = 0;
    for (size_t at = PHI_FIRST_WHERE(i, 0, pages->count, pages->items[i].end > own.start);
         at < pages->count && pages->items[at].start < own.end; at++)
        bytes += phi_extent_overlap(pages->items[at], own);
    return bytes;
}

/* Returns how much it took. */
static uint64_t take_from(phi_split *split, enum phi_part_kind kind, uint64_t bytes)
{
    uint64_t taken = 0;
    for (phi_part *part = split->parts.items; part < split->parts.items + split->parts.count;
         part++) {
        uint64_t share = part->kind == kind ? PHI_MIN(part->resident_bytes, bytes - taken) : 0;
        part->resident_bytes -= share;
        taken += share;
    }
    return taken;
}

void phi_unsampled_correct(const phi_unsampled *all, const phi_memory_snapshot *snapshot,
                           phi_callstacks *callstacks, phi_split *split)
{
    PHI_AUTO extents resident = list_pages(snapshot, PHI_PAGES_RESIDENT);
    PHI_AUTO extents absent = list_pages(snapshot, PHI_PAGES_ABSENT);
    uint64_t by_party[PHI_PARTIES] = {0}, wanted = 0, of_large = 0;
    phi_part heap = {PHI_PART_HEAP, .name = ""};
    for (const phi_block *block = all->live.items; block < all->live.items + all->live.count;
         block++) {
        uint64_t others = phi_block_count(block) - 1, own = bytes_in(&resident, block);
        by_party[phi_party_of(callstacks, block->stack)] += others * own;
        wanted += others * own;
        of_large += phi_block_own_size(block) >= PHI_LARGE_BLOCK_BYTES ? others * own : 0;
        heap.untouched_bytes += others * bytes_in(&absent, block);
        split->heap_variance += (double)(others * own) * (double)((others + 1) * own);
        split->live_bytes += block->size - phi_block_own_size(block);
    }

    /* A large block often has a mapping of its own, which only its sample would have explained. */
    uint64_t taken = take_from(split, PHI_PART_UNKNOWN, of_large);
    taken += take_from(split, PHI_PART_ALLOCATOR, wanted - taken);
    taken += take_from(split, PHI_PART_UNKNOWN, wanted - taken);
    heap.resident_bytes = taken;
    for (int party = 0; party < PHI_PARTIES && wanted; party++) {
        uint64_t share = (uint64_t)((__uint128_t)by_party[party] * taken / wanted);
        split->heap_by_party[party] += share;
        taken -= share;
        wanted -= by_party[party];
    }
    split->free_page_bytes = 0; /* a page without a sample may still have blocks */
    phi_split_add_part(split, heap);
}
