/* Follows how many bytes of live blocks lie in each page, so that any range can be summed quickly.
 */
#ifndef PHI_ANALYSIS_ACCOUNT_BLOCK_PAGES_H
#define PHI_ANALYSIS_ACCOUNT_BLOCK_PAGES_H

#include "attribute/callstacks.h"
#include "query/site_list.h"
#include "scan/index.h"
#include "trace/calls.h"

typedef struct {
    phi_extent pages; /* those that it fills */
    uint64_t id;
    uint32_t stack;
    enum phi_party party;
} phi_large_block;

enum { PHI_RECENT_PAGE_GROUPS = 512 };

/* Set `callstacks`, and leave the rest zero. */
typedef struct {
    phi_callstacks *callstacks;
    PHI_VECTOR(struct phi_page_group *) groups; /* ascending once sorted */
    phi_map group_by_number, windows;
    struct phi_page_group *recent[PHI_RECENT_PAGE_GROUPS]; /* by their numbers */
    bool has_new_groups;
    PHI_VECTOR(phi_large_block) large, sorted_large;
    phi_map large_by_id; /* its position */
    uint64_t live_bytes;
} phi_block_pages;

/* Smaller blocks never get a mapping of their own. */
enum { PHI_LARGE_BLOCK_BYTES = 64 << 10 };

void phi_block_pages_add(phi_block_pages *pages, const phi_block *block);
void phi_block_pages_remove(phi_block_pages *pages, const phi_block *block);

/* Does either for each call of a run, up to the first whose block is large, has a weight or is
 * otherwise unusual. Returns how many it took. */
size_t phi_block_pages_take_small(phi_block_pages *pages, phi_calls calls);

void phi_block_pages_fini(phi_block_pages *pages);

typedef struct {
    uint64_t by_party[PHI_PARTIES];
    uint64_t block_bytes;   /* their sum */
    uint64_t covered_bytes; /* of the pages that hold any */
    bool has_small_blocks;
} phi_range_use;

/* Call this after the last change and before the next three. */
void phi_block_pages_sort(phi_block_pages *pages);

/* `range` is whole pages. */
phi_range_use phi_block_pages_sum(const phi_block_pages *pages, phi_extent range);

/* Adds what each large block fills of the range to its site. With ascending ranges, `previous_id`
 * has each block counted once. */
void phi_block_pages_add_sites(const phi_block_pages *pages, phi_extent range, phi_site_sums *sums,
                               uint64_t *previous_id);

/* Whether a heap of one of glibc's other arenas can start here, and blocks have lain in it. */
bool phi_block_pages_is_arena(phi_block_pages *pages, uint64_t address);

#endif
