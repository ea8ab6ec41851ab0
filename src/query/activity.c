#include "query/activity.h"

#include "trace/weights.h"

typedef struct {
    const phi_scope *scope;
    phi_frame_activity *frames;
    uint32_t lifetime, pid;
    const phi_thread *threads;
    uint64_t live;
} meter;

/* The class of a block that lived for so many frames; -1 if it was not kept. */
static int class_of(const meter *own, uint32_t frames)
{
    if (frames < own->lifetime)
        return -1;
    return PHI_MIN(31 - __builtin_clz(frames / own->lifetime), PHI_LIFETIME_CLASSES - 1);
}

/* Returns the change in live weight, which wraps around for a free. */
PHI_INLINE uint64_t take(meter *own, phi_parties parties, const phi_event *event)
{
    const phi_scope *scope = own->scope;
    const phi_block *block = &event->block;
    if (event->frame > scope->frames || !block->frame || block->frame > event->frame)
        return 0;
    phi_frame_activity *now = &own->frames[event->frame], *born = &own->frames[block->frame];
    now->calls += event->kind == PHI_EVENT_ALLOC;
    if (phi_party_at(parties, block->stack) == PHI_PARTY_DRIVER)
        return 0;

    uint64_t weight = block->size + PHI_BLOCK_WEIGHT * phi_block_count(block);
    bool is_workers = own->threads[block->thread].tid != own->pid;
    uint64_t *for_good = &born->kept[PHI_LIFETIME_CLASSES - 1];
    if (event->kind == PHI_EVENT_ALLOC) {
        *for_good += weight;
        born->handled += weight;
        born->kept_blocks++;
        born->kept_by_workers += is_workers * weight;
        return weight;
    }

    /* A mapping may be freed in parts, which together weigh more than it did. */
    uint64_t taken = PHI_MIN(weight, *for_good);
    int class = class_of(own, event->frame - block->frame);
    *for_good -= taken;
    if (class >= 0) {
        born->kept[class] += taken;
        now->released += taken;
    } else {
        born->kept_blocks -= born->kept_blocks > 0;
        born->kept_by_workers -= PHI_MIN(is_workers * weight, born->kept_by_workers);
    }
    return -weight;
}

static void feed_calls(void *self, phi_calls calls)
{
    meter *own = self;
    meter copy = *own; /* which can stay in registers */
    const phi_parties parties = phi_parties_of(own->scope->callstacks);
    for (size_t i = 0; i < calls.count; i++)
        copy.live += take(&copy, parties, phi_calls_at(calls, i));
    own->live = copy.live;
}

static void feed_heap(void *self, const phi_heap *heap, const phi_event *event)
{
    if (event->kind <= PHI_EVENT_FREE && !heap->is_hidden)
        take(self, phi_parties_of(((meter *)self)->scope->callstacks), event);
}

static void feed(void *self, const phi_event *event)
{
    meter *own = self;
    if (event->kind != PHI_EVENT_FRAME || event->frame > own->scope->frames)
        return;
    own->frames[event->frame].live = own->live;
    own->frames[event->frame].end_ns = event->time_ns;
}

const phi_frame_activity *phi_activity_add(phi_query *query, uint32_t lifetime)
{
    const phi_scope *scope = query->scope;
    PHI_ASSERT(phi_scope_is_whole(scope));
    meter *own = phi_query_own(query, phi_zalloc(1, sizeof *own));
    *own = (meter){scope, phi_query_own(query, phi_zalloc(scope->frames + 2, sizeof *own->frames)),
                   .lifetime = lifetime, .pid = phi_scope_process(scope)->pid,
                   .threads = scope->trace->threads.items};
    own->frames[0].end_ns = phi_scope_process(scope)->start_ns;
    phi_query_add(query, (phi_consumer){own, .feed = feed, .feed_calls = feed_calls});
    for (const phi_heap_kind *const *kind = phi_tracked_kinds; *kind; kind++)
        phi_query_add(query, (phi_consumer){own, .kind = *kind, .feed_heap = feed_heap});
    return own->frames;
}
