/* Blocks that are runs of whole units from the pool. */
#ifndef PHI_MALLOC_LARGE_H
#define PHI_MALLOC_LARGE_H

#include <stdbool.h>
#include <stddef.h>

/* The length of a run that is sure to hold the block. `align` is 0 or a power of two. */
size_t phi_large_units_for(size_t size, size_t align);

/* Makes a block in such a run, and gives the rest back. */
void *phi_large_make(char *run, size_t size, size_t align);

void phi_large_free(void *block);

/* Returns false if it would have to move. */
bool phi_large_resize(void *block, size_t size);

/* Brings the first `bytes` of a block to a new one, and frees the old. */
void phi_large_move(void *to, void *from, size_t bytes);

#endif
