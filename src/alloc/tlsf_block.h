/* How tlsf.c lays out its blocks, for the paths that cannot afford a call into it.
 *
 * A region is its header, a row of blocks, and a used block of size 0 that ends the row:
 *
 *     | region | word payload... | word next previous ... size | word payload... | word |
 *                used              free
 *
 * A word holds the distance to the next word, and three flags. A free block repeats its size in its
 * last 8 bytes, so that the block after it can find it. No two free blocks touch. */
#ifndef PHI_ALLOC_TLSF_BLOCK_H
#define PHI_ALLOC_TLSF_BLOCK_H

#include "base/compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PHI_TLSF_ALIGN = 16,         /* the least alignment of a block */
    PHI_TLSF_BLOCK_OVERHEAD = 8, /* a block's usable size plus this is a multiple of 16 */
    PHI_TLSF_MIN_USABLE = 24,    /* smaller requests get this much */
};

typedef struct __attribute__((may_alias)) phi_tlsf_block {
    size_t word;
    struct phi_tlsf_block *next, *previous; /* only while free */
} phi_tlsf_block;

typedef struct __attribute__((may_alias)) phi_tlsf_region {
    struct phi_tlsf_region *next, *previous;
    phi_tlsf_block *end;
} phi_tlsf_region;

typedef size_t __attribute__((may_alias)) phi_tlsf_footer;

enum {
    PHI_TLSF_FREE = 1,
    PHI_TLSF_AFTER_FREE = 2,
    PHI_TLSF_MARKED = 4, /* the caller's; it goes when the block is freed, taken, merged or split */
    PHI_TLSF_FLAGS = PHI_TLSF_ALIGN - 1,
    PHI_TLSF_MIN_BLOCK = PHI_TLSF_MIN_USABLE + PHI_TLSF_BLOCK_OVERHEAD,
};

PHI_INLINE phi_tlsf_block *phi_tlsf_block_of(const void *memory)
{
    return (phi_tlsf_block *)((char *)memory - PHI_TLSF_BLOCK_OVERHEAD);
}

PHI_INLINE size_t phi_tlsf_block_bytes(const phi_tlsf_block *block)
{
    return block->word & ~(size_t)PHI_TLSF_FLAGS;
}

/* For a live block of another thread's heap, whose flags may be changing. */
PHI_INLINE size_t phi_tlsf_shared_word(const void *memory)
{
    return __atomic_load_n(&phi_tlsf_block_of(memory)->word, __ATOMIC_RELAXED);
}

PHI_INLINE size_t phi_tlsf_usable_in(size_t word)
{
    return (word & ~(size_t)PHI_TLSF_FLAGS) - PHI_TLSF_BLOCK_OVERHEAD;
}

/* The least block that holds a request of at most PHI_TLSF_REGION_MAX. */
PHI_INLINE size_t phi_tlsf_bytes_for(size_t request)
{
    return PHI_MAX((request + PHI_TLSF_BLOCK_OVERHEAD + PHI_TLSF_FLAGS) & ~(size_t)PHI_TLSF_FLAGS,
                   (size_t)PHI_TLSF_MIN_BLOCK);
}

/* As phi_tlsf_seems_used. Whether the block before is free cannot be predicted, so that takes no
 * branch: without one, the block is compared with itself. */
PHI_INLINE bool phi_tlsf_region_uses(const phi_tlsf_region *region, const void *address)
{
    const char *first = (const char *)(region + 1), *end = (const char *)region->end;
    size_t offset = (uintptr_t)address - PHI_TLSF_BLOCK_OVERHEAD - (uintptr_t)first;
    if (PHI_UNLIKELY(offset >= (size_t)(end - first) || offset % PHI_TLSF_ALIGN))
        return false;

    const char *at = first + offset;
    size_t word = ((const phi_tlsf_block *)at)->word, size = word & ~(size_t)PHI_TLSF_AFTER_FREE;
    if (PHI_UNLIKELY(size % PHI_TLSF_ALIGN || size < PHI_TLSF_MIN_BLOCK ||
                     size > (size_t)(end - at)))
        return false;

    size_t left = (size_t)(end - at) - size;
    size_t after =
        ((const phi_tlsf_block *)(at + size))->word & ~(size_t)(PHI_TLSF_FREE | PHI_TLSF_MARKED);
    if (PHI_UNLIKELY(after % PHI_TLSF_ALIGN || after > left ||
                     (after < PHI_TLSF_MIN_BLOCK && left)))
        return false;

    size_t if_free = -(word / PHI_TLSF_AFTER_FREE & 1);
    size_t before = ((const phi_tlsf_footer *)at)[(ptrdiff_t)if_free] & if_free;
    if (PHI_UNLIKELY(before > offset || before % PHI_TLSF_ALIGN))
        return false;
    return !((((const phi_tlsf_block *)(at - before))->word ^ (before | PHI_TLSF_FREE)) & if_free);
}

#endif
