/* What a sampled heap can say about a limit: it is kept or broken only beyond the error. */
#ifndef PHI_ANALYSIS_BUDGETS_SAMPLED_H
#define PHI_ANALYSIS_BUDGETS_SAMPLED_H

#include "analysis/budgets/verdict.h"

/* For a verdict that was measured as if it were exact: gives it its error, and makes it unjudged if
 * that or sampling itself leaves it open. `old` is the baseline's subject, for max_increase. It
 * does nothing for exact heaps, and sets no `reason`. */
void phi_verdict_allow_for_sampling(phi_verdict *verdict, phi_subject old);

/* The reason for such a verdict; to be freed. */
char *phi_verdict_explain_sampling(const phi_verdict *verdict);

/* For a verdict that passed or was skipped: why a system without a sample could still have broken
 * the limit, or NULL. `baseline` may be NULL. */
const char *phi_verdict_explain_unsampled_system(const phi_verdict *verdict,
                                                 const phi_breakdown *breakdown,
                                                 const phi_breakdown *baseline);

#endif
