#include "collect/blocks.h"

#include "base/memory.h"

#include <stdlib.h>

/* Small tables are sparse, for speed; large ones are dense, for memory. */
enum { FIRST_CAPACITY = 16, SPARSE_CAPACITY = 8192 };

static uint32_t fill_limit(uint32_t capacity)
{
    if (capacity <= SPARSE_CAPACITY)
        return capacity / 8 * 3;
    return capacity <= 3 * SPARSE_CAPACITY ? capacity / 8 * 5 : capacity / 4 * 3;
}

void phi_blocks_grow(phi_block_shard *shard)
{
    phi_block_shard old = *shard;
    shard->capacity = !old.capacity                    ? FIRST_CAPACITY
                      : old.capacity < SPARSE_CAPACITY ? 2 * old.capacity
                                                       : old.capacity + old.capacity / 3;
    shard->entries = phi_zalloc(shard->capacity, sizeof *shard->entries);
    shard->room = fill_limit(shard->capacity) - fill_limit(old.capacity);
    for (uint32_t i = 0; i < old.capacity; i++)
        if (old.entries[i].address)
            *phi_blocks_probe(shard, old.entries[i].address) = old.entries[i];
    free(old.entries);
}

void phi_blocks_close_gap(phi_block_shard *shard, uint32_t gap)
{
    for (uint32_t at = gap;;) {
        at = at + 1 == shard->capacity ? 0 : at + 1;
        phi_block_entry *entry = &shard->entries[at];
        if (!entry->address)
            return;
        /* Unsigned differences order the three positions around the end of the table too. */
        if (at - phi_blocks_home(shard, entry->address) >= at - gap) {
            shard->entries[gap] = *entry;
            entry->address = 0;
            gap = at;
        }
    }
}

void phi_blocks_fini(phi_blocks *blocks)
{
    for (size_t i = 0; i < PHI_BLOCK_SHARDS; i++)
        free(blocks->shards[i].entries);
    *blocks = (phi_blocks){0};
}
