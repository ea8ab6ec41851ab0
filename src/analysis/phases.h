/* The figures of each phase, and what each level left behind. A level is a phase of loading and
 * the play that follows it. */
#ifndef PHI_ANALYSIS_PHASES_H
#define PHI_ANALYSIS_PHASES_H

#include "attribute/suppressions.h"
#include "query/estimates.h"
#include "query/phases.h"
#include "query/query.h"
#include "query/site_list.h"

typedef struct {
    phi_phase phase; /* cut to the range */
    uint64_t duration_ns;
    uint64_t peak_bytes;
    uint32_t peak_frame;
    uint64_t start_bytes, end_bytes; /* live */
    phi_amount kept;                 /* allocated in it, and live at its end */
    uint64_t allocations, busiest_allocations;
    phi_variances variances;
    double kept_variance;
} phi_phase_figures;

typedef struct {
    phi_phase loading, play, next_loading;
    phi_sites sites; /* its blocks that were live when the next loading ended, ranked */
    phi_amount total, suppressed;
} phi_left_behind;

typedef struct {
    phi_query query;
    PHI_VECTOR(phi_phase_figures) phases;
    PHI_VECTOR(phi_left_behind) levels;
} phi_phases_result;

phi_phases_result *phi_query_phases(const phi_scope *scope, phi_suppressions *suppressions);

#endif
