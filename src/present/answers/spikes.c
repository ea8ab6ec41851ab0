#include "present/answers/answers.h"
#include "present/causes.h"
#include "present/chart.h"
#include "present/view.h"
#include "util/text.h"

enum { USUAL_ROWS = 8, USUALLY_KEPT = 100, KEPT_MAX = 100000 };

static const struct {
    const char *key;
    uint64_t millionths;
} percentiles[] = {{"p50_ns", 500000},  {"p90_ns", 900000},   {"p99_ns", 990000},
                   {"p999_ns", 999000}, {"p9999_ns", 999900}, {"max_ns", 1000000}};

static void write_latency(phi_json *json, const char *key, const phi_latency *latency)
{
    phi_json_object(json, key);
    phi_json_uint(json, "calls", latency->count);
    phi_json_uint(json, "total_ns", latency->total_ns);
    for (size_t i = 0; i < PHI_COUNT(percentiles); i++)
        phi_json_uint(json, percentiles[i].key,
                      phi_latency_percentile(latency, percentiles[i].millionths));
    phi_json_end(json);
}

static void write_call(phi_json *json, const phi_scope *scope, const phi_timed_call *call)
{
    phi_json_object(json, NULL);
    phi_json_uint(json, "duration_ns", call->duration_ns);
    phi_json_uint(json, "frame", call->frame);
    phi_json_uint(json, "time_ns", call->time_ns);
    phi_json_string(json, "call", phi_call_name(call->call));
    phi_json_uint(json, "size", call->size);
    if (call->failed)
        phi_json_bool(json, "failed", true);
    phi_json_uint(json, "tid", scope->trace->threads.items[call->thread].tid);
    phi_json_string(json, "thread", scope->trace->threads.items[call->thread].name);
    phi_json_string(json, "party",
                    phi_party_name(phi_party_of(scope->callstacks, phi_timed_call_stack(call))));
    phi_json_stack(json, "stack", scope->callstacks, call->stack);
    if (call->allocated_stack)
        phi_json_stack(json, "allocated_stack", scope->callstacks, call->allocated_stack);
    phi_json_end(json);
}

static void write_frames(phi_json *json, const char *key, const phi_spikes_result *all,
                         const uint32_t *positions, size_t count)
{
    phi_json_array(json, key);
    for (size_t i = 0; i < count; i++) {
        const phi_frame_row *row = &all->timeline.rows.items[positions[i]];
        phi_json_object(json, NULL);
        phi_json_uint(json, "frame", row->frame);
        phi_json_uint(json, "allocator_ns", row->allocator_ns);
        phi_json_uint(json, "duration_ns", row->duration_ns);
        phi_json_uint(json, "page_faults", phi_row_faults(row));
        phi_json_uint(json, "wait_ns", row->wait_ns);
        phi_json_causes(json, &all->usual, row);
        if (all->collections.frames.count)
            phi_json_uint(json, "collection_ns", phi_collections_ns(&all->collections, row->frame));
        if (row->mapping_stack && positions == all->slow)
            phi_json_stack(json, "mapping_stack", all->query.scope->callstacks, row->mapping_stack);
        phi_json_end(json);
    }
    phi_json_end(json);
}

static void write_collections(phi_json *json, const phi_spikes_result *all)
{
    phi_json_array(json, "collections");
    for (size_t i = 0; i < PHI_MIN(all->collections.frames.count, all->spikes.kept); i++) {
        const phi_collection *one = &all->collections.longest[i];
        phi_json_object(json, NULL);
        phi_json_uint(json, "frame", one->frame);
        phi_json_uint(json, "duration_ns", one->duration_ns);
        phi_json_uint(json, "freed_bytes", one->freed.bytes);
        phi_json_uint(json, "freed_blocks", one->freed.blocks);
        phi_json_bool(json, "requested", one->is_requested);
        phi_json_stack(json, "stack", all->query.scope->callstacks, one->stack);
        phi_json_end(json);
    }
    phi_json_end(json);
}

static void write_spikes(const phi_spikes_result *all)
{
    const phi_scope *scope = all->query.scope;
    phi_json json = phi_json_start(&all->query);
    phi_json_uint(&json, "kept", all->spikes.kept);
    write_latency(&json, "latency", &all->spikes.by_call[PHI_CALLS]);
    phi_json_object(&json, "latency_by_call");
    for (unsigned call = 0; call < PHI_CALLS; call++)
        if (all->spikes.by_call[call].count)
            write_latency(&json, phi_call_name(call), &all->spikes.by_call[call]);
    phi_json_end(&json);

    phi_json_array(&json, "calls");
    for (size_t i = 0; i < all->spikes.slowest.count; i++)
        write_call(&json, scope, &all->spikes.slowest.items[i]);
    phi_json_end(&json);

    write_frames(&json, "frames", all, all->worst, all->worst_count);
    write_frames(&json, "slow_frames", all, all->slow, PHI_MIN(all->slow_count, all->spikes.kept));
    write_collections(&json, all);
    phi_json_uint(&json, "slow_frame_count", all->slow_count);
    phi_json_uint(&json, "usual_frame_ns", all->usual.duration_ns);
    phi_json_uint(&json, "minor_fault_ns", all->usual.minor_fault_ns);
    phi_json_end(&json);
}

static void print_calls(const phi_spikes_result *all, const phi_view *view)
{
    const phi_scope *scope = all->query.scope;
    PHI_AUTO char *titles =
        phi_format(">time|<call|>size|>%s|~thread|~called by|~source", phi_frame_word(scope));
    phi_table table = phi_table_start(titles);
    for (size_t i = 0; i < all->spikes.slowest.count; i++) {
        const phi_timed_call *call = &all->spikes.slowest.items[i];
        const phi_thread *thread = &scope->trace->threads.items[call->thread];
        bool lacks_stack = !call->stack && call->allocated_stack;
        phi_table_cell(&table, "%s", phi_show_time(call->duration_ns).text);
        phi_table_cell(&table, "%s%s", phi_call_name(call->call),
                       call->failed  ? ", failed"
                       : lacks_stack ? " of a block by"
                                     : "");
        phi_table_cell(&table, "%s", phi_show_bytes(call->size).text);
        if (call->frame > scope->frames)
            phi_table_cell(&table, "%s", phi_tail_word(scope));
        else
            phi_table_cell(&table, "%u", call->frame);
        phi_table_cell(&table, "%s",
                       thread->tid == phi_scope_process(scope)->pid ? "" : thread->name);
        phi_table_stack(&table, scope->callstacks,
                        lacks_stack ? call->allocated_stack : call->stack, view->depth);
    }
    phi_heading("The slowest calls");
    phi_table_print(&table);
}

static void print_latencies(const phi_spikes *spikes)
{
    phi_table table = phi_table_start("<call|>count|>total|>p50|>p90|>p99|>p99.9|>p99.99|>worst");
    for (unsigned call = 0; call <= PHI_CALLS; call++) {
        const phi_latency *latency = &spikes->by_call[call];
        enum phi_style style = call == PHI_CALLS ? PHI_BOLD : PHI_PLAIN;
        if (!latency->count)
            continue;
        phi_table_styled(&table, style, "%s", call == PHI_CALLS ? "all" : phi_call_name(call));
        phi_table_styled(&table, style, "%s", phi_show_count(latency->count).text);
        phi_table_styled(&table, style, "%s", phi_show_time(latency->total_ns).text);
        for (size_t i = 0; i < PHI_COUNT(percentiles); i++)
            phi_table_styled(
                &table, style, "%s",
                phi_show_time(phi_latency_percentile(latency, percentiles[i].millionths)).text);
    }
    phi_heading("Time inside the allocator");
    phi_table_print(&table);
}

static void print_collections(const phi_spikes_result *all, const phi_view *view)
{
    const phi_scope *scope = all->query.scope;
    if (!all->collections.frames.count)
        return;
    PHI_AUTO char *titles =
        phi_format(">%s|>time|>freed|>blocks|<ran|~at|~source", phi_frame_word(scope));
    phi_table table = phi_table_start(titles);
    bool has_estimate = false;
    for (size_t i = 0; i < PHI_MIN(all->collections.frames.count, all->spikes.kept); i++) {
        const phi_collection *one = &all->collections.longest[i];
        has_estimate |= !one->is_requested;
        if (one->frame > scope->frames)
            phi_table_cell(&table, "%s", phi_tail_word(scope));
        else
            phi_table_cell(&table, "%u", one->frame);
        phi_table_cell(&table, "%s", phi_show_time(one->duration_ns).text);
        phi_table_cell(&table, "%s", phi_show_bytes(one->freed.bytes).text);
        phi_table_cell(&table, "%s", phi_show_count(one->freed.blocks).text);
        phi_table_cell(&table, "%s", one->is_requested ? "on request" : "by itself");
        phi_table_stack(&table, scope->callstacks, one->stack, view->depth);
    }
    phi_heading("The %ss that lost most time to Lua's garbage collector", phi_frame_word(scope));
    phi_table_print(&table);
    if (has_estimate)
        phi_line(PHI_DIM, "  Where it ran by itself, the time lacks its marking, and the call is "
                          "the last that allocated.");
}

static void put_slow_frame(phi_table *table, const phi_spikes_result *all, const phi_frame_row *row)
{
    phi_frame_causes causes = phi_frame_causes_of(&all->usual, row);
    phi_table_cell(table, "%u", row->frame);
    phi_table_cell(table, "%s", phi_show_time(row->duration_ns).text);
    for (enum phi_cause cause = 0; cause < PHI_TIMED_CAUSES; cause++)
        phi_table_styled(
            table, cause == causes.cause ? PHI_BOLD : PHI_PLAIN, "%s",
            (cause == PHI_CAUSE_MAPPING && !all->query.scope->trace->recording.has_map_calls) ||
                    (cause == PHI_CAUSE_ALLOCATOR && !phi_scope_is_timed(all->query.scope))
                ? "?"
            : causes.ns[cause] ? phi_show_time(causes.ns[cause]).text
                               : "0");
    if (phi_spikes_blames_collector(all, row))
        return phi_table_styled(
            table, PHI_YELLOW, "Lua's garbage collector, %s",
            phi_show_time(phi_collections_ns(&all->collections, row->frame)).text);
    PHI_AUTO phi_call_site_list callers = {0};
    if (causes.cause == PHI_CAUSE_MAPPING)
        phi_stack_visible(all->query.scope->callstacks, row->mapping_stack, 1, &callers);
    PHI_AUTO char *caller = callers.count ? phi_call_site_label(callers.items[0]) : NULL;
    phi_table_styled(table, causes.cause < PHI_CAUSE_OTHER ? PHI_YELLOW : PHI_PLAIN, "%s%s%s",
                     phi_cause_label(causes.cause), caller ? " by " : "", caller ? caller : "");
}

static void print_causes(const phi_spikes_result *all)
{
    size_t collected = 0, counts[PHI_CAUSE_UNKNOWN + 1];
    for (size_t i = 0; i < all->slow_count; i++)
        collected += phi_spikes_blames_collector(all, &all->timeline.rows.items[all->slow[i]]);
    memcpy(counts, all->slow_by_cause, sizeof counts);
    counts[phi_scope_sample_bytes(all->query.scope) ? PHI_CAUSE_UNKNOWN : PHI_CAUSE_OTHER] -=
        collected;
    PHI_AUTO char *tally =
        collected ? phi_format("Lua's garbage collector (%s)", phi_show_count(collected).text)
                  : phi_strdup("");
    for (enum phi_cause cause = 0; cause <= PHI_CAUSE_UNKNOWN; cause++)
        if (counts[cause])
            phi_append(&tally, "%s%s (%s)", *tally ? ", " : "", phi_cause_label(cause),
                       phi_show_count(counts[cause]).text);
    if (counts[PHI_CAUSE_OTHER] == all->slow_count)
        phi_line(PHI_PLAIN, "  Memory was not the cause; a CPU or GPU profiler can say what was.");
    else if (all->slow_count > all->spikes.kept)
        phi_line(PHI_PLAIN, "  Causes, over all these frames: %s.", tally);
    PHI_AUTO char *estimate = phi_describe_fault_estimate(&all->usual);
    phi_line(PHI_DIM, "  %s", estimate);
    if (!all->query.scope->trace->recording.has_map_calls)
        phi_line(PHI_DIM, "  This trace is from a release that did not time mapping calls.");
    for (size_t i = 0; i < all->slow_count; i++) {
        const phi_frame_row *row = &all->timeline.rows.items[all->slow[i]];
        enum phi_cause cause = phi_frame_causes_of(&all->usual, row).cause;
        if (cause > PHI_CAUSE_PAGE_FAULTS)
            continue;
        /* Page faults come from bytes, and a ranking by calls would hide one large block. */
        const char *metric = cause == PHI_CAUSE_PAGE_FAULTS ? " --metric allocated-bytes" : "";
        PHI_AUTO char *trace = phi_scope_operands(all->query.scope);
        phi_line(PHI_DIM, "  Who allocated then: panoheap sites %s --from %u --to %u%s", trace,
                 row->frame, row->frame, metric);
        return;
    }
}

static void print_slow_frames(const phi_spikes_result *all)
{
    if (!all->usual.can_judge || !phi_steady_count(phi_scope_steady(all->query.scope)))
        return;
    phi_shown limit = phi_show_time(all->usual.slow_ns),
              usual = phi_show_time(all->usual.duration_ns);
    if (!all->slow_count) {
        phi_heading("No frame after warm-up took over %s; a usual one takes %s", limit.text,
                    usual.text);
        return;
    }
    phi_heading("%s frame%s took over %s; a usual one takes %s",
                phi_show_count(all->slow_count).text, phi_plural(all->slow_count), limit.text,
                usual.text);
    phi_table table =
        phi_table_start(">frame|>time|>allocator|>page faults|>mapping|>profiler|>the rest|~cause");
    for (size_t i = 0; i < PHI_MIN(all->slow_count, all->spikes.kept); i++)
        put_slow_frame(&table, all, &all->timeline.rows.items[all->slow[i]]);
    phi_table_print(&table);
    print_causes(all);
}

static void print_spikes(const phi_spikes_result *all, const phi_view *view)
{
    const phi_scope *scope = all->query.scope;
    phi_print_title(&all->query);
    print_slow_frames(all);
    print_collections(all, view);
    if (all->collections.frames.count && !phi_scope_is_timed(scope))
        return;
    if (!all->spikes.slowest.count) {
        phi_heading("%s",
                    phi_scope_is_timed(scope) ? "No call was made"
                    : scope->heap.kind->is_timed
                        ? "Calls are not timed with --sample; record without it to find the slowest"
                        : "Calls to this heap are not timed");
        return;
    }
    print_calls(all, view);
    print_latencies(&all->spikes);
    if (all->worst_count)
        phi_heading("The %ss that lost most time to the allocator", phi_frame_word(scope));
    phi_print_rows(&all->timeline, all->timeline.rows.items, all->worst, all->worst_count);

    size_t outside = 0;
    for (size_t i = 0; i < all->spikes.slowest.count; i++)
        outside += all->spikes.slowest.items[i].frame == 1 ||
                   all->spikes.slowest.items[i].frame > scope->frames;
    if (2 * outside > all->spikes.slowest.count && scope->frames > 2) {
        putchar('\n');
        phi_line(PHI_DIM, "--from 2 --to last leaves out start-up and shutdown.");
    }
}

size_t phi_spikes_shown(const phi_view *view)
{
    return PHI_MIN(phi_view_rows(view, view->json ? USUALLY_KEPT : USUAL_ROWS), KEPT_MAX);
}

void phi_present_spikes(const phi_spikes_result *all, const phi_view *view)
{
    if (view->json)
        write_spikes(all);
    else
        print_spikes(all, view);
}
