/* The stats that most queries start from: the scope's heap by system, and the arenas beside it. */
#ifndef PHI_QUERY_BREAKDOWN_H
#define PHI_QUERY_BREAKDOWN_H

#include "attribute/systems.h"
#include "query/heap_stats.h"

typedef struct phi_breakdown {
    const phi_scope *scope;
    phi_systems systems;
    phi_stats stats; /* a category for each of the systems */
    phi_heap_stats arenas;

    /* Only as far as the config's sections need them. */
    struct phi_breakdown *mapped;       /* the mappings by system; may be NULL */
    PHI_VECTOR(phi_heap_stats *) kinds; /* of heaps; `arenas` is always among them */

    /* Only in `mapped`. */
    bool is_finished, has_reserved;
    uint64_t unchecked_bytes; /* were given back, and may be in use again */
    uint64_t undated_bytes;   /* were found in use again only after the last frame */
} phi_breakdown;

void phi_breakdown_init(phi_breakdown *breakdown, phi_query *query);

/* Leaves out the arenas, which saves time. */
void phi_breakdown_init_systems(phi_breakdown *breakdown, phi_query *query);

/* Much faster, but of `stats` only the sites' PHI_LIVE and PHI_ALLOCATED may then be read. */
void phi_breakdown_keep_to_totals(const phi_breakdown *breakdown, phi_query *query);

/* Nearly as fast, if the total is known to peak in that frame, which is not shutdown. All about
 * that peak may then be read too. */
void phi_breakdown_keep_to_peak(phi_breakdown *breakdown, phi_query *query, uint32_t frame);

/* A query of nothing else, which has run. It is freed with `owner`. */
phi_breakdown *phi_breakdown_of(const phi_scope *scope, phi_query *owner);

uint32_t phi_breakdown_classify_slow(phi_breakdown *breakdown, const phi_block *block);

/* The block's category in `stats`. */
static inline uint32_t phi_breakdown_classify(phi_breakdown *breakdown, const phi_block *block)
{
    phi_recent_site recent = phi_stats_recent_site(&breakdown->stats, block->stack);
    return PHI_LIKELY(recent.origin == phi_block_origin(block))
               ? recent.category
               : phi_breakdown_classify_slow(breakdown, block);
}

/* After the run: for each category of `stats`, the party that allocated most of its bytes. To be
 * freed. */
uint8_t *phi_breakdown_parties(const phi_breakdown *breakdown);

/* A system, a heap or the total. */
typedef struct {
    const phi_stats *stats; /* NULL if there is no such category */
    uint32_t category;
    bool is_arena; /* or any other whole heap */
} phi_subject;

/* The heaps of the same kind, for a subject that is a whole heap. */
static inline const phi_heap_stats *phi_subject_heaps(phi_subject subject)
{
    PHI_ASSERT(subject.is_arena);
    return (const phi_heap_stats *)((const char *)subject.stats - offsetof(phi_heap_stats, stats));
}

static inline const phi_heap_kind *phi_subject_heap_kind(phi_subject subject,
                                                         const phi_scope *scope)
{
    return subject.is_arena ? phi_subject_heaps(subject)->kind : scope->heap.kind;
}

static inline const phi_category *phi_subject_category(phi_subject subject)
{
    return phi_stats_category(subject.stats, subject.category);
}

static inline const char *phi_subject_kind(phi_subject subject)
{
    return subject.is_arena ? "arena" : "system";
}

static inline phi_subject phi_breakdown_total(const phi_breakdown *breakdown)
{
    return (phi_subject){&breakdown->stats, PHI_TOTAL, false};
}

/* After the run: what the scope's filter names, or else the total. That is the system of that name;
 * or the arena, if no such system has had a block. If there is neither, the query is refused. */
phi_subject phi_breakdown_filter(const phi_breakdown *breakdown, phi_query *query);

/* Ranked, and freed with the query. */
phi_sites phi_subject_sites(phi_subject subject, phi_query *query, enum phi_measure measure,
                            enum phi_order order);

#endif
