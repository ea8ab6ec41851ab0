/* The kinds of thing that an answer cannot vouch for. The recorder and the collector write some of
 * them into the trace, and analyses add the rest. */
#ifndef PHI_BASE_CAVEAT_H
#define PHI_BASE_CAVEAT_H

/* These numbers are in trace files, so they never change. */
enum phi_caveat_kind {
    PHI_CAVEAT_NONE = 0,
    PHI_CAVEAT_GUARDS_NOT_RUN = 1,
    PHI_CAVEAT_GUARDS_PARTIAL = 2,
    PHI_CAVEAT_SCAN_NOT_RUN = 3,
    PHI_CAVEAT_SCAN_PARTIAL = 4,
    PHI_CAVEAT_FRAMES_NOT_FOUND = 5,
    PHI_CAVEAT_INEXACT = 6,
    PHI_CAVEAT_UNRECORDED = 7,
    PHI_CAVEAT_INCOMPLETE = 8,
    PHI_CAVEAT_PAUSED = 9,
    PHI_CAVEAT_EMPTY = 10,
    PHI_CAVEAT_TOO_LONG = 11,
    PHI_CAVEAT_TOO_SHORT = 12,
    PHI_CAVEAT_CRASHED = 13,
    PHI_CAVEAT_INTERRUPTED = 14,
    PHI_CAVEAT_EXIT_STATUS = 15,
    PHI_CAVEAT_ENDING_UNKNOWN = 16,
    PHI_CAVEAT_LENGTHS_DIFFER = 17,
    PHI_CAVEAT_FAULTS_ELSEWHERE = 18,
    PHI_CAVEAT_RESIDENT_UNREAD = 19,
    PHI_CAVEAT_SNAPSHOT_INEXACT = 20,
    PHI_CAVEAT_PHASES_LEFT_OUT = 21,
    PHI_CAVEAT_SCRIPT_LINES = 22,
    PHI_CAVEAT_SCRIPT_UNRECORDED = 23,
    PHI_CAVEAT_NOT_HOOKED = 24,
    PHI_CAVEAT_WRONG_SIGNATURE = 25,
    PHI_CAVEAT_HOOKS_PARTIAL = 26,
    PHI_CAVEAT_GPU_ESTIMATED = 27,
    PHI_CAVEAT_GPU_UNSEEN = 28,
    PHI_CAVEAT_SAMPLED = 29,
    PHI_CAVEAT_ATTACHED = 30,
    PHI_CAVEAT_KINDS
};

/* The text of a caveat about a hooked heap starts with this. */
#define PHI_CAVEAT_OF_HEAP "heap %s: "

#endif
