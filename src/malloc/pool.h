/* The memory that all threads share, dealt out in runs of 64 KiB units: the lowest run that fits.
 * Free units are bits, so neighbours merge by themselves and nothing here takes a lock. */
#ifndef PHI_MALLOC_POOL_H
#define PHI_MALLOC_POOL_H

#include "malloc/space.h"

#include <panoheap/malloc.h>

/* Free memory that may be resident. A period is the time between two looks of the background
 * thread. */
typedef struct {
    size_t bytes;
    size_t unused_bytes;  /* the part that was free throughout the period */
    size_t free_bytes;    /* for heaps: all their free room, resident or not */
    size_t waiting_bytes; /* for heaps: in their inboxes */
} phi_surplus;

/* Returns NULL if no run is long enough. Cost: at most one pass over the bitmap. */
void *phi_pool_take(size_t units);

/* The same, but only in the reserve or in what has been taken before. */
void *phi_pool_take_used(size_t units);

/* Takes the lowest run of at least `least` units, and at most `*units`, which it sets. */
void *phi_pool_take_some(size_t least, size_t *units);

/* As phi_pool_take, but grows the space if it must. */
void *phi_pool_take_or_grow(size_t units);

/* Takes the `more` units that follow a run of `units`, if they are free. At the end of the space it
 * may grow it, but only where moving the run would need that too. */
bool phi_pool_lengthen(void *run, size_t units, size_t more);

/* How many units are held above both the ceiling and the reserve. */
size_t phi_pool_excess(void);

/* Past the ceiling, this also gives memory back to the system. */
void phi_pool_give(void *run, size_t units);

/* Moves the pages of a run to one that was just taken, where that beats copying. Returns how many
 * of the first units it has moved; those are back in the pool. */
size_t phi_pool_move(void *to, void *from, size_t units);

/* How much of a run that was just taken may be resident, beyond the reserve. */
size_t phi_pool_dirty_bytes(const void *run, size_t units);

/* Zeroes the start of a run that was just taken, without making any of it resident. */
void phi_pool_zero(void *run, size_t bytes);

/* Gives at most `units` beyond the reserve back to the system, and returns how many.
 * `only_unused` leaves out those that were given to the pool in this period. */
size_t phi_pool_trim(size_t units, bool only_unused);

void phi_pool_begin_period(void);
phi_surplus phi_pool_surplus(void);

void phi_pool_count_returned(size_t bytes);
size_t phi_pool_held_bytes(void); /* beyond the reserve */
ph_malloc_counts phi_pool_counts(void);

#endif
