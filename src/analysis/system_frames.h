/* Visits each frame of a range as it ends, with what every system did in it. */
#ifndef PHI_ANALYSIS_SYSTEM_FRAMES_H
#define PHI_ANALYSIS_SYSTEM_FRAMES_H

#include "analysis/timeline.h"

typedef struct {
    const char *name;
    uint32_t category;
    bool automatic; /* a group that neither the config nor the game named */
    bool changed;   /* in this frame; in the first, also if it only held memory */
    phi_flow flow;
    phi_amount live;
    uint64_t peak_bytes, allocator_ns;
    double live_variance; /* in a sampled heap */
} phi_system_row;

enum phi_visited_systems { PHI_CHANGED_SYSTEMS, PHI_IDLE_SYSTEMS_TOO };

/* Systems come in the order of their categories. Shutdown is visited too, if anything happened in
 * it.
 */
typedef void phi_system_visitor(void *self, const phi_frame_row *frame,
                                const phi_system_row *systems, size_t system_count);

/* Runs the query, whose other analyses share the replay. */
void phi_frames_visit(phi_query *query, enum phi_visited_systems which, phi_system_visitor *visit,
                      void *self);

#endif
