/* Writes a trace: the records of DEFINITIONS chunks, and chunks of any kind to the file. */
#ifndef PHI_TRACE_WRITER_H
#define PHI_TRACE_WRITER_H

#include "trace/format.h"
#include "trace/trace.h"

typedef struct {
    int fd;
    uint32_t sequence;
    uint64_t file_bytes;
    phi_bytes packed;
    unsigned large_columns[PHI_COLUMNS];
    bool is_noise[PHI_COLUMNS];
    struct ZSTD_CCtx_s *zstd;
} phi_writer;

enum { PHI_WRITER_FULL = 1 };

/* These return 0 or -errno. The caller keeps `fd`. */
int phi_writer_init(phi_writer *writer, int fd);

/* Returns PHI_WRITER_FULL, and writes nothing, if the file would grow past `file_bytes_max`. */
int phi_writer_put(phi_writer *writer, const phi_chunk *chunk, uint64_t file_bytes_max);
void phi_writer_fini(phi_writer *writer);

void phi_chunk_fini(phi_chunk *chunk);

/* Each appends one record to the column of a DEFINITIONS chunk. Things are numbered in the order of
 * their definition, after the entries that trace.h reserves, and must be defined before use. */
void phi_define_recording(phi_bytes *out, const phi_recording *recording);
void phi_define_process(phi_bytes *out, const phi_process *process);
void phi_define_ending(phi_bytes *out, uint32_t index, const phi_process *process);
void phi_define_thread(phi_bytes *out, const phi_thread *thread);
void phi_define_module(phi_bytes *out, const char *path, const char *build_id);
void phi_define_location(phi_bytes *out, uint32_t module, uint64_t offset);
void phi_define_stacks(phi_bytes *out, const phi_stack *stacks, size_t first_index, size_t count);

/* PHI_DEFINE_TAG, PHI_DEFINE_NOTICE or PHI_DEFINE_STRING. */
void phi_define_text(phi_bytes *out, enum phi_definition kind, const char *text);

/* A symbol whose texts are the numbers of STRING records. */
typedef struct {
    uint32_t function, file, line;
} phi_stored_symbol;

/* Names the first location that has no NAMES record yet. */
void phi_define_names(phi_bytes *out, uint64_t bytes_into_function,
                      const phi_stored_symbol *symbols, size_t count);

#endif
