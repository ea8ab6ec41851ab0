#include "query/pass.h"

#include "heap/kinds.h"
#include "query/prefetch.h"
#include "trace/weights.h"

#include <stdlib.h>
#include <string.h>

enum phase { BEFORE, INSIDE, AFTER, DONE };

typedef struct {
    void (*feed)(void *self, const phi_event *event);
    void (*feed_calls)(void *self, phi_calls calls);
    void *self;
} feeder;

typedef PHI_VECTOR(feeder) feeder_list;

typedef struct {
    phi_block block;
    uint8_t call;
} untimed_free;

struct phi_pass {
    const phi_scope *scope;
    phi_replay *replay;
    phi_consumer *consumers;
    size_t count;
    feeder_list for_calls, for_heap_events, for_others; /* those of this phase */
    enum phase phase;
    uint8_t sums[DONE]; /* by phase: the ways that suit all consumers */
    uint64_t marks;
    bool kept_last_call;              /* for the scope's party */
    PHI_VECTOR(untimed_free) untimed; /* by a thread's first entry */
    PHI_VECTOR(phi_tracker *) trackers;
    PHI_VECTOR(phi_block) live; /* of a heap that has a tracker, once the pass is done */
    phi_block *weighed;         /* for phi_pass_next_live; NULL unless the trace is sampled */
    PHI_VECTOR(const phi_consumer *) listeners; /* those with a `feed_heap` */

    /* That heap's calls are gathered into runs too, which end before any other event. */
    size_t gathered_count;
    _Alignas(phi_event) char gathered[PHI_RUN_CALLS * PHI_CALL_BYTES];
};

static void enter(phi_pass *pass, enum phase phase)
{
    PHI_ASSERT(phase >= pass->phase);
    for (size_t i = 0; phase == DONE && i < pass->trackers.count; i++)
        pass->trackers.items[i]->kind->list_live(pass->trackers.items[i]);
    pass->phase = phase;
    pass->for_calls.count = pass->for_heap_events.count = pass->for_others.count = 0;
    for (size_t i = 0; i < pass->count; i++) {
        const phi_consumer *consumer = &pass->consumers[i];
        if (phase == INSIDE && consumer->begin)
            consumer->begin(consumer->self);
        if (phase == AFTER && consumer->finish)
            consumer->finish(consumer->self);
        if (phase == DONE && consumer->stop)
            consumer->stop(consumer->self, pass);
        feeder next = phase == AFTER
                          ? (feeder){consumer->feed_late, NULL, consumer->self}
                          : (feeder){consumer->feed, consumer->feed_calls, consumer->self};
        if (next.feed)
            *PHI_PUSH(&pass->for_others) = next;
        if (next.feed && consumer->gets_heap_events)
            *PHI_PUSH(&pass->for_heap_events) = next;
        if (next.feed && !consumer->ignores_calls && (phase != AFTER || consumer->gets_late_frees))
            *PHI_PUSH(&pass->for_calls) = next;
    }
}

static untimed_free *untimed_of(phi_pass *pass, const phi_event *event)
{
    uint32_t thread = pass->scope->trace->threads.items[event->thread].first;
    while (pass->untimed.count <= thread)
        *PHI_PUSH(&pass->untimed) = (untimed_free){.call = PHI_CALL_FREE};
    return &pass->untimed.items[thread];
}

static bool ends_at(uint64_t marks, const phi_event *event, uint32_t frame, uint64_t mark)
{
    return mark ? event->kind == PHI_EVENT_MARK && marks == mark
                : event->kind == PHI_EVENT_FRAME && event->frame == frame;
}

static bool is_of_party(const phi_pass *pass, uint32_t stack)
{
    return !pass->scope->has_party ||
           phi_party_of(pass->scope->callstacks, stack) == pass->scope->party;
}

/* A realloc of another party's block is a plain allocation to this one. */
static phi_calls keep_to_party(phi_pass *pass, phi_calls calls, char *room)
{
    PHI_ASSERT(calls.count <= PHI_RUN_CALLS);
    phi_calls kept = {(const phi_event *)room, 0};
    for (size_t i = 0; i < calls.count; i++) {
        const phi_event *event = phi_calls_at(calls, i);
        bool is_kept = is_of_party(pass, event->block.stack);
        if (is_kept) {
            phi_event *copy = memcpy(room + kept.count++ * PHI_CALL_BYTES, event, PHI_CALL_BYTES);
            copy->replaced &= event->kind == PHI_EVENT_FREE || pass->kept_last_call;
        }
        pass->kept_last_call = is_kept;
    }
    return kept;
}

static void deliver_calls(phi_pass *pass, phi_calls all)
{
    _Alignas(phi_event) char room[PHI_RUN_CALLS * PHI_CALL_BYTES];
    phi_calls calls = pass->scope->has_party ? keep_to_party(pass, all, room) : all;
    for (size_t i = 0; i < pass->for_calls.count; i++) {
        feeder to = pass->for_calls.items[i];
        if (to.feed_calls)
            to.feed_calls(to.self, calls);
        else
            for (size_t call = 0; call < calls.count; call++)
                to.feed(to.self, phi_calls_at(calls, call));
    }
    const phi_event *last = phi_calls_at(all, all.count - 1);
    if (phi_is_untimed_free(last))
        *untimed_of(pass, last) = (untimed_free){last->block, last->call};
}

static bool is_of_other_party(const phi_pass *pass, const phi_event *event)
{
    bool is_late = event->kind == PHI_EVENT_CALL && event->as.call.outcome == PHI_OUTCOME_LATE_TIME;
    if (is_late || event->kind == PHI_EVENT_INHERIT || event->kind == PHI_EVENT_MOVE)
        return !is_of_party(pass, event->block.stack);
    bool is_scanned_site =
        event->kind == PHI_EVENT_SCAN &&
        (event->as.scan.part == PHI_SCAN_SITE || event->as.scan.part == PHI_SCAN_COPIES);
    return (event->kind == PHI_EVENT_CALL || is_scanned_site) && !is_of_party(pass, event->stack);
}

static void deliver_gathered(phi_pass *pass)
{
    if (pass->gathered_count)
        deliver_calls(pass, (phi_calls){(const phi_event *)pass->gathered, pass->gathered_count});
    pass->gathered_count = 0;
}

static void gather(phi_pass *pass, const phi_event *call)
{
    memcpy(pass->gathered + pass->gathered_count++ * PHI_CALL_BYTES, call, PHI_CALL_BYTES);
    if (pass->gathered_count == PHI_RUN_CALLS)
        deliver_gathered(pass);
}

static void feed_others(phi_pass *pass, const phi_event *event)
{
    deliver_gathered(pass);
    if (pass->scope->has_party && is_of_other_party(pass, event))
        return;
    for (size_t i = 0; i < pass->for_others.count; i++)
        pass->for_others.items[i].feed(pass->for_others.items[i].self, event);
}

static void deliver_tracked(void *context, const phi_heap *heap, const phi_event *event)
{
    phi_pass *pass = context;
    if (event->kind != PHI_EVENT_CAPACITY && !is_of_party(pass, event->block.stack))
        return;
    for (size_t i = 0; i < pass->listeners.count; i++)
        if (pass->listeners.items[i]->kind == heap->kind)
            pass->listeners.items[i]->feed_heap(pass->listeners.items[i]->self, heap, event);
    if (!phi_heap_is_same(heap, &pass->scope->heap))
        return;
    if (event->kind == PHI_EVENT_STILL_LIVE)
        *PHI_PUSH(&pass->live) = event->block;
    else if (event->kind <= PHI_EVENT_FREE)
        gather(pass, event);
    else
        feed_others(pass, event);
}

static bool is_about_malloc(const phi_event *event)
{
    return event->kind == PHI_EVENT_CALL || event->kind == PHI_EVENT_INHERIT ||
           event->kind == PHI_EVENT_SCAN;
}

static void deliver_heap_event(phi_pass *pass, const phi_event *event)
{
    for (size_t i = 0; i < pass->trackers.count; i++)
        if (phi_heap_kind_is_named(pass->trackers.items[i]->kind))
            phi_tracker_feed(pass->trackers.items[i], event);
    if (pass->for_heap_events.count)
        deliver_gathered(pass);
    for (size_t i = 0; i < pass->for_heap_events.count; i++)
        pass->for_heap_events.items[i].feed(pass->for_heap_events.items[i].self, event);
}

static void deliver_other(phi_pass *pass, const phi_event *event)
{
    phi_event late;
    if (event->kind == PHI_EVENT_CALL && event->as.call.outcome == PHI_OUTCOME_LATE_TIME) {
        const untimed_free *untimed = untimed_of(pass, event);
        late = *event;
        late.block = untimed->block;
        late.call = untimed->call;
        event = &late;
    }
    pass->marks += event->kind == PHI_EVENT_MARK;
    deliver_gathered(pass);
    for (size_t i = 0; i < pass->trackers.count; i++)
        phi_tracker_feed(pass->trackers.items[i], event);
    if (phi_heap_is_malloc(&pass->scope->heap) || !is_about_malloc(event))
        feed_others(pass, event);

    const phi_scope *scope = pass->scope;
    if (pass->phase == BEFORE &&
        ends_at(pass->marks, event, scope->from.frame - 1, scope->from.mark))
        enter(pass, INSIDE);
    if (pass->phase == INSIDE && ends_at(pass->marks, event, scope->to.frame, scope->to.mark))
        enter(pass, AFTER);
    if (pass->phase == AFTER && ends_at(pass->marks, event, scope->until.frame, scope->until.mark))
        enter(pass, DONE);
}

static void deliver_sum(phi_pass *pass, const phi_event *event)
{
    if (event->kind == PHI_EVENT_UNTIMED)
        *untimed_of(pass, event) = (untimed_free){event->block, event->call};
    else if (pass->phase != AFTER && is_of_party(pass, event->block.stack))
        for (size_t i = 0; i < pass->for_calls.count; i++)
            pass->for_calls.items[i].feed(pass->for_calls.items[i].self, event);
}

/* Here the weights of malloc's samples enter every analysis. The time of such a call is not real.
 */
PHI_NOINLINE static void deliver_sampled(phi_pass *pass, phi_calls events)
{
    for (size_t i = 0; i < events.count; i++) {
        phi_event event = {.text = ""};
        bool is_call = events.first->kind <= PHI_EVENT_FREE;
        memcpy(&event, phi_calls_at(events, i), is_call ? PHI_CALL_BYTES : sizeof event);
        event.duration_ns = 0;
        if (event.kind != PHI_EVENT_CALL)
            phi_block_weigh(&event.block, &pass->scope->trace->recording);
        if (is_call)
            deliver_calls(pass, (phi_calls){&event, 1});
        else if (event.kind != PHI_EVENT_CALL || event.as.call.outcome == PHI_OUTCOME_FAILED)
            deliver_other(pass, &event);
    }
}

/* Takes a run of calls, or any one event. */
static void deliver(phi_pass *pass, phi_calls events)
{
    unsigned kind = events.first->kind;
    if (PHI_UNLIKELY(pass->weighed) && (kind <= PHI_EVENT_CALL || kind == PHI_EVENT_INHERIT))
        deliver_sampled(pass, events);
    else if (kind <= PHI_EVENT_FREE)
        deliver_calls(pass, events);
    else if (kind == PHI_EVENT_HEAP)
        deliver_heap_event(pass, events.first);
    else if (kind >= PHI_EVENT_SUM)
        deliver_sum(pass, events.first);
    else
        deliver_other(pass, events.first);
}

static void track(phi_pass *pass, const phi_heap_kind *kind)
{
    for (size_t i = 0; i < pass->trackers.count; i++)
        if (pass->trackers.items[i]->kind == kind)
            return;
    if (!kind || kind == &phi_malloc_kind)
        return;
    phi_tracker *tracker = phi_tracker_open(kind, deliver_tracked, pass);
    tracker->trace = pass->scope->trace;
    *PHI_PUSH(&pass->trackers) = tracker;
}

static bool needs_calls(const phi_consumer *consumer)
{
    return (consumer->feed && !consumer->ignores_calls) || consumer->stop;
}

static void agree_on_sums(phi_pass *pass)
{
    unsigned ways = PHI_SUMS_ANY & ~(pass->scope->has_party ? PHI_SUMS_BY_FRAME : 0);
    memset(pass->sums, (int)ways, sizeof pass->sums);
    for (const phi_consumer *one = pass->consumers; one < pass->consumers + pass->count; one++) {
        if (!needs_calls(one))
            continue;
        pass->sums[BEFORE] &= one->sums_before;
        pass->sums[INSIDE] &= one->sums_inside;
        if (one->stop || one->gets_late_frees)
            pass->sums[AFTER] &= PHI_SUMS_BY_SITE;
    }
}

/* A stretch ends before the FRAME event of its last frame, and a mark may be anywhere in its own.
 */
static unsigned choose_sums(const void *context, uint32_t first, uint32_t last)
{
    const phi_pass *pass = context;
    phi_bound from = pass->scope->from, to = pass->scope->to, until = pass->scope->until;
    if (first > until.frame)
        return 0;
    for (size_t i = 0; i < pass->count; i++)
        if (pass->consumers[i].exact_frame >= first && pass->consumers[i].exact_frame <= last)
            return 0;
    bool has_before = first < from.frame + (from.mark != 0);
    bool has_inside = last >= from.frame && first <= to.frame;
    bool has_after = last + (to.mark != 0) > to.frame;
    bool has_rest = last + (until.mark != 0) > until.frame;
    unsigned ways = (has_before ? pass->sums[BEFORE] : PHI_SUMS_ANY) &
                    (has_inside ? pass->sums[INSIDE] : PHI_SUMS_ANY) &
                    (has_after ? pass->sums[AFTER] : PHI_SUMS_ANY);
    /* Sums by site cannot be cut in two. */
    bool is_cut = has_before + has_inside + has_after + has_rest > 1;
    return is_cut ? ways & ~(unsigned)PHI_SUMS_BY_SITE : ways;
}

phi_pass *phi_pass_open(const phi_scope *scope, const phi_consumer *consumers, size_t count)
{
    phi_replay_desc desc = scope->replay;
    desc.first_frame = scope->from.frame > 1 ? scope->from.frame : 0;
    desc.ignores_addresses = desc.ignores_calls = true;
    desc.ignores_heap_calls = !phi_heap_kind_is_named(scope->heap.kind);
    for (size_t i = 0; i < count; i++) {
        desc.ignores_heap_calls &=
            !consumers[i].gets_heap_events && !phi_heap_kind_is_named(consumers[i].kind);
        desc.ignores_addresses &= !consumers[i].reads_addresses;
        desc.ignores_calls &= !needs_calls(&consumers[i]);
    }
    desc.ignores_calls |= !phi_heap_is_malloc(&scope->heap);
    phi_pass *pass = phi_zalloc(1, sizeof *pass);
    *pass = (phi_pass){
        .scope = scope, .consumers = phi_zalloc(count, sizeof *consumers), .count = count};
    memcpy(pass->consumers, consumers, count * sizeof *consumers);
    if (scope->trace->recording.sample_bytes)
        pass->weighed = phi_zalloc(1, sizeof *pass->weighed);
    for (size_t i = 0; i < count; i++)
        if (consumers[i].kind)
            *PHI_PUSH(&pass->listeners) = &pass->consumers[i];
    agree_on_sums(pass);
    phi_replay_desc with_sums = desc;
    with_sums.choose_sums = pass->sums[BEFORE] ? choose_sums : NULL;
    with_sums.sums_context = pass;
    pass->replay = phi_replay_open(scope->trace, &with_sums);
    track(pass, scope->heap.kind);
    for (size_t i = 0; i < count; i++)
        track(pass, consumers[i].kind);
    enter(pass, scope->from.frame > 1 || scope->from.mark ? BEFORE : INSIDE);
    for (size_t i = 0; i < pass->trackers.count; i++)
        phi_tracker_inherit(pass->trackers.items[i], scope->trace, &desc);
    return pass;
}

const phi_block *phi_pass_next_live(const phi_pass *pass, size_t *cursor)
{
    const phi_block *block;
    do {
        block = phi_heap_is_malloc(&pass->scope->heap) ? phi_replay_next_live(pass->replay, cursor)
                : *cursor < pass->live.count           ? &pass->live.items[(*cursor)++]
                                                       : NULL;
    } while (block && !is_of_party(pass, block->stack));
    if (!block || !pass->weighed || !phi_heap_is_malloc(&pass->scope->heap))
        return block;
    *pass->weighed = *block;
    phi_block_weigh(pass->weighed, &pass->scope->trace->recording);
    return pass->weighed;
}

void phi_pass_drain(phi_pass *pass)
{
    _Alignas(phi_event) char run[PHI_RUN_CALLS * PHI_CALL_BYTES];
    while (pass->phase != DONE) {
        phi_calls events = phi_replay_next_calls(pass->replay, run, PHI_RUN_CALLS);
        if (!events.count)
            events = (phi_calls){phi_replay_next(pass->replay), 1};
        if (!events.first)
            break;
        deliver(pass, events);
    }
    deliver_gathered(pass);
}

/* The decoder must stop where the pass does, since consumers then read its live blocks. */
typedef struct {
    phi_bound until;
    uint64_t marks;
} lookout;

static bool is_at_end(void *context, const phi_event *event)
{
    lookout *own = context;
    if (event->kind != PHI_EVENT_MARK && event->kind != PHI_EVENT_FRAME)
        return false;
    own->marks += event->kind == PHI_EVENT_MARK;
    return ends_at(own->marks, event, own->until.frame, own->until.mark);
}

static bool drain_on_two_threads(phi_pass *pass)
{
    lookout end = {.until = pass->scope->until};
    phi_prefetch *prefetch = phi_prefetch_open(pass->replay, is_at_end, &end);
    if (!prefetch)
        return false;
    for (phi_calls events; (events = phi_prefetch_next(prefetch)).count;)
        deliver(pass, events);
    deliver_gathered(pass);
    phi_prefetch_close(prefetch);
    return true;
}

void phi_pass_close(phi_pass *pass)
{
    while (pass->phase != DONE)
        enter(pass, pass->phase + 1);
    phi_replay_close(pass->replay);
    for (size_t i = 0; i < pass->trackers.count; i++)
        phi_tracker_close(pass->trackers.items[i]);
    free(pass->trackers.items);
    free(pass->live.items);
    free(pass->weighed);
    free(pass->consumers);
    free(pass->for_calls.items);
    free(pass->for_heap_events.items);
    free(pass->for_others.items);
    free(pass->listeners.items);
    free(pass->untimed.items);
    free(pass);
}

void phi_pass_run(const phi_scope *scope, const phi_consumer *consumers, size_t count)
{
    phi_pass *pass = phi_pass_open(scope, consumers, count);
    if (!drain_on_two_threads(pass))
        phi_pass_drain(pass);
    phi_pass_close(pass);
}
