/* Opens and lists another process's files in /proc. */
#ifndef PHI_SCAN_PROC_H
#define PHI_SCAN_PROC_H

#include "util/memory.h"
#include "util/process.h"

typedef PHI_VECTOR(pid_t) phi_pids;

/* "/proc/PID/" and then the formatted name; to be freed. */
#define PHI_PROC_PATH(pid, name, ...)                                                              \
    phi_format("%s/%d/" name, phi_proc_folder(), pid, ##__VA_ARGS__)

/* Opens /proc/PID/NAME for reading, or returns -1. */
int phi_proc_open(pid_t pid, const char *name);

/* Append the ids of all processes, or of one process's threads. Return 0 or -errno. */
int phi_proc_list_processes(phi_pids *pids);
int phi_proc_list_threads(pid_t pid, phi_pids *tids);

/* Reads up to `count` numbers from a line of /proc/PID/status, and leaves the rest alone. */
void phi_proc_status_numbers(pid_t pid, const char *field, int base, uint64_t *numbers,
                             size_t count);

/* The last number on a line of /proc/PID/status, such as "TracerPid"; 0 if there is no such line.
 */
uint64_t phi_proc_status(pid_t pid, const char *field);

#endif
