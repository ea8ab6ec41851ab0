#include "trace/replay.h"

#include "trace/checkpoint.h"
#include "trace/index_cache.h"
#include "trace/index_reader.h"
#include "trace/inheritance.h"

struct phi_replay {
    phi_event event;
    phi_decoder decoder;
    phi_live live;
    phi_trace *trace;
    phi_replay_desc desc; /* with its defaults filled in */
    uint32_t process;     /* being decoded: an ancestor while the inheritance is worked out */
    size_t next_chunk;
    size_t resume_chunk; /* the calls of earlier chunks are passed over */
    uint64_t chunk_offset;
    uint32_t frames_ended;
    uint64_t slice_end_us; /* UINT64_MAX without time slices */
    bool inheriting, stopped;
    size_t inherit_cursor;
    phi_inheritance inheritance;
    phi_index_reader *index;         /* NULL unless some stretches come as sums */
    uint32_t frame_thread;           /* that ended the last frame */
    PHI_VECTOR(uint64_t) frame_ends; /* while passing over chunks: each frame's last id */
};

enum phi_frame_source phi_replay_frame_source(const phi_trace *trace, const phi_replay_desc *desc)
{
    return phi_process_frame_source(&trace->processes.items[desc->process],
                                    desc->frame_source ? desc->frame_source
                                                       : trace->recording.frame_source);
}

static uint64_t slice_ns_of(const phi_trace *trace, const phi_replay_desc *desc)
{
    return desc->slice_ns ? desc->slice_ns : trace->recording.slice_ns;
}

static uint64_t count_frames(const phi_trace *trace, const phi_replay_desc *desc)
{
    const phi_process *process = &trace->processes.items[desc->process];
    enum phi_frame_source source = phi_replay_frame_source(trace, desc);
    return source == PHI_FRAMES_TIME
               ? (process->end_ns - process->start_ns) / slice_ns_of(trace, desc) + 1
               : process->frames[source];
}

uint32_t phi_replay_frame_count(const phi_trace *trace, const phi_replay_desc *desc)
{
    return (uint32_t)PHI_MIN(count_frames(trace, desc), PHI_FRAMES_MAX);
}

bool phi_replay_is_overlong(const phi_trace *trace, const phi_replay_desc *desc)
{
    return count_frames(trace, desc) > PHI_FRAMES_MAX;
}

static const phi_process *process_of(const phi_replay *replay)
{
    return &replay->trace->processes.items[replay->desc.process];
}

static uint32_t frames_promised(const phi_replay *replay)
{
    return phi_replay_frame_count(replay->trace, &replay->desc);
}

static uint64_t slice_end_ns(const phi_replay *replay)
{
    uint64_t length_ns;
    if (__builtin_mul_overflow(replay->desc.slice_ns, replay->frames_ended + 1ull, &length_ns))
        length_ns = UINT64_MAX;
    return process_of(replay)->start_ns + PHI_MIN(length_ns, 1000 * PHI_TIME_US_MAX);
}

static void plan_slice(phi_replay *replay)
{
    bool slicing =
        replay->desc.frame_source == PHI_FRAMES_TIME && replay->frames_ended < PHI_FRAMES_MAX;
    replay->slice_end_us = slicing ? (slice_end_ns(replay) + 999) / 1000 : UINT64_MAX;
}

static void stop_damaged(phi_replay *replay)
{
    phi_trace_damaged(replay->trace, replay->chunk_offset);
    replay->stopped = true;
}

static void resume(phi_replay *replay, const phi_chunk_list *chunks)
{
    ssize_t added = phi_checkpoint_load(&replay->decoder, chunks, replay->resume_chunk,
                                        replay->frame_ends.items, replay->frame_ends.count);
    replay->decoder.bad = added < 0;
    replay->inheriting = added > 0;
    replay->inherit_cursor = replay->live.old.count - (size_t)added;
}

/* The frame that is under way at the end of an EVENTS chunk. */
static uint32_t frame_after(const phi_replay *replay, const phi_chunk_entry *entry)
{
    uint64_t ended = entry->numbers[PHI_EVENTS_FRAMES + replay->desc.frame_source];
    uint64_t time_ns = 1000 * entry->numbers[PHI_EVENTS_LAST_US];
    if (replay->desc.frame_source == PHI_FRAMES_TIME)
        ended = (time_ns - PHI_MIN(process_of(replay)->start_ns, time_ns)) / replay->desc.slice_ns;
    return (uint32_t)PHI_MIN(ended, PHI_FRAMES_MAX) + 1;
}

/* Of time slices, only the recording's own have. */
static bool has_totals(const phi_trace *trace, const phi_replay_desc *desc)
{
    return desc->frame_source != PHI_FRAMES_TIME ||
           slice_ns_of(trace, desc) == trace->recording.slice_ns;
}

static enum phi_sums choose_sums(const phi_replay *replay, uint32_t first_frame,
                                 const phi_chunk_entry *last)
{
    const phi_replay_desc *desc = &replay->desc;
    unsigned ways = desc->choose_sums(desc->sums_context, first_frame, frame_after(replay, last));
    if (!has_totals(replay->trace, desc))
        ways &= ~(unsigned)PHI_SUMS_BY_FRAME;
    return ways & -ways;
}

/* Returns whether the chunk's calls are passed over. */
static bool consult_index(phi_replay *replay, const phi_chunk_list *chunks, size_t at)
{
    const phi_chunk_entry *last = phi_index_reader_find_stretch(replay->index, chunks, at);
    if (last)
        phi_index_reader_begin(replay->index, last,
                               choose_sums(replay, replay->frames_ended + 1, last));
    return phi_index_reader_enter(replay->index, &chunks->items[at]);
}

/* The position of the first EVENTS chunk from `at` on; their count if there is none. */
static size_t find_events(const phi_chunk_list *chunks, size_t at)
{
    while (at < chunks->count && chunks->items[at].type != PHI_CHUNK_EVENTS)
        at++;
    return at;
}

static bool load_next_chunk(phi_replay *replay)
{
    const phi_trace *trace = replay->trace;
    const phi_chunk_list *chunks = &trace->file->streams.items[replay->process];
    if (phi_replay_is_cancelled(&replay->desc)) {
        replay->stopped = true;
        return false;
    }
    size_t at = find_events(chunks, replay->next_chunk);
    if (at == chunks->count ||
        (replay->desc.follow && trace->growing && replay->process == replay->desc.process &&
         chunks->items[at].numbers[PHI_EVENTS_LOCATIONS] > trace->named_locations))
        return false;

    if (replay->live.old.count - replay->live.old_dead > replay->desc.live_blocks_max) {
        phi_trace_too_large(replay->trace, replay->desc.live_blocks_max, "live blocks");
        replay->stopped = true;
        return false;
    }
    replay->next_chunk = at + 1;
    replay->chunk_offset = chunks->items[at].offset;
    if (at && at == replay->resume_chunk)
        resume(replay, chunks);
    phi_decoder_load(&replay->decoder, &chunks->items[at],
                     replay->index ? consult_index(replay, chunks, at) : at < replay->resume_chunk);
    at = find_events(chunks, at + 1);
    if (at < chunks->count && !replay->decoder.notes_only && !replay->desc.follow)
        phi_decoder_expect(&replay->decoder, &chunks->items[at]);
    return true;
}

/* The collector does not know what a forked child inherited, so it wrote an unknown free. */
static void resolve_inherited(phi_replay *replay)
{
    phi_event *event = &replay->event;
    if (event->kind != PHI_EVENT_CALL || event->as.call.outcome != PHI_OUTCOME_UNKNOWN_BLOCK)
        return;
    uint64_t id = phi_inheritance_find(&replay->inheritance, &replay->live, event->as.call.address);
    if (!id || !phi_live_take_old(&replay->live, id, &event->block))
        return;
    event->kind = PHI_EVENT_FREE;
    event->tag = event->block.tag;
    event->replaced = replay->decoder.replacing =
        event->as.call.replaced && !replay->decoder.notes_only;
}

static void start_image(phi_replay *replay, uint32_t process)
{
    phi_decoder_fini(&replay->decoder);
    phi_decoder_init(&replay->decoder, replay->trace, &replay->live);
    replay->decoder.time_us = replay->trace->processes.items[process].start_ns / 1000;
    /* A forked child's frees are matched by address. */
    replay->decoder.ignores_addresses =
        replay->desc.ignores_addresses && process_of(replay)->forked_from < 0;
    replay->decoder.ignores_heap_calls = replay->desc.ignores_heap_calls;
    replay->process = process;
    replay->next_chunk = 0;
    phi_inheritance_take_over(&replay->inheritance, &replay->live);
}

static bool run_to_fork(phi_replay *replay, uint64_t fork_id)
{
    phi_event *event = &replay->event;
    _Alignas(phi_event) char run[PHI_RUN_CALLS * PHI_CALL_BYTES];
    for (;;) {
        if (phi_decode_calls(&replay->decoder, run, PHI_RUN_CALLS, 0, UINT64_MAX))
            continue;
        enum phi_decoded decoded = phi_decode(&replay->decoder, event, UINT64_MAX);
        if (decoded == PHI_DECODED_ALL && load_next_chunk(replay))
            continue;
        if (decoded != PHI_DECODED_EVENT)
            return false;
        if (event->kind == PHI_EVENT_FORK && event->as.fork.id == fork_id)
            return true;
        resolve_inherited(replay);
    }
}

static void replay_ancestors(phi_replay *replay)
{
    phi_trace *trace = replay->trace;
    const phi_process *processes = trace->processes.items;
    PHI_AUTO PHI_VECTOR(uint32_t) descendants = {0};
    for (uint32_t at = replay->desc.process; processes[at].forked_from >= 0;
         at = (uint32_t)processes[at].forked_from)
        *PHI_PUSH(&descendants) = at;

    while (descendants.count && !replay->stopped) {
        const phi_process *child = &processes[descendants.items[--descendants.count]];
        start_image(replay, (uint32_t)child->forked_from);
        replay->stopped = !run_to_fork(replay, child->fork_id);
    }
    if (replay->stopped && trace->complete && !phi_replay_is_cancelled(&replay->desc))
        stop_damaged(replay);
    if (replay->stopped) {
        /* Blocks that the caller was never given must not show up as live. */
        phi_live_fini(&replay->live);
        phi_live_init(&replay->live);
    }
    replay->inheriting = replay->live.last_id != 0;
}

/* A forked child has no index: which blocks it frees is known only by replaying its parent. Nor
 * has a sampled trace, whose few blocks each have a weight of their own. */
static bool may_use_index(const phi_trace *trace, uint32_t process)
{
    return phi_stretch_events() && trace->processes.items[process].forked_from < 0 &&
           !trace->recording.sample_bytes;
}

bool phi_replay_has_sums(const phi_trace *trace, const phi_replay_desc *desc)
{
    return may_use_index(trace, desc->process) && phi_trace_has_index(trace, desc->process) &&
           has_totals(trace, desc);
}

static bool open_index(phi_replay *replay)
{
    const phi_replay_desc *desc = &replay->desc;
    uint64_t stretch_events = phi_stretch_events();
    if (!desc->choose_sums || !desc->ignores_addresses || desc->follow ||
        !may_use_index(replay->trace, desc->process))
        return false;
    const phi_chunk_list *chunks = &replay->trace->file->streams.items[desc->process];
    uint64_t events = 0, spared = 0;
    uint32_t frame = 1;
    for (size_t i = 0; i < chunks->count; i++) {
        const phi_chunk_entry *entry = &chunks->items[i];
        if (entry->type != PHI_CHUNK_EVENTS)
            continue;
        spared += choose_sums(replay, frame, entry) ? entry->numbers[PHI_EVENTS_COUNT] - events : 0;
        events = entry->numbers[PHI_EVENTS_COUNT];
        frame = frame_after(replay, entry);
    }
    const phi_trace_index *index =
        spared >= stretch_events ? phi_trace_index_find(replay->trace, desc->process, desc->cancel)
                                 : NULL;
    if (index)
        replay->index = phi_index_reader_open(index, &replay->decoder);
    return index != NULL;
}

phi_replay *phi_replay_open(phi_trace *trace, const phi_replay_desc *desc)
{
    phi_replay *replay = phi_zalloc(1, sizeof *replay);
    replay->trace = trace;
    replay->desc = *desc;
    replay->desc.frame_source = (uint8_t)phi_replay_frame_source(trace, desc);
    replay->desc.slice_ns = slice_ns_of(trace, desc);
    replay->desc.live_blocks_max =
        desc->live_blocks_max ? desc->live_blocks_max : PHI_LIVE_BLOCKS_MAX;
    phi_live_init(&replay->live);
    replay_ancestors(replay);
    start_image(replay, desc->process);

    /* Only the recording's own slices are marked, and without marks a block has no frame. */
    enum phi_frame_source source = replay->desc.frame_source;
    if (desc->ignores_calls)
        replay->resume_chunk = SIZE_MAX;
    else if (!open_index(replay) &&
             (source != PHI_FRAMES_TIME || replay->desc.slice_ns == trace->recording.slice_ns))
        replay->resume_chunk =
            phi_checkpoint_choose(trace, desc->process, source, desc->first_frame);
    plan_slice(replay);
    return replay;
}

static const phi_event *end_frame(phi_replay *replay)
{
    if (replay->next_chunk <= replay->resume_chunk && replay->resume_chunk &&
        !replay->desc.ignores_calls)
        *PHI_PUSH(&replay->frame_ends) = replay->live.last_id;
    replay->frames_ended++;
    replay->frame_thread = replay->event.thread;
    plan_slice(replay);
    return &replay->event;
}

static const phi_event *end_slice(phi_replay *replay)
{
    replay->event =
        (phi_event){.kind = PHI_EVENT_FRAME,
                    .frame = replay->frames_ended + 1,
                    .time_ns = PHI_MIN(slice_end_ns(replay), process_of(replay)->end_ns),
                    .text = "",
                    .as.frame.source = PHI_FRAMES_TIME};
    return end_frame(replay);
}

/* The slices that follow the last event. */
static const phi_event *at_end(phi_replay *replay)
{
    bool more_to_come = replay->desc.follow && replay->trace->growing;
    if (more_to_come || replay->stopped || replay->frames_ended >= frames_promised(replay))
        return NULL;
    if (replay->desc.frame_source == PHI_FRAMES_TIME)
        return end_slice(replay);
    stop_damaged(replay);
    return NULL;
}

static const phi_event *next_inherited(phi_replay *replay)
{
    const phi_block *block = phi_live_next(&replay->live, &replay->inherit_cursor);
    replay->inheriting = block != NULL;
    if (!block)
        return NULL;
    replay->event = (phi_event){.kind = PHI_EVENT_INHERIT,
                                .call = block->call,
                                .tag = block->tag,
                                .thread = block->thread,
                                .stack = block->stack,
                                .frame = replay->frames_ended + 1,
                                .time_ns = 1000 * replay->decoder.time_us,
                                .block = *block,
                                .text = ""};
    return &replay->event;
}

/* Returns the decoded event, or NULL if it is not for the caller. */
static const phi_event *filter(phi_replay *replay)
{
    phi_event *event = &replay->event;
    if (event->kind == PHI_EVENT_HEAP)
        return replay->desc.ignores_heap_calls && event->as.heap.call != PHI_HEAP_DEFINE ? NULL
                                                                                         : event;
    if (replay->index && phi_ends_totals(event))
        phi_index_reader_expect_totals(replay->index);
    if (event->kind == PHI_EVENT_FRAME) {
        if (event->as.frame.source != replay->desc.frame_source ||
            event->as.frame.source == PHI_FRAMES_TIME || replay->frames_ended == PHI_FRAMES_MAX)
            return NULL;
        if (replay->frames_ended < frames_promised(replay))
            return end_frame(replay);
        stop_damaged(replay);
        return NULL;
    }
    if (event->kind >= PHI_EVENT_KINDS)
        return NULL;
    resolve_inherited(replay);
    return event;
}

static const phi_event *handle(phi_replay *replay, enum phi_decoded decoded, bool *is_final)
{
    switch (decoded) {
    case PHI_DECODED_EVENT:
        return filter(replay);
    case PHI_DECODED_LATER:
        return end_slice(replay);
    case PHI_DECODED_ALL:
        *is_final = !load_next_chunk(replay);
        return *is_final ? at_end(replay) : NULL;
    default:
        stop_damaged(replay);
        return NULL;
    }
}

const phi_event *phi_replay_next(phi_replay *replay)
{
    const phi_event *event = NULL;
    for (bool is_final = false; !event && !is_final && !replay->stopped;) {
        if (replay->inheriting) {
            event = next_inherited(replay);
            continue;
        }
        replay->event.frame = replay->frames_ended + 1;
        if (replay->index &&
            phi_index_reader_next(replay->index, &replay->event, replay->frame_thread))
            return &replay->event;
        event = handle(replay, phi_decode(&replay->decoder, &replay->event, replay->slice_end_us),
                       &is_final);
    }
    return event;
}

phi_calls phi_replay_next_calls(phi_replay *replay, void *out, size_t room)
{
    if (replay->inheriting || replay->stopped || replay->decoder.run.values_left)
        return (phi_calls){0};
    if (replay->index && replay->decoder.notes_only)
        return (phi_calls){
            out, phi_index_reader_next_frees(replay->index, out, room, replay->frames_ended + 1)};
    return (phi_calls){out, phi_decode_calls(&replay->decoder, out, room, replay->frames_ended + 1,
                                             replay->slice_end_us)};
}

const phi_block *phi_replay_next_live(const phi_replay *replay, size_t *cursor)
{
    return phi_live_next(&replay->live, cursor);
}

void phi_replay_close(phi_replay *replay)
{
    if (!replay)
        return;
    phi_index_reader_close(replay->index);
    phi_decoder_fini(&replay->decoder);
    phi_live_fini(&replay->live);
    phi_inheritance_fini(&replay->inheritance);
    free(replay->frame_ends.items);
    free(replay);
}
