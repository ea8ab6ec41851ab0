/* Plays the game's side of the rings by hand, so that threads can be stopped between any two steps
 * of a call for as long as a seeded schedule says. */
#include "../unit.h"

#include "collect/collector.h"
#include "collect/game/clock.h"
#include "trace/replay.h"

#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>

enum { THREADS = 5, ADDRESSES = 12, STEPS = 60000 };

enum step { IDLE, GOT_BLOCK, STAMPED_BLOCK, FREE_PUBLISHED, FREED, RESIZE_PUBLISHED };

typedef struct {
    phi_ring_writer ring;
    enum step step;
    uint64_t address, old_address, size, stamp;
    uint64_t *free_record;
} thread;

static phi_collector *collector;
static phi_session *session;
static phi_ring *rings;
static thread threads[THREADS];
static uint64_t seed, next_size, allocations, frees;

/* By address. Each block has a size of its own, which shows whether a free met the right one. */
static enum { VACANT, IN_TRANSIT, OWNED } states[ADDRESSES + 1];
static uint64_t sizes[ADDRESSES + 1];
static PHI_VECTOR(uint64_t) freed_by[THREADS];

static uint64_t now(void) { return phi_session_unique_stamp(session, phi_monotonic_ns()); }

static uint64_t *publish(thread *t, const uint64_t *words, size_t count)
{
    assert_true(phi_ring_read_tail(&t->ring));
    if (!phi_ring_has_room(&t->ring))
        assert_true(phi_ring_make_room(&t->ring, true));
    uint64_t *record = memcpy(phi_ring_record(&t->ring), words, count * sizeof *words);
    record[count] = t->ring.position;
    for (size_t i = 0; i < count; i++)
        record[count] += words[i];
    phi_ring_publish(&t->ring, t->ring.position + count + 1);
    return record;
}

#define PUBLISH(t, ...)                                                                            \
    publish(t, (const uint64_t[]){__VA_ARGS__}, PHI_COUNT(((const uint64_t[]){__VA_ARGS__})))

static uint64_t head(enum phi_record_kind kind, enum phi_call call, uint64_t ticks)
{
    return kind | (uint64_t)call << PHI_HEAD_CALL | ticks << PHI_HEAD_DURATION;
}

static uint64_t pick(unsigned state)
{
    uint64_t address = 1 + next_random(&seed) % ADDRESSES;
    return states[address] == state ? address : 0;
}

static void begin_call(thread *t)
{
    bool resizes = next_random(&seed) % 3 == 0;
    t->old_address = 0;
    if ((t->address = pick(VACANT))) {
        t->step = GOT_BLOCK;
    } else if ((t->address = pick(OWNED))) {
        t->free_record = PUBLISH(t,
                                 resizes ? head(PHI_RECORD_RESIZING, PHI_CALL_REALLOC, 0)
                                         : head(PHI_RECORD_FREE, PHI_CALL_FREE, 0),
                                 now(), t->address);
        *PHI_PUSH(&freed_by[t - threads]) = sizes[t->address];
        t->step = resizes ? RESIZE_PUBLISHED : FREE_PUBLISHED;
        frees++;
    }
    states[t->address] = IN_TRANSIT;
}

static void move_on(thread *t)
{
    uint64_t moved_to;
    switch (t->step) {
    case IDLE:
        begin_call(t);
        break;
    case RESIZE_PUBLISHED:
        t->old_address = t->address;
        if ((moved_to = pick(VACANT))) {
            states[t->address] = VACANT;
            states[t->address = moved_to] = IN_TRANSIT;
        }
        t->step = GOT_BLOCK;
        break;
    case GOT_BLOCK:
        t->stamp = now();
        t->step = STAMPED_BLOCK;
        break;
    case STAMPED_BLOCK:
        sizes[t->address] = ++next_size;
        if (t->old_address)
            PUBLISH(t, head(PHI_RECORD_REALLOC, PHI_CALL_REALLOC, 9), t->stamp, t->address,
                    next_size, t->old_address);
        else
            PUBLISH(t, head(PHI_RECORD_ALLOC, PHI_CALL_MALLOC, 9), t->stamp, t->address, next_size);
        states[t->address] = OWNED;
        allocations++;
        t->step = IDLE;
        break;
    case FREE_PUBLISHED:
        states[t->address] = VACANT;
        t->step = FREED;
        break;
    case FREED:
        if (next_random(&seed) % 2)
            t->free_record[PHI_FREE_WORDS - 1] += phi_seal(9);
        else
            PUBLISH(t, head(PHI_RECORD_FREE_END, PHI_CALL_FREE, 9), now(), t->address);
        t->step = IDLE;
    }
}

static void start_threads(void)
{
    session = shmat((int)strtol(phi_collector_address(collector), NULL, 10), NULL, 0);
    rings = shmat((int)phi_sealed_get(&session->group_segments[0]), NULL, 0);
    for (uint32_t i = 0; i < THREADS; i++) {
        thread *t = &threads[i];
        phi_ring *ring = &rings[i];
        uint64_t serial = phi_sealed_get(&session->ring_states[i]) / PHI_RING_STATES;
        *t = (thread){0};
        phi_ring_start_writing(&t->ring, ring, &session->pool, serial);
        phi_sealed_set(&ring->image, 1 + phi_salt(serial));
        phi_sealed_add(&session->ring_states[i], PHI_RING_ACTIVE);

        /* In a PID namespace that does not exist, nobody can be asked whether the threads live. */
        if (i == 0)
            PUBLISH(t, PHI_RECORD_NOTE, now(), PHI_NOTE_IMAGE | 2 << 8, 1, 1);
        PUBLISH(t, PHI_RECORD_NOTE, now(), PHI_NOTE_THREAD | 3 << 8, 0, 0, i + 1);
    }
}

static void collect_now(void)
{
    phi_session_ring_doorbell(session);
    phi_collector_step(collector);
}

static phi_trace *finish(void)
{
    phi_run_outcome outcome;
    phi_error error;
    shmdt(rings);
    shmdt(session);
    phi_collector_wind_down(collector);
    phi_collector_finish(collector, &outcome);
    return phi_trace_open("order.pht", &error);
}

static void start(void)
{
    phi_error error;
    collector =
        phi_collector_open(&(phi_collector_desc){.path = "order.pht", .avoid_tsc = true}, &error);
    assert_non_null(collector);
    phi_collector_begin(collector, 0);
    start_threads();
}

static void check_trace(phi_trace *trace)
{
    uint64_t seen_allocations = 0, timed = 0, replaced = 0, time_ns = 0, late = 0;
    size_t seen_frees[THREADS] = {0};
    phi_replay *replay = phi_replay_open(trace, &(phi_replay_desc){0});
    for (const phi_event *event; (event = phi_replay_next(replay)); time_ns = event->time_ns) {
        assert_true(event->time_ns >= time_ns);
        timed += event->duration_ns != 0;
        seen_allocations += event->kind == PHI_EVENT_ALLOC;
        if (event->kind == PHI_EVENT_CALL) {
            assert_int_equal(event->as.call.outcome, PHI_OUTCOME_LATE_TIME);
            late++;
        } else if (event->kind == PHI_EVENT_FREE) {
            size_t i = trace->threads.items[event->thread].tid - 1;
            assert_true(seen_frees[i] < freed_by[i].count);
            assert_int_equal(event->block.size, freed_by[i].items[seen_frees[i]++]);
            replaced += event->replaced;
        }
    }
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(seen_frees[i], freed_by[i].count);
    assert_int_equal(seen_allocations, allocations);
    assert_int_equal(timed, allocations + frees - replaced);
    assert_true(late > 100 && replaced > 100 && trace->complete);
    assert_int_equal(trace->notices.count, 0);
    phi_replay_close(replay);
}

static void every_free_meets_its_own_block_whoever_is_stopped(void **state)
{
    (void)state;
    seed = 11;
    start();
    for (unsigned step = 0; step < STEPS; step++) {
        /* One thread at a time stands still for a long while, wherever it is. */
        size_t i = next_random(&seed) % THREADS;
        if (i != step / 500 % THREADS)
            move_on(&threads[i]);
        if (next_random(&seed) % 16 == 0)
            collect_now();
    }
    for (size_t i = 0; i < THREADS; i++)
        while (threads[i].step != IDLE)
            move_on(&threads[i]);
    phi_trace *trace = finish();
    check_trace(trace);
    phi_trace_close(trace);
    for (size_t i = 0; i < THREADS; i++)
        free(freed_by[i].items);
}

static void a_ring_that_the_game_wrote_over_ends_the_recording_and_nothing_worse(void **state)
{
    (void)state;
    for (seed = 1; seed < 40; seed++) {
        uint64_t garbage = seed;
        start();
        PUBLISH(threads, head(PHI_RECORD_ALLOC, PHI_CALL_MALLOC, 9), now(), 64, 8);
        for (int i = 0; i < 200; i++)
            PUBLISH(threads, next_random(&garbage) >> seed, next_random(&garbage) >> 30);
        collect_now();
        phi_trace *trace = finish();
        assert_false(trace->complete);
        assert_true(trace->processes.items[0].allocations >= 1);
        phi_trace_close(trace);
    }
}

/* Has one record of each kind of call. */
static void publish_calls(void)
{
    PUBLISH(threads, head(PHI_RECORD_ALLOC, PHI_CALL_MALLOC, 9), now(), 64, 8);
    PUBLISH(threads, head(PHI_RECORD_RESIZING, PHI_CALL_REALLOC, 1), now(), 64);
    PUBLISH(threads, head(PHI_RECORD_REALLOC, PHI_CALL_REALLOC, 9), now(), 128, 16, 64);
    PUBLISH(threads, head(PHI_RECORD_FREE, PHI_CALL_FREE, 0), now(), 128)[3] += phi_seal(9);
    assert_true(phi_ring_make_room(&threads->ring, true));
    PUBLISH(threads, PHI_RECORD_STACK | 2 << PHI_HEAD_STACK, 0, phi_shape(0, 1, 0), 4096);
    PUBLISH(threads, head(PHI_RECORD_FREE, PHI_CALL_FREE, 0), now(), 256);
    PUBLISH(threads, head(PHI_RECORD_FREE_END, PHI_CALL_FREE, 9), now(), 256);
}

static void one_flipped_bit_in_any_word_of_any_record_is_noticed(void **state)
{
    (void)state;
    seed = 3;
    for (size_t spoiled = 0, count = 1; spoiled <= count; spoiled++) {
        start();
        publish_calls();
        uint64_t *word = threads->ring.ring->words;
        count = 0;
        for (size_t i = 0; i < (size_t)2 * PHI_SEGMENT_WORDS; i++)
            if (word[i] && count++ == spoiled)
                word[i] ^= (uint64_t)1 << next_random(&seed) % 64;
        phi_trace *trace = finish();
        assert_true(count > 40);
        assert_int_equal(trace->complete, spoiled == count);
        phi_trace_close(trace);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_free_meets_its_own_block_whoever_is_stopped),
        cmocka_unit_test(a_ring_that_the_game_wrote_over_ends_the_recording_and_nothing_worse),
        cmocka_unit_test(one_flipped_bit_in_any_word_of_any_record_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
