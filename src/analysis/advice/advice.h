/* Which allocator each hot place in the code needs, and what it would save.
 *
 * The first pass learns each stack's usage. Concluding groups the stacks, and replays once more to
 * size each group's allocator, since the peak of a group is not the sum of its stacks' peaks. */
#ifndef PHI_ANALYSIS_ADVICE_ADVICE_H
#define PHI_ANALYSIS_ADVICE_ADVICE_H

#include "analysis/advice/site_usage.h"
#include "analysis/scans.h"

enum phi_advice_kind {
    PHI_ADVICE_FRAME_ARENA,
    PHI_ADVICE_DOUBLE_FRAME,
    PHI_ADVICE_POOL,
    PHI_ADVICE_RESERVE,
    PHI_ADVICE_FLYWEIGHT,
    PHI_ADVICE_REUSE, /* the only one for a script, which cannot choose its allocator */

    /* For the heap `gpu`. */
    PHI_ADVICE_KEEP,
    PHI_ADVICE_UPDATE,
    PHI_ADVICE_COMPRESS,
    PHI_ADVICE_UNLOAD,
    PHI_ADVICE_KINDS
};

/* What the blocks of several stacks need together. */
typedef struct {
    uint64_t frame_bytes;        /* the most that one frame allocates, with padding */
    uint64_t steady_frame_bytes; /* the same after warm-up */
    uint32_t fullest_frame, peak_frame;
    uint64_t peak_blocks;
    uint64_t early_peak_blocks; /* up to the middle of the range */
    uint64_t final_blocks;      /* live after the last steady frame */
    uint32_t active_frames;     /* steady frames that allocate */
    uint32_t threads;           /* the most that allocate or free in one frame */
    uint32_t allocating_threads;
} phi_demand;

/* One edit of the game. */
typedef struct {
    uint8_t kind;   /* enum phi_advice_kind */
    uint32_t stack; /* the busiest of `stacks` */
    PHI_VECTOR(uint32_t) stacks;

    /* The edit applies to calls that come through this many callers of the allocating place, as
     * `stack` has them. Above 0, other callers have other usage. */
    uint32_t callers;

    /* Blocks of those other callers, or of a withheld item, that live longer than `kind` allows. */
    uint64_t outlived_blocks;

    phi_amount saves; /* `blocks` counts calls */
    phi_site_usage usage;
    phi_demand demand; /* for arenas and pools */

    /* For a flyweight, from the scan in which it saves most. */
    phi_amount live, redundant;
    uint64_t distinct;
    uint32_t scan_frame;

    /* How many levels left `live` behind, and the last of them. */
    uint32_t levels, last_level;
} phi_advice_item;

typedef PHI_VECTOR(phi_advice_item) phi_advice_items;

typedef struct {
    phi_advice_items items;    /* the greatest saving first */
    phi_advice_items withheld; /* places that nearly fit an arena, which would break the game */
    uint64_t allocations;      /* in the range */
    uint64_t
        foreign_allocations; /* of those, by drivers and installed libraries, which get no advice */
    uint64_t saves_calls;    /* of all items together, counting no call twice */

    const phi_scope *scope;
    phi_site_usages usage;
    phi_scans scans;
    phi_map flyweight_of_site; /* to an index of `items` plus 1 */
    phi_map had_copies;        /* for each stack that a scan saw: whether it did */
} phi_advice;

void phi_advice_init(phi_advice *advice, phi_query *query);

/* After the run, this chooses the items. To be sized they need the calls once more, so it adds a
 * consumer to a second query of the same scope, unless there is nothing to size. */
void phi_advice_choose(phi_advice *advice, phi_query *second);

void phi_advice_conclude(phi_advice *advice); /* after the second run */

typedef struct {
    phi_query query;
    phi_advice advice;
} phi_advice_result;

phi_advice_result *phi_query_advice(const phi_scope *scope);

/* The peak live count times 1.3, rounded up. */
static inline uint64_t phi_advice_capacity(const phi_advice_item *item)
{
    return (13 * item->demand.peak_blocks + 9) / 10;
}

/* The least that an arena must hold. */
static inline uint64_t phi_advice_arena_bytes(const phi_advice_item *item)
{
    return item->demand.frame_bytes * (item->kind == PHI_ADVICE_DOUBLE_FRAME ? 2 : 1);
}

/* An arena beyond this costs more than the calls that it saves. */
enum { PHI_ARENA_BYTES_MAX = 256 << 20 };

/* gpu.c: concludes for the heap `gpu`, in up to four replays. */
void phi_advice_on_gpu(phi_advice *advice);

/* demand.c: has the query fill in the `demand` of arenas and pools. */
void phi_advice_measure(phi_query *query, phi_advice_items *items);

#endif
