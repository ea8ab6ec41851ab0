/* The layout of a trace file; docs/trace-format.md explains it. No number here ever changes. */
#ifndef PHI_TRACE_FORMAT_H
#define PHI_TRACE_FORMAT_H

#include "trace/bytes.h"
#include "trace/event.h"

#define PHI_TRACE_MAGIC "\x89PHT\r\n\x1a\n"

/* Only a sampled trace has the newest format, so that older releases still read the others. */
enum { PHI_FORMAT_EXACT = 2, PHI_FORMAT_SAMPLED = 3, PHI_FORMAT_VERSION = PHI_FORMAT_SAMPLED };

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t inverted_version; /* tells a newer file from a damaged one */
} phi_file_header;

enum phi_chunk_type {
    PHI_CHUNK_DEFINITIONS = 1,
    PHI_CHUNK_EVENTS = 2,
    PHI_CHUNK_CHECKPOINT = 3,
    PHI_CHUNK_END = 4,
    PHI_CHUNK_INDEX = 5,
};

typedef struct {
    uint64_t checksum; /* XXH3 of all that follows, to the end of the payload */
    uint32_t sequence; /* counts chunks from 0, so that a missing one is noticed */
    uint32_t type;
    uint32_t process;
    uint32_t payload_bytes;
} phi_chunk_header;

/* The numbers that open an EVENTS chunk. Counts are the image's totals at the chunk's end. */
enum {
    PHI_EVENTS_FIRST_US,
    PHI_EVENTS_LAST_US,
    PHI_EVENTS_COUNT,
    PHI_EVENTS_ALLOCATIONS,
    PHI_EVENTS_LOCATIONS, /* its stacks use only locations below this */
    PHI_EVENTS_RESET,     /* the coder starts afresh here */
    PHI_EVENTS_FRAMES,    /* one for each frame source */
    PHI_EVENTS_FAULTS = PHI_EVENTS_FRAMES + PHI_FRAME_SOURCES,
    PHI_CHUNK_NUMBERS
};

/* The numbers that open a CHECKPOINT chunk, which lists some of the blocks live at a reset. */
enum { PHI_CHECKPOINT_RESET, PHI_CHECKPOINT_IS_LAST };

enum {
    PHI_END_COMPLETE,
    PHI_END_LOST_EVENTS,
    PHI_END_STACKS_COMPARED,
    PHI_END_STACKS_DIFFERING,
    PHI_END_UNGUARDED_FREES
};

/* The numbers that open an INDEX chunk. */
enum {
    PHI_INDEX_PART,
    PHI_INDEX_EVENTS, /* the image's total at the end of the chunk or stretch that it is about */
    PHI_INDEX_FIRST_EVENTS, /* and at the start of the stretch */
    PHI_INDEX_DIGEST,       /* in a seal: of the trace */
};

enum phi_index_part {
    PHI_PART_OLD_BLOCKS = 0, /* those of earlier stretches that the next EVENTS chunk frees */
    PHI_PART_SUMMARY = 1,    /* of the stretch that has just ended */
    PHI_PART_ABANDONED = 2,  /* the index grew too large, and stops here */
    PHI_PART_SEAL = 3,       /* ends a file in the cache */
};

/* The columns of an INDEX chunk. Old blocks have the first four, and a summary all but the first.
 */
enum {
    PHI_INDEX_ID,
    PHI_INDEX_STACK,
    PHI_INDEX_OWNER,
    PHI_INDEX_SIZE,
    PHI_INDEX_COUNT,
    PHI_INDEX_REST,
    PHI_INDEX_FLOW,
    PHI_INDEX_TIME,
    PHI_INDEX_MODEL,
    PHI_INDEX_UNTIMED,
};

/* The columns of an EVENTS chunk. Chunks that are neither of these have one column. */
enum {
    PHI_COLUMN_OP,
    PHI_COLUMN_TIMING,
    PHI_COLUMN_TIME,
    PHI_COLUMN_STACK,
    PHI_COLUMN_SIZE,
    PHI_COLUMN_BLOCK,
    PHI_COLUMN_PLACE,
    PHI_COLUMN_ADDRESS,
    PHI_COLUMN_RARE,
    PHI_COLUMN_NOTE,
    PHI_COLUMNS
};

enum {
    PHI_COLUMN_BYTES_MAX = 1 << 24,
    PHI_PAYLOAD_BYTES_MAX = 1 << 26,
    PHI_COLUMN_BYTES_FULL = 1 << 20, /* where a writer closes the chunk */
    PHI_TABLE_RATIO_MAX = 256,       /* tables may not unpack to more, which bounds memory */
};

/* Times beyond 8 years are refused, so that no sum of them overflows. */
#define PHI_TIME_US_MAX ((uint64_t)1 << 48)

/* No block or call can be larger or longer, and below this no total overflows in practice. */
#define PHI_QUANTITY_MAX ((uint64_t)1 << 56)

enum phi_definition {
    PHI_DEFINE_RECORDING = 1,
    PHI_DEFINE_PROCESS = 2,
    PHI_DEFINE_ENDING = 3,
    PHI_DEFINE_THREAD = 4,
    PHI_DEFINE_MODULE = 5,
    PHI_DEFINE_LOCATION = 6,
    PHI_DEFINE_STACKS = 7,
    PHI_DEFINE_TAG = 8,
    PHI_DEFINE_NOTICE = 9,
    PHI_DEFINE_STRING = 10,
    PHI_DEFINE_NAMES = 11,
    PHI_DEFINE_CAVEAT = 12,
    PHI_DEFINE_DRIVER = 13,
    PHI_DEFINE_SURVEY = 14,
    PHI_DEFINE_RESOURCE = 15,
    PHI_DEFINE_REVISION = 16,
    PHI_DEFINE_MISSED_MARKS = 17,
};

/* A chunk before it is packed. */
typedef struct {
    uint32_t type, process;
    uint64_t numbers[PHI_CHUNK_NUMBERS];
    phi_bytes columns[PHI_COLUMNS];
} phi_chunk;

/* Frees the columns, and leaves them empty. */
static inline void phi_chunk_fini(phi_chunk *chunk)
{
    for (size_t i = 0; i < PHI_COLUMNS; i++) {
        free(chunk->columns[i].items);
        chunk->columns[i] = (phi_bytes){0};
    }
}

/* A HEAP note holds a run of calls. Each starts with its enum phi_heap_call and these flags, and
 * its block's step. Then come the values that the flags name, and for a realloc the old block. */
enum {
    PHI_RUN_CALL_MASK = 0x0f,
    PHI_RUN_STACK = 0x10,
    PHI_RUN_SIZE = 0x20,
    PHI_RUN_PLACE = 0x40, /* the heap and the pool; else they are the previous call's, or 0 */
};

#endif
