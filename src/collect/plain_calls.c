#include "collect/plain_calls.h"

#include "collect/sources/calls.h"

enum {
    EVENTS_MAX = PHI_SEGMENT_WORDS / PHI_FREE_WORDS,
    RING_AHEAD_WORDS = 256,
    BLOCKS_AHEAD_WORDS = 48,
    RESIZE_WORDS = PHI_FREE_WORDS + PHI_CALL_WORDS_MAX,
};

#define ENTRY(kind, call, words) [PHI_RECORD_##kind | (call) << PHI_HEAD_CALL] = (words)
#define RESIZES(call)                                                                              \
    ENTRY(REALLOC, call, PHI_CALL_WORDS_MAX), ENTRY(RESIZING, call, PHI_FREE_WORDS)
uint8_t phi_call_words[256] = {RESIZES(PHI_CALL_REALLOC), RESIZES(PHI_CALL_REALLOCARRAY)};

__attribute__((constructor)) static void fill_call_words(void)
{
    for (unsigned call = 0; call < PHI_CALLS; call++)
        if (call < PHI_CALL_FREE)
            phi_call_words[PHI_RECORD_ALLOC | call << PHI_HEAD_CALL] = PHI_ALLOC_WORDS;
        else
            phi_call_words[PHI_RECORD_FREE | call << PHI_HEAD_CALL] = PHI_FREE_WORDS;
}

typedef struct {
    phi_stream *stream;
    phi_stream_calls calls;
    phi_clock clock;
    const uint32_t *stacks;
    size_t stack_count;
    const uint64_t *end;
    uint64_t origin; /* a record's position, less its address in words */
    uint64_t until, ticks_max, next_slice_us;
    uint16_t tag;
} series;

/* What all calls have. */
typedef struct {
    uint64_t head, address_word;
    uint64_t sum; /* of its position and the words so far */
    uint64_t time_us;
    uint32_t stack;
} call_start;

PHI_INLINE bool read_start(const series *all, const uint64_t *record, uint64_t head,
                           uint64_t earliest_us, call_start *call)
{
    uint64_t stamp = phi_ring_load(record + PHI_WORD_STAMP);
    if (PHI_UNLIKELY(stamp > all->until || phi_head_stack(head) >= all->stack_count))
        return false;
    call->head = head;
    call->address_word = phi_ring_load(record + PHI_WORD_ADDRESS);
    call->sum =
        all->origin + (uintptr_t)record / sizeof *record + head + stamp + call->address_word;
    call->time_us = PHI_MAX(earliest_us, phi_clock_time_us(&all->clock, stamp));
    call->stack = all->stacks[phi_head_stack(head)];
    return PHI_LIKELY(call->time_us < all->next_slice_us);
}

/* Of an ALLOC or a REALLOC that succeeded. */
PHI_INLINE bool read_block(const series *all, const call_start *call, uint64_t size,
                           phi_block *block)
{
    *block =
        phi_call_block(call->address_word, size, call->stack, all->tag, phi_head_call(call->head));
    return PHI_LIKELY(block->address && size < PHI_CALL_SIZE_LIMIT &&
                      phi_head_ticks(call->head) - 1 < all->ticks_max);
}

PHI_INLINE bool take_alloc(series *all, const uint64_t *record, const call_start *call)
{
    uint64_t size = phi_ring_load(record + PHI_WORD_SIZE);
    phi_block block;
    if (PHI_UNLIKELY(phi_ring_load(record + PHI_ALLOC_WORDS - 1) != call->sum + size ||
                     !read_block(all, call, size, &block)))
        return false;
    phi_block_entry *entry = phi_blocks_put(&all->stream->blocks, block.address);
    if (PHI_UNLIKELY(entry->id_and_style))
        return false;
    phi_stream_put_alloc(&all->calls, call->time_us,
                         phi_clock_short_ns(&all->clock, phi_head_ticks(call->head)), entry,
                         &block);
    return true;
}

PHI_INLINE bool take_block(phi_stream *stream, uint64_t address, phi_block *block)
{
    if (PHI_LIKELY(!stream->listed_id && phi_blocks_take_recent(&stream->blocks, address, block)))
        return true;
    phi_block copy; /* so that `block` can stay in registers above */
    if (!phi_stream_take(stream, address, &copy))
        return false;
    *block = copy;
    return true;
}

PHI_INLINE bool take_free(series *all, const uint64_t *record, const call_start *call)
{
    uint64_t ticks = phi_unseal(phi_ring_load(record + PHI_FREE_WORDS - 1) - call->sum);
    phi_block block;
    if (PHI_UNLIKELY(ticks - 1 >= PHI_MIN(all->ticks_max, PHI_QUICK_TICKS_MAX - 1) ||
                     !take_block(all->stream, call->address_word, &block)))
        return false;
    phi_stream_put_free(&all->calls, call->time_us, phi_clock_short_ns(&all->clock, ticks), &block,
                        phi_head_call(call->head), call->stack);
    if (all->stream->history)
        phi_guard_history_add(all->stream->history, &block, call->stack, all->calls.encoder.thread);
    return true;
}

/* A RESIZING and its REALLOC, with nothing between them. */
PHI_INLINE bool take_resize(series *all, const uint64_t *record, const call_start *first,
                            call_start *call)
{
    const uint64_t *second = record + PHI_FREE_WORDS;
    if (record + RESIZE_WORDS > all->end || phi_ring_load(second - 1) != first->sum)
        return false;
    uint64_t head = phi_ring_load(second), size = phi_ring_load(second + PHI_WORD_SIZE);
    uint64_t old_address = phi_ring_load(second + PHI_WORD_OLD_ADDRESS);
    phi_block block, old;
    if (phi_call_words[(uint8_t)head] != PHI_CALL_WORDS_MAX || old_address != first->address_word ||
        !read_start(all, second, head, first->time_us, call) ||
        phi_ring_load(second + PHI_CALL_WORDS_MAX - 1) != call->sum + size + old_address ||
        !read_block(all, call, size, &block))
        return false;
    phi_blocks *blocks = &all->stream->blocks;
    bool has_moved = block.address != old_address;
    if ((has_moved && phi_blocks_has(blocks, block.address)) ||
        !take_block(all->stream, old_address, &old))
        return false;
    if (all->stream->history && has_moved)
        phi_guard_history_add(all->stream->history, &old, call->stack, all->calls.encoder.thread);
    phi_stream_put_free(&all->calls, call->time_us, 0, &old, PHI_REPLACED, 0);
    phi_stream_put_alloc(&all->calls, call->time_us,
                         phi_clock_short_ns(&all->clock, phi_head_ticks(head)),
                         phi_blocks_put(blocks, block.address), &block);
    return true;
}

/* Returns the next record, or the same if it is no call. It is not checked, and may be anything. */
PHI_INLINE const uint64_t *prefetch_block(const series *all, const uint64_t *record)
{
    phi_blocks_prefetch(&all->stream->blocks, phi_ring_load(record + PHI_WORD_ADDRESS));
    return record + phi_call_words[(uint8_t)phi_ring_load(record)];
}

size_t phi_plain_calls_take(phi_active_ring *ring, uint64_t until, uint64_t ticks_max)
{
    const uint64_t *start = phi_ring_next(&ring->reader), *record = start;
    phi_control *control = ring->image->control;
    if (!phi_call_words[(uint8_t)phi_ring_load(start)] || ring->thread->no_alloc_scopes.count ||
        ring->image->sampling)
        return 0;
    phi_stream *stream = &ring->image->stream;
    series all = {stream,
                  phi_stream_begin(stream, ring->thread->index, EVENTS_MAX),
                  control->clock,
                  ring->stacks.items,
                  ring->stacks.count,
                  start + phi_ring_available(&ring->reader),
                  ring->reader.position - (uintptr_t)start / sizeof *start,
                  until,
                  ticks_max,
                  stream->next_slice_us,
                  ring->thread->tag};

    const uint64_t *ahead =
        start + (PHI_MAX(ring->prefetched, ring->reader.position) - ring->reader.position);
    for (const uint64_t *last = NULL;
         ahead != last && ahead < PHI_MIN(start + BLOCKS_AHEAD_WORDS, all.end);)
        ahead = prefetch_block(&all, last = ahead);

    uint64_t time_us = control->clock.event_us;
    for (;;) {
        uint64_t head = phi_ring_load(record);
        size_t words = phi_call_words[(uint8_t)head];
        call_start call;
        if (PHI_UNLIKELY(!words || record + words > all.end ||
                         !read_start(&all, record, head, time_us, &call)))
            break;
        __builtin_prefetch(record + RING_AHEAD_WORDS);
        if (PHI_LIKELY(ahead < all.end))
            ahead = prefetch_block(&all, ahead);
        if (words == PHI_ALLOC_WORDS) {
            if (PHI_UNLIKELY(!take_alloc(&all, record, &call)))
                break;
        } else if (PHI_LIKELY(phi_head_kind(head) == PHI_RECORD_FREE)) {
            if (PHI_UNLIKELY(!take_free(&all, record, &call)))
                break;
        } else {
            const call_start first = call;
            if (words != PHI_FREE_WORDS || control->is_paused ||
                !take_resize(&all, record, &first, &call))
                break;
            words = RESIZE_WORDS;
            if (ahead < all.end)
                ahead = prefetch_block(&all, ahead);
        }
        time_us = call.time_us;
        record += words;
    }
    phi_stream_end(stream, &all.calls);
    control->clock.event_us = time_us;
    ring->prefetched = ring->reader.position + (uint64_t)(ahead - start);
    ring->reader.position += (uint64_t)(record - start);
    return (size_t)(record - start) / PHI_FREE_WORDS;
}
