/* A fixed-timestep loop: the simulation takes equal steps, whatever the frame rate.
 *
 * After a long stall it takes at most `max_steps` and drops the rest, so a slow frame cannot cause
 * a slower one. Time is in whole nanoseconds and does not drift.
 * Cost: O(1).  Threads: one at a time.
 *
 *     ph_loop loop;
 *     ph_loop_desc desc = {10000000, 5};                                // 10 ms; 5 steps at most
 *     ph_loop_init(&loop, &desc);
 *     double before = 0, now = 0;
 *     for (uint32_t steps = ph_loop_advance(&loop, 25000000); steps > 0; steps--) {
 *         before = now;
 *         now += 1;
 *     }
 *     assert(before + (now - before) * ph_loop_alpha(&loop) == 1.5);    // what to draw
 */
#ifndef PANOHEAP_LOOP_H
#define PANOHEAP_LOOP_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ph_loop_desc {
    uint64_t step_ns;   /* default: a 60th of a second */
    uint32_t max_steps; /* in one frame; default 5 */
} ph_loop_desc;

/* Read these freely. */
typedef struct ph_loop {
    uint64_t step_ns;
    uint32_t max_steps;
    uint64_t pending_ns; /* the accumulator; always below step_ns */
    uint64_t steps, dropped_steps;
    uint64_t ticked_ns;
} ph_loop;

/* `desc` may be null. */
void ph_loop_init(ph_loop *loop, const ph_loop_desc *desc);

/* Adds the time since the last frame, and returns how many steps to simulate now. */
uint32_t ph_loop_advance(ph_loop *loop, uint64_t elapsed_ns);

/* As ph_loop_advance, with the monotonic clock's time since the last tick. The first returns 0. */
uint32_t ph_loop_tick(ph_loop *loop);

/* How far the present lies from the previous step toward the latest: at least 0, below 1. */
double ph_loop_alpha(const ph_loop *loop);

#ifdef __cplusplus
}
#endif

#endif
