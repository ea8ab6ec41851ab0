#include "analysis/panorama/histograms.h"

#include <stdlib.h>

PHI_INLINE unsigned bit_length(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

PHI_INLINE phi_site *site_of(phi_histograms *histograms, const phi_block *block)
{
    uint32_t *position = PHI_AT(&histograms->site_of_stack, block->stack);
    if (PHI_UNLIKELY(!*position)) {
        uint32_t category = phi_breakdown_classify(histograms->breakdown, block);
        *PHI_PUSH(&histograms->frame_local) =
            (phi_site){.stack = block->stack, .category = category};
        *position = (uint32_t)histograms->frame_local.count;
    }
    return &histograms->frame_local.items[*position - 1];
}

PHI_INLINE void feed(void *self, const phi_event *event)
{
    phi_histograms *histograms = self;
    const phi_block *block = &event->block;
    phi_amount one = phi_block_amount(block);
    if (event->kind == PHI_EVENT_ALLOC && histograms->begun) {
        histograms->first_id = PHI_MIN(histograms->first_id, block->id);
        phi_amount_add(&histograms->sizes[bit_length(phi_excess(phi_block_own_size(block), 1))],
                       one);
    } else if (event->kind == PHI_EVENT_INHERIT && event->replaced) {
        histograms->never_freed.blocks +=
            block->id >= histograms->first_id && !phi_is_transfer(event);
    } else if (event->kind == PHI_EVENT_FREE && block->id >= histograms->first_id) {
        phi_amount_add(&histograms->lifetimes[bit_length(event->frame - block->frame)], one);
        if (event->frame == block->frame && histograms->breakdown->stats.is_steady) {
            phi_site *site = site_of(histograms, block);
            phi_amount_add(&site->amount, one);
            if (phi_block_is_weighted(block))
                site->variance += phi_block_variance(block);
        }
    }
}

static void feed_calls(void *self, phi_calls calls)
{
    for (size_t i = 0; i < calls.count; i++)
        feed(self, phi_calls_at(calls, i));
}

static void begin(void *self) { ((phi_histograms *)self)->begun = true; }

static void finish(void *self)
{
    phi_histograms *histograms = self;
    for (size_t i = 0; i < PHI_CLASSES; i++) {
        histograms->never_freed.bytes +=
            histograms->sizes[i].bytes - histograms->lifetimes[i].bytes;
        histograms->never_freed.blocks +=
            histograms->sizes[i].blocks - histograms->lifetimes[i].blocks;
    }
    phi_sites_rank(&histograms->frame_local, PHI_BY_BLOCKS);
}

static void release(void *self)
{
    phi_histograms *histograms = self;
    free(histograms->frame_local.items);
    free(histograms->site_of_stack.items);
}

void phi_histograms_init(phi_histograms *histograms, phi_query *query, phi_breakdown *breakdown)
{
    *histograms = (phi_histograms){.breakdown = breakdown, .first_id = UINT64_MAX};
    phi_query_add(query, (phi_consumer){histograms, .feed = feed, .feed_calls = feed_calls,
                                        .begin = begin, .finish = finish, .release = release});
}
