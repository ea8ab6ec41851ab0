/* The live blocks of a replay, by id.
 *
 * Most blocks die young, so the newest sit in a ring that their id indexes. Those that outlive it
 * move to an array, which is thereby sorted by id. A dead entry has address 0. */
#ifndef PHI_TRACE_LIVE_H
#define PHI_TRACE_LIVE_H

#include "trace/event.h"
#include "util/memory.h"

enum { PHI_YOUNG_BLOCKS = 1 << 15 };

typedef struct {
    phi_block *young;
    uint64_t last_id;
    PHI_VECTOR(phi_block) old;
    size_t old_dead;
    PHI_VECTOR(uint32_t) directory; /* by id >> shift: the first old index at or past that id */
    unsigned shift;
    size_t finger; /* the old index that was taken last, since the next is often near it */
} phi_live;

void phi_live_init(phi_live *live);
void phi_live_fini(phi_live *live);

/* Adds a block whose id is above that of every other old one, and below every young one's. */
void phi_live_add_old(phi_live *live, const phi_block *block);

/* NULL if it is not live, or not old. */
phi_block *phi_live_find_old(const phi_live *live, uint64_t id);
bool phi_live_take_old(phi_live *live, uint64_t id, phi_block *block);

/* Makes every block old, after which `last_id` may jump. */
void phi_live_age(phi_live *live);

/* The entry for the id that follows all others, to be filled in. The caller keeps `last_id`. */
PHI_INLINE phi_block *phi_live_add(phi_live *live, phi_block *young, uint64_t id)
{
    phi_block *entry = &young[id % PHI_YOUNG_BLOCKS];
    __builtin_prefetch(entry + 16);
    if (PHI_UNLIKELY(entry->address))
        phi_live_add_old(live, entry);
    return entry;
}

/* NULL if it is not live, or not young. Clearing its address removes it. */
PHI_INLINE phi_block *phi_live_find_young(phi_block *young, uint64_t id)
{
    phi_block *entry = &young[id % PHI_YOUNG_BLOCKS];
    return PHI_LIKELY(entry->id == id && entry->address) ? entry : NULL;
}

/* Visits the blocks, oldest first; `cursor` starts at 0. */
phi_block *phi_live_next(const phi_live *live, size_t *cursor);

#endif
