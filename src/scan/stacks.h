/* Works out which part of each thread's stack, and which of its registers, are in use.
 *
 * The stack pointer alone does not tell. A fiber or a signal handler may run on an array in an
 * outer frame, with suspended frames below it. So each stack is unwound, and only one that leads
 * back to the thread's start has a dead part. */
#ifndef PHI_SCAN_STACKS_H
#define PHI_SCAN_STACKS_H

#include "scan/freeze.h"
#include "scan/reader.h"

/* The thread that requested the scan, if one did, has saved its registers at `floor`. Below that,
 * and in the gap, its stack holds only stale values. */
typedef struct {
    uint64_t thread_pointer, floor;
    phi_extent gap;
} phi_scan_requester;

typedef struct {
    const phi_frozen_thread *thread;
    PHI_VECTOR(uint64_t) registers; /* those whose values it may still use */

    /* The lowest address in use, for each stack that it passes through, as after a signal. */
    PHI_VECTOR(uint64_t) floors;
    bool is_main;     /* its outermost frame is at the top of the process's first stack */
    bool is_complete; /* so `floors` covers all of its frames */
} phi_thread_roots;

typedef PHI_VECTOR(phi_thread_roots) phi_thread_roots_list;

/* Fills an empty list, in the order of `threads`. */
void phi_thread_roots_read(phi_thread_roots_list *list, const phi_frozen_threads *threads,
                           const phi_scan_requester *requester, const phi_scan_regions *regions,
                           const phi_reader *reader);
void phi_thread_roots_fini(phi_thread_roots_list *list);

/* Unwinds stopped threads one at a time. It keeps pointers to `regions` and `reader`. */
typedef struct phi_thread_walker phi_thread_walker;

typedef struct {
    PHI_VECTOR(uint64_t) code; /* an address in each frame, innermost first; to be freed */
    uint64_t rule_start; /* where the innermost frame's unwind rule begins to hold; 0 if none */
    bool has_signal_frame;
    bool is_complete; /* they lead back to the thread's start */
} phi_thread_frames;

phi_thread_walker *phi_thread_walker_open(const phi_scan_regions *regions,
                                          const phi_reader *reader);
phi_thread_frames phi_thread_walk(phi_thread_walker *walker, const phi_thread_registers *registers);
void phi_thread_walker_close(phi_thread_walker *walker);

/* The part of the thread's own stack that lies below its frames; empty if that is not known. */
phi_extent phi_thread_dead_part(const phi_thread_roots *roots, phi_extent stack);

#endif
