#include "analysis/timeline.h"

#include "panoheap/marks.h"
#include "util/sort.h"

#include <stdlib.h>

static void open_row(phi_timeline *timeline, uint32_t frame)
{
    phi_amount live = timeline->now.live;
    timeline->variances.now.allocated = timeline->variances.now.freed = 0;
    timeline->now = (phi_frame_row){
        .frame = frame, .start_ns = timeline->time_ns, .live = live, .peak_bytes = live.bytes};
}

static void add_to_total(phi_frame_row *total, const phi_frame_row *row)
{
    if (!total->frame)
        total->start_ns = row->start_ns;
    if (!total->frame || row->peak_bytes > total->peak_bytes) {
        total->frame = row->frame;
        total->peak_bytes = row->peak_bytes;
    }
    phi_amount_add(&total->flow.allocated, row->flow.allocated);
    phi_amount_add(&total->flow.freed, row->flow.freed);
    total->duration_ns += row->duration_ns;
    total->allocator_ns += row->allocator_ns;
    total->wait_ns += row->wait_ns;
    total->mapping_ns += row->mapping_ns;
    total->paused_ns += row->paused_ns;
    total->minor_faults += row->minor_faults;
    total->major_faults += row->major_faults;
    total->arena_allocations += row->arena_allocations;
    total->rss_bytes = PHI_MAX(total->rss_bytes, row->rss_bytes);
    total->live = row->live;
    total->mapped_bytes = row->mapped_bytes;
}

static void close_row(phi_timeline *timeline)
{
    phi_frame_row *row = &timeline->now;
    row->duration_ns = phi_excess(timeline->time_ns, row->start_ns);
    row->paused_ns = phi_pauses_within(&timeline->scope->pauses, row->start_ns, timeline->time_ns);
    row->rss_bytes = row->rss_bytes ? row->rss_bytes : timeline->rss_bytes;
    row->mapped_bytes = timeline->mapped_bytes;
    row->variances = timeline->variances.now;
    row->end_rss_bytes = timeline->rss_level_bytes;
    add_to_total(&timeline->total, row);
    *(row->frame > timeline->scope->frames ? &timeline->shutdown : PHI_PUSH(&timeline->rows)) =
        *row;
}

static void take_sample(phi_timeline *timeline, const phi_event *event)
{
    phi_frame_row *now = &timeline->now;
    now->minor_faults += phi_excess(event->as.sample.minor_faults, timeline->minor_faults);
    now->major_faults += phi_excess(event->as.sample.major_faults, timeline->major_faults);
    now->kernel_ns += 1000 * phi_excess(event->as.sample.kernel_us, timeline->kernel_us);
    timeline->kernel_us = PHI_MAX(timeline->kernel_us, event->as.sample.kernel_us);
    uint64_t peak_bytes = phi_sample_peak_bytes(event, &timeline->high_water_bytes);
    now->rss_bytes = PHI_MAX(now->rss_bytes, peak_bytes);
    now->rss_gained_bytes += phi_excess(peak_bytes, timeline->rss_level_bytes);
    timeline->rss_level_bytes = event->as.sample.rss_bytes ?: peak_bytes ?: timeline->rss_level_bytes;
    timeline->minor_faults = PHI_MAX(timeline->minor_faults, event->as.sample.minor_faults);
    timeline->major_faults = PHI_MAX(timeline->major_faults, event->as.sample.major_faults);
    if (event->as.sample.rss_bytes)
        timeline->rss_bytes = event->as.sample.rss_bytes;
}

static void take_sum(phi_frame_row *now, const phi_event *event)
{
    phi_flow flow = phi_sum_flow(event);
    now->peak_bytes = PHI_MAX(now->peak_bytes, now->live.bytes + event->as.sum.rise_bytes);
    phi_amount_add(&now->flow.allocated, flow.allocated);
    phi_amount_add(&now->flow.freed, flow.freed);
    phi_amount_add(&now->live, phi_sum_gained(event));
    now->allocator_ns += event->duration_ns;
    now->background_ns += event->as.sum.background_ns;
}

static bool is_background(const phi_timeline *timeline, const phi_event *event)
{
    return timeline->frame_thread && event->thread != timeline->frame_thread;
}

/* After the event has been counted as one block. */
static void take_weight(phi_timeline *timeline, const phi_event *event)
{
    phi_frame_row *now = &timeline->now;
    uint64_t others = phi_block_count(&event->block) - 1;
    bool frees = event->kind == PHI_EVENT_FREE;
    now->live.blocks += frees ? -others : others;
    if (event->kind != PHI_EVENT_INHERIT)
        phi_flow_part(&now->flow, frees)->blocks += others;
    phi_variances_take(&timeline->variances, event,
                       phi_growth_variance_of(&timeline->growth_frames, event));
    phi_variances_note_peak(&timeline->variances, timeline->sample_bytes, event);
}

static void feed(void *self, const phi_event *event)
{
    phi_timeline *timeline = self;
    phi_frame_row *now = &timeline->now;
    timeline->time_ns = PHI_MAX(timeline->time_ns, event->time_ns);
    switch (event->kind) {
    case PHI_EVENT_FRAME:
        if (timeline->begun)
            close_row(timeline);
        open_row(timeline, event->frame + 1);
        timeline->frame_thread = event->thread;
        break;
    case PHI_EVENT_INHERIT:
        phi_amount_add(&now->live, (phi_amount){event->block.size, !phi_is_transfer(event)});
        now->peak_bytes = PHI_MAX(now->peak_bytes, now->live.bytes);
        if (timeline->sample_bytes)
            take_weight(timeline, event);
        break;
    case PHI_EVENT_SUM:
    case PHI_EVENT_TOTALS:
        take_sum(now, event);
        break;
    case PHI_EVENT_CALL:
        now->allocator_ns += event->duration_ns;
        now->background_ns += is_background(timeline, event) ? event->duration_ns : 0;
        break;
    case PHI_EVENT_MAP_CALLS:
        now->mapping_ns += event->as.map_calls.time_ns;
        if (event->as.map_calls.time_ns > now->longest_mapping_ns) {
            now->longest_mapping_ns = event->as.map_calls.time_ns;
            now->mapping_stack = event->stack;
        }
        break;
    case PHI_EVENT_SAMPLE:
        take_sample(timeline, event);
        break;
    case PHI_EVENT_WAIT:
        now->wait_ns += event->as.wait.wait_ns;
        break;
    case PHI_EVENT_ARENA:
        now->arena_allocations +=
            event->as.arena.what == PH_MARK_ARENA_ALLOC && event->as.arena.address;
        break;
    case PHI_EVENT_MARK:
        if (timeline->begun && timeline->mark_count++ < PHI_MARKS_KEPT)
            *PHI_PUSH(&timeline->marks) =
                (phi_mark){phi_strdup(event->text), event->frame, event->time_ns, now->live.bytes,
                           phi_error_bytes(timeline->sample_bytes, timeline->variances.now.live)};
        break;
    default:
        break;
    }
}

static void feed_calls(void *self, phi_calls calls)
{
    phi_timeline *timeline = self;
    phi_frame_row *now = &timeline->now;
    uint64_t live_bytes = now->live.bytes, peak_bytes = now->peak_bytes;
    uint64_t allocator_ns = 0, other_threads = 0;
    phi_amount freed = {0};
    for (size_t i = 0; i < calls.count; i++) {
        const phi_event *event = phi_calls_at(calls, i);
        phi_prefetch_next_run(event);
        uint64_t sign = phi_free_mask(event), size = event->block.size;
        freed.bytes += size & sign;
        freed.blocks -= sign;
        live_bytes += (size ^ sign) - sign;
        peak_bytes = PHI_MAX(peak_bytes, live_bytes);
        allocator_ns += event->duration_ns;
        other_threads |= event->thread ^ timeline->frame_thread;
    }
    for (size_t i = 0; other_threads && timeline->frame_thread && i < calls.count; i++) {
        const phi_event *event = phi_calls_at(calls, i);
        now->background_ns += is_background(timeline, event) ? event->duration_ns : 0;
    }
    phi_amount allocated = {live_bytes - now->live.bytes + freed.bytes, calls.count - freed.blocks};
    phi_amount_add(&now->flow.allocated, allocated);
    phi_amount_add(&now->flow.freed, freed);
    now->live = (phi_amount){live_bytes, now->live.blocks + allocated.blocks - freed.blocks};
    now->peak_bytes = peak_bytes;
    now->allocator_ns += allocator_ns;
    for (size_t i = 0; ((phi_timeline *)self)->sample_bytes && i < calls.count; i++)
        take_weight(self, phi_calls_at(calls, i));
}

static void feed_mapped(void *self, const phi_heap *heap, const phi_event *event)
{
    if (heap->number == PHI_MAPPED && event->kind <= PHI_EVENT_FREE)
        ((phi_timeline *)self)->mapped_bytes += phi_live_change(event);
}

static void begin(void *self)
{
    phi_timeline *timeline = self;
    timeline->begun = timeline->growth_frames.has_begun = true;
    timeline->variances = phi_variances_restart(&timeline->variances);
    phi_variances_note_peak(&timeline->variances, timeline->sample_bytes, NULL);
    open_row(timeline, timeline->now.frame);
}

static void finish(void *self)
{
    phi_timeline *timeline = self;
    const phi_scope *scope = timeline->scope;
    bool has_shutdown = scope->replay.frame_source != PHI_FRAMES_TIME;
    const phi_flow *flow = &timeline->now.flow;
    bool has_samples = timeline->sample_bytes && (flow->allocated.blocks || flow->freed.blocks);
    if (timeline->now.frame > PHI_MIN(scope->to.frame, scope->frames + has_shutdown) &&
        !timeline->now.allocator_ns && !has_samples && timeline->total.frame)
        return;
    if (!scope->to.mark)
        timeline->time_ns = PHI_MAX(timeline->time_ns, phi_scope_process(scope)->end_ns);
    close_row(timeline);
}

static void release(void *self)
{
    phi_timeline *timeline = self;
    for (size_t i = 0; i < timeline->marks.count; i++)
        free(timeline->marks.items[i].name);
    free(timeline->marks.items);
    free(timeline->rows.items);
}

void phi_timeline_init(phi_timeline *timeline, phi_query *query)
{
    *timeline = (phi_timeline){.scope = query->scope,
                               .time_ns = phi_scope_process(query->scope)->start_ns,
                               .sample_bytes = phi_scope_sample_bytes(query->scope),
                               .growth_frames = phi_steady_growth_frames(query->scope)};
    open_row(timeline, 1);
    phi_query_add(query,
                  (phi_consumer){timeline, .sums_before = PHI_SUMS_BY_FRAME | PHI_SUMS_BY_SITE,
                                 .sums_inside = PHI_SUMS_BY_FRAME, .feed = feed,
                                 .feed_calls = feed_calls, .begin = begin, .finish = finish,
                                 .kind = &phi_mapped_kind, .feed_heap = feed_mapped,
                                 .release = release});
}

uint64_t phi_row_duration(const phi_frame_row *row) { return row->duration_ns; }

uint64_t phi_row_allocations(const phi_frame_row *row) { return row->flow.allocated.blocks; }

uint64_t phi_row_allocated_bytes(const phi_frame_row *row) { return row->flow.allocated.bytes; }

uint64_t phi_row_peak_bytes(const phi_frame_row *row) { return row->peak_bytes; }

uint64_t phi_row_allocator_ns(const phi_frame_row *row) { return row->allocator_ns; }

uint64_t phi_row_faults(const phi_frame_row *row) { return row->minor_faults + row->major_faults; }

static int compare_positions(const void *left, const void *right, void *values)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return phi_descending(((const uint64_t *)values)[a], ((const uint64_t *)values)[b])
               ?: phi_descending(b, a);
}

uint32_t *phi_timeline_rank(const phi_timeline *timeline, phi_figure *figure)
{
    uint32_t *positions = phi_zalloc(timeline->rows.count + 1, sizeof *positions);
    PHI_AUTO uint64_t *values = phi_zalloc(timeline->rows.count + 1, sizeof *values);
    for (uint32_t i = 0; i < timeline->rows.count; i++) {
        values[i] = figure(&timeline->rows.items[i]);
        positions[i] = i;
    }
    qsort_r(positions, timeline->rows.count, sizeof *positions, compare_positions, values);
    return positions;
}

phi_spread phi_timeline_spread(const phi_timeline *timeline, phi_figure *figure)
{
    PHI_AUTO uint64_t *values = phi_zalloc(timeline->rows.count, sizeof *values);
    uint32_t first = phi_scope_steady(timeline->scope).first;
    size_t count = 0;
    phi_spread spread = {0};
    for (size_t i = 0; i < timeline->rows.count; i++) {
        const phi_frame_row *row = &timeline->rows.items[i];
        if (row->frame < first)
            continue;
        uint64_t value = values[count++] = figure(row);
        spread.mean += (double)value;
        if (!spread.worst_frame || value > spread.worst) {
            spread.worst = value;
            spread.worst_frame = row->frame;
        }
    }
    if (count) {
        phi_sort_by_key(values, count, sizeof *values);
        spread.median = values[count - 1 - count / 2];
        spread.p99 = values[count - 1 - count / 100];
        spread.mean /= (double)count;
    }
    return spread;
}
