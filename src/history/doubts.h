/* What could have made a step, or hidden one. */
#ifndef PHI_HISTORY_DOUBTS_H
#define PHI_HISTORY_DOUBTS_H

#include "history/result.h"

/* Fills `caveats`. Call it while regroupings and faint steps are still among the steps. */
void phi_trend_find_doubts(phi_trend *trend);

/* Only runs that were recorded in the same way are compared. */
static inline bool phi_runs_are_alike(const phi_past_run *a, const phi_past_run *b)
{
    return a->sample_bytes == b->sample_bytes && a->is_attached == b->is_attached;
}

#endif
