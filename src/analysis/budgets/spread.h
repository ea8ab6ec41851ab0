/* How a figure differs among runs that did the same work, and the limit that follows from it. */
#ifndef PHI_ANALYSIS_BUDGETS_SPREAD_H
#define PHI_ANALYSIS_BUDGETS_SPREAD_H

#include <stdbool.h>
#include <stdint.h>

/* All zero is empty. */
typedef struct {
    uint64_t least, most, sum;
    uint64_t error; /* the largest, if the figures are estimates */
    uint32_t runs;
    bool has_workers; /* threads add to the figure, so it has outliers that few runs do not show */
} phi_run_spread;

void phi_run_spread_add(phi_run_spread *spread, uint64_t figure);
void phi_run_spread_add_estimate(phi_run_spread *spread, uint64_t figure, uint64_t error);

/* Whether one limit can pass the next run, and still fail it if it grew by 15%. A difference of up
 * to `slack` is always allowed. */
bool phi_run_spread_is_steady(const phi_run_spread *spread, uint64_t slack);

/* That limit; or if there is none, a wide one. */
uint64_t phi_run_spread_limit(const phi_run_spread *spread, uint64_t slack);

#endif
