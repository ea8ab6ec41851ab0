/* The life of one recording, from opening its trace to the closing summary. */
#ifndef PHI_SUPERVISE_RECORDING_H
#define PHI_SUPERVISE_RECORDING_H

#include "supervise/hook_list.h"
#include "supervise/watch.h"

enum { PHI_EXIT_NOT_STARTED = 125 };

typedef struct {
    phi_record_options options;
    bool is_detached; /* the game does not descend from us */
    bool is_attached; /* it was running before */
    bool has_guards;
    bool is_from_steam;
    const char *folder; /* of a trace with the default name; NULL for the current one */
    char *path;
    phi_collector *collector;
    phi_watch *watch;
    char *const *command; /* NULL if the game is running already */
    phi_hook_list hooks;
} phi_recording_job;

/* Checks the options and opens the collector; `game` gives the trace its default name. Changes no
 * existing file. Says what is wrong if it fails. */
bool phi_recording_open(phi_recording_job *job, const char *game);

void phi_recording_begin(phi_recording_job *job, pid_t launched);

/* One step of the collector, and any pause or resume that was asked for. */
void phi_recording_step(phi_recording_job *job);

/* Ends a job that never began, or that no process has joined. */
void phi_recording_cancel(phi_recording_job *job);

/* Completes the trace, and prints the summary and the next command. Returns false if nothing was
 * recorded and an older file was left as it was. */
bool phi_recording_finish(phi_recording_job *job);

/* The same after phi_collector_wind_down. */
bool phi_recording_conclude(phi_recording_job *job);

#endif
