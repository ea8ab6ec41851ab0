/* What a game's threads are doing, as /proc shows it without stopping them. */
#ifndef PHI_ATTACH_THREADS_H
#define PHI_ATTACH_THREADS_H

#include "scan/index.h"
#include "scan/proc.h"

/* What a stop would do to a thread, from least to most. */
enum phi_thread_cost {
    PHI_THREAD_IDLE, /* nothing: it waits, in a call that the kernel resumes exactly */
    PHI_THREAD_MAIN, /* the same, but it is the first thread, which may soon have a frame to make */
    PHI_THREAD_RUNNING, /* it would be held up */
    PHI_THREAD_SPECIAL, /* it is real-time, or may get too little time to finish our work */
    PHI_THREAD_TIMED,   /* its call would start over, with the whole timeout */
    PHI_THREAD_UNFIT,   /* its call might end early, or it waits for a lock */
    PHI_THREAD_STOPPED,
};

enum phi_thread_cost phi_cost_of_stopping(pid_t pid, pid_t tid);

/* Puts those first that have run least often. A worker that is idle now may be needed soon. */
void phi_threads_sort(phi_pids *tids);

/* Whether a call waits for one of the C library's mutexes. */
bool phi_is_lock_wait(int64_t call, const uint64_t *arguments);

/* Whether the thread sleeps until a word changes, as it does for any allocator's lock. */
bool phi_is_futex_wait(int64_t call, const uint64_t *arguments);
bool phi_thread_is_in_futex_wait(pid_t tid);

/* Waits until each thread has ended, has been seen waiting outside `code`, or has run for so long
 * that it has left any short stretch of it. False if that takes over a second. */
bool phi_threads_move_on(const phi_pids *tids, phi_extent code);

/* A set of signals from /proc/TID/status, such as "SigBlk". */
uint64_t phi_thread_signals(pid_t tid, const char *field);

#endif
