#include "query/stats_errors.h"

static void save(phi_variance_snapshot *snapshot, uint64_t epoch, double live)
{
    if (snapshot->epoch != epoch)
        *snapshot = (phi_variance_snapshot){live, epoch};
}

void phi_site_variances_take(phi_site_variances *site, const phi_event *event, double grown,
                             phi_stats_moment moment)
{
    double variance = phi_block_variance(&event->block);
    save(&site->own_peak, moment.own_epoch, site->now.live);
    save(&site->total_peak, moment.total_epoch, site->now.live);
    if (site->frame != moment.frame)
        site->now.allocated = site->now.freed = 0;
    site->frame = moment.frame;
    site->now.live += event->kind == PHI_EVENT_FREE ? -variance : variance;
    site->grown += grown;
    phi_turnover_take(&site->turnover, event, true);
    if (event->kind == PHI_EVENT_FREE) {
        site->now.freed += variance;
    } else if (event->kind == PHI_EVENT_ALLOC) {
        site->now.allocated += variance;
        site->allocated += variance;
        site->steady += moment.is_steady ? variance : 0;
    }
}

double phi_site_variance_at_peak(const phi_site_variances *site, bool is_total,
                                 const phi_variances *owner, uint64_t epoch, uint64_t sample_bytes)
{
    const phi_variance_snapshot *snapshot = is_total ? &site->total_peak : &site->own_peak;
    double held = snapshot->epoch == epoch ? snapshot->held : site->now.live;
    double own = phi_turnover_factor(site->turnover, sample_bytes, held);
    double whole = phi_turnover_factor(owner->turnover, sample_bytes, owner->peak);
    return held * PHI_MIN(own, whole);
}

phi_errors phi_errors_of(const phi_variances *variances, uint64_t sample_bytes)
{
    return (phi_errors){.peak_bytes = phi_peak_error_bytes(variances, sample_bytes),
                        .live_bytes = phi_error_bytes(sample_bytes, variances->now.live),
                        .allocated_bytes = phi_error_bytes(sample_bytes, variances->allocated),
                        .growth_bytes = phi_error_bytes(sample_bytes, variances->grown),
                        .allocations = phi_error_calls(sample_bytes, variances->calls)};
}
