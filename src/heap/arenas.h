/* The game's own allocators, as marks.h reports them. Their blocks lie inside memory that malloc or
 * a mapping holds already. Arenas of one name, such as one per level or per thread, are one heap.
 */
#ifndef PHI_HEAP_ARENAS_H
#define PHI_HEAP_ARENAS_H

#include "heap/heap.h"

#define PHI_UNNAMED_ARENA "[unnamed]"

/* One arena, from create to destroy. */
typedef struct {
    uint32_t heap;
    uint64_t capacity_bytes;
    PHI_VECTOR(phi_block) blocks;
    phi_map positions; /* by address */
    bool is_named;     /* not so if it is older than this image's events */
    bool is_shuffled;  /* the blocks are not in the order of their addresses */
} phi_arena;

/* The state of the tracker: each open arena by the game's handle, with a phi_arena * as the value.
 */
static inline phi_map *phi_open_arenas(const phi_tracker *tracker) { return tracker->state; }

/* NULL unless it is open. */
static inline phi_arena *phi_arena_find(const phi_tracker *tracker, uint64_t handle)
{
    const uint64_t *found = phi_map_find(phi_open_arenas(tracker), handle);
    return found ? (phi_arena *)(uintptr_t)*found : NULL;
}

#endif
