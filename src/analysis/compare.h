/* Matches the sites of two runs, across address randomisation and rebuilds.
 *
 * Sites are the same if they pass through the same functions, whatever the lines and addresses, and
 * whatever the C and C++ runtimes do in between, and whatever wrappers they end in. Code without a
 * name is known by its address if both runs had the same build of it; else by its guess, or by
 * where in its function the call stands. */
#ifndef PHI_ANALYSIS_COMPARE_H
#define PHI_ANALYSIS_COMPARE_H

#include "query/breakdown.h"

enum { PHI_OLD, PHI_NEW, PHI_RUNS };

typedef struct {
    struct {
        bool exists;
        uint32_t stack, category; /* of one of the sites that match */
        phi_amount peak, allocated, live;
        double peak_variance, allocated_variance, live_variance;
        uint64_t sample_bytes;
    } in[PHI_RUNS];
} phi_change;

typedef PHI_VECTOR(phi_change) phi_changes;

typedef struct {
    const phi_scope *scope;
    phi_subject subject; /* may be no category */
} phi_compared;

/* With `own_peaks`, a site's peak is what it held at its own system's peak, even in a total, so
 * that growth shows although the heap peaks elsewhere. Sites that did not change, or only within
 * the error, are left out; the largest changes of peak come first. free(changes.items) releases
 * them. */
phi_changes phi_compare_sites(const phi_compared runs[PHI_RUNS], bool own_peaks);

/* Ranks the sites that have more in run `side` than in the other, with the difference: of peak
 * bytes, or of allocations. Their stacks are those of that run. */
phi_sites phi_changes_excess(const phi_changes *changes, int side, enum phi_order order);

/* The same for two lists, which may be of one trace: `excess` gets the sites of each that have more
 * than in the other, with the difference, ranked. free(excess[side].items) releases them. */
void phi_compare_lists(const phi_scope *const scopes[PHI_RUNS],
                       const phi_sites *const lists[PHI_RUNS], enum phi_order order,
                       phi_sites excess[PHI_RUNS]);

/* For each of the stats' sites, what it is known by in any other build; to be freed. Histories
 * store these, so how they are found belongs to the schema (history/schema.h). */
uint64_t *phi_lasting_identities(const phi_scope *scope, const phi_stats *stats);

#endif
