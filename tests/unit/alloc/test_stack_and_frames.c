/* Markers, frames and lanes. */
#include "reports.h"

TEST(markers_nest_as_the_model_says)
{
    for (int debug = 0; debug < 2; debug++) {
        ph_stack stack;
        ph_allocator_desc desc = plain_desc(1 << 20);
        desc.debug = debug;
        assert_int_equal(ph_stack_init(&stack, &desc), 0);
        struct {
            ph_stack_marker marker;
            size_t used_bytes, size;
            char *block;
        } levels[64];
        uint64_t seed = 1, depth = 0, frees = 0;
        for (int step = 0; step < 5000; step++) {
            if (depth == 64 || (depth && next_random(&seed) % 8 == 0)) {
                uint64_t kept = next_random(&seed) % depth;
                frees += depth - kept;
                depth = kept;
                ph_stack_rewind(&stack, levels[depth].marker);
                assert_int_equal(ph_allocator_stats(&stack.allocator).used_bytes,
                                 levels[depth].used_bytes);
            } else {
                size_t size = levels[depth].size = 1 + next_random(&seed) % 300;
                levels[depth].marker = ph_stack_mark(&stack);
                levels[depth].used_bytes = ph_allocator_stats(&stack.allocator).used_bytes;
                levels[depth].block = memset(ph_stack_alloc(&stack, size, 4), (int)depth, size);
                depth++;
            }
            for (uint64_t i = 0; i < depth; i++)
                assert_true(is_filled(levels[i].block, levels[i].size, (int)i));
            assert_int_equal(ph_allocator_stats(&stack.allocator).frees, frees);
            assert_true(ph_allocator_check(&stack.allocator));
        }
        ph_stack_fini(&stack);
    }
}

TEST(stack_is_used_to_the_last_byte)
{
    ph_stack stack;
    ph_allocator_desc desc = plain_desc(1000);
    ph_stack_init(&stack, &desc);
    for (int round = 0; round < 2; round++) {
        assert_ptr_equal(ph_stack_alloc(&stack, 999, 1), desc.region.base);
        assert_null(ph_stack_alloc(&stack, 2, 1));
        assert_null(ph_stack_alloc(&stack, 1, 2));
        assert_non_null(ph_stack_alloc(&stack, 1, 1));
        assert_null(ph_stack_alloc(&stack, 0, 1));
        ph_stack_reset(&stack);
    }
}

TEST(stale_marker_is_refused)
{
    ph_stack stack;
    reports.context.debug = true;
    ph_allocator_desc desc = plain_desc(4096);
    ph_stack_init(&stack, &desc);
    ph_stack_alloc(&stack, 100, 0);
    ph_stack_marker stale = ph_stack_mark(&stack);
    ph_stack_reset(&stack);
    ph_stack_rewind(&stack, stale);
    expect_report(PH_FAULT_MISUSE);

    char *block = memset(ph_stack_alloc(&stack, 500, 0), 3, 500);
    ph_stack_rewind(&stack, stale);
    expect_report(PH_FAULT_MISUSE);
    assert_true(is_filled(block, 500, 3));
    ph_stack_fini(&stack);
}

TEST(frame_allocator_knows_its_peak_frame_without_a_context)
{
    ph_frame frame;
    ph_frame_init(&frame, &(ph_allocator_desc){.region = dirty_region(4096)});
    const size_t sizes[] = {100, 50, 300, 300, 20};
    for (int i = 0; i < 5; i++) {
        ph_frame_alloc(&frame, sizes[i], 0);
        ph_frame_reset(&frame);
    }
    assert_int_equal(ph_allocator_stats(&frame.allocator).peak_bytes, 300);
    assert_int_equal(ph_allocator_stats(&frame.allocator).peak_frame, 3);
    assert_string_equal(frame.allocator.name, "unnamed");
}

TEST(data_lives_through_the_next_frame_and_no_longer)
{
    ph_double_frame frames;
    reports.context.debug = true;
    ph_allocator_desc desc = plain_desc(4096);
    ph_double_frame_init(&frames, &desc);
    char *block = memset(ph_double_frame_alloc(&frames, 100, 0), 9, 100);
    ph_double_frame_swap(&frames);
    memset(ph_double_frame_alloc(&frames, 2000, 0), 1, 2000);
    assert_true(is_filled(block, 100, 9));
    ph_double_frame_swap(&frames);
    assert_true(is_filled(block, 100, PH_RELEASED_BYTE));
    ph_double_frame_fini(&frames);
}

TEST(lanes_share_the_region_but_no_cache_line)
{
    ph_frame_blocks blocks;
    ph_frame_blocks_desc desc = {"jobs", dirty_region(40000), &reports.context, false, 3, 1000};
    assert_int_equal(ph_frame_blocks_init(&blocks, &desc), 0);
    assert_null(ph_frame_blocks_lane(&blocks, 3));

    unsigned char owner_of_line[40000 / PH_CACHE_LINE + 1] = {0};
    uint64_t seed = 5;
    size_t taken = 0;
    for (;; taken += 24) {
        uint32_t index = next_random(&seed) % 10 ? 0 : 1 + (uint32_t)(next_random(&seed) % 2);
        ph_frame_lane *lane = ph_frame_blocks_lane(&blocks, index);
        char *block = ph_frame_lane_alloc(lane, 24, 8);
        if (!block)
            break;
        const char *touched[] = {block, block + 23, (char *)lane, (char *)(lane + 1) - 1};
        for (int i = 0; i < 4; i++) {
            unsigned char *owner =
                &owner_of_line[(touched[i] - (char *)desc.region.base) / PH_CACHE_LINE];
            assert_true(!*owner || *owner == index + 1);
            *owner = (unsigned char)(index + 1);
        }
    }
    assert_true(taken > 30000);

    ph_frame_blocks_reset(&blocks);
    assert_non_null(ph_frame_lane_alloc(ph_frame_blocks_lane(&blocks, 2), 35000, 0));
    assert_null(ph_alloc(&blocks.allocator, 8, 0));
    expect_report(PH_FAULT_MISUSE);
}

TEST(long_name_is_cut_between_characters)
{
    char name[PH_NAME_BYTES + 8] = "";
    memset(name, 'a', PH_NAME_BYTES - 2);
    memcpy(name + PH_NAME_BYTES - 2, "\u00e9tage", 7);
    ph_stack stack;
    ph_stack_init(&stack, &(ph_allocator_desc){.name = name, .region = dirty_region(64)});
    assert_int_equal(strlen(stack.allocator.name), PH_NAME_BYTES - 2);
}

TEST(region_that_cannot_be_had_is_empty)
{
    ph_region region, rest = dirty_region(1000);
    assert_int_equal(ph_region_map(&region, SIZE_MAX / 2, 0), -ENOMEM);
    assert_null(region.base);
    assert_int_equal(ph_region_take(&rest, 1).bytes, 1);
    assert_null(ph_region_take(&rest, SIZE_MAX).base);
    assert_null(ph_region_take(&rest, 1000 - PH_CACHE_LINE + 1).base);
    assert_int_equal((uintptr_t)ph_region_take(&rest, 1000 - PH_CACHE_LINE).base % PH_CACHE_LINE,
                     0);
    assert_int_equal(rest.bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(markers_nest_as_the_model_says),
        RUN(stack_is_used_to_the_last_byte),
        RUN(stale_marker_is_refused),
        RUN(frame_allocator_knows_its_peak_frame_without_a_context),
        RUN(data_lives_through_the_next_frame_and_no_longer),
        RUN(lanes_share_the_region_but_no_cache_line),
        RUN(long_name_is_cut_between_characters),
        RUN(region_that_cannot_be_had_is_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
