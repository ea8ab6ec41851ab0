/* The timestep and the command queue. tests/programs/engine/threads.c uses the queue from threads.
 */
#include <unistd.h>

#include "../alloc/reports.h"

TEST(no_time_is_lost_or_invented)
{
    ph_loop loop;
    ph_loop_init(&loop, NULL);
    uint64_t seed = 6, total_ns = 0, steps = 0;
    for (int frame = 0; frame < 100000; frame++) {
        uint64_t elapsed_ns = next_random(&seed) % (frame % 100 ? 40000000 : 400000000);
        uint32_t now = ph_loop_advance(&loop, elapsed_ns);
        total_ns += elapsed_ns;
        steps += now;
        assert_true(now <= 5 && ph_loop_alpha(&loop) >= 0 && ph_loop_alpha(&loop) < 1);
        assert_int_equal(steps + loop.dropped_steps, total_ns / 16666667);
        assert_int_equal(loop.pending_ns, total_ns % 16666667);
    }
}

TEST(stall_is_capped_and_not_made_up_later)
{
    ph_loop loop;
    ph_loop_init(&loop, &(ph_loop_desc){.step_ns = 100});
    assert_int_equal(ph_loop_advance(&loop, 1025), 5);
    assert_int_equal(loop.dropped_steps, 5);
    assert_true(ph_loop_alpha(&loop) == 0.25);
    assert_int_equal(ph_loop_advance(&loop, 74), 0);
    assert_int_equal(ph_loop_advance(&loop, 51), 1);
    assert_int_equal(ph_loop_advance(&loop, UINT64_MAX), 5);
}

TEST(tick_counts_from_the_first_call)
{
    ph_loop loop;
    ph_loop_init(&loop, &(ph_loop_desc){.step_ns = 1000, .max_steps = 3});
    assert_int_equal(ph_loop_tick(&loop), 0);
    usleep(100);
    assert_int_equal(ph_loop_tick(&loop), 3);
}

TEST(queue_agrees_with_the_model)
{
    ph_queue queue;
    assert_int_equal(ph_queue_init(&queue, &(ph_queue_desc){dirty_region(60), 8, 8}), -ENOMEM);
    assert_int_equal(ph_queue_init(&queue, &(ph_queue_desc){dirty_region(60), 0, 0}), -EINVAL);
    assert_int_equal(ph_queue_init(&queue, &(ph_queue_desc){dirty_region(60), 8, 0}), 0);
    uint64_t seed = 7, pushed = 0, popped = 0, command;
    for (int step = 0; step < 10000; step++) {
        if (next_random(&seed) % 2) {
            assert_int_equal(ph_queue_try_push(&queue, &pushed), pushed - popped < 7);
            pushed += pushed - popped < 7;
        } else {
            assert_int_equal(ph_queue_try_pop(&queue, &command), popped < pushed);
            assert_true(popped == pushed || command == popped++);
        }
    }
    ph_queue_fini(&queue);
}

TEST(closed_queue_drains_and_takes_no_more)
{
    ph_queue queue;
    ph_queue_init(&queue, &(ph_queue_desc){dirty_region(4), 1, 0});
    char command;
    assert_true(ph_queue_push(&queue, "a"));
    ph_queue_close(&queue);
    assert_false(ph_queue_push(&queue, "b"));
    assert_true(ph_queue_pop(&queue, &command) && command == 'a');
    assert_false(ph_queue_pop(&queue, &command));
    ph_queue_fini(&queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(no_time_is_lost_or_invented),           RUN(stall_is_capped_and_not_made_up_later),
        RUN(tick_counts_from_the_first_call),       RUN(queue_agrees_with_the_model),
        RUN(closed_queue_drains_and_takes_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
