#include "attribute/systems.h"

#include "attribute/names.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

static uint32_t add_system(phi_systems *systems, const char *name, enum phi_origin origin)
{
    uint32_t number = phi_strings_intern(&systems->names, name);
    if (number == systems->list.count)
        *PHI_PUSH(&systems->list) =
            (phi_system){systems->names.texts.items[number], .origin = origin};
    return number;
}

static int find_declared(const phi_systems *systems, const char *name)
{
    const phi_budget *budget = phi_config_find(systems->config, PHI_BUDGET_SYSTEM, name);
    uint32_t number;
    return budget && phi_strings_find(&systems->names, budget->name, &number) ? (int)number : -1;
}

/* In any letter case. The trace may have gained tags since the last call. */
static bool is_tag(phi_systems *systems, const char *name)
{
    const phi_trace *trace = systems->trace;
    while (systems->tags_seen + 1 < trace->tags.count) {
        PHI_AUTO char *tag = phi_text_lower(phi_strdup(trace->tags.items[++systems->tags_seen]));
        phi_strings_intern(&systems->lower_tags, tag);
    }
    uint32_t id;
    PHI_AUTO char *lower = phi_text_lower(phi_strdup(name));
    bool is_found = phi_strings_find(&systems->lower_tags, lower, &id);
    return is_found;
}

bool phi_budget_is_tag(const phi_trace *trace, const phi_budget *budget)
{
    for (size_t i = 1; i < trace->tags.count; i++)
        if (phi_budget_has_name(budget, trace->tags.items[i]))
            return true;
    return false;
}

static void remember_rule(phi_system *system, phi_rule rule)
{
    for (size_t i = 0; rule.pattern && i < system->rules.count; i++) {
        const phi_rule *known = &system->rules.items[i];
        if (known->kind == rule.kind && strcmp(known->pattern, rule.pattern) == 0) {
            free(rule.pattern);
            return;
        }
    }
    if (rule.pattern)
        *PHI_PUSH(&system->rules) = rule;
}

/* What the user defined, by rules or by a tag, gets nothing more by a chance of naming. To be
 * freed. */
static char *free_name_for(phi_systems *systems, const char *group)
{
    int declared = find_declared(systems, group);
    const phi_budget *budget = declared >= 0 ? systems->list.items[declared].budget : NULL;
    bool is_of_other_build =
        budget && budget->build_id && !phi_trace_has_build(systems->trace, budget->build_id);
    bool is_taken = is_tag(systems, group) || (budget && budget->rules.count) || is_of_other_build;
    char *name = phi_format("%s%s", group, is_taken ? " (rest)" : "");
    while (is_tag(systems, name))
        phi_append(&name, " (rest)");
    return name;
}

/* Takes over the group, and returns the section that names it, counted from 1; or 0. */
static uint32_t find_old_section(phi_systems *systems, phi_group group)
{
    PHI_AUTO char *name = group.name ? free_name_for(systems, group.name) : NULL;
    free(group.name);
    free(group.rule.pattern);
    return name ? (uint32_t)(find_declared(systems, name) + 1) : 0;
}

/* Takes over the group, and returns its system counted from 1; 0 for no group. */
static uint32_t adopt(phi_systems *systems, phi_group group)
{
    if (!group.name)
        return 0;
    PHI_AUTO char *name = free_name_for(systems, group.name);
    free(group.name);
    /* Such a config's sections stand for the old groups alone. */
    while (systems->config->guesses == PHI_GUESSES_NO && find_declared(systems, name) >= 0)
        phi_append(&name, " (rest)");
    uint32_t number;
    int declared = find_declared(systems, name);
    if (declared >= 0)
        number = (uint32_t)declared;
    else if (systems->listed && !phi_strings_find(systems->listed, name, &number))
        number = add_system(systems, PHI_SMALL_SYSTEMS, PHI_ORIGIN_SMALL);
    else
        number = add_system(systems, name, group.origin);
    phi_system *system = &systems->list.items[number];
    system->is_guessed |= group.is_guessed;
    remember_rule(system, group.rule);
    return number + 1;
}

static bool source_matches(const char *pattern, const char *file)
{
    /* A relative pattern may start at any folder. */
    for (const char *at = file; at && *at; at = strchr(at, '/')) {
        if (phi_text_matches(pattern, at) || (*at == '/' && phi_text_matches(pattern, ++at)))
            return true;
    }
    return false;
}

/* A guessed path is often relative, and the pattern may ask for a slash before it. */
static bool guessed_source_matches(const char *pattern, const phi_call_site *call)
{
    if (!call->matches_guess || !*call->guessed_file)
        return false;
    PHI_AUTO char *path = phi_format("/%s", call->guessed_file + (*call->guessed_file == '/'));
    return source_matches(pattern, path);
}

/* `subject` is a thread's name for a thread rule, and otherwise a call site. */
static bool rule_matches(const phi_rule *rule, const void *subject)
{
    const phi_call_site *call = subject;
    switch (rule->kind) {
    case PHI_RULE_FUNCTION:
        return call->guess_kind == PHI_GUESS_FILE ? phi_text_matches(rule->pattern, call->qualified)
                                                  : phi_call_site_matches(call, rule->pattern);
    case PHI_RULE_SOURCE:
        return source_matches(rule->pattern, call->file) ||
               guessed_source_matches(rule->pattern, call);
    case PHI_RULE_MODULE:
        return phi_module_matches(call->module, rule->pattern);
    default:
        /* The kernel keeps 15 bytes of a name, and the user may have written all of it. */
        return phi_text_matches(rule->pattern, subject) ||
               (strlen(subject) == 15 && phi_text_starts(rule->pattern, subject));
    }
}

static uint32_t match_rules(const phi_systems *systems, enum phi_rule_kind kind,
                            const void *subject)
{
    for (size_t i = 0; i < systems->with_rules.count; i++) {
        uint32_t number = systems->with_rules.items[i];
        const phi_budget *budget = systems->list.items[number].budget;
        for (size_t j = 0; j < budget->rules.count; j++)
            if (budget->rules.items[j].kind == kind &&
                rule_matches(&budget->rules.items[j], subject))
                return number + 1;
    }
    return 0;
}

PHI_INLINE phi_claim *claim_at(phi_claims *claims, uint32_t index) { return PHI_AT(claims, index); }

static uint32_t rule_of_location(phi_systems *systems, uint32_t location)
{
    phi_claim *claim = claim_at(&systems->locations, location);
    if (claim->judged)
        return claim->by_rule;
    claim->judged = true;
    size_t count;
    const phi_call_site *calls = phi_callstacks_at(systems->callstacks, location, &count);
    for (size_t i = 0; i < count && !claim->by_rule; i++)
        for (int kind = 0; kind < PHI_RULE_THREAD && !claim->by_rule && !calls[i].skipped; kind++)
            claim->by_rule = match_rules(systems, kind, &calls[i]);
    return claim->by_rule;
}

bool phi_systems_rules_apply(phi_systems *systems, uint32_t number)
{
    const phi_trace *trace = systems->trace;
    for (uint32_t i = 0; i < trace->locations.count; i++)
        if (rule_of_location(systems, i) == number + 1)
            return true;
    for (size_t i = 1; i < trace->threads.count; i++)
        if (match_rules(systems, PHI_RULE_THREAD, trace->threads.items[i].name) == number + 1)
            return true;
    return false;
}

static void judge_stack(phi_systems *systems, uint32_t stack, phi_claim *claim)
{
    const phi_stack *stacks = systems->trace->stacks.items;
    for (; systems->with_rules.count && stack >= PHI_STACK_ROOTS && !claim->by_rule;
         stack = stacks[stack].parent)
        claim->by_rule = rule_of_location(systems, stacks[stack].location);
    claim->judged = true;
}

static void group_stack(phi_systems *systems, uint32_t stack, phi_claim *claim)
{
    const phi_call_site *call = phi_group_choose_call_site(systems->callstacks, stack);
    uint64_t *known =
        phi_map_put(&systems->call_site_groups, phi_group_key(&systems->grouper, call));
    if (!*known) {
        phi_group group = phi_group_of_call_site(&systems->grouper, call);
        bool is_vague = group.origin >= PHI_ORIGIN_FUNCTION;
        *known = (uint64_t)adopt(systems, group) << 1 | is_vague;
    }
    claim->by_group = (uint32_t)(*known >> 1);
    phi_system *system = &systems->list.items[claim->by_group - 1];
    if (call && !call->named && system->origin == PHI_ORIGIN_FUNCTION && !call->guess_kind)
        system->address_of = call->module->build_id;
    claim->yields_to_thread = *known & 1;
    claim->grouped = true;
    if (!systems->old.callstacks)
        return;

    call = phi_old_groups_choose(&systems->old, stack);
    known = phi_map_put(&systems->old_call_site_groups, (uintptr_t)call);
    if (!*known) {
        phi_group group = phi_old_group_of(&systems->old, call);
        bool is_vague = group.origin >= PHI_ORIGIN_FUNCTION;
        *known = (find_old_section(systems, group) + 1ull) << 1 | is_vague;
    }
    claim->by_old_group = (uint32_t)(*known >> 1) - 1;
    claim->old_yields_to_thread = *known & 1;
}

static uint32_t system_of_tag(phi_systems *systems, uint16_t tag)
{
    phi_claim *claim = claim_at(&systems->tags, tag);
    if (!claim->by_rule) {
        const char *name = systems->trace->tags.items[tag];
        int declared = find_declared(systems, name);
        claim->by_rule =
            1 + (declared >= 0 ? (uint32_t)declared : add_system(systems, name, PHI_ORIGIN_TAG));
    }
    return claim->by_rule - 1;
}

uint32_t phi_systems_of(phi_systems *systems, const phi_block *block)
{
    const phi_trace *trace = systems->trace;
    if (block->tag)
        return system_of_tag(systems, block->tag);
    phi_claim *stack = claim_at(&systems->stacks, block->stack);
    phi_claim *thread = claim_at(&systems->threads, block->thread);
    if (!stack->judged)
        judge_stack(systems, block->stack, stack);
    if (!thread->judged) {
        const phi_thread *entry = &trace->threads.items[block->thread];
        thread->by_rule = match_rules(systems, PHI_RULE_THREAD, entry->name);
        thread->by_group = adopt(systems, phi_group_of_thread(&systems->grouper, entry));
        if (systems->old.callstacks)
            thread->by_old_group =
                find_old_section(systems, phi_group_of_thread(&systems->grouper, entry));
        thread->judged = true;
    }
    if (stack->by_rule || thread->by_rule)
        return (stack->by_rule ? stack->by_rule : thread->by_rule) - 1;
    if (!stack->grouped)
        group_stack(systems, block->stack, stack);
    uint32_t system = (stack->yields_to_thread && thread->by_group ? thread : stack)->by_group - 1;
    uint32_t old = (stack->old_yields_to_thread && thread->by_group ? thread : stack)->by_old_group;
    return old && !systems->list.items[system].budget ? old - 1 : system;
}

void phi_systems_init(phi_systems *systems, const phi_trace *trace, uint32_t process,
                      const phi_config *config, phi_callstacks *callstacks)
{
    *systems = (phi_systems){.trace = trace, .config = config, .callstacks = callstacks};
    phi_grouper_init(&systems->grouper, trace, process, config);
    for (size_t i = 0; i < config->budgets.count; i++) {
        const phi_budget *budget = &config->budgets.items[i];
        if (budget->kind != PHI_BUDGET_SYSTEM)
            continue;
        uint32_t number = add_system(systems, budget->name, PHI_ORIGIN_CONFIG);
        systems->list.items[number].budget = budget;
        if (budget->build_id && !phi_trace_has_build(trace, budget->build_id))
            continue;
        if (budget->rules.count)
            *PHI_PUSH(&systems->with_rules) = number;
        else if (config->guesses != PHI_GUESSES_YES && !systems->old.callstacks &&
                 !phi_budget_is_tag(trace, budget))
            phi_old_groups_init(&systems->old, trace, process, config);
    }
}

void phi_systems_fini(phi_systems *systems)
{
    for (size_t i = 0; i < systems->list.count; i++)
        phi_rules_fini(&systems->list.items[i].rules);
    free(systems->list.items);
    free(systems->stacks.items);
    free(systems->locations.items);
    free(systems->threads.items);
    free(systems->tags.items);
    free(systems->with_rules.items);
    phi_strings_fini(&systems->lower_tags);
    phi_map_fini(&systems->call_site_groups);
    phi_map_fini(&systems->old_call_site_groups);
    phi_old_groups_fini(&systems->old);
    phi_grouper_fini(&systems->grouper);
    phi_strings_fini(&systems->names);
}
