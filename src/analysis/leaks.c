#include "analysis/leaks.h"
#include "query/open.h"
#include <stdlib.h>
#include <strings.h>

static bool has_id(const phi_id_range *ids, const phi_block *block)
{
    return block->id >= ids->first && block->id < ids->end;
}

/* Only a range that is bounded by a mark needs ids; frames are in the blocks themselves. */
static void feed(void *self, const phi_event *event)
{
    phi_leaks *leaks = self;
    if (event->kind == PHI_EVENT_ALLOC || event->kind == PHI_EVENT_INHERIT)
        leaks->ids.latest = PHI_MAX(leaks->ids.latest, event->block.id);
    if (event->kind != PHI_EVENT_FRAME)
        return;
    phi_steady steady = leaks->breakdown->stats.steady;
    if (event->frame < steady.first)
        leaks->steady_start_ns = event->time_ns;
    else if (event->frame <= steady.last)
        leaks->steady_ns = phi_excess(event->time_ns, leaks->steady_start_ns);
}

/* Beside malloc's leaks stands what every arena holds. An arena's own leaks are that already. */
static void feed_arena(void *self, const phi_heap *heap, const phi_event *event)
{
    phi_leaks *leaks = self;
    const phi_heap *chosen = &leaks->query->scope->heap;
    bool is_beside = phi_heap_is_malloc(chosen);
    if (event->kind == PHI_EVENT_ALLOC)
        leaks->arena_ids.latest = event->block.id;
    else if (!has_id(&leaks->arena_ids, &event->block))
        return;
    else if (event->kind == PHI_EVENT_STILL_LIVE && is_beside)
        phi_site_sums_add_block(&leaks->arenas_live, heap->number, &event->block);
    else if (event->kind == PHI_EVENT_ABANDONED && (is_beside || phi_heap_is_same(heap, chosen)))
        phi_site_sums_add_block(&leaks->arenas_abandoned, heap->number, &event->block);
}

static void begin(void *self)
{
    phi_leaks *leaks = self;
    leaks->ids.first = leaks->query->scope->from.mark ? leaks->ids.latest + 1 : 0;
    leaks->arena_ids.first = leaks->arena_ids.latest + 1;
    leaks->ids.end = leaks->arena_ids.end = UINT64_MAX;
}

static void finish(void *self)
{
    phi_leaks *leaks = self;
    leaks->ids.end = leaks->query->scope->to.mark ? leaks->ids.latest + 1 : UINT64_MAX;
    leaks->arena_ids.end = leaks->arena_ids.latest + 1;
}

static bool is_in_range(const phi_leaks *leaks, const phi_block *block)
{
    /* What a forked child inherited counts as part of its start-up. */
    uint32_t frame = PHI_MAX(block->frame, 1);
    const phi_scope *scope = leaks->query->scope;
    return frame >= scope->from.frame && frame <= scope->to.frame && has_id(&leaks->ids, block);
}

static bool passes_filter(const phi_leaks *leaks, const phi_stats *stats, uint32_t category)
{
    const char *only = leaks->query->scope->typed.system;
    return !only || (strcasecmp(only, phi_stats_category(stats, category)->name) == 0 &&
                     phi_stats_find(stats, only) == (int)category);
}

/* Takes out the sites that are suppressed, and returns how much they held. */
static phi_amount sift(phi_leaks *leaks, phi_sites *sites, bool is_tallied)
{
    phi_amount hidden = {0};
    size_t kept = 0;
    for (size_t i = 0; i < sites->count; i++) {
        phi_site site = sites->items[i];
        phi_suppression *match = phi_suppressions_match(
            leaks->suppressions, leaks->query->scope->callstacks, site.stack);
        if (!match) {
            sites->items[kept++] = site;
            continue;
        }
        phi_amount_add(&hidden, site.amount);
        if (is_tallied) {
            match->hidden_bytes += site.amount.bytes;
            match->hidden_blocks += site.amount.blocks;
        }
    }
    sites->count = kept;
    return hidden;
}

static int compare_arena_sites(const void *left, const void *right)
{
    const phi_site *a = left, *b = right;
    if (a->category != b->category)
        return phi_descending(b->category, a->category);
    return phi_descending(a->amount.bytes, b->amount.bytes) ?: phi_descending(b->stack, a->stack);
}

static phi_sites rank_by_arena(const phi_leaks *leaks, const phi_site_sums *sums)
{
    phi_sites sites = {0};
    for (size_t i = 0; i < sums->sites.count; i++)
        if (passes_filter(leaks, &leaks->breakdown->arenas.stats, sums->sites.items[i].category))
            *PHI_PUSH(&sites) = sums->sites.items[i];
    PHI_SORT(&sites, compare_arena_sites);
    return sites;
}

static void append(phi_sites *sites, const phi_sites *more)
{
    for (size_t i = 0; i < more->count; i++)
        *PHI_PUSH(sites) = more->items[i];
}

static void rank_by_reach(phi_leaks *leaks)
{
    for (unsigned reach = 0; reach < PHI_REACHES; reach++) {
        phi_sites *sites = &leaks->by_reach[reach];
        sift(leaks, sites, false);
        append(reach >= PHI_REACH_INDIRECT ? &leaks->lost_by_system : &leaks->referenced, sites);
        phi_sites_rank(sites, PHI_BY_BYTES);
    }
    append(&leaks->lost, &leaks->lost_by_system);
    sift(leaks, &leaks->unscanned, false);
    phi_sites_rank(&leaks->lost, PHI_BY_BYTES);
    phi_sites_rank(&leaks->referenced, PHI_BY_BYTES);
    phi_sites_rank(&leaks->unscanned, PHI_BY_BYTES);
}

/* By site of the stats: where it stands in a list, counting from 1. Faster than phi_site_sums. */
typedef PHI_VECTOR(uint32_t) site_positions;

static void add_block(phi_sites *sites, site_positions *positions, phi_stats *stats,
                      uint32_t category, const phi_block *block)
{
    uint32_t site = phi_stats_site(stats, category, block->stack);
    uint32_t *position = PHI_AT(positions, site);
    if (!*position) {
        *PHI_PUSH(sites) = (phi_site){.stack = block->stack, .category = category};
        *position = (uint32_t)sites->count;
    }
    phi_site one = phi_site_of_block(block);
    phi_site_add(&sites->items[*position - 1], &one);
}

static void gather_live(phi_leaks *leaks, const phi_pass *pass)
{
    phi_stats *stats = &leaks->breakdown->stats;
    const phi_scan *scan = phi_scans_latest(&leaks->scans);
    PHI_AUTO site_positions positions = {0};
    site_positions split_positions[PHI_REACHES + 1] = {0};
    size_t cursor = 0;
    for (const phi_block *block; (block = phi_pass_next_live(pass, &cursor));) {
        if (!is_in_range(leaks, block))
            continue;
        uint32_t category = phi_breakdown_classify(leaks->breakdown, block);
        if (!passes_filter(leaks, stats, category))
            continue;
        add_block(&leaks->sites, &positions, stats, category, block);
        if (!scan)
            continue;
        unsigned reach = phi_scan_saw(scan, block) ? phi_scan_reach(scan, block) : PHI_REACHES;
        add_block(reach < PHI_REACHES ? &leaks->by_reach[reach] : &leaks->unscanned,
                  &split_positions[reach], stats, category, block);
    }
    for (size_t i = 0; i < PHI_COUNT(split_positions); i++)
        free(split_positions[i].items);
}

static phi_sites find_trend(const phi_leaks *leaks, uint32_t category, enum phi_measure measure,
                            enum phi_order order)
{
    return leaks->of_gpu.breakdown
               ? phi_resource_growth_sites(&leaks->of_gpu, category, measure, order)
               : phi_stats_sites(&leaks->breakdown->stats, category, measure, order);
}

static void stop(void *self, const phi_pass *pass)
{
    phi_leaks *leaks = self;
    gather_live(leaks, pass);
    rank_by_reach(leaks);
    phi_sites_rank(&leaks->sites, PHI_BY_BYTES);
    leaks->suppressed = sift(leaks, &leaks->sites, true);
    leaks->total = phi_sites_total(&leaks->sites);
    leaks->in_arenas = rank_by_arena(leaks, &leaks->arenas_live);
    leaks->in_ended_arenas = rank_by_arena(leaks, &leaks->arenas_abandoned);

    const char *only = leaks->query->scope->typed.system;
    const phi_stats *stats = &leaks->breakdown->stats;
    int system = only ? phi_stats_find(stats, only) : -1;
    if (only && system < 0)
        return;
    uint32_t category = only ? (uint32_t)system : PHI_TOTAL;
    leaks->growing = find_trend(leaks, category, PHI_GROWING, PHI_BY_BYTES);
    leaks->suppressed_growth = sift(leaks, &leaks->growing, false);
    leaks->every_frame = find_trend(leaks, category, PHI_EVERY_FRAME, PHI_BY_BLOCKS);
}

static void release(void *self)
{
    phi_leaks *leaks = self;
    const phi_sites lists[] = {leaks->sites,       leaks->lost,           leaks->referenced,
                               leaks->unscanned,   leaks->lost_by_system, leaks->growing,
                               leaks->every_frame, leaks->in_arenas,      leaks->in_ended_arenas};
    for (size_t i = 0; i < PHI_COUNT(lists); i++)
        free(lists[i].items);
    for (size_t i = 0; i < PHI_REACHES; i++)
        free(leaks->by_reach[i].items);
    phi_site_sums_fini(&leaks->arenas_live);
    phi_site_sums_fini(&leaks->arenas_abandoned);
}

void phi_leaks_init(phi_leaks *leaks, phi_query *query, phi_breakdown *breakdown,
                    phi_suppressions *suppressions)
{
    *leaks = (phi_leaks){.query = query, .breakdown = breakdown, .suppressions = suppressions};
    leaks->steady_start_ns = phi_scope_process(query->scope)->start_ns;
    bool has_marks = query->scope->from.mark || query->scope->to.mark;
    phi_scans_init(&leaks->scans, query);
    if (query->scope->heap.kind == &phi_gpu_kind)
        phi_resource_growth_init(&leaks->of_gpu, query, breakdown);
    phi_query_add(query, (phi_consumer){
                             leaks, .ignores_calls = !has_marks, .sums_before = PHI_SUMS_BY_SITE,
                             .feed = feed, .begin = begin, .finish = finish, .stop = stop,
                             .kind = &phi_arena_kind, .feed_heap = feed_arena, .release = release});
}

phi_leaks_result *phi_query_leaks(phi_scope *scope, const char *alive_at,
                                  phi_suppressions *suppressions)
{
    phi_leaks_result *all = phi_query_new(scope, sizeof *all);
    all->alive_at = alive_at;
    if (phi_scope_choose_until(scope, alive_at, &all->query.refusal) < 0)
        return all;
    phi_breakdown_init(&all->breakdown, &all->query);
    phi_leaks_init(&all->leaks, &all->query, &all->breakdown, suppressions);
    phi_query_run(&all->query);
    phi_breakdown_filter(&all->breakdown, &all->query);
    return all;
}
