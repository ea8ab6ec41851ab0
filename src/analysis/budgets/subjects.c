#include "analysis/budgets/subjects.h"

#include "util/text.h"

static phi_subject find(const phi_stats *stats, const phi_budget *budget, const char *name,
                        bool is_heap)
{
    int category = phi_stats_find(stats, name);
    bool is_found = category >= 0 && (!budget->is_exact ||
                                      strcmp(name, stats->categories.items[category].name) == 0);
    return (phi_subject){is_found ? stats : NULL, (uint32_t)category, is_heap};
}

/* As with --heap, the name may begin with the kind, as in `arena:mapped`. */
static phi_subject find_heap(const phi_breakdown *breakdown, const phi_budget *budget)
{
    for (size_t i = 0; i < breakdown->kinds.count; i++) {
        const phi_heap_stats *heaps = breakdown->kinds.items[i];
        size_t length = strlen(heaps->kind->name);
        phi_subject found = find(&heaps->stats, budget, budget->name, true);
        if (!found.stats && strncasecmp(budget->name, heaps->kind->name, length) == 0 &&
            budget->name[length] == ':')
            found = find(&heaps->stats, budget, budget->name + length + 1, true);
        if (found.stats && !heaps->list.items[found.category].is_hidden)
            return found;
    }
    return (phi_subject){0};
}

static bool has_had_blocks(phi_subject subject)
{
    return subject.stats && phi_subject_category(subject)->has_had_blocks;
}

phi_subject phi_section_subject(const phi_breakdown *breakdown, const phi_budget *budget)
{
    if (budget->kind == PHI_BUDGET_TOTAL)
        return phi_breakdown_total(breakdown);
    if (budget->kind == PHI_BUDGET_HEAP)
        return find_heap(breakdown, budget);
    phi_subject arena = find(&breakdown->arenas.stats, budget, budget->name, true);
    if (budget->kind == PHI_BUDGET_ARENA)
        return arena;
    phi_subject system = find(&breakdown->stats, budget, budget->name, false);
    return arena.stats && !has_had_blocks(system) && !budget->rules.count ? arena : system;
}

phi_subject phi_section_mappings(const phi_breakdown *breakdown, const phi_budget *budget)
{
    return budget->kind == PHI_BUDGET_TOTAL
               ? phi_breakdown_total(breakdown->mapped)
               : find(&breakdown->mapped->stats, budget, budget->name, false);
}

bool phi_section_has_matched(const phi_breakdown *breakdown, const phi_budget *budget,
                             phi_subject subject)
{
    return subject.stats &&
           (subject.category == PHI_TOTAL || subject.is_arena || has_had_blocks(subject) ||
            has_had_blocks(phi_section_mappings(breakdown, budget)) ||
            phi_budget_is_tag(breakdown->scope->trace, budget));
}

static char *explain_no_heap(const phi_breakdown *breakdown, const phi_budget *budget,
                             const char *remedy)
{
    if (phi_budget_has_name(budget, "malloc"))
        return phi_strdup("malloc is not read with --heap; leave that option out");
    if (budget->hooks.count)
        return phi_format("was not hooked; give this config to `panoheap record --config`%s",
                          remedy);
    phi_guess guess = {.word = budget->name};
    phi_guess_offer(&guess, "malloc");
    for (size_t i = 0; i < breakdown->kinds.count; i++) {
        const phi_heap_stats *heaps = breakdown->kinds.items[i];
        for (size_t j = 0; j < heaps->list.count; j++)
            if (!heaps->list.items[j].is_hidden)
                phi_guess_offer(&guess, heaps->stats.categories.items[j].name);
    }
    return guess.best
               ? phi_format("matched nothing; did you mean '%s'?", guess.best)
               : phi_format("matched nothing; name a heap that `panoheap summary` lists%s", remedy);
}

char *phi_section_explain_no_match(const phi_breakdown *breakdown, const phi_budget *budget)
{
    const char *remedy = budget->optional ? "" : ", or set optional = yes";
    if (budget->kind == PHI_BUDGET_HEAP)
        return explain_no_heap(breakdown, budget, remedy);
    if (budget->build_id && !phi_trace_has_build(breakdown->scope->trace, budget->build_id))
        return phi_format("is for another build of the game; run `panoheap init` again%s", remedy);
    if (budget->kind == PHI_BUDGET_SYSTEM && breakdown->stats.sample_bytes)
        return phi_format("matched no sample, so it is small or has the wrong name or rules; "
                          "compare with `panoheap systems`%s",
                          remedy);
    if (budget->rules.count && breakdown->scope->config->guesses == PHI_GUESSES_NO)
        return phi_format("matched nothing; compare its rules with the names that `panoheap sites` "
                          "shows, and for a guessed one set guesses = yes in [panoheap]%s",
                          remedy);
    if (budget->rules.count)
        return phi_format(
            "matched nothing; compare its rules with the names that `panoheap sites` shows%s",
            remedy);
    const phi_stats *stats =
        budget->kind == PHI_BUDGET_ARENA ? &breakdown->arenas.stats : &breakdown->stats;
    phi_guess guess = {.word = budget->name};
    for (size_t i = 0; i < stats->categories.count; i++)
        if (stats->categories.items[i].has_had_blocks)
            phi_guess_offer(&guess, stats->categories.items[i].name);
    if (guess.best)
        return phi_format("matched nothing; did you mean '%s'?", guess.best);
    if (budget->kind == PHI_BUDGET_ARENA)
        return phi_format("matched nothing; the game made no arena of this name%s", remedy);
    return phi_format("matched nothing; give it a function, source, module or thread rule%s",
                      remedy);
}
