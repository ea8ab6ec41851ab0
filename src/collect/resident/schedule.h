/* Decides when a process is due for a snapshot. Reading costs time, and the result space in the
 * trace. Both come from an allowance, whose last part is kept for marks and peaks. */
#ifndef PHI_COLLECT_RESIDENT_SCHEDULE_H
#define PHI_COLLECT_RESIDENT_SCHEDULE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What is known of a process without reading its pages. */
typedef struct {
    uint64_t time_ns, rss_bytes;
    uint64_t marks, allocations; /* so far */
    uint64_t heap_bytes;
} phi_vital_signs;

/* All zero is that of a new process. */
typedef struct {
    phi_vital_signs polled, taken; /* the latest poll, and that of the latest snapshot */
    uint64_t first_ns, rose_ns;    /* the first poll, and the last one that saw RSS rise */
    uint64_t alert_until_ns;       /* it may be on its way to a peak */
    uint64_t highest_bytes;        /* of the snapshots */
    uint64_t read_ns;              /* what the latest took */
    bool is_sparing; /* set it for a sampled recording, which has a smaller allowance */
    double spent;    /* of the allowance; 1 is all */
} phi_snapshot_schedule;

/* Whether its RSS, which `now` lacks, should be read. */
bool phi_schedule_wants_poll(const phi_snapshot_schedule *schedule, phi_vital_signs now);

/* Takes a poll. `processes` share the allowance. */
bool phi_schedule_is_due(phi_snapshot_schedule *schedule, phi_vital_signs now, size_t processes);

/* Whether RSS may be climbing past all snapshots, so that it should be polled more often. */
bool phi_schedule_is_near_peak(const phi_snapshot_schedule *schedule);

void phi_schedule_note_taken(phi_snapshot_schedule *schedule, phi_vital_signs signs,
                             uint64_t read_ns, size_t trace_bytes);

#endif
