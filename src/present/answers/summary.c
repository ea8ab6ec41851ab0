#include "present/answers/answers.h"
#include "present/chart.h"
#include "present/gpu_text.h"
#include "present/view.h"
#include "query/describe.h"
#include "util/text.h"

enum { USUAL_ROWS = 8 };

static const phi_category *mapped(const phi_summary *all, uint32_t category)
{
    return phi_stats_category(&all->mappings->stats, category);
}

static phi_errors errors_of(const phi_summary *all)
{
    return phi_errors_of(&all->timeline.variances, all->timeline.sample_bytes);
}

static void write_figures(phi_json *json, const phi_summary *all)
{
    const phi_frame_row *total = &all->timeline.total;
    phi_json_uint(json, "allocations", total->flow.allocated.blocks);
    phi_json_uint(json, "allocated_bytes", total->flow.allocated.bytes);
    phi_json_uint(json, "frees", total->flow.freed.blocks);
    phi_json_uint(json, "frames", all->timeline.rows.count);
    phi_json_uint(json, "threads", all->call_counts.threads.count);
    phi_json_uint(json, "peak_bytes", total->peak_bytes);
    phi_json_uint(json, "peak_frame", total->frame);
    phi_json_uint(json, "live_bytes", total->live.bytes);
    phi_json_uint(json, "live_blocks", total->live.blocks);
    phi_json_errors(json, errors_of(all));
    phi_json_uint(json, "lost_events", all->query.scope->trace->lost_events);
    phi_json_uint(json, "duration_ns", total->duration_ns);
    phi_json_uint(json, "allocator_ns", total->allocator_ns);
    phi_json_uint(json, "wait_ns", total->wait_ns);
    phi_json_uint(json, "waits", all->call_counts.waits);
    phi_json_uint(json, "paused_ns", all->timeline.total.paused_ns);
    phi_json_uint(json, "peak_rss_bytes", total->rss_bytes);
    phi_json_uint(json, "minor_faults", total->minor_faults);
    phi_json_uint(json, "major_faults", total->major_faults);
    phi_json_uint(json, "mapped_bytes", mapped(all, PHI_MAPPED)->live.bytes);
    phi_json_uint(json, "peak_mapped_bytes", mapped(all, PHI_MAPPED)->peak.bytes);
    phi_json_uint(json, "peak_reserved_bytes", mapped(all, PHI_RESERVED)->peak.bytes);
    phi_json_uint(json, "failed_calls", all->call_counts.failed_calls);
    phi_json_uint(json, "unknown_frees", all->call_counts.unknown_frees);
    phi_json_uint(json, "fault_count", all->call_counts.faults);
    phi_json_uint(json, "stacks_compared", all->query.scope->trace->stacks_compared);
    phi_json_uint(json, "stacks_differing", all->query.scope->trace->stacks_differing);

    phi_spread calls = phi_timeline_spread(&all->timeline, phi_row_allocations);
    phi_json_real(json, "allocations_per_frame", calls.mean);
    phi_json_uint(json, "max_allocations_per_frame", calls.worst);
    phi_json_object(json, "calls");
    for (unsigned call = 0; call < PHI_CALLS; call++)
        if (all->call_counts.calls[call])
            phi_json_uint(json, phi_heap_call_name(&all->query.scope->heap, call),
                          all->call_counts.calls[call]);
    phi_json_end(json);
}

static void write_call_counts(phi_json *json, const phi_summary *all, const phi_view *view)
{
    const phi_call_counts *call_counts = &all->call_counts;
    phi_json_array(json, "by_thread");
    for (size_t i = 0; i < PHI_MIN(call_counts->threads.count, view->top); i++) {
        const phi_thread_calls *tally = &call_counts->threads.items[i];
        phi_json_object(json, NULL);
        phi_json_uint(json, "tid", all->query.scope->trace->threads.items[tally->thread].tid);
        phi_json_string(json, "name", all->query.scope->trace->threads.items[tally->thread].name);
        phi_json_uint(json, "allocations", tally->flow.allocated.blocks);
        phi_json_uint(json, "allocated_bytes", tally->flow.allocated.bytes);
        phi_json_uint(json, "frees", tally->flow.freed.blocks);
        phi_json_uint(json, "allocator_ns", tally->allocator_ns);
        phi_json_end(json);
    }
    phi_json_end(json);

    phi_json_array(json, "failures");
    for (size_t i = 0; i < PHI_MIN(call_counts->failures.count, view->top); i++) {
        const phi_failure *failure = &call_counts->failures.items[i];
        phi_json_object(json, NULL);
        phi_json_string(json, "call",
                        phi_heap_call_name(&all->query.scope->heap, failure->first.call));
        phi_json_uint(json, "count", failure->count);
        phi_json_uint(json, "size", failure->largest_bytes);
        phi_json_uint(json, "frame", failure->first.frame);
        phi_json_stack(json, "stack", all->query.scope->callstacks, failure->first.stack);
        phi_json_end(json);
    }
    phi_json_end(json);
}

static void write_heaps(phi_json *json, const phi_summary *all)
{
    phi_json_array(json, "heaps");
    for (const phi_heap_row *heap = all->heaps.items; heap < all->heaps.items + all->heaps.count;
         heap++) {
        phi_json_object(json, NULL);
        phi_json_string(json, "name", heap->name);
        phi_json_string(json, "kind", heap->kind->name);
        phi_json_uint(json, "peak_bytes", heap->peak_bytes);
        phi_json_uint(json, "peak_frame", heap->peak_frame);
        phi_json_uint(json, "live_bytes", heap->live_bytes);
        phi_json_uint(json, "allocations", heap->allocations);
        if (json->has_errors)
            phi_json_bool(json, "estimated", heap->kind->is_sampled);
        phi_json_errors(json, heap->errors);
        phi_json_end(json);
    }
    phi_json_end(json);
}

static void write_growth(phi_json *json, const phi_steady_growth *growth)
{
    phi_json_object(json, "growth");
    phi_json_uint(json, "malloc_bytes", growth->malloc_bytes);
    phi_json_error(json, "error_bytes", growth->malloc_error_bytes);
    phi_json_uint(json, "mapped_bytes", growth->mapped_bytes);
    phi_json_uint(json, "rss_bytes", growth->rss_bytes);
    phi_json_bool(json, "mostly_outside_malloc",
                  growth->is_mostly_mapped || growth->is_mostly_unexplained);
    phi_json_end(json);
}

static const char starter_section[] = "[heap pool]\n"
                                      "alloc = Pool_Alloc(size, _)\n"
                                      "free = Pool_Free(ptr)\n"
                                      "reset = Pool_Clear()\n";

static void write_opaque_block(phi_json *json, const phi_summary *all)
{
    if (!all->opaque.block.size)
        return;
    phi_json_object(json, "likely_allocator");
    phi_json_string(json, "heap", all->opaque.is_mapping ? "mapped" : "malloc");
    phi_json_uint(json, "bytes", all->opaque.block.size);
    phi_json_stack(json, "stack", all->query.scope->callstacks, all->opaque.block.stack);
    phi_json_string(json, "section", starter_section);
    phi_json_end(json);
}

static void write_summary(const phi_summary *all, const phi_view *view)
{
    const phi_trace *trace = all->query.scope->trace;
    phi_json json = phi_json_start(&all->query);
    write_figures(&json, all);
    write_call_counts(&json, all, view);
    phi_json_parties(&json, &all->parties);
    write_heaps(&json, all);
    phi_json_gpu(&json, all->query.scope, &all->gpu, PHI_MIN(view->top, USUAL_ROWS));
    write_growth(&json, &all->growth);
    write_opaque_block(&json, all);
    phi_json_arenas(&json, all->arenas, view->top);

    phi_json_uint(&json, "mark_count", all->timeline.mark_count);
    phi_json_array(&json, "marks");
    for (size_t i = 0; i < PHI_MIN(all->timeline.marks.count, view->top); i++) {
        const phi_mark *mark = &all->timeline.marks.items[i];
        phi_json_object(&json, NULL);
        phi_json_string(&json, "name", mark->name);
        phi_json_uint(&json, "frame", mark->frame);
        phi_json_uint(&json, "time_ns", mark->time_ns);
        phi_json_uint(&json, "live_bytes", mark->live_bytes);
        phi_json_error(&json, "error_bytes", mark->error_bytes);
        phi_json_end(&json);
    }
    phi_json_end(&json);

    phi_json_array(&json, "processes");
    for (size_t i = 0; i < trace->processes.count; i++)
        phi_json_process(&json, NULL, &trace->processes.items[i]);
    phi_json_end(&json);
    phi_json_array(&json, "notices");
    for (size_t i = 0; i < trace->notices.count; i++)
        phi_json_string(&json, NULL, trace->notices.items[i]);
    phi_json_end(&json);
    phi_json_end(&json);
}

#define FACT(table, label, style, ...)                                                             \
    (phi_table_styled(table, PHI_DIM, label), phi_table_styled(table, style, __VA_ARGS__))

static void put_troubles(phi_table *table, const phi_summary *all)
{
    const phi_trace *trace = all->query.scope->trace;
    const phi_call_counts *call_counts = &all->call_counts;
    if (call_counts->faults)
        FACT(table, "Faults", PHI_RED, "%s; see `panoheap faults`",
             phi_show_count(call_counts->faults).text);
    if (call_counts->unknown_frees && trace->is_attached)
        FACT(table, "Earlier blocks", PHI_PLAIN, "%s freed",
             phi_show_count(call_counts->unknown_frees).text);
    else if (call_counts->unknown_frees)
        FACT(table, "Unknown frees", PHI_YELLOW, "%s, of addresses that no recorded call returned",
             phi_show_count(call_counts->unknown_frees).text);
    if (trace->lost_events)
        FACT(table, "Lost events", PHI_YELLOW, "%s", phi_show_count(trace->lost_events).text);
    if (call_counts->waits)
        FACT(table, "Profiler waits", PHI_PLAIN,
             "%s in all, which is not counted as allocator time",
             phi_show_time(all->timeline.total.wait_ns).text);
    if (all->timeline.total.paused_ns)
        FACT(table, "Not covered", PHI_YELLOW, "%s, while recording was paused",
             phi_show_time(all->timeline.total.paused_ns).text);
    if (trace->stacks_compared)
        FACT(table, "Stacks checked", PHI_PLAIN, "%s, of which %s differ from libunwind's",
             phi_show_count(trace->stacks_compared).text,
             phi_show_count(trace->stacks_differing).text);
    for (size_t i = 0; i < PHI_MIN(trace->notices.count, USUAL_ROWS); i++)
        FACT(table, "Recorder", PHI_YELLOW, "%s", trace->notices.items[i]);
}

static void put_parties(phi_table *table, const phi_summary *all, bool of_calls)
{
    uint64_t figures[PHI_PARTIES];
    for (int party = 0; party < PHI_PARTIES; party++)
        figures[party] =
            of_calls ? all->parties.of[party].allocations : all->parties.of[party].bytes_at_peak;
    PHI_AUTO char *text = phi_describe_parties(figures, of_calls ? phi_show_count : phi_show_bytes);
    if (text && !all->query.scope->has_party)
        FACT(table, "  of which", PHI_PLAIN, "%s", text);
}

static void print_facts(const phi_summary *all)
{
    const phi_frame_row *total = &all->timeline.total;
    const phi_process *process = phi_scope_process(all->query.scope);
    size_t threads = all->call_counts.threads.count;
    const phi_party_total *game = &all->parties.of[PHI_PARTY_GAME];
    phi_errors errors = errors_of(all);
    phi_table table = phi_table_start("<|<");
    if (all->parties.of[PHI_PARTY_DRIVER].peak_bytes && !all->query.scope->has_party)
        FACT(&table, "The game's peak", PHI_BOLD, "%s in %s, without libraries and driver",
             phi_show_estimate(game->peak_bytes,
                               phi_peak_error_bytes(&game->variances, all->parties.sample_bytes),
                               phi_show_bytes)
                 .text,
             phi_show_frame(all->query.scope, game->peak_frame).text);
    FACT(&table, "Heap peak", PHI_BOLD, "%s in %s",
         phi_show_estimate(total->peak_bytes, errors.peak_bytes, phi_show_bytes).text,
         phi_show_frame(all->query.scope, total->frame).text);
    put_parties(&table, all, false);
    FACT(&table, "Live at the end", PHI_PLAIN, "%s",
         phi_show_estimated_amount(total->live, errors.live_bytes, "block").text);
    FACT(
        &table, "Allocations", PHI_PLAIN, "%s (%s) and %s frees, on %s%s thread%s",
        phi_show_estimate(total->flow.allocated.blocks, errors.allocations, phi_show_count).text,
        phi_show_estimate(total->flow.allocated.bytes, errors.allocated_bytes, phi_show_bytes).text,
        phi_show_count(total->flow.freed.blocks).text,
        all->timeline.sample_bytes ? "at least " : "", phi_show_count(threads).text,
        phi_plural(threads));
    put_parties(&table, all, true);
    if (phi_scope_is_timed(all->query.scope))
        FACT(&table, "Allocator time", PHI_PLAIN, "%s, %s of the run",
             phi_show_time(total->allocator_ns).text,
             phi_show_share(total->allocator_ns, total->duration_ns).text);
    if (mapped(all, PHI_MAPPED)->peak.bytes && phi_heap_is_malloc(&all->query.scope->heap))
        FACT(&table, "Mapped besides", PHI_PLAIN, "%s at most, in %s",
             phi_show_bytes(mapped(all, PHI_MAPPED)->peak.bytes).text,
             phi_show_frame(all->query.scope, mapped(all, PHI_MAPPED)->peak_frame).text);
    if (total->rss_bytes)
        FACT(&table, "Resident (RSS)", PHI_PLAIN, "%s at most; %s page faults, %s of them major",
             phi_show_bytes(total->rss_bytes).text, phi_show_count(phi_row_faults(total)).text,
             phi_show_count(total->major_faults).text);
    FACT(&table, "The game", process->ending == PHI_ENDING_SIGNAL ? PHI_RED : PHI_PLAIN, "%s",
         phi_show_ending(process).text);
    put_troubles(&table, all);
    putchar('\n');
    phi_table_print(&table);
}

/* Prints the table under its heading, and says how many of `count` rows it lacks. */
static void print_part(const char *heading, phi_table *table, size_t count, size_t top)
{
    if (table->cells.count > table->columns)
        phi_heading("%s", heading);
    phi_table_print(table);
    if (count > top)
        phi_line(PHI_DIM, "  and %s more", phi_show_count(count - top).text);
}

static void print_threads(const phi_summary *all, size_t top)
{
    phi_table table = phi_table_start("~thread|>allocations|>share|>allocated|>frees|>allocator");
    for (size_t i = 0; i < PHI_MIN(all->call_counts.threads.count, top); i++) {
        const phi_thread_calls *tally = &all->call_counts.threads.items[i];
        PHI_AUTO char *label = phi_thread_label(all->query.scope->trace, tally->thread);
        PHI_CELLS(
            &table, label, phi_show_count(tally->flow.allocated.blocks).text,
            phi_show_share(tally->flow.allocated.blocks, all->timeline.total.flow.allocated.blocks)
                .text,
            phi_show_bytes(tally->flow.allocated.bytes).text,
            phi_show_count(tally->flow.freed.blocks).text,
            all->timeline.sample_bytes ? "" : phi_show_time(tally->allocator_ns).text);
    }
    print_part("Threads", &table, all->call_counts.threads.count, top);
}

static void print_failures(const phi_summary *all, const phi_view *view, size_t top)
{
    phi_table table = phi_table_start(">times|<call|>largest|<first in|~called by|~source");
    for (size_t i = 0; i < PHI_MIN(all->call_counts.failures.count, top); i++) {
        const phi_failure *failure = &all->call_counts.failures.items[i];
        phi_table_styled(&table, PHI_RED, "%s", phi_show_count(failure->count).text);
        PHI_CELLS(&table, phi_heap_call_name(&all->query.scope->heap, failure->first.call),
                  phi_show_bytes(failure->largest_bytes).text,
                  phi_show_frame(all->query.scope, failure->first.frame).text);
        phi_table_stack(&table, all->query.scope->callstacks, failure->first.stack, view->depth);
    }
    bool is_partial = all->timeline.sample_bytes && phi_heap_is_malloc(&all->query.scope->heap);
    print_part(is_partial ? "Calls that failed (small ones may be missing)" : "Calls that failed",
               &table, all->call_counts.failures.count, top);
}

static void print_marks(const phi_summary *all, size_t top)
{
    phi_table table = phi_table_start("~mark|<in|>heap");
    for (size_t i = 0; i < PHI_MIN(all->timeline.marks.count, top); i++) {
        const phi_mark *mark = &all->timeline.marks.items[i];
        PHI_CELLS(&table, mark->name, phi_show_frame(all->query.scope, mark->frame).text,
                  phi_show_estimate(mark->live_bytes, mark->error_bytes, phi_show_bytes).text);
    }
    print_part("Marks", &table, all->timeline.mark_count, PHI_MIN(top, PHI_MARKS_KEPT));
}

static void print_processes(const phi_summary *all, size_t top)
{
    const phi_trace *trace = all->query.scope->trace;
    phi_table table = phi_table_start(">--process|>pid|>allocations|<ending|~command");
    for (size_t i = 0; i < trace->processes.count; i++) {
        const phi_process *process = &trace->processes.items[i];
        bool is_shown = i == all->query.scope->replay.process;
        if (i >= top && !is_shown)
            continue;
        phi_table_cell(&table, "%s#%zu", is_shown ? "shown: " : "", i + 1);
        phi_table_cell(&table, "%u", process->pid);
        PHI_CELLS(&table,
                  *process->unseen ? "not recorded"
                                   : phi_show_count(phi_process_allocations(process)).text,
                  phi_show_ending(process).text);
        phi_table_styled(&table, is_shown ? PHI_BOLD : PHI_PLAIN, "%s",
                         *process->command ? process->command : process->path);
    }
    print_part("Processes in the trace", &table,
               trace->processes.count - (all->query.scope->replay.process >= top), top);
}

static void print_growth(const phi_summary *all)
{
    const phi_scope *scope = all->query.scope;
    const phi_steady_growth *growth = &all->growth;
    if ((!growth->is_mostly_mapped && !growth->is_mostly_unexplained) ||
        !phi_heap_is_malloc(&scope->heap))
        return;
    phi_steady steady = phi_scope_steady(scope);
    PHI_AUTO char *trace = phi_scope_operands(scope);
    putchar('\n');
    phi_line(
        PHI_YELLOW,
        "Most of the growth is outside malloc%s: over %s, %s grew by %s and malloc by %s.",
        growth->is_mostly_mapped ? "" : "'s figures",
        phi_show_frames(scope, steady.first, steady.last).text,
        growth->is_mostly_mapped ? "mappings" : "RSS",
        phi_show_bytes(growth->is_mostly_mapped ? growth->mapped_bytes : growth->rss_bytes).text,
        phi_show_estimate(growth->malloc_bytes, growth->malloc_error_bytes, phi_show_bytes).text);
    if (growth->is_mostly_mapped)
        phi_line(PHI_PLAIN, "Who mapped them: panoheap leaks %s --heap mapped", trace);
    else
        phi_line(PHI_PLAIN, "Where it is: panoheap account %s --at end", trace);
}

static void print_opaque_block(const phi_summary *all)
{
    const phi_block *block = &all->opaque.block;
    if (!block->size)
        return;
    phi_callstack path = phi_callstack_of(all->query.scope->callstacks, block->stack);
    PHI_AUTO char *owner =
        path.count ? phi_call_site_label(path.calls[path.wrappers]) : phi_strdup(PHI_NO_STACK);
    putchar('\n');
    phi_line(PHI_YELLOW, "One %s of %s, from %s, is most of the game's memory.",
             all->opaque.is_mapping ? "mapping" : "block", phi_show_bytes(block->size).text, owner);
    phi_line(PHI_PLAIN,
             "It looks like an allocator's. To see inside, record with --heaps all, which "
             "knows the usual ones;");
    phi_line(PHI_PLAIN,
             "or put your allocator's functions in this section, and record with --config:");
    for (const char *line = starter_section; *line; line += strcspn(line, "\n") + 1)
        phi_line(PHI_PLAIN, "  %.*s", (int)strcspn(line, "\n"), line);
}

static void print_gpu(const phi_summary *all)
{
    const phi_gpu_memory *gpu = &all->gpu;
    if (!gpu->total.bytes)
        return;
    phi_heading("GPU memory%s: %s%s at most, in %s",
                all->query.scope->heap.kind == &phi_gpu_kind ? "" : ", which is the heap gpu",
                gpu->estimated_bytes ? "an estimated " : "", phi_show_bytes(gpu->total.bytes).text,
                phi_show_frame(all->query.scope, gpu->frame).text);
    phi_print_gpu_parts(gpu);
}

static void print_summary(const phi_summary *all, const phi_view *view)
{
    size_t top = phi_view_rows(view, USUAL_ROWS);
    phi_print_title(&all->query);
    print_facts(all);
    print_growth(all);
    print_opaque_block(all);
    phi_print_chart(all->query.scope, &all->timeline);
    print_failures(all, view, top);
    for (size_t i = 0; i < all->by_kind.count; i++)
        phi_print_heaps(all->query.scope, all->by_kind.items[i], top);
    print_gpu(all);
    if (all->call_counts.threads.count > 1)
        print_threads(all, top);
    print_marks(all, top);
    if (all->query.scope->trace->processes.count > 1)
        print_processes(all, top);
    putchar('\n');
    PHI_AUTO char *trace = phi_scope_operands(all->query.scope);
    phi_line(PHI_DIM, "Next (or leaks, spikes, sites, systems): panoheap peak %s", trace);
    if (all->heaps.count > 2 && !all->query.scope->typed.heap)
        phi_line(PHI_DIM, "--heap NAME makes any of them answer about one of those heaps.");
}

void phi_present_summary(const phi_summary *all, const phi_view *view)
{
    if (view->json)
        write_summary(all, view);
    else
        print_summary(all, view);
}
