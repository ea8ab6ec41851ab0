#include "analysis/panorama/notable.h"

#include <stdlib.h>

/* A surge is worth showing from this fraction of the peak on. */
enum { SURGE_DIVISOR = 25 };

static const struct {
    const char *name;
    size_t kept;
    phi_figure *figure;
} reasons[PHI_REASONS] = {
    [PHI_REASON_PEAK] = {"peak", 1, phi_row_peak_bytes},
    [PHI_REASON_SURGE] = {"surge", 4, NULL},
    [PHI_REASON_HITCH] = {"hitch", 4, phi_row_duration},
    [PHI_REASON_ALLOCATOR] = {"allocator", 2, phi_row_allocator_ns},
    [PHI_REASON_CALLS] = {"calls", 2, phi_row_allocations},
    [PHI_REASON_FAULTS] = {"faults", 1, phi_row_faults},
};

const char *phi_reason_name(enum phi_reason reason) { return reasons[reason].name; }

static void release(phi_notable_frame *frame)
{
    free(frame->allocated.items);
    free(frame->freed.items);
}

static void copy_sites(phi_notable_frame *frame, const phi_stats *stats)
{
    for (size_t i = 0; i < stats->touched_sites.count; i++) {
        const phi_site_stats *entry = &stats->sites.items[stats->touched_sites.items[i]];
        phi_site site = {entry->now.allocated, .stack = entry->stack, .category = entry->category};
        const phi_frame_variances *variances = &phi_stats_site_variances(stats, entry)->now;
        site.variance = variances->allocated;
        if (site.amount.blocks)
            *PHI_PUSH(&frame->allocated) = site;
        site.amount = entry->now.freed;
        site.variance = variances->freed;
        if (site.amount.blocks)
            *PHI_PUSH(&frame->freed) = site;
    }
}

static void offer(phi_notable *notable, enum phi_reason reason, const phi_frame_row *row)
{
    uint64_t start_bytes = row->live.bytes + row->flow.freed.bytes - row->flow.allocated.bytes;
    uint64_t surge_bytes = phi_excess(row->peak_bytes, start_bytes);
    uint64_t score = reasons[reason].figure ? reasons[reason].figure(row) : surge_bytes;
    phi_notable_frames *leaders = &notable->leaders[reason];
    bool is_full = leaders->count == reasons[reason].kept;
    if (score <= (is_full ? leaders->items[leaders->count - 1].score : 0))
        return;
    if (is_full)
        release(&leaders->items[--leaders->count]);

    phi_notable_frame *at = PHI_PUSH(leaders);
    for (; at > leaders->items && at[-1].score < score; at--)
        *at = at[-1];
    *at = (phi_notable_frame){*row, surge_bytes, 1u << reason, notable->slowest, .score = score};
    copy_sites(at, notable->stats);
}

static void end_frame(phi_notable *notable, uint32_t frame)
{
    const phi_timeline *timeline = notable->timeline;
    const phi_frame_row *row = timeline->shutdown.frame || !timeline->rows.count
                                   ? &timeline->shutdown
                                   : &timeline->rows.items[timeline->rows.count - 1];
    bool is_sliced = timeline->scope->replay.frame_source == PHI_FRAMES_TIME;
    for (unsigned reason = 0; reason < PHI_REASONS && row->frame == frame; reason++)
        if (reason == PHI_REASON_PEAK ||
            (notable->stats->is_steady && !(reason == PHI_REASON_HITCH && is_sliced)))
            offer(notable, reason, row);
}

PHI_INLINE void feed(void *self, const phi_event *event)
{
    phi_notable *notable = self;
    if (PHI_UNLIKELY(event->duration_ns > notable->slowest.duration_ns) &&
        event->kind <= PHI_EVENT_CALL)
        notable->slowest = phi_timed_call_of(event);
    if (PHI_LIKELY(event->kind != PHI_EVENT_FRAME))
        return;
    if (notable->begun)
        end_frame(notable, event->frame);
    notable->slowest = (phi_timed_call){0};
}

static void feed_calls(void *self, phi_calls calls)
{
    for (size_t i = 0; i < calls.count; i++)
        feed(self, phi_calls_at(calls, i));
}

static void begin(void *self)
{
    phi_notable *notable = self;
    notable->begun = true;
    notable->slowest = (phi_timed_call){0};
}

/* Takes over the frame's sites. */
static void adopt(phi_notable_frames *frames, phi_notable_frame *frame)
{
    for (size_t i = 0; i < frames->count; i++) {
        if (frames->items[i].row.frame == frame->row.frame) {
            frames->items[i].reasons |= frame->reasons;
            release(frame);
            return;
        }
    }
    phi_sites_rank(&frame->allocated, PHI_BY_BYTES);
    phi_sites_rank(&frame->freed, PHI_BY_BYTES);
    phi_notable_frame *at = PHI_PUSH(frames);
    for (; at > frames->items && at[-1].row.frame > frame->row.frame; at--)
        *at = at[-1];
    *at = *frame;
}

static void finish(void *self)
{
    phi_notable *notable = self;
    end_frame(notable, notable->stats->frame);
    for (unsigned reason = 0; reason < PHI_REASONS; reason++) {
        phi_figure *figure = reasons[reason].figure;
        uint64_t ordinary = figure ? 2 * phi_timeline_spread(notable->timeline, figure).median
                                   : notable->timeline->total.peak_bytes / SURGE_DIVISOR;
        phi_notable_frames *leaders = &notable->leaders[reason];
        for (size_t i = 0; i < leaders->count; i++) {
            if (leaders->items[i].score > ordinary || (i == 0 && figure))
                adopt(&notable->frames, &leaders->items[i]);
            else
                release(&leaders->items[i]);
        }
        free(leaders->items);
        *leaders = (phi_notable_frames){0};
    }
}

static void release_all(void *self)
{
    phi_notable *notable = self;
    for (size_t i = 0; i < notable->frames.count; i++)
        release(&notable->frames.items[i]);
    free(notable->frames.items);
}

void phi_notable_init(phi_notable *notable, phi_query *query, const phi_timeline *timeline,
                      const phi_stats *stats)
{
    *notable = (phi_notable){.timeline = timeline, .stats = stats};
    phi_query_add(query, (phi_consumer){notable, .feed = feed, .feed_calls = feed_calls,
                                        .begin = begin, .finish = finish, .release = release_all});
}
