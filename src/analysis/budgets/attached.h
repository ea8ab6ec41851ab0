/* What a trace of `record --pid` cannot decide, since it lacks what came before. */
#ifndef PHI_ANALYSIS_BUDGETS_ATTACHED_H
#define PHI_ANALYSIS_BUDGETS_ATTACHED_H

#include "analysis/budgets/verdict.h"

/* The frees of blocks from before attaching, in the frames over which growth is measured. */
typedef struct {
    const phi_breakdown *breakdown;
    uint64_t count;
    uint32_t last_frame;
} phi_earlier_frees;

/* Call it after phi_breakdown_init. */
void phi_earlier_frees_init(phi_earlier_frees *frees, phi_query *query,
                            const phi_breakdown *breakdown);

/* Why a verdict that was measured as passed or failed does not stand, to be freed; or NULL. */
char *phi_verdict_explain_attaching(const phi_verdict *verdict, const phi_earlier_frees *frees);

#endif
