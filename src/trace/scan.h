/* What a trace says of a scan. These numbers are in trace files, so they never change. */
#ifndef PHI_TRACE_SCAN_H
#define PHI_TRACE_SCAN_H

/* A scan is a run of SCAN events: one BEGIN, any number of the next three, and one END. */
enum phi_scan_part {
    PHI_SCAN_BEGIN = 0,
    PHI_SCAN_VERDICTS = 1,
    PHI_SCAN_SITE = 2,
    PHI_SCAN_COPIES = 3,
    PHI_SCAN_END = 4,
};

enum phi_scan_cause { PHI_SCAN_AT_EXIT = 0, PHI_SCAN_AT_FRAME = 1, PHI_SCAN_AT_MARK = 2 };

enum phi_reach {
    PHI_REACH_START = 0,    /* a chain of pointers to blocks' starts leads from a root to it */
    PHI_REACH_INTERIOR = 1, /* every chain has a pointer into the middle of a block */
    PHI_REACH_INDIRECT = 2, /* lost, and only lost blocks point to it */
    PHI_REACH_LOST = 3,
    PHI_REACHES
};

#endif
