/* Two runs side by side: in total, by system, by arena and by site. */
#ifndef PHI_ANALYSIS_DIFF_H
#define PHI_ANALYSIS_DIFF_H

#include "analysis/compare.h"

/* One system or arena in both runs; where it is missing, an empty category stands in. */
typedef struct {
    const char *name;
    const phi_category *in[PHI_RUNS];
    double weight;     /* its change as a share of the whole, for ranking */
    phi_errors errors; /* of the changes, if a run is sampled */
} phi_pair;

typedef PHI_VECTOR(phi_pair) phi_pairs; /* the greatest change first */

typedef struct {
    phi_query query;
    phi_breakdown *breakdowns[PHI_RUNS];
    phi_pair total;
    phi_pairs systems, arenas;
    phi_changes changes;
} phi_diff;

/* The old run is the scope's baseline. */
phi_diff *phi_query_diff(const phi_scope *scope);

#endif
