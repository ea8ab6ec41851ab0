#include "heap/kinds.h"
#include <stdlib.h>

const phi_heap_kind *const phi_tracked_kinds[] = {
    &phi_mapped_kind, &phi_arena_kind, &phi_hooked_kind, &phi_script_kind, &phi_gpu_kind, NULL};

typedef struct {
    phi_block block;
    uint32_t heap;
} inherited_block;

typedef PHI_VECTOR(inherited_block) inherited_blocks;

static void feed_ancestors(phi_tracker *tracker, phi_trace *trace, uint32_t process)
{
    PHI_AUTO PHI_VECTOR(uint32_t) line = {0};
    for (uint32_t at = process; trace->processes.items[at].forked_from >= 0;
         at = (uint32_t)trace->processes.items[at].forked_from)
        *PHI_PUSH(&line) = at;
    while (line.count) {
        const phi_process *child = &trace->processes.items[line.items[--line.count]];
        phi_replay *replay =
            phi_replay_open(trace, &(phi_replay_desc){.process = (uint32_t)child->forked_from,
                                                      .ignores_calls = true});
        for (const phi_event *event; (event = phi_replay_next(replay));) {
            if (event->kind == PHI_EVENT_FORK && event->as.fork.id == child->fork_id)
                break;
            phi_event older = *event;
            older.frame = 0;
            phi_tracker_feed(tracker, &older);
        }
        phi_replay_close(replay);
        tracker->kind->fork(tracker);
    }
}

static void gather(void *context, const phi_heap *heap, const phi_event *event)
{
    *PHI_PUSH((inherited_blocks *)context) = (inherited_block){event->block, heap->number};
}

static int older_first(const void *a, const void *b)
{
    uint64_t left = ((const inherited_block *)a)->block.id,
             right = ((const inherited_block *)b)->block.id;
    return (left > right) - (left < right);
}

void phi_tracker_inherit(phi_tracker *tracker, phi_trace *trace, const phi_replay_desc *desc)
{
    if (!tracker->kind->fork)
        return;
    phi_heap_listener *listener = tracker->listener;
    void *context = tracker->context;
    PHI_AUTO inherited_blocks blocks = {0};
    tracker->listener = NULL;
    feed_ancestors(tracker, trace, desc->process);
    tracker->listener = gather;
    tracker->context = &blocks;
    tracker->kind->list_live(tracker);
    tracker->listener = listener;
    tracker->context = context;

    PHI_SORT(&blocks, older_first);
    for (uint32_t heap = 0; heap < tracker->heaps.count; heap++)
        phi_tracker_emit(tracker, heap, PHI_EVENT_CAPACITY, &(phi_block){0});
    for (size_t i = 0; listener && i < blocks.count; i++) {
        const inherited_block *at = &blocks.items[i];
        listener(context, &tracker->heaps.items[at->heap],
                 &(phi_event){.kind = PHI_EVENT_INHERIT,
                              .call = at->block.call,
                              .tag = at->block.tag,
                              .thread = at->block.thread,
                              .stack = at->block.stack,
                              .frame = 1,
                              .time_ns = trace->processes.items[desc->process].start_ns,
                              .block = at->block,
                              .text = ""});
    }
}

phi_heaps phi_heaps_find(phi_trace *trace, phi_replay_desc desc)
{
    phi_tracker *trackers[PHI_COUNT(phi_tracked_kinds) - 1];
    for (size_t i = 0; i < PHI_COUNT(trackers); i++) {
        trackers[i] = phi_tracker_open(phi_tracked_kinds[i], NULL, NULL);
        trackers[i]->trace = trace;
        phi_tracker_inherit(trackers[i], trace, &desc);
    }
    desc.ignores_calls = desc.ignores_heap_calls = true;
    phi_replay *replay = phi_replay_open(trace, &desc);
    for (const phi_event *event; (event = phi_replay_next(replay));)
        for (size_t i = 0; i < PHI_COUNT(trackers); i++)
            phi_tracker_feed(trackers[i], event);
    phi_replay_close(replay);

    phi_heaps heaps = {0};
    *PHI_PUSH(&heaps.list) = PHI_MALLOC_HEAP;
    for (size_t i = 0; i < PHI_COUNT(trackers); i++) {
        for (size_t j = 0; j < trackers[i]->heaps.count; j++) {
            phi_heap heap = trackers[i]->heaps.items[j];
            uint32_t name = phi_strings_intern(&heaps.names, heap.name);
            heap.name = heaps.names.texts.items[name];
            if (!heap.is_hidden)
                *PHI_PUSH(&heaps.list) = heap;
        }
        phi_tracker_close(trackers[i]);
    }
    return heaps;
}

void phi_heaps_fini(phi_heaps *heaps)
{
    free(heaps->list.items);
    phi_strings_fini(&heaps->names);
}

char *phi_heaps_spell(const phi_heaps *heaps, const phi_heap *heap)
{
    for (size_t i = 0; i < heaps->list.count; i++)
        if (heaps->list.items[i].kind != heap->kind &&
            strcmp(heaps->list.items[i].name, heap->name) == 0)
            return phi_format("%s:%s", heap->kind->name, heap->name);
    return phi_strdup(heap->name);
}
