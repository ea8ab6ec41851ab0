/* What the budget engine says about one limit. */
#ifndef PHI_ANALYSIS_BUDGETS_VERDICT_H
#define PHI_ANALYSIS_BUDGETS_VERDICT_H

#include "query/breakdown.h"

/* From best to worst: a run's outcome is the worst of its verdicts. */
enum phi_outcome { PHI_SKIPPED, PHI_PASSED, PHI_FAILED, PHI_UNJUDGED, PHI_OUTCOMES };

/* One limit of one section; max_increase has two. A section that has no limits gets a verdict only
 * if it matched nothing, and then `kind` is PHI_LIMITS. */
typedef struct {
    const phi_budget *budget;
    enum phi_limit_kind kind;
    enum phi_order order; /* whether it is about bytes or about calls */
    enum phi_outcome outcome;
    phi_subject subject;
    bool is_so_far; /* of a run that goes on; limits on frames are then about the current one */
    char *reason;   /* why it was skipped or not judged; otherwise NULL */

    uint64_t measured; /* in the limit's unit; for max_increase, bytes or calls */
    uint64_t allowed;  /* the most that passes, in the same unit */
    uint64_t baseline;
    uint64_t error;       /* of `measured`, if that is an estimate */
    uint32_t frame;       /* of the worst value; 0 if it belongs to no frame */
    uint32_t first_frame; /* in which the limit was first broken, where that is known */
    uint64_t times;       /* frames or calls over the limit */
    phi_timed_call call; /* for max_call_time, the slowest; for max_failed_allocations, the first */
    phi_sites sites;     /* of a failure: who is responsible, ranked */
} phi_verdict;

#endif
