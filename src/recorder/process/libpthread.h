/* Before glibc 2.34, threads have a library of their own, which a game may load late or never. We
 * must not load it for the game: dlsym, for one, allocates once it is there. */
#ifndef PHI_RECORDER_PROCESS_LIBPTHREAD_H
#define PHI_RECORDER_PROCESS_LIBPTHREAD_H

/* Fills in its functions in `phi_next` if it has been loaded, and a stand-in until then. */
void phi_libpthread_find(void);

#endif
