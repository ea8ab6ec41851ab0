/* Finds the blocks that a forked child inherited by their address, which is all that its frees of
 * them give. */
#ifndef PHI_TRACE_INHERITANCE_H
#define PHI_TRACE_INHERITANCE_H

#include "trace/live.h"

/* A hash table of ids alone, since the addresses are in the blocks. All zero is empty. */
typedef struct {
    uint64_t *ids;
    size_t capacity;
} phi_inheritance;

/* Replaces what it held with the blocks that are live now, and ages them. */
void phi_inheritance_take_over(phi_inheritance *inheritance, phi_live *live);
void phi_inheritance_fini(phi_inheritance *inheritance);

/* The id of the inherited block that is still live at `address`; 0 if there is none. */
uint64_t phi_inheritance_find(const phi_inheritance *inheritance, const phi_live *live,
                              uint64_t address);

#endif
