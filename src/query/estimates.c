#include "query/estimates.h"

#include "base/sampling.h"

#include <math.h>

static const double z95 = 1.96;

static uint64_t whole(double value) { return value < 0x1p62 ? (uint64_t)ceil(value) : 1ull << 62; }

/* `unit` is the most that one sample stands for. With no sample this gives three units, the 95%
 * bound of a Poisson count of 0; with many it nears the normal interval. */
static uint64_t error_of(double unit, double variance, double factor)
{
    return whole(1.04 * unit + z95 * sqrt(factor * (fmax(variance, 0) + unit * unit)));
}

uint64_t phi_error_bytes(uint64_t sample_bytes, double variance)
{
    return sample_bytes ? error_of((double)sample_bytes, variance, 1) : 0;
}

uint64_t phi_error_calls(uint64_t sample_bytes, double variance)
{
    return sample_bytes ? error_of((double)sample_bytes / PHI_SAMPLE_PADDING_BYTES, variance, 1)
                        : 0;
}

uint64_t phi_chance_bytes(double variance) { return whole(z95 * sqrt(fmax(variance, 0))); }

uint64_t phi_error_of_both(uint64_t one, uint64_t other)
{
    return whole(hypot((double)one, (double)other));
}

void phi_turnover_take(phi_turnover *turnover, const phi_event *event, bool is_near_peak)
{
    double variance = phi_block_variance(&event->block);
    if (event->kind == PHI_EVENT_FREE) {
        turnover->freed += variance;
    } else if (event->kind == PHI_EVENT_ALLOC) {
        double replaced = fmin(variance, turnover->freed);
        turnover->freed -= replaced;
        turnover->replaced += is_near_peak ? replaced : 0;
    }
}

/* The highest of N normal variables lies about sqrt(2 ln N) deviations above their mean. The
 * estimate moves all the time, so one exchange of all its blocks is worth several such draws. */
double phi_turnover_factor(phi_turnover turnover, uint64_t sample_bytes, double variance)
{
    enum { DRAWS_PER_EXCHANGE = 8 };
    double unit = (double)sample_bytes;
    double exchanges = turnover.replaced / fmax(variance, unit * unit);
    return 1 + 2 * log1p(DRAWS_PER_EXCHANGE * exchanges) / (z95 * z95);
}

void phi_variances_take(phi_variances *own, const phi_event *event, double grown)
{
    double variance = phi_block_variance(&event->block);
    own->live_bytes += phi_live_change(event);
    own->now.live += event->kind == PHI_EVENT_FREE ? -variance : variance;
    own->grown += grown;
    if (event->kind == PHI_EVENT_FREE) {
        own->now.freed += variance;
    } else if (event->kind == PHI_EVENT_ALLOC) {
        double count = (double)phi_block_count(&event->block);
        own->now.allocated += variance;
        own->allocated += variance;
        own->calls += count * (count - 1);
    }
}

static void follow_swings(phi_variances *own, const phi_event *event)
{
    if (event->kind == PHI_EVENT_FREE) {
        own->dip_bytes += event->block.size;
        own->deepest_bytes = PHI_MAX(own->deepest_bytes, own->dip_bytes);
        return;
    }
    own->dip_bytes = phi_excess(own->dip_bytes, event->block.size);
    own->swing_bytes = PHI_MAX(own->swing_bytes, own->deepest_bytes - own->dip_bytes);
    own->deepest_bytes = own->dip_bytes ? own->deepest_bytes : 0;
}

void phi_variances_note_peak(phi_variances *own, uint64_t sample_bytes, const phi_event *event)
{
    uint64_t error = phi_error_bytes(sample_bytes, own->now.live);
    own->most_bytes = PHI_MAX(own->most_bytes, own->live_bytes + error);

    /* What went on far below the peak had no chance of becoming it. */
    if (own->live_bytes > own->turnover_bytes + 3 * error) {
        own->turnover_bytes = own->live_bytes;
        own->turnover.replaced = 0;
        own->swing_bytes = 0;
    }
    if (event && phi_block_is_weighted(&event->block))
        follow_swings(own, event);
    if (event)
        phi_turnover_take(&own->turnover, event, own->live_bytes + 3 * error >= own->peak_bytes);
    if (own->live_bytes > own->peak_bytes) {
        own->peak_bytes = own->live_bytes;
        own->peak = own->now.live;
    }
}

uint64_t phi_peak_error_bytes(const phi_variances *own, uint64_t sample_bytes)
{
    if (!sample_bytes)
        return 0;
    uint64_t error = error_of((double)sample_bytes, own->peak,
                              phi_turnover_factor(own->turnover, sample_bytes, own->peak));

    /* Where most blocks stay, chance has lifted the peak by no more than the estimate swings. */
    error = PHI_MIN(error, phi_error_bytes(sample_bytes, own->peak) + own->swing_bytes);
    return PHI_MAX(error, phi_excess(own->most_bytes, own->peak_bytes));
}

static bool has_frame(const phi_growth_frames *frames, uint32_t frame)
{
    return frame >= frames->first && frame <= frames->last &&
           (!frames->counted || frames->counted[frame]);
}

double phi_growth_variance_of(phi_growth_frames *frames, const phi_event *event)
{
    const phi_block *block = &event->block;
    if (!frames->has_begun || event->kind == PHI_EVENT_INHERIT) {
        frames->last_old_id = PHI_MAX(frames->last_old_id, block->id);
        return 0;
    }
    if (!has_frame(frames, event->frame))
        return 0;
    bool cancels = event->kind == PHI_EVENT_FREE && block->id > frames->last_old_id &&
                   has_frame(frames, block->frame);
    return cancels ? -phi_block_variance(block) : phi_block_variance(block);
}
