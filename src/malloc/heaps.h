/* Chooses the heap that serves a call, so that no thread ever waits for one.
 *
 * Each thread that allocates has a home heap. When 1 MiB waits in a heap's inbox, the heap "lends":
 * other threads allocate from it before they take more from the pool. At 32 MiB, or once its thread
 * has ended, it is "open": they also free into it directly, so that its regions can become empty.
 */
#ifndef PHI_MALLOC_HEAPS_H
#define PHI_MALLOC_HEAPS_H

#include "malloc/heap.h"

enum { PHI_HEAPS_MAX = 1024 }; /* further threads share */

/* A heap that is still being made is NULL. */
unsigned phi_heaps_count(void);
phi_local_heap *phi_heaps_at(unsigned index);

/* A home for a thread: a vacant heap if there is one. NULL if there is no memory. */
phi_local_heap *phi_heaps_adopt(bool may_grow);
void phi_heaps_abandon(phi_local_heap *home);

/* From the room that `home`, which may be NULL, or a lender has already. */
void *phi_heaps_serve(phi_local_heap *home, const phi_block_request *request);

/* From a new region. */
void *phi_heaps_serve_from_pool(phi_local_heap *home, const phi_block_request *request,
                                bool may_grow);

/* Each gives blocks back to their heaps. A list is at most a batch. */
void phi_heaps_free_list(phi_local_heap *home, phi_link *list, size_t class);
void phi_heaps_free_one(phi_local_heap *home, phi_link *block, size_t class);

bool phi_heaps_resize_medium(phi_local_heap *home, void *block, size_t size);

/* Takes back up to `batches` from each inbox, and drops the spare regions. */
void phi_heaps_tidy(phi_local_heap *home, size_t batches);

#endif
