/* Turns return addresses into function names and lines. It does so on a thread of its own, since
 * reading debug information can take seconds. */
#ifndef PHI_COLLECT_WRITER_SYMBOLIZER_H
#define PHI_COLLECT_WRITER_SYMBOLIZER_H

#include "collect/writer/output.h"
#include "symbols/unwind_table.h"

typedef struct phi_symbolizer phi_symbolizer;

/* The file of a module. It belongs to the symbolizer, and lasts as long. */
typedef struct phi_module_file phi_module_file;

typedef struct {
    phi_module_file *file; /* NULL for code in no module */
    uint64_t offset;

    /* A script's location comes with its names, which the symbolizer frees. */
    struct {
        char *function, *file;
        uint32_t line, into_function;
    } script;
} phi_name_request;

phi_symbolizer *phi_symbolizer_start(phi_output *output, const char *const *folders,
                                     size_t folder_count);

phi_module_file *phi_symbolizer_add_file(phi_symbolizer *symbolizer, uint32_t module,
                                         const char *path, const char *build_id);

/* A driver's code gets no guesses: it is not the game's to change, and can take seconds to read. */
void phi_symbolizer_set_driver(phi_module_file *file, bool is_driver);

/* Hands over a descriptor to read the module from, in place of any earlier one, or -1 if there is
 * none. `root` is where the game found it. */
void phi_symbolizer_offer(phi_symbolizer *symbolizer, phi_module_file *file, int fd,
                          phi_root *root);

/* Queues locations, in the order of their definition, which must be in the output already. */
void phi_symbolizer_request(phi_symbolizer *symbolizer, const phi_name_request *requests,
                            size_t count);

/* Reads it on first use, on the calling thread. It lasts until the file is withdrawn. */
const phi_unwind_table *phi_symbolizer_unwind_table(phi_symbolizer *symbolizer,
                                                    phi_module_file *file);

/* The file may be overwritten from now on. If names are still to be read from it, it is copied
 * before this returns. It is closed once they have been read. */
void phi_symbolizer_withdraw(phi_symbolizer *symbolizer, phi_module_file *file);

/* Names what is left, and releases everything. */
void phi_symbolizer_finish(phi_symbolizer *symbolizer);

#endif
