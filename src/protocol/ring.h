/* A lock-free ring with one writer and one reader, in different processes.
 *
 * Positions count words and never wrap. The ring is a chain of segments, and a record lies within
 * one. It owns two, and borrows more from the session's pool while the reader is behind. So the
 * memory of all rings together is bounded, and no ring depends on another for progress.
 *
 * The game can write anywhere in a ring. So each side keeps its pointers and positions in its own
 * memory, and checks what it reads of the other's. */
#ifndef PHI_PROTOCOL_RING_H
#define PHI_PROTOCOL_RING_H

#include "arch/sys.h"
#include "base/code_patch.h"
#include "protocol/record.h"
#include "protocol/seal.h"
#include "protocol/segment_pool.h"
#include "protocol/unwind_part.h"

#include <stdalign.h>

enum {
    PHI_OWN_SEGMENTS = 2,                     /* the pool's segments have the numbers after these */
    PHI_RING_WORDS = 512 * PHI_SEGMENT_WORDS, /* the most that may be unread: 16 MiB */
    PHI_WRITE_AHEAD_WORDS = 64,               /* how far the writer prefetches */

    /* A sender, which is the writer's private memory: its size, and what a thread touches of it. */
    PHI_SENDER_BYTES = 1168 << 10,
    PHI_SENDER_FIXED_PAGES = 18,
    PHI_SENDER_BYTES_PER_STACK = 66,
};

typedef struct {
    /* Written by the writer. */
    alignas(64) _Atomic uint64_t head; /* a sealed position */
    phi_sealed image;                  /* once, when the ring is claimed */

    /* Written by the reader. */
    alignas(64) _Atomic uint64_t tail; /* a sealed position */
    phi_sealed answer;                 /* twice the questions answered, plus 1 after a yes */
    _Atomic uint32_t waiting;          /* the writer sets it, and sleeps until it is cleared */
    _Atomic uint64_t wanted;           /* the tail that it waits for; a wrong one only delays it */

    /* A forked child maps over a ring, so it must be whole pages. */
    alignas(PHI_MAX_PAGE_BYTES) uint64_t words[PHI_OWN_SEGMENTS * PHI_SEGMENT_WORDS];
    uint64_t overhang[PHI_CALL_WORDS_MAX]; /* lets the reader look before it knows the length */

    phi_unwind_part unwind_part; /* written by the reader, before an answer */
    phi_code_patch patch;        /* likewise */
} phi_ring;

static inline uint64_t *phi_ring_words_of(phi_ring *ring, phi_segment_pool *pool, size_t segment)
{
    return segment < PHI_OWN_SEGMENTS
               ? &ring->words[segment * PHI_SEGMENT_WORDS]
               : &pool->words[(segment - PHI_OWN_SEGMENTS) * PHI_SEGMENT_WORDS];
}

/* Each use of a ring has a serial number, and starts at a position of its own. So nothing that an
 * earlier use left in it passes a check. */
static inline uint64_t phi_ring_first_position(uint64_t serial)
{
    return (phi_salt(serial) >> 3 | (uint64_t)1 << 61) & -(uint64_t)PHI_RING_WORDS;
}

typedef struct {
    uint64_t position;
    uint64_t limit;   /* a record of any size fits at every position below this */
    uintptr_t origin; /* where position 0 would be, if all were in the current segment */
    phi_ring *ring;
    phi_segment_pool *pool;
    uint64_t tail;                       /* as it was last seen */
    uint64_t own_ends[PHI_OWN_SEGMENTS]; /* the tail from which each is free again */
    uint64_t *segments[2];               /* the current one and the next, by their positions */
} phi_ring_writer;

PHI_INLINE bool phi_ring_has_room(const phi_ring_writer *writer)
{
    return writer->position < writer->limit;
}

/* Where the next record goes. */
PHI_INLINE uint64_t *phi_ring_record(const phi_ring_writer *writer)
{
    return (uint64_t *)(writer->origin + writer->position * sizeof(uint64_t));
}

PHI_INLINE void phi_ring_publish(phi_ring_writer *writer, uint64_t position)
{
    PHI_ASSERT(position > writer->position && position - writer->tail <= PHI_RING_WORDS);
    writer->position = position;
    atomic_store_explicit(&writer->ring->head, phi_seal(position), memory_order_release);
}

static inline uint64_t *phi_ring_segment(const phi_ring_writer *writer, uint64_t position)
{
    return writer->segments[position / PHI_SEGMENT_WORDS % 2];
}

static inline void phi_ring_enter_segment(phi_ring_writer *writer, uint64_t start)
{
    uint64_t *segment = phi_ring_segment(writer, start);
    for (size_t at = 0; at < PHI_WRITE_AHEAD_WORDS; at += 8)
        __builtin_prefetch(segment + at, 1);
    writer->origin = (uintptr_t)segment - start * sizeof(uint64_t);
    atomic_signal_fence(memory_order_seq_cst);
    writer->limit = start + PHI_SEGMENT_WORDS - PHI_RECORD_WORDS_MAX - PHI_WRAP_WORDS;
}

static inline void phi_ring_start_writing(phi_ring_writer *writer, phi_ring *ring,
                                          phi_segment_pool *pool, uint64_t serial)
{
    uint64_t start = phi_ring_first_position(serial);
    *writer = (phi_ring_writer){.position = start,
                                .ring = ring,
                                .pool = pool,
                                .tail = start,
                                .own_ends = {start + PHI_SEGMENT_WORDS},
                                .segments = {ring->words}};
    phi_ring_enter_segment(writer, start);
}

/* Brings `tail` up to date. Returns false if the ring is damaged. */
static inline bool phi_ring_read_tail(phi_ring_writer *writer)
{
    uint64_t tail = phi_unseal(atomic_load(&writer->ring->tail));
    if (tail < writer->tail || tail > writer->position)
        return false;
    writer->tail = tail;
    return true;
}

/* The tail to wait for, after phi_ring_make_room has failed. */
static inline uint64_t phi_ring_tail_for_room(const phi_ring_writer *writer)
{
    /* At the limit of its length it waits for several segments, so as to wait less often. */
    uint64_t start = writer->position & -(uint64_t)PHI_SEGMENT_WORDS;
    if (start + PHI_SEGMENT_WORDS - writer->tail > PHI_RING_WORDS - PHI_SEGMENT_WORDS)
        return start - PHI_RING_WORDS + 8 * (uint64_t)PHI_SEGMENT_WORDS;
    return PHI_MIN(writer->own_ends[0], writer->own_ends[1]);
}

/* Goes on in a segment that is free as of `tail`. Returns false if there is none. */
static inline bool phi_ring_make_room(phi_ring_writer *writer, bool may_borrow)
{
    uint64_t position = writer->position, next = position / PHI_SEGMENT_WORDS + 1, segment = 0;

    /* A longjmp may have left a WRAP unpublished, and then the tail to wait for would never come.
     */
    atomic_store_explicit(&writer->ring->head, phi_seal(position), memory_order_release);
    if (next - writer->tail / PHI_SEGMENT_WORDS >= PHI_RING_WORDS / PHI_SEGMENT_WORDS)
        return false;

    /* Undoes a try that a longjmp cut short. */
    for (size_t i = 0; i < PHI_OWN_SEGMENTS; i++)
        if (writer->own_ends[i] > next * PHI_SEGMENT_WORDS)
            writer->own_ends[i] = 0;
    while (segment < PHI_OWN_SEGMENTS && writer->own_ends[segment] > writer->tail)
        segment++;
    if (segment == PHI_OWN_SEGMENTS)
        segment += may_borrow ? phi_segment_pool_take(writer->pool) : PHI_POOL_SEGMENTS;
    if (segment == PHI_OWN_SEGMENTS + PHI_POOL_SEGMENTS)
        return false;
    if (segment < PHI_OWN_SEGMENTS)
        writer->own_ends[segment] = (next + 1) * PHI_SEGMENT_WORDS;
    writer->segments[next % 2] = phi_ring_words_of(writer->ring, writer->pool, segment);

    uint64_t *record = phi_ring_segment(writer, position) + position % PHI_SEGMENT_WORDS;
    uint64_t head = PHI_RECORD_WRAP | segment << PHI_HEAD_STACK;
    record[0] = head;
    record[1] = position + head;

    /* In this order, a longjmp out of here leaves the writer with no room, and not with a bad
     * origin. */
    phi_ring_publish(writer, next * PHI_SEGMENT_WORDS);
    atomic_signal_fence(memory_order_seq_cst);
    phi_ring_enter_segment(writer, next * PHI_SEGMENT_WORDS);
    return true;
}

/* If one of the reader's words still holds `seen`, sleeps until an answer comes or the tail is as
 * wanted, for at most `timeout_ns`. */
static inline void phi_ring_sleep(phi_ring *ring, _Atomic uint64_t *word, uint64_t seen,
                                  uint64_t wanted_tail, long timeout_ns)
{
    atomic_store_explicit(&ring->wanted, wanted_tail, memory_order_relaxed);
    atomic_store(&ring->waiting, 1);
    if (atomic_load(word) == seen)
        phi_futex_wait(&ring->waiting, 1, timeout_ns);
}

typedef struct {
    phi_ring *ring;
    phi_segment_pool *pool;
    const uint64_t *segment; /* the one that `position` is in */
    size_t segment_number;
    uint64_t position, head, tail;
    uint64_t answer;
} phi_ring_reader;

/* Empties a ring, before its writer gets it. */
static inline void phi_ring_reset(phi_ring *ring, uint64_t serial)
{
    ring->head = ring->tail = phi_seal(phi_ring_first_position(serial));
    ring->waiting = 0;
    phi_sealed_set(&ring->answer, 0);
}

static inline void phi_ring_start_reading(phi_ring_reader *reader, phi_ring *ring,
                                          phi_segment_pool *pool, uint64_t serial)
{
    uint64_t start = phi_ring_first_position(serial);
    *reader = (phi_ring_reader){ring, pool, ring->words, 0, start, start, start, 0};
}

/* Call it once the writer has left the current segment, or is gone. */
static inline void phi_ring_leave_segment(phi_ring_reader *reader)
{
    if (reader->segment_number >= PHI_OWN_SEGMENTS)
        phi_segment_pool_put(reader->pool, reader->segment_number - PHI_OWN_SEGMENTS);
}

/* Brings `head` up to date. Returns false if the ring is damaged. */
static inline bool phi_ring_read_head(phi_ring_reader *reader)
{
    phi_ring *ring = reader->ring;
    uint64_t head = phi_unseal(atomic_load_explicit(&ring->head, memory_order_acquire));
    if (head < reader->head || head - reader->tail > PHI_RING_WORDS ||
        atomic_load_explicit(&ring->tail, memory_order_relaxed) != phi_seal(reader->tail) ||
        phi_sealed_get(&ring->answer) != reader->answer)
        return false;
    reader->head = head;
    return true;
}

/* The words at `position`. They can change at any time, so read each once, with phi_ring_load. */
PHI_INLINE const uint64_t *phi_ring_next(const phi_ring_reader *reader)
{
    return reader->segment + reader->position % PHI_SEGMENT_WORDS;
}

PHI_INLINE uint64_t phi_ring_load(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

/* How many published words from `position` on can belong to records in this segment. */
PHI_INLINE uint64_t phi_ring_available(const phi_ring_reader *reader)
{
    return PHI_MIN(reader->head - reader->position,
                   PHI_SEGMENT_WORDS - PHI_WRAP_WORDS - reader->position % PHI_SEGMENT_WORDS);
}

/* Follows the WRAP at `position`. Returns false if it is damaged. */
static inline bool phi_ring_follow_wrap(phi_ring_reader *reader)
{
    const uint64_t *record = phi_ring_next(reader);
    uint64_t head = phi_ring_load(record), segment = head >> PHI_HEAD_STACK;
    uint64_t next = (reader->position | (PHI_SEGMENT_WORDS - 1)) + 1;
    if (phi_ring_load(record + 1) != reader->position + head ||
        segment >= PHI_OWN_SEGMENTS + PHI_POOL_SEGMENTS || next > reader->head)
        return false;
    phi_ring_leave_segment(reader);
    reader->segment = phi_ring_words_of(reader->ring, reader->pool, segment);
    reader->segment_number = segment;
    reader->position = next;
    return true;
}

static inline void phi_ring_wake_writer(phi_ring *ring)
{
    if (atomic_load(&ring->waiting) && atomic_exchange(&ring->waiting, 0))
        phi_futex_wake(&ring->waiting);
}

/* Gives back all before `position`. */
static inline void phi_ring_release(phi_ring_reader *reader)
{
    reader->tail = reader->position;
    atomic_store(&reader->ring->tail, phi_seal(reader->tail));
    if (atomic_load(&reader->ring->waiting) && reader->ring->wanted <= reader->tail)
        phi_ring_wake_writer(reader->ring);
}

/* Answers the writer's latest question. */
static inline void phi_ring_answer(phi_ring_reader *reader, bool is_yes)
{
    reader->answer = (reader->answer | 1) + 1 + is_yes;
    phi_sealed_set(&reader->ring->answer, reader->answer);
    phi_ring_wake_writer(reader->ring);
}

#endif
