/* Gives the stack of a hook's caller a number, which the collector is told about once. */
#ifndef PHI_PRELOAD_UNWIND_H
#define PHI_PRELOAD_UNWIND_H

#include "preload/lane.h"

/* The lane must be open. Records may be written to it, after which it has room for another unless
 * recording has stopped. */
unsigned phi_unwind(phi_lane *lane, const phi_caller *caller);

/* The same, quickly, for a stack that is as expected; otherwise 0. Writes nothing. */
PHI_INLINE unsigned phi_unwind_expected(phi_lane *lane, const phi_caller *caller)
{
    uint32_t generation = atomic_load_explicit(&phi_recorder.generation, memory_order_relaxed);
    return PHI_LIKELY(lane->generation == generation) ? phi_stacks_expected(&lane->stacks, caller)
                                                      : 0;
}

/* Forgets all, for a lane that is new or whose hook never finished. */
void phi_unwind_reset(phi_lane *lane);

/* Whether a return address of the stack that was just numbered lies in the range. */
bool phi_unwind_passes_through(const phi_lane *lane, unsigned number, phi_range range);

#endif
