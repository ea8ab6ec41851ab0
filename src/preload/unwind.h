/* Gives the stack of a hook's caller a number, which the collector is told about once. */
#ifndef PHI_PRELOAD_UNWIND_H
#define PHI_PRELOAD_UNWIND_H

#include "preload/lane.h"

/* The lane must be open. Records may be written to it, after which it has room for another unless
 * recording has stopped. */
unsigned phi_unwind(phi_lane *lane, const phi_caller *caller);

/* A guess at the number, for which no lane need be open. Made before the real call, it has its
 * memory fetched by the time it is checked. */
PHI_INLINE unsigned phi_unwind_guess(const phi_caller *caller)
{
    phi_lane *lane = phi_thread.lane;
    if (PHI_UNLIKELY(!lane))
        return 0;
    unsigned guess = phi_stacks_expect(&lane->stacks, caller);
    __builtin_prefetch(&lane->stacks.pieces[guess]);
    return guess;
}

/* Whether a guess is right; false too where phi_unwind must say. Writes nothing. */
PHI_INLINE bool phi_unwind_confirm(phi_lane *lane, const phi_caller *caller, unsigned guess)
{
    uint32_t generation = atomic_load_explicit(&phi_recorder.generation, memory_order_relaxed);
    return PHI_LIKELY(lane->generation == generation) &&
           phi_stacks_confirm(&lane->stacks, caller, guess);
}

/* Forgets all, for a lane that is new or whose hook never finished. */
void phi_unwind_reset(phi_lane *lane);

/* Whether a return address of the stack that was just numbered lies in the range. */
bool phi_unwind_passes_through(const phi_lane *lane, unsigned number, phi_range range);

#endif
