/* Finds the frames in which a game loads: bursts of memory that stays. docs/phases.md has the
 * rules. They count frames and blocks wherever they can, since a busy machine changes all times. */
#ifndef PHI_QUERY_LOADS_H
#define PHI_QUERY_LOADS_H

#include "query/activity.h"

typedef struct {
    uint32_t first, last;
} phi_frame_span;

typedef PHI_VECTOR(phi_frame_span) phi_frame_spans;

/* Has a query of a whole scope measure what the next function needs. */
const phi_frame_activity *phi_loads_measure(phi_query *query);

/* Of the whole image, in order, with play between any two; free(spans.items) releases them. */
phi_frame_spans phi_loads_find(const phi_scope *scope, const phi_frame_activity *frames);

#endif
