/* One replay finds the systems, and measures what the limits are taken from. An automatic group's
 * rules may claim more or less than the group, so further replays try the config as `check` will.
 */
#include "analysis/budgets/starter.h"
#include "analysis/budgets/starter_heaps.h"
#include "analysis/budgets/starter_sections.h"
#include "config/textfile.h"
#include "query/describe.h"
#include "util/text.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* After this many replays in which a rule claimed the wrong blocks, no group gets one. */
enum { RULE_TRIALS_MAX = 2 };

enum { CLOSING_BYTES_MAX = 1024 }; /* the comments after the last section */

/* A limit above an arena's capacity could never be broken. `arena` may be NULL. */
static void put_max_bytes(char **text, const phi_scope *scope, phi_subject subject,
                          const phi_heap_figures *arena)
{
    const phi_category *category = phi_subject_category(subject);
    uint64_t room = phi_starter_error_room(phi_stats_errors(subject.stats, category).peak_bytes);
    phi_error ignored;
    uint64_t limit = 0, capacity = arena ? arena->capacity_bytes : 0;
    phi_shown spelt = phi_starter_spell_bytes(phi_starter_headroom(category->peak.bytes) + room);
    phi_parse_bytes(spelt.text, &limit, &ignored);
    bool is_capped = capacity && category->peak.bytes <= capacity && limit > capacity;
    if (is_capped)
        snprintf(spelt.text, sizeof spelt.text, "%" PRIu64, capacity);
    phi_append(text, "max_bytes = %-28s ; %speaked at %s%s in %s\n", spelt.text,
               is_capped ? "its capacity; " : "", room ? "about " : "",
               phi_show_bytes(category->peak.bytes).text,
               phi_show_frame(scope, category->peak_frame).text);
}

static void put_max_failures(char **text, const phi_heap_figures *arena)
{
    phi_append(text, "max_failed_allocations = %-15" PRIu64, phi_starter_headroom(arena->failures));
    if (arena->failures)
        phi_append(text, " ; refused %s request%s; enlarge the arena, then set 0\n",
                   phi_show_count(arena->failures).text, phi_plural(arena->failures));
    else
        phi_append(text, " ; refused no request\n");
}

static void put_limits(char **text, const phi_breakdown *breakdown, phi_subject subject)
{
    const phi_scope *scope = breakdown->scope;
    const phi_category *category = phi_subject_category(subject);
    const phi_heap_figures *arena =
        subject.is_arena ? &breakdown->arenas.list.items[subject.category] : NULL;
    bool is_total = subject.category == PHI_TOTAL;
    put_max_bytes(text, scope, subject, arena);
    if (scope->replay.frame_source == PHI_FRAMES_TIME || !phi_steady_count(phi_scope_steady(scope)))
        return;

    /* Which frame a thread's work falls into varies from run to run, so a system's count is only
     * suggested. */
    bool is_exact = !subject.stats->sample_bytes;
    if (is_exact)
        phi_append(text,
                   "%smax_allocations_per_frame = %-*" PRIu64 " ; at most %s, on average %s\n",
                   is_total ? "" : "; ", is_total ? 12 : 10,
                   phi_starter_headroom(category->busiest_allocations),
                   phi_show_count(category->busiest_allocations).text,
                   phi_show_rate(phi_stats_rate(subject.stats, category)).text);
    if (!is_total)
        return;
    uint64_t growth = phi_excess(category->final_bytes, category->settled_bytes);
    phi_append(text, "; max_growth = %-25s ; grew by %s\n",
               phi_starter_spell_bytes(
                   phi_starter_headroom(growth) +
                   phi_starter_error_room(phi_stats_errors(subject.stats, category).growth_bytes))
                   .text,
               phi_show_bytes(growth).text);
    if (is_exact)
        phi_append(text, "; max_call_time = %-22s ; the slowest call took %s\n", "1 ms",
                   phi_show_time(category->slowest.duration_ns).text);
}

/* Both come in whole pages and chunks, so a small figure needs more room than its share. */
static void put_outside_heap(char **text, const phi_starter_run *run)
{
    const phi_category *mapped = phi_starter_mapped(run);
    uint64_t rss = phi_starter_rss(run);
    if (mapped)
        phi_append(text, "max_mapped_bytes = %-21s ; peaked at %s\n",
                   phi_starter_spell_bytes(PHI_MAX(phi_starter_headroom(mapped->peak.bytes),
                                                   mapped->peak.bytes + PHI_MAPPED_SLACK))
                       .text,
                   phi_show_bytes(mapped->peak.bytes).text);
    if (rss)
        phi_append(
            text, "max_rss = %-30s ; peaked at %s\n",
            phi_starter_spell_bytes(PHI_MAX(phi_starter_headroom(rss), rss + PHI_RSS_SLACK)).text,
            phi_show_bytes(rss).text);
}

/* The config outlives the warning on standard error. */
static void put_caveats(char **text, const phi_scope *scope)
{
    PHI_AUTO char *defect = phi_worst_caveat(scope, PHI_EFFECT_CUT_SHORT);
    if (!defect)
        return;
    PHI_AUTO char *safe = phi_text_printable(defect);
    phi_append(text, "; These limits may be too low: %s.\n", safe);
}

/* All that comes before the first system; to be freed. */
static char *compose_opening(phi_query *query, const phi_starter_run *run)
{
    const phi_breakdown *breakdown = &run->breakdown;
    PHI_AUTO char *name = phi_text_printable(phi_scope_process(breakdown->scope)->name);
    char *text = phi_format(
        "; Memory budgets for %s: 1.3 times what one run used.\n"
        "; Rename and merge the systems, tighten the limits, and run `panoheap check` in CI.\n"
        "; A system without rules stands for the tag or the automatic group of its name.\n",
        name);
    put_caveats(&text, breakdown->scope);
    phi_starter_put_settings(&text, query);
    uint32_t frames = phi_scope_frames_run(breakdown->scope);
    if (frames && !query->scope->config->min_frames)
        phi_append(&text, "; min_frames = %-25u ; a shorter run does not pass\n", frames);

    phi_append(&text, "\n[total]\n");
    put_limits(&text, breakdown, phi_breakdown_total(breakdown));
    put_outside_heap(&text, run);
    phi_append(&text, "; max_increase = %-23s ; peak and calls against --baseline\n", "5%");
    phi_starter_put_heaps(&text, run, 1);
    return text;
}

/* To be freed. */
static char *compose_section(const phi_breakdown *breakdown, const phi_starter_section *section,
                             bool is_terse)
{
    phi_subject subject = section->subject;
    char *text = phi_starter_section_head(breakdown, section), *limits = phi_strdup("");
    if (subject.is_arena || phi_subject_category(subject)->has_had_blocks)
        put_limits(&limits, breakdown, subject);
    if (subject.is_arena)
        put_max_failures(&limits, &breakdown->arenas.list.items[subject.category]);
    for (char *rest = limits, *line; (line = phi_textfile_line(&rest));) {
        if (is_terse)
            *strchrnul(line, ';') = '\0';
        if (*phi_textfile_trim(line))
            phi_append(&text, "%s\n", line);
    }
    free(limits);
    return text;
}

typedef struct {
    const phi_breakdown *breakdown;
    char *opening;
    phi_starter_sections sections;
    bool is_terse; /* without comments on the limits, to save room */
    bool was_cut;  /* to the size that a config may have */
} starter;

/* The highest rank up to which the sections fit into a config. */
static size_t last_rank_that_fits(const starter *file)
{
    size_t count = file->sections.count, *bytes = phi_zalloc(count + 1, sizeof *bytes);
    for (size_t i = 0; i < count; i++) {
        PHI_AUTO char *text =
            compose_section(file->breakdown, &file->sections.items[i], file->is_terse);
        bytes[file->sections.items[i].rank] += strlen(text);
    }
    size_t rank = 0, used = strlen(file->opening) + CLOSING_BYTES_MAX + bytes[0];
    while (rank < count && used + bytes[rank + 1] <= PHI_TEXTFILE_MAX_BYTES)
        used += bytes[++rank];
    free(bytes);
    return rank;
}

static void fit(starter *file)
{
    phi_starter_sections *sections = &file->sections;
    size_t last = last_rank_that_fits(file), kept = 0;
    if (last < sections->count && !file->is_terse) {
        file->is_terse = true;
        last = last_rank_that_fits(file);
    }
    for (size_t i = 0; i < sections->count; i++)
        if (sections->items[i].rank <= last)
            sections->items[kept++] = sections->items[i];
    file->was_cut |= kept < sections->count;
    sections->count = kept;
}

typedef struct {
    size_t tags, groups, arenas;
    size_t idle; /* systems of the given config that have no rules and matched nothing */
} omissions;

static size_t *count_for(omissions *counts, const phi_breakdown *breakdown, phi_subject subject)
{
    if (subject.is_arena)
        return &counts->arenas;
    if (!phi_subject_category(subject)->has_had_blocks)
        return &counts->idle;
    bool is_group = breakdown->systems.list.items[subject.category].origin > PHI_ORIGIN_TAG;
    return is_group ? &counts->groups : &counts->tags;
}

static omissions count_omissions(const starter *file)
{
    omissions counts = {0};
    for (int is_arena = 0; is_arena < 2; is_arena++) {
        size_t count;
        const phi_stats *stats =
            is_arena ? &file->breakdown->arenas.stats : &file->breakdown->stats;
        PHI_AUTO uint32_t *ranked = phi_stats_rank(stats, PHI_BY_BYTES, &count);
        for (size_t i = 0; i < count; i++)
            ++*count_for(&counts, file->breakdown, (phi_subject){stats, ranked[i], is_arena});
    }
    for (size_t i = 0; i < file->sections.count; i++)
        --*count_for(&counts, file->breakdown, file->sections.items[i].subject);
    return counts;
}

/* To be freed; "" if everything has a section. */
static char *describe_omissions(const starter *file, omissions counts)
{
    const struct {
        size_t count;
        const char *what;
    } parts[] = {{counts.tags, "smaller tag"},
                 {counts.groups, "automatic group"},
                 {counts.arenas, "smaller arena"},
                 {counts.idle, "unused system"}};
    char *text = phi_strdup("");
    for (size_t i = 0; i < PHI_COUNT(parts); i++)
        if (parts[i].count)
            phi_append(&text, "%s%s %s%s", *text ? ", " : "no section for ",
                       phi_show_count(parts[i].count).text, parts[i].what,
                       phi_plural(parts[i].count));
    if (file->was_cut)
        phi_append(&text, ", since a config holds at most 1 MiB");
    else if (counts.tags || counts.groups || counts.arenas)
        phi_append(&text, "; `init --top all` adds them");
    return text;
}

typedef PHI_VECTOR(char) long_text;

/* Unlike phi_append, it does not measure the whole text again. */
static void extend(long_text *text, const char *part)
{
    PHI_RESERVE(text, text->count + strlen(part) + 1);
    text->count = (size_t)(stpcpy(text->items + text->count, part) - text->items);
}

/* To be freed. */
static char *compose(const starter *file)
{
    long_text text = {0};
    extend(&text, file->opening);
    for (size_t i = 0; i < file->sections.count; i++) {
        PHI_AUTO char *section =
            compose_section(file->breakdown, &file->sections.items[i], file->is_terse);
        extend(&text, section);
    }
    PHI_AUTO char *omitted = describe_omissions(file, count_omissions(file));
    if (*omitted)
        phi_append(&text.items, "\n; There is %s.\n", omitted);
    return text.items;
}

static bool has_group_rules(const phi_starter_sections *sections)
{
    for (size_t i = 0; i < sections->count; i++)
        if (sections->items[i].has_group_rules)
            return true;
    return false;
}

/* A config that `check` reads as it was meant, to be freed; NULL after a refusal. */
static char *compose_and_test(phi_query *query, starter *file)
{
    for (unsigned trials = 0;; trials++) {
        for (size_t i = 0; trials == RULE_TRIALS_MAX && i < file->sections.count; i++)
            file->sections.items[i].has_group_rules = false;
        fit(file);
        phi_config config;
        phi_error error;
        char *text = compose(file);
        if (phi_config_parse(&config, "the new config", text, strlen(text), &error) < 0)
            phi_fail(&query->refusal, "%s; give --config a file with fewer rules", error.text);
        bool is_right = !*query->refusal.text &&
                        (!has_group_rules(&file->sections) ||
                         phi_starter_test_rules(file->breakdown, &config, &file->sections));
        phi_config_fini(&config);
        if (is_right)
            return text;
        free(text);
        if (*query->refusal.text)
            return NULL;
    }
}

phi_starter *phi_query_starter(const phi_scope *scope, size_t top)
{
    phi_starter *all = phi_query_new(scope, sizeof *all);
    phi_query *query = &all->query;
    phi_starter_run_init(&all->run, query);
    phi_query_run(query);
    if (query->caveats.count && query->caveats.items[0].effect >= PHI_EFFECT_MISSING) {
        phi_fail(&query->refusal, "limits need a whole run to be taken from; record one");
        return all;
    }
    if (scope->trace->is_attached) {
        phi_fail(&query->refusal,
                 "limits need a whole run to be taken from; record one without --pid");
        return all;
    }
    starter file = {&all->run.breakdown, phi_query_own(query, compose_opening(query, &all->run)),
                    .sections = phi_starter_choose(&all->run.breakdown, top)};
    all->text = phi_query_own(query, compose_and_test(query, &file));
    omissions counts = count_omissions(&file);
    all->omitted_systems = counts.tags + counts.groups + counts.idle;
    all->omitted_arenas = counts.arenas;
    /* Nearly every run has small automatic groups, and the closing comment counts those. */
    if (counts.tags || counts.arenas || counts.idle || file.was_cut)
        all->omission = phi_query_own(query, describe_omissions(&file, counts));
    free(file.sections.items);
    return all;
}
