/* Background threads, for code outside the game. */
#ifndef PHI_UTIL_THREAD_H
#define PHI_UTIL_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* Starts one that gets no signals. If it cannot, the program ends with a message and status 125. */
pthread_t phi_start_thread(void *(*run)(void *), void *argument, const char *name);

/* Whether this process may run on more than one core. */
bool phi_has_second_core(void);

#endif
