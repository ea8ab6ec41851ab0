#include "present/export/parquet.h"

#include "config.h"

#include "analysis/compare.h"
#include "analysis/timeline.h"
#include "present/stacks.h"
#include "util/text.h"

#include <inttypes.h>
#include <time.h>
#include <xxhash.h>

/* A site has a row if it has one part in so many of a figure. That keeps a large game's run small.
 */
enum { PARTS_OF_RUN = 2000, PARTS_OF_SYSTEM = 25, SYSTEM_SITE_BYTES_MIN = 512, SHOWN_DEPTH = 8 };

typedef struct {
    phi_query query;
    phi_timeline timeline;
    phi_breakdown breakdown;
    phi_run_tables *tables;
} exporter;

/* The stacks of one system that have the same identity. */
typedef struct {
    phi_stored_site row;
    uint64_t identity;
    uint32_t category, stack;
    uint64_t stack_weight;
    double variance; /* of its peak */
} merged_site;

typedef PHI_VECTOR(merged_site) merged_sites;

static const char *keep(phi_run_tables *tables, const char *text)
{
    PHI_AUTO char *printable = phi_text_printable(text);
    uint32_t id = phi_strings_intern(&tables->texts, printable);
    return tables->texts.texts.items[id];
}

static const char *keep_id(phi_run_tables *tables, uint64_t id)
{
    return keep(tables, phi_show("%016" PRIx64, id).text);
}

static const char *describe_selection(const phi_scope *scope, phi_run_tables *tables)
{
    const char *const options[][2] = {
        {"from", scope->typed.from}, {"to", scope->typed.to}, {"party", scope->typed.party}};
    PHI_AUTO char *text = phi_strdup("");
    for (size_t i = 0; i < PHI_COUNT(options); i++)
        if (options[i][1])
            phi_append(&text, "%s%s %s", *text ? " " : "", options[i][0], options[i][1]);
    return keep(tables, *text ? text : "all");
}

/* It is the same for a copy of the trace, and with any config or symbols. */
static void identify_run(const phi_scope *scope, phi_run_tables *tables)
{
    const phi_process *process = phi_scope_process(scope);
    const uint64_t facts[] = {tables->run.recorded_unix_us,
                              scope->trace->recording.collector_pid,
                              process->pid,
                              process->start_ns,
                              process->end_ns,
                              process->allocations};
    PHI_AUTO char *part = phi_format("%s\n%s", tables->run.heap, tables->run.selection);
    XXH128_hash_t id = XXH3_128bits_withSeed(facts, sizeof facts, XXH3_64bits(part, strlen(part)));
    snprintf(tables->id, sizeof tables->id, "%016" PRIx64 "%016" PRIx64, (uint64_t)id.high64,
             (uint64_t)id.low64);
}

static phi_stored_figures figures_of(const phi_stats *stats, const phi_category *category)
{
    return (phi_stored_figures){.peak_bytes = category->peak.bytes,
                                .error_bytes = phi_stats_errors(stats, category).peak_bytes,
                                .live_bytes = category->live.bytes,
                                .allocations = category->flow.allocated.blocks,
                                .allocated_bytes = category->flow.allocated.bytes};
}

static phi_stored_errors errors_of(const phi_stats *stats, const phi_category *category)
{
    phi_errors errors = phi_stats_errors(stats, category);
    return (phi_stored_errors){errors.live_bytes, errors.allocated_bytes, errors.allocations};
}

static const char *build_id_of(const phi_trace *trace, const phi_process *process)
{
    for (size_t i = 0; i < trace->modules.count; i++)
        if (strcmp(trace->modules.items[i].path, process->path) == 0)
            return trace->modules.items[i].build_id;
    return "";
}

static void describe_run(const exporter *job)
{
    const phi_scope *scope = job->query.scope;
    const phi_recording *recording = &scope->trace->recording;
    const phi_process *process = phi_scope_process(scope);
    phi_run_tables *tables = job->tables;
    PHI_AUTO char *heap = phi_heaps_spell(&scope->heaps, &scope->heap);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    tables->run = (phi_stored_run){
        .schema_version = PHI_SCHEMA_VERSION,
        .heap = keep(tables, phi_heap_is_malloc(&scope->heap) ? "malloc" : heap),
        .recorded_unix_us = recording->started_unix_s * 1000000 + recording->started_us,
        .exported_unix_us = (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000,
        .program = keep(tables, process->name),
        .command = keep(tables, process->command),
        .build_id = keep(tables, build_id_of(scope->trace, process)),
        .selection = describe_selection(scope, tables),
        .frame_source = phi_frame_source_name(scope->replay.frame_source),
        .panoheap_version = PACKAGE_VERSION,
        .frames = scope->replay.frame_source == PHI_FRAMES_TIME ? 0 : scope->frames,
        .duration_ns = phi_process_duration_ns(process),
        .peak_frame = job->breakdown.stats.total.peak_frame,
        .sample_bytes = job->breakdown.stats.sample_bytes,
        .figures = figures_of(&job->breakdown.stats, &job->breakdown.stats.total),
        .errors = errors_of(&job->breakdown.stats, &job->breakdown.stats.total),
        .is_whole = true};
    identify_run(scope, tables);
    for (size_t i = 0; i < job->query.caveats.count; i++) {
        const phi_caveat *caveat = &job->query.caveats.items[i];
        const char *kind = phi_caveat_name(caveat->kind);
        tables->run.is_whole &= caveat->effect < PHI_EFFECT_CUT_SHORT;
        if (!phi_label_pairs_find(&tables->caveats, kind))
            *PHI_PUSH(&tables->caveats) = (phi_label_pair){kind, keep(tables, caveat->message)};
    }
}

/* A name such as game+0x1a2b30 lasts for one build, so all those of a module are one series. */
static const char *series_of(phi_run_tables *tables, const phi_system *system)
{
    const char *plus = system->address_of ? strrchr(system->name, '+') : NULL;
    if (!plus)
        return keep(tables, system->name);
    PHI_AUTO char *name = phi_format("%.*s (unnamed)", (int)(plus - system->name), system->name);
    return keep(tables, name);
}

static void describe_systems(const exporter *job)
{
    const phi_stats *stats = &job->breakdown.stats;
    PHI_AUTO uint8_t *parties = phi_breakdown_parties(&job->breakdown);
    for (size_t i = 0; i < stats->categories.count; i++) {
        const phi_category *category = &stats->categories.items[i];
        const phi_system *system = &job->breakdown.systems.list.items[i];
        if (category->is_declared || phi_category_is_used(category))
            *PHI_PUSH(&job->tables->systems) = (phi_stored_system){keep(job->tables, system->name),
                                                                   series_of(job->tables, system),
                                                                   phi_origin_name(system->origin),
                                                                   phi_party_name(parties[i]),
                                                                   category->peak_frame,
                                                                   figures_of(stats, category),
                                                                   errors_of(stats, category)};
    }
}

static void add_to_site(phi_stored_site *sum, const phi_stored_site *more)
{
    sum->total_peak_bytes += more->total_peak_bytes;
    sum->figures.peak_bytes += more->figures.peak_bytes;
    sum->figures.error_bytes =
        phi_error_of_both(sum->figures.error_bytes, more->figures.error_bytes);
    sum->figures.live_bytes += more->figures.live_bytes;
    sum->figures.allocations += more->figures.allocations;
    sum->figures.allocated_bytes += more->figures.allocated_bytes;
}

static merged_sites merge_sites(const exporter *job)
{
    const phi_stats *stats = &job->breakdown.stats;
    PHI_AUTO uint64_t *identities = phi_lasting_identities(job->query.scope, stats);
    merged_sites merged = {0};
    phi_map positions = {0};
    for (size_t i = 0; i < stats->sites.count; i++) {
        const phi_site_stats *site = &stats->sites.items[i];
        phi_amount allocated = phi_stats_measure(stats, PHI_TOTAL, site, PHI_ALLOCATED);
        phi_stored_site part = {
            .total_peak_bytes = phi_stats_measure(stats, PHI_TOTAL, site, PHI_AT_PEAK).bytes,
            .figures = {.peak_bytes =
                            phi_stats_measure(stats, site->category, site, PHI_AT_PEAK).bytes,
                        .live_bytes = site->live.bytes,
                        .allocations = allocated.blocks,
                        .allocated_bytes = allocated.bytes}};
        uint32_t at = phi_map_number(&positions, identities[i] + site->category) - 1;
        if (at >= merged.count)
            *PHI_PUSH(&merged) = (merged_site){0};
        PHI_ASSERT(merged.items);
        merged_site *sum = &merged.items[at];
        add_to_site(&sum->row, &part);
        uint64_t weight = 1 + part.figures.peak_bytes + allocated.bytes / PARTS_OF_RUN;
        if (weight > sum->stack_weight)
            *sum = (merged_site){sum->row,    identities[i], site->category,
                                 site->stack, weight,        sum->variance};
        sum->variance += phi_stats_variance(stats, site->category, site, PHI_AT_PEAK);
        sum->row.figures.error_bytes = phi_error_bytes(stats->sample_bytes, sum->variance);
    }
    phi_map_fini(&positions);
    return merged;
}

static bool is_worth_a_row(const exporter *job, const merged_site *site)
{
    const phi_stored_figures *own = &site->row.figures, *all = &job->tables->run.figures;
    uint64_t system_peak = job->breakdown.stats.categories.items[site->category].peak.bytes;
    return own->peak_bytes > PHI_MAX(system_peak / PARTS_OF_SYSTEM, SYSTEM_SITE_BYTES_MIN) ||
           own->peak_bytes > all->peak_bytes / PARTS_OF_RUN ||
           own->live_bytes > all->live_bytes / PARTS_OF_RUN ||
           own->allocations > all->allocations / PARTS_OF_RUN ||
           own->allocated_bytes > all->allocated_bytes / PARTS_OF_RUN;
}

static void describe_stack(const exporter *job, const merged_site *site,
                           const phi_call_site_list *shown)
{
    phi_run_tables *tables = job->tables;
    phi_callstack path = phi_callstack_of(job->query.scope->callstacks, site->stack);
    for (size_t i = 0, next = 0; i < path.count; i++) {
        const phi_call_site *call = path.calls[i];
        bool is_shown = i >= path.wrappers && next < shown->count && shown->items[next] == call;
        next += is_shown;
        *PHI_PUSH(&tables->stacks) = (phi_stored_call){site->row.site,
                                                       i,
                                                       keep(tables, call->function),
                                                       keep(tables, call->guess),
                                                       keep(tables, call->file),
                                                       keep(tables, call->module->name),
                                                       call->line,
                                                       call->offset,
                                                       i < path.wrappers,
                                                       is_shown};
    }
}

/* Code with neither name nor guess cannot be known again, except by its whole stack. */
static uint64_t identify_owner(const merged_site *site, const phi_call_site_list *shown)
{
    const phi_call_site *call = shown->count ? shown->items[0] : NULL;
    const char *name = !call ? "" : call->named ? call->qualified : call->guess;
    return *name ? XXH3_64bits(name, strlen(name)) : site->identity;
}

static void describe_sites(const exporter *job)
{
    phi_run_tables *tables = job->tables;
    const phi_systems *systems = &job->breakdown.systems;
    PHI_AUTO merged_sites merged = merge_sites(job);
    PHI_AUTO size_t *rests = phi_zalloc(systems->list.count + 1, sizeof *rests); /* rows, from 1 */
    PHI_AUTO phi_call_site_list shown = {0};
    phi_map described = {0};
    for (merged_site *site = merged.items; site < merged.items + merged.count; site++) {
        bool has_row = is_worth_a_row(job, site);
        if (!has_row && rests[site->category]) {
            add_to_site(&tables->sites.items[rests[site->category] - 1], &site->row);
            continue;
        }
        site->row.system = keep(tables, systems->list.items[site->category].name);
        site->row.series = series_of(tables, &systems->list.items[site->category]);
        if (has_row) {
            phi_stack_visible(job->query.scope->callstacks, site->stack, SHOWN_DEPTH, &shown);
            site->row.site = keep_id(tables, site->identity);
            site->row.owner = keep_id(tables, identify_owner(site, &shown));
            if (!(*phi_map_put(&described, site->identity))++)
                describe_stack(job, site, &shown);
        } else {
            rests[site->category] = tables->sites.count + 1;
        }
        *PHI_PUSH(&tables->sites) = site->row;
    }
    phi_map_fini(&described);
}

static void describe_frame(phi_run_tables *tables, const phi_frame_row *row)
{
    *PHI_PUSH(&tables->frames) = (phi_stored_frame){.frame = row->frame,
                                                    .start_ns = row->start_ns,
                                                    .duration_ns = row->duration_ns,
                                                    .allocations = row->flow.allocated.blocks,
                                                    .frees = row->flow.freed.blocks,
                                                    .allocated_bytes = row->flow.allocated.bytes,
                                                    .live_bytes = row->live.bytes,
                                                    .peak_bytes = row->peak_bytes,
                                                    .allocator_ns = row->allocator_ns,
                                                    .rss_bytes = row->rss_bytes};
}

void phi_export_tables(const phi_scope *scope, phi_run_tables *tables)
{
    exporter *job = phi_query_new(scope, sizeof *job);
    job->tables = tables;
    phi_timeline_init(&job->timeline, &job->query);
    phi_breakdown_init_systems(&job->breakdown, &job->query);
    phi_query_run(&job->query);
    describe_run(job);
    describe_systems(job);
    describe_sites(job);
    for (size_t i = 0; i < job->timeline.rows.count; i++)
        describe_frame(tables, &job->timeline.rows.items[i]);
    if (job->timeline.shutdown.frame)
        describe_frame(tables, &job->timeline.shutdown);
    phi_query_free(&job->query);
}
