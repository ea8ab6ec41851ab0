/* What each frame added to the game's memory, and for how long: the input of query/phases.h.
 * It covers every heap, and leaves out the driver, which differs from machine to machine. */
#ifndef PHI_QUERY_ACTIVITY_H
#define PHI_QUERY_ACTIVITY_H

#include "query/query.h"

/* A block weighs its size and this much more, so that a level of many small objects counts. */
enum { PHI_BLOCK_WEIGHT = 256 };

/* Class N has the blocks that lived for `lifetime << N` frames, up to twice that. The last has all
 * that lived longer, or until shutdown. */
enum { PHI_LIFETIME_CLASSES = 8 };

typedef struct {
    uint64_t kept[PHI_LIFETIME_CLASSES]; /* the weight of the frame's blocks */
    uint64_t kept_blocks;                /* like `calls`, it counts a sample as one */
    uint64_t kept_by_workers; /* the weight of those from other threads than the main one */
    uint64_t handled;         /* the weight of all its blocks, kept or not */
    uint64_t released;        /* the weight of kept blocks that were freed in this frame */
    uint64_t live;            /* the weight of the malloc heap at its end */
    uint64_t calls;           /* all allocations, the driver's too */
    uint64_t end_ns;
} phi_frame_activity;

/* By frame, up to shutdown, once the query has run; entry 0 has the time of the start. A block
 * counts as kept if it lives for `lifetime` frames. The query's scope must be whole. */
const phi_frame_activity *phi_activity_add(phi_query *query, uint32_t lifetime);

#endif
