#include "analysis/budgets/verdicts.h"

#include "analysis/budgets/sampled.h"
#include "analysis/budgets/subjects.h"
#include "analysis/compare.h"
#include "query/caveats.h"
#include "util/text.h"

#include <stdlib.h>

const char *phi_outcome_name(enum phi_outcome outcome)
{
    static const char *const names[PHI_OUTCOMES] = {"skipped", "passed", "failed", "unjudged"};
    return names[outcome];
}

static phi_limited_stats *table_of(const phi_verdicts *verdicts, const phi_stats *stats)
{
    phi_limited_stats *table = verdicts->tables.items;
    while (table->stats != stats)
        table++;
    return table;
}

static void measure(const phi_verdicts *verdicts, phi_verdict *verdict)
{
    phi_subject subject = verdict->subject;
    const phi_stats *stats = subject.stats;
    const phi_category *category = phi_subject_category(subject);
    size_t section = (size_t)(verdict->budget - verdicts->breakdown->scope->config->budgets.items);
    const phi_breaches *breaches = &table_of(verdicts, stats)->breaches[section];
    bool so_far = verdict->is_so_far;
    enum phi_limit_kind base = phi_limit_base(verdict->kind);
    switch (base) {
    case PHI_LIMIT_RSS:
        verdict->measured = verdicts->rss.least_bytes;
        verdict->frame = verdicts->rss.frame;
        verdict->first_frame = verdicts->rss.first_frame_over;
        break;
    case PHI_LIMIT_BYTES:
        verdict->measured = category->peak.bytes;
        verdict->frame = category->peak_frame;
        verdict->first_frame = breaches->first_over_bytes;
        break;
    case PHI_LIMIT_ALLOCATIONS_PER_FRAME:
        verdict->measured =
            so_far ? category->now.flow.allocated.blocks : category->busiest_allocations;
        verdict->frame = so_far ? stats->frame : category->busiest_frame;
        verdict->first_frame = breaches->first_over_calls;
        verdict->times = breaches->frames_over_calls;
        break;
    case PHI_LIMIT_GROWTH:
        verdict->measured = phi_excess(so_far ? category->live.bytes : category->final_bytes,
                                       category->settled_bytes);
        verdict->frame = so_far ? stats->frame : stats->steady.last;
        break;
    case PHI_LIMIT_FAILED_ALLOCATIONS: {
        const phi_heap_figures *arena = &phi_subject_heaps(subject)->list.items[subject.category];
        verdict->measured = arena->failures;
        verdict->call = arena->first_failure;
        verdict->frame = verdict->first_frame = arena->first_failure.frame;
        break;
    }
    default:
        verdict->call = category->slowest;
        verdict->frame = category->slowest.frame;
        verdict->measured =
            so_far && verdict->frame != stats->frame ? 0 : verdict->call.duration_ns;
        verdict->times = category->slow_calls;
    }
    bool counts_bytes =
        base == PHI_LIMIT_BYTES || base == PHI_LIMIT_GROWTH || base == PHI_LIMIT_RSS;
    verdict->order = counts_bytes ? PHI_BY_BYTES : PHI_BY_BLOCKS;
    verdict->outcome = verdict->measured > verdict->allowed ? PHI_FAILED : PHI_PASSED;
    phi_verdict_allow_for_sampling(verdict, (phi_subject){0});
}

/* Who held the heap at its peak, and the mappings at theirs. */
static phi_sites blame_for_rss(const phi_breakdown *breakdown)
{
    phi_sites sites =
        phi_stats_sites(&breakdown->mapped->stats, PHI_TOTAL, PHI_AT_PEAK, PHI_BY_BYTES);
    if (breakdown->scope->heap.kind == &phi_mapped_kind)
        return sites;
    PHI_AUTO phi_sites heap =
        phi_stats_sites(&breakdown->stats, PHI_TOTAL, PHI_AT_PEAK, PHI_BY_BYTES);
    for (size_t i = 0; i < heap.count; i++)
        *PHI_PUSH(&sites) = heap.items[i];
    phi_sites_rank(&sites, PHI_BY_BYTES);
    return sites;
}

phi_sites phi_verdict_blame(const phi_verdicts *verdicts, const phi_verdict *verdict)
{
    const phi_stats *stats = verdict->subject.stats;
    uint32_t category = verdict->subject.category;
    bool so_far = verdict->is_so_far;
    phi_sites sites = {0};
    switch (phi_limit_base(verdict->kind)) {
    case PHI_LIMIT_RSS:
        return blame_for_rss(verdicts->breakdown);
    case PHI_LIMIT_BYTES:
        return phi_stats_sites(stats, category, PHI_AT_PEAK, PHI_BY_BYTES);
    case PHI_LIMIT_GROWTH:
        return phi_stats_sites(stats, category, so_far ? PHI_GROWN_SO_FAR : PHI_GROWN,
                               PHI_BY_BYTES);
    case PHI_LIMIT_ALLOCATIONS_PER_FRAME:
        return so_far ? phi_stats_sites(stats, category, PHI_THIS_FRAME, PHI_BY_BLOCKS)
                      : phi_sites_of_category(&phi_stats_category(stats, category)->busiest_sites,
                                              PHI_TOTAL, PHI_BY_BLOCKS);
    case PHI_LIMIT_FAILED_ALLOCATIONS:
        return phi_sites_of_category(&phi_subject_heaps(verdict->subject)->refused.sites, category,
                                     PHI_BY_BLOCKS);
    default:
        *PHI_PUSH(&sites) =
            (phi_site){{verdict->call.size, 1}, .stack = phi_timed_call_stack(&verdict->call)};
        return sites;
    }
}

static bool is_about_frames(enum phi_limit_kind kind)
{
    return kind == PHI_LIMIT_ALLOCATIONS_PER_FRAME || phi_limit_base(kind) == PHI_LIMIT_GROWTH ||
           kind == PHI_LIMIT_CALL_TIME;
}

/* `ending` is the stats whose frame is ending, or NULL in the middle of one. */
static void review(phi_verdicts *verdicts, size_t section, const phi_stats *ending)
{
    const phi_scope *scope = verdicts->breakdown->scope;
    const phi_budget *budget = &scope->config->budgets.items[section];
    phi_subject *subject = &verdicts->subjects[section];
    if (!subject->stats || !phi_subject_category(*subject)->has_had_blocks)
        *subject = phi_section_subject(verdicts->breakdown, budget);
    bool has_frame = ending && ending->is_steady && scope->replay.frame_source != PHI_FRAMES_TIME;
    for (int kind = 0; subject->stats && kind < PHI_LIMITS; kind++) {
        /* A frame's phase is known only once the frames after it are. */
        if (!budget->limits[kind].line || budget->limits[kind].phase.kind)
            continue;
        phi_subject limited = phi_limit_is_mapped(kind)
                                  ? phi_section_mappings(verdicts->breakdown, budget)
                                  : *subject;
        bool is_known = is_about_frames(kind)
                            ? has_frame && limited.stats == ending
                            : phi_limit_base(kind) == PHI_LIMIT_BYTES ||
                                  (kind == PHI_LIMIT_RSS && !scope->trace->recording.guard) ||
                                  (kind == PHI_LIMIT_FAILED_ALLOCATIONS && limited.is_arena);
        if (!is_known || !limited.stats)
            continue;
        phi_verdict verdict = {budget, kind, .subject = limited, .is_so_far = true,
                               .allowed = budget->limits[kind].value};
        measure(verdicts, &verdict);
        if (verdict.outcome != PHI_FAILED)
            continue;
        PHI_AUTO char *doubt = phi_verdict_explain_attaching(&verdict, &verdicts->earlier_frees);
        if (!doubt)
            verdicts->alarm(verdicts->alarm_context, &verdict);
    }
}

void phi_verdicts_review(phi_verdicts *verdicts)
{
    for (size_t i = 0; verdicts->alarm && i < verdicts->breakdown->scope->config->budgets.count;
         i++)
        review(verdicts, i, NULL);
}

static void note_breaches(phi_breaches *breaches, const phi_budget *budget, const phi_stats *stats,
                          const phi_category *category, bool is_mapped)
{
    const phi_limit *bytes = &budget->limits[is_mapped ? PHI_LIMIT_MAPPED_BYTES : PHI_LIMIT_BYTES];
    const phi_limit *calls = &budget->limits[PHI_LIMIT_ALLOCATIONS_PER_FRAME];
    if (!breaches->first_over_bytes && category->peak.bytes > bytes->value)
        breaches->first_over_bytes = category->peak_frame;
    if (stats->is_steady && category->now.flow.allocated.blocks > calls->value &&
        !breaches->frames_over_calls++)
        breaches->first_over_calls = stats->frame;
}

/* A heap may be limited as [system NAME], [arena NAME], [heap NAME] and [heap KIND:NAME] at once.
 */
typedef struct phi_sections {
    bool is_known;
    const phi_budget *budgets[4]; /* any may be NULL */
} sections;

static sections find_sections(const phi_config *config, const phi_heap_kind *kind, uint32_t number,
                              const char *name)
{
    if (number == PHI_TOTAL)
        return (sections){true, {kind ? NULL : phi_config_find(config, PHI_BUDGET_TOTAL, "total")}};
    if (!kind)
        return (sections){true, {phi_config_find(config, PHI_BUDGET_SYSTEM, name)}};
    PHI_AUTO char *in_full = phi_format("%s:%s", kind->name, name);
    return (sections){true,
                      {phi_config_find(config, PHI_BUDGET_SYSTEM, name),
                       phi_config_find(config, PHI_BUDGET_ARENA, name),
                       phi_config_find(config, PHI_BUDGET_HEAP, name),
                       phi_config_find(config, PHI_BUDGET_HEAP, in_full)}};
}

static void on_frame(void *context, const phi_stats *stats, uint32_t number)
{
    phi_verdicts *verdicts = context;
    const phi_config *config = verdicts->breakdown->scope->config;
    const phi_category *category = phi_stats_category(stats, number);
    phi_limited_stats *table = table_of(verdicts, stats);
    size_t position = number == PHI_TOTAL ? 0 : (size_t)number + 1;
    sections *found = PHI_AT(&table->sections, position);
    if (!found->is_known)
        *found = find_sections(config, table->kind, number, category->name);
    for (size_t i = 0; i < PHI_COUNT(found->budgets); i++) {
        if (!found->budgets[i])
            continue;
        size_t section = (size_t)(found->budgets[i] - config->budgets.items);
        note_breaches(&table->breaches[section], found->budgets[i], stats, category,
                      stats == &verdicts->breakdown->mapped->stats);
        if (verdicts->alarm)
            review(verdicts, section, stats);
    }
}

static void release(void *self)
{
    phi_verdicts *verdicts = self;
    for (size_t i = 0; i < verdicts->list.count; i++) {
        free(verdicts->list.items[i].reason);
        free(verdicts->list.items[i].sites.items);
    }
    free(verdicts->list.items);
    for (size_t i = 0; i < verdicts->tables.count; i++) {
        free(verdicts->tables.items[i].breaches);
        free(verdicts->tables.items[i].sections.items);
    }
    free(verdicts->tables.items);
    free(verdicts->subjects);
    phi_suppressions_fini(&verdicts->suppressions);
}

static void add_table(phi_verdicts *verdicts, phi_stats *stats, const phi_heap_kind *kind)
{
    size_t count = verdicts->breakdown->scope->config->budgets.count;
    *PHI_PUSH(&verdicts->tables) =
        (phi_limited_stats){stats, kind, .breaches = phi_zalloc(count + 1, sizeof(phi_breaches))};
    stats->hook = on_frame;
    stats->hook_context = verdicts;
}

static void attach(phi_verdicts *verdicts, phi_query *query, phi_breakdown *breakdown)
{
    const phi_config *config = breakdown->scope->config;
    *verdicts = (phi_verdicts){.breakdown = breakdown};
    add_table(verdicts, &breakdown->stats, NULL);
    if (breakdown->mapped)
        add_table(verdicts, &breakdown->mapped->stats, NULL);
    for (size_t i = 0; i < breakdown->kinds.count; i++)
        add_table(verdicts, &breakdown->kinds.items[i]->stats, breakdown->kinds.items[i]->kind);
    for (size_t i = 0; i < config->budgets.count; i++) {
        const phi_budget *budget = &config->budgets.items[i];
        phi_subject subject = phi_section_subject(breakdown, budget);
        if (subject.stats)
            ((phi_category *)phi_subject_category(subject))->slow_ns =
                budget->limits[PHI_LIMIT_CALL_TIME].value;
        if (budget->limits[PHI_LIMIT_RSS].line)
            phi_rss_peak_init(&verdicts->rss, query, budget->limits[PHI_LIMIT_RSS].value);
    }
    phi_earlier_frees_init(&verdicts->earlier_frees, query, breakdown);
    phi_query_add(query, (phi_consumer){verdicts, .release = release});
}

void phi_verdicts_init(phi_verdicts *verdicts, phi_query *query, phi_breakdown *breakdown)
{
    const phi_scope *scope = query->scope;
    attach(verdicts, query, breakdown);
    if (phi_config_has_limit(scope->config, PHI_LIMIT_LOST) &&
        phi_suppressions_complete(&verdicts->suppressions, scope->config, true,
                                  &verdicts->bad_suppressions) == 0 &&
        scope->trace->recording.scan)
        phi_leaks_init(&verdicts->leaks, query, breakdown, &verdicts->suppressions);
}

void phi_verdicts_watch(phi_verdicts *verdicts, phi_query *query, phi_breakdown *breakdown,
                        phi_alarm *alarm, void *context)
{
    attach(verdicts, query, breakdown);
    verdicts->alarm = alarm;
    verdicts->alarm_context = context;
    verdicts->subjects = phi_zalloc(query->scope->config->budgets.count + 1, sizeof(phi_subject));
}

static void withhold(phi_verdict *verdict, enum phi_outcome outcome, char *reason)
{
    verdict->outcome = outcome;
    verdict->reason = reason;
}

/* Why a limit on steady frames cannot be judged; NULL if it can. */
static char *explain_no_frames(const phi_scope *scope, const phi_verdict *verdict)
{
    if (scope->replay.frame_source == PHI_FRAMES_TIME) {
        /* The last slice holds the exit, which frees what had grown. */
        bool hides_growth = phi_limit_base(verdict->kind) == PHI_LIMIT_GROWTH &&
                            verdict->outcome == PHI_PASSED && scope->to.frame > scope->frames &&
                            scope->trace->recording.frame_source != PHI_FRAMES_TIME;
        if (verdict->kind == PHI_LIMIT_ALLOCATIONS_PER_FRAME || hides_growth)
            return phi_strdup("the trace has no real frames, only time slices; record with "
                              "--frames function:NAME, or call ph_mark_frame()");
    }
    if (!phi_steady_count(phi_scope_steady(scope)))
        return phi_format(
            "no frame is left after a warm-up of %u; run the game for longer, or lower warmup",
            scope->config->warmup);
    return NULL;
}

static char *explain_untimed(const phi_scope *scope, phi_subject subject)
{
    const phi_heap_kind *kind = phi_subject_heap_kind(subject, scope);
    if (kind->is_timed)
        return NULL;
    if (subject.is_arena && kind == &phi_arena_kind)
        return phi_strdup("this is an arena, and calls to arenas are not timed");
    return phi_format("calls to the heap %s are not timed",
                      subject.is_arena ? phi_subject_category(subject)->name : scope->heap.name);
}

/* Why a limit on mappings that seems to be kept may not be; NULL if it is. */
static char *explain_unseen_mappings(const phi_breakdown *breakdown, const phi_verdict *verdict)
{
    const phi_breakdown *mapped = breakdown->mapped;
    const phi_heap_kind *kind = phi_subject_heap_kind(verdict->subject, breakdown->scope);
    enum phi_limit_kind base = phi_limit_base(verdict->kind);
    if (kind != &phi_mapped_kind && !phi_limit_is_mapped(verdict->kind))
        return NULL;
    if (!breakdown->scope->trace->recording.has_map_calls &&
        (mapped->has_reserved || base == PHI_LIMIT_FAILED_ALLOCATIONS))
        return phi_strdup("the trace lacks what mprotect committed and what mmap refused; record "
                          "it again with this release");
    uint64_t room = verdict->allowed - verdict->measured;
    if ((base == PHI_LIMIT_BYTES || base == PHI_LIMIT_GROWTH) && mapped->unchecked_bytes > room)
        return phi_format("%s were given back with MADV_FREE and may be in use again, which can be "
                          "seen only at an exit; let the game exit",
                          phi_show_bytes(mapped->unchecked_bytes).text);
    if (base == PHI_LIMIT_GROWTH && mapped->undated_bytes > room)
        return phi_format("%s that madvise had given back were in use again at the end, since a "
                          "time that is not known; see `panoheap leaks --heap mapped`",
                          phi_show_bytes(mapped->undated_bytes).text);
    return NULL;
}

/* Why what was measured does not decide; NULL if it does. */
static char *explain_doubt(const phi_verdicts *verdicts, const phi_verdict *verdict)
{
    const phi_scope *scope = verdicts->breakdown->scope;
    if (verdict->outcome == PHI_UNJUDGED)
        return phi_verdict_explain_sampling(verdict);
    char *reason =
        verdict->kind == PHI_LIMIT_CALL_TIME ? explain_untimed(scope, verdict->subject) : NULL;
    if (reason || (reason = phi_verdict_explain_attaching(verdict, &verdicts->earlier_frees)))
        return reason;
    if (verdict->kind == PHI_LIMIT_RSS && scope->trace->recording.guard)
        return phi_strdup("guards change how much is resident; record without --guard");
    if (verdict->kind == PHI_LIMIT_RSS && verdict->outcome == PHI_PASSED)
        return phi_rss_peak_doubt(&verdicts->rss);
    if (phi_limit_is_mapped(verdict->kind) && verdict->subject.is_arena)
        return phi_strdup("this is an arena, and only a system has mappings; give it a rule");
    return verdict->outcome == PHI_PASSED ? explain_unseen_mappings(verdicts->breakdown, verdict)
                                          : NULL;
}

static void judge_limit(const phi_verdicts *verdicts, phi_verdict *verdict)
{
    measure(verdicts, verdict);
    char *reason = is_about_frames(verdict->kind)
                       ? explain_no_frames(verdicts->breakdown->scope, verdict)
                       : NULL;
    if (reason || (reason = explain_doubt(verdicts, verdict)))
        withhold(verdict, PHI_UNJUDGED, reason);
    else if (verdict->outcome == PHI_FAILED)
        verdict->sites = phi_verdict_blame(verdicts, verdict);
}

/* Any scan can prove a loss, but only a full one at the end can prove that there is none. */
static const char *explain_weak_scan(const phi_scope *scope, const phi_scan *scan)
{
    if (!scan)
        return phi_scan_absence(scope);
    if (scan->moment.cause != PHI_SCAN_AT_EXIT && scan->moment.frame < scope->to.frame)
        return "the last scan came before the end; judge up to its frame with --to";
    if (scan->moment.unread_bytes)
        return "the scan could not read all memory that may hold pointers, so blocks may be lost";
    if (scan->moment.is_partial)
        return "the scan could not know every block, as after a fork, so more may be lost";
    return NULL;
}

static void judge_lost(phi_verdicts *verdicts, phi_verdict *verdict, phi_subject subject)
{
    bool is_scanned = !subject.is_arena || phi_subject_heaps(subject)->kind->is_scanned;
    const char *reason = is_scanned ? verdicts->bad_suppressions.text
                         : phi_subject_heaps(subject)->kind == &phi_arena_kind
                             ? "this is an arena, and a scan sees only the heap"
                             : "a scan sees only the blocks of malloc";
    if (*reason) {
        withhold(verdict, PHI_UNJUDGED, phi_strdup(reason));
        return;
    }
    verdict->sites =
        phi_sites_of_category(&verdicts->leaks.lost_by_system,
                              subject.is_arena ? PHI_TOTAL : subject.category, PHI_BY_BYTES);
    verdict->measured = phi_sites_total(&verdict->sites).bytes;
    verdict->outcome = verdict->measured > verdict->allowed ? PHI_FAILED : PHI_PASSED;
    if (verdict->outcome == PHI_FAILED)
        return;
    verdict->sites.count = 0;
    const char *weakness =
        explain_weak_scan(verdicts->breakdown->scope, phi_scans_latest(&verdicts->leaks.scans));
    if (weakness)
        withhold(verdict, PHI_UNJUDGED, phi_strdup(weakness));
}

static uint64_t increase_figure(phi_subject subject, enum phi_order order)
{
    const phi_category *category = phi_subject_category(subject);
    return order == PHI_BY_BYTES ? category->peak.bytes : category->flow.allocated.blocks;
}

static void judge_increase(const phi_breakdown *breakdown, const phi_breakdown *baseline,
                           phi_verdict *verdict, phi_subject subject)
{
    const phi_budget *budget = verdict->budget;
    phi_subject old = phi_section_subject(baseline, budget);
    if (breakdown->scope->trace->is_attached || baseline->scope->trace->is_attached) {
        withhold(verdict, PHI_UNJUDGED,
                 phi_strdup("it compares whole runs, and one was recorded with --pid"));
        return;
    }
    char *defect = phi_worst_caveat(baseline->scope, PHI_EFFECT_CUT_SHORT);
    if (defect) {
        withhold(verdict, PHI_UNJUDGED, phi_format("the baseline is unfit: %s", defect));
        free(defect);
        return;
    }
    if (!phi_section_has_matched(baseline, budget, old)) {
        bool may_be_unsampled = budget->kind == PHI_BUDGET_SYSTEM && baseline->stats.sample_bytes;
        withhold(verdict, budget->optional && !may_be_unsampled ? PHI_SKIPPED : PHI_UNJUDGED,
                 phi_strdup("it matched nothing in the baseline; record a new baseline"));
        return;
    }

    verdict->baseline = increase_figure(old, verdict->order);
    verdict->measured = increase_figure(subject, verdict->order);
    __uint128_t allowed = verdict->baseline + (__uint128_t)verdict->baseline *
                                                  budget->limits[PHI_LIMIT_INCREASE].value /
                                                  1000000;
    verdict->allowed = (uint64_t)PHI_MIN(allowed, UINT64_MAX);
    verdict->frame = verdict->order == PHI_BY_BYTES ? phi_subject_category(subject)->peak_frame : 0;
    verdict->outcome = verdict->measured > verdict->allowed ? PHI_FAILED : PHI_PASSED;
    phi_verdict_allow_for_sampling(verdict, old);
    if (verdict->outcome == PHI_UNJUDGED)
        verdict->reason = phi_verdict_explain_sampling(verdict);
    if (verdict->outcome == PHI_FAILED) {
        PHI_AUTO phi_changes changes = phi_compare_sites(
            (phi_compared[]){{baseline->scope, old}, {breakdown->scope, subject}}, false);
        verdict->sites = phi_changes_excess(&changes, PHI_NEW, verdict->order);
    }
}

static void add_verdicts(phi_verdicts *verdicts, const phi_budget *budget)
{
    for (int kind = 0; kind < PHI_LIMITS; kind++) {
        phi_verdict verdict = {
            .budget = budget, .kind = kind, .allowed = budget->limits[kind].value};
        if (budget->limits[kind].line)
            *PHI_PUSH(&verdicts->list) = verdict;
        verdict.order = PHI_BY_BLOCKS;
        if (budget->limits[kind].line && kind == PHI_LIMIT_INCREASE)
            *PHI_PUSH(&verdicts->list) = verdict;
    }
}

static void doubt_unsampled(phi_verdict *verdict, const phi_breakdown *breakdown,
                            const phi_breakdown *baseline)
{
    const char *doubt = verdict->outcome == PHI_PASSED || verdict->outcome == PHI_SKIPPED
                            ? phi_verdict_explain_unsampled_system(verdict, breakdown, baseline)
                            : NULL;
    if (!doubt)
        return;
    free(verdict->reason);
    withhold(verdict, PHI_UNJUDGED, phi_strdup(doubt));
}

static void judge_section(phi_verdicts *verdicts, const phi_budget *budget,
                          const phi_breakdown *baseline, bool skips_increase)
{
    const phi_breakdown *breakdown = verdicts->breakdown;
    phi_subject subject = phi_section_subject(breakdown, budget);
    bool matched = phi_section_has_matched(breakdown, budget, subject);
    size_t first = verdicts->list.count;
    add_verdicts(verdicts, budget);
    if (!matched && first == verdicts->list.count)
        *PHI_PUSH(&verdicts->list) = (phi_verdict){.budget = budget, .kind = PHI_LIMITS};

    for (size_t i = first; i < verdicts->list.count; i++) {
        phi_verdict *verdict = &verdicts->list.items[i];
        verdict->subject = phi_limit_is_mapped(verdict->kind) && !subject.is_arena
                               ? phi_section_mappings(breakdown, budget)
                               : subject;
        if (!matched)
            withhold(verdict, budget->optional ? PHI_SKIPPED : PHI_UNJUDGED,
                     phi_section_explain_no_match(breakdown, budget));
        else if (verdict->kind == PHI_LIMIT_LOST)
            judge_lost(verdicts, verdict, subject);
        else if (verdict->kind != PHI_LIMIT_INCREASE)
            judge_limit(verdicts, verdict);
        else if (baseline)
            judge_increase(breakdown, baseline, verdict, subject);
        else if (skips_increase)
            withhold(verdict, PHI_SKIPPED, phi_strdup("there is no baseline"));
        else
            withhold(verdict, PHI_UNJUDGED,
                     phi_strdup("it needs --baseline OLD.pht, or --no-baseline to skip it"));
        doubt_unsampled(verdict, breakdown, baseline);
    }
}

void phi_verdicts_judge(phi_verdicts *verdicts, const phi_breakdown *baseline, bool skips_increase)
{
    const phi_config *config = verdicts->breakdown->scope->config;
    for (size_t i = 0; i < config->budgets.count; i++)
        judge_section(verdicts, &config->budgets.items[i], baseline, skips_increase);

    /* Part of a run can break a limit, but never keep one. */
    PHI_AUTO char *defect = phi_worst_caveat(verdicts->breakdown->scope, PHI_EFFECT_CUT_SHORT);
    for (size_t i = 0; defect && i < verdicts->list.count; i++)
        if (verdicts->list.items[i].outcome == PHI_PASSED)
            withhold(&verdicts->list.items[i], PHI_UNJUDGED,
                     phi_strdup("the trace does not hold the whole run"));
}
