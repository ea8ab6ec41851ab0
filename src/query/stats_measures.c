/* Reads the stats: what each site held or did, and the rankings. */
#include "query/stats.h"

#include <stdlib.h>
#include <string.h>

/* A site keeps growing if its floor never falls from one window of the steady frames to the next,
 * and rises several times, late in the run too. Floors, so that a sawtooth never qualifies. */
enum { RISES_NEEDED = 3 };

static phi_amount recall(const phi_snapshot *snapshot, const phi_category *category,
                         phi_amount live)
{
    return snapshot->epoch == category->epoch ? snapshot->held : live;
}

static phi_amount grown(const phi_site_stats *site, phi_amount later)
{
    uint64_t bytes = phi_excess(later.bytes, site->settled.bytes);
    return (phi_amount){bytes, bytes ? phi_excess(later.blocks, site->settled.blocks) : 0};
}

phi_amount phi_stats_measure(const phi_stats *stats, uint32_t category, const phi_site_stats *site,
                             enum phi_measure measure)
{
    const phi_amount none = {0};
    if (measure == PHI_AT_PEAK && category != PHI_TOTAL)
        return recall(&site->own_peak, &stats->categories.items[category], site->live);
    switch (measure) {
    case PHI_AT_PEAK:
    case PHI_AT_TOTAL_PEAK:
        return recall(&site->total_peak, &stats->total, site->live);
    case PHI_LIVE:
        return site->live;
    case PHI_ALLOCATED:
        return site->allocated;
    case PHI_STEADY:
        return site->steady;
    case PHI_GROWN:
        return grown(site, site->final);
    case PHI_GROWING:
        return !site->fell && __builtin_popcount(site->rises) >= RISES_NEEDED &&
                       site->rises >> PHI_GROWTH_WINDOWS / 2 &&
                       site->final.bytes >= site->last_floor_bytes
                   ? grown(site, site->final)
                   : none;
    case PHI_THIS_FRAME:
        return site->now.allocated;
    case PHI_GROWN_SO_FAR:
        return grown(site, site->live);
    case PHI_EVERY_FRAME:
        return site->steady_frames == phi_steady_count(stats->steady) ? site->steady : none;
    }
    return none;
}

double phi_stats_variance(const phi_stats *stats, uint32_t category, const phi_site_stats *site,
                          enum phi_measure measure)
{
    if (!stats->sample_bytes)
        return 0;
    const phi_site_variances *own = phi_stats_site_variances(stats, site);
    const phi_category *owner =
        phi_stats_category(stats, measure == PHI_AT_PEAK ? category : PHI_TOTAL);
    switch (measure) {
    case PHI_AT_PEAK:
    case PHI_AT_TOTAL_PEAK:
        return phi_site_variance_at_peak(own, owner == &stats->total, &owner->variances,
                                         owner->epoch, stats->sample_bytes);
    case PHI_LIVE:
        return own->now.live;
    case PHI_ALLOCATED:
        return own->allocated;
    case PHI_STEADY:
    case PHI_EVERY_FRAME:
        return own->steady;
    case PHI_THIS_FRAME:
        return own->now.allocated;
    default:
        return own->grown;
    }
}

phi_sites phi_stats_sites(const phi_stats *stats, uint32_t category, enum phi_measure measure,
                          enum phi_order order)
{
    phi_sites sites = {0};
    for (size_t i = 0; i < stats->sites.count; i++) {
        const phi_site_stats *site = &stats->sites.items[i];
        if (category != PHI_TOTAL && site->category != category)
            continue;
        phi_amount amount = phi_stats_measure(stats, category, site, measure);
        if (!amount.bytes && !amount.blocks)
            continue;
        double variance = phi_stats_variance(stats, category, site, measure);
        bool is_growth =
            measure == PHI_GROWN || measure == PHI_GROWING || measure == PHI_GROWN_SO_FAR;
        if (!is_growth || amount.bytes > phi_chance_bytes(variance))
            *PHI_PUSH(&sites) =
                (phi_site){amount, site->stack, site->category, .variance = variance};
    }
    phi_sites_rank(&sites, order);
    return sites;
}

typedef struct {
    const phi_stats *stats;
    enum phi_order order;
} category_order;

static int compare_categories(const void *left, const void *right, void *context)
{
    const category_order *by = context;
    const phi_category *a = phi_stats_category(by->stats, *(const uint32_t *)left);
    const phi_category *b = phi_stats_category(by->stats, *(const uint32_t *)right);
    int result = by->order == PHI_BY_BYTES
                     ? phi_descending(a->peak.bytes, b->peak.bytes)
                     : phi_descending(a->flow.allocated.blocks, b->flow.allocated.blocks);
    return result ? result : strcmp(a->name, b->name);
}

uint32_t *phi_stats_rank(const phi_stats *stats, enum phi_order order, size_t *count)
{
    uint32_t *ranked = phi_zalloc(stats->categories.count + 1, sizeof *ranked);
    *count = 0;
    for (uint32_t i = 0; i < stats->categories.count; i++)
        if (stats->categories.items[i].is_declared ||
            phi_category_is_used(&stats->categories.items[i]))
            ranked[(*count)++] = i;
    qsort_r(ranked, *count, sizeof *ranked, compare_categories, &(category_order){stats, order});
    return ranked;
}
