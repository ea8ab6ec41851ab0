/* Gives back the whole pages within heaps' free blocks, which the pool never sees while a single
 * block of their region lives. A heap is locked for one region at a time, and skipped if it is
 * busy. */
#ifndef PHI_MALLOC_SWEEP_H
#define PHI_MALLOC_SWEEP_H

#include "malloc/pool.h"

/* Takes in what waits in the inboxes of heaps that are not busy. */
void phi_sweep_drain(void);

/* Tells what the heaps could give back. */
phi_surplus phi_sweep_end_period(void);

/* `only_unused` leaves out the heaps that have used their surplus in the last period.
 * Returns the bytes given back. Cost: linear in the blocks and slabs of the other heaps. */
size_t phi_sweep_heaps(bool only_unused);

#endif
