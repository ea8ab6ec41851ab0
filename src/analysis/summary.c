#include "analysis/summary.h"

/* RSS varies by some pages, and by the files that are read. */
enum { MAPPED_GROWTH_MIN = 1 << 20, RSS_GROWTH_MIN = 8 << 20 };

static phi_steady_growth find_growth(const phi_timeline *timeline)
{
    phi_steady steady = phi_scope_steady(timeline->scope);
    const phi_frame_row *before = NULL, *last = NULL;
    for (size_t i = 0; i < timeline->rows.count; i++) {
        const phi_frame_row *row = &timeline->rows.items[i];
        before = !before || row->frame < steady.first ? row : before;
        last = row->frame <= steady.last ? row : last;
    }
    if (!last)
        return (phi_steady_growth){0};

    /* The last sample may be of a peak that passed before the last frame. */
    uint64_t rss_bytes = PHI_MIN(last->end_rss_bytes, timeline->shutdown.rss_bytes ?: UINT64_MAX);
    phi_steady_growth growth = {phi_excess(last->live.bytes, before->live.bytes),
                                phi_excess(last->mapped_bytes, before->mapped_bytes),
                                .rss_bytes =
                                    phi_excess(rss_bytes, before->end_rss_bytes ?: UINT64_MAX)};
    growth.malloc_error_bytes = phi_error_bytes(timeline->sample_bytes, timeline->variances.grown);
    uint64_t most_malloc_bytes = growth.malloc_bytes + growth.malloc_error_bytes;
    uint64_t heaps_bytes = most_malloc_bytes + growth.mapped_bytes;
    growth.is_mostly_unexplained =
        growth.rss_bytes > 2 * heaps_bytes && growth.rss_bytes >= RSS_GROWTH_MIN;
    growth.is_mostly_mapped = !growth.is_mostly_unexplained &&
                              growth.mapped_bytes > most_malloc_bytes &&
                              growth.mapped_bytes >= MAPPED_GROWTH_MIN;
    return growth;
}

static void add_malloc_row(phi_summary *all)
{
    phi_scope scope = *all->query.scope;
    phi_query *own = NULL;
    phi_timeline timeline = all->timeline;
    if (!phi_heap_is_malloc(&scope.heap)) {
        scope.heap = PHI_MALLOC_HEAP;
        own = phi_query_new(&scope, sizeof *own);
        phi_timeline_init(&timeline, own);
        phi_query_run(own);
    }
    all->growth = find_growth(&timeline);
    const phi_frame_row *total = &timeline.total;
    *PHI_PUSH(&all->heaps) =
        (phi_heap_row){scope.heap.kind,
                       scope.heap.name,
                       total->peak_bytes,
                       total->live.bytes,
                       total->flow.allocated.blocks,
                       total->frame,
                       phi_errors_of(&timeline.variances, timeline.sample_bytes)};
    phi_query_free(own);
}

static void add_rows(phi_summary *all, const phi_heap_stats *heaps)
{
    size_t count;
    PHI_AUTO uint32_t *ranked = phi_stats_rank(&heaps->stats, PHI_BY_BYTES, &count);
    for (size_t i = 0; i < count; i++) {
        const phi_category *heap = phi_stats_category(&heaps->stats, ranked[i]);
        if (!heaps->list.items[ranked[i]].is_hidden)
            *PHI_PUSH(&all->heaps) = (phi_heap_row){heaps->kind,
                                                    heap->name,
                                                    heap->peak.bytes,
                                                    heap->live.bytes,
                                                    heap->flow.allocated.blocks,
                                                    heap->peak_frame,
                                                    phi_stats_errors(&heaps->stats, heap)};
    }
}

static void find_opaque_block(phi_summary *all)
{
    for (size_t i = 0; i < all->heaps.count; i++)
        if (all->heaps.items[i].allocations && (all->heaps.items[i].kind == &phi_hooked_kind ||
                                                all->heaps.items[i].kind == &phi_arena_kind))
            return;
    all->opaque =
        phi_opaque_search_result(&all->opaque_search, all->parties.of[PHI_PARTY_GAME].peak_bytes,
                                 phi_stats_category(&all->mappings->stats, PHI_MAPPED)->peak.bytes);
}

phi_summary *phi_query_summary(const phi_scope *scope)
{
    phi_summary *all = phi_query_new(scope, sizeof *all);
    phi_timeline_init(&all->timeline, &all->query);
    phi_party_totals_init(&all->parties, &all->query);
    phi_opaque_search_init(&all->opaque_search, &all->query);
    phi_call_counts_init(&all->call_counts, &all->query);
    for (const phi_heap_kind *const *kind = phi_tracked_kinds; *kind; kind++) {
        phi_heap_stats *heaps = phi_query_own(&all->query, phi_zalloc(1, sizeof *heaps));
        phi_heap_stats_init(heaps, &all->query, *kind);
        *PHI_PUSH(&all->by_kind) = heaps;
        all->mappings = *kind == &phi_mapped_kind ? heaps : all->mappings;
        all->arenas = *kind == &phi_arena_kind ? heaps : all->arenas;
    }
    phi_query_run(&all->query);
    add_malloc_row(all);
    for (size_t i = 0; i < all->by_kind.count; i++) {
        add_rows(all, all->by_kind.items[i]);
        if (all->by_kind.items[i]->kind == &phi_gpu_kind)
            all->gpu = phi_gpu_memory_at_peak(&all->query, all->by_kind.items[i]);
    }
    find_opaque_block(all);
    phi_query_own(&all->query, all->by_kind.items);
    phi_query_own(&all->query, all->heaps.items);
    return all;
}
