/* Each thread's bins of free blocks, and all that happens when a bin cannot help.
 * The inline functions are the whole of most calls. */
#ifndef PHI_MALLOC_THREAD_H
#define PHI_MALLOC_THREAD_H

#include "malloc/heap.h"

/* All zero at first: empty, and with no room. The first and the last bin stay so. */
typedef struct {
    phi_link *blocks[PHI_DISSOLVED + 1];
    uint32_t room[PHI_DISSOLVED + 1];
} phi_bins;

extern __thread phi_bins phi_the_bins __attribute__((visibility("hidden")));

/* Readies the process and this thread, as the first call would. */
PHI_COLD void phi_malloc_start(void);

/* Like all that allocate, it returns NULL with errno set to ENOMEM, or leaves errno alone. */
void *phi_malloc_slow(size_t size);
void phi_free_slow(void *block);

PHI_INLINE void *phi_bin_pop(size_t class)
{
    phi_link *block = phi_the_bins.blocks[class];
    if (PHI_LIKELY(block)) {
        phi_the_bins.blocks[class] = block->next;
        phi_the_bins.room[class]++;
    }
    return block;
}

/* A bin takes any thread's blocks; they find their heap when it overflows. A block that is on top
 * already is refused, and reported later. */
PHI_INLINE bool phi_bin_push(size_t class, phi_link *block)
{
    phi_link *top = phi_the_bins.blocks[class];
    if (PHI_UNLIKELY(!phi_the_bins.room[class] || top == block))
        return false;
    block->next = top;
    phi_the_bins.blocks[class] = block;
    phi_the_bins.room[class]--;
    return true;
}

/* NULL unless the size is small and its bin has a block. */
PHI_INLINE void *phi_malloc_from_bin(size_t size)
{
    return PHI_LIKELY(size <= PHI_SMALL_MAX) ? phi_bin_pop(phi_class_for(size)) : NULL;
}

PHI_INLINE void *phi_malloc(size_t size)
{
    void *block = phi_malloc_from_bin(size);
    return PHI_LIKELY(block) ? block : phi_malloc_slow(size);
}

PHI_INLINE void phi_free(void *block)
{
    if (!phi_bin_push(phi_class_of(block), block) && block)
        phi_free_slow(block);
}

/* `align` is a power of two. */
void *phi_malloc_aligned(size_t size, size_t align);
void *phi_malloc_zeroed(size_t size);

/* `block` is not NULL, and `size` is not 0. */
void *phi_realloc(void *block, size_t size);
size_t phi_malloc_usable_size(void *block);
size_t phi_malloc_size_if_ours(void *block); /* else 0 */

/* Empties this thread's bins, and at most `batches` from each heap's inbox, into the pool. */
void phi_malloc_tidy(size_t batches);

#endif
