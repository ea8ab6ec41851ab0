/* Frame memory for many threads, without a lock.
 *
 * Each thread allocates from a lane of its own. A lane that fills its block chains another from the
 * shared region, so a busy thread gets more than an idle one. One reset frees every lane. No two
 * lanes or blocks share a cache line. With one thread, frame.h wastes less.
 *
 *     static char memory[1 << 20];
 *     ph_frame_blocks jobs;
 *     ph_frame_blocks_desc desc = PH_DEFAULTS;
 *     desc.name = "jobs";
 *     desc.region = ph_region_of(memory, sizeof memory);
 *     desc.lanes = 4;
 *     ph_frame_blocks_init(&jobs, &desc);
 *     ph_frame_lane *lane = ph_frame_blocks_lane(&jobs, 2);     // on worker 2
 *     char *path = (char *)ph_frame_lane_alloc(lane, 100000, 0);
 *     path[99999] = 0;
 *     ph_frame_blocks_reset(&jobs);                             // when all workers are idle
 *     ph_frame_blocks_fini(&jobs);
 */
#ifndef PANOHEAP_FRAME_BLOCKS_H
#define PANOHEAP_FRAME_BLOCKS_H

#include <panoheap/bump.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ph_frame_blocks_desc {
    const char *name;
    ph_region region;
    ph_context *context;
    bool debug;
    uint32_t lanes;     /* how many threads allocate; required */
    size_t block_bytes; /* rounded up to PH_CACHE_LINE; default 64 KiB */
} ph_frame_blocks_desc;

/* Its `allocator` gives stats, check and walk for all lanes together, and counts whole blocks as
 * used. To allocate through the common interface, pass a lane's `allocator`. */
typedef struct ph_frame_blocks {
    ph_allocator allocator;
    char *lanes;
    uint32_t lane_count;
    size_t block_bytes;
    uintptr_t start;
    size_t taken_bytes;   /* atomic */
    uint64_t taken_frame; /* atomic */
} ph_frame_blocks;

typedef struct ph_frame_lane {
    ph_allocator allocator;
    ph_bump bump;
    struct ph_frame_link *chain;
    ph_frame_blocks *owner;
} ph_frame_lane;

int ph_frame_blocks_init(ph_frame_blocks *blocks, const ph_frame_blocks_desc *desc);
void ph_frame_blocks_fini(ph_frame_blocks *blocks);

/* Returns a lane, which stays valid until fini; null if `index` is not below `lanes`.
 * Cost: O(1).  Threads: any. */
ph_frame_lane *ph_frame_blocks_lane(const ph_frame_blocks *blocks, uint32_t index);

/* Takes `size` bytes until the next reset; more than a block takes several in a row. Returns null
 * and changes nothing if they do not fit.
 * Cost: O(1), and a compare-and-swap for a new block.  Threads: one at a time for each lane. */
static inline void *ph_frame_lane_alloc(ph_frame_lane *lane, size_t size, size_t align)
{
    return ph_bump_alloc(&lane->allocator, &lane->bump, size, align);
}

/* Releases the blocks of every lane. Call it at the end of each frame.
 * Cost: O(lanes).  Threads: while no lane is in use. */
void ph_frame_blocks_reset(ph_frame_blocks *blocks);

#ifdef __cplusplus
}
#endif

#endif
