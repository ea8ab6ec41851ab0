/* What /proc says about another process, and small aids for starting and ending one. */
#ifndef PHI_UTIL_PROCESS_H
#define PHI_UTIL_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    char state; /* of the main thread: R, S, T, Z and so on */
    uint64_t threads;
    uint64_t minor_faults, major_faults;
    uint64_t heap_start;  /* where brk began; 0 if that is hidden from us */
    uint64_t stack_start; /* the initial stack pointer; 0 if hidden */
    uint64_t wait_status; /* of a process that has ended and was not reaped */
} phi_process_stat;

/* "/proc", unless that belongs to another PID namespace, as after `unshare --pid`. Its PIDs would
 * name other processes then, so the result is a folder that does not exist. */
const char *phi_proc_folder(void);

bool phi_process_read_stat(pid_t pid, phi_process_stat *stat);

/* Its resident bytes; 0 if it has ended. This takes no lock, and needs no permission. */
uint64_t phi_process_rss(pid_t pid);

/* False once every thread has ended, even if nobody has reaped it yet. */
bool phi_process_is_alive(pid_t pid);

/* Returns 0 if the process has the file open for writing, or else an errno. That proves that a PID
 * from the file means the same here: in another PID namespace it is some other process, or none. */
int phi_process_check_writer(pid_t pid, const char *path);

/* Reads /proc/PID/NAME as a string, cut to fit. Returns its length, or 0 if it cannot be read. */
size_t phi_process_read(pid_t pid, const char *name, char *text, size_t capacity);

/* As closefrom, which came with glibc 2.34. Safe after fork. */
void phi_close_from(int first);

/* Such as "SEGV"; NULL for a real-time signal. */
const char *phi_signal_name(int number);

#endif
