/* The budget engine: holds a run against the limits of its config, when it is over or as it goes.
 */
#ifndef PHI_ANALYSIS_BUDGETS_VERDICTS_H
#define PHI_ANALYSIS_BUDGETS_VERDICTS_H

#include "analysis/budgets/attached.h"
#include "analysis/budgets/rss_peak.h"
#include "analysis/budgets/verdict.h"
#include "analysis/leaks.h"

const char *phi_outcome_name(enum phi_outcome outcome);

/* How the frames went for one section's category. */
typedef struct {
    uint32_t first_over_bytes, first_over_calls;
    uint64_t frames_over_calls;
} phi_breaches;

/* The stats of the systems, of their mappings, or of one kind of heap. */
typedef struct {
    phi_stats *stats;
    const phi_heap_kind *kind;                /* NULL unless its categories are heaps */
    phi_breaches *breaches;                   /* by section */
    PHI_VECTOR(struct phi_sections) sections; /* of the total, and then of each category */
} phi_limited_stats;

/* Gets a limit that is broken so far. Its `sites` are not filled in. */
typedef void phi_alarm(void *context, const phi_verdict *verdict);

typedef struct {
    PHI_VECTOR(phi_verdict) list;

    phi_breakdown *breakdown;
    PHI_VECTOR(phi_limited_stats) tables;
    phi_rss_peak rss; /* for max_rss */
    phi_leaks leaks;  /* for max_lost */
    phi_earlier_frees earlier_frees;
    phi_suppressions suppressions;
    phi_error bad_suppressions; /* "" if they could be read */
    phi_alarm *alarm;
    void *alarm_context;
    phi_subject *subjects; /* by section, for the alarm */
} phi_verdicts;

/* Call it after phi_breakdown_init. It takes the frame hooks of all its stats. */
void phi_verdicts_init(phi_verdicts *verdicts, phi_query *query, phi_breakdown *breakdown);

/* Fills the list, after the pass. Without a baseline, max_increase is unjudged; or skipped, if the
 * user has said that there is none. */
void phi_verdicts_judge(phi_verdicts *verdicts, const phi_breakdown *baseline, bool skips_increase);

/* Instead of init and judge, for a trace that is growing: the alarm is called as each frame ends,
 * and by phi_verdicts_review, which looks at the limits that need no whole frame. */
void phi_verdicts_watch(phi_verdicts *verdicts, phi_query *query, phi_breakdown *breakdown,
                        phi_alarm *alarm, void *context);
void phi_verdicts_review(phi_verdicts *verdicts);

/* Who is responsible, ranked; free(sites.items) releases them. Not for max_lost or max_increase. */
phi_sites phi_verdict_blame(const phi_verdicts *verdicts, const phi_verdict *verdict);

#endif
