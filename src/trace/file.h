/* The reader's private view of a trace: where its sound chunks are, and how to load one. */
#ifndef PHI_TRACE_FILE_H
#define PHI_TRACE_FILE_H

#include "trace/contents.h"
#include "trace/format.h"

#include <pthread.h>

typedef struct {
    uint64_t offset;
    uint32_t type;
    uint64_t numbers[PHI_CHUNK_NUMBERS];
    struct {
        uint64_t offset, checksum;
        uint32_t stored_bytes, unpacked_bytes;
    } notes; /* of an EVENTS chunk: that column, which can so be read and verified alone */
} phi_chunk_entry;

typedef PHI_VECTOR(phi_chunk_entry) phi_chunk_list;

/* The INDEX chunks of one image, in the trace or in the cache. */
typedef struct {
    phi_chunk_list chunks;
    bool has_summary, is_abandoned;
    bool is_cached; /* then the next two say where, and for which state of the trace */
    int fd;
    uint64_t digest;
    unsigned misses; /* how often it was wanted, and was not there */
} phi_trace_index;

struct phi_trace_file {
    int fd;
    uint32_t version;
    uint64_t next_offset;
    uint32_t next_sequence;
    uint64_t digest;                                     /* of all chunks so far */
    PHI_VECTOR(phi_trace_index) indexes, cached_indexes; /* by process; they may be shorter */
    bool ended, damaged, is_too_large;
    PHI_VECTOR(phi_chunk_list) streams; /* by process: its EVENTS and CHECKPOINT chunks */
    PHI_VECTOR(const char *) strings;
    PHI_VECTOR(uint16_t) depths; /* by stack */
    PHI_VECTOR(void *) owned;
};

/* A chunk in memory. All zero is ready for use. */
typedef struct {
    phi_chunk_header header;
    uint64_t numbers[PHI_CHUNK_NUMBERS];
    phi_cursor stored[PHI_COLUMNS];
    uint32_t unpacked_bytes[PHI_COLUMNS];
    phi_bytes raw, unpacked[PHI_COLUMNS];
    struct ZSTD_DCtx_s *zstd;
} phi_loaded_chunk;

enum phi_load { PHI_LOAD_OK, PHI_LOAD_NONE, PHI_LOAD_CUT, PHI_LOAD_DAMAGED };

/* Reads a chunk and verifies its checksum. */
enum phi_load phi_chunk_load(phi_loaded_chunk *chunk, int fd, uint64_t offset);

/* Describes a chunk that was loaded from `offset`. */
phi_chunk_entry phi_chunk_entry_of(const phi_loaded_chunk *chunk, uint64_t offset);

void phi_trace_index_add(phi_trace_index *index, const phi_chunk_entry *entry);

/* Leaves it empty. */
void phi_trace_index_fini(phi_trace_index *index);

/* A cursor over a column, which is `bad` if the column does not unpack. */
phi_cursor phi_chunk_unpack(phi_loaded_chunk *chunk, size_t column);

void phi_chunk_unload(phi_loaded_chunk *chunk);

typedef struct {
    int fd;
    phi_chunk_entry entry;
    unsigned columns; /* a bit for each that is wanted */
} phi_unpack_request;

typedef struct {
    phi_unpack_request request;
    phi_loaded_chunk chunk;
    phi_cursor columns[PHI_COLUMNS];
    bool is_read; /* and is what its entry says; a column that does not unpack is `bad` */
} phi_unpacked;

/* Loads EVENTS chunks; the next on another thread, while the current one is decoded. All zero is
 * ready for use. */
typedef struct {
    phi_unpacked current, next;
    pthread_t thread;
    bool has_thread;
} phi_unpacker;

/* Makes that chunk the current one. */
void phi_unpacker_load(phi_unpacker *unpacker, const phi_unpack_request *request);

/* Says which will probably be loaded next. The unpacker must not move until then. */
void phi_unpacker_expect(phi_unpacker *unpacker, const phi_unpack_request *request);

void phi_unpacker_fini(phi_unpacker *unpacker);

/* A copy of a text, and room for symbols, that last as long as the trace. */
const char *phi_trace_keep(phi_trace *trace, const char *text);
phi_symbol *phi_trace_new_symbols(phi_trace *trace, uint32_t count);

/* Marks the trace as damaged at a file offset. */
void phi_trace_damaged(phi_trace *trace, uint64_t offset);

/* Marks it as holding more than `limit` of something, which ends reading as damage does. */
void phi_trace_too_large(phi_trace *trace, uint64_t limit, const char *things);

#endif
