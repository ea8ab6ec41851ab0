#include "analysis/spikes.h"

#include <stdlib.h>
#include <string.h>

static int compare_calls(const void *left, const void *right)
{
    const phi_timed_call *a = left, *b = right;
    return phi_descending(a->duration_ns, b->duration_ns) ?: phi_descending(b->time_ns, a->time_ns);
}

static void trim(phi_spikes *spikes)
{
    if (!spikes->slowest.count)
        return;
    qsort(spikes->slowest.items, spikes->slowest.count, sizeof(phi_timed_call), compare_calls);
    if (spikes->slowest.count >= spikes->kept) {
        spikes->slowest.count = spikes->kept;
        spikes->threshold_ns = spikes->slowest.items[spikes->kept - 1].duration_ns;
    }
}

static size_t bucket_of(uint64_t ns)
{
    unsigned shift = 59 - (unsigned)__builtin_clzll(ns | 16);
    return 16 * (size_t)shift + (ns >> shift);
}

PHI_INLINE void feed(void *self, const phi_event *event)
{
    phi_spikes *spikes = self;
    uint64_t ns = event->duration_ns;
    if (event->kind > PHI_EVENT_CALL || !ns)
        return;
    phi_latency *latency = &spikes->by_call[event->call];
    phi_bucket *bucket = &latency->buckets[bucket_of(ns)];
    latency->count++;
    latency->total_ns += ns;
    bucket->count++;
    bucket->longest_ns = PHI_MAX(bucket->longest_ns, ns);

    if (PHI_UNLIKELY(ns > spikes->threshold_ns)) {
        *PHI_PUSH(&spikes->slowest) = phi_timed_call_of(event);
        if (spikes->slowest.count / 2 > spikes->kept)
            trim(spikes);
    }
}

static void feed_calls(void *self, phi_calls calls)
{
    for (size_t i = 0; i < calls.count; i++)
        feed(self, phi_calls_at(calls, i));
}

static void begin(void *self)
{
    phi_spikes *spikes = self;
    memset(spikes->by_call, 0, PHI_CALLS * sizeof *spikes->by_call);
    spikes->slowest.count = spikes->threshold_ns = 0;
}

static void finish(void *self)
{
    phi_spikes *spikes = self;
    trim(spikes);
    phi_latency *all = &spikes->by_call[PHI_CALLS];
    for (const phi_latency *one = spikes->by_call; one < all; one++) {
        all->count += one->count;
        all->total_ns += one->total_ns;
        for (size_t i = 0; i < PHI_LATENCY_BUCKETS; i++) {
            all->buckets[i].count += one->buckets[i].count;
            all->buckets[i].longest_ns =
                PHI_MAX(all->buckets[i].longest_ns, one->buckets[i].longest_ns);
        }
    }
}

static void release(void *self)
{
    phi_spikes *spikes = self;
    free(spikes->slowest.items);
    free(spikes->by_call);
}

void phi_spikes_init(phi_spikes *spikes, phi_query *query, size_t kept)
{
    *spikes = (phi_spikes){.by_call = phi_zalloc(PHI_CALLS + 1, sizeof(phi_latency)),
                           .kept = PHI_MAX(kept, 1)};
    phi_query_add(query, (phi_consumer){spikes, .sums_before = PHI_SUMS_ANY, .feed = feed,
                                        .feed_calls = feed_calls, .begin = begin, .finish = finish,
                                        .release = release});
}

uint64_t phi_latency_percentile(const phi_latency *latency, uint64_t millionths)
{
    uint64_t wanted = (uint64_t)(((__uint128_t)latency->count * millionths + 999999) / 1000000);
    uint64_t seen = 0;
    for (size_t i = 0; i < PHI_LATENCY_BUCKETS; i++) {
        seen += latency->buckets[i].count;
        if (seen && seen >= wanted)
            return latency->buckets[i].longest_ns;
    }
    return 0;
}

static void rank_by_collections(phi_spikes_result *all)
{
    size_t rows = all->timeline.rows.count;
    for (size_t i = 0; rows && i < PHI_MIN(all->collections.frames.count, all->spikes.kept); i++) {
        uint32_t position = all->collections.longest[i].frame - all->timeline.rows.items[0].frame;
        if (position < rows)
            all->worst[all->worst_count++] = position;
    }
}

bool phi_spikes_blames_collector(const phi_spikes_result *all, const phi_frame_row *row)
{
    return phi_frame_causes_of(&all->usual, row).cause >= PHI_CAUSE_OTHER && !row->paused_ns &&
           phi_explains_frame(&all->usual, row, phi_collections_ns(&all->collections, row->frame));
}

phi_spikes_result *phi_query_spikes(const phi_scope *scope, size_t kept)
{
    phi_spikes_result *all = phi_query_new(scope, sizeof *all);
    phi_spikes_init(&all->spikes, &all->query, kept);
    phi_timeline_init(&all->timeline, &all->query);
    if (phi_heap_is_malloc(&scope->heap) || scope->heap.kind == &phi_script_kind)
        phi_collections_init(&all->collections, &all->query);
    phi_query_run(&all->query);
    all->worst =
        phi_query_own(&all->query, phi_timeline_rank(&all->timeline, phi_row_allocator_ns));
    all->worst_count = phi_scope_is_timed(scope) ? PHI_MIN(all->timeline.rows.count, kept) : 0;
    if (scope->heap.kind == &phi_script_kind)
        rank_by_collections(all);

    all->usual = phi_usual_frame_of(&all->timeline);
    all->slow = phi_query_own(&all->query, phi_timeline_rank(&all->timeline, phi_row_duration));
    for (size_t i = 0; i < all->timeline.rows.count; i++) {
        const phi_frame_row *row = &all->timeline.rows.items[all->slow[i]];
        if (!phi_frame_is_slow(&all->usual, row))
            continue;
        all->slow[all->slow_count++] = all->slow[i];
        all->slow_by_cause[phi_frame_causes_of(&all->usual, row).cause]++;
    }
    return all;
}
