/* Each thread's bins of free small blocks, and all that happens when a bin cannot help.
 * The two inline functions are the whole of most calls. */
#ifndef PHI_MALLOC_THREAD_H
#define PHI_MALLOC_THREAD_H

#include "malloc/heap.h"

/* All zero at first: empty, and with no room. Bin 0 stays so. */
typedef struct {
    phi_link *blocks[PHI_CLASSES];
    uint32_t room[PHI_CLASSES];
} phi_bins;

extern __thread phi_bins phi_the_bins __attribute__((visibility("hidden")));

/* `align` is 0 or a power of two. Returns NULL with errno set to ENOMEM, or leaves errno alone. */
void *phi_malloc_slow(size_t size, size_t align);
void phi_free_slow(void *block);

/* NULL if the bins have nothing for this size. */
PHI_INLINE void *phi_malloc_from_bin(size_t size)
{
    if (PHI_UNLIKELY(size > PHI_SMALL_MAX))
        return NULL;
    size_t class = (size + PHI_CLASS_STEP - 1) / PHI_CLASS_STEP;
    phi_link *block = phi_the_bins.blocks[class];
    if (PHI_LIKELY(block)) {
        phi_the_bins.blocks[class] = block->next;
        phi_the_bins.room[class]++;
    }
    return block;
}

PHI_INLINE void *phi_malloc(size_t size)
{
    void *block = phi_malloc_from_bin(size);
    return PHI_LIKELY(block) ? block : phi_malloc_slow(size, 0);
}

/* A bin takes any thread's blocks; they find their heap when it overflows. */
PHI_INLINE void phi_free(void *block)
{
    size_t class = phi_class_of(block);
    phi_link *top = phi_the_bins.blocks[class];
    if (PHI_LIKELY(phi_the_bins.room[class] && top != block)) {
        ((phi_link *)block)->next = top;
        phi_the_bins.blocks[class] = block;
        phi_the_bins.room[class]--;
    } else if (block) {
        phi_free_slow(block);
    }
}

void *phi_malloc_aligned(size_t size, size_t align);
void *phi_malloc_zeroed(size_t size);

/* `block` is not NULL, and `size` is not 0. */
void *phi_realloc(void *block, size_t size);
size_t phi_malloc_usable_size(void *block);

/* Empties this thread's bins, and at most `batches` from each heap's inbox, into the pool. */
void phi_malloc_tidy(size_t batches);

#endif
