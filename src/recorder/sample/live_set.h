/* The addresses of the sampled blocks that are live. It is private memory, so a forked child keeps
 * it. Threads: any, and signal handlers; nothing here waits. */
#ifndef PHI_RECORDER_SAMPLE_LIVE_SET_H
#define PHI_RECORDER_SAMPLE_LIVE_SET_H

#include "base/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Added to the address of a script's block, which may be a block of malloc's too. */
#define PHI_LIVE_SET_SCRIPT ((uintptr_t)1 << 63)

enum { PHI_LIVE_FILTER_SLOTS = 1 << 15 };

/* How many of the addresses fall into each slot; a count sticks at UINT8_MAX. */
extern _Atomic uint8_t phi_live_filter[PHI_LIVE_FILTER_SLOTS] PHI_HIDDEN;

/* Neighbours share a cache line, since blocks are often freed in the order of their addresses. */
PHI_INLINE _Atomic uint8_t *phi_live_filter_slot(uintptr_t key)
{
    return &phi_live_filter[(key >> 8 ^ key >> 23) % PHI_LIVE_FILTER_SLOTS];
}

/* Whoever frees a block got it from the thread that added it, so no ordering is needed here.
 * Cost: one load. */
PHI_INLINE bool phi_live_set_may_have(uintptr_t key)
{
    return atomic_load_explicit(phi_live_filter_slot(key), memory_order_relaxed);
}

/* The set grows as needed. If it cannot, this marks the trace as incomplete and returns false. */
bool phi_live_set_add(uintptr_t key);

/* Threads: while nothing is being recorded. */
void phi_live_set_clear(void);

bool phi_live_set_has(uintptr_t key);

/* Returns whether it was there. */
bool phi_live_set_remove(uintptr_t key);

#endif
