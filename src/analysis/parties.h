/* How a heap divides between the game, its libraries and its drivers. */
#ifndef PHI_ANALYSIS_PARTIES_H
#define PHI_ANALYSIS_PARTIES_H

#include "query/estimates.h"
#include "query/query.h"
#include "query/site_list.h"

typedef struct {
    uint64_t allocations, live_bytes;
    uint64_t peak_bytes; /* its own */
    uint32_t peak_frame;
    uint64_t bytes_at_peak; /* of the whole heap; these add up to that peak */
    phi_variances variances;
} phi_party_total;

typedef struct {
    phi_party_total of[PHI_PARTIES];
    phi_callstacks *callstacks;
    uint64_t live_bytes, peak_bytes;
    uint32_t first_frame;
    uint64_t sample_bytes;
} phi_party_totals;

void phi_party_totals_init(phi_party_totals *totals, phi_query *query);

/* Sums the sites of each party. */
void phi_sites_by_party(const phi_sites *sites, phi_callstacks *callstacks,
                        phi_amount sums[PHI_PARTIES]);

#endif
