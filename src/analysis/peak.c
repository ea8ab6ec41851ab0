#include "analysis/peak.h"

#include "analysis/timeline.h"

static void sum_systems(phi_peak *all)
{
    const phi_stats *stats = &all->breakdown.stats;
    for (uint32_t i = 0; i < stats->categories.count; i++)
        *PHI_PUSH(&all->by_system) = (phi_site){.stack = i, .category = i};
    for (size_t i = 0; i < stats->sites.count; i++) {
        const phi_site_stats *entry = &stats->sites.items[i];
        phi_amount_add(&all->by_system.items[entry->category].amount,
                       phi_stats_measure(stats, PHI_TOTAL, entry, PHI_AT_PEAK));
        all->by_system.items[entry->category].variance +=
            phi_stats_variance(stats, PHI_TOTAL, entry, PHI_AT_PEAK);
    }
    phi_sites_rank(&all->by_system, PHI_BY_BYTES);
    phi_query_own(&all->query, all->by_system.items);
    all->parties = phi_query_own(&all->query, phi_breakdown_parties(&all->breakdown));
}

/* The index tells in which frame the whole heap peaks, and then only that one's calls are needed.
 */
static void look_up_peak(phi_peak *all)
{
    const phi_scope *scope = all->query.scope;
    if (!phi_scope_is_whole(scope) || scope->typed.system ||
        !phi_replay_has_sums(scope->trace, &scope->replay))
        return;
    phi_query *search = phi_query_new(scope, sizeof *search);
    phi_timeline timeline;
    phi_timeline_init(&timeline, search);
    phi_query_run(search);
    if (timeline.total.frame && timeline.total.frame <= scope->frames)
        phi_breakdown_keep_to_peak(&all->breakdown, &all->query, timeline.total.frame);
    phi_query_free(search);
}

phi_peak *phi_query_peak(const phi_scope *scope)
{
    phi_peak *all = phi_query_new(scope, sizeof *all);
    phi_breakdown_init(&all->breakdown, &all->query);
    all->breakdown.stats.lists_peak_frames = all->breakdown.arenas.stats.lists_peak_frames = true;
    phi_heap_stats_init(&all->mappings, &all->query, &phi_mapped_kind);
    look_up_peak(all);
    phi_query_run(&all->query);
    all->subject = phi_breakdown_filter(&all->breakdown, &all->query);
    if (!all->subject.stats)
        return all;
    all->category = phi_subject_category(all->subject);
    all->held = phi_subject_sites(all->subject, &all->query, PHI_AT_PEAK, PHI_BY_BYTES);
    if (scope->heap.kind == &phi_gpu_kind)
        all->gpu = phi_gpu_memory_of(&all->query, &all->held, all->category->peak_frame);
    phi_subject mapped = {&all->mappings.stats, .category = PHI_MAPPED};
    all->mapped = phi_subject_sites(mapped, &all->query, PHI_AT_PEAK, PHI_BY_BYTES);
    if (!scope->typed.system)
        sum_systems(all);
    return all;
}
