#include "query/scope.h"
#include "panoheap/marks.h"
#include "util/units.h"

static bool is_empty(phi_trace *trace, phi_replay_desc desc)
{
    const phi_process *process = &trace->processes.items[desc.process];
    if (trace->recording.sample_bytes && !*process->unseen)
        return false; /* it may just have had no sample */
    if (process->allocations || !process->events)
        return !process->allocations;
    desc.ignores_calls = true;
    phi_replay *replay = phi_replay_open(trace, &desc);
    const phi_event *event = phi_replay_next(replay);
    while (event && !(event->kind == PHI_EVENT_HEAP && event->as.heap.call == PHI_HEAP_ALLOC) &&
           !(event->kind == PHI_EVENT_ARENA && event->as.arena.what == PH_MARK_ARENA_ALLOC))
        event = phi_replay_next(replay);
    bool found = event != NULL;
    phi_replay_close(replay);
    return !found;
}

phi_scope phi_scope_whole(phi_trace *trace, const phi_config *config, phi_callstacks *callstacks,
                          phi_replay_desc replay)
{
    replay.frame_source = phi_replay_frame_source(trace, &replay);
    if (!replay.slice_ns)
        replay.slice_ns = trace->recording.slice_ns;
    uint32_t frames = phi_replay_frame_count(trace, &replay);
    phi_bound end = {frames + 1, 0};
    return (phi_scope){
        trace,  config, callstacks, replay,          frames,
        {1, 0}, end,    end,        PHI_MALLOC_HEAP, .is_empty = is_empty(trace, replay)};
}

const char *phi_frame_word(const phi_scope *scope)
{
    return scope->replay.frame_source == PHI_FRAMES_TIME ? "slice" : "frame";
}

char *phi_scope_overflow(const phi_scope *scope)
{
    if (scope->to.frame <= scope->frames || !phi_replay_is_overlong(scope->trace, &scope->replay))
        return NULL;
    return phi_format("%s passes the limit of %s %ss, and the rest counts as shutdown; stop before "
                      "it with --to last, or take longer slices with --frames time:1s",
                      scope->trace->path, phi_show_count(PHI_FRAMES_MAX).text,
                      phi_frame_word(scope));
}

phi_steady phi_scope_steady(const phi_scope *scope)
{
    phi_steady steady = {.first = PHI_MAX(scope->config->warmup + 1, scope->from.frame),
                         .last = PHI_MIN(scope->to.frame, scope->frames)};
    if (!scope->counted)
        return steady;
    while (steady.first <= steady.last && !scope->counted[steady.first])
        steady.first++;
    while (steady.first <= steady.last && !scope->counted[steady.last])
        steady.last--;
    for (uint32_t frame = steady.first; frame <= steady.last; frame++)
        steady.skipped += !scope->counted[frame];
    return steady;
}

uint32_t phi_fault_intact_frame(const phi_scope *scope, const phi_event *event)
{
    uint64_t time_ns = event->as.fault.intact_ns, start_ns = phi_scope_process(scope)->start_ns;
    unsigned source = scope->replay.frame_source;
    uint64_t ended = source == PHI_FRAMES_TIME
                         ? (time_ns - PHI_MIN(start_ns, time_ns)) / scope->replay.slice_ns
                         : event->as.fault.intact_frames[source - PHI_FRAMES_PRESENT];
    return time_ns ? (uint32_t)PHI_MIN(ended, event->frame - 1) + 1 : 0;
}
