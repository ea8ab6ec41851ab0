/* Also built with ThreadSanitizer, by tests/e2e/product/test_sanitizers.py. */
#include "../unit.h"

#include "protocol/ring.h"

#include <pthread.h>
#include <sched.h>

enum { RECORDS = 4 * 90000 };

static phi_segment_pool pool;
static phi_ring ring;
static phi_ring_writer writer;
static phi_ring_reader reader;

static void reset_ring(void)
{
    static uint64_t serial;
    phi_ring_reset(&ring, ++serial);
    phi_segment_pool_init(&pool);
    phi_ring_start_writing(&writer, &ring, &pool, serial);
    phi_ring_start_reading(&reader, &ring, &pool, serial);
}

static unsigned next_length(uint64_t *seed)
{
    uint64_t random = next_random(seed);
    return random % 64 ? 2 + (random >> 8) % 12 : PHI_RECORD_WORDS_MAX;
}

/* Record N is its length, then N again and again. */
static bool try_to_write(uint64_t number, unsigned length)
{
    assert_true(phi_ring_read_tail(&writer));
    if (!phi_ring_has_room(&writer) && !phi_ring_make_room(&writer, true))
        return false;
    uint64_t *record = phi_ring_record(&writer);
    record[0] = PHI_RECORD_NOTE | length << 8;
    for (unsigned i = 1; i < length; i++)
        record[i] = number;
    phi_ring_publish(&writer, writer.position + length);
    return true;
}

static bool try_to_read(uint64_t number, unsigned length)
{
    assert_true(phi_ring_read_head(&reader));
    if (reader.position < reader.head && phi_head_kind(*phi_ring_next(&reader)) == PHI_RECORD_WRAP)
        assert_true(phi_ring_follow_wrap(&reader));
    bool has_record = reader.position < reader.head;
    if (has_record) {
        const uint64_t *record = phi_ring_next(&reader);
        assert_true(length <= phi_ring_available(&reader));
        assert_int_equal(record[0] >> 8, length);
        assert_int_equal(record[1], number);
        assert_int_equal(record[length - 1], number);
        reader.position += length;
    }
    phi_ring_release(&reader);
    return has_record;
}

static void *produce(void *unused)
{
    uint64_t seed = 5;
    for (uint64_t number = 0; number < RECORDS; number++) {
        unsigned length = next_length(&seed);
        while (!try_to_write(number, length))
            phi_ring_sleep(&ring, &ring.tail, phi_seal(writer.tail),
                           phi_ring_tail_for_room(&writer), 999999999);
    }
    return unused;
}

static void records_cross_threads_whole_and_in_order(void **state)
{
    (void)state;
    pthread_t producer;
    uint64_t seed = 5;
    reset_ring();
    uint64_t start = reader.position;
    pthread_create(&producer, NULL, produce, NULL);
    for (uint64_t number = 0; number < RECORDS; number++) {
        unsigned length = next_length(&seed);
        while (!try_to_read(number, length))
            sched_yield();
    }
    pthread_join(producer, NULL);
    assert_true(reader.position - start > 2 * (uint64_t)PHI_RING_WORDS);
}

static void bursts_of_any_length_fill_the_ring_and_overwrite_nothing(void **state)
{
    (void)state;
    uint64_t seed = 9, written = 0, read = 0, times_full = 0;
    reset_ring();
    for (int burst = 0; burst < 60; burst++) {
        uint64_t count = next_random(&seed) % 36000;
        while (count && try_to_write(written, 2 + written % 300))
            written++, count--;
        if (count) {
            assert_true(writer.position - reader.position >
                        (uint64_t)PHI_RING_WORDS - 2 * PHI_SEGMENT_WORDS);
            times_full++;
        }
        for (count = next_random(&seed) % 20000; count && read < written; count--, read++)
            assert_true(try_to_read(read, 2 + read % 300));
    }
    assert_true(times_full > 5);
}

static bool is_borrowing(void)
{
    return (uintptr_t)phi_ring_record(&writer) - (uintptr_t)&pool < sizeof pool;
}

static void a_consumer_that_keeps_up_keeps_the_ring_in_two_segments(void **state)
{
    (void)state;
    reset_ring();
    for (uint64_t number = 0; number < 10000; number++) {
        assert_true(try_to_write(number, 100));
        assert_false(is_borrowing());
        assert_true(try_to_read(number, 100));
    }
}

static size_t take_all_segments(void)
{
    size_t count = 0;
    while (phi_segment_pool_take(&pool) < PHI_POOL_SEGMENTS)
        count++;
    return count;
}

static void a_backlog_that_is_read_goes_back_to_the_pool(void **state)
{
    (void)state;
    uint64_t written = 0;
    reset_ring();
    while (try_to_write(written, 100))
        written++;
    assert_true(is_borrowing());
    for (uint64_t number = 0; number < written; number++)
        assert_true(try_to_read(number, 100));
    phi_ring_leave_segment(&reader);
    assert_int_equal(take_all_segments(), PHI_POOL_SEGMENTS);
}

static void a_ring_makes_progress_while_others_hold_the_whole_pool(void **state)
{
    (void)state;
    uint64_t written = 0, read = 0;
    reset_ring();
    take_all_segments();
    for (int turn = 0; turn < 50; turn++) {
        assert_true(try_to_write(written++, 100));
        while (try_to_write(written, 100))
            written++;
        uint64_t wanted = phi_ring_tail_for_room(&writer);
        assert_in_range(wanted, reader.tail + 1, writer.position);
        while (reader.tail < wanted)
            assert_true(try_to_read(read++, 100));
    }
    assert_false(is_borrowing());
}

static void a_wrap_that_a_longjmp_cut_short_does_not_stall_a_ring(void **state)
{
    (void)state;
    uint64_t written = 0;
    reset_ring();
    take_all_segments();
    while (phi_ring_has_room(&writer))
        assert_true(try_to_write(written++, 100));

    /* As if it was left between the two stores of phi_ring_publish. */
    uint64_t head = ring.head, limit = writer.limit;
    assert_true(phi_ring_make_room(&writer, true));
    ring.head = head;
    writer.limit = limit;

    assert_false(try_to_write(written, 100));
    for (uint64_t read = 0; try_to_read(read, 100);)
        read++;
    assert_true(reader.tail >= phi_ring_tail_for_room(&writer));
    assert_true(try_to_write(written, 100));
}

static void any_stray_byte_or_fill_in_a_sealed_number_shows(void **state)
{
    (void)state;
    static phi_sealed page[PHI_MIN_PAGE_BYTES / sizeof(phi_sealed)];
    for (phi_sealed *sealed = page; sealed < page + PHI_COUNT(page); sealed++) {
        for (uint64_t byte = 0; byte < 256; byte++) {
            sealed->word = byte * 0x0101010101010101u;
            assert_false(phi_sealed_is_intact(sealed));
        }
    }
    for (unsigned shift = 0; shift < 64; shift += 8) {
        for (uint64_t flipped = 1; flipped < 256; flipped++) {
            phi_sealed_set(page, 7);
            phi_sealed_add(page, flipped);
            assert_int_equal(phi_sealed_get(page), 7 + flipped);
            page->word ^= flipped << shift;
            phi_sealed_add(page, 1);
            assert_false(phi_sealed_is_intact(page));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_cross_threads_whole_and_in_order),
        cmocka_unit_test(bursts_of_any_length_fill_the_ring_and_overwrite_nothing),
        cmocka_unit_test(a_consumer_that_keeps_up_keeps_the_ring_in_two_segments),
        cmocka_unit_test(a_backlog_that_is_read_goes_back_to_the_pool),
        cmocka_unit_test(a_ring_makes_progress_while_others_hold_the_whole_pool),
        cmocka_unit_test(a_wrap_that_a_longjmp_cut_short_does_not_stall_a_ring),
        cmocka_unit_test(any_stray_byte_or_fill_in_a_sealed_number_shows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
