/* The panorama's figures over time: totals, chart columns, marks, phases, notable frames, jumps
 * and latency. */
#include "present/causes.h"
#include "present/estimates.h"
#include "present/marks.h"
#include "present/page/page.h"

enum { MARKS = 200, FRAME_SITES = 6 };

static uint64_t row_frame(const phi_frame_row *row) { return row->frame; }
static uint64_t row_live_bytes(const phi_frame_row *row) { return row->live.bytes; }
static uint64_t row_rss_bytes(const phi_frame_row *row) { return row->rss_bytes; }
static uint64_t row_mapped_bytes(const phi_frame_row *row) { return row->mapped_bytes; }
static uint64_t row_wait_ns(const phi_frame_row *row) { return row->wait_ns; }
static uint64_t row_major_faults(const phi_frame_row *row) { return row->major_faults; }

static const struct {
    const char *key;
    phi_figure *read;
    bool has_spread;
} figures[] = {
    {"frame", row_frame, false},
    {"peak_bytes", phi_row_peak_bytes, false},
    {"live_bytes", row_live_bytes, false},
    {"rss_bytes", row_rss_bytes, false},
    {"mapped_bytes", row_mapped_bytes, false},
    {"allocations", phi_row_allocations, true},
    {"allocated_bytes", phi_row_allocated_bytes, true},
    {"duration_ns", phi_row_duration, true},
    {"allocator_ns", phi_row_allocator_ns, true},
    {"wait_ns", row_wait_ns, false},
    {"faults", phi_row_faults, true},
    {"major_faults", row_major_faults, false},
};

static void write_row(phi_json *json, const phi_frame_row *row)
{
    for (size_t i = 0; i < PHI_COUNT(figures); i++)
        phi_json_uint(json, figures[i].key, figures[i].read(row));
    phi_json_uint(json, "frees", row->flow.freed.blocks);
}

void phi_page_totals(phi_page_writer *report)
{
    phi_json *json = report->json;
    const phi_panorama *run = report->run;
    const phi_category *breakdown = &run->breakdown.stats.total;
    phi_json_uint(json, "frames", report->scope->frames);
    phi_json_object(json, "total");
    write_row(json, &run->timeline.total);
    phi_json_uint(json, "paused_ns", run->timeline.total.paused_ns);
    phi_json_uint(json, "leaked_bytes", run->leaks.total.bytes);
    phi_json_int(json, "growth_bytes",
                 (int64_t)(breakdown->final_bytes - breakdown->settled_bytes));
    phi_json_errors(json, phi_stats_errors(&run->breakdown.stats, breakdown));
    phi_json_end(json);

    phi_steady steady = phi_scope_steady(report->scope);
    phi_json_object(json, "steady");
    phi_json_uint(json, "first", steady.first);
    phi_json_uint(json, "last", steady.last);
    phi_json_uint(json, "count", phi_steady_count(steady));
    for (size_t i = 0; i < PHI_COUNT(figures); i++) {
        if (!figures[i].has_spread)
            continue;
        phi_spread spread = phi_timeline_spread(&run->timeline, figures[i].read);
        phi_json_object(json, figures[i].key);
        phi_json_uint(json, "median", spread.median);
        phi_json_uint(json, "p99", spread.p99);
        phi_json_uint(json, "worst", spread.worst);
        phi_json_uint(json, "worst_frame", spread.worst_frame);
        phi_json_real(json, "mean", spread.mean);
        phi_json_end(json);
    }
    phi_json_end(json);
}

void phi_page_columns(phi_page_writer *report)
{
    phi_json *json = report->json;
    const phi_downsample *chart = &report->run->downsample;
    phi_json_object(json, "columns");
    phi_json_uint(json, "first_frame", chart->first_frame);
    phi_json_uint(json, "last_frame", chart->last_frame);
    phi_json_uint(json, "width", chart->width);
    for (size_t i = 0; i < PHI_COUNT(figures); i++) {
        phi_json_array(json, figures[i].key);
        for (size_t j = 0; j < chart->columns.count; j++)
            phi_json_uint(json, NULL, figures[i].read(&chart->columns.items[j].worst));
        phi_json_end(json);
    }
    phi_json_array(json, "slowest_frame");
    for (size_t i = 0; i < chart->columns.count; i++)
        phi_json_uint(json, NULL, chart->columns.items[i].slowest_frame);
    phi_json_end(json);
    phi_json_end(json);
}

/* Where each phase of the range starts; one alone says nothing. */
static void write_phases(phi_json *json, const phi_scope *scope, const phi_phases *phases)
{
    phi_json_array(json, "phases");
    for (size_t i = 0, count = 0; phases->count > 1 && i < phases->count && count < MARKS; i++) {
        const phi_phase *phase = &phases->items[i];
        if (phase->last < scope->from.frame || phase->first > scope->to.frame)
            continue;
        phi_json_object(json, NULL);
        phi_json_string(json, "name", phi_phase_name_show(phase->name).text);
        phi_json_uint(json, "frame", PHI_MAX(phase->first, scope->from.frame));
        phi_json_end(json);
        count++;
    }
    phi_json_end(json);
}

static void write_phase_rankings(phi_page_writer *report)
{
    phi_json *json = report->json;
    const phi_stats *stats = &report->run->breakdown.stats;
    const phi_phase_sites *phases = &report->run->phase_sites;
    phi_json_uint(json, "phase_count", phases->count);
    phi_json_array(json, "phase_rankings");
    for (size_t i = 0; i < phases->list.count; i++) {
        phi_phase_ranking *one = &phases->list.items[i];
        phi_json_object(json, NULL);
        phi_json_string(json, "name", phi_phase_name_show(one->phase.name).text);
        phi_json_uint(json, "first", one->phase.first);
        phi_json_uint(json, "last", one->phase.last);
        phi_page_sites(report, "grown", stats, &one->grown, PHI_BY_BYTES, FRAME_SITES);
        phi_page_sites(report, "by_bytes", stats, &one->allocated, PHI_BY_BYTES, FRAME_SITES);
        phi_sites_rank(&one->allocated, PHI_BY_BLOCKS);
        phi_page_sites(report, "by_count", stats, &one->allocated, PHI_BY_BLOCKS, FRAME_SITES);
        phi_json_end(json);
    }
    phi_json_end(json);
}

static void write_jumps(phi_page_writer *report)
{
    phi_json *json = report->json;
    phi_json_array(json, "jumps");
    for (size_t i = 0; i < report->run->jumps.count; i++) {
        const phi_explained_jump *one = &report->run->jumps.items[i];
        phi_json_object(json, NULL);
        phi_json_uint(json, "frame", one->jump.frame);
        phi_json_string(json, "heap", one->jump.heap.name);
        phi_json_uint(json, "bytes", phi_jump_bytes(&one->jump));
        phi_json_uint(json, "kept_bytes", phi_excess(one->jump.end_bytes, one->jump.start_bytes));
        phi_page_sites(report, "allocated", NULL, &one->allocated->sites, PHI_BY_BYTES,
                       FRAME_SITES);
        phi_json_end(json);
    }
    phi_json_end(json);
}

static void write_notable(phi_page_writer *report, const phi_usual_frame *usual,
                          phi_notable_frame *frame)
{
    phi_json *json = report->json;
    const phi_stats *stats = &report->run->breakdown.stats;
    phi_json_object(json, NULL);
    write_row(json, &frame->row);
    phi_json_causes(json, usual, &frame->row);
    phi_json_uint(json, "surge_bytes", frame->surge_bytes);
    phi_json_array(json, "reasons");
    for (unsigned reason = 0; reason < PHI_REASONS; reason++)
        if (frame->reasons >> reason & 1)
            phi_json_string(json, NULL, phi_reason_name(reason));
    phi_json_end(json);
    if (frame->slowest.duration_ns)
        phi_page_call(report, "slowest", &frame->slowest);
    phi_page_sites(report, "freed", stats, &frame->freed, PHI_BY_BYTES, FRAME_SITES / 2);
    phi_page_sites(report, "by_bytes", stats, &frame->allocated, PHI_BY_BYTES, FRAME_SITES);
    phi_sites_rank(&frame->allocated, PHI_BY_BLOCKS);
    phi_page_sites(report, "by_count", stats, &frame->allocated, PHI_BY_BLOCKS, FRAME_SITES / 2);
    phi_json_end(json);
}

static void write_percentiles(phi_json *json, const char *name, const phi_latency *latency)
{
    phi_json_object(json, NULL);
    phi_json_string(json, "call", name);
    phi_json_uint(json, "count", latency->count);
    phi_json_uint(json, "total_ns", latency->total_ns);
    phi_json_uint(json, "p50", phi_latency_percentile(latency, 500000));
    phi_json_uint(json, "p99", phi_latency_percentile(latency, 990000));
    phi_json_uint(json, "p999", phi_latency_percentile(latency, 999000));
    phi_json_uint(json, "worst", phi_latency_percentile(latency, 1000000));
    phi_json_end(json);
}

/* Entry N of the histogram counts the calls from 2^N ns up to twice that. */
static void write_latency(phi_page_writer *report)
{
    phi_json *json = report->json;
    const phi_spikes *spikes = &report->run->spikes;
    const phi_latency *all = &spikes->by_call[PHI_CALLS];
    uint64_t octaves[64] = {0};
    for (size_t i = 0; i < PHI_LATENCY_BUCKETS; i++)
        octaves[63 - __builtin_clzll(all->buckets[i].longest_ns | 1)] += all->buckets[i].count;
    phi_json_array(json, "latency_histogram");
    for (size_t i = 0; i < PHI_COUNT(octaves); i++)
        phi_json_uint(json, NULL, octaves[i]);
    phi_json_end(json);

    phi_json_array(json, "latency");
    write_percentiles(json, "all calls", all);
    for (unsigned call = 0; call < PHI_CALLS; call++)
        if (spikes->by_call[call].count)
            write_percentiles(json, phi_call_name(call), &spikes->by_call[call]);
    phi_json_end(json);
    phi_json_array(json, "slowest_calls");
    for (size_t i = 0; i < spikes->slowest.count; i++)
        phi_page_call(report, NULL, &spikes->slowest.items[i]);
    phi_json_end(json);
}

void phi_page_frames(phi_page_writer *report)
{
    const phi_notable_frames *notable = &report->run->notable.frames;
    phi_json_marks(report->json, &report->run->timeline, MARKS);
    write_phases(report->json, report->scope, &report->run->phases);
    phi_usual_frame usual = phi_usual_frame_of(&report->run->timeline);
    PHI_AUTO char *estimate = phi_describe_fault_estimate(&usual);
    phi_json_string(report->json, "fault_estimate", estimate);
    phi_json_array(report->json, "notable");
    for (size_t i = 0; i < notable->count; i++)
        write_notable(report, &usual, &notable->items[i]);
    phi_json_end(report->json);
    write_jumps(report);
    write_phase_rankings(report);
    write_latency(report);
}
