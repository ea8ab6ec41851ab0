/* The live blocks of one image, by address: at most 60 bytes each, once there are millions.
 * The table is split into shards that grow one by one, so that growing never holds up the rings
 * for long, nor needs room for two tables. All zero is empty. */
#ifndef PHI_COLLECT_BLOCKS_H
#define PHI_COLLECT_BLOCKS_H

#include "base/compiler.h"
#include "trace/event.h"

#include <stddef.h>

/* A phi_block in half a cache line. */
typedef struct {
    uint64_t address;      /* 0: the entry is free */
    uint64_t id_and_style; /* id << 10 | align_log2 << 4 | call */
    uint64_t size_and_tag; /* size << 16 | tag */
    uint32_t stack, thread;
} phi_block_entry;

typedef struct {
    phi_block_entry *entries;
    uint32_t capacity, room; /* `room` more fit before it grows */
} phi_block_shard;

enum { PHI_BLOCK_SHARDS = 128 };

typedef struct {
    phi_block_shard shards[PHI_BLOCK_SHARDS];
    size_t count;
} phi_blocks;

PHI_INLINE phi_block phi_block_of(const phi_block_entry *entry)
{
    return (phi_block){.id = entry->id_and_style >> 10,
                       .address = entry->address,
                       .size = entry->size_and_tag >> 16,
                       .stack = entry->stack,
                       .thread = entry->thread,
                       .tag = (uint16_t)entry->size_and_tag,
                       .call = entry->id_and_style & 15,
                       .align_log2 = entry->id_and_style >> 4 & 63};
}

PHI_INLINE void phi_block_store(phi_block_entry *entry, const phi_block *block)
{
    *entry = (phi_block_entry){block->address,
                               block->id << 10 | (uint64_t)block->align_log2 << 4 | block->call,
                               block->size << 16 | block->tag, block->stack, block->thread};
}

PHI_INLINE uint64_t phi_blocks_hash(uint64_t address)
{
    return (address ^ address >> 23) * 0x9e3779b97f4a7c15u;
}

PHI_INLINE size_t phi_blocks_shard_index(uint64_t address)
{
    return phi_blocks_hash(address) >> 57;
}

PHI_INLINE uint32_t phi_blocks_home(const phi_block_shard *shard, uint64_t address)
{
    return (uint32_t)((uint64_t)(uint32_t)(phi_blocks_hash(address) >> 25) * shard->capacity >> 32);
}

PHI_INLINE void phi_blocks_prefetch(const phi_blocks *blocks, uint64_t address)
{
    const phi_block_shard *shard = &blocks->shards[phi_blocks_shard_index(address)];
    __builtin_prefetch((const void *)((uintptr_t)shard->entries +
                                      sizeof(phi_block_entry) * phi_blocks_home(shard, address)),
                       1);
}

/* The entry that has the address, or else the free one where it belongs. */
PHI_INLINE phi_block_entry *phi_blocks_probe(const phi_block_shard *shard, uint64_t address)
{
    phi_block_entry *entry = shard->entries + phi_blocks_home(shard, address);
    while (entry->address != address && entry->address)
        entry = entry + 1 == shard->entries + shard->capacity ? shard->entries : entry + 1;
    return entry;
}

void phi_blocks_grow(phi_block_shard *shard);

/* The entry for an address, to be filled by phi_block_store. If its address is set, it still holds
 * an older block. */
PHI_INLINE phi_block_entry *phi_blocks_put(phi_blocks *blocks, uint64_t address)
{
    phi_block_shard *shard = &blocks->shards[phi_blocks_shard_index(address)];
    if (PHI_UNLIKELY(!shard->room))
        phi_blocks_grow(shard);
    phi_block_entry *entry = phi_blocks_probe(shard, address);
    shard->room -= !entry->address;
    blocks->count += !entry->address;
    return entry;
}

/* Closes the gap that a removed entry left, if the next one is in use. */
void phi_blocks_close_gap(phi_block_shard *shard, uint32_t gap);

/* Removes a block and gives it; false if there is none at the address. */
PHI_INLINE bool phi_blocks_take(phi_blocks *blocks, uint64_t address, phi_block *block)
{
    phi_block_shard *shard = &blocks->shards[phi_blocks_shard_index(address)];
    phi_block_entry *entry = shard->capacity ? phi_blocks_probe(shard, address) : NULL;
    if (PHI_UNLIKELY(!entry || !entry->address))
        return false;
    *block = phi_block_of(entry);
    entry->address = 0;
    shard->room++;
    blocks->count--;
    uint32_t gap = (uint32_t)(entry - shard->entries);
    if (gap + 1 == shard->capacity || entry[1].address)
        phi_blocks_close_gap(shard, gap);
    return true;
}

void phi_blocks_fini(phi_blocks *blocks);

#endif
