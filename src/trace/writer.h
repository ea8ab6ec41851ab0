/* Packs chunks, and writes them to a trace file. */
#ifndef PHI_TRACE_WRITER_H
#define PHI_TRACE_WRITER_H

#include "trace/format.h"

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
int phi_writer_init(phi_writer *writer, int fd, uint32_t version);

/* Returns PHI_WRITER_FULL, and writes nothing, if the file would grow past `file_bytes_max`. */
int phi_writer_put(phi_writer *writer, const phi_chunk *chunk, uint64_t file_bytes_max);
void phi_writer_fini(phi_writer *writer);

#endif
