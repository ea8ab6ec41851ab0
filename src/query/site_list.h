/* Lists of stacks with what each holds or did: the form in which analyses name culprits. */
#ifndef PHI_QUERY_SITE_LIST_H
#define PHI_QUERY_SITE_LIST_H

#include "util/map.h"
#include "util/memory.h"

#include "trace/weights.h"
#include <stdint.h>

enum { PHI_TOTAL = UINT32_MAX }; /* the number of the category that sums the others */

typedef struct {
    uint64_t bytes, blocks;
} phi_amount;

typedef struct {
    phi_amount amount;
    uint32_t stack;
    uint32_t category; /* the system or arena; the largest, if the stack served several */
    uint32_t first_frame, last_frame; /* where the analysis knows them; else 0 */
    double variance;                  /* of its bytes, in a sampled heap; see estimates.h */
} phi_site;

typedef PHI_VECTOR(phi_site) phi_sites;

enum phi_order { PHI_BY_BYTES, PHI_BY_BLOCKS };

/* What a block stands for, which in a sampled heap is more than itself. */
static inline phi_amount phi_block_amount(const phi_block *block)
{
    return (phi_amount){block->size, phi_block_count(block)};
}

/* To be added to a site. */
static inline phi_site phi_site_of_block(const phi_block *block)
{
    return (phi_site){phi_block_amount(block), .first_frame = block->frame,
                      .last_frame = block->frame, .variance = phi_block_variance(block)};
}

static inline void phi_amount_add(phi_amount *sum, phi_amount more)
{
    sum->bytes += more.bytes;
    sum->blocks += more.blocks;
}

static inline uint64_t phi_amount_by(phi_amount amount, enum phi_order order)
{
    return order == PHI_BY_BYTES ? amount.bytes : amount.blocks;
}

/* How much `after` exceeds `before`; 0 where it does not. */
static inline uint64_t phi_excess(uint64_t after, uint64_t before)
{
    return after > before ? after - before : 0;
}

/* For qsort: puts the larger first. */
static inline int phi_descending(uint64_t a, uint64_t b) { return (a < b) - (a > b); }

/* Adds the amount and widens the frames. */
void phi_site_add(phi_site *site, const phi_site *more);

/* A list that is being summed up, with one entry for each category and stack. */
typedef struct {
    phi_sites sites;   /* in no order */
    phi_map positions; /* counting from 1 */
} phi_site_sums;

void phi_site_sums_add_block(phi_site_sums *sums, uint32_t category, const phi_block *block);
void phi_site_sums_fini(phi_site_sums *sums);

/* Merges entries of the same stack, drops empty ones, and puts the largest first. */
void phi_sites_rank(phi_sites *sites, enum phi_order order);

/* The largest first; ties keep their order, and nothing is merged. */
void phi_sites_sort(phi_sites *sites, enum phi_order order);

/* A ranked copy of the sites of one category, or of PHI_TOTAL; free(sites.items) releases it. */
phi_sites phi_sites_of_category(const phi_sites *sites, uint32_t category, enum phi_order order);

phi_amount phi_sites_total(const phi_sites *sites);
double phi_sites_variance(const phi_sites *sites);

typedef struct {
    uint64_t stack;
    const phi_site *site;
} phi_site_ref;

/* The sites in the order of their stacks, in which those are much faster to walk; to be freed. */
phi_site_ref *phi_sites_by_stack(const phi_sites *sites);

#endif
