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
    return phi_descending(phi_amount_by(a->amount, order), phi_amount_by(b->amount, order))
               ?: phi_descending(phi_amount_by(a->amount, !order),
                                 phi_amount_by(b->amount, !order));
}

static void rearrange(phi_sites *sites, const phi_site_ref *refs)
{
    PHI_AUTO phi_site *arranged = phi_resize(NULL, sites->count, sizeof *arranged);
    for (size_t i = 0; i < sites->count; i++)
        arranged[i] = *refs[i].site;
    if (sites->count)
        memcpy(sites->items, arranged, sites->count * sizeof *arranged);
}

/* There may be a million sites, which qsort is too slow for. A ref's first word is any key here. */
void phi_sites_sort(phi_sites *sites, enum phi_order order)
{
    PHI_AUTO phi_site_ref *refs = phi_resize(NULL, sites->count, sizeof *refs);
    for (size_t i = 0; i < sites->count; i++)
        refs[i] = (phi_site_ref){~phi_amount_by(sites->items[i].amount, !order), &sites->items[i]};
    phi_sort_stably(refs, sites->count, sizeof *refs);
    for (size_t i = 0; i < sites->count; i++)
        refs[i].stack = ~phi_amount_by(refs[i].site->amount, order);
    phi_sort_stably(refs, sites->count, sizeof *refs);
    rearrange(sites, refs);
}

void phi_sites_rank(phi_sites *sites, enum phi_order order)
{
    PHI_AUTO phi_site_ref *by_stack = phi_sites_by_stack(sites);
    rearrange(sites, by_stack);
    size_t kept = 0;
    for (size_t first = 0, end; first < sites->count; first = end) {
        for (end = first + 1; end < sites->count && by_stack[end].stack == by_stack[first].stack;)
            end++;
        if (end - first > 1)
            qsort_r(&sites->items[first], end - first, sizeof(phi_site), compare_amounts, &order);
        phi_site sum = sites->items[first];
        for (const phi_site *more = &sites->items[first + 1]; more < &sites->items[end]; more++)
            if (more->amount.bytes || more->amount.blocks)
                phi_site_add(&sum, more);
        if (sum.amount.bytes || sum.amount.blocks)
            sites->items[kept++] = sum;
    }
    sites->count = kept;
    phi_sites_sort(sites, order);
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
