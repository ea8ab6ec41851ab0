/* Records allocator calls; protocol/record.h explains the order of the steps. A hook reads:
 *
 *     if (!phi_call_begin(caller))
 *         return real(size);
 *     phi_call_start start = phi_call_enter(caller);
 *     return phi_call_allocated(caller, PHI_CALL_MALLOC, real(size), size, 0, start);
 */
#ifndef PHI_RECORDER_TRANSPORT_CALLS_H
#define PHI_RECORDER_TRANSPORT_CALLS_H

#include "base/call.h"
#include "recorder/loader/lookup.h"
#include "recorder/process/thread_cache.h"
#include "recorder/transport/image.h"

bool phi_call_begin_slow(const phi_caller *caller);

/* Whether to record this call. Either way, phi_next is valid afterwards. */
PHI_INLINE bool phi_call_begin(const phi_caller *caller)
{
    return PHI_LIKELY(phi_thread_has_sender() && !phi_this_thread.in_allocator) ||
           phi_call_begin_slow(caller);
}

PHI_INLINE uint64_t phi_call_stamp_fenced(void)
{
    /* Tries to become the sole thread only now and then, or busy threads would fight over the word.
     */
    enum { CALLS_PER_TRY = 1024 };
    uint64_t stamp = phi_stamp();
    if (phi_recorder.settings.use_tsc && ++phi_this_thread.fenced_calls % CALLS_PER_TRY == 0) {
        atomic_exchange(&phi_this_process.sole_thread, &phi_this_thread);

        /* A fence: no later stamp may be read before that store. It waits only for loads. */
        (void)atomic_load(&phi_this_process.sole_thread);
        phi_cycles_ordered(phi_recorder.has_ordered_cycles);
    }
    return stamp;
}

uint64_t phi_call_stamp_slow(void);

PHI_INLINE bool phi_is_sole_thread(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&phi_this_process.sole_thread, memory_order_acquire) ==
           &phi_this_thread;
}

/* As phi_stamp, but without the fence while one thread makes all the calls, as it does for most of
 * a frame. Every other thread clears `sole_thread` before it publishes an event. So if that still
 * names this thread, there is no other thread's event that the stamp must be ordered after. */
PHI_INLINE uint64_t phi_call_stamp(void)
{
    if (PHI_LIKELY(phi_is_sole_thread())) {
        uint64_t stamp = phi_cycles();
        if (PHI_LIKELY(phi_is_sole_thread()))
            return stamp;
    }
    return phi_call_stamp_slow();
}

typedef struct {
    uint64_t ticks;
    unsigned guess;     /* at the stack's number */
    const void *cached; /* the block that the thread cache will give; then `ticks` is not set */
} phi_call_start;

/* Guesses the stack's number before the real call, and prefetches what is needed to check it. */
PHI_INLINE unsigned phi_call_guess_stack(const phi_caller *caller)
{
    phi_sender *sender = phi_this_thread.sender;
    if (PHI_UNLIKELY(!sender))
        return 0;
    unsigned guess = phi_stacks_expect(&sender->stacks, caller);
    __builtin_prefetch(&sender->stacks.pieces[guess]);
    return guess;
}

/* Directly before the real call. */
PHI_INLINE phi_call_start phi_call_enter(const phi_caller *caller)
{
    unsigned guess = phi_call_guess_stack(caller);
    phi_this_thread.in_allocator = true;
    return (phi_call_start){phi_ticks(), guess, NULL};
}

/* The same, if the real call is phi_next.malloc of this size. */
PHI_INLINE phi_call_start phi_call_enter_malloc(const phi_caller *caller, size_t size)
{
    unsigned guess = phi_call_guess_stack(caller);
    const void *cached =
        phi_thread_cache_newest(phi_thread_cache_place(), phi_size_class_of_request(size));
    phi_this_thread.in_allocator = true;
    return (phi_call_start){cached ? 0 : phi_ticks(), guess, cached};
}

/* Appends the words and their check to an open sender's ring, which has room. Returns the record.
 */
PHI_INLINE uint64_t *phi_call_put(phi_sender *sender, const uint64_t *words, unsigned count,
                                  uint64_t stack)
{
    PHI_ASSERT(sender->holder && phi_ring_has_room(&sender->ring) && count < PHI_RECORD_WORDS_MAX);
    uint64_t position = sender->ring.position, *record = phi_ring_record(&sender->ring);
    __builtin_prefetch(record + PHI_WRITE_AHEAD_WORDS, 1);
    uint64_t check = position;
#pragma GCC unroll 8
    for (unsigned i = 0; i < count; i++) {
        uint64_t word = i == PHI_WORD_HEAD ? words[i] | stack << PHI_HEAD_STACK : words[i];
        record[i] = word;
        check += word;
    }
    record[count] = check;
    phi_ring_publish(&sender->ring, position + count + 1);
    return record;
}

void phi_call_write_slow(const phi_caller *caller, const uint64_t *words, unsigned count);

/* Writes a record of `count` words, whose head gets the caller's stack here. */
PHI_INLINE void phi_call_write(const phi_caller *caller, const uint64_t *words, unsigned count,
                               unsigned guess)
{
    phi_sender *sender = phi_sender_open_fast(caller);
    if (PHI_LIKELY(sender)) {
        bool is_right = phi_unwind_confirm(&sender->stacks, caller, guess);
        if (PHI_LIKELY(is_right))
            phi_call_put(sender, words, count, guess);
        phi_sender_close(sender);
        if (PHI_LIKELY(is_right))
            return;
    }
    /* A copy, so that the words stay in registers above. */
    uint64_t copy[PHI_WORD_OLD_ADDRESS + 1];
#pragma GCC unroll 8
    for (unsigned i = 0; i < count; i++)
        copy[i] = words[i];
    phi_call_write_slow(caller, copy, count);
}

PHI_INLINE uint64_t phi_call_head(enum phi_record_kind kind, enum phi_call call)
{
    return kind | (uint64_t)call << PHI_HEAD_CALL;
}

/* Directly after the real call. `block` is NULL if it failed, and is returned. */
PHI_INLINE void *phi_call_allocated(const phi_caller *caller, enum phi_call call, void *block,
                                    size_t size, size_t alignment, phi_call_start start)
{
    uint64_t end = phi_call_stamp();
    phi_this_thread.in_allocator = false;
    if (PHI_UNLIKELY(atomic_load_explicit(&phi_recorder.session->paused, memory_order_relaxed) ==
                     PHI_PAUSED))
        return block;

    /* Something else has served it, such as an old __malloc_hook. From now on all is timed. */
    if (start.cached && PHI_UNLIKELY(start.cached != block))
        phi_thread_cache.place = 0;
    uint64_t ticks = start.cached ? phi_recorder.settings.cached_ticks : end - start.ticks;
    uint64_t align_log2 = alignment > 1 ? 64 - (uint64_t)__builtin_clzll(alignment - 1) : 0;
    const uint64_t words[] = {phi_call_head(PHI_RECORD_ALLOC, call) | phi_head_duration(ticks), end,
                              (uintptr_t)block | (align_log2 & 63) << PHI_ALIGN_SHIFT, size};
    phi_call_write(caller, words, PHI_COUNT(words), start.guess);
    return block;
}

/* A published FREE or RESIZING record. */
typedef struct {
    phi_sender *sender; /* NULL if nothing was written */
    uint64_t *record;
    uint64_t end_position, start;
} phi_pending_free;

/* Publishes the record in an open sender that has room, and closes the sender. */
PHI_INLINE phi_pending_free phi_call_publish_free(phi_sender *sender, enum phi_record_kind kind,
                                                  enum phi_call call, const void *block,
                                                  uint64_t stack)
{
    uint64_t head =
        phi_call_head(kind, call) | (kind == PHI_RECORD_RESIZING ? phi_head_duration(1) : 0);
    const uint64_t words[] = {head, phi_call_stamp(), (uintptr_t)block};
    uint64_t end_position = sender->ring.position + PHI_FREE_WORDS;
    uint64_t *record = phi_call_put(sender, words, PHI_COUNT(words), stack);
    phi_this_thread.in_allocator = true;
    phi_sender_close(sender);
    return (phi_pending_free){sender, record, end_position, words[PHI_WORD_STAMP]};
}

/* Directly before a real call that gives up `block`; it takes the place of phi_call_enter. */
PHI_INLINE phi_pending_free phi_call_releasing(const phi_caller *caller, enum phi_record_kind kind,
                                               enum phi_call call, const void *block)
{
    phi_sender *sender = phi_sender_open(caller);
    if (PHI_LIKELY(sender)) {
        bool wants_stack = kind == PHI_RECORD_FREE && phi_recorder.settings.free_stacks;
        unsigned stack = wants_stack ? phi_stacks_expect(&sender->stacks, caller) : 0;
        if (wants_stack && !phi_unwind_confirm(&sender->stacks, caller, stack))
            stack = phi_sender_unwind(sender, caller);
        if (PHI_LIKELY(!stack || phi_ring_has_room(&sender->ring)))
            return phi_call_publish_free(sender, kind, call, block, stack);
        phi_sender_close(sender);
    }
    phi_this_thread.in_allocator = true;
    return (phi_pending_free){0};
}

void phi_call_write_free_end(const phi_caller *caller, enum phi_call call, const void *block,
                             uint64_t ticks);

PHI_INLINE void phi_call_end_free(const phi_caller *caller, enum phi_call call, const void *block,
                                  phi_pending_free release, uint64_t ticks)
{
    bool is_quick = release.sender && ticks < phi_recorder.settings.slow_ticks &&
                    release.sender->ring.position == release.end_position;
    if (PHI_LIKELY(is_quick)) {
        uint64_t *check = &release.record[PHI_FREE_WORDS - 1];
        __atomic_store_n(check, *check + phi_seal(ticks | 1), __ATOMIC_RELAXED);
    }

    /* Not sooner: it tells a child that a signal handler forks to keep off its parent's record. */
    atomic_signal_fence(memory_order_seq_cst);
    phi_this_thread.in_allocator = false;
    if (PHI_UNLIKELY(!is_quick && release.sender))
        phi_call_write_free_end(caller, call, block, ticks);
}

/* Directly after the real free. */
PHI_INLINE void phi_call_freed(const phi_caller *caller, enum phi_call call, const void *block,
                               phi_pending_free release)
{
    phi_call_end_free(caller, call, block, release, phi_ticks() - release.start);
}

/* Calls phi_next.free, and then does as phi_call_freed. */
PHI_INLINE void phi_call_real_free(const phi_caller *caller, enum phi_call call, void *block,
                                   phi_pending_free release)
{
    intptr_t place = phi_thread_cache_place();
    size_t size_class = place ? phi_size_class_of_block(block) : PHI_CACHED_SIZES;
    phi_next.free(block);
    phi_call_end_free(caller, call, block, release,
                      phi_thread_cache_newest(place, size_class) == block
                          ? phi_recorder.settings.cached_ticks
                          : phi_ticks() - release.start);
}

void phi_call_free_slow(const phi_caller *caller, enum phi_call call, void *block);

/* The whole body of a hook that frees a block of malloc's. */
PHI_INLINE void phi_call_free(const phi_caller *caller, enum phi_call call, void *block)
{
    if (!block)
        return;
    __builtin_prefetch((const char *)block - sizeof(size_t), 1); /* while the clock is read */
    bool is_plain = !phi_this_thread.in_allocator && !phi_recorder.settings.free_stacks &&
                    !phi_thread_cache_is_sought() &&
                    !phi_in_range(phi_startup.loader, caller->return_address);
    phi_sender *sender = PHI_LIKELY(is_plain) ? phi_sender_open_fast(caller) : NULL;
    if (PHI_UNLIKELY(!sender)) {
        phi_call_free_slow(caller, call, block);
        return;
    }
    phi_call_real_free(caller, call, block,
                       phi_call_publish_free(sender, PHI_RECORD_FREE, call, block, 0));
}

/* Directly after a real realloc of `old`, which phi_call_releasing announced. Returns `block`. */
PHI_INLINE void *phi_call_resized(const phi_caller *caller, enum phi_call call, uintptr_t old,
                                  void *block, size_t size, phi_pending_free release)
{
    uint64_t end = phi_call_stamp();
    phi_this_thread.in_allocator = false;
    const uint64_t words[] = {phi_call_head(PHI_RECORD_REALLOC, call) |
                                  phi_head_duration(end - release.start),
                              end, (uintptr_t)block, size, old};
    if (PHI_LIKELY(release.sender))
        phi_call_write(caller, words, PHI_COUNT(words), phi_call_guess_stack(caller));
    return block;
}

/* Overflow gives a size that no call can satisfy. */
PHI_INLINE size_t phi_product(size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total;
}

#endif
