/* Also built with ThreadSanitizer, by tests/e2e/test_sanitizers.py. */
#include "../unit.h"

#include "ring/ring.h"

#include <pthread.h>
#include <sched.h>

enum { RECORDS = 90000 };

static phi_ring ring;

static void reset_ring(void)
{
    ring.head = ring.tail = 0;
    phi_ring_start(&ring);
}

static unsigned next_length(uint64_t *seed)
{
    uint64_t random = next_random(seed);
    return random % 64 ? 2 + (random >> 8) % 12 : PHI_RECORD_WORDS_MAX;
}

/* Record N is its length, then N again and again. */
static bool try_to_write(uint64_t number, unsigned length)
{
    if (!phi_ring_has_room(&ring) && !phi_ring_make_room(&ring))
        return false;
    uint64_t position = phi_ring_head(&ring), *record = phi_ring_record(&ring, position);
    record[0] = length;
    for (unsigned i = 1; i < length; i++)
        record[i] = number;
    phi_ring_publish(&ring, position + length);
    return true;
}

static bool try_to_read(uint64_t *position, uint64_t number, unsigned length)
{
    uint64_t head = atomic_load_explicit(&ring.head, memory_order_acquire);
    *position = phi_ring_skip_wrap(&ring, *position, head);
    bool has_record = *position < head;
    if (has_record) {
        const uint64_t *record = phi_ring_at(&ring, *position);
        assert_int_equal(record[0], length);
        assert_int_equal(record[1], number);
        assert_int_equal(record[length - 1], number);
        *position += length;
    }
    phi_ring_release(&ring, *position);
    return has_record;
}

static void *produce(void *unused)
{
    uint64_t seed = 5;
    for (uint64_t number = 0; number < RECORDS; number++) {
        unsigned length = next_length(&seed);
        for (uint64_t tail = ring.tail; !try_to_write(number, length); tail = ring.tail)
            phi_ring_sleep(&ring, tail, 999999999);
    }
    return unused;
}

static void records_cross_threads_whole_and_in_order(void **state)
{
    (void)state;
    pthread_t producer;
    uint64_t seed = 5, position = 0;
    reset_ring();
    pthread_create(&producer, NULL, produce, NULL);
    for (uint64_t number = 0; number < RECORDS; number++) {
        unsigned length = next_length(&seed);
        while (!try_to_read(&position, number, length))
            sched_yield();
    }
    pthread_join(producer, NULL);
    assert_true(position > 2 * (uint64_t)PHI_RING_WORDS);
}

static void bursts_of_any_length_fill_the_ring_and_overwrite_nothing(void **state)
{
    (void)state;
    uint64_t seed = 9, written = 0, read = 0, position = 0, times_full = 0;
    reset_ring();
    for (int burst = 0; burst < 60; burst++) {
        uint64_t count = next_random(&seed) % 9000;
        while (count && try_to_write(written, 2 + written % 300))
            written++, count--;
        if (count) {
            assert_true(ring.head - position > (uint64_t)PHI_RING_WORDS / 10 * 9);
            times_full++;
        }
        for (count = next_random(&seed) % 5000; count && read < written; count--, read++)
            assert_true(try_to_read(&position, read, 2 + read % 300));
    }
    assert_true(times_full > 5);
}

static void a_consumer_that_keeps_up_keeps_the_ring_in_two_segments(void **state)
{
    (void)state;
    uint64_t position = 0;
    reset_ring();
    for (uint64_t number = 0; number < 10000; number++) {
        assert_true(try_to_write(number, 100));
        assert_true(phi_ring_at(&ring, ring.head) - ring.words < 2L * PHI_SEGMENT_WORDS);
        assert_true(try_to_read(&position, number, 100));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_cross_threads_whole_and_in_order),
        cmocka_unit_test(bursts_of_any_length_fill_the_ring_and_overwrite_nothing),
        cmocka_unit_test(a_consumer_that_keeps_up_keeps_the_ring_in_two_segments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
