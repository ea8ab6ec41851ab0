/* The small blocks that a heap has freed last, in a list for each size. The next request of that
 * size takes one back, which saves merging it and splitting it off again. To tlsf.c they are still
 * used; their mark tells them from live blocks. */
#ifndef PHI_ALLOC_RECENT_H
#define PHI_ALLOC_RECENT_H

#include "alloc/tlsf.h"

enum {
    PHI_RECENT_MAX_REQUEST = 1024,
    PHI_RECENT_LISTS = PHI_RECENT_MAX_REQUEST / PHI_TLSF_ALIGN + 2, /* by size / 16 */
};

typedef struct {
    phi_tlsf_block *lists[PHI_RECENT_LISTS];
    uint8_t room[PHI_RECENT_LISTS];
} phi_recent;

/* The lists will hold at most an eighth of `heap_bytes`. */
void phi_recent_init(phi_recent *recent, size_t heap_bytes);

/* Frees them all. Returns false if there were none. */
bool phi_recent_flush(phi_recent *recent, phi_tlsf *heap);

/* NULL, or the block whose link or header is damaged. Adds up the bytes in the lists. */
const void *phi_recent_check(const phi_recent *recent, const phi_tlsf *heap, size_t *bytes);

/* A block of exactly `bytes` with its header, which a list must exist for; or NULL. */
PHI_INLINE void *phi_recent_take(phi_recent *recent, size_t bytes)
{
    size_t list = bytes / PHI_TLSF_ALIGN;
    phi_tlsf_block *block = recent->lists[list];
    if (PHI_UNLIKELY(!block))
        return NULL;
    recent->lists[list] = block->next;
    recent->room[list]++;
    block->word &= ~(size_t)PHI_TLSF_MARKED;
    return &block->next;
}

/* Returns false if the block is too large, or its list is full. */
PHI_INLINE bool phi_recent_keep(phi_recent *recent, phi_tlsf_block *block)
{
    size_t list = block->word / PHI_TLSF_ALIGN;
    if (PHI_UNLIKELY(list >= PHI_RECENT_LISTS || !recent->room[list]))
        return false;
    block->word |= PHI_TLSF_MARKED;
    block->next = recent->lists[list];
    recent->lists[list] = block;
    recent->room[list]--;
    return true;
}

#endif
