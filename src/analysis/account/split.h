/* Splits one snapshot into parts, by the blocks and mappings that were live at its moment. */
#ifndef PHI_ANALYSIS_ACCOUNT_SPLIT_H
#define PHI_ANALYSIS_ACCOUNT_SPLIT_H

#include "analysis/account/block_pages.h"
#include "analysis/account/owners.h"

typedef struct {
    enum phi_part_kind kind;
    const char *name; /* of a file or a thread, as the snapshot's label has it; or "" */
    uint32_t stack;   /* of a mapping */
    uint64_t resident_bytes;
    uint64_t untouched_bytes; /* of the heap or a mapping */
    uint64_t pieces;          /* how many mappings or stacks */
} phi_part;

typedef struct {
    uint32_t frame;
    uint64_t time_ns, rss_bytes;
    uint64_t by_kind[PHI_PART_KINDS];
} phi_split_totals;

typedef struct {
    phi_split_totals totals;
    phi_snapshot_facts facts;
    PHI_VECTOR(phi_part) parts; /* largest first; they add up to `rss_bytes` */
    uint64_t heap_by_party[PHI_PARTIES];
    uint64_t free_page_bytes; /* of the allocator's: pages without any block */
    uint64_t untouched_bytes, untouched_mapped_bytes, swapped_bytes;
    uint64_t live_bytes;                    /* of the heap, resident or not */
    phi_sites untouched_sites;              /* large blocks only; ranked */
    uint64_t gpu_bytes, software_gpu_bytes; /* live, and the part of it that lies in `parts` */
    double heap_variance;                   /* in a sampled trace */
} phi_split;

/* `end` is the event that completed the snapshot. `lacks_blocks`: the recording began late, so what
 * malloc holds beyond the known blocks is unknown. */
phi_split phi_split_snapshot(const phi_memory_snapshot *snapshot, const phi_event *end,
                             phi_block_pages *blocks, phi_range_owners *owners, bool lacks_blocks);

/* One part, for a process of which only the RSS is known. */
phi_split phi_split_unknown(phi_split_totals totals);

/* Adds to the first part of that kind, and works out the totals again. */
void phi_split_add_part(phi_split *split, phi_part more);

void phi_split_fini(phi_split *split);

/* As JSON has it. */
const char *phi_part_kind_name(enum phi_part_kind kind);

/* The resident bytes of the mappings, ranked; free(sites.items) releases them. */
phi_sites phi_split_mappings(const phi_split *split);

#endif
