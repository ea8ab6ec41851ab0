/* Where other threads leave a heap's blocks, in batches of one class. Anyone may post. Taking needs
 * the heap's lock, and seldom touches the cache lines that posting writes. */
#ifndef PHI_MALLOC_INBOX_H
#define PHI_MALLOC_INBOX_H

#include "malloc/classes.h"

#include <stdatomic.h>
#include <stdint.h>

/* A free block. Only the first of a batch in an inbox has `next_batch` and `count`. */
typedef struct __attribute__((may_alias)) phi_link {
    struct phi_link *next;
    uintptr_t next_batch : 56, count : 8;
} phi_link;

typedef struct {
    phi_link *fetched[PHI_CLASSES]; /* whole lists from `posted` */
    size_t taken_bytes;             /* not yet subtracted from `bytes` */
    uint16_t takes, next_class;

    _Alignas(128) atomic_size_t bytes;
    _Alignas(128) phi_link *_Atomic posted[PHI_CLASSES];
} phi_inbox;

/* What waits, and perhaps the last few batches that were taken. */
PHI_INLINE size_t phi_inbox_bytes(const phi_inbox *inbox)
{
    return atomic_load_explicit(&inbox->bytes, memory_order_relaxed);
}

/* Of class 0, a batch is one block. Returns phi_inbox_bytes. */
size_t phi_inbox_post(phi_inbox *inbox, phi_link *batch, size_t class, unsigned count);

PHI_INLINE bool phi_inbox_has(const phi_inbox *inbox, size_t class)
{
    return inbox->fetched[class] ||
           atomic_load_explicit(&inbox->posted[class], memory_order_relaxed);
}

/* The inbox has a batch of that class. */
phi_link *phi_inbox_take(phi_inbox *inbox, size_t class);

/* A batch of any class, or NULL. Cost: at most a look at each class. */
phi_link *phi_inbox_take_any(phi_inbox *inbox, size_t *class);

size_t phi_batch_bytes(const phi_link *batch, size_t class);

#endif
