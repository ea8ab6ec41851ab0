/* A stack allocator: allocate by moving a pointer, release by going back to a marker.
 *
 * Use it for what dies together: a level, or the scratch of one function. It cannot free one block
 * from the middle; heap.h can.
 *
 *     static char memory[1 << 16];
 *     ph_stack stack;
 *     ph_allocator_desc desc = {"level", {memory, sizeof memory}, NULL, false};
 *     ph_stack_init(&stack, &desc);
 *     ph_stack_marker before_level = ph_stack_mark(&stack);
 *     float *heights = (float *)ph_stack_alloc(&stack, 1024 * sizeof *heights, 64);
 *     heights[0] = 1;
 *     ph_stack_rewind(&stack, before_level);
 *     ph_stack_fini(&stack);
 */
#ifndef PANOHEAP_STACK_H
#define PANOHEAP_STACK_H

#include <panoheap/bump.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ph_stack {
    ph_allocator allocator;
    ph_bump bump;
} ph_stack;

typedef struct ph_stack_marker {
    uintptr_t top;
    uint64_t blocks;
} ph_stack_marker;

int ph_stack_init(ph_stack *stack, const ph_allocator_desc *desc);
void ph_stack_fini(ph_stack *stack);

/* Takes `size` bytes from the top. Returns null and changes nothing if they do not fit.
 * Cost: O(1), no system call.  Threads: one at a time. */
static inline void *ph_stack_alloc(ph_stack *stack, size_t size, size_t align)
{
    return ph_bump_alloc(&stack->allocator, &stack->bump, size, align);
}

/* Cost: O(1).  Threads: one at a time. */
static inline ph_stack_marker ph_stack_mark(const ph_stack *stack)
{
    ph_stack_marker marker = {stack->bump.top, stack->bump.blocks};
    return marker;
}

/* Private. */
void ph_stack_rewind_slow(ph_stack *stack, ph_stack_marker marker);

/* Releases all that was allocated since the marker, which stays valid. Later markers do not: one
 * above the top is a fault, and in debug mode so is one that lies inside a block.
 * Cost: O(1).  Threads: one at a time. */
static inline void ph_stack_rewind(ph_stack *stack, ph_stack_marker marker)
{
    ph_bump *bump = &stack->bump;
    if (stack->allocator.watched || marker.top < bump->start || marker.top > bump->top ||
        marker.blocks > bump->blocks ||
        bump->top - bump->start > stack->allocator.recent_peak_bytes) {
        ph_stack_rewind_slow(stack, marker);
        return;
    }
    stack->allocator.stats.frees += bump->blocks - marker.blocks;
    bump->top = marker.top;
    bump->blocks = marker.blocks;
}

/* Releases everything.
 * Cost: O(1).  Threads: one at a time. */
void ph_stack_reset(ph_stack *stack);

#ifdef __cplusplus
}
#endif

#endif
