#include "analysis/collections.h"

#include "util/search.h"

#include <stdlib.h>
#include <string.h>

/* Outside its collector, Lua frees only a block or two in a row. */
enum { SWEEP_BLOCKS_MIN = 8 };

/* After a longer pause between two frees, the game may have run. */
enum { SWEEP_PAUSE_NS_MAX = 50000 };

typedef struct phi_collection_step {
    phi_amount freed;
    uint64_t duration_ns, latest_ns;
    uint32_t stack, frame;
    bool is_requested;
} step;

static void end_step(phi_collections *all, step *done)
{
    /* Samples are too far apart to show where the collector ran on its own. */
    if (done->is_requested ||
        (done->freed.blocks >= SWEEP_BLOCKS_MIN && !all->recording->sample_bytes)) {
        if (!all->frames.count || all->frames.items[all->frames.count - 1].frame < done->frame)
            *PHI_PUSH(&all->frames) = (phi_collection){.frame = done->frame};
        phi_collection *frame = &all->frames.items[all->frames.count - 1];
        frame->duration_ns += done->duration_ns;
        frame->freed.blocks += done->freed.blocks;
        frame->freed.bytes += done->freed.bytes;
        if (done->duration_ns >= frame->longest_ns) {
            frame->longest_ns = done->duration_ns;
            frame->stack = done->stack;
            frame->is_requested = done->is_requested;
        }
    }
    *done = (step){.stack = done->stack};
}

static void advance(step *running, const phi_event *event)
{
    uint64_t pause_ns = phi_excess(event->time_ns, running->latest_ns);
    if (running->is_requested || (running->freed.blocks && pause_ns <= SWEEP_PAUSE_NS_MAX))
        running->duration_ns += pause_ns;
    running->latest_ns = event->time_ns;
    running->frame = event->frame;
}

static void take_call(phi_collections *all, step *running, const phi_event *event)
{
    uint64_t call = event->as.heap.call;
    if (call == PHI_HEAP_FREE) {
        advance(running, event);
        phi_block freed = {.id = event->time_ns, .size = event->as.heap.size};
        if (all->recording->sample_bytes)
            phi_block_weigh(&freed, all->recording);
        phi_amount_add(&running->freed, phi_block_amount(&freed));
    } else if (call == PHI_HEAP_COLLECTING) {
        end_step(all, running);
        *running = (step){.latest_ns = event->time_ns,
                          .stack = event->stack,
                          .frame = event->frame,
                          .is_requested = true};
    } else if (call == PHI_HEAP_COLLECTED && running->is_requested) {
        advance(running, event);
        end_step(all, running);
    } else if (call == PHI_HEAP_ALLOC && !running->is_requested) {
        end_step(all, running);
        running->stack = event->stack;
    }
}

static void feed(void *self, const phi_event *event)
{
    phi_collections *all = self;
    if (event->kind == PHI_EVENT_HEAP && event->as.heap.heap == PHI_HEAP_LUA) {
        take_call(all, PHI_AT(&all->steps, event->thread), event);
    } else if (event->kind == PHI_EVENT_WAIT && event->thread < all->steps.count) {
        step *running = &all->steps.items[event->thread];
        if (running->is_requested) {
            advance(running, event);
            running->duration_ns = phi_excess(running->duration_ns, event->as.wait.wait_ns);
        }
    } else if (event->kind == PHI_EVENT_FRAME) {
        /* A thread that ends a frame has left the collector, if only by an error. */
        for (size_t i = 0; i < all->steps.count; i++)
            if (!all->steps.items[i].is_requested ||
                (i == event->thread && event->as.frame.source != PHI_FRAMES_TIME))
                end_step(all, &all->steps.items[i]);
    }
}

static void begin(void *self) { ((phi_collections *)self)->frames.count = 0; }

static int longest_first(const void *left, const void *right)
{
    const phi_collection *a = left, *b = right;
    return phi_descending(a->duration_ns, b->duration_ns) ?: phi_descending(b->frame, a->frame);
}

static void finish(void *self)
{
    phi_collections *all = self;
    for (size_t i = 0; i < all->steps.count; i++)
        end_step(all, &all->steps.items[i]);
    if (!all->frames.count)
        return;
    all->longest = phi_zalloc(all->frames.count, sizeof *all->longest);
    memcpy(all->longest, all->frames.items, all->frames.count * sizeof *all->longest);
    qsort(all->longest, all->frames.count, sizeof *all->longest, longest_first);
}

static void release(void *self)
{
    phi_collections *all = self;
    free(all->frames.items);
    free(all->longest);
    free(all->steps.items);
}

void phi_collections_init(phi_collections *collections, phi_query *query)
{
    *collections = (phi_collections){.recording = &query->scope->trace->recording};
    phi_query_add(query, (phi_consumer){collections, .ignores_calls = true,
                                        .gets_heap_events = true, .feed = feed, .begin = begin,
                                        .finish = finish, .release = release});
}

uint64_t phi_collections_ns(const phi_collections *collections, uint32_t frame)
{
    const phi_collection *frames = collections->frames.items;
    size_t count = collections->frames.count;
    size_t at = PHI_FIRST_WHERE(i, 0, count, frames[i].frame >= frame);
    return at < count && frames[at].frame == frame ? frames[at].duration_ns : 0;
}
