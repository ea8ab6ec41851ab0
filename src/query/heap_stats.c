#include "query/heap_stats.h"
#include <stdlib.h>

static void count_call(phi_heap_stats *heaps, uint32_t heap, const phi_event *event)
{
    phi_heap_figures *figures = &heaps->list.items[heap];
    if (event->as.call.outcome != PHI_OUTCOME_FAILED) {
        figures->unknown_frees++;
        return;
    }
    if (!figures->failures++)
        figures->first_failure = phi_timed_call_of(event);
    phi_site_sums_add_block(&heaps->refused, heap, &event->block);
}

static void feed_heap(void *self, const phi_heap *heap, const phi_event *event)
{
    phi_heap_stats *heaps = self;
    if (heap->number == heaps->list.count) {
        *PHI_PUSH(&heaps->list) = (phi_heap_figures){.is_hidden = heap->is_hidden};
        phi_stats_open(&heaps->stats, heap->name);
    }
    PHI_ASSERT(heap->number < heaps->stats.categories.count);
    if (heaps->finished)
        return;
    phi_heap_figures *figures = &heaps->list.items[heap->number];
    if (event->kind <= PHI_EVENT_FREE || event->kind == PHI_EVENT_INHERIT) {
        phi_stats_take(&heaps->stats, heap->number, event);
    } else if (event->kind == PHI_EVENT_CAPACITY) {
        heaps->stats.categories.items[heap->number].is_declared = true;
        figures->open_capacity_bytes = heap->capacity_bytes;
        figures->capacity_bytes = PHI_MAX(figures->capacity_bytes, heap->capacity_bytes);
    } else if (heaps->stats.begun && event->kind == PHI_EVENT_CALL) {
        count_call(heaps, heap->number, event);
    } else if (heaps->stats.begun) {
        figures->moves += event->kind == PHI_EVENT_MOVE;
    }
}

static void feed(void *self, const phi_event *event)
{
    if (event->kind == PHI_EVENT_FRAME)
        phi_stats_end_frame(&((phi_heap_stats *)self)->stats);
}

/* malloc has no tracker, so its events are the pass's own. */
static void feed_malloc(void *self, const phi_event *event)
{
    if (event->kind == PHI_EVENT_CALL)
        phi_stats_time(&((phi_heap_stats *)self)->stats, 0, event);
    if (event->kind == PHI_EVENT_CALL && event->as.call.outcome == PHI_OUTCOME_FAILED) {
        phi_event refused = *event;
        refused.block =
            (phi_block){.size = event->as.call.size, .stack = event->stack, .frame = event->frame};
        feed_heap(self, &PHI_MALLOC_HEAP, &refused);
    } else if (event->kind <= PHI_EVENT_FREE || event->kind == PHI_EVENT_INHERIT) {
        feed_heap(self, &PHI_MALLOC_HEAP, event);
    } else {
        feed(self, event);
    }
}

static void begin(void *self)
{
    phi_heap_stats *heaps = self;
    phi_stats_begin(&heaps->stats);
    for (size_t i = 0; i < heaps->list.count; i++)
        heaps->list.items[i].capacity_bytes = heaps->list.items[i].open_capacity_bytes;
}

static void finish(void *self)
{
    phi_heap_stats *heaps = self;
    phi_stats_finish(&heaps->stats);
    heaps->finished = true;
}

static void release(void *self)
{
    phi_heap_stats *heaps = self;
    free(heaps->list.items);
    phi_site_sums_fini(&heaps->refused);
    phi_stats_fini(&heaps->stats);
}

void phi_heap_stats_init(phi_heap_stats *heaps, phi_query *query, const phi_heap_kind *kind)
{
    *heaps = (phi_heap_stats){.kind = kind};
    phi_stats_init(&heaps->stats, query->scope);
    heaps->stats.sample_bytes = phi_kind_sample_bytes(query->scope->trace, kind);
    bool is_malloc = kind == &phi_malloc_kind;
    if (is_malloc)
        feed_heap(heaps, &PHI_MALLOC_HEAP, &(phi_event){.kind = PHI_EVENT_CAPACITY});
    phi_query_add(query, (phi_consumer){heaps, .ignores_calls = !is_malloc,
                                        .feed = is_malloc ? feed_malloc : feed, .begin = begin,
                                        .finish = finish, .kind = kind, .feed_heap = feed_heap,
                                        .release = release});
}
