/* The definitions that events refer to: each thing gets its number here, once, and is written
 * before the first chunk that uses it. */
#ifndef PHI_COLLECT_WRITER_TABLES_H
#define PHI_COLLECT_WRITER_TABLES_H

#include "collect/writer/symbolizer.h"
#include "symbols/drivers.h"
#include "util/strings.h"

typedef struct {
    uint32_t module;
    uint64_t offset;
} phi_code_address;

typedef struct {
    phi_output *output;
    phi_symbolizer *symbolizer;
    phi_chunk chunk; /* not yet written */

    phi_strings module_keys, build_ids, tags, notices, caveats;
    phi_map module_by_build;                    /* the latest with each of `build_ids` */
    PHI_VECTOR(phi_module_file *) module_files; /* by module */
    phi_drivers drivers;
    phi_map locations;                      /* to their number plus 1 */
    PHI_VECTOR(phi_code_address) addresses; /* by location */
    uint32_t script_module;                 /* 0 until a script has a location */
    PHI_VECTOR(phi_name_request) new_locations;
    PHI_VECTOR(phi_stack) stacks;
    phi_map stack_by_call; /* parent << 32 | location */
    size_t written_stacks;
    phi_bytes after_stacks; /* records that refer to stacks which may not be written yet */
    uint32_t thread_count;
    PHI_VECTOR(phi_process) processes;
    bool has_faults; /* some stream has written a fault */
} phi_tables;

void phi_tables_init(phi_tables *tables, phi_output *output, phi_symbolizer *symbolizer);
void phi_tables_fini(phi_tables *tables);

/* Writes what is new, and has its locations named. */
void phi_tables_flush(phi_tables *tables);

/* Modules with the same `identity` share a number, so a reloaded plugin keeps its sites. */
uint32_t phi_tables_module(phi_tables *tables, const char *identity, const char *path,
                           const char *build_id);

/* Reads a module's file, if the module is new, and writes what that changes about who is a driver.
 */
void phi_tables_find_drivers(phi_tables *tables, uint32_t module, int fd, const char *path,
                             uint32_t loaded);

uint32_t phi_tables_location(phi_tables *tables, uint32_t module, uint64_t offset);

/* A place in a script. The caller numbers these as if they were code, and the texts are copied. */
uint32_t phi_tables_script_location(phi_tables *tables, uint64_t offset, uint64_t into_function,
                                    phi_symbol symbol);

uint32_t phi_tables_stack(phi_tables *tables, uint32_t parent, uint32_t location);

/* Returns a new stack for it; see trace/resources.h. */
uint32_t phi_tables_resource(phi_tables *tables, phi_resource resource);
void phi_tables_revise(phi_tables *tables, uint64_t block, phi_revision revision);

/* A `first` of 0 makes it the first name of a new thread. */
uint32_t phi_tables_thread(phi_tables *tables, phi_thread thread);

/* Copies the strings. */
uint32_t phi_tables_process(phi_tables *tables, const phi_process *process);
void phi_tables_ending(phi_tables *tables, uint32_t process);

/* 0 once there are too many. */
uint16_t phi_tables_tag(phi_tables *tables, const char *name);

/* Records that threads may be under tags that the trace lacks. */
void phi_tables_missed_marks(phi_tables *tables);

/* Tells the user something, once: on standard error now, and in the trace. */
void phi_tables_notice(phi_tables *tables, const char *format, ...) PHI_PRINTF(2, 3);

/* Records what the recording could not do for a process, or for PHI_EVERY_PROCESS. */
void phi_tables_caveat(phi_tables *tables, uint32_t process, enum phi_caveat_kind kind,
                       const char *text);

/* A notice and a caveat with the same text. */
void phi_tables_warn(phi_tables *tables, uint32_t process, enum phi_caveat_kind kind,
                     const char *format, ...) PHI_PRINTF(4, 5);

#endif
