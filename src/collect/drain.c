/* The game can write anywhere in a ring, at any time, so a record is copied out and checked before
 * it is used. */
#include "collect/drain.h"

#include "collect/game/heartbeat.h"
#include "collect/plain_calls.h"
#include "collect/sources/calls.h"

enum { HEAP_NOTES_MAX = 128, BATCH = 1024, FETCH_WORDS = 128 };

/* Once there has been a scan, a call that took longer than this may have been frozen by it. */
enum { MAYBE_FROZEN_NS = 10000 };

typedef struct {
    phi_sources *sources;
    phi_control *control;
    uint64_t implausible_stamp;
    uint64_t maybe_frozen_ns;
    uint64_t plain_ticks_max;              /* a longer call takes the slow path */
    PHI_VECTOR(phi_active_ring *) merging; /* a binary heap, earliest first */
    PHI_VECTOR(phi_active_ring *) moved;   /* in this batch */
} drain_state;

/* 0 if there is no such record. */
static unsigned words_of(uint64_t head, uint64_t shape)
{
    unsigned kind = phi_head_kind(head), words = phi_call_words[(uint8_t)head];
    if (kind == PHI_RECORD_FREE_END)
        words = phi_call_words[(uint8_t)(head - kind + PHI_RECORD_FREE)];
    else if (kind >= PHI_RECORD_NOTE && !phi_head_call(head))
        words = PHI_WORD_VALUES + phi_shape_values(shape) + phi_shape_text_words(shape) + 1;
    return words <= PHI_RECORD_WORDS_MAX ? words : 0;
}

/* Copies the record that starts `offset` words on, in the same segment, and moves a quick FREE's
 * duration into its head. Returns its words, or 0 if no sound record is there. */
static unsigned copy_record(const phi_active_ring *ring, uint64_t offset, uint64_t *copy)
{
    const uint64_t *record = phi_ring_next(&ring->reader) + offset;
    uint64_t head = copy[PHI_WORD_HEAD] = phi_ring_load(record + PHI_WORD_HEAD);
    copy[PHI_WORD_STAMP] = phi_ring_load(record + PHI_WORD_STAMP);
    copy[PHI_WORD_SHAPE] = phi_ring_load(record + PHI_WORD_SHAPE);
    unsigned words = words_of(head, copy[PHI_WORD_SHAPE]);
    if (!words || offset + words > phi_ring_available(&ring->reader))
        return 0;
    uint64_t sum =
        ring->reader.position + offset + head + copy[PHI_WORD_STAMP] + copy[PHI_WORD_SHAPE];
    for (unsigned i = PHI_WORD_VALUES; i < words - 1; i++)
        sum += copy[i] = phi_ring_load(record + i);
    uint64_t ticks = phi_unseal(phi_ring_load(record + words - 1) - sum);
    if (ticks && (phi_head_kind(head) != PHI_RECORD_FREE || ticks >= PHI_QUICK_TICKS_MAX))
        return 0;
    copy[PHI_WORD_HEAD] |= ticks << PHI_HEAD_DURATION;
    return words;
}

/* The fast path for the notes of named heaps, which are as many as calls of malloc. */
PHI_NOINLINE static size_t take_heap_notes(drain_state *drain, phi_active_ring *ring,
                                           uint64_t until)
{
    enum { VALUES_MAX = PHI_HEAP_NOTE_SCRIPT + 1 };
    const uint64_t *record = phi_ring_next(&ring->reader);
    const uint64_t *end = record + phi_ring_available(&ring->reader);
    phi_received_note note; /* an initialiser would clear its text */
    note.kind = PHI_NOTE_HEAP;
    note.ring = ring;
    note.image = ring->image;
    note.text[0] = '\0';
    size_t taken = 0;
    for (; taken < HEAP_NOTES_MAX && record + PHI_WORD_VALUES < end; taken++) {
        uint64_t head = phi_ring_load(record), stamp = phi_ring_load(record + PHI_WORD_STAMP);
        uint64_t shape = phi_ring_load(record + PHI_WORD_SHAPE), count = phi_shape_values(shape);
        uint64_t sum = ring->reader.position + head + stamp + shape, stack = phi_head_stack(head);
        if (head != (PHI_RECORD_NOTE | stack << PHI_HEAD_STACK) || count > VALUES_MAX ||
            shape != phi_shape(PHI_NOTE_HEAP, (unsigned)count, 0) || stamp > until ||
            record + PHI_WORD_VALUES + count >= end || stack >= ring->stacks.count)
            break;
        memset(note.values, 0, VALUES_MAX * sizeof *note.values);
        for (unsigned i = 0; i < count; i++)
            sum += note.values[i] = phi_ring_load(record + PHI_WORD_VALUES + i);
        if (phi_ring_load(record + PHI_WORD_VALUES + count) != sum)
            break;
        __builtin_prefetch(record + FETCH_WORDS);
        phi_clock_advance(&drain->control->clock, ring->stamp = stamp);
        note.stack = ring->stacks.items[stack];
        phi_sources_take_heap_note(drain->sources, &note);
        record += PHI_WORD_VALUES + count + 1;
        ring->reader.position += PHI_WORD_VALUES + count + 1;
    }
    return taken;
}

static bool take_stack(phi_active_ring *ring, const uint64_t *record, unsigned number,
                       unsigned depth)
{
    if (!number || number >= PHI_STACK_NUMBERS || depth > PHI_DEPTH_MAX || !ring->image->is_known)
        return false;
    size_t known = ring->image->code.tables->stacks.count;
    uint32_t stack = *PHI_AT(&ring->stacks, number) =
        phi_code_map_stack(&ring->image->code, record + PHI_WORD_VALUES, depth,
                           phi_shape_kind(record[PHI_WORD_SHAPE]));
    ring->newest_stack = stack >= known ? stack : 0;
    return true;
}

/* A stamp far in the future would keep the ring, and so the game, waiting for ever. */
PHI_INLINE uint64_t plausible(const drain_state *drain, uint64_t stamp)
{
    return PHI_UNLIKELY(stamp > drain->implausible_stamp) ? 0 : stamp;
}

static uint32_t thread_of(const phi_active_ring *ring)
{
    return ring->thread ? ring->thread->index : 0;
}

/* A call's duration, less the time that a scan or the guards took. */
static uint64_t duration_of(drain_state *drain, phi_active_ring *ring, const uint64_t *record,
                            uint64_t ticks)
{
    uint64_t ns = phi_clock_duration_ns(&drain->control->clock, ticks);
    if (ns > drain->maybe_frozen_ns) {
        uint64_t from = PHI_MAX(record[PHI_WORD_STAMP] - ticks, ring->image->frozen_from);
        uint64_t to = PHI_MIN(record[PHI_WORD_STAMP], ring->image->frozen_until);
        if (from < to)
            ns = phi_clock_duration_ns(&drain->control->clock, PHI_MAX(ticks - (to - from), 1));
    }
    if (ns && ring->guard_ticks) {
        ns -= PHI_MIN(phi_clock_duration_ns(&drain->control->clock, ring->guard_ticks), ns - 1);
        ring->guard_ticks = 0;
    }
    return ns;
}

/* Whether the FREE_END of the next FREE is there already, behind its stack if that is new. */
static bool has_end(const phi_active_ring *ring, uint64_t address)
{
    uint64_t next[PHI_RECORD_WORDS_MAX];
    unsigned words = copy_record(ring, PHI_FREE_WORDS, next);
    if (words && phi_head_kind(next[PHI_WORD_HEAD]) == PHI_RECORD_STACK)
        words = copy_record(ring, PHI_FREE_WORDS + words, next);
    return words && phi_head_kind(next[PHI_WORD_HEAD]) == PHI_RECORD_FREE_END &&
           next[PHI_WORD_ADDRESS] == address;
}

/* A FREE without a duration: slow, or still running. Returns the words to move on by. */
static unsigned take_untimed_free(const phi_call_record *call, uint64_t stamp)
{
    phi_active_ring *ring = call->ring;
    ring->late_address = call->address_word;
    if (has_end(ring, ring->late_address)) {
        ring->is_joining = true;
        ring->joining_stamp = stamp;
        return PHI_FREE_WORDS;
    }
    ring->late_size = phi_calls_take_free(call);
    ring->is_late = true;
    return 0;
}

static void take_free_end(const phi_call_record *call)
{
    if (call->ring->is_joining)
        phi_calls_take_free(call);
    else
        phi_calls_note_late_time(call, call->address_word);
    call->ring->is_joining = false;
}

/* Takes one record of any kind. Returns false if it is unsound. */
PHI_NOINLINE static bool take_record(drain_state *drain, phi_active_ring *ring)
{
    uint64_t record[PHI_RECORD_WORDS_MAX];
    record[PHI_WORD_SIZE] = record[PHI_WORD_OLD_ADDRESS] = 0;
    unsigned words = copy_record(ring, 0, record);
    uint64_t head = record[PHI_WORD_HEAD], stamp = record[PHI_WORD_STAMP];
    unsigned kind = phi_head_kind(head), number = phi_head_stack(head);

    /* The merge ordered this record by a stamp that it read without checking. */
    if (!words || (!ring->is_joining && plausible(drain, stamp) != ring->stamp))
        return false;
    if (kind == PHI_RECORD_STACK) {
        ring->reader.position += words;
        return take_stack(ring, record, number, words - PHI_WORD_VALUES - 1);
    }
    if (number >= ring->stacks.count || (!ring->thread && kind != PHI_RECORD_NOTE))
        return false;

    phi_call_record call = {ring,
                            record[PHI_WORD_ADDRESS],
                            record[PHI_WORD_SIZE],
                            record[PHI_WORD_OLD_ADDRESS],
                            {phi_clock_advance(&drain->control->clock, ring->stamp),
                             duration_of(drain, ring, record, phi_head_ticks(head)),
                             thread_of(ring)},
                            ring->stacks.items[number],
                            (uint8_t)kind,
                            (uint8_t)phi_head_call(head)};
    if (kind == PHI_RECORD_NOTE)
        phi_sources_take_note(drain->sources, ring, record, call.stack);
    else if (kind == PHI_RECORD_FREE_END)
        take_free_end(&call);
    else if (kind == PHI_RECORD_FREE && !call.timing.duration_ns)
        words = take_untimed_free(&call, stamp);
    else
        phi_calls_take(&call);
    ring->reader.position += words;
    return true;
}

/* Moves past a late FREE once it has its duration, or its thread has gone on. */
PHI_NOINLINE static bool settle_late_free(drain_state *drain, phi_active_ring *ring)
{
    uint64_t record[PHI_RECORD_WORDS_MAX];
    if (!copy_record(ring, 0, record)) {
        phi_control_note_damage(drain->control);
        return false;
    }
    uint64_t head = record[PHI_WORD_HEAD];
    if (phi_head_ticks(head))
        phi_calls_note_late_time(
            &(phi_call_record){
                .ring = ring,
                .timing = {drain->control->clock.event_us,
                           phi_clock_duration_ns(&drain->control->clock, phi_head_ticks(head)),
                           thread_of(ring)},
                .call = (uint8_t)phi_head_call(head)},
            ring->late_address);
    else if (ring->reader.position + PHI_FREE_WORDS == ring->reader.head && !ring->is_gone)
        return false;
    ring->reader.position += PHI_FREE_WORDS;
    ring->is_late = false;
    return true;
}

/* Before a record is left for a later round, makes sure that its late stamp is not damage. */
PHI_NOINLINE static void check_waiting_record(drain_state *drain, const phi_active_ring *ring)
{
    uint64_t record[PHI_RECORD_WORDS_MAX];
    if (!copy_record(ring, 0, record) ||
        (!ring->is_joining && record[PHI_WORD_STAMP] != ring->stamp))
        phi_control_note_damage(drain->control);
}

/* Sets the stamp of the ring's next record; false if it has none up to `limit`. */
PHI_INLINE bool peek(drain_state *drain, phi_active_ring *ring, uint64_t limit)
{
    phi_ring_reader *reader = &ring->reader;
    if (PHI_UNLIKELY(ring->is_late) && !settle_late_free(drain, ring))
        return false;
    while (reader->position < reader->head &&
           PHI_UNLIKELY(phi_head_kind(phi_ring_load(phi_ring_next(reader))) == PHI_RECORD_WRAP)) {
        if (!phi_rings_follow_wrap(drain->sources->rings, ring)) {
            phi_control_note_damage(drain->control);
            return false;
        }
    }
    if (reader->position >= reader->head)
        return false;
    ring->stamp = plausible(drain, PHI_UNLIKELY(ring->is_joining)
                                       ? ring->joining_stamp
                                       : phi_ring_load(phi_ring_next(reader) + PHI_WORD_STAMP));
    if (ring->stamp > limit)
        check_waiting_record(drain, ring);
    return ring->stamp <= limit;
}

static void sift_down(drain_state *drain, size_t at)
{
    phi_active_ring **heap = drain->merging.items, *moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < drain->merging.count; at = child) {
        child += child + 1 < drain->merging.count && heap[child + 1]->stamp < heap[child]->stamp;
        if (heap[child]->stamp >= moving->stamp)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static void note_moved(drain_state *drain, phi_active_ring *ring)
{
    if (!ring->has_moved)
        *PHI_PUSH(&drain->moved) = ring;
    ring->has_moved = true;
}

/* Takes records of the earliest ring, up to the next record of any other. */
static size_t take_run(drain_state *drain, uint64_t limit)
{
    phi_active_ring **heap = drain->merging.items, *ring = heap[0];
    uint64_t until = limit;
    for (size_t child = 1; child <= 2 && child < drain->merging.count; child++)
        until = PHI_MIN(until, heap[child]->stamp);

    note_moved(drain, ring);
    bool may_be_plain = ring->thread && !ring->guard_ticks && !ring->is_joining;
    size_t count = may_be_plain ? phi_plain_calls_take(ring, until, drain->plain_ticks_max) : 0;
    if (!count && may_be_plain)
        count = take_heap_notes(drain, ring, until);
    if (!count && !take_record(drain, ring))
        phi_control_note_damage(drain->control);

    if (!peek(drain, ring, limit))
        heap[0] = heap[--drain->merging.count];
    sift_down(drain, 0);
    return PHI_MAX(count, 1);
}

static void after_batch(drain_state *drain)
{
    phi_heartbeat_note_progress();
    for (size_t i = 0; i < drain->moved.count; i++) {
        phi_active_ring *ring = drain->moved.items[i];
        ring->has_moved = false;
        phi_ring_release(&ring->reader);
        if (ring->image->is_known)
            phi_stream_maintain(&ring->image->stream);
    }
    drain->moved.count = 0;
}

uint64_t phi_drain(phi_sources *sources, uint64_t limit)
{
    const phi_rings *rings = sources->rings;
    const phi_clock *clock = &rings->control->clock;
    drain_state *drain = &(drain_state){.sources = sources, .control = rings->control};
    drain->implausible_stamp = clock->now.stamp + phi_clock_ticks(clock, 60000000000u);
    drain->maybe_frozen_ns = rings->images->have_been_frozen ? MAYBE_FROZEN_NS : UINT64_MAX;
    drain->plain_ticks_max =
        phi_clock_ticks(clock, PHI_MIN(drain->maybe_frozen_ns, (uint64_t)PHI_SHORT_NS_MAX));
    for (size_t i = 0; i < rings->active.count; i++) {
        phi_active_ring *ring = rings->active.items[i];
        if (!phi_ring_read_head(&ring->reader))
            phi_control_note_damage(drain->control);
        else if (peek(drain, ring, limit))
            *PHI_PUSH(&drain->merging) = ring;
        if (ring->reader.tail != ring->reader.position)
            note_moved(drain, ring);
    }
    for (size_t at = drain->merging.count / 2; at-- > 0;)
        sift_down(drain, at);

    uint64_t total = 0;
    do {
        size_t count = 0;
        while (count < BATCH && drain->merging.count && !drain->control->has_stopped)
            count += take_run(drain, limit);
        after_batch(drain);
        total += count;
    } while (drain->merging.count && !drain->control->has_stopped);
    free(drain->merging.items);
    free(drain->moved.items);
    return total;
}
