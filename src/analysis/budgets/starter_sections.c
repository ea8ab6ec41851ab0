#include "analysis/budgets/starter_sections.h"

#include "config/spelling.h"
#include "util/text.h"

#include <string.h>

enum { USUAL_GROUPS = 12, SURE_SAMPLES = 20 };

/* The names of one kind, to tell which differ only in letter case. */
typedef struct {
    phi_strings names, lower_names;
    phi_map spellings; /* how many names there are for each of `lower_names` */
} name_set;

static uint64_t *spellings_of(name_set *set, const char *name)
{
    PHI_AUTO char *lower = phi_text_lower(phi_strdup(name));
    uint32_t id = phi_strings_intern(&set->lower_names, lower);
    return phi_map_put(&set->spellings, id);
}

static void add_name(name_set *set, const char *name)
{
    size_t known = set->names.texts.count;
    if (phi_strings_intern(&set->names, name) == known)
        ++*spellings_of(set, name);
}

static void mark_exact_names(const phi_breakdown *breakdown, phi_starter_sections *sections,
                             bool is_arena)
{
    name_set set = {0};
    const phi_stats *stats = is_arena ? &breakdown->arenas.stats : &breakdown->stats;
    for (size_t i = 0; i < stats->categories.count; i++)
        add_name(&set, stats->categories.items[i].name);
    for (size_t i = 1; !is_arena && i < breakdown->scope->trace->tags.count; i++)
        add_name(&set, breakdown->scope->trace->tags.items[i]);
    for (size_t i = 0; i < sections->count; i++) {
        phi_starter_section *section = &sections->items[i];
        if (section->subject.is_arena != is_arena)
            continue;
        /* A system of the user's may stand for several spellings on purpose. */
        section->is_exact =
            section->kept && !is_arena
                ? section->kept->is_exact
                : *spellings_of(&set, phi_subject_category(section->subject)->name) > 1;
    }
    phi_strings_fini(&set.names);
    phi_strings_fini(&set.lower_names);
    phi_map_fini(&set.spellings);
}

static char *spell_rule(const phi_rule *rule)
{
    return phi_config_spell_key(phi_rule_key(rule->kind), rule->pattern);
}

static bool can_be_spelt(const phi_rules *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        PHI_AUTO char *line = spell_rule(&rules->items[i]);
        bool is_fit = line && phi_text_is_printable(line);
        if (!is_fit)
            return false;
    }
    return rules->count != 0;
}

static bool is_large_group(const phi_breakdown *breakdown, uint32_t number)
{
    const phi_system *system = &breakdown->systems.list.items[number];
    const phi_category *category = phi_stats_category(&breakdown->stats, number),
                       *total = &breakdown->stats.total;
    return (system->rules.count || system->origin == PHI_ORIGIN_MODULE) &&
           (category->peak.bytes >= total->peak.bytes / 100 ||
            category->flow.allocated.blocks >= total->flow.allocated.blocks / 100);
}

static void add_system(phi_starter_sections *sections, const phi_breakdown *breakdown,
                       uint32_t number, size_t rank)
{
    const phi_system *system = &breakdown->systems.list.items[number];
    *PHI_PUSH(sections) =
        (phi_starter_section){.subject = {&breakdown->stats, number, false},
                              .kept = system->budget,
                              .rank = rank,
                              .has_group_rules = !system->budget && can_be_spelt(&system->rules)};
}

static bool has_own_rules(const phi_system *system)
{
    return system->budget && system->budget->rules.count;
}

static void choose_systems(const phi_breakdown *breakdown, size_t top,
                           phi_starter_sections *sections)
{
    /* These keep their order, since the earlier of two rules wins. */
    for (uint32_t i = 0; i < breakdown->systems.list.count; i++)
        if (has_own_rules(&breakdown->systems.list.items[i]))
            add_system(sections, breakdown, i, 0);

    size_t count, groups = 0;
    PHI_AUTO uint32_t *ranked = phi_stats_rank(&breakdown->stats, PHI_BY_BYTES, &count);
    for (size_t i = 0; i < count && (!top || sections->count < top); i++) {
        const phi_system *system = &breakdown->systems.list.items[ranked[i]];
        if (has_own_rules(system) ||
            !phi_stats_category(&breakdown->stats, ranked[i])->has_had_blocks)
            continue;
        if (top || system->origin <= PHI_ORIGIN_TAG ||
            (is_large_group(breakdown, ranked[i]) && groups++ < USUAL_GROUPS))
            add_system(sections, breakdown, ranked[i], sections->count + 1);
    }
}

phi_starter_sections phi_starter_choose(const phi_breakdown *breakdown, size_t top)
{
    phi_starter_sections sections = {0};
    choose_systems(breakdown, top, &sections);
    PHI_AUTO uint8_t *parties = phi_breakdown_parties(breakdown);
    for (phi_starter_section *section = sections.items; section < sections.items + sections.count;
         section++)
        section->is_drivers =
            breakdown->systems.list.items[section->subject.category].origin > PHI_ORIGIN_TAG &&
            parties[section->subject.category] == PHI_PARTY_DRIVER;

    size_t count;
    PHI_AUTO uint32_t *ranked = phi_stats_rank(&breakdown->arenas.stats, PHI_BY_BYTES, &count);
    for (size_t i = 0; i < PHI_MIN(count, top ? top : count); i++) {
        phi_subject arena = {&breakdown->arenas.stats, ranked[i], true};
        const char *name = phi_subject_category(arena)->name;
        *PHI_PUSH(&sections) = (phi_starter_section){
            arena, phi_config_find(breakdown->scope->config, PHI_BUDGET_ARENA, name),
            .rank = i + 1};
    }
    mark_exact_names(breakdown, &sections, false);
    mark_exact_names(breakdown, &sections, true);
    return sections;
}

static void put_rules(char **text, const char *prefix, const phi_rules *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        PHI_AUTO char *line = spell_rule(&rules->items[i]);
        phi_append(text, "%s%s\n", prefix, line);
    }
}

char *phi_starter_section_head(const phi_breakdown *breakdown, const phi_starter_section *section)
{
    phi_subject subject = section->subject;
    const phi_category *category = phi_subject_category(subject);
    PHI_AUTO char *line = phi_config_spell_section(
        subject.is_arena ? PHI_BUDGET_ARENA : PHI_BUDGET_SYSTEM, category->name, section->is_exact);
    char *text = phi_format("\n%s\n", line);
    if (section->kept)
        put_rules(&text, "", &section->kept->rules);
    else if (!subject.is_arena &&
             can_be_spelt(&breakdown->systems.list.items[subject.category].rules))
        put_rules(&text, section->has_group_rules ? "" : "; ",
                  &breakdown->systems.list.items[subject.category].rules);

    const char *build = section->kept ? section->kept->build_id
                        : subject.is_arena
                            ? NULL
                            : breakdown->systems.list.items[subject.category].address_of;
    if (build && *build)
        phi_append(&text, "build_id = %s\n", build);
    if (build)
        phi_append(&text, "%-40s ; an address, which changes with each build\n", "optional = yes");
    else if (section->is_drivers)
        phi_append(&text, "%-40s ; a driver, which another machine may lack\n", "optional = yes");
    else if (!subject.is_arena && !category->has_had_blocks)
        phi_append(&text, "%-40s ; it matched nothing in this run\n", "optional = yes");
    else if (category->flow.allocated.bytes < SURE_SAMPLES * subject.stats->sample_bytes)
        phi_append(&text, "%-40s ; another run may have no sample of it\n", "optional = yes");
    else if (section->kept && section->kept->optional)
        phi_append(&text, "optional = yes\n");
    return text;
}

static bool is_same(const phi_category *a, const phi_category *b)
{
    return a->flow.allocated.blocks == b->flow.allocated.blocks &&
           a->flow.allocated.bytes == b->flow.allocated.bytes && a->peak.bytes == b->peak.bytes;
}

bool phi_starter_test_rules(const phi_breakdown *breakdown, const phi_config *config,
                            phi_starter_sections *sections)
{
    phi_scope scope = *breakdown->scope;
    scope.config = config;
    phi_query *trial = phi_query_new(&scope, sizeof *trial);
    phi_breakdown ruled;
    phi_breakdown_init_systems(&ruled, trial);
    phi_query_run(trial);

    bool all_are_same = true;
    for (size_t i = 0; i < sections->count; i++) {
        phi_starter_section *section = &sections->items[i];
        const phi_category *before = phi_subject_category(section->subject);
        int after = section->subject.is_arena ? -1 : phi_stats_find(&ruled.stats, before->name);
        if (after >= 0 && !is_same(before, phi_stats_category(&ruled.stats, (uint32_t)after)))
            all_are_same = section->has_group_rules = false;
    }
    phi_query_free(trial);
    return all_are_same;
}
