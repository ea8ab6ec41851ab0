/* How far the figures of a sampled heap may be off; docs/sampling.md explains the formulas.
 *
 * Variances add up as bytes do, and become an error only to be shown or judged. An error is half
 * the width of an interval that holds the true figure 95% of the time. `sample_bytes` is 0 for a
 * heap that is exact, and then so is every error. */
#ifndef PHI_QUERY_ESTIMATES_H
#define PHI_QUERY_ESTIMATES_H

#include "query/scope.h"
#include "query/site_list.h"

/* Never 0 for a sampled heap, since there may be blocks that no sample fell on. */
uint64_t phi_error_bytes(uint64_t sample_bytes, double variance);
uint64_t phi_error_calls(uint64_t sample_bytes, double variance);

/* How much of an estimate may be chance; the rest of it is surely there. */
uint64_t phi_chance_bytes(double variance);

/* The error of the difference between two runs. */
uint64_t phi_error_of_both(uint64_t one, uint64_t other);

/* Blocks that took the place of freed ones. Each is another chance for a high estimate. */
typedef struct {
    double freed, replaced; /* variances */
} phi_turnover;

void phi_turnover_take(phi_turnover *turnover, const phi_event *event, bool is_near_peak);

/* By how much that multiplies the variance of what is held at a peak. */
double phi_turnover_factor(phi_turnover turnover, uint64_t sample_bytes, double variance);

/* The variances of a frame, and of what is live at its end. */
typedef struct {
    double allocated, freed, live;
} phi_frame_variances;

/* The variances of one set of blocks over a range. All zero is empty. */
typedef struct {
    phi_frame_variances now;
    double allocated, calls, grown, peak;
    uint64_t live_bytes, peak_bytes;
    uint64_t most_bytes; /* the highest estimate plus its error, which may be at another moment */
    phi_turnover turnover;
    uint64_t turnover_bytes; /* the peak from which that counts */

    /* Of the weighted blocks: how far they are below their highest sum, the most since they were at
     * it, and the most that they ever regained. */
    uint64_t dip_bytes, deepest_bytes, swing_bytes;
} phi_variances;

/* Takes an ALLOC, a FREE or an INHERIT, and what it adds to the variance of growth. */
void phi_variances_take(phi_variances *own, const phi_event *event, double grown);

/* This moment counts for the peak. `event` is the one just taken, or NULL. */
void phi_variances_note_peak(phi_variances *own, uint64_t sample_bytes, const phi_event *event);

/* For a range that starts now. */
static inline phi_variances phi_variances_restart(const phi_variances *own)
{
    return (phi_variances){.now.live = own->now.live, .live_bytes = own->live_bytes};
}

/* The highest of many estimates is too high, so this is wider than the error of one moment. */
uint64_t phi_peak_error_bytes(const phi_variances *own, uint64_t sample_bytes);

/* Growth is the net change in some frames. A block adds to its variance only if just one of its
 * two calls lies in them. */
typedef struct {
    uint32_t first, last;
    const bool *counted; /* by frame; NULL for all */
    uint64_t last_old_id;
    bool has_begun;
} phi_growth_frames;

static inline phi_growth_frames phi_steady_growth_frames(const phi_scope *scope)
{
    phi_steady steady = phi_scope_steady(scope);
    return (phi_growth_frames){steady.first, steady.last, .counted = scope->counted};
}

/* Call it for each event with a block, also before the range. */
double phi_growth_variance_of(phi_growth_frames *frames, const phi_event *event);

#endif
