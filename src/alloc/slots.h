/* Hands out and takes back the slots behind handles. */
#ifndef PHI_ALLOC_SLOTS_H
#define PHI_ALLOC_SLOTS_H

#include <panoheap/slots.h>

/* Returns the index of a slot that is now in use, or PH_NO_SLOT. */
uint32_t phi_slots_take(ph_slots *slots);
void phi_slots_release(ph_slots *slots, uint32_t index);

/* Whether exactly `live` slots are in use, and the rest are on the free list or retired. */
bool phi_slots_check(const ph_slots *slots, uint64_t live);

#endif
