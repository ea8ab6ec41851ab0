/* Drains the rings of a game and its descendants into one trace.
 *
 *     collector = phi_collector_open(&desc, &error);
 *     ...start the game with PANOHEAP_SESSION set to phi_collector_address(collector)...
 *     phi_collector_begin(collector, pid);
 *     while (the game runs || phi_collector_is_busy(collector))
 *         phi_collector_step(collector);
 *     phi_collector_wind_down(collector);
 *     phi_collector_finish(collector, &outcome);
 *
 * All from one thread. */
#ifndef PHI_COLLECT_COLLECTOR_H
#define PHI_COLLECT_COLLECTOR_H

#include "collect/game/types.h"

#include <sys/types.h>

typedef struct phi_collector phi_collector;

/* About the game, as phi_trace_game picks it. */
typedef struct {
    bool has_game;
    char name[256];
    uint32_t pid;
    size_t process_count;
    uint64_t allocations, frames; /* real frames; 0 if there were none */
    bool is_sampled; /* then `allocations` is an estimate, and `samples` were recorded */
    uint64_t samples;
    phi_totals totals;
    bool knows_bytes; /* not for a forked child, whose inherited blocks only a replay finds */
    uint64_t duration_ns, file_bytes;
    uint64_t stacks_compared, stacks_differing;
    uint64_t guard_faults, paged_blocks, unguarded_frees;
    bool have_all_ended_well; /* every process was recorded, and none failed */
    bool has_kept_old_file;   /* since nothing was recorded */
    bool is_complete;
    bool has_all_counted; /* the file holds what these figures count */
    phi_error incomplete;
} phi_run_outcome;

/* Changes no existing file. NULL with `error` filled if recording cannot start. */
phi_collector *phi_collector_open(const phi_collector_desc *desc, phi_error *error);

const char *phi_collector_address(const phi_collector *collector);

/* Starts the trace. What the file held is replaced once a process has joined. */
void phi_collector_begin(phi_collector *collector, pid_t launched);

/* Sleeps for a moment or until a signal, then takes in what the game has done. */
void phi_collector_step(phi_collector *collector);

/* Takes in all that the game has sent so far. */
void phi_collector_catch_up(phi_collector *collector);

/* Tells that the attached process has run another program. */
void phi_collector_replaced(phi_collector *collector);

/* Tells that the attached process uses <panoheap/marks.h>, whose earlier calls are unknown. */
void phi_collector_missed_marks(phi_collector *collector);

/* Whether the attached process has had no frame, and presents would count. If so, each call of
 * these functions can be made to end one, until a hook sees a present. */
bool phi_collector_lacks_presents(const phi_collector *collector);
void phi_collector_watch_presents(phi_collector *collector, const uint64_t *addresses,
                                  size_t count);

bool phi_collector_has_stopped(const phi_collector *collector);
bool phi_collector_has_faults(const phi_collector *collector);

/* Tells how a process ended, as waitpid gave it. */
void phi_collector_reaped(phi_collector *collector, pid_t pid, int wait_status,
                          uint64_t peak_rss_kib);

/* Whether any process is recorded still, or may yet be. Never after recording has stopped. */
bool phi_collector_is_busy(phi_collector *collector);

/* The Nth process that is being recorded, and its name; 0 past the last. */
pid_t phi_collector_process(const phi_collector *collector, size_t nth, const char **name);

/* While paused, no allocation is recorded; frees of recorded blocks and frames still are. */
void phi_collector_pause(phi_collector *collector, bool is_paused);

/* Names this moment in every program that is being recorded. Returns false if there is none. */
bool phi_collector_mark(phi_collector *collector, const char *name);

/* Takes in the last events, and ends the recording for any process that still runs. */
void phi_collector_wind_down(phi_collector *collector);

/* After that: completes the trace and releases the collector. */
void phi_collector_finish(phi_collector *collector, phi_run_outcome *outcome);

/* Releases a collector that never began, or that no process has joined. */
void phi_collector_cancel(phi_collector *collector);

#endif
