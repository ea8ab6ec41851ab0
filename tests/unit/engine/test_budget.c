#include "../../programs/engine/subjects.h"
#include "../alloc/reports.h"

static ph_budgets budgets;
static subject s;

static const ph_budget_status *start(enum subject_kind kind, ph_budget_desc desc)
{
    assert_int_equal(subject_init(&s, kind, dirty_region(1 << 18), &reports.context), 0);
    desc.name = "audio";
    desc.allocators[0] = &s.any;
    ph_budgets_init(&budgets, &reports.context);
    assert_int_equal(ph_budgets_add(&budgets, &desc), 0);
    return ph_budgets_status(&budgets, "audio");
}

/* A frame whose blocks are all gone when it ends, released before the check or after it. */
static uint32_t play_frame(int count, bool check_first)
{
    void *blocks[100];
    for (int i = 0; i < count; i++)
        blocks[i] = subject_alloc(&s, 200, 0);
    uint32_t over = check_first ? ph_budgets_check(&budgets) : 0;
    while (count)
        subject_release(&s, blocks[--count]);
    over += check_first ? 0 : ph_budgets_check(&budgets);
    ph_context_end_frame(&reports.context);
    return over;
}

TEST(spike_counts_in_its_own_frame_only_for_every_allocator)
{
    for (int variant = 0; variant < SUBJECTS * 2; variant++) {
        const ph_budget_status *status = start(variant / 2, (ph_budget_desc){.max_bytes = 10000});
        uint64_t first_frame = ph_context_frame(&reports.context);
        const int counts[] = {10, 100, 10, 0, 60, 60, 10}; /* the second spike is below the peak */
        for (int i = 0; i < 7; i++) {
            assert_int_equal(play_frame(counts[i], variant % 2), counts[i] > 10);
            assert_int_equal(status->allocations, counts[i]);
            assert_in_range(status->bytes, counts[i] * 200, counts[i] * 420);
            if (i == 1 || i == 4)
                expect_report(PH_WARNING_OVER_BUDGET);
            assert_int_equal(reports.count, 0);
        }
        assert_int_equal(status->frames_over, 3);
        assert_int_equal(status->peak_frame, first_frame + 1);
    }
}

TEST(limit_is_inclusive_and_the_warning_says_by_how_much)
{
    start(STACK, (ph_budget_desc){.max_bytes = 1000});
    ph_stack_alloc(&s.stack, 1000, 1);
    assert_int_equal(ph_budgets_check(&budgets), 0);
    ph_stack_marker marker = ph_stack_mark(&s.stack);
    ph_stack_alloc(&s.stack, 24, 1);
    ph_stack_rewind(&s.stack, marker);
    assert_int_equal(ph_budgets_check(&budgets), 1);
    expect_report(PH_WARNING_OVER_BUDGET);
    assert_string_equal(reports.name, "audio");
    assert_string_equal(reports.message, "1024 bytes, which is 24 over the budget of 1000");
}

TEST(allocations_are_limited_after_the_warm_up)
{
    start(HEAP, (ph_budget_desc){.max_allocations_per_frame = PH_BUDGET_NONE, .warmup_frames = 2});
    assert_int_equal(play_frame(5, false) + play_frame(5, false) + play_frame(0, false), 0);
    assert_int_equal(play_frame(1, false), 1);
    expect_report(PH_WARNING_OVER_BUDGET);
}

TEST(system_sums_its_allocators_and_each_has_one_budget)
{
    static char memory[4096];
    ph_stack stack;
    ph_locked locked;
    ph_stack_init(&stack, &(ph_allocator_desc){.region = {memory, sizeof memory}});
    ph_locked_init(&locked, &stack.allocator);
    const ph_budget_status *status =
        start(STACK, (ph_budget_desc){.allocators[1] = &locked.allocator});
    ph_alloc(&locked.allocator, 300, 1);
    ph_alloc(&s.any, 40, 1);
    assert_int_equal(ph_budgets_check(&budgets), 0);
    assert_int_equal(status->bytes, 340);
    assert_int_equal(ph_budgets_add(&budgets, &(ph_budget_desc){"other", .allocators = {&s.any}}),
                     -EEXIST);
    assert_int_equal(ph_budgets_add(&budgets, &(ph_budget_desc){.name = "empty"}), -EINVAL);
    assert_null(ph_budgets_status(&budgets, "other"));
    ph_locked_fini(&locked);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(spike_counts_in_its_own_frame_only_for_every_allocator),
        RUN(limit_is_inclusive_and_the_warning_says_by_how_much),
        RUN(allocations_are_limited_after_the_warm_up),
        RUN(system_sums_its_allocators_and_each_has_one_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
