#include "analysis/diff.h"
#include <string.h>

static const phi_category absent;

static double share_changed(uint64_t a, uint64_t b, uint64_t error, uint64_t whole)
{
    return (double)phi_excess(phi_excess(a, b) + phi_excess(b, a), error) /
           (double)PHI_MAX(whole, 1);
}

static int compare_pairs(const void *left, const void *right)
{
    const phi_pair *a = left, *b = right;
    if (a->weight != b->weight)
        return a->weight < b->weight ? 1 : -1;
    return phi_descending(a->in[PHI_NEW]->peak.bytes, b->in[PHI_NEW]->peak.bytes)
               ?: strcmp(a->name, b->name);
}

static phi_errors errors_of_change(const phi_stats *old, const phi_stats *new, const phi_pair *pair)
{
    phi_errors a = phi_stats_errors(old, pair->in[PHI_OLD]),
               b = phi_stats_errors(new, pair->in[PHI_NEW]);
    return (phi_errors){phi_error_of_both(a.peak_bytes, b.peak_bytes),
                        phi_error_of_both(a.live_bytes, b.live_bytes),
                        phi_error_of_both(a.allocated_bytes, b.allocated_bytes),
                        phi_error_of_both(a.growth_bytes, b.growth_bytes),
                        phi_error_of_both(a.allocations, b.allocations)};
}

static phi_pairs pair_categories(const phi_stats *old, const phi_stats *new)
{
    const phi_stats *tables[PHI_RUNS] = {old, new};
    phi_pairs list = {0};
    phi_strings names = {0};
    for (int run = 0; run < PHI_RUNS; run++) {
        for (size_t i = 0; i < tables[run]->categories.count; i++) {
            const phi_category *category = &tables[run]->categories.items[i];
            if (!phi_category_is_used(category))
                continue;
            uint32_t at = phi_strings_intern(&names, category->name);
            if (at == list.count)
                *PHI_PUSH(&list) = (phi_pair){category->name, .in = {&absent, &absent}};
            PHI_ASSERT(list.items);
            list.items[at].in[run] = category;
        }
    }
    phi_strings_fini(&names);

    for (size_t i = 0; i < list.count; i++) {
        const phi_category *const *in = list.items[i].in;
        phi_errors errors = list.items[i].errors = errors_of_change(old, new, &list.items[i]);
        list.items[i].weight =
            share_changed(in[PHI_OLD]->peak.bytes, in[PHI_NEW]->peak.bytes, errors.peak_bytes,
                          old->total.peak.bytes) +
            share_changed(in[PHI_OLD]->flow.allocated.blocks, in[PHI_NEW]->flow.allocated.blocks,
                          errors.allocations, old->total.flow.allocated.blocks);
    }
    PHI_SORT(&list, compare_pairs);
    return list;
}

phi_diff *phi_query_diff(const phi_scope *scope)
{
    phi_diff *all = phi_query_new(scope, sizeof *all);
    phi_query *query = &all->query;
    const phi_breakdown *old = all->breakdowns[PHI_OLD] = phi_breakdown_of(scope->baseline, query);
    phi_breakdown *new = all->breakdowns[PHI_NEW] =
        phi_query_own(query, phi_zalloc(1, sizeof *new));
    phi_breakdown_init(new, query);
    phi_query_run(query);

    all->total = (phi_pair){"total", .in = {&old->stats.total, &new->stats.total}};
    all->total.errors = errors_of_change(&old->stats, &new->stats, &all->total);
    all->systems = pair_categories(&old->stats, &new->stats);
    all->arenas = pair_categories(&old->arenas.stats, &new->arenas.stats);
    all->changes = phi_compare_sites(
        (phi_compared[]){{old->scope, phi_breakdown_total(old)}, {scope, phi_breakdown_total(new)}},
        true);
    phi_query_own(query, all->systems.items);
    phi_query_own(query, all->arenas.items);
    phi_query_own(query, all->changes.items);
    return all;
}
