#include <time.h>

#include <panoheap/loop.h>

enum { SECOND_NS = 1000000000, DEFAULT_STEP_NS = (SECOND_NS + 30) / 60, DEFAULT_MAX_STEPS = 5 };

void ph_loop_init(ph_loop *loop, const ph_loop_desc *desc)
{
    *loop = (ph_loop){.step_ns = desc && desc->step_ns ? desc->step_ns : DEFAULT_STEP_NS,
                      .max_steps = desc && desc->max_steps ? desc->max_steps : DEFAULT_MAX_STEPS};
}

uint32_t ph_loop_advance(ph_loop *loop, uint64_t elapsed_ns)
{
    /* Whole steps come out first, because adding all of the time to the accumulator could wrap. */
    uint64_t due = elapsed_ns / loop->step_ns, rest_ns = elapsed_ns % loop->step_ns;
    uint64_t missing_ns = loop->step_ns - loop->pending_ns;
    due += rest_ns >= missing_ns;
    loop->pending_ns = rest_ns >= missing_ns ? rest_ns - missing_ns : loop->pending_ns + rest_ns;

    uint32_t steps = due < loop->max_steps ? (uint32_t)due : loop->max_steps;
    loop->steps += steps;
    loop->dropped_steps += due - steps;
    return steps;
}

uint32_t ph_loop_tick(ph_loop *loop)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t before_ns = loop->ticked_ns;
    loop->ticked_ns = (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
    return before_ns ? ph_loop_advance(loop, loop->ticked_ns - before_ns) : 0;
}

double ph_loop_alpha(const ph_loop *loop)
{
    return (double)loop->pending_ns / (double)loop->step_ns;
}
