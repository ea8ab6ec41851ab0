/* The work of Lua's garbage collector in each frame.
 *
 * A call of collectgarbage() or lua_gc is timed as a whole. A step that Lua takes by itself shows
 * only as a run of frees, so its time is that of the sweep, without the marking. */
#ifndef PHI_ANALYSIS_COLLECTIONS_H
#define PHI_ANALYSIS_COLLECTIONS_H

#include "query/query.h"
#include "query/stats.h"

typedef struct {
    uint32_t frame;
    uint64_t duration_ns;
    phi_amount freed;

    /* Of the longest step: the call that asked for it, or else the allocation before it. */
    uint64_t longest_ns;
    uint32_t stack;
    bool is_requested;
} phi_collection;

typedef struct {
    PHI_VECTOR(phi_collection) frames;            /* those that have any, in order */
    phi_collection *longest;                      /* the same, longest first */
    PHI_VECTOR(struct phi_collection_step) steps; /* by thread */
    const phi_recording *recording;
} phi_collections;

void phi_collections_init(phi_collections *collections, phi_query *query);

/* The collector's time in a frame. */
uint64_t phi_collections_ns(const phi_collections *collections, uint32_t frame);

#endif
