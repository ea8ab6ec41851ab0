/* Where resident memory is: the snapshots of a range over time, and one of them in full. */
#ifndef PHI_ANALYSIS_ACCOUNT_ACCOUNT_H
#define PHI_ANALYSIS_ACCOUNT_ACCOUNT_H

#include "analysis/account/unsampled.h"
#include "query/query.h"

enum phi_account_moment { PHI_MOMENT_PEAK, PHI_MOMENT_END, PHI_MOMENT_FRAME, PHI_MOMENT_MARK };

typedef struct {
    PHI_VECTOR(phi_split_totals) history;
    phi_split chosen;
    bool has_chosen;

    enum phi_account_moment moment;
    uint32_t moment_frame; /* where the moment itself lies; the snapshot may be from another */
    uint64_t moment_ns;
    uint64_t highest_bytes;  /* of the snapshots */
    uint64_t peak_rss_bytes; /* of the range, also between snapshots */
    uint64_t longest_call_ns, reading_ns;

    const phi_scope *scope;
    const char *typed;
    phi_bound bound;
    phi_block_pages blocks;
    phi_unsampled unsampled;
    uint64_t unsampled_bytes; /* live */
    phi_range_owners owners;
    phi_snapshot_reader reader;
    phi_split_totals sampled; /* the RSS at the moment, for when there is no snapshot */
    uint64_t marks, moment_mark, moment_live_bytes, high_water_bytes, other_own_bytes;
    uint64_t gpu_bytes, software_gpu_bytes;
    int error; /* of the latest snapshot that failed */
    bool has_begun, has_reached_moment, is_final;
} phi_account;

/* For the peak. It stays empty if the scope is not all of the malloc heap. */
void phi_account_init(phi_account *self, phi_query *query);

/* Whether the peak lies so far above every snapshot that the user should be told. */
bool phi_account_misses_peak(const phi_account *self);

typedef struct {
    phi_query query;
    phi_account account;
    phi_sites mappings; /* their resident bytes */
    bool has_party;
} phi_account_result;

/* `at` is "peak", "end", a frame or a mark; NULL is the peak. The scope's party narrows only the
 * lists of sites, since the parts must add up. */
phi_account_result *phi_query_account(phi_scope *scope, const char *at);

#endif
