/* Sorts large arrays in place and in linear time, where qsort would double their memory. */
#ifndef PHI_BASE_SORT_H
#define PHI_BASE_SORT_H

#include <stddef.h>

/* Each item starts with its key, a uint64_t, and is a multiple of that in size. The lowest key
 * comes first, and equal ones in any order. */
void phi_sort_by_key(void *items, size_t count, size_t item_bytes);

#endif
