/* Writes and reads the records of DEFINITIONS chunks. */
#ifndef PHI_TRACE_DEFINITIONS_H
#define PHI_TRACE_DEFINITIONS_H

#include "trace/contents.h"
#include "trace/format.h"

/* Each appends one record to the column of a DEFINITIONS chunk. Things are numbered in the order of
 * their definition, after the entries that trace.h reserves, and must be defined before use. */
void phi_define_recording(phi_bytes *out, const phi_recording *recording);
void phi_define_process(phi_bytes *out, const phi_process *process);
void phi_define_ending(phi_bytes *out, uint32_t index, const phi_process *process);
void phi_define_thread(phi_bytes *out, const phi_thread *thread);
void phi_define_module(phi_bytes *out, const char *path, const char *build_id);
void phi_define_driver(phi_bytes *out, uint32_t module, bool is_driver);
void phi_define_survey(phi_bytes *out, uint32_t module, const phi_survey *survey);
void phi_define_location(phi_bytes *out, uint32_t module, uint64_t offset);
void phi_define_stacks(phi_bytes *out, const phi_stack *stacks, size_t first_index, size_t count);
void phi_define_caveat(phi_bytes *out, const phi_recorded_caveat *caveat);
void phi_define_resource(phi_bytes *out, const phi_resource *resource);
void phi_define_revision(phi_bytes *out, uint64_t block, phi_revision revision);
void phi_define_missed_marks(phi_bytes *out);

/* PHI_DEFINE_TAG, PHI_DEFINE_NOTICE or PHI_DEFINE_STRING. */
void phi_define_text(phi_bytes *out, enum phi_definition kind, const char *text);

/* A symbol whose texts are the numbers of STRING records. */
typedef struct {
    uint32_t function, file, line;
} phi_stored_symbol;

/* Likewise. All zero is none. */
typedef struct {
    enum phi_guess_kind kind;
    bool is_library_code;
    uint32_t text, evidence;
} phi_stored_guess;

/* Names the first location that has no NAMES record yet. */
void phi_define_names(phi_bytes *out, uint64_t bytes_into_function,
                      const phi_stored_symbol *symbols, size_t count, phi_stored_guess guess);

/* Sets up the reserved entries of the tables. */
void phi_definitions_init(phi_trace *trace);

/* Adds records to the tables, up to the first unsound one. Returns whether all were sound. */
bool phi_definitions_read(phi_trace *trace, phi_cursor records);

#endif
