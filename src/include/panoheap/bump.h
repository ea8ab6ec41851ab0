/* Private: the pointer that stack and frame allocators advance. It is installed only so that their
 * fast path can be inline. */
#ifndef PANOHEAP_BUMP_H
#define PANOHEAP_BUMP_H

#include <panoheap/allocator.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ph_bump {
    uintptr_t top;
    /* Requests that end past this take the slow path. It is the high-water mark, so the fast path
     * needs no code for peaks, and it is 0 while the allocator is watched. */
    uintptr_t fast_end;
    uint64_t blocks;
    uintptr_t start, end;
    void *newest; /* in debug mode; each block's guard links to the one before */
} ph_bump;

static inline void *ph_bump_alloc(ph_allocator *allocator, ph_bump *bump, size_t size, size_t align)
{
    uintptr_t mask = (align ? align : PH_DEFAULT_ALIGN) - 1;
    uintptr_t at = (bump->top + mask) & ~mask, top = at + size;
    uint64_t blocks = bump->blocks + 1;
    /* `top <= at` is a size of 0, or one that wraps. */
    if (PH_RARELY((align & mask) || top <= at || top > bump->fast_end)) {
        at = (uintptr_t)ph_alloc(allocator, size, align);
        top = bump->top;
        blocks = bump->blocks;
    }
    /* Stored on both paths, which lets a loop keep them in registers. */
    bump->top = top;
    bump->blocks = blocks;
    return (void *)at;
}

#ifdef __cplusplus
}
#endif

#endif
