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

/* For a system that matched nothing: whether it could break the limit and still have no sample. */
bool phi_verdict_may_hide_in_sampling(const phi_breakdown *breakdown, const phi_verdict *verdict);

#endif
