/* Private: the table behind the handles of reloc.h and columns.h. It is installed only so that
 * look-ups can be inline. */
#ifndef PANOHEAP_SLOTS_H
#define PANOHEAP_SLOTS_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PH_NO_SLOT UINT32_MAX

typedef struct ph_slot {
    uint32_t generation; /* odd while in use, so a zeroed handle never matches */
    uint32_t value;      /* the owner's while in use, else the next free slot */
} ph_slot;

typedef struct ph_slots {
    ph_slot *at;
    uint32_t first_free;
    uint32_t touched; /* slots from here on have never been written, so init is O(1) */
    uint32_t capacity;
} ph_slots;

static inline bool ph_slots_holds(const ph_slots *slots, uint32_t index, uint32_t generation)
{
    return index < slots->touched && slots->at[index].generation == generation && (generation & 1);
}

#ifdef __cplusplus
}
#endif

#endif
