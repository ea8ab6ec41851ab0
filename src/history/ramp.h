/* Fits a ramp to a series by least squares: flat up to `start`, straight until `end`, and flat
 * again. A step is a ramp whose `end` follows its `start`. */
#ifndef PHI_HISTORY_RAMP_H
#define PHI_HISTORY_RAMP_H

#include <stddef.h>

typedef struct {
    size_t start, end;
    double before, after;
    double
        gain; /* how much better it is than the step: `count` times the log of the errors' ratio */
} phi_ramp;

/* Searches from the step between `split - 1` and `split`. Cost: O(count). */
phi_ramp phi_ramp_fit(const double *values, size_t count, size_t split);

double phi_ramp_at(const phi_ramp *ramp, size_t index);

#endif
