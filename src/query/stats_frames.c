/* Opens and closes the frames of the stats, and the windows in which growth is judged. */
#include "query/stats.h"

#include <string.h>

static bool is_counted(const phi_stats *stats)
{
    return !stats->counted || (stats->frame <= stats->frames && stats->counted[stats->frame]);
}

static void open_frame(phi_stats *stats)
{
    stats->total.now.peak_bytes = stats->total.live.bytes;
    bool was_counted = stats->is_counted;
    stats->is_counted = is_counted(stats);
    phi_category *category;
    for (size_t i = 0; stats->is_counted && !was_counted && (category = phi_stats_each(stats, i));
         i++) {
        phi_stats_note_peak(stats, category, 0);
        phi_variances_note_peak(&category->variances, stats->sample_bytes, NULL);
    }
    stats->is_steady = stats->begun && stats->is_counted && stats->frame >= stats->steady.first &&
                       stats->frame <= stats->steady.last;
    if (!stats->is_steady || stats->has_settled)
        return;
    stats->has_settled = true;
    for (size_t i = 0; (category = phi_stats_each(stats, i)); i++)
        category->settled_bytes = category->live.bytes;
    for (size_t i = 0; i < stats->sites.count; i++) {
        phi_site_stats *site = &stats->sites.items[i];
        site->settled = site->live;
        site->floor_bytes = site->live.bytes;
    }
}

void phi_stats_begin(phi_stats *stats)
{
    bool starts_counted = is_counted(stats);
    phi_category *category;
    for (size_t i = 0; (category = phi_stats_each(stats, i)); i++) {
        *category = (phi_category){.name = category->name,
                                   .is_declared = category->is_declared,
                                   .has_had_blocks = category->has_had_blocks,
                                   .live = category->live,
                                   .peak = starts_counted ? category->live : (phi_amount){0},
                                   .peak_frame = stats->frame,
                                   .epoch = category->epoch + 1,
                                   .slow_ns = category->slow_ns,
                                   .variances = phi_variances_restart(&category->variances)};
        if (starts_counted)
            phi_variances_note_peak(&category->variances, stats->sample_bytes, NULL);
    }
    for (size_t i = 0; i < stats->site_variances.count; i++)
        stats->site_variances.items[i] =
            (phi_site_variances){.now.live = stats->site_variances.items[i].now.live};
    for (size_t i = 0; i < stats->sites.count; i++) {
        phi_site_stats *site = &stats->sites.items[i];
        *site =
            (phi_site_stats){.live = site->live, .category = site->category, .stack = site->stack};
    }
    stats->touched_sites.count = stats->touched_categories.count = stats->changed_sites.count = 0;
    stats->begun = stats->growth_frames.has_begun = true;
    open_frame(stats);
}

static void close_category(phi_stats *stats, phi_category *category, uint32_t number)
{
    if (stats->hook)
        stats->hook(stats->hook_context, stats, number);
    uint64_t allocations = category->now.flow.allocated.blocks;
    phi_amount_add(&category->flow.allocated, category->now.flow.allocated);
    phi_amount_add(&category->flow.freed, category->now.flow.freed);
    category->allocator_ns += category->now.allocator_ns;
    if (!stats->is_counted && stats->has_settled)
        category->skipped_bytes +=
            category->now.flow.allocated.bytes - category->now.flow.freed.bytes;
    memset(&category->now, 0, sizeof category->now);
    category->variances.now.allocated = category->variances.now.freed = 0;

    if (category->peak_frame == stats->frame)
        category->peak_frame_allocated.count = category->peak_frame_freed.count = 0;
    if (!stats->is_steady)
        return;
    category->steady_allocations += allocations;
    if (allocations > category->busiest_allocations) {
        category->busiest_allocations = allocations;
        category->busiest_frame = stats->frame;
        category->busiest_sites.count = 0;
    }
}

const phi_site_variances *phi_stats_site_variances(const phi_stats *stats,
                                                   const phi_site_stats *site)
{
    static const phi_site_variances none;
    size_t position = (size_t)(site - stats->sites.items);
    return position < stats->site_variances.count ? &stats->site_variances.items[position] : &none;
}

static void note_site(phi_sites *sites, const phi_site_stats *site, phi_amount amount,
                      double variance)
{
    if (amount.blocks)
        *PHI_PUSH(sites) = (phi_site){amount, site->stack, site->category, .variance = variance};
}

static void note_frame(const phi_stats *stats, phi_category *category, const phi_site_stats *site)
{
    const phi_frame_variances *now = &phi_stats_site_variances(stats, site)->now;
    if (stats->lists_peak_frames && category->peak_frame == stats->frame) {
        note_site(&category->peak_frame_allocated, site, site->now.allocated, now->allocated);
        note_site(&category->peak_frame_freed, site, site->now.freed, now->freed);
    }
    if (category->busiest_frame == stats->frame)
        note_site(&category->busiest_sites, site, site->now.allocated, now->allocated);
}

static void close_site(phi_stats *stats, phi_site_stats *site)
{
    note_frame(stats, &stats->categories.items[site->category], site);
    note_frame(stats, &stats->total, site);
    phi_amount_add(&site->allocated, site->now.allocated);
    if (stats->is_steady) {
        phi_amount_add(&site->steady, site->now.allocated);
        site->steady_frames += site->now.allocated.blocks > 0;
        site->floor_bytes = PHI_MIN(site->floor_bytes, site->live.bytes);
    } else if (!stats->is_counted && stats->has_settled) {
        site->skipped.bytes += site->now.allocated.bytes - site->now.freed.bytes;
        site->skipped.blocks += site->now.allocated.blocks - site->now.freed.blocks;
    }
    site->now = (phi_flow){0};
    site->touched = false;
}

/* What would be live if the uncounted frames had changed nothing. */
static uint64_t without(uint64_t live, uint64_t skipped)
{
    return (int64_t)skipped < 0 ? live - skipped : phi_excess(live, skipped);
}

static void close_site_window(phi_site_stats *site, unsigned window)
{
    if (window) {
        site->rises |= (uint8_t)((site->floor_bytes > site->last_floor_bytes) << window);
        site->fell |= site->floor_bytes < site->last_floor_bytes;
    }
    site->last_floor_bytes = site->floor_bytes;
    site->floor_bytes = site->live.bytes;
    site->final = (phi_amount){without(site->live.bytes, site->skipped.bytes),
                               without(site->live.blocks, site->skipped.blocks)};
}

/* After the first window, only a site that changed in this one or the last can differ. */
static void close_window(phi_stats *stats)
{
    for (size_t i = 0; !stats->window && i < stats->sites.count; i++)
        if (!stats->sites.items[i].windows_due)
            close_site_window(&stats->sites.items[i], 0);
    size_t kept = 0;
    for (size_t i = 0; i < stats->changed_sites.count; i++) {
        phi_site_stats *site = &stats->sites.items[stats->changed_sites.items[i]];
        close_site_window(site, stats->window);
        if (--site->windows_due)
            stats->changed_sites.items[kept++] = stats->changed_sites.items[i];
    }
    stats->changed_sites.count = kept;

    phi_category *category;
    for (size_t i = 0; (category = phi_stats_each(stats, i)); i++)
        category->final_bytes = without(category->live.bytes, category->skipped_bytes);
    stats->window++;
}

static void close_frame(phi_stats *stats)
{
    for (size_t i = 0; i < stats->touched_categories.count; i++) {
        uint32_t number = stats->touched_categories.items[i];
        close_category(stats, &stats->categories.items[number], number);
    }
    close_category(stats, &stats->total, PHI_TOTAL);
    for (size_t i = 0; i < stats->touched_sites.count; i++)
        close_site(stats, &stats->sites.items[stats->touched_sites.items[i]]);
    stats->touched_sites.count = stats->touched_categories.count = 0;
    stats->rounds++;

    if (!stats->is_steady)
        return;
    uint64_t done = stats->frame - stats->steady.first + 1;
    while (stats->window <
           done * PHI_GROWTH_WINDOWS / (stats->steady.last - stats->steady.first + 1ull))
        close_window(stats);
}

void phi_stats_end_frame(phi_stats *stats)
{
    if (stats->begun)
        close_frame(stats);
    stats->frame++;
    open_frame(stats);
}

void phi_stats_finish(phi_stats *stats)
{
    /* What is left is shutdown, or the part of a frame before a mark. */
    bool was_changed = stats->touched_sites.count || stats->total.now.allocator_ns;
    if (was_changed)
        close_frame(stats);
    if (stats->has_settled && stats->window < PHI_GROWTH_WINDOWS)
        close_window(stats);

    phi_category *category;
    for (size_t i = 0; (category = phi_stats_each(stats, i)); i++) {
        phi_sites_rank(&category->peak_frame_allocated, PHI_BY_BYTES);
        phi_sites_rank(&category->peak_frame_freed, PHI_BY_BYTES);
        phi_sites_rank(&category->busiest_sites, PHI_BY_BLOCKS);
    }
}
