/* The run at a glance, and every heap that it has. */
#ifndef PHI_ANALYSIS_SUMMARY_H
#define PHI_ANALYSIS_SUMMARY_H

#include "analysis/call_counts.h"
#include "analysis/gpu_memory.h"
#include "analysis/opaque_block.h"
#include "analysis/parties.h"
#include "analysis/timeline.h"
#include "query/heap_stats.h"

typedef struct {
    const phi_heap_kind *kind;
    const char *name;
    uint64_t peak_bytes, live_bytes, allocations;
    uint32_t peak_frame;
    phi_errors errors;
} phi_heap_row;

/* Over the steady frames; 0 for what did not grow. */
typedef struct {
    uint64_t malloc_bytes, mapped_bytes, rss_bytes;
    uint64_t malloc_error_bytes;
    bool is_mostly_mapped;
    bool is_mostly_unexplained; /* RSS grew by much more than both heaps */
} phi_steady_growth;

typedef struct {
    phi_query query;
    phi_timeline timeline;
    phi_steady_growth growth;
    phi_call_counts call_counts;
    phi_party_totals parties;
    PHI_VECTOR(phi_heap_stats *) by_kind; /* each kind but malloc */
    const phi_heap_stats *mappings, *arenas;
    phi_gpu_memory gpu;
    PHI_VECTOR(phi_heap_row) heaps; /* malloc, and then each kind's by their peaks */
    phi_opaque_search opaque_search;
    phi_opaque_block opaque; /* none if an allocator of the game's own was recorded */
} phi_summary;

phi_summary *phi_query_summary(const phi_scope *scope);

#endif
