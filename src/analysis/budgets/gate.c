#include "analysis/budgets/gate.h"

#include "analysis/budgets/gate_total.h"
#include "analysis/budgets/starter_heaps.h"
#include "analysis/budgets/starter_sections.h"
#include "util/text.h"

#include <inttypes.h>

enum { USUAL_SECTIONS = 20, LISTED_NOISY = 6, RULE_TRIALS_MAX = 2, SYSTEM_SLACK = 1024 };

enum fate { WRITTEN, NOISY, OF_DRIVER, SMALL };

/* A system or an arena that some run would give a section. */
typedef struct {
    phi_starter_section section;
    const phi_breakdown *origin; /* of the first such run */
    const char *name;
    size_t order;
    phi_run_spread peak, failures;
    uint64_t capacity_bytes, unseen_bytes; /* see overlap.h */
    enum fate fate;
} candidate;

typedef struct {
    phi_query *query;
    phi_starter_run *runs;
    size_t count;
    PHI_VECTOR(candidate) candidates;
} gate;

static const phi_scope *scope_of(const gate *all, size_t run)
{
    return all->runs[run].breakdown.scope;
}

/* Limits from unlike runs would be wide or left out, without a word on why. */
static bool are_fit(const gate *all)
{
    const phi_scope *first = scope_of(all, 0);
    phi_error *refusal = &all->query->refusal;
    for (size_t i = 0; i < all->count; i++) {
        const phi_scope *scope = scope_of(all, i);
        const char *game = phi_scope_process(scope)->name, *path = scope->trace->path;
        PHI_AUTO char *defect = phi_worst_caveat(scope, PHI_EFFECT_CUT_SHORT);
        if (defect || scope->trace->is_attached)
            return !phi_fail(refusal, "limits need whole runs, so leave out %s: %s", path,
                             defect ?: "it was recorded with --pid");
        if (strcmp(game, phi_scope_process(first)->name) != 0)
            return !phi_fail(refusal, "%s is a run of %s, and %s one of %s; give runs of one game",
                             first->trace->path, phi_scope_process(first)->name, path, game);
        if (scope->replay.frame_source != first->replay.frame_source)
            return !phi_fail(refusal,
                             "%s takes its frames from %s, and %s from %s; record them alike",
                             first->trace->path, phi_frame_source_name(first->replay.frame_source),
                             path, phi_frame_source_name(scope->replay.frame_source));
    }
    return true;
}

/* Its `stats` are NULL if the run has no such system or arena. */
static phi_subject find_in(const phi_breakdown *run, const candidate *wanted)
{
    bool is_arena = wanted->section.subject.is_arena;
    const phi_stats *stats = is_arena ? &run->arenas.stats : &run->stats;
    int found = phi_stats_find(stats, wanted->name);
    const phi_category *category = found < 0 ? NULL : &stats->categories.items[found];
    bool is_there = category && (is_arena || category->has_had_blocks) &&
                    (!wanted->section.is_exact || strcmp(category->name, wanted->name) == 0);
    return (phi_subject){is_there ? stats : NULL, (uint32_t)found, is_arena};
}

static void measure(const gate *all, candidate *own)
{
    for (size_t i = 0; i < all->count; i++) {
        const phi_breakdown *run = &all->runs[i].breakdown;
        phi_subject subject = find_in(run, own);
        if (!subject.stats)
            continue;
        const phi_category *category = phi_subject_category(subject);
        phi_run_spread_add_estimate(&own->peak, category->peak.bytes,
                                    phi_stats_errors(subject.stats, category).peak_bytes);
        if (!subject.is_arena) {
            own->peak.has_workers |= phi_gate_has_workers(&all->runs[i], subject);
            own->unseen_bytes =
                PHI_MAX(own->unseen_bytes,
                        phi_overlap_unseen_bytes(&all->runs[i].overlap, subject.category));
            continue;
        }
        const phi_heap_figures *arena = &run->arenas.list.items[subject.category];
        phi_run_spread_add(&own->failures, arena->failures);
        own->capacity_bytes = PHI_MAX(own->capacity_bytes, arena->capacity_bytes);
    }
}

static void gather(gate *all, size_t top)
{
    phi_strings known = {0};
    for (size_t run = 0; run < all->count; run++) {
        const phi_breakdown *breakdown = &all->runs[run].breakdown;
        PHI_AUTO phi_starter_sections sections = phi_starter_choose(breakdown, top);
        for (size_t i = 0; i < sections.count; i++) {
            phi_starter_section section = sections.items[i];
            const char *name = phi_subject_category(section.subject)->name;
            PHI_AUTO char *key = phi_format("%d%s", section.subject.is_arena, name);
            size_t order = all->candidates.count;
            if (phi_strings_intern(&known, section.is_exact ? key : phi_text_lower(key)) < order)
                continue;
            candidate *added = PHI_PUSH(&all->candidates);
            *added = (candidate){section, breakdown, name, .order = order};
            measure(all, added);
        }
    }
    phi_strings_fini(&known);
}

/* The user's rules first and in their order, since the earlier of two wins; then by size. */
static int compare_candidates(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    return phi_descending(b->section.subject.is_arena, a->section.subject.is_arena)
        ?: phi_descending(!a->section.rank, !b->section.rank)
        ?: (a->section.rank ? phi_descending(a->peak.most, b->peak.most) : 0)
        ?: phi_descending(b->order, a->order);
}

static uint64_t slack_of(const candidate *own)
{
    return own->peak.most > own->peak.least ? SYSTEM_SLACK : 0;
}

static bool is_up_to_scheduler(const candidate *own)
{
    return own->unseen_bytes > own->peak.most / 10;
}

/* With only one run there is no spread, and the limit is wide. */
static bool can_be_gated(const candidate *own)
{
    return !is_up_to_scheduler(own) &&
           (own->peak.runs == 1 || phi_run_spread_is_steady(&own->peak, slack_of(own)));
}

static void choose(gate *all, size_t top)
{
    PHI_SORT(&all->candidates, compare_candidates);
    size_t written[2] = {0};
    for (candidate *own = all->candidates.items;
         own < all->candidates.items + all->candidates.count; own++) {
        phi_subject subject = own->section.subject;
        bool is_group = !subject.is_arena &&
                        own->origin->systems.list.items[subject.category].origin > PHI_ORIGIN_TAG;
        if (!own->section.rank)
            own->fate = WRITTEN;
        else if (own->section.is_drivers)
            own->fate = OF_DRIVER;
        else if (!top && is_group && own->peak.most < own->origin->stats.total.peak.bytes / 100)
            own->fate = SMALL;
        else if ((!subject.is_arena && !can_be_gated(own)) ||
                 (is_group && own->peak.runs < all->count))
            own->fate = NOISY;
        else
            own->fate = written[subject.is_arena]++ < (top ?: USUAL_SECTIONS) ? WRITTEN : SMALL;
    }
}

/* To be freed. */
static char *describe_peak(const gate *all, const candidate *own)
{
    if (is_up_to_scheduler(own))
        return phi_format("%s, and %s more if its threads overlap",
                          phi_gate_show_spread(&own->peak, phi_show_bytes).text,
                          phi_show_bytes(own->unseen_bytes).text);
    if (own->peak.runs == all->count)
        return phi_strdup(phi_gate_show_spread(&own->peak, phi_show_bytes).text);
    return phi_format("up to %s, in %u of %zu runs", phi_show_bytes(own->peak.most).text,
                      own->peak.runs, all->count);
}

static void put_section(char **text, const gate *all, const candidate *own)
{
    PHI_AUTO char *head = phi_starter_section_head(own->origin, &own->section),
                  *peak = describe_peak(all, own);
    phi_append(text, "%s", head);
    if (own->peak.runs < all->count && !strstr(head, "\noptional = yes"))
        phi_append(text, "%-40s ; not every run has it\n", "optional = yes");
    if (!own->peak.runs)
        return;

    /* A limit above an arena's capacity could never be broken. */
    uint64_t limit = phi_run_spread_limit(&own->peak, slack_of(own)),
             capacity = own->capacity_bytes;
    if (!can_be_gated(own))
        phi_append(text, "; max_bytes is too noisy to gate: %s\n", peak);
    else if (own->peak.most <= capacity && limit + limit / 100 > capacity && capacity)
        phi_append(text, "max_bytes = %-28" PRIu64 " ; its capacity; %s\n", capacity, peak);
    else
        phi_append(text, "max_bytes = %-28s ; %s\n", phi_starter_spell_bytes(limit).text, peak);
    if (own->section.subject.is_arena)
        phi_append(text, "max_failed_allocations = %-15" PRIu64 " ; %s\n",
                   phi_run_spread_limit(&own->failures, 0),
                   phi_gate_show_spread(&own->failures, phi_show_count).text);
}

static void put_omissions(char **text, const gate *all)
{
    size_t counts[SMALL + 1] = {0};
    for (const candidate *own = all->candidates.items;
         own < all->candidates.items + all->candidates.count; own++) {
        if (counts[own->fate]++ >= LISTED_NOISY || own->fate != NOISY)
            continue;
        PHI_AUTO char *name = phi_text_printable(own->name), *peak = describe_peak(all, own);
        phi_append(text, "%s;   %s: %s\n",
                   counts[NOISY] == 1 ? "\n; Left out, as too noisy to gate:\n" : "", name, peak);
    }
    if (counts[NOISY] > LISTED_NOISY)
        phi_append(text, ";   and %zu smaller\n", counts[NOISY] - LISTED_NOISY);
    if (counts[OF_DRIVER])
        phi_append(text, "\n; The driver has no section, since another machine has another. It "
                         "counts towards [total];\n"
                         "; give --party game to both init and check to leave it out.\n");
    if (counts[SMALL])
        phi_append(text,
                   "\n; Smaller systems and arenas have no section; `init --top all` adds them.\n");
}

/* Whether each automatic group's rules claim just its blocks in every run. If not, it loses them.
 */
static bool test_rules(gate *all, const phi_config *config)
{
    bool are_right = true;
    for (size_t run = 0; run < all->count && are_right; run++) {
        PHI_AUTO phi_starter_sections sections = {0};
        PHI_AUTO PHI_VECTOR(candidate *) owners = {0};
        bool has_rules = false;
        for (candidate *own = all->candidates.items;
             own < all->candidates.items + all->candidates.count; own++) {
            phi_starter_section section = own->section;
            section.subject = find_in(&all->runs[run].breakdown, own);
            if (own->fate != WRITTEN || !section.subject.stats)
                continue;
            has_rules |= section.has_group_rules;
            *PHI_PUSH(&sections) = section;
            *PHI_PUSH(&owners) = own;
        }
        are_right =
            !has_rules || phi_starter_test_rules(&all->runs[run].breakdown, config, &sections);
        for (size_t i = 0; i < sections.count; i++)
            owners.items[i]->section.has_group_rules = sections.items[i].has_group_rules;
    }
    return are_right;
}

/* A config that `check` reads as it was meant, to be freed; NULL after a refusal. */
static char *compose_and_test(gate *all, const char *opening)
{
    for (unsigned trials = 0; !*all->query->refusal.text; trials++) {
        char *text = phi_strdup(opening);
        for (candidate *own = all->candidates.items;
             own < all->candidates.items + all->candidates.count; own++) {
            own->section.has_group_rules &= trials < RULE_TRIALS_MAX;
            if (own->fate == WRITTEN)
                put_section(&text, all, own);
        }
        put_omissions(&text, all);
        phi_config config;
        phi_error error;
        bool is_read = phi_config_parse(&config, "the new config", text, strlen(text), &error) == 0;
        bool is_right = is_read && test_rules(all, &config);
        phi_config_fini(&config);
        if (is_right)
            return text;
        if (!is_read)
            phi_fail(&all->query->refusal, "%s; ask for fewer sections with --top", error.text);
        free(text);
    }
    return NULL;
}

static void count_omissions(const gate *all, phi_starter *result)
{
    const phi_breakdown *first = &all->runs->breakdown;
    free(phi_stats_rank(&first->stats, PHI_BY_BYTES, &result->omitted_systems));
    free(phi_stats_rank(&first->arenas.stats, PHI_BY_BYTES, &result->omitted_arenas));
    for (const candidate *own = all->candidates.items;
         own < all->candidates.items + all->candidates.count; own++) {
        size_t *omitted =
            own->section.subject.is_arena ? &result->omitted_arenas : &result->omitted_systems;
        *omitted -=
            *omitted && own->fate == WRITTEN && (!own->section.rank || find_in(first, own).stats);
    }
}

phi_starter *phi_query_gate(const phi_scope *const *scopes, size_t count, size_t top)
{
    phi_starter *result = phi_query_new(scopes[0], sizeof *result);
    gate all = {&result->query, phi_zalloc(count, sizeof *all.runs), .count = count};
    PHI_AUTO phi_query **parts = phi_zalloc(count, sizeof(phi_query *));
    for (size_t i = 0; i < count; i++) {
        parts[i] = phi_query_new(scopes[i], sizeof(phi_query));
        phi_starter_run_init(&all.runs[i], parts[i]);
        phi_overlap_init(&all.runs[i].overlap, parts[i], &all.runs[i].breakdown);
        phi_query_run(parts[i]);
    }
    result->query.caveats = phi_caveats_find(scopes[0]);
    if (are_fit(&all)) {
        PHI_AUTO char *name = phi_text_printable(phi_scope_process(scopes[0])->name);
        PHI_AUTO char *opening = phi_format(
            "; Memory budgets for %s, from the spread of %zu runs.\n"
            "; Each limit leaves room for that spread; its comment gives what the runs used.\n",
            name, count);
        phi_starter_put_settings(&opening, all.query);
        phi_gate_put_total(&opening, all.runs, count);
        phi_starter_put_heaps(&opening, all.runs, count);
        gather(&all, top);
        choose(&all, top);
        result->text = phi_query_own(all.query, compose_and_test(&all, opening));
        count_omissions(&all, result);
    }
    for (size_t i = 0; i < count; i++)
        phi_query_free(parts[i]);
    free(all.candidates.items);
    free(all.runs);
    return result;
}
