/* The blocks that a sampled trace lacks. Each sample stands for others like it, which are taken to
 * be resident as far as it is itself. */
#ifndef PHI_ANALYSIS_ACCOUNT_UNSAMPLED_H
#define PHI_ANALYSIS_ACCOUNT_UNSAMPLED_H

#include "analysis/account/split.h"

/* All zero is empty. */
typedef struct {
    PHI_VECTOR(phi_block) live; /* the weighted blocks */
    phi_map positions;          /* by id */
} phi_unsampled;

/* Takes a weighted block's ALLOC, FREE or INHERIT. */
void phi_unsampled_take(phi_unsampled *all, const phi_event *event);
void phi_unsampled_fini(phi_unsampled *all);

/* Their pages look like the allocator's or like nobody's; this moves them to the heap. */
void phi_unsampled_correct(const phi_unsampled *all, const phi_memory_snapshot *snapshot,
                           phi_callstacks *callstacks, phi_split *split);

#endif
