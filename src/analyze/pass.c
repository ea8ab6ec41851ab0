#include "analyze/pass.h"

#include "analyze/ahead.h"
#include "panoheap/marks.h"

#include <stdlib.h>
#include <string.h>

enum phase { BEFORE, INSIDE, AFTER, DONE };

typedef struct {
    void (*feed)(void *self, const phi_event *event);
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
    feeder_list for_calls, for_others; /* those of this phase */
    enum phase phase;
    uint64_t marks;
    PHI_VECTOR(untimed_free) untimed; /* by a thread's first entry */
};

static bool is_empty(phi_trace *trace, const phi_replay_desc *desc)
{
    const phi_process *process = &trace->processes.items[desc->process];
    if (process->allocations || !process->events)
        return !process->allocations;
    phi_replay *replay = phi_replay_open(trace, desc);
    const phi_event *event = phi_replay_next(replay);
    while (event &&
           !(event->kind == PHI_EVENT_ARENA && event->as.arena.what == PH_MARK_ARENA_ALLOC))
        event = phi_replay_next(replay);
    bool found = event != NULL;
    phi_replay_close(replay);
    return !found;
}

phi_scope phi_scope_whole(phi_trace *trace, const phi_config *config, phi_places *places,
                          phi_replay_desc replay)
{
    replay.frame_source = phi_replay_frame_source(trace, &replay);
    if (!replay.slice_ns)
        replay.slice_ns = trace->recording.slice_ns;
    uint32_t frames = phi_replay_frame_count(trace, &replay);
    phi_bound end = {frames + 1, 0};
    return (phi_scope){
        trace, config, places, replay, frames, {1, 0}, end, end, is_empty(trace, &replay)};
}

phi_steady phi_scope_steady(const phi_scope *scope)
{
    return (phi_steady){PHI_MAX(scope->config->warmup + 1, scope->from.frame),
                        PHI_MIN(scope->to.frame, scope->frames)};
}

static void enter(phi_pass *pass, enum phase phase)
{
    pass->phase = phase;
    pass->for_calls.count = pass->for_others.count = 0;
    for (size_t i = 0; i < pass->count; i++) {
        const phi_consumer *consumer = &pass->consumers[i];
        if (phase == INSIDE && consumer->begin)
            consumer->begin(consumer->self);
        if (phase == AFTER && consumer->finish)
            consumer->finish(consumer->self);
        if (phase == DONE && consumer->stop)
            consumer->stop(consumer->self, pass->replay);
        feeder next = {phase == AFTER ? consumer->feed_late : consumer->feed, consumer->self};
        if (next.feed)
            *PHI_PUSH(&pass->for_others) = next;
        if (next.feed && !consumer->ignores_calls)
            *PHI_PUSH(&pass->for_calls) = next;
    }
}

phi_pass *phi_pass_open(const phi_scope *scope, const phi_consumer *consumers, size_t count)
{
    phi_replay_desc desc = scope->replay;
    desc.first_frame = scope->from.frame > 1 ? scope->from.frame : 0;
    desc.ignores_addresses = true;
    for (size_t i = 0; i < count; i++)
        desc.ignores_addresses &= !consumers[i].reads_addresses;
    phi_pass *pass = phi_zalloc(1, sizeof *pass);
    *pass = (phi_pass){.scope = scope,
                       .replay = phi_replay_open(scope->trace, &desc),
                       .consumers = phi_zalloc(count, sizeof *consumers),
                       .count = count};
    memcpy(pass->consumers, consumers, count * sizeof *consumers);
    enter(pass, scope->from.frame > 1 || scope->from.mark ? BEFORE : INSIDE);
    return pass;
}

PHI_INLINE void deliver(const feeder_list *feeders, const phi_event *event)
{
    for (size_t i = 0; i < feeders->count; i++)
        feeders->items[i].feed(feeders->items[i].self, event);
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

static void deliver_slow(phi_pass *pass, const phi_event *event)
{
    phi_event late;
    if (event->kind == PHI_EVENT_CALL && event->as.call.outcome == PHI_OUTCOME_LATE_TIME) {
        const untimed_free *untimed = untimed_of(pass, event);
        late = *event;
        late.block = untimed->block;
        late.call = untimed->call;
        event = &late;
    } else if (event->kind == PHI_EVENT_FREE) {
        *untimed_of(pass, event) = (untimed_free){event->block, event->call};
    }
    pass->marks += event->kind == PHI_EVENT_MARK;
    deliver(&pass->for_others, event);

    const phi_scope *scope = pass->scope;
    if (pass->phase == BEFORE &&
        ends_at(pass->marks, event, scope->from.frame - 1, scope->from.mark))
        enter(pass, INSIDE);
    if (pass->phase == INSIDE && ends_at(pass->marks, event, scope->to.frame, scope->to.mark))
        enter(pass, AFTER);
    if (pass->phase == AFTER && ends_at(pass->marks, event, scope->until.frame, scope->until.mark))
        enter(pass, DONE);
}

PHI_INLINE void take(phi_pass *pass, const phi_event *event)
{
    if (PHI_LIKELY(event->kind <= PHI_EVENT_FREE && (event->duration_ns || event->replaced)))
        deliver(&pass->for_calls, event);
    else
        deliver_slow(pass, event);
}

void phi_pass_drain(phi_pass *pass)
{
    for (const phi_event *event; pass->phase != DONE && (event = phi_replay_next(pass->replay));)
        take(pass, event);
}

/* The decoder must stop where the pass does, since consumers then read its live blocks. */
typedef struct {
    phi_bound until;
    uint64_t marks;
} lookout;

static bool is_at_end(void *context, const phi_event *event)
{
    lookout *own = context;
    own->marks += event->kind == PHI_EVENT_MARK;
    return ends_at(own->marks, event, own->until.frame, own->until.mark);
}

static bool drain_on_two_threads(phi_pass *pass)
{
    lookout end = {.until = pass->scope->until};
    phi_ahead *ahead = phi_ahead_open(pass->replay, is_at_end, &end);
    if (!ahead)
        return false;
    for (const char *at, *limit; phi_ahead_next(ahead, &at, &limit);) {
        while (at < limit) {
            const phi_event *event = (const phi_event *)at;
            at += phi_ahead_stride(event);
            take(pass, event);
        }
    }
    phi_ahead_close(ahead);
    return true;
}

void phi_pass_close(phi_pass *pass)
{
    while (pass->phase != DONE)
        enter(pass, pass->phase + 1);
    phi_replay_close(pass->replay);
    free(pass->consumers);
    free(pass->for_calls.items);
    free(pass->for_others.items);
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
