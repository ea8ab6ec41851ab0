/* Anonymous mappings that the game made itself: memory beside the heap, such as a JIT's or a
 * driver's. Those that malloc made are left out, because their blocks are counted. */
#ifndef PHI_ANALYZE_MAPPINGS_H
#define PHI_ANALYZE_MAPPINGS_H

#include "analyze/ledger.h"

/* The accounts of the ledger. RESERVED is address space that was mapped without access. */
enum { PHI_MAPPED, PHI_RESERVED };

typedef struct {
    phi_ledger ledger;
    PHI_VECTOR(phi_block) ranges; /* disjoint, highest first; `tag` is the account */
} phi_mappings;

phi_consumer phi_mappings_init(phi_mappings *mappings, const phi_scope *scope);
void phi_mappings_fini(phi_mappings *mappings);

#endif
