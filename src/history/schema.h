/* The tables of one run, as docs/history.md describes them. Texts are valid UTF-8.
 *
 * A column may be added. Any other change, also to how a site's ID is found, needs a new version.
 */
#ifndef PHI_HISTORY_SCHEMA_H
#define PHI_HISTORY_SCHEMA_H

#include "util/strings.h"

enum { PHI_SCHEMA_VERSION = 1 };

typedef struct {
    const char *key, *value;
} phi_label_pair;

typedef PHI_VECTOR(phi_label_pair) phi_label_pairs;

/* NULL if there is no such key. */
const char *phi_label_pairs_find(const phi_label_pairs *pairs, const char *key);

typedef struct {
    uint64_t peak_bytes, error_bytes, live_bytes, allocations, allocated_bytes;
} phi_stored_figures;

/* Of the figures other than the peak. */
typedef struct {
    uint64_t live_error_bytes, allocated_error_bytes, allocations_error;
} phi_stored_errors;

typedef struct {
    uint64_t schema_version;
    const char *heap;
    uint64_t recorded_unix_us, exported_unix_us;
    const char *program, *command, *build_id, *selection, *frame_source, *panoheap_version;
    uint64_t frames, duration_ns, peak_frame, sample_bytes;
    phi_stored_figures figures;
    phi_stored_errors errors;
    bool is_whole;
} phi_stored_run;

typedef struct {
    const char *system, *series, *origin, *party;
    uint64_t peak_frame;
    phi_stored_figures figures;
    phi_stored_errors errors;
} phi_stored_system;

typedef struct {
    const char *site, *owner; /* NULL for the sum of a system's small sites */
    const char *system, *series;
    uint64_t total_peak_bytes;
    phi_stored_figures figures;
} phi_stored_site;

typedef struct {
    const char *site;
    uint64_t depth;
    const char *function, *guess, *file, *module;
    uint64_t line, module_offset;
    bool is_wrapper, is_shown;
} phi_stored_call;

typedef struct {
    uint64_t frame, start_ns, duration_ns, allocations, frees, allocated_bytes, live_bytes,
        peak_bytes, allocator_ns, rss_bytes;
} phi_stored_frame;

typedef struct {
    char id[33];
    phi_stored_run run;
    phi_label_pairs labels, caveats; /* no key stands twice */
    PHI_VECTOR(phi_stored_system) systems;
    PHI_VECTOR(phi_stored_site) sites;
    PHI_VECTOR(phi_stored_call) stacks;
    PHI_VECTOR(phi_stored_frame) frames;
    phi_strings texts; /* may hold what the rows point to */
} phi_run_tables;

void phi_run_tables_fini(phi_run_tables *tables);

enum phi_column_type { PHI_COLUMN_NUMBER, PHI_COLUMN_TEXT, PHI_COLUMN_FLAG };

typedef struct {
    const char *name; /* NULL ends a table's columns */
    enum phi_column_type type;
    size_t offset; /* in a row */
} phi_stored_column;

typedef struct {
    const char *name;
    const phi_stored_column *columns; /* without `run`, and the two maps of the table `runs` */
    const void *rows;
    size_t row_count, row_bytes;
} phi_stored_table;

enum { PHI_STORED_TABLES = 5 };

/* `runs` is the last. */
phi_stored_table phi_run_table(const phi_run_tables *tables, size_t index);

#endif
