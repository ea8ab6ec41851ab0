/* Sizes the allocator of each item. */
#include "analysis/advice/advice.h"

#include <stdlib.h>

enum { ARENA_ALIGN = 16 }; /* PH_DEFAULT_ALIGN */

typedef struct {
    phi_demand *demand;
    uint8_t align_log2; /* the strictest, which stands in for that of a weighted block */
    uint64_t live_blocks;
    uint32_t frame; /* of which the rest speaks */
    uint64_t bytes;
    uint32_t threads, allocating_threads;
    uint32_t last_thread, last_allocating_thread;
} gauge;

typedef struct {
    const phi_scope *scope;
    phi_steady steady;
    bool has_begun;
    gauge *gauges;
    size_t count;
    gauge **gauge_of; /* by stack */
    phi_map seen;     /* gauge, thread and kind of call, to the last frame with such a call */
} meter;

static bool is_new_in_frame(meter *all, const gauge *item, uint32_t thread, bool allocates)
{
    uint64_t key = (uint64_t)(item - all->gauges) << 33 | (uint64_t)allocates << 32 |
                   all->scope->trace->threads.items[thread].first;
    uint64_t *frame = phi_map_put(&all->seen, key);
    bool is_new = *frame != item->frame;
    *frame = item->frame;
    return is_new;
}

static void note_peak(const meter *all, const gauge *item, uint32_t frame)
{
    phi_demand *demand = item->demand;
    if (item->live_blocks > demand->peak_blocks) {
        demand->peak_blocks = item->live_blocks;
        demand->peak_frame = frame;
    }
    if (frame <= (all->steady.first + all->steady.last) / 2)
        demand->early_peak_blocks = demand->peak_blocks;
}

static void note_alloc(meter *all, gauge *item, const phi_event *event)
{
    phi_demand *demand = item->demand;
    bool is_steady = event->frame >= all->steady.first && event->frame <= all->steady.last;
    demand->active_frames += is_steady && !item->bytes;

    /* A stricter alignment may waste up to its own size. */
    const phi_block *block = &event->block;
    uint8_t align_log2 = phi_block_is_weighted(block) ? item->align_log2 : block->align_log2;
    uint64_t align = (uint64_t)1 << PHI_MIN(align_log2, 40);
    uint64_t size = PHI_MAX(phi_block_own_size(block), 1);
    item->bytes += phi_block_count(block) * ((size + ARENA_ALIGN - 1) / ARENA_ALIGN * ARENA_ALIGN +
                                             phi_excess(align, ARENA_ALIGN));
    if (item->bytes > demand->frame_bytes) {
        demand->frame_bytes = item->bytes;
        demand->fullest_frame = event->frame;
    }
    if (is_steady)
        demand->steady_frame_bytes = PHI_MAX(demand->steady_frame_bytes, item->bytes);
    note_peak(all, item, event->frame);

    if (event->thread != item->last_allocating_thread)
        item->allocating_threads += is_new_in_frame(all, item, event->thread, true);
    item->last_allocating_thread = event->thread;
    demand->allocating_threads = PHI_MAX(demand->allocating_threads, item->allocating_threads);
}

static void note_call(meter *all, gauge *item, const phi_event *event)
{
    if (item->frame != event->frame)
        *item = (gauge){.demand = item->demand,
                        .align_log2 = item->align_log2,
                        .live_blocks = item->live_blocks,
                        .frame = event->frame};
    if (event->thread != item->last_thread)
        item->threads += is_new_in_frame(all, item, event->thread, false);
    item->last_thread = event->thread;
    item->demand->threads = PHI_MAX(item->demand->threads, item->threads);
    if (event->kind == PHI_EVENT_ALLOC)
        note_alloc(all, item, event);
}

PHI_INLINE void feed(void *self, const phi_event *event)
{
    meter *all = self;
    if (event->kind == PHI_EVENT_FRAME && event->frame == all->steady.last)
        for (size_t i = 0; i < all->count; i++)
            all->gauges[i].demand->final_blocks = all->gauges[i].live_blocks;
    if (event->kind > PHI_EVENT_FREE && event->kind != PHI_EVENT_INHERIT)
        return;
    gauge *item = all->gauge_of[event->block.stack];
    if (!item)
        return;
    uint64_t count = phi_block_count(&event->block);
    item->live_blocks += event->kind == PHI_EVENT_FREE ? -count : count;
    if (all->has_begun && event->kind != PHI_EVENT_INHERIT)
        note_call(all, item, event);
}

static void feed_calls(void *self, phi_calls calls)
{
    for (size_t i = 0; i < calls.count; i++)
        feed(self, phi_calls_at(calls, i));
}

static void begin(void *self)
{
    meter *all = self;
    all->has_begun = true;
    for (size_t i = 0; i < all->count; i++)
        note_peak(all, &all->gauges[i], all->scope->from.frame);
}

static void release(void *self)
{
    meter *all = self;
    phi_map_fini(&all->seen);
    free(all->gauges);
    free(all->gauge_of);
    free(all);
}

void phi_advice_measure(phi_query *query, phi_advice_items *items)
{
    const phi_scope *scope = query->scope;
    meter *all = phi_zalloc(1, sizeof *all);
    *all = (meter){.scope = scope,
                   .steady = phi_scope_steady(scope),
                   .gauges = phi_zalloc(items->count + 1, sizeof(gauge)),
                   .gauge_of = phi_zalloc(scope->trace->stacks.count, sizeof(gauge *))};
    for (size_t i = 0; i < items->count; i++) {
        phi_advice_item *item = &items->items[i];
        if (item->kind > PHI_ADVICE_POOL)
            continue;
        for (size_t j = 0; j < item->stacks.count; j++)
            all->gauge_of[item->stacks.items[j]] = &all->gauges[all->count];
        all->gauges[all->count++] = (gauge){&item->demand, .align_log2 = item->usage.align_log2};
    }
    if (!all->count)
        return release(all);
    phi_query_add(query, (phi_consumer){all, .feed = feed, .feed_calls = feed_calls, .begin = begin,
                                        .release = release});
}
