#include "reports.h"

static ph_bins bins;
static ph_heap heap;

TEST(every_size_is_rounded_as_promised)
{
    ph_bins_desc desc = {"bins", dirty_region(1 << 21), &reports.context, false, 1 << 16, NULL};
    assert_int_equal(ph_bins_init(&bins, &desc), 0);
    for (size_t size = 1; size <= 1 << 16; size++) {
        void *block = ph_bins_alloc(&bins, size, 0);
        assert_in_range(ph_allocator_stats(&bins.allocator).used_bytes, size,
                        size <= 128 ? size + 15 : size + (size - 1) / 4);
        ph_bins_free(&bins, block);
    }
    assert_null(ph_bins_alloc(&bins, (1 << 16) + 1, 0));
}

TEST(memory_of_one_size_later_serves_another)
{
    ph_bins_init(&bins,
                 &(ph_bins_desc){"bins", dirty_region(1 << 17), .context = &reports.context});
    static void *blocks[(1 << 17) / 16];
    for (size_t size = 16; size <= 1024; size *= 4) {
        size_t count = 0;
        while ((blocks[count] = ph_bins_alloc(&bins, size, 0)))
            count++;
        assert_int_equal(count * size, ph_allocator_stats(&bins.allocator).capacity_bytes);
        for (size_t i = 0; i < count; i++)
            ph_bins_free(&bins, blocks[i * 7 % count]);
    }
}

TEST(fallback_takes_what_is_too_large_or_does_not_fit)
{
    ph_region rest = dirty_region(1 << 18);
    ph_bins_desc desc = {"bins", ph_region_take(&rest, 10000), &reports.context,
                         .fallback = &heap.allocator};
    ph_heap_init(&heap, &(ph_allocator_desc){"large", rest, &reports.context, false});
    assert_int_equal(ph_bins_init(&bins, &desc), 0);
    char *small = memset(ph_bins_alloc(&bins, 16, 0), 4, 16);
    void *no_page = ph_bins_alloc(&bins, 32, 0);
    char *large = ph_realloc(&bins.allocator, small, 16, 5000, 0);
    assert_true(is_filled(large, 16, 4));
    assert_ptr_equal(ph_realloc(&bins.allocator, large, 5000, 9000, 0), large);
    assert_int_equal(ph_allocator_stats(&bins.allocator).used_bytes, 0);
    ph_bins_free(&bins, large);
    ph_bins_free(&bins, no_page);
    assert_int_equal(ph_allocator_stats(&heap.allocator).used_bytes, 0);
    assert_int_equal(ph_allocator_stats(&bins.allocator).failures, 0);
}

TEST(overwritten_free_list_is_not_followed)
{
    ph_bins_init(&bins,
                 &(ph_bins_desc){"bins", dirty_region(1 << 17), .context = &reports.context});
    char *blocks[PH_BIN_SPARES + 1];
    for (int i = 0; i <= PH_BIN_SPARES; i++)
        blocks[i] = ph_bins_alloc(&bins, 16, 0);
    for (int i = 0; i <= PH_BIN_SPARES; i++)
        ph_bins_free(&bins, blocks[i]);
    memset(blocks[PH_BIN_SPARES], 0x41, 16); /* the first that was not kept as a spare */
    assert_false(ph_allocator_check(&bins.allocator));
    expect_report(PH_FAULT_WRITE_AFTER_FREE);
    for (int i = 0; i < 100; i++)
        assert_in_range(ph_bins_alloc(&bins, 16, 0), bins.blocks, bins.blocks + (1 << 16));
    expect_report(PH_FAULT_WRITE_AFTER_FREE);
}

TEST(heap_coalesces_at_once)
{
    for (int debug = 0; debug < 2; debug++) {
        ph_allocator_desc desc = plain_desc(1 << 18);
        desc.debug = debug;
        ph_heap_init(&heap, &desc);
        size_t whole = ph_heap_largest_free(&heap);
        void *blocks[101];
        for (int i = 0; i < 101; i++)
            blocks[i] = ph_heap_alloc(&heap, 2000, 0);
        for (int i = 0; i < 101; i++)
            ph_heap_free(&heap, blocks[i * 37 % 101]);
        assert_int_equal(ph_heap_largest_free(&heap), whole);
        assert_null(ph_heap_alloc(&heap, whole + 1, 0));
        assert_non_null(ph_heap_alloc(&heap, whole, 0));
        ph_heap_fini(&heap);
    }
}

TEST(heap_has_no_room_after_a_failed_init_or_fini)
{
    ph_allocator_desc desc = plain_desc(100);
    assert_int_not_equal(ph_heap_init(&heap, &desc), 0);
    assert_int_equal(ph_heap_largest_free(&heap), 0);
    desc = plain_desc(1 << 18);
    assert_int_equal(ph_heap_init(&heap, &desc), 0);
    ph_heap_fini(&heap);
    assert_int_equal(ph_heap_largest_free(&heap), 0);
}

TEST(heap_resizes_in_place_and_keeps_count)
{
    ph_allocator_desc desc = plain_desc(1 << 18);
    ph_heap_init(&heap, &desc);
    void *block = ph_heap_alloc(&heap, 100, 0);
    assert_ptr_equal(ph_realloc(&heap.allocator, block, 100, 200000, 0), block);
    assert_ptr_equal(ph_realloc(&heap.allocator, block, 200000, 1000, 0), block);
    assert_in_range(ph_allocator_stats(&heap.allocator).used_bytes, 1000, 1024);
    assert_in_range(ph_allocator_stats(&heap.allocator).peak_bytes, 200000, 200024);
    assert_true(ph_allocator_check(&heap.allocator));
}

TEST(heap_gives_recent_blocks_back_and_refuses_them_meanwhile)
{
    ph_allocator_desc desc = plain_desc(1 << 21);
    ph_heap_init(&heap, &desc);
    void *first = ph_heap_alloc(&heap, 300, 0), *second = ph_heap_alloc(&heap, 300, 0);
    ph_heap_free(&heap, first);
    ph_heap_free(&heap, second);
    assert_int_equal(ph_allocator_stats(&heap.allocator).used_bytes, 0);
    ph_heap_free(&heap, first);
    expect_report(PH_FAULT_BAD_FREE);
    assert_null(ph_realloc(&heap.allocator, second, 300, 400, 0));
    expect_report(PH_FAULT_BAD_FREE);
    assert_true(ph_allocator_check(&heap.allocator));

    void *link;
    memcpy(&link, second, sizeof link);
    memset(second, 0x41, sizeof link);
    assert_false(ph_allocator_check(&heap.allocator));
    expect_report(PH_FAULT_CORRUPT);
    memcpy(second, &link, sizeof link);
    assert_ptr_equal(ph_heap_alloc(&heap, 300, 0), second);
    assert_ptr_equal(ph_heap_alloc(&heap, 300, 0), first);
}

TEST(recent_blocks_are_in_no_requests_way)
{
    ph_allocator_desc desc = plain_desc(1 << 21);
    ph_heap_init(&heap, &desc);
    size_t whole = ph_heap_largest_free(&heap);
    ph_heap_free(&heap, ph_heap_alloc(&heap, 100, 0));
    void *block = ph_heap_alloc(&heap, whole, 0);
    assert_non_null(block);
    ph_heap_free(&heap, block);

    block = ph_heap_alloc(&heap, whole / 2, 0);
    ph_heap_free(&heap, ph_heap_alloc(&heap, 100, 0));
    assert_ptr_equal(ph_realloc(&heap.allocator, block, whole / 2, whole, 0), block);
    assert_int_equal(ph_allocator_stats(&heap.allocator).failures, 0);
}

static void count_block(void *block, size_t bytes, void *count)
{
    (void)block, (void)bytes;
    ++*(size_t *)count;
}

/* Long runs of frees and of allocations fill and empty the spares and the recent blocks. */
static void play_waves(ph_allocator *any)
{
    static struct {
        char *block;
        size_t size;
    } slots[3000];
    memset(slots, 0, sizeof slots);
    uint64_t seed = 5;
    size_t live = 0;
    for (int step = 0; step < 120000; step++) {
        size_t slot = next_random(&seed) % (sizeof slots / sizeof *slots), walked = 0;
        size_t limit = (size_t)32 << next_random(&seed) % 6, size = 1 + next_random(&seed) % limit;
        char *block = slots[slot].block;
        assert_true(!block || is_filled(block, slots[slot].size, (int)(slot & 0xff)));
        live -= block != NULL;
        if (step / 4000 % 2) {
            ph_free(any, block);
            block = NULL;
        } else {
            size_t align = step % 16 ? 0 : 64;
            block = ph_realloc(any, block, slots[slot].size, size, align);
            assert_true(block && (uintptr_t)block % (align ? align : 16) == 0);
            memset(block, (int)slot, slots[slot].size = size);
            live++;
        }
        slots[slot].block = block;
        if (step % 500 == 0) {
            ph_stats stats = ph_allocator_stats(any);
            assert_true(ph_allocator_check(any));
            ph_allocator_walk(any, count_block, &walked);
            assert_true(walked == live && stats.allocations - stats.frees == live);
        }
    }
}

TEST(waves_of_calls_agree_with_the_model)
{
    ph_allocator_desc desc = plain_desc(1 << 21);
    ph_heap_init(&heap, &desc);
    play_waves(&heap.allocator);
    ph_bins_init(&bins,
                 &(ph_bins_desc){"bins", dirty_region(1 << 21), .context = &reports.context});
    play_waves(&bins.allocator);
}

TEST(sized_calls_behave_as_the_malloc_family)
{
    ph_allocator_desc desc = plain_desc(1 << 16);
    ph_heap_init(&heap, &desc);
    ph_allocator *any = &heap.allocator;
    assert_null(ph_sized_calloc(any, SIZE_MAX / 2 + 2, 2));
    assert_null(ph_sized_malloc(any, SIZE_MAX - 3));
    char *block = ph_sized_calloc(any, 10, 30);
    assert_true(is_filled(block, 300, 0) && (uintptr_t)block % PH_DEFAULT_ALIGN == 0);
    void *in_the_way = ph_sized_malloc(any, 0);
    assert_null(ph_sized_realloc(any, memset(block, 6, 300), SIZE_MAX));
    block = ph_sized_realloc(any, block, 3000);
    assert_true(is_filled(block, 300, 6));
    ph_sized_free(any, block);
    ph_sized_free(any, in_the_way);
    ph_sized_free(any, NULL);
    assert_int_equal(ph_allocator_stats(any).used_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(every_size_is_rounded_as_promised),
        RUN(memory_of_one_size_later_serves_another),
        RUN(fallback_takes_what_is_too_large_or_does_not_fit),
        RUN(overwritten_free_list_is_not_followed),
        RUN(heap_coalesces_at_once),
        RUN(heap_has_no_room_after_a_failed_init_or_fini),
        RUN(heap_resizes_in_place_and_keeps_count),
        RUN(heap_gives_recent_blocks_back_and_refuses_them_meanwhile),
        RUN(recent_blocks_are_in_no_requests_way),
        RUN(waves_of_calls_agree_with_the_model),
        RUN(sized_calls_behave_as_the_malloc_family),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
