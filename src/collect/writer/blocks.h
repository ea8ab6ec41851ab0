/* The live blocks of one image, by address: at most 60 bytes each, once there are millions.
 *
 * A new block goes into a direct-mapped table, so blocks that are close in the game's memory are
 * close in ours. Most are freed from there. On a collision the older block spills to a hash table,
 * whose shards grow one at a time: growing is quick, and never needs room for two whole tables. */
#ifndef PHI_COLLECT_WRITER_BLOCKS_H
#define PHI_COLLECT_WRITER_BLOCKS_H

#include "base/compiler.h"
#include "trace/event.h"

#include <stddef.h>

/* A phi_block in half a cache line. */
typedef struct {
    uint64_t address;
    uint64_t id_and_style; /* id << 10 | align_log2 << 4 | call; 0 if there is no block */
    uint64_t size_and_tag; /* size << 16 | tag */
    uint32_t stack, thread;
} phi_block_entry;

typedef struct {
    phi_block_entry *entries;
    uint32_t capacity, room; /* `room` more fit before it grows */
} phi_block_shard;

enum { PHI_BLOCK_SHARDS = 128 };

typedef struct {
    /* A freed entry keeps its address, which shows that no shard has a block there either. */
    phi_block_entry *recent;
    uint8_t *spilled;          /* by entry: how many have spilled; it sticks at UINT8_MAX */
    size_t mask;               /* the number of recent entries, less 1 */
    size_t count, shard_count; /* of all blocks, and of those in shards */
    phi_block_shard shards[PHI_BLOCK_SHARDS];
} phi_blocks;

void phi_blocks_init(phi_blocks *blocks);
void phi_blocks_fini(phi_blocks *blocks);

PHI_INLINE void phi_block_load(phi_block *block, const phi_block_entry *entry)
{
    block->id = entry->id_and_style >> 10;
    block->address = entry->address;
    block->size = entry->size_and_tag >> 16;
    block->stack = entry->stack;
    block->thread = entry->thread;
    block->frame = 0;
    block->tag = (uint16_t)entry->size_and_tag;
    block->call = entry->id_and_style & 15;
    block->align_log2 = entry->id_and_style >> 4 & 63;
}

PHI_INLINE void phi_block_store(phi_block_entry *entry, const phi_block *block)
{
    entry->address = block->address;
    entry->id_and_style = block->id << 10 | (uint64_t)block->align_log2 << 4 | block->call;
    entry->size_and_tag = block->size << 16 | block->tag;
    entry->stack = block->stack;
    entry->thread = block->thread;
}

PHI_INLINE size_t phi_blocks_slot_of(uint64_t address)
{
    /* The heaps of glibc's threads all start at multiples of 64 MiB. */
    return (address >> 5) + (address >> 26) * 0x27d4f;
}

PHI_INLINE phi_block_entry *phi_blocks_recent(const phi_blocks *blocks, uint64_t address)
{
    return &blocks->recent[phi_blocks_slot_of(address) & blocks->mask];
}

/* A shard's blocks are those in it, and the recent ones that would spill to it. */
size_t phi_blocks_shard_index(uint64_t address);

void phi_blocks_prefetch_shard(const phi_blocks *blocks, uint64_t address);

PHI_INLINE void phi_blocks_prefetch(const phi_blocks *blocks, uint64_t address)
{
    __builtin_prefetch(phi_blocks_recent(blocks, address));
    if (PHI_UNLIKELY(blocks->shard_count > blocks->mask))
        phi_blocks_prefetch_shard(blocks, address);
}

void phi_blocks_put_slow(phi_blocks *blocks, uint64_t address, phi_block_entry *entry);

/* The entry for an address, to be filled by phi_block_store. If its `id_and_style` is set, it still
 * holds an older block at that address. */
PHI_INLINE phi_block_entry *phi_blocks_put(phi_blocks *blocks, uint64_t address)
{
    phi_block_entry *entry = phi_blocks_recent(blocks, address);
    if (PHI_UNLIKELY(entry->address != address))
        phi_blocks_put_slow(blocks, address, entry);
    blocks->count += !entry->id_and_style;
    return entry;
}

/* Removes a block and gives it; false if there is no recent one at the address. */
PHI_INLINE bool phi_blocks_take_recent(phi_blocks *blocks, uint64_t address, phi_block *block)
{
    phi_block_entry *entry = phi_blocks_recent(blocks, address);
    if (PHI_UNLIKELY(entry->address != address || !entry->id_and_style))
        return false;
    phi_block_load(block, entry);
    entry->id_and_style = 0;
    blocks->count--;
    return true;
}

/* The same for any block. */
bool phi_blocks_take(phi_blocks *blocks, uint64_t address, phi_block *block);

/* Gives a block without removing it. */
bool phi_blocks_find(const phi_blocks *blocks, uint64_t address, phi_block *block);

PHI_INLINE bool phi_blocks_has(const phi_blocks *blocks, uint64_t address)
{
    const phi_block_entry *entry = phi_blocks_recent(blocks, address);
    phi_block block;
    return entry->address == address ? entry->id_and_style
                                     : phi_blocks_find(blocks, address, &block);
}

/* Enlarges the recent table if it is crowded, which moves entries. */
void phi_blocks_maintain(phi_blocks *blocks);

/* Visits every block of one shard, or of all, in no order; `cursor` starts at 0. */
bool phi_blocks_next_in(const phi_blocks *blocks, size_t shard, uint32_t *cursor, phi_block *block);
bool phi_blocks_next(const phi_blocks *blocks, uint64_t *cursor, phi_block *block);

#endif
