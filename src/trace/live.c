#include "trace/live.h"

#include <stdlib.h>

/* Dead entries may take this many and an eighth: a small heap then seldom needs compacting. */
enum { SLACK_BLOCKS = 1 << 17 };

enum { NEAR_IDS = 8 };

void phi_live_init(phi_live *live)
{
    *live = (phi_live){.young = phi_zalloc(PHI_YOUNG_BLOCKS, sizeof(phi_block))};
}

void phi_live_fini(phi_live *live)
{
    free(live->young);
    free(live->old.items);
    free(live->directory.items);
}

PHI_INLINE void index_entry(phi_live *live, size_t index)
{
    while (live->directory.count <= live->old.items[index].id >> live->shift)
        *PHI_PUSH(&live->directory) = (uint32_t)index;
}

/* Drops the dead, and sizes the directory by the blocks rather than by the ids. */
static void compact(phi_live *live, uint64_t highest_id)
{
    size_t alive = live->old.count - live->old_dead, kept = 0;
    live->directory.count = 0;
    live->shift = 2;
    while (highest_id >> live->shift > alive / 4 + 1024)
        live->shift++;
    for (size_t i = 0; i < live->old.count; i++) {
        if (live->old.items[i].address) {
            live->old.items[kept] = live->old.items[i];
            index_entry(live, kept++);
        }
    }
    live->old.count = kept;
    live->old_dead = 0;
}

void phi_live_add_old(phi_live *live, const phi_block *block)
{
    if (live->old_dead > live->old.count / 8 + SLACK_BLOCKS ||
        block->id >> live->shift > live->old.count / 2 + 4096)
        compact(live, block->id);
    *PHI_PUSH(&live->old) = *block;
    index_entry(live, live->old.count - 1);
}

/* Ids are distinct, so each miss also bounds how far away the block can be. */
PHI_INLINE phi_block *search(const phi_live *live, uint64_t id, size_t low, size_t high, size_t at)
{
    for (; low < high; at = low + (high - low) / 2) {
        phi_block *entry = &live->old.items[at];
        if (entry->id < id) {
            low = at + 1;
            high = PHI_MIN(high, low + PHI_MIN(id - entry->id, high));
        } else if (entry->id > id) {
            high = at;
            low = PHI_MAX(low, at - PHI_MIN(entry->id - id, at));
        } else {
            return entry->address ? entry : NULL;
        }
    }
    return NULL;
}

phi_block *phi_live_find_old(const phi_live *live, uint64_t id)
{
    if (live->finger < live->old.count &&
        id - live->old.items[live->finger].id + NEAR_IDS <= 2 * (uint64_t)NEAR_IDS)
        return search(live, id, 0, live->old.count, live->finger);

    uint64_t bucket = id >> live->shift;
    if (bucket >= live->directory.count)
        return NULL;
    size_t low = live->directory.items[bucket];
    size_t high =
        bucket + 1 < live->directory.count ? live->directory.items[bucket + 1] : live->old.count;

    /* The first guess assumes evenly spread ids. */
    uint64_t into_bucket = id - (bucket << live->shift);
    return search(live, id, low, high,
                  low + (size_t)((__uint128_t)into_bucket * (high - low) >> live->shift));
}

bool phi_live_take_old(phi_live *live, uint64_t id, phi_block *block)
{
    phi_block *entry = phi_live_find_old(live, id);
    if (!entry)
        return false;
    *block = *entry;
    entry->address = 0;
    live->old_dead++;
    live->finger = (size_t)(entry - live->old.items);
    return true;
}

void phi_live_age(phi_live *live)
{
    for (uint64_t i = 1; live->last_id && i <= PHI_YOUNG_BLOCKS; i++) {
        phi_block *entry = &live->young[(live->last_id + i) % PHI_YOUNG_BLOCKS];
        if (entry->address)
            phi_live_add_old(live, entry);
        entry->address = 0;
    }
}

phi_block *phi_live_next(const phi_live *live, size_t *cursor)
{
    while (*cursor < live->old.count + PHI_YOUNG_BLOCKS) {
        size_t at = (*cursor)++;
        phi_block *entry =
            at < live->old.count
                ? &live->old.items[at]
                : &live->young[(live->last_id + 1 + at - live->old.count) % PHI_YOUNG_BLOCKS];
        if (entry->address)
            return entry;
    }
    return NULL;
}
