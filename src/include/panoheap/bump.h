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

static inline bool ph_bump_try(ph_bump *bump, size_t size, size_t align, void **block)
{
    uintptr_t mask = (align ? align : PH_DEFAULT_ALIGN) - 1;
    uintptr_t at = (bump->top + mask) & ~mask;
    /* `size - 1` sends 0 to the slow path, and subtracting cannot wrap where adding could. */
    if ((align & mask) || at > bump->fast_end || size - 1 >= bump->fast_end - at)
        return false;
    bump->top = at + size;
    bump->blocks++;
    *block = (void *)at;
    return true;
}

#ifdef __cplusplus
}
#endif

#endif
