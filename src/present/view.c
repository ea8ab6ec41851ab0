#include "present/view.h"

#include "util/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>

void phi_json_owned(phi_json *json, const char *key, char *text)
{
    if (text)
        phi_json_string(json, key, text);
    free(text);
}

void phi_json_process(phi_json *json, const char *key, const phi_process *process)
{
    static const char *const endings[PHI_ENDINGS] = {"running", "exit", "signal", "exec", "abrupt"};
    phi_json_object(json, key);
    phi_json_uint(json, "pid", process->pid);
    phi_json_string(json, "name", process->name);
    phi_json_string(json, "path", process->path);
    phi_json_string(json, "command", process->command);
    phi_json_bool(json, "launched", process->launched);
    phi_json_string(json, "ending", endings[process->ending]);
    if (process->ending == PHI_ENDING_EXIT || process->ending == PHI_ENDING_SIGNAL)
        phi_json_uint(json, process->ending == PHI_ENDING_EXIT ? "exit_status" : "signal",
                      process->status);
    phi_json_uint(json, "duration_ns", phi_process_duration_ns(process));
    phi_json_uint(json, "allocations", phi_process_allocations(process));
    phi_json_uint(json, "events", process->events);
    if (*process->unseen)
        phi_json_string(json, "not_recorded", process->unseen);
    phi_json_end(json);
}

static void write_pauses(phi_json *json, const phi_scope *scope)
{
    PHI_AUTO phi_pauses pauses =
        phi_pauses_of_frames(&scope->pauses, scope->from.frame, scope->to.frame);
    phi_json_array(json, "pauses");
    for (size_t i = 0; i < pauses.count; i++) {
        phi_json_object(json, NULL);
        if (scope->has_party)
            phi_json_string(json, "party", phi_party_name(scope->party));
        phi_json_uint(json, "from", pauses.items[i].first_frame);
        phi_json_uint(json, "to", pauses.items[i].last_frame);
        phi_json_end(json);
    }
    phi_json_end(json);
}

void phi_json_scope(phi_json *json, const phi_query *query)
{
    const phi_scope *scope = query->scope;
    phi_json_string(json, "trace", scope->trace->path);
    phi_json_bool(json, "complete", scope->trace->complete);
    phi_json_bool(json, "empty", scope->is_empty);
    phi_json_process(json, "process", phi_scope_process(scope));
    phi_json_string(json, "frame_source", phi_frame_source_name(scope->replay.frame_source));
    if (scope->replay.frame_source == PHI_FRAMES_TIME)
        phi_json_uint(json, "slice_ns", scope->replay.slice_ns);
    phi_json_string(json, "heap", scope->heap.name);
    phi_json_string(json, "heap_kind", scope->heap.kind->name);
    phi_json_bool(json, "timed", phi_scope_is_timed(scope));
    json->has_errors = scope->trace->recording.sample_bytes ||
                       (scope->baseline && scope->baseline->trace->recording.sample_bytes);
    if (scope->trace->recording.sample_bytes) {
        phi_json_uint(json, "sample_bytes", scope->trace->recording.sample_bytes);
        phi_json_bool(json, "estimated", scope->heap.kind->is_sampled);
    }
    phi_json_uint(json, "from", scope->from.frame);
    phi_json_uint(json, "to", scope->to.frame);
    write_pauses(json, scope);
    phi_json_caveats(json, &query->caveats);
}

phi_json phi_json_start(const phi_query *query)
{
    phi_json json = {.out = stdout};
    phi_json_object(&json, NULL);
    phi_json_scope(&json, query);
    return json;
}

phi_shown phi_show_amount(phi_amount amount, const char *unit)
{
    return phi_show_estimated_amount(amount, 0, unit);
}

phi_shown phi_show_listed(const phi_site_list *list, const char *unit)
{
    return phi_show_estimated_amount(phi_sites_total(list->sites), phi_site_list_error(list), unit);
}

char *phi_thread_label(const phi_trace *trace, uint32_t thread)
{
    const phi_thread *entry = &trace->threads.items[thread];
    return phi_format("%s%s(%u)", entry->name, *entry->name ? " " : "", entry->tid);
}

void phi_print_subject(const phi_scope *scope)
{
    const phi_process *process = phi_scope_process(scope);
    const phi_trace *trace = scope->trace;
    bool sliced = scope->replay.frame_source == PHI_FRAMES_TIME;
    phi_print(stdout, PHI_BOLD, "%s", trace->path);
    phi_print(stdout, PHI_PLAIN, ": %s (pid %u), %s %s%s", process->name, process->pid,
              phi_show_count(scope->frames).text, sliced ? "time slice" : "frame",
              phi_plural(scope->frames));
    if (sliced)
        printf(" of %s", phi_show_time(scope->replay.slice_ns).text);
    else
        printf(" in %s", phi_show_time(phi_process_duration_ns(process)).text);
    if (scope->from.frame > 1 || scope->to.frame <= scope->frames)
        printf("; showing %s", phi_show_frames(scope, scope->from.frame, scope->to.frame).text);
    if (!phi_heap_is_malloc(&scope->heap))
        phi_print(stdout, PHI_BOLD, "; heap %s", scope->heap.name);
    if (scope->has_party)
        phi_print(stdout, PHI_BOLD, "; only the %s's blocks", phi_party_name(scope->party));
    putchar('\n');
    if (sliced && !phi_process_real_frames(process) &&
        trace->recording.frame_source != PHI_FRAMES_TIME)
        phi_line(PHI_DIM,
                 "No frames were found. For a headless game, record with --frames function:NAME.");
}

void phi_print_title(const phi_query *query)
{
    phi_print_subject(query->scope);
    phi_print_caveats(query, PHI_EFFECT_MISSING);
}

phi_site_list phi_list_sites(const phi_scope *scope, const phi_view *view, const phi_sites *sites,
                             size_t usual)
{
    return (phi_site_list){.callstacks = scope->callstacks,
                           .sites = sites,
                           .top = view->json ? view->top : phi_view_rows(view, usual),
                           .depth = view->depth,
                           .sample_bytes = phi_scope_sample_bytes(scope)};
}

void phi_print_section(const phi_site_list *list, const char *format, ...)
{
    if (!list->sites->count)
        return;
    char heading[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(heading, sizeof heading, format, arguments);
    va_end(arguments);
    phi_heading("%s", heading);
    phi_print_sites(list);
}

void phi_json_category(phi_json *json, const phi_stats *stats, const phi_category *category)
{
    phi_json_string(json, "name", category->name);
    phi_json_uint(json, "peak_bytes", category->peak.bytes);
    phi_json_uint(json, "peak_frame", category->peak_frame);
    phi_json_uint(json, "live_bytes", category->live.bytes);
    phi_json_uint(json, "live_blocks", category->live.blocks);
    phi_json_uint(json, "allocations", category->flow.allocated.blocks);
    phi_json_uint(json, "allocated_bytes", category->flow.allocated.bytes);
    phi_json_uint(json, "frees", category->flow.freed.blocks);
    phi_json_real(json, "allocations_per_frame", phi_stats_rate(stats, category));
    phi_json_uint(json, "max_allocations_per_frame", category->busiest_allocations);
    phi_json_uint(json, "max_allocations_frame", category->busiest_frame);
    phi_json_int(json, "growth_bytes", (int64_t)(category->final_bytes - category->settled_bytes));
    phi_json_errors(json, phi_stats_errors(stats, category));
}

void phi_json_arenas(phi_json *json, const phi_heap_stats *arenas, size_t top)
{
    size_t count;
    PHI_AUTO uint32_t *ranked = phi_stats_rank(&arenas->stats, PHI_BY_BYTES, &count);
    phi_json_array(json, "arenas");
    for (size_t i = 0; i < PHI_MIN(count, top); i++) {
        const phi_heap_figures *arena = &arenas->list.items[ranked[i]];
        phi_json_object(json, NULL);
        phi_json_category(json, &arenas->stats, phi_stats_category(&arenas->stats, ranked[i]));
        phi_json_uint(json, "capacity_bytes", arena->capacity_bytes);
        phi_json_uint(json, "failed_allocations", arena->failures);
        phi_json_uint(json, "moves", arena->moves);
        phi_json_uint(json, "unknown_frees", arena->unknown_frees);
        phi_json_end(json);
    }
    phi_json_end(json);
}

void phi_print_heaps(const phi_scope *scope, const phi_heap_stats *heaps, size_t top)
{
    if (!heaps->kind->heading)
        return;
    size_t count;
    PHI_AUTO uint32_t *ranked = phi_stats_rank(&heaps->stats, PHI_BY_BYTES, &count);
    PHI_AUTO char *titles = phi_format(
        "~%s|>peak|>capacity|>used|<peak in|>at the end|>calls|>a frame|>moves|<did not fit",
        heaps->kind->name);
    phi_table table = phi_table_start(titles);
    for (size_t i = 0; i < PHI_MIN(count, top); i++) {
        const phi_category *category = phi_stats_category(&heaps->stats, ranked[i]);
        const phi_heap_figures *figures = &heaps->list.items[ranked[i]];
        uint64_t capacity = figures->capacity_bytes;
        phi_errors errors = phi_stats_errors(&heaps->stats, category);
        PHI_CELLS(&table, category->name,
                  phi_show_estimate(category->peak.bytes, errors.peak_bytes, phi_show_bytes).text,
                  capacity ? phi_show_bytes(capacity).text : "",
                  capacity ? phi_show_share(category->peak.bytes, capacity).text : "",
                  phi_show_frame(scope, category->peak_frame).text,
                  phi_show_estimate(category->live.bytes, errors.live_bytes, phi_show_bytes).text,
                  phi_show_count(category->flow.allocated.blocks).text,
                  phi_show_rate(phi_stats_rate(&heaps->stats, category)).text,
                  figures->moves ? phi_show_count(figures->moves).text : "");
        if (figures->failures)
            phi_table_styled(&table, PHI_RED, "%s, first in %s",
                             phi_show_count(figures->failures).text,
                             phi_show_frame(scope, figures->first_failure.frame).text);
        else
            phi_table_blanks(&table, 1);
    }
    if (count)
        phi_heading("%s", heaps->kind->heading);
    phi_table_print(&table);
    if (count > top)
        phi_line(PHI_DIM, "  and %zu more", count - top);
}

void phi_json_parties(phi_json *json, const phi_party_totals *totals)
{
    phi_json_array(json, "parties");
    for (int party = 0; party < PHI_PARTIES; party++) {
        const phi_party_total *own = &totals->of[party];
        phi_json_object(json, NULL);
        phi_json_string(json, "party", phi_party_name(party));
        phi_json_uint(json, "bytes_at_peak", own->bytes_at_peak);
        phi_json_uint(json, "peak_bytes", own->peak_bytes);
        phi_json_uint(json, "peak_frame", own->peak_frame);
        phi_json_uint(json, "live_bytes", own->live_bytes);
        phi_json_uint(json, "allocations", own->allocations);
        phi_json_error(json, "error_bytes",
                       phi_peak_error_bytes(&own->variances, totals->sample_bytes));
        phi_json_end(json);
    }
    phi_json_end(json);
}

char *phi_describe_parties(const uint64_t figures[PHI_PARTIES], phi_shown (*show)(uint64_t))
{
    static const char *const words[PHI_PARTIES] = {"the game's own", ", libraries", ", the driver"};
    uint64_t others = figures[PHI_PARTY_LIBRARY] + figures[PHI_PARTY_DRIVER];
    char *text = others ? phi_strdup("") : NULL;
    for (int party = 0; others && party < PHI_PARTIES; party++) {
        if (figures[party])
            phi_append(&text, "%s %s (%s)", words[party], show(figures[party]).text,
                       phi_show_share(figures[party], figures[PHI_PARTY_GAME] + others).text);
        else if (party == PHI_PARTY_GAME)
            phi_append(&text, "none is the game's own");
    }
    return text;
}

void phi_print_site_parties(const phi_scope *scope, const phi_sites *sites, enum phi_order order)
{
    phi_amount sums[PHI_PARTIES] = {0};
    phi_sites_by_party(sites, scope->callstacks, sums);
    uint64_t figures[PHI_PARTIES];
    for (int party = 0; party < PHI_PARTIES; party++)
        figures[party] = phi_amount_by(sums[party], order);
    PHI_AUTO char *text =
        phi_describe_parties(figures, order == PHI_BY_BYTES ? phi_show_bytes : phi_show_count);
    if (text && !scope->has_party)
        phi_line(PHI_PLAIN, "%c%s.", toupper(*text), text + 1);
}
