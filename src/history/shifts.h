/* Finds where a series of runs changed its level, beyond the noise between runs.
 *
 * Two tests share the work. A jump that stays, and is well above every passing excursion near it,
 * is a step, even in the last run. Between such steps, a rank test finds what only many runs can
 * show: smaller steps, and drifts. It assumes nothing about the shape of the noise. */
#ifndef PHI_HISTORY_SHIFTS_H
#define PHI_HISTORY_SHIFTS_H

#include "util/memory.h"

#include <stdbool.h>

/* A step needs two runs before it. */
enum { PHI_SHIFT_RUNS_MIN = 3 };

/* The least shift, unless the user names another. */
enum { PHI_SHIFT_BYTES_MIN = 1024, PHI_SHIFT_CALLS_MIN = 10 };
#define PHI_SHIFT_SHARE_MIN 0.01

typedef struct {
    const double *values;
    const double *errors;  /* of sampled values; else zeros */
    const bool *may_shift; /* true for the first run of each label */
    size_t count;
    double min_amount, min_share; /* a shift must reach both */
    size_t peers; /* how many series are tested; the more, the more evidence each needs */
} phi_series;

typedef struct {
    size_t first;            /* the first run that differs */
    size_t last;             /* where a drift ends; for a step, `first` */
    size_t earliest, latest; /* where else the noise lets a step be */
    double before, after;
    bool is_drift;
    bool is_confirmed; /* it has held for three runs */
} phi_shift;

typedef PHI_VECTOR(phi_shift) phi_shifts;

/* In order; free(shifts.items) releases them. */
phi_shifts phi_shifts_find(const phi_series *series);

/* Whether its values differ by enough for any shift. */
bool phi_series_varies(const phi_series *series);

/* The largest excursion that came back, among the newest runs. */
double phi_series_noise(const phi_series *series);

/* Sorts the values. */
double phi_median(double *values, size_t count);

#endif
