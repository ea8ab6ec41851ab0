/* Merges the rings by stamp. The game can write anywhere in a ring, so nothing read from one is
 * trusted to keep us in bounds.
 *
 * Calls are gathered in one loop and taken in another, by when their blocks are in the cache. */
#include "collect/calls.h"

enum { GATHERED_MAX = 128, BATCH = 2048, FETCH_WORDS = 128 };

typedef struct {
    phi_collector *collector;
    size_t count;
    phi_call_record calls[GATHERED_MAX];
} gathering;

static void take_gathered(gathering *gathered)
{
    phi_calls_take(gathered->collector, gathered->calls, gathered->count);
    gathered->count = 0;
}

PHI_INLINE uint64_t load_head(const uint64_t *record)
{
    return __atomic_load_n(&record[PHI_WORD_HEAD], __ATOMIC_RELAXED);
}

/* By a head's low byte, which has its kind and call: the words of the record before any values, or
 * 0 if there is no such record. */
#define ENTRY(kind, call, words) [PHI_RECORD_##kind | (call) << PHI_HEAD_CALL] = (words)
#define RESIZES(call) ENTRY(REALLOC, call, 5), ENTRY(RESIZING, call, 3)
static uint8_t call_words[256] = {RESIZES(PHI_CALL_REALLOC), RESIZES(PHI_CALL_REALLOCARRAY)};

__attribute__((constructor)) static void fill_call_words(void)
{
    for (unsigned call = 0; call < PHI_CALLS; call++)
        if (call < PHI_CALL_FREE)
            call_words[PHI_RECORD_ALLOC | call << PHI_HEAD_CALL] = 4;
        else
            call_words[PHI_RECORD_FREE | call << PHI_HEAD_CALL] = 3;
}

/* 0 if the record is unsound. */
static unsigned words_of(const uint64_t *record, uint64_t head, uint64_t available)
{
    unsigned kind = phi_head_kind(head), words = call_words[(uint8_t)head];
    uint64_t shape = record[PHI_WORD_SHAPE];
    if (kind == PHI_RECORD_FREE_END)
        words = call_words[(uint8_t)(head - kind + PHI_RECORD_FREE)];
    else if (kind >= PHI_RECORD_NOTE && !phi_head_call(head))
        words = PHI_WORD_VALUES + phi_shape_values(shape) + phi_shape_text_words(shape);
    return words <= available && words <= PHI_RECORD_WORDS_MAX ? words : 0;
}

/* Gathers calls for as long as they are stamped up to `until`, lie in one segment, and have nothing
 * odd about them. Returns how many. */
PHI_INLINE size_t gather_plain(gathering *gathered, phi_source *source, uint64_t until)
{
    phi_collector *collector = gathered->collector;
    const phi_clock clock = collector->clock;
    const phi_blocks *blocks = &source->image->stream.blocks;
    const uint32_t *stacks = source->stacks.items;
    const size_t stack_count = source->stacks.count;
    const uint32_t thread = source->thread->index;
    const uint64_t ticks_max = collector->plain_ticks_max;
    const uint64_t *first = phi_ring_at(source->ring, source->position), *record = first;
    const uint64_t *end = first + PHI_MIN(source->head - source->position,
                                          PHI_SEGMENT_WORDS - source->position % PHI_SEGMENT_WORDS);
    phi_call_record *start = gathered->calls + gathered->count, *call = start;
    uint64_t time_us = collector->time_us;
    for (; call < gathered->calls + GATHERED_MAX; call++) {
        uint64_t head = load_head(record), stamp = record[PHI_WORD_STAMP];
        size_t words = call_words[(uint8_t)head];
        if (PHI_UNLIKELY(!words || record + words > end || stamp > until ||
                         phi_head_ticks(head) - 1 >= ticks_max ||
                         phi_head_stack(head) >= stack_count))
            break;
        __builtin_prefetch(record + FETCH_WORDS);
        phi_blocks_prefetch(blocks, phi_record_address(record));
        time_us = PHI_MAX(time_us, phi_clock_time_us(&clock, stamp));
        call->source = source;
        call->record = record;
        call->timing.time_us = time_us;
        call->timing.duration_ns = phi_clock_short_ns(&clock, phi_head_ticks(head));
        call->timing.thread = thread;
        call->stack = stacks[phi_head_stack(head)];
        call->kind = (uint8_t)phi_head_kind(head);
        call->call = (uint8_t)phi_head_call(head);
        record += words;
    }
    collector->time_us = time_us;
    source->position += (uint64_t)(record - first);
    gathered->count = (size_t)(call - gathered->calls);
    return (size_t)(call - start);
}

static bool take_stack(phi_source *source, const uint64_t *record, unsigned number, unsigned depth)
{
    if (!number || number >= PHI_STACK_NUMBERS || depth > PHI_DEPTH_MAX || !source->image->is_known)
        return false;
    while (source->stacks.count <= number)
        *PHI_PUSH(&source->stacks) = 0;
    source->stacks.items[number] = phi_code_stack(&source->image->code, record + PHI_WORD_VALUES,
                                                  depth, phi_shape_kind(record[PHI_WORD_SHAPE]));
    return true;
}

static uint32_t thread_of(const phi_source *source)
{
    return source->thread ? source->thread->index : 0;
}

/* Less what was not the allocator's doing. */
static uint64_t duration_of(phi_collector *collector, phi_source *source, const uint64_t *record,
                            uint64_t ticks)
{
    uint64_t ns = phi_clock_duration_ns(&collector->clock, ticks);
    if (ns > collector->scans.suspect_ns)
        ns = phi_scans_discount(collector, source->image, record[PHI_WORD_STAMP], ticks);
    if (ns && source->guard_ticks) {
        ns -= PHI_MIN(phi_clock_duration_ns(&collector->clock, source->guard_ticks), ns - 1);
        source->guard_ticks = 0;
    }
    return ns;
}

/* Whether the FREE_END of a FREE is there already, behind its stack if that is new. */
static bool has_end(const phi_source *source, uint64_t position, uint64_t address)
{
    const uint64_t *next = phi_ring_at(source->ring, position);
    if (position < source->head && phi_head_kind(load_head(next)) == PHI_RECORD_STACK) {
        position += words_of(next, load_head(next), source->head - position);
        next = phi_ring_at(source->ring, position);
    }
    return position < source->head && phi_head_kind(load_head(next)) == PHI_RECORD_FREE_END &&
           next[PHI_WORD_ADDRESS] == address;
}

/* A FREE without a duration: slow, or still running. Returns the words to move on by. */
static unsigned take_untimed_free(phi_collector *collector, const phi_call_record *call,
                                  unsigned words)
{
    phi_source *source = call->source;
    source->late_address = call->record[PHI_WORD_ADDRESS];
    if (has_end(source, source->position + words, source->late_address)) {
        source->is_joining = true;
        source->joining_stamp = call->record[PHI_WORD_STAMP];
        return words;
    }
    source->late_size = phi_calls_take_free(collector, call);
    source->is_late = true;
    return 0;
}

static void take_free_end(phi_collector *collector, const phi_call_record *call)
{
    if (call->source->is_joining)
        phi_calls_take_free(collector, call);
    else
        phi_calls_note_late_time(call, call->record[PHI_WORD_ADDRESS]);
    call->source->is_joining = false;
}

/* Takes one record of any kind. Returns false if it is unsound. */
PHI_NOINLINE static bool take_record(gathering *gathered, phi_source *source)
{
    phi_collector *collector = gathered->collector;
    const uint64_t *record = phi_ring_at(source->ring, source->position);
    uint64_t head = load_head(record);
    unsigned kind = phi_head_kind(head), number = phi_head_stack(head);
    unsigned words = words_of(record, head, source->head - source->position);
    if (words && kind == PHI_RECORD_STACK) {
        source->position += words;
        return take_stack(source, record, number, words - PHI_WORD_VALUES);
    }
    take_gathered(gathered);
    if (!words || number >= source->stacks.count || (!source->thread && kind != PHI_RECORD_NOTE))
        return false;

    phi_call_record call = {source,
                            record,
                            {phi_collector_advance(collector, source->stamp),
                             duration_of(collector, source, record, phi_head_ticks(head)),
                             thread_of(source)},
                            source->stacks.items[number],
                            (uint8_t)kind,
                            (uint8_t)phi_head_call(head)};
    if (kind == PHI_RECORD_NOTE)
        phi_take_note(collector, source, record, call.stack);
    else if (kind == PHI_RECORD_FREE_END)
        take_free_end(collector, &call);
    else if (kind == PHI_RECORD_FREE && !call.timing.duration_ns)
        words = take_untimed_free(collector, &call, words);
    else
        phi_calls_take(collector, &call, 1);
    source->position += words;
    return true;
}

/* Moves past a late FREE once it has its duration, or its thread has gone on. Nothing is gathered
 * at that time. */
PHI_NOINLINE static bool settle_late_free(phi_collector *collector, phi_source *source)
{
    uint64_t head = load_head(phi_ring_at(source->ring, source->position));
    unsigned words = PHI_WORD_ADDRESS + 1;
    if (phi_head_ticks(head))
        phi_calls_note_late_time(
            &(phi_call_record){
                .source = source,
                .timing = {collector->time_us,
                           phi_clock_duration_ns(&collector->clock, phi_head_ticks(head)),
                           thread_of(source)},
                .call = (uint8_t)PHI_MIN(phi_head_call(head), PHI_CALLS - 1u)},
            source->late_address);
    else if (source->position + words == source->head && !source->is_gone)
        return false;
    source->position += words;
    source->is_late = false;
    return true;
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

/* Takes some of the earliest source's records, and none that another's precede. */
static size_t take_run(gathering *gathered, uint64_t limit)
{
    phi_collector *collector = gathered->collector;
    phi_source **heap = collector->merging.items, *source = heap[0];
    uint64_t until = limit;
    for (size_t child = 1; child <= 2 && child < collector->merging.count; child++)
        until = PHI_MIN(until, heap[child]->stamp);

    bool may_be_plain = source->thread && !source->guard_ticks && !source->is_joining;
    size_t count = may_be_plain ? gather_plain(gathered, source, until) : 0;
    if (!count && !take_record(gathered, source))
        phi_collector_stop(collector, PHI_RING_DAMAGED);
    if (gathered->count == GATHERED_MAX)
        take_gathered(gathered);

    if (!peek(collector, source) || source->stamp > limit)
        heap[0] = heap[--collector->merging.count];
    sift_down(collector, 0);
    return PHI_MAX(count, 1);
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
    collector->plain_ticks_max = phi_clock_ticks(
        &collector->clock, PHI_MIN(collector->scans.suspect_ns, (uint64_t)PHI_SHORT_NS_MAX));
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

    gathering gathered;
    gathered.collector = collector;
    gathered.count = 0;
    uint64_t total = 0;
    do {
        size_t count = 0;
        while (count < BATCH && collector->merging.count && !collector->has_stopped)
            count += take_run(&gathered, limit);
        take_gathered(&gathered);
        after_batch(collector);
        total += count;
    } while (collector->merging.count && !collector->has_stopped);
    return total;
}
