/* Holds every thread of a process still, and reads their registers.
 *
 * It uses ptrace, so the game gets no signal and needs no handler. Freeze and thaw from one thread,
 * and end that thread afterwards: the kernel then lets go of whatever is left, as it does when the
 * whole collector dies. */
#ifndef PHI_SCAN_FREEZE_H
#define PHI_SCAN_FREEZE_H

#include "arch/debugger.h"
#include "util/memory.h"

typedef struct {
    pid_t tid;
    bool is_stopped;
    int signal; /* that it was about to take */
    phi_thread_registers registers;
} phi_frozen_thread;

typedef PHI_VECTOR(phi_frozen_thread) phi_frozen_threads;

/* Returns 0 with at least one thread in `threads`; or -errno, with none. -ETIMEDOUT means that a
 * thread stayed inside the kernel. */
int phi_freeze(pid_t pid, phi_frozen_threads *threads);

/* The same for one thread alone. */
int phi_freeze_thread(pid_t tid, phi_frozen_threads *threads);

/* Reads the registers of a thread that we have stopped, and sees to it that its wait will go on. */
bool phi_freeze_read_registers(pid_t tid, phi_thread_registers *registers);

/* Lets them run on, and leaves `threads` empty. */
void phi_thaw(phi_frozen_threads *threads);

#endif
