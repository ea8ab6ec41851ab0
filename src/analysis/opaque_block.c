#include "analysis/opaque_block.h"

#include "trace/weights.h"

enum { BYTES_MIN = 4 << 20, CANDIDATES_MAX = 64 };

/* How many frames at either end it may miss. Time slices include the loading. */
static uint32_t slack(const phi_scope *scope)
{
    return scope->frames / (scope->replay.frame_source == PHI_FRAMES_TIME ? 3 : 10) + 1;
}

static void take(phi_opaque_search *search, const phi_event *event, bool is_mapping)
{
    const phi_scope *scope = search->scope;
    if (phi_block_is_weighted(&event->block))
        return;
    if (event->kind != PHI_EVENT_FREE) {
        if (event->block.frame <= slack(scope) && search->live.count < CANDIDATES_MAX &&
            phi_party_of(scope->callstacks, event->block.stack) == PHI_PARTY_GAME)
            *PHI_PUSH(&search->live) = (phi_opaque_block){event->block, is_mapping};
        return;
    }
    for (size_t i = 0; i < search->live.count; i++) {
        phi_opaque_block *own = &search->live.items[i];
        if (own->block.id != event->block.id || own->is_mapping != is_mapping)
            continue;

        /* An aligned mapping is made too large, and then trimmed. */
        if (is_mapping && 2 * event->block.size < own->block.size) {
            own->block.size -= event->block.size;
            return;
        }
        if (event->frame + slack(scope) > scope->frames && event->frame > own->block.frame &&
            own->block.size > search->lasting.block.size)
            search->lasting = *own;
        *own = search->live.items[--search->live.count];
        return;
    }
}

static void feed_calls(void *self, phi_calls calls)
{
    for (size_t i = 0; i < calls.count; i++)
        if (PHI_UNLIKELY(phi_calls_at(calls, i)->block.size >= BYTES_MIN))
            take(self, phi_calls_at(calls, i), false);
}

static void feed(void *self, const phi_event *event)
{
    if (event->kind == PHI_EVENT_INHERIT && event->block.size >= BYTES_MIN)
        take(self, event, false);
}

static void feed_mapping(void *self, const phi_heap *heap, const phi_event *event)
{
    if (heap->number == PHI_MAPPED &&
        (event->kind == PHI_EVENT_FREE ||
         (event->kind == PHI_EVENT_ALLOC && event->block.size >= BYTES_MIN)))
        take(self, event, true);
}

static void release(void *self) { free(((phi_opaque_search *)self)->live.items); }

void phi_opaque_search_init(phi_opaque_search *search, phi_query *query)
{
    *search = (phi_opaque_search){.scope = query->scope};
    /* A late range is not about the whole run, and should not cost a pass from its start. */
    if (phi_heap_is_malloc(&query->scope->heap) && query->scope->from.frame <= slack(query->scope))
        phi_query_add(query, (phi_consumer){search, .feed = feed, .feed_calls = feed_calls,
                                            .kind = &phi_mapped_kind, .feed_heap = feed_mapping,
                                            .release = release});
}

phi_opaque_block phi_opaque_search_result(const phi_opaque_search *search, uint64_t malloc_bytes,
                                          uint64_t mapped_bytes)
{
    phi_opaque_block largest = search->lasting;
    for (size_t i = 0; i < search->live.count; i++)
        if (search->live.items[i].block.size > largest.block.size)
            largest = search->live.items[i];
    uint64_t whole = malloc_bytes + (largest.is_mapping ? mapped_bytes : 0);
    return 2 * largest.block.size > whole ? largest : (phi_opaque_block){0};
}
