/* Merges the rings by stamp, and turns calls into events. The game can write anywhere in a ring, so
 * nothing read from one is trusted to keep us in bounds. */
#include "collect/state.h"

enum { BATCH = 2048, FETCH_WORDS = 64, LINE_WORDS = 8 };

#define ADDRESS_MASK (((uint64_t)1 << PHI_ALIGN_SHIFT) - 1)
#define SIZE_LIMIT ((uint64_t)1 << 48)

/* The words before the stack; 0 for a kind that does not exist. */
PHI_INLINE unsigned fixed_words(const uint64_t *record, uint64_t head)
{
    static const uint8_t words[8] = {
        [PHI_RECORD_ALLOC] = 4,    [PHI_RECORD_FREE] = 3,     [PHI_RECORD_REALLOC] = 5,
        [PHI_RECORD_RESIZING] = 3, [PHI_RECORD_FREE_END] = 3, [PHI_RECORD_NOTE] = 3};
    unsigned count = words[phi_head_kind(head)];
    if (PHI_UNLIKELY(phi_head_kind(head) == PHI_RECORD_NOTE))
        count +=
            phi_shape_values(record[PHI_WORD_SHAPE]) + phi_shape_text_words(record[PHI_WORD_SHAPE]);
    return count;
}

PHI_INLINE uint64_t load_head(const uint64_t *record)
{
    return __atomic_load_n(&record[PHI_WORD_HEAD], __ATOMIC_RELAXED);
}

PHI_NOINLINE static void note_call(phi_source *source, const phi_timing *timing, unsigned call,
                                   uint32_t stack, phi_event_detail detail)
{
    phi_stream_note(&source->image->stream, &(phi_event){.kind = PHI_EVENT_CALL,
                                                         .call = (uint8_t)call,
                                                         .tag = source->thread->tag,
                                                         .thread = timing->thread,
                                                         .stack = stack,
                                                         .time_ns = 1000 * timing->time_us,
                                                         .duration_ns = timing->duration_ns,
                                                         .as = detail});
}

#define DETAIL(kind, ...) ((phi_event_detail){.call = {.outcome = PHI_OUTCOME_##kind, __VA_ARGS__}})

PHI_NOINLINE static void note_forbidden(phi_collector *collector, phi_source *source,
                                        const phi_block *block)
{
    const phi_game_thread *thread = source->thread;
    phi_image_note(
        collector, source->image,
        &(phi_event){.kind = PHI_EVENT_FAULT,
                     .call = block->call,
                     .tag = block->tag,
                     .thread = block->thread,
                     .stack = block->stack,
                     .text = thread->no_alloc_scopes.items[thread->no_alloc_scopes.count - 1],
                     .as.fault = {.kind = PHI_FAULT_FORBIDDEN_ALLOC,
                                  .address = block->address,
                                  .size = block->size,
                                  .allocated_stack = block->stack,
                                  .allocated_thread = block->thread,
                                  .allocated_tag = block->tag}});
    collector->has_faults = true;
}

/* Field by field: a copy of a struct that was just built stalls on its narrow stores. */
PHI_INLINE void read_block(phi_block *block, const phi_source *source, const uint64_t *record,
                           uint64_t head, uint32_t stack)
{
    block->address = record[PHI_WORD_ADDRESS] & ADDRESS_MASK;
    block->size = record[PHI_WORD_SIZE];
    block->stack = stack;
    block->tag = source->thread->tag;
    block->call = (uint8_t)phi_head_call(head);
    block->align_log2 = record[PHI_WORD_ADDRESS] >> PHI_ALIGN_SHIFT & 63;
}

PHI_INLINE void take_alloc(phi_collector *collector, phi_source *source, const phi_timing *timing,
                           phi_block *block)
{
    phi_stream *stream = &source->image->stream;
    if (PHI_UNLIKELY(!block->address || block->size >= SIZE_LIMIT)) {
        note_call(source, timing, block->call, block->stack, DETAIL(FAILED, .size = block->size));
        return;
    }
    phi_stream_alloc(stream, timing, phi_stream_place(stream, timing, block->address), block);
    if (PHI_UNLIKELY(source->thread->no_alloc_scopes.count))
        note_forbidden(collector, source, block);
}

/* After a pause most unknown blocks were simply allocated in it. A forked child's are kept, since
 * they may be inherited. */
static bool notes_unknown_blocks(const phi_collector *collector, const phi_image *image)
{
    return !image->has_gap || collector->tables.processes.items[image->index].forked_from >= 0;
}

/* Returns the block's size, or 0 if it is unknown. */
PHI_INLINE uint64_t take_free(phi_collector *collector, phi_source *source,
                              const phi_timing *timing, uint64_t address, unsigned call,
                              uint32_t stack)
{
    phi_block block;
    if (PHI_LIKELY(phi_stream_take(&source->image->stream, address, &block))) {
        phi_stream_free(&source->image->stream, timing, &block, call, stack);
        if (PHI_UNLIKELY(source->image->stream.history))
            phi_history_add(source->image->stream.history, &block, stack, timing->thread);
        return block.size;
    }
    phi_faults_note_free(collector, source, NULL, address, stack);
    if (notes_unknown_blocks(collector, source->image))
        note_call(source, timing, call, stack, DETAIL(UNKNOWN_BLOCK, .address = address));
    return 0;
}

static void take_realloc(phi_collector *collector, phi_source *source, const phi_timing *timing,
                         phi_block *block, uint64_t old_address)
{
    phi_stream *stream = &source->image->stream;
    phi_block old;
    bool is_known = phi_stream_end_resize(stream, old_address, source->index, &old);
    bool notes_unknown = !is_known && notes_unknown_blocks(collector, source->image);
    if (PHI_UNLIKELY(stream->history) && block->address != old_address &&
        (block->address || !block->size))
        phi_faults_note_free(collector, source, is_known ? &old : NULL, old_address, block->stack);
    if (block->size >= SIZE_LIMIT || (!block->address && block->size)) {
        if (is_known)
            phi_stream_put_back(stream, &old);
        note_call(source, timing, block->call, block->stack,
                  DETAIL(FAILED, .size = block->size, .address = old_address));
    } else if (!block->address || collector->is_paused) {
        if (is_known)
            phi_stream_free(stream, timing, &old, block->call, block->stack);
        else if (notes_unknown)
            note_call(source, timing, block->call, block->stack,
                      DETAIL(UNKNOWN_BLOCK, .address = old_address));
    } else {
        phi_block_entry *entry = phi_stream_place(stream, timing, block->address);
        if (is_known)
            phi_stream_replaced(stream, timing, &old);
        else if (notes_unknown)
            note_call(source, &(phi_timing){timing->time_us, 0, timing->thread}, block->call,
                      block->stack,
                      DETAIL(UNKNOWN_BLOCK, .address = old_address, .replaced = true));
        phi_stream_alloc(stream, timing, entry, block);
        if (PHI_UNLIKELY(source->thread->no_alloc_scopes.count))
            note_forbidden(collector, source, block);
    }
}

static void note_late_time(phi_source *source, const phi_timing *timing, unsigned call,
                           uint64_t address, uint32_t stack)
{
    uint64_t size = address == source->late_address ? source->late_size : 0;
    note_call(source, timing, call, stack, DETAIL(LATE_TIME, .size = size, .address = address));
}

/* A FREE without a duration: slow, or still running. Returns the words to move on by. */
PHI_NOINLINE static unsigned take_untimed_free(phi_collector *collector, phi_source *source,
                                               const phi_timing *timing, const uint64_t *record,
                                               unsigned words, uint32_t stack)
{
    uint64_t address = record[PHI_WORD_ADDRESS], next = source->position + words;
    const uint64_t *end = phi_ring_at(source->ring, next);
    source->late_address = address;

    /* Its FREE_END, which follows in a timing, completes it. */
    if (next < source->head && phi_head_kind(load_head(end)) == PHI_RECORD_FREE_END &&
        end[PHI_WORD_ADDRESS] == address) {
        source->is_joining = true;
        source->joining_stamp = record[PHI_WORD_STAMP];
        return words;
    }
    source->late_size =
        take_free(collector, source, timing, address, phi_head_call(load_head(record)), stack);
    source->is_late = true;
    source->late_words = words;
    return 0;
}

static void take_free_end(phi_collector *collector, phi_source *source, const phi_timing *timing,
                          uint64_t address, unsigned call, uint32_t stack)
{
    if (source->is_joining)
        take_free(collector, source, timing, address, call, stack);
    else
        note_late_time(source, timing, call, address, stack);
    source->is_joining = false;
}

PHI_INLINE void leave_out_guards(phi_collector *collector, phi_source *source, phi_timing *timing)
{
    uint64_t guard_ns = phi_clock_duration_ns(&collector->clock, source->guard_ticks);
    timing->duration_ns -= PHI_MIN(guard_ns, timing->duration_ns - 1);
    source->guard_ticks = 0;
}

PHI_INLINE bool is_sound(const phi_source *source, uint64_t head, unsigned fixed)
{
    /* Bit N: call N may appear in such a record. */
    enum { ALLOCATES = (1 << PHI_CALL_FREE) - 1, FREES = (1 << PHI_CALLS) - 1 - ALLOCATES };
    enum { RESIZES = 1 << PHI_CALL_REALLOC | 1 << PHI_CALL_REALLOCARRAY };
    static const uint16_t calls[8] = {
        [PHI_RECORD_ALLOC] = ALLOCATES, [PHI_RECORD_FREE] = FREES,
        [PHI_RECORD_REALLOC] = RESIZES, [PHI_RECORD_RESIZING] = RESIZES,
        [PHI_RECORD_FREE_END] = FREES,  [PHI_RECORD_NOTE] = 1};
    unsigned words = fixed + phi_head_add(head);
    return (calls[phi_head_kind(head)] >> phi_head_call(head) & 1) &
           (words <= source->head - source->position) & (words <= PHI_RECORD_WORDS_MAX) &
           (phi_head_keep(head) <= source->chain.depth) &
           (phi_head_keep(head) + phi_head_add(head) <= PHI_DEPTH_MAX);
}

/* Returns false if the record is unsound. */
PHI_INLINE bool take_record(phi_collector *collector, phi_source *source)
{
    const uint64_t *record = phi_ring_at(source->ring, source->position);
    uint64_t head = load_head(record);
    unsigned fixed = fixed_words(record, head), words = fixed + phi_head_add(head);
    unsigned kind = phi_head_kind(head), call = phi_head_call(head);
    if (PHI_UNLIKELY(!is_sound(source, head, fixed) ||
                     (!source->thread && (kind != PHI_RECORD_NOTE || head & PHI_HEAD_HAS_STACK))))
        return false;

    uint32_t stack =
        head & PHI_HEAD_HAS_STACK
            ? phi_code_stack(&source->image->code, &source->chain, head, record + fixed)
            : 0;
    phi_timing timing = {phi_collector_advance(collector, source->stamp),
                         phi_clock_duration_ns(&collector->clock, phi_head_ticks(head)),
                         source->thread ? source->thread->index : 0};
    if (PHI_UNLIKELY(timing.duration_ns > collector->scans.suspect_ns))
        timing.duration_ns = phi_scans_discount(collector, source->image, record[PHI_WORD_STAMP],
                                                phi_head_ticks(head));
    if (PHI_UNLIKELY(source->guard_ticks) && timing.duration_ns)
        leave_out_guards(collector, source, &timing);
    uint64_t address = record[PHI_WORD_ADDRESS];
    phi_block block;
    if (kind == PHI_RECORD_ALLOC) {
        read_block(&block, source, record, head, stack);
        take_alloc(collector, source, &timing, &block);
    } else if (kind == PHI_RECORD_FREE && PHI_LIKELY(timing.duration_ns))
        take_free(collector, source, &timing, address, call, stack);
    else if (kind == PHI_RECORD_FREE)
        words = take_untimed_free(collector, source, &timing, record, words, stack);
    else if (kind == PHI_RECORD_RESIZING)
        phi_stream_begin_resize(&source->image->stream, address, source->index);
    else if (kind == PHI_RECORD_REALLOC) {
        read_block(&block, source, record, head, stack);
        take_realloc(collector, source, &timing, &block, record[PHI_WORD_OLD_ADDRESS]);
    } else if (kind == PHI_RECORD_FREE_END)
        take_free_end(collector, source, &timing, address, call, stack);
    else
        phi_take_note(collector, source, record, stack);
    source->position += words;
    return true;
}

/* Moves past a late FREE once it has its duration, or its thread has gone on. */
PHI_NOINLINE static bool settle_late_free(phi_collector *collector, phi_source *source)
{
    uint64_t head = load_head(phi_ring_at(source->ring, source->position));
    if (phi_head_ticks(head))
        note_late_time(source,
                       &(phi_timing){collector->time_us,
                                     phi_clock_duration_ns(&collector->clock, phi_head_ticks(head)),
                                     source->thread->index},
                       PHI_MIN(phi_head_call(head), PHI_CALLS - 1u), source->late_address, 0);
    else if (source->position + source->late_words == source->head && !source->is_gone)
        return false;
    source->position += source->late_words;
    source->is_late = false;
    return true;
}

/* Looks some records ahead within the segment, so that their blocks are in the cache in time. */
static void fetch_ahead(phi_source *source, const uint64_t *record)
{
    const phi_blocks *blocks = &source->image->stream.blocks;
    uint64_t position = source->position, at = PHI_MAX(source->fetched, position);
    uint64_t segment_end = (position | (PHI_SEGMENT_WORDS - 1)) + 1;
    uint64_t end =
        PHI_MIN(PHI_MIN(position + 2 * (uint64_t)FETCH_WORDS, source->head), segment_end);
    for (unsigned line = 0; line < FETCH_WORDS; line += LINE_WORDS)
        __builtin_prefetch(record + (3 * (size_t)FETCH_WORDS + line));
    while (at < end && blocks->recent) {
        const uint64_t *ahead = record + (at - position);
        uint64_t head = load_head(ahead);
        unsigned fixed = fixed_words(ahead, head);
        phi_blocks_prefetch(blocks, ahead[PHI_WORD_ADDRESS] & ADDRESS_MASK);
        at = fixed ? at + fixed + phi_head_add(head) : segment_end;
    }
    source->fetched = at;
}

/* Sets the stamp of the source's next record; false if there is none. */
PHI_INLINE bool peek(phi_collector *collector, phi_source *source)
{
    if (PHI_UNLIKELY(source->is_late) && !settle_late_free(collector, source))
        return false;
    source->position = phi_ring_skip_wrap(source->ring, source->position, source->head);
    if (source->position >= source->head)
        return false;
    const uint64_t *record = phi_ring_at(source->ring, source->position);
    if (source->fetched < source->position + FETCH_WORDS)
        fetch_ahead(source, record);
    source->stamp =
        PHI_UNLIKELY(source->is_joining) ? source->joining_stamp : record[PHI_WORD_STAMP];

    /* A stamp far in the future would keep the ring, and so the game, waiting for ever. */
    if (PHI_UNLIKELY(source->stamp > collector->implausible_stamp))
        source->stamp = 0;
    return true;
}

static void sift_down(phi_collector *collector, size_t at)
{
    phi_source **heap = collector->merging.items, *moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < collector->merging.count; at = child) {
        child +=
            child + 1 < collector->merging.count && heap[child + 1]->stamp < heap[child]->stamp;
        if (heap[child]->stamp >= moving->stamp)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* Takes the earliest source's records for as long as they are the earliest, up to a batch. */
static unsigned take_run(phi_collector *collector, uint64_t limit, unsigned most)
{
    phi_source **heap = collector->merging.items, *source = heap[0];
    uint64_t until = limit;
    for (size_t child = 1; child <= 2 && child < collector->merging.count; child++)
        until = PHI_MIN(until, heap[child]->stamp);

    unsigned count = 0;
    bool has_more;
    do {
        if (PHI_UNLIKELY(!take_record(collector, source))) {
            phi_collector_stop(collector, PHI_RING_DAMAGED);
            return count;
        }
        has_more = peek(collector, source);
    } while (++count < most && has_more && source->stamp <= until);

    if (!has_more || source->stamp > limit)
        heap[0] = heap[--collector->merging.count];
    sift_down(collector, 0);
    return count;
}

static void after_batch(phi_collector *collector)
{
    atomic_fetch_add_explicit(&collector->session->heartbeat, 1, memory_order_relaxed);
    for (size_t i = 0; i < collector->sources.count; i++) {
        phi_source *source = collector->sources.items[i];
        if (source->released == source->position)
            continue;
        source->released = source->position;
        source->reach =
            PHI_MAX(source->reach,
                    (uint64_t)(phi_ring_at(source->ring, source->position) - source->ring->words));
        phi_ring_release(source->ring, source->position);
        if (source->image->is_known)
            phi_stream_tend(&source->image->stream);
    }
}

uint64_t phi_drain(phi_collector *collector, uint64_t limit)
{
    collector->implausible_stamp =
        collector->clock.now.stamp + phi_clock_ticks(&collector->clock, 60000000000u);
    collector->merging.count = 0;
    for (size_t i = 0; i < collector->sources.count; i++) {
        phi_source *source = collector->sources.items[i];
        source->head = atomic_load_explicit(&source->ring->head, memory_order_acquire);
        if (source->head - source->position > PHI_RING_WORDS)
            phi_collector_stop(collector, PHI_RING_DAMAGED);
        else if (peek(collector, source) && source->stamp <= limit)
            *PHI_PUSH(&collector->merging) = source;
    }
    for (size_t at = collector->merging.count / 2; at-- > 0;)
        sift_down(collector, at);

    uint64_t total = 0;
    do {
        unsigned count = 0;
        while (count < BATCH && collector->merging.count && !collector->has_stopped)
            count += take_run(collector, limit, BATCH - count);
        after_batch(collector);
        total += count;
    } while (collector->merging.count && !collector->has_stopped);
    return total;
}
