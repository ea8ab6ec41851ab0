/* Counts calls by thread and by entry point, and lists those that went wrong. */
#ifndef PHI_ANALYZE_CENSUS_H
#define PHI_ANALYZE_CENSUS_H

#include "analyze/ledger.h"

typedef struct {
    uint32_t thread; /* its latest entry in the trace that made a call */
    phi_flow flow;
    uint64_t allocator_ns;
} phi_thread_tally;

/* The calls from one stack that failed. */
typedef struct {
    phi_timed_call first;
    uint64_t count, largest_bytes;
} phi_failure;

typedef struct {
    PHI_VECTOR(phi_thread_tally) threads; /* that made a call; most allocations first */
    uint64_t calls[PHI_CALLS];
    PHI_VECTOR(phi_failure) failures;
    uint64_t failed_calls, unknown_frees, faults, waits;

    const phi_trace *trace;
    phi_map failure_of_stack;
} phi_census;

phi_consumer phi_census_init(phi_census *census, const phi_scope *scope);
void phi_census_fini(phi_census *census);

#endif
