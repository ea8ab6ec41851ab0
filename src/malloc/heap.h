/* A thread's heap: a TLSF allocator over regions from the pool. It serves medium blocks, and the
 * slabs that are divided into small ones. While much of it is holes that no slab fits in, small
 * blocks come from those, each with a header like a medium one.
 *
 * Nobody waits for a heap's lock. A thread that cannot take it, or that frees a block of another
 * running thread's, posts the block to the heap's inbox. Everything else here needs the lock. */
#ifndef PHI_MALLOC_HEAP_H
#define PHI_MALLOC_HEAP_H

#include "alloc/tlsf.h"
#include "malloc/inbox.h"
#include "malloc/space.h"

enum { PHI_REGION_UNITS_MAX = 32 };

/* Asks for a list of at least one block of a class; of class 0, for one block. */
typedef struct {
    size_t class;
    size_t size, align; /* for class 0 */
} phi_block_request;

typedef struct phi_local_heap {
    uint16_t index; /* alone in its cache lines, since every free from another thread reads it */
    _Alignas(128) atomic_bool locked;
    bool is_behind; /* it had to grow while blocks waited in its inbox, and many still do */
    uint8_t misses; /* requests in a row that the inbox had nothing for */
    size_t units;
    void *spare; /* the region that last fell empty, which is kept */

    /* Freed and not used again since the last sweep, and the least of that in this period. */
    size_t surplus_bytes, least_surplus_bytes;
    size_t unused_bytes; /* the least in the last period, if that is worth a sweep */

    size_t requests; /* in this period */

    uint64_t sparse_classes; /* bit N: class N + 1 has a sparse slab */
    size_t sparse_slabs;
    struct {
        phi_slab *dense, *sparse; /* slabs that have free blocks: under three quarters, or more */
        char *uncarved;           /* the rest of the newest slab, or NULL */
    } classes[PHI_LAST_SMALL_CLASS + 1];
    phi_tlsf tlsf;
    phi_inbox inbox;
} phi_local_heap;

PHI_INLINE bool phi_heap_try_lock(phi_local_heap *heap)
{
    return !atomic_exchange_explicit(&heap->locked, true, memory_order_acquire);
}

PHI_INLINE void phi_heap_unlock(phi_local_heap *heap)
{
    atomic_store_explicit(&heap->locked, false, memory_order_release);
}

/* Makes a locked heap in a unit from the pool, which it keeps for ever. */
phi_local_heap *phi_heap_create(void *unit, uint16_t index);

/* The fewest units of a region that is sure to serve the request. */
size_t phi_heap_units_for(const phi_block_request *request);

void phi_heap_add_region(phi_local_heap *heap, void *run, size_t units);

/* Returns NULL if the heap has no room.
 * Cost: O(1), with at most 640 blocks from the inbox and one slab dissolved. */
void *phi_heap_serve(phi_local_heap *heap, const phi_block_request *request);

/* For a medium block. Returns false if it would have to move. */
bool phi_heap_resize(phi_local_heap *heap, void *block, size_t size);

/* Takes back a batch of one class. */
void phi_heap_free(phi_local_heap *heap, phi_link *batch, size_t class);

/* Takes at most `most` blocks of one class off a list, up to the first that is another heap's.
 * Returns how many. */
unsigned phi_heap_free_front(phi_local_heap *heap, phi_link **list, size_t class, unsigned most);

typedef struct {
    size_t blocks, bytes;
} phi_drained;

/* Takes back at most `batches` from the inbox. */
phi_drained phi_heap_drain(phi_local_heap *heap, size_t batches);

/* Gives the pool the empty region that the heap was keeping, if any. */
void phi_heap_drop_spare(phi_local_heap *heap);

#endif
