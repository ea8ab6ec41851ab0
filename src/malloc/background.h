/* The thread that gives free memory back to the system, so that no call of the game's pays for
 * that, and so that it happens even if the game makes no more calls. It exists only while there is
 * some. */
#ifndef PHI_MALLOC_BACKGROUND_H
#define PHI_MALLOC_BACKGROUND_H

#include <stdbool.h>
#include <stddef.h>

enum phi_waking { PHI_WAKING_FIRST, PHI_WAKING_TIMED, PHI_WAKING_HURRIED };

/* Runs when the thread starts, and then after each period. Returns whether to go on. */
typedef bool phi_background_work(enum phi_waking why);

/* For the main thread, at start-up. Until then there is no background thread. */
void phi_background_allow(phi_background_work *work);

/* Says that a good deal of memory has become free, in a process that holds `held_bytes` beyond its
 * reserve. It may start the thread, and never waits. */
void phi_background_notify(size_t held_bytes);

/* Says that the game keeps taking new memory, so what is free is evidently of no use to it. */
void phi_background_hurry(void);

/* Says that a seccomp filter is coming, which may kill the game for any of the thread's system
 * calls, or for its start. Waits until the thread has ended, and lets no other start. */
void phi_background_forbid(void);

/* Waits until the thread is between two periods' work, and keeps it there. */
void phi_background_pause(void);
void phi_background_resume(void);

#endif
