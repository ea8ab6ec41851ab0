/* Every analysis that the panorama shows, from one replay; advice takes a second for its sizes. */
#ifndef PHI_ANALYZE_PANORAMA_H
#define PHI_ANALYZE_PANORAMA_H

#include "analyze/advice.h"
#include "analyze/census.h"
#include "analyze/downsample.h"
#include "analyze/faults.h"
#include "analyze/fragmentation.h"
#include "analyze/histograms.h"
#include "analyze/leaks.h"
#include "analyze/notable.h"
#include "analyze/spikes.h"
#include "analyze/verdicts.h"

typedef struct {
    const phi_scope *scope;
    phi_heap heap;
    phi_timeline timeline;
    phi_downsample downsample;
    phi_leaks leaks;

    /* These stay empty for a baseline. */
    phi_notable notable;
    phi_histograms histograms;
    phi_fragmentation fragmentation;
    phi_spikes spikes;
    phi_census census;
    phi_faults faults;
    phi_verdicts verdicts; /* ready to be judged */
    phi_advice advice;
} phi_panorama;

typedef struct {
    phi_suppressions *suppressions;
    phi_consumer observer; /* one more, such as a progress meter */
    bool is_baseline;
} phi_panorama_desc;

void phi_panorama_run(phi_panorama *panorama, const phi_scope *scope, phi_panorama_desc desc);
void phi_panorama_fini(phi_panorama *panorama);

#endif
