#include "query/breakdown.h"
#include "query/describe.h"
#include "util/text.h"

static void open_new_systems(phi_breakdown *breakdown)
{
    for (size_t i = breakdown->stats.categories.count; i < breakdown->systems.list.count; i++) {
        const phi_system *system = &breakdown->systems.list.items[i];
        phi_stats_open(&breakdown->stats, system->name);
        breakdown->stats.categories.items[i].is_declared = system->budget != NULL;
    }
}

uint32_t phi_breakdown_classify_slow(phi_breakdown *breakdown, const phi_block *block)
{
    uint32_t system = phi_systems_of(&breakdown->systems, block);
    if (PHI_UNLIKELY(breakdown->stats.categories.count < breakdown->systems.list.count))
        open_new_systems(breakdown);
    return system;
}

static uint32_t classify(void *self, const phi_block *block)
{
    return phi_breakdown_classify_slow(self, block);
}

static void feed_calls(void *self, phi_calls calls)
{
    phi_stats_take_calls(&((phi_breakdown *)self)->stats, calls, classify, self);
}

static void feed(void *self, const phi_event *event)
{
    phi_stats *stats = &((phi_breakdown *)self)->stats;
    const phi_block *block = &event->block;
    if (event->kind == PHI_EVENT_FRAME) {
        phi_stats_end_frame(stats);
    } else if (event->kind == PHI_EVENT_INHERIT || event->kind == PHI_EVENT_SUM) {
        phi_stats_take(stats, classify(self, block), event);
    } else if (event->kind == PHI_EVENT_CALL) {
        bool has_block = event->as.call.outcome == PHI_OUTCOME_LATE_TIME && block->id;
        phi_stats_time(stats, has_block ? classify(self, block) : PHI_TOTAL, event);
    }
}

static void begin(void *self) { phi_stats_begin(&((phi_breakdown *)self)->stats); }

static void finish(void *self)
{
    phi_breakdown *breakdown = self;
    const phi_scope *scope = breakdown->scope;
    phi_stats_finish(&breakdown->stats);

    /* A late range may pass over all the blocks of a system, so then the trace's tables decide. */
    bool may_have_skipped = scope->from.frame > 1 && phi_heap_is_malloc(&scope->heap);
    for (uint32_t i = 0; may_have_skipped && i < breakdown->systems.list.count; i++) {
        phi_category *category = &breakdown->stats.categories.items[i];
        const phi_budget *budget = breakdown->systems.list.items[i].budget;
        if (!category->has_had_blocks && budget && budget->rules.count)
            category->has_had_blocks = phi_systems_rules_apply(&breakdown->systems, i);
    }
}

static void release(void *self)
{
    phi_breakdown *breakdown = self;
    free(breakdown->kinds.items);
    phi_systems_fini(&breakdown->systems);
    phi_stats_fini(&breakdown->stats);
}

static void open_systems(phi_breakdown *breakdown, const phi_scope *scope)
{
    *breakdown = (phi_breakdown){.scope = scope};
    phi_systems_init(&breakdown->systems, scope->trace, scope->replay.process, scope->config,
                     scope->callstacks);
    phi_stats_init(&breakdown->stats, scope);
    open_new_systems(breakdown);
}

void phi_breakdown_init_systems(phi_breakdown *breakdown, phi_query *query)
{
    open_systems(breakdown, query->scope);
    breakdown->stats.sample_bytes = phi_scope_sample_bytes(query->scope);
    phi_query_add(query, (phi_consumer){breakdown, .sums_before = PHI_SUMS_BY_SITE, .feed = feed,
                                        .feed_calls = feed_calls, .begin = begin, .finish = finish,
                                        .release = release});
}

static void feed_beside_mapped(void *self, const phi_event *event)
{
    phi_breakdown *mapped = self;
    if (event->kind == PHI_EVENT_FRAME)
        feed(self, event);
    else if (event->kind == PHI_EVENT_MAP_CALLS)
        mapped->unchecked_bytes += event->as.map_calls.unchecked_bytes;
    else if (event->kind == PHI_EVENT_MAP && event->as.map.cause == PHI_MAP_USED_AGAIN &&
             event->frame > mapped->scope->frames)
        mapped->undated_bytes += event->as.map.size;
}

static void feed_mapped(void *self, const phi_heap *heap, const phi_event *event)
{
    phi_breakdown *mapped = self;
    const phi_scope *scope = mapped->scope;
    if (heap->number == PHI_MAPPED && !mapped->is_finished &&
        (event->kind <= PHI_EVENT_FREE || event->kind == PHI_EVENT_INHERIT) &&
        (!scope->has_party || phi_party_of(scope->callstacks, event->block.stack) == scope->party))
        phi_stats_take(&mapped->stats, classify(self, &event->block), event);
    mapped->has_reserved |= heap->number == PHI_RESERVED && event->kind == PHI_EVENT_ALLOC;
}

static void finish_mapped(void *self)
{
    phi_breakdown *mapped = self;
    phi_stats_finish(&mapped->stats);
    mapped->is_finished = true;
}

static void add_mapped(phi_breakdown *breakdown, phi_query *query)
{
    phi_breakdown *mapped = breakdown->mapped = phi_query_own(query, phi_zalloc(1, sizeof *mapped));
    open_systems(mapped, query->scope);
    phi_query_add(query,
                  (phi_consumer){mapped, .ignores_calls = true, .feed = feed_beside_mapped,
                                 .begin = begin, .finish = finish_mapped, .kind = &phi_mapped_kind,
                                 .feed_heap = feed_mapped, .release = release});
}

static void add_kind(phi_breakdown *breakdown, phi_query *query, const phi_heap_kind *kind)
{
    phi_heap_stats *heaps = kind == &phi_arena_kind
                                ? &breakdown->arenas
                                : phi_query_own(query, phi_zalloc(1, sizeof *heaps));
    phi_heap_stats_init(heaps, query, kind);
    *PHI_PUSH(&breakdown->kinds) = heaps;
}

void phi_breakdown_init(phi_breakdown *breakdown, phi_query *query)
{
    phi_breakdown_init_systems(breakdown, query);
    const phi_config *config = query->scope->config;
    if (config->budgets.count)
        add_mapped(breakdown, query);
    if (phi_heap_is_malloc(&query->scope->heap) &&
        (phi_config_find(config, PHI_BUDGET_HEAP, "malloc") ||
         phi_config_find(config, PHI_BUDGET_HEAP, "malloc:malloc")))
        add_kind(breakdown, query, &phi_malloc_kind);
    for (const phi_heap_kind *const *kind = phi_tracked_kinds; *kind; kind++)
        if (*kind == &phi_arena_kind || phi_config_has_section(config, PHI_BUDGET_HEAP))
            add_kind(breakdown, query, *kind);
}

static void take_sums(const phi_breakdown *breakdown, phi_query *query, uint32_t exact_frame)
{
    for (size_t i = 0; i < query->consumers.count; i++) {
        if (query->consumers.items[i].self == breakdown) {
            query->consumers.items[i].sums_inside = PHI_SUMS_BY_SITE;
            query->consumers.items[i].exact_frame = exact_frame;
        }
    }
}

void phi_breakdown_keep_to_totals(const phi_breakdown *breakdown, phi_query *query)
{
    take_sums(breakdown, query, 0);
}

/* Sums come in no order, and would make peaks of their own. */
void phi_breakdown_keep_to_peak(phi_breakdown *breakdown, phi_query *query, uint32_t frame)
{
    bool *counted = phi_query_own(query, phi_zalloc(query->scope->frames + 2, sizeof *counted));
    counted[frame] = true;
    breakdown->stats.counted = counted;
    take_sums(breakdown, query, frame);
}

phi_breakdown *phi_breakdown_of(const phi_scope *scope, phi_query *owner)
{
    phi_query *query = phi_query_adopt(owner, phi_query_new(scope, sizeof *query));
    phi_breakdown *breakdown = phi_query_own(query, phi_zalloc(1, sizeof *breakdown));
    phi_breakdown_init(breakdown, query);
    phi_query_run(query);
    return breakdown;
}

uint8_t *phi_breakdown_parties(const phi_breakdown *breakdown)
{
    const phi_stats *stats = &breakdown->stats;
    PHI_AUTO uint64_t(*bytes)[PHI_PARTIES] = phi_zalloc(stats->categories.count + 1, sizeof *bytes);
    for (const phi_site_stats *site = stats->sites.items;
         site < stats->sites.items + stats->sites.count; site++)
        bytes[site->category][phi_party_of(breakdown->scope->callstacks, site->stack)] +=
            site->allocated.bytes + site->live.bytes + 1;
    uint8_t *parties = phi_zalloc(stats->categories.count + 1, 1);
    for (size_t i = 0; i < stats->categories.count; i++)
        for (int party = 0; party < PHI_PARTIES; party++)
            parties[i] = bytes[i][party] > bytes[i][parties[i]] ? (uint8_t)party : parties[i];
    return parties;
}

static void refuse_filter(const phi_breakdown *breakdown, const char *name, phi_error *refusal)
{
    const phi_stats *tables[] = {&breakdown->stats, &breakdown->arenas.stats};
    phi_guess guess = {.word = name};
    for (size_t i = 0; i < PHI_COUNT(tables); i++)
        for (size_t j = 0; j < tables[i]->categories.count; j++)
            phi_guess_offer(&guess, tables[i]->categories.items[j].name);
    PHI_AUTO char *operands = phi_scope_operands(breakdown->scope);
    if (strcmp(name, PHI_SMALL_SYSTEMS) == 0)
        phi_fail(refusal, "'%s' is a sum; `panoheap systems %s --all` lists its parts", name,
                 operands);
    else if (guess.best)
        phi_fail(refusal, "there is no system or arena '%s'; did you mean '%s'?", name, guess.best);
    else
        phi_fail(refusal, "there is no system or arena '%s'; `panoheap systems %s` lists them",
                 name, operands);
}

phi_subject phi_breakdown_filter(const phi_breakdown *breakdown, phi_query *query)
{
    const char *name = breakdown->scope->typed.system;
    const phi_stats *systems = &breakdown->stats, *arenas = &breakdown->arenas.stats;
    if (!name)
        return phi_breakdown_total(breakdown);
    int system = phi_stats_find(systems, name), arena = phi_stats_find(arenas, name);
    if (arena >= 0 && (system < 0 || !systems->categories.items[system].has_had_blocks))
        return (phi_subject){arenas, (uint32_t)arena, true};
    if (system < 0)
        refuse_filter(breakdown, name, &query->refusal);
    return (phi_subject){system < 0 ? NULL : systems, (uint32_t)system, false};
}

phi_sites phi_subject_sites(phi_subject subject, phi_query *query, enum phi_measure measure,
                            enum phi_order order)
{
    phi_sites sites = phi_stats_sites(subject.stats, subject.category, measure, order);
    phi_query_own(query, sites.items);
    return sites;
}
