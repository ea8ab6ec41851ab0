/* ring_order [WORD store|load]: hands memory across the real rings in every way that the protocol
 * does, for ThreadSanitizer. That judges by C's memory model, so it finds on x86-64 what would go
 * wrong only on Arm.
 *
 * The threads take turns through a relaxed word, which orders nothing. So there is a race unless
 * the protocol orders it. The arguments plant one: they make that access to a word relaxed. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    const volatile void *word;
    bool is_store;
} planted;

static bool is_planted(const volatile void *word, bool is_store)
{
    return is_store == planted.is_store && word == planted.word;
}

#define EITHER(is_store, operation, word, order, ...)                                              \
    (is_planted(word, is_store) ? operation(word, ##__VA_ARGS__, __ATOMIC_RELAXED)                 \
                                : operation(word, ##__VA_ARGS__, order))
#define SWAP(word, from, to, order)                                                                \
    __atomic_compare_exchange_n(word, from, to, false, order, __ATOMIC_RELAXED)
#define PLAIN(word) ((__typeof__(+*(word)) *)(word))

#undef atomic_load_explicit
#undef atomic_store_explicit
#undef atomic_load
#undef atomic_store
#undef atomic_fetch_or
#undef atomic_compare_exchange_weak
#define atomic_load_explicit(word, order) EITHER(false, __atomic_load_n, PLAIN(word), order)
#define atomic_store_explicit(word, to, order)                                                     \
    EITHER(true, __atomic_store_n, PLAIN(word), order, to)
#define atomic_load(word) atomic_load_explicit(word, __ATOMIC_SEQ_CST)
#define atomic_store(word, to) atomic_store_explicit(word, to, __ATOMIC_SEQ_CST)
#define atomic_fetch_or(word, bits)                                                                \
    EITHER(true, __atomic_fetch_or, PLAIN(word), __ATOMIC_SEQ_CST, bits)
#define atomic_compare_exchange_weak(word, from, to)                                               \
    EITHER(false, SWAP, PLAIN(word), __ATOMIC_SEQ_CST, from, to)

#include "protocol/ring.h"

#define CHECK(condition) ((condition) ? (void)0 : (puts("failed: " #condition), exit(1)))

enum { RECORD_WORDS = 100, RECORDS = 4 * PHI_SEGMENT_WORDS / RECORD_WORDS };
enum { FIRST_WRITES, ALL_IS_READ, SECOND_BORROWS, FIRST_REUSES, IS_ANSWERED, ANSWER_IS_READ };

static phi_segment_pool pool;
static phi_ring rings[2];
static phi_ring_writer writers[2];
static int turn;

static void await(int wanted)
{
    while (__atomic_load_n(&turn, __ATOMIC_RELAXED) != wanted)
        sched_yield();
}

static void end_turn(void) { __atomic_fetch_add(&turn, 1, __ATOMIC_RELAXED); }

static void write_records(phi_ring_writer *writer, bool may_borrow, unsigned count)
{
    while (count--) {
        CHECK(phi_ring_read_tail(writer));
        CHECK(phi_ring_has_room(writer) || phi_ring_make_room(writer, may_borrow));
        for (unsigned i = 0; i < RECORD_WORDS; i++)
            phi_ring_record(writer)[i] = PHI_RECORD_NOTE;
        phi_ring_publish(writer, writer->position + RECORD_WORDS);
    }
    bool is_borrowed =
        (uintptr_t)phi_ring_record(writer) - (uintptr_t)writer->pool < sizeof *writer->pool;
    CHECK(!may_borrow || is_borrowed);
    end_turn();
}

static void *first_writer(void *unused)
{
    write_records(&writers[0], true, RECORDS);
    await(FIRST_REUSES);
    write_records(&writers[0], false, RECORDS / 3);
    await(ANSWER_IS_READ);
    CHECK(phi_sealed_get(&rings[0].answer) && rings[0].patch.address == 1);
    return unused;
}

static void *second_writer(void *unused)
{
    await(SECOND_BORROWS);
    write_records(&writers[1], true, RECORDS);
    return unused;
}

static void collect(void)
{
    phi_ring_reader reader;
    phi_ring_start_reading(&reader, &rings[0], &pool, 0);
    await(ALL_IS_READ);
    CHECK(phi_ring_read_head(&reader));
    for (unsigned count = 0; count < RECORDS; count++, reader.position += RECORD_WORDS) {
        if (phi_head_kind(phi_ring_load(phi_ring_next(&reader))) == PHI_RECORD_WRAP)
            CHECK(phi_ring_follow_wrap(&reader));
        CHECK(phi_ring_load(phi_ring_next(&reader) + 1) == PHI_RECORD_NOTE);
    }
    phi_ring_release(&reader);
    end_turn();
    await(IS_ANSWERED);
    rings[0].patch.address = 1;
    phi_ring_answer(&reader, true);
    end_turn();
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        const volatile void *word;
    } words[] = {{"head", &rings[0].head},
                 {"tail", &rings[0].tail},
                 {"answer", &rings[0].answer},
                 {"pool", pool.free_bits}};
    for (size_t i = 0; argc == 3 && i < PHI_COUNT(words); i++)
        if (strcmp(argv[1], words[i].name) == 0)
            planted.word = words[i].word;
    planted.is_store = argc == 3 && strcmp(argv[2], "store") == 0;

    phi_segment_pool_init(&pool);
    pthread_t threads[2];
    for (unsigned i = 0; i < 2; i++) {
        phi_ring_reset(&rings[i], i);
        phi_ring_start_writing(&writers[i], &rings[i], &pool, i);
        pthread_create(&threads[i], NULL, i ? second_writer : first_writer, NULL);
    }
    collect();
    for (unsigned i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
