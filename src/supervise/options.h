/* The options of a recording, from the command line or from PANOHEAP_* variables. */
#ifndef PHI_SUPERVISE_OPTIONS_H
#define PHI_SUPERVISE_OPTIONS_H

#include "collect/collector.h"
#include "util/options.h"

typedef struct {
    const char *mode, *quarantine, *sweep, *width;
    const char *site, *size, *sample, *side, *align;
    bool aborts;
} phi_guard_options;

/* As the user typed them. */
typedef struct {
    const char *output, *frames, *config, *unwinder, *clock, *max_size, *checkpoint_events;
    const char *account, *heaps, *sample, *sample_seed;
    bool free_stacks, times_all, own_malloc, report, paused, quiet, scan;
    phi_words symbol_folders, scan_at, marks;
    phi_guard_options guard;

    phi_option list[48];            /* for phi_options_parse; it points to the fields above */
    PHI_VECTOR(char *) scan_points; /* `scan_at`, split at commas */
} phi_record_options;

/* Fills `list`, and gives each option the value of its variable. Says what is wrong if it fails. */
bool phi_record_options_init(phi_record_options *typed);

/* Checks the options and fills in `desc`, except for the path. It points into `typed`. */
int phi_record_options_parse(phi_record_options *typed, phi_collector_desc *desc, phi_error *error);

/* Refuses those that cannot work in a game that is running already. */
int phi_record_options_check_late(const phi_record_options *typed, phi_error *error);

void phi_record_options_fini(phi_record_options *typed);

/* Whether --heaps lists this word. Without the option, it lists `auto`. */
bool phi_record_options_has_heap(const phi_record_options *typed, const char *word);

#endif
