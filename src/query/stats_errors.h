/* The variances that go with the stats of a sampled heap. They are kept apart, so that the stats of
 * any other heap pay nothing for them. */
#ifndef PHI_QUERY_STATS_ERRORS_H
#define PHI_QUERY_STATS_ERRORS_H

#include "query/estimates.h"

typedef struct {
    double held;
    uint64_t epoch;
} phi_variance_snapshot;

/* Beside a phi_site_stats. */
typedef struct {
    phi_frame_variances now;
    uint32_t frame; /* of `now` */
    double allocated, steady, grown;
    phi_variance_snapshot own_peak, total_peak;
    phi_turnover turnover;
} phi_site_variances;

/* The state of the stats, as an event finds it. */
typedef struct {
    uint32_t frame;
    bool is_steady;
    uint64_t own_epoch, total_epoch;
} phi_stats_moment;

/* Takes an ALLOC, a FREE or an INHERIT, and what it adds to the variance of growth. */
void phi_site_variances_take(phi_site_variances *site, const phi_event *event, double grown,
                             phi_stats_moment moment);

/* Of what the site held at the peak of `owner`, whose epoch this is. A site that came and went
 * near that peak is more likely to have been too high just then. */
double phi_site_variance_at_peak(const phi_site_variances *site, bool is_total,
                                 const phi_variances *owner, uint64_t epoch, uint64_t sample_bytes);

/* The errors of a category's figures; all 0 if its heap is exact. */
typedef struct {
    uint64_t peak_bytes, live_bytes, allocated_bytes, growth_bytes, allocations;
} phi_errors;

phi_errors phi_errors_of(const phi_variances *variances, uint64_t sample_bytes);

#endif
