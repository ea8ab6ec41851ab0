#include "collect/blocks.h"

#include "base/memory.h"

#include <stdlib.h>

/* Small shards are sparse, for speed; large ones are dense, for memory. */
enum { FIRST_CAPACITY = 16, SPARSE_CAPACITY = 4096 };

void phi_blocks_init(phi_blocks *blocks)
{
    *blocks = (phi_blocks){.recent = phi_zalloc(PHI_RECENT_BLOCKS, sizeof *blocks->recent)};
}

void phi_blocks_fini(phi_blocks *blocks)
{
    for (size_t i = 0; i < PHI_BLOCK_SHARDS; i++)
        free(blocks->shards[i].entries);
    free(blocks->recent);
    *blocks = (phi_blocks){0};
}

static uint64_t hash(uint64_t address) { return (address ^ address >> 23) * 0x9e3779b97f4a7c15u; }

size_t phi_blocks_shard_index(uint64_t address) { return hash(address) >> 57; }

static uint32_t home(const phi_block_shard *shard, uint64_t address)
{
    return (uint32_t)((uint64_t)(uint32_t)(hash(address) >> 25) * shard->capacity >> 32);
}

/* The entry that has the address, or else the free one where it belongs. */
static phi_block_entry *probe(const phi_block_shard *shard, uint64_t address)
{
    phi_block_entry *entry = shard->entries + home(shard, address);
    while (entry->id_and_style && entry->address != address)
        entry = entry + 1 == shard->entries + shard->capacity ? shard->entries : entry + 1;
    return entry;
}

static uint32_t fill_limit(uint32_t capacity)
{
    return capacity <= 2 * SPARSE_CAPACITY ? capacity / 2 : capacity / 4 * 3;
}

static void grow(phi_block_shard *shard)
{
    phi_block_shard old = *shard;
    shard->capacity = !old.capacity                    ? FIRST_CAPACITY
                      : old.capacity < SPARSE_CAPACITY ? 2 * old.capacity
                                                       : old.capacity + old.capacity / 3;
    shard->entries = phi_zalloc_table(shard->capacity, sizeof *shard->entries);
    shard->room = fill_limit(shard->capacity) - fill_limit(old.capacity);
    for (uint32_t i = 0; i < old.capacity; i++)
        if (old.entries[i].id_and_style)
            *probe(shard, old.entries[i].address) = old.entries[i];
    free(old.entries);
}

static void push_out(phi_blocks *blocks, phi_block_entry *entry)
{
    phi_block_shard *shard = &blocks->shards[phi_blocks_shard_index(entry->address)];
    if (!shard->room)
        grow(shard);
    *probe(shard, entry->address) = *entry;
    shard->room--;
    *entry = (phi_block_entry){0};
}

/* Later entries move back into the gap, so that no tombstones pile up. */
static void close_gap(phi_block_shard *shard, uint32_t gap)
{
    for (uint32_t at = gap;;) {
        at = at + 1 == shard->capacity ? 0 : at + 1;
        const phi_block_entry *entry = &shard->entries[at];
        if (!entry->id_and_style)
            break;
        /* Unsigned differences order the three positions around the end of the table too. */
        if (at - home(shard, entry->address) >= at - gap) {
            shard->entries[gap] = *entry;
            gap = at;
        }
    }
    shard->entries[gap].id_and_style = 0;
}

/* Moves the shard's block at the address, if any, to `taken`. */
static bool pull_in(phi_blocks *blocks, uint64_t address, phi_block_entry *taken)
{
    phi_block_shard *shard = &blocks->shards[phi_blocks_shard_index(address)];
    phi_block_entry *entry = shard->capacity ? probe(shard, address) : NULL;
    if (!entry || !entry->id_and_style)
        return false;
    *taken = *entry;
    close_gap(shard, (uint32_t)(entry - shard->entries));
    shard->room++;
    return true;
}

void phi_blocks_prefetch_shard(const phi_blocks *blocks, uint64_t address)
{
    const phi_block_shard *shard = &blocks->shards[phi_blocks_shard_index(address)];
    if (shard->capacity) {
        __builtin_prefetch(shard->entries + home(shard, address));
        __builtin_prefetch(shard->entries + home(shard, address) + 2);
    }
}

void phi_blocks_put_slow(phi_blocks *blocks, uint64_t address, phi_block_entry *entry)
{
    /* A heap that grows pushes out one neighbour after another. */
    if (entry->id_and_style && entry + 4 < blocks->recent + PHI_RECENT_BLOCKS)
        phi_blocks_prefetch_shard(blocks, entry[4].address);
    if (entry->id_and_style)
        push_out(blocks, entry);
    pull_in(blocks, address, entry);
}

bool phi_blocks_take_slow(phi_blocks *blocks, uint64_t address, phi_block *block)
{
    phi_block_entry taken, *entry = phi_blocks_recent(blocks, address);
    if (!pull_in(blocks, address, &taken))
        return false;
    phi_block_load(block, &taken);
    blocks->count--;
    if (!entry->id_and_style)
        entry->address = address;
    return true;
}

bool phi_blocks_find(const phi_blocks *blocks, uint64_t address, phi_block *block)
{
    const phi_block_shard *shard = &blocks->shards[phi_blocks_shard_index(address)];
    const phi_block_entry *entry = phi_blocks_recent(blocks, address);
    if (entry->address != address && shard->capacity)
        entry = probe(shard, address);
    if (entry->address != address || !entry->id_and_style)
        return false;
    phi_block_load(block, entry);
    return true;
}

void phi_blocks_settle(phi_blocks *blocks)
{
    for (size_t i = 0; i < PHI_RECENT_BLOCKS; i++)
        if (blocks->recent[i].id_and_style)
            push_out(blocks, &blocks->recent[i]);
}

/* The cursor is the shard << 32 | the entry; the recent blocks count as one more shard. */
bool phi_blocks_next(const phi_blocks *blocks, uint64_t *cursor, phi_block *block)
{
    for (uint64_t index; (index = *cursor >> 32) <= PHI_BLOCK_SHARDS; *cursor = (index + 1) << 32) {
        phi_block_shard shard = index < PHI_BLOCK_SHARDS
                                    ? blocks->shards[index]
                                    : (phi_block_shard){blocks->recent, PHI_RECENT_BLOCKS, 0};
        while ((uint32_t)*cursor < shard.capacity) {
            const phi_block_entry *entry = &shard.entries[(uint32_t)(*cursor)++];
            if (entry->id_and_style) {
                phi_block_load(block, entry);
                return true;
            }
        }
    }
    return false;
}
