/* Plays one script on several allocators by turns, and takes out what the player itself costs. */
#ifndef PHI_RACE_RACE_H
#define PHI_RACE_RACE_H

#include "race/rival.h"

enum { PHI_RUNS_MAX = 99 };

enum phi_race_figure {
    PHI_FIGURE_TOTAL,
    PHI_FIGURE_P50,
    PHI_FIGURE_P999,
    PHI_FIGURE_WORST_CALL,
    PHI_FIGURE_WORST_FRAME,
    PHI_FIGURE_FAULTS,
    PHI_FIGURE_PEAK_RSS,
    PHI_FIGURES
};

typedef struct {
    uint64_t figures[PHI_FIGURES]; /* nanoseconds, a count, and bytes */
    phi_timed_step worst_call;
    uint32_t worst_frame;
    uint64_t growths;
} phi_lap;

typedef struct {
    phi_rival rival;
    phi_lap laps[PHI_RUNS_MAX];
    phi_lap median; /* of each figure by itself */
    uint64_t least_total_ns, most_total_ns;
    uint64_t
        repeated_worst_ns; /* the longest call of a stretch, in the lap where that was shortest */
} phi_entrant;

typedef struct {
    /* The caller's part. Figures that belong to no allocator show in a stand-in's row. */
    phi_script script;
    PHI_VECTOR(phi_entrant) entrants;
    unsigned runs;
    bool touch;
    uint32_t last_frame;
    phi_steady judged; /* the frames among which the worst is sought */

    /* What was taken out. */
    uint64_t player_ns, clock_ns, player_rss_bytes;

    /* 0 unless panoheap's allocator takes part. */
    uint64_t needed_reserve_bytes, suggested_reserve_bytes;
} phi_race;

/* A PHI_RIVAL_PANOHEAP_RESERVE without a reserve gets the suggested one.
 * Returns 0, or -1 with `error` filled. */
int phi_race_run(phi_race *race, phi_error *error);

#endif
