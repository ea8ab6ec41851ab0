#include "heap/heap.h"
#include <stdlib.h>
#include <string.h>

const phi_heap_kind phi_malloc_kind = {"malloc", .is_timed = true, .is_scanned = true,
                                       .is_sampled = true};

const char *phi_heap_call_name(const phi_heap *heap, unsigned call)
{
    const char *name = call == PHI_CALL_FREE      ? heap->kind->free_name
                       : call == PHI_CALL_REALLOC ? heap->kind->realloc_name
                                                  : heap->kind->alloc_name;
    return name ? name : phi_call_name(call);
}

static const phi_event no_cause;

phi_tracker *phi_tracker_open(const phi_heap_kind *kind, phi_heap_listener *listener, void *context)
{
    phi_tracker *tracker = phi_zalloc(1, sizeof *tracker);
    *tracker = (phi_tracker){kind, .state = phi_zalloc(1, kind->state_bytes), .cause = &no_cause,
                             .listener = listener, .context = context};
    if (kind->open)
        kind->open(tracker);
    return tracker;
}

void phi_tracker_feed(phi_tracker *tracker, const phi_event *event)
{
    tracker->cause = event;
    tracker->kind->feed(tracker, event);
    tracker->cause = &no_cause;
}

void phi_tracker_close(phi_tracker *tracker)
{
    tracker->kind->close(tracker);
    phi_strings_fini(&tracker->names);
    free(tracker->heaps.items);
    free(tracker->state);
    free(tracker);
}

phi_heap *phi_tracker_heap(phi_tracker *tracker, const char *name)
{
    uint32_t number = phi_strings_intern(&tracker->names, name);
    if (number == tracker->heaps.count)
        *PHI_PUSH(&tracker->heaps) =
            (phi_heap){tracker->kind, tracker->names.texts.items[number], .number = number};
    return &tracker->heaps.items[number];
}

phi_block phi_tracker_block(phi_tracker *tracker, uint64_t address, uint64_t size)
{
    const phi_event *cause = tracker->cause;
    return (phi_block){++tracker->last_id, address,      size,       cause->stack,
                       cause->thread,      cause->frame, cause->tag, .call = PHI_CALL_MALLOC};
}

static void emit(phi_tracker *tracker, uint32_t heap, unsigned kind, const phi_block *block,
                 bool is_resize)
{
    PHI_ASSERT(heap < tracker->heaps.count);
    bool frees = kind == PHI_EVENT_FREE || (kind == PHI_EVENT_CALL && block->address);
    phi_event event; /* clearing its detail would take longer than all the rest */
    memcpy(&event, tracker->cause, offsetof(phi_event, duration_ns));
    event.kind = (uint8_t)kind;
    event.call = is_resize ? PHI_CALL_REALLOC : frees ? PHI_CALL_FREE : PHI_CALL_MALLOC;
    event.replaced = is_resize || kind == PHI_EVENT_INHERIT;
    event.duration_ns = 0;
    event.block = *block;
    event.text = "";
    event.as.call = (__typeof__(event.as.call)){
        frees ? PHI_OUTCOME_UNKNOWN_BLOCK : PHI_OUTCOME_FAILED, block->size, block->address, false};
    if (tracker->listener)
        tracker->listener(tracker->context, &tracker->heaps.items[heap], &event);
}

void phi_tracker_emit(phi_tracker *tracker, uint32_t heap, unsigned kind, const phi_block *block)
{
    emit(tracker, heap, kind, block, false);
}

void phi_tracker_emit_transfer(phi_tracker *tracker, uint32_t heap, phi_block *block, uint64_t size)
{
    phi_event event = *tracker->cause;
    event.kind = PHI_EVENT_INHERIT;
    event.call = PHI_CALL_REALLOC;
    event.replaced = true;
    event.block = *block;
    event.block.size = size - block->size;
    event.as.call.size = block->size;
    block->size = size;
    if (tracker->listener)
        tracker->listener(tracker->context, &tracker->heaps.items[heap], &event);
}

void phi_tracker_emit_resize(phi_tracker *tracker, uint32_t heap, const phi_block *old,
                             const phi_block *resized)
{
    emit(tracker, heap, PHI_EVENT_FREE, old, true);
    emit(tracker, heap, PHI_EVENT_ALLOC, resized, true);
}
