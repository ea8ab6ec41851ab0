/* What each site allocated and gained in each phase. */
#ifndef PHI_ANALYSIS_PANORAMA_PHASE_SITES_H
#define PHI_ANALYSIS_PANORAMA_PHASE_SITES_H

#include "query/query.h"
#include "query/stats.h"

typedef struct {
    phi_phase phase;            /* cut to the range */
    phi_sites allocated, grown; /* ranked by bytes */
} phi_phase_ranking;

typedef struct {
    phi_amount allocated, live;
    double allocated_variance, live_variance;
} phi_site_so_far;

typedef struct {
    PHI_VECTOR(phi_phase_ranking) list;
    size_t count; /* of the phases in the range, listed or not */

    const phi_stats *stats;
    PHI_VECTOR(phi_site_so_far) before; /* by site, when the current phase began */
    size_t current;
} phi_phase_sites;

/* Lists the first `most`. Must run after the consumer that keeps `stats`. */
void phi_phase_sites_init(phi_phase_sites *self, phi_query *query, const phi_phases *phases,
                          const phi_stats *stats, size_t most);

#endif
