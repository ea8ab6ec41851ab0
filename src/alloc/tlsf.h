/* Two-level segregated fit: the core of the general heap and of the drop-in malloc.
 *
 * Every call but `check` is O(1), and a freed block merges with its neighbours at once. All state
 * is in the phi_tlsf and in the caller's regions; nothing points at the phi_tlsf, so it may move.
 * Arguments are trusted. Threads: one at a time. */
#ifndef PHI_ALLOC_TLSF_H
#define PHI_ALLOC_TLSF_H

#include "alloc/tlsf_block.h"

enum {
    PHI_TLSF_REGION_OVERHEAD = 40, /* what the largest block of an aligned region falls short by */
    PHI_TLSF_ROWS = 32,
    PHI_TLSF_COLUMNS = 32,
};

#define PHI_TLSF_REGION_MAX ((size_t)1 << 39)

/* All zero is a heap without regions. */
typedef struct {
    struct phi_tlsf_region *regions;
    size_t free_bytes; /* in free blocks, with their overhead */
    uint32_t row_bits;
    uint32_t column_bits[PHI_TLSF_ROWS];
    struct phi_tlsf_block *lists[PHI_TLSF_ROWS * PHI_TLSF_COLUMNS];
} phi_tlsf;

/* Gives the heap `bytes` at `memory`, which need not be aligned or zero. Returns false if that is
 * too little for one block, or more than PHI_TLSF_REGION_MAX. */
bool phi_tlsf_add(phi_tlsf *heap, void *memory, size_t bytes);

/* Whether the region that was added as `memory` holds no block. */
bool phi_tlsf_is_empty(const void *memory);

/* Takes back an empty region. */
void phi_tlsf_remove(phi_tlsf *heap, void *memory);

/* A block of at least `size` bytes at a multiple of `align` (0 or a power of two). Returns NULL and
 * changes nothing if none is found. A free block that is 1/32 larger than the request (plus
 * `align` + 16, where that is above 16) is always found. */
void *phi_tlsf_alloc(phi_tlsf *heap, size_t size, size_t align);

/* The same, but it is the address `offset` bytes into the block that is aligned, which leaves room
 * for a header. `offset` is a multiple of 16. */
void *phi_tlsf_alloc_offset(phi_tlsf *heap, size_t size, size_t align, size_t offset);

/* As phi_tlsf_alloc, but from the end of the free block that it finds. `align` is at least 32. */
void *phi_tlsf_alloc_at_end(phi_tlsf *heap, size_t size, size_t align);

/* Overwrites the first 16 and the last 8 usable bytes, and no others. Returns the usable size of
 * the free block that it has become part of. */
size_t phi_tlsf_free(phi_tlsf *heap, void *memory);

/* Grows or shrinks a block in place. Returns false and changes nothing if there is no room. */
bool phi_tlsf_resize(phi_tlsf *heap, void *memory, size_t size);

/* Makes two used blocks of one, the second at `memory` + `offset`, and overwrites the 8 bytes
 * before that. `offset` is a multiple of 16, and leaves each at least PHI_TLSF_MIN_USABLE. */
void phi_tlsf_split(void *memory, size_t offset);

/* Any thread may ask this of a live block. */
size_t phi_tlsf_usable_size(const void *memory);

/* True of a freed block until its memory is handed out again. Any thread may ask. */
bool phi_tlsf_is_free(const void *memory);

/* Whether `address`, which may be any address, has the header of a used, unmarked block of the
 * region that was added as `memory`, and its neighbours agree. Other data passes only if it mimics
 * all that. */
bool phi_tlsf_seems_used(const void *memory, const void *address);

/* Whether a block's header could lie at this address. */
bool phi_tlsf_holds(const phi_tlsf *heap, const struct phi_tlsf_block *b);

/* The largest `size` for which phi_tlsf_alloc would now succeed at the least alignment, or 0. */
size_t phi_tlsf_largest(const phi_tlsf *heap);

typedef struct {
    void *memory;
    size_t usable_bytes;
    bool used, marked;
    const struct phi_tlsf_region *region;
} phi_tlsf_cursor;

/* Steps to the next block, used or free, by address within each region. `cursor` starts all zero,
 * and the heap must not change meanwhile. Returns false after the last. */
bool phi_tlsf_walk(const phi_tlsf *heap, phi_tlsf_cursor *cursor);

/* NULL if every invariant holds; else what is wrong, and `*where` (if given) is the block.
 * Cost: O(blocks x regions). */
const char *phi_tlsf_check(const phi_tlsf *heap, const void **where);

#endif
