/* Every analysis that the panorama shows, from two replays. What to gather for each phase and each
 * piece of advice is known only at the end of a run, so the first replay finds those. */
#ifndef PHI_ANALYSIS_PANORAMA_PANORAMA_H
#define PHI_ANALYSIS_PANORAMA_PANORAMA_H

#include "analysis/account/account.h"
#include "analysis/advice/advice.h"
#include "analysis/budgets/verdicts.h"
#include "analysis/call_counts.h"
#include "analysis/faults.h"
#include "analysis/leaks.h"
#include "analysis/panorama/downsample.h"
#include "analysis/panorama/fragmentation.h"
#include "analysis/panorama/histograms.h"
#include "analysis/panorama/jumps.h"
#include "analysis/panorama/notable.h"
#include "analysis/panorama/phase_sites.h"
#include "analysis/parties.h"
#include "analysis/selection.h"
#include "analysis/spikes.h"
#include "query/phases.h"

/* A jump, and what its heap allocated in that frame. */
typedef struct {
    phi_jump jump;
    const phi_selection *allocated;
} phi_explained_jump;

typedef struct {
    phi_query query;
    phi_breakdown breakdown;
    phi_timeline timeline;
    phi_downsample downsample;
    phi_leaks leaks;

    /* These stay empty for a baseline. */
    phi_heap_stats mappings, gpu;
    phi_heap_stats hooked, scripts; /* only on the page of malloc */
    phi_account account;
    phi_party_totals parties;
    phi_notable notable;
    phi_histograms histograms;
    phi_fragmentation fragmentation;
    phi_spikes spikes;
    phi_call_counts call_counts;
    phi_faults faults;
    phi_verdicts verdicts;
    phi_advice advice;
    phi_phases phases;
    phi_phase_sites phase_sites;
    phi_jumps rises;
    PHI_VECTOR(phi_explained_jump) jumps; /* in order of time */
} phi_panorama;

/* `observer` is one more consumer, such as a progress meter. Only a part is found for a baseline.
 */
phi_panorama *phi_query_baseline_panorama(const phi_scope *scope, phi_suppressions *suppressions,
                                          phi_consumer observer);

/* `baseline` may be NULL. */
phi_panorama *phi_query_panorama(const phi_scope *scope, phi_suppressions *suppressions,
                                 phi_consumer observer, const phi_panorama *baseline);

#endif
