/* Sorts millions of keys in linear time. */
#ifndef PHI_SCAN_SORT_H
#define PHI_SCAN_SORT_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t key, value;
} phi_pair;

/* Ascending by key, and stable. */
void phi_pairs_sort(phi_pair *pairs, size_t count);

#endif
