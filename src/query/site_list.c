#include "query/site_list.h"

#include "util/sort.h"

#include <stdlib.h>

void phi_site_add(phi_site *site, const phi_site *more)
{
    if (!site->amount.blocks || more->first_frame < site->first_frame)
        site->first_frame = more->first_frame;
    site->last_frame = PHI_MAX(site->last_frame, more->last_frame);
    phi_amount_add(&site->amount, more->amount);
    site->variance += more->variance;
}

void phi_site_sums_add_block(phi_site_sums *sums, uint32_t category, const phi_block *block)
{
    size_t at = phi_map_number(&sums->positions, (uint64_t)category << 32 | block->stack) - 1;
    if (at == sums->sites.count)
        *PHI_PUSH(&sums->sites) = (phi_site){.stack = block->stack, .category = category};
    phi_site one = phi_site_of_block(block);
    phi_site_add(&sums->sites.items[at], &one);
}

void phi_site_sums_fini(phi_site_sums *sums)
{
    free(sums->sites.items);
    phi_map_fini(&sums->positions);
}

static int compare_amounts(const void *left, const void *right, void *context)
{
    const phi_site *a = left, *b = right;
    enum phi_order order = *(enum phi_order *)context;
    int result =
        phi_descending(phi_amount_by(a->amount, order), phi_amount_by(b->amount, order))
            ?: phi_descending(phi_amount_by(a->amount, !order), phi_amount_by(b->amount, !order));
    return result ?: phi_descending(b->stack, a->stack);
}

static int compare_stacks(const void *left, const void *right, void *context)
{
    const phi_site *a = left, *b = right;
    return a->stack != b->stack ? phi_descending(b->stack, a->stack)
                                : compare_amounts(left, right, context);
}

void phi_sites_rank(phi_sites *sites, enum phi_order order)
{
    if (!sites->count)
        return;
    qsort_r(sites->items, sites->count, sizeof *sites->items, compare_stacks, &order);
    size_t kept = 0;
    for (size_t i = 0; i < sites->count; i++) {
        phi_site site = sites->items[i];
        if (!site.amount.bytes && !site.amount.blocks)
            continue;
        if (kept && sites->items[kept - 1].stack == site.stack)
            phi_site_add(&sites->items[kept - 1], &site);
        else
            sites->items[kept++] = site;
    }
    sites->count = kept;
    qsort_r(sites->items, sites->count, sizeof *sites->items, compare_amounts, &order);
}

phi_amount phi_sites_total(const phi_sites *sites)
{
    phi_amount total = {0};
    for (size_t i = 0; i < sites->count; i++)
        phi_amount_add(&total, sites->items[i].amount);
    return total;
}

double phi_sites_variance(const phi_sites *sites)
{
    double variance = 0;
    for (size_t i = 0; i < sites->count; i++)
        variance += sites->items[i].variance;
    return variance;
}

phi_sites phi_sites_of_category(const phi_sites *sites, uint32_t category, enum phi_order order)
{
    phi_sites part = {0};
    for (size_t i = 0; i < sites->count; i++)
        if (category == PHI_TOTAL || sites->items[i].category == category)
            *PHI_PUSH(&part) = sites->items[i];
    phi_sites_rank(&part, order);
    return part;
}

phi_site_ref *phi_sites_by_stack(const phi_sites *sites)
{
    phi_site_ref *refs = phi_resize(NULL, sites->count + 1, sizeof *refs);
    for (size_t i = 0; i < sites->count; i++)
        refs[i] = (phi_site_ref){sites->items[i].stack, &sites->items[i]};
    phi_sort_stably(refs, sites->count, sizeof *refs);
    return refs;
}
