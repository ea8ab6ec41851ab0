/* Codes the events of one process image into chunks. Times must not decrease. */
#ifndef PHI_TRACE_ENCODER_H
#define PHI_TRACE_ENCODER_H

#include "trace/model.h"

typedef struct {
    phi_chunk chunk; /* its numbers are kept up to date */
    uint64_t time_us;
    uint64_t note_time_us, note_allocations; /* at the chunk's last note */
    uint32_t thread;
    size_t op_limit; /* below this many ops, the columns of single bytes have room for a call */
    phi_models *models;
} phi_encoder;

/* When, on which thread and for how long. */
typedef struct {
    uint64_t time_us, duration_ns;
    uint32_t thread;
} phi_timing;

void phi_encoder_init(phi_encoder *encoder, uint32_t process, uint64_t start_us);
void phi_encoder_fini(phi_encoder *encoder);

/* For any event that encoder_calls.h is not for. */
void phi_encode_note(phi_encoder *encoder, const phi_event *event);

static inline bool phi_encoder_is_empty(const phi_encoder *encoder)
{
    return encoder->chunk.columns[PHI_COLUMN_OP].count == 0;
}

/* Ask at least once in 4096 events, to stay within the format's limits. */
static inline bool phi_encoder_is_full(const phi_encoder *encoder)
{
    return encoder->chunk.columns[PHI_COLUMN_OP].count >= PHI_COLUMN_BYTES_FULL ||
           encoder->chunk.columns[PHI_COLUMN_NOTE].count >= PHI_COLUMN_BYTES_FULL;
}

/* Completes the chunk, whose stacks use only locations below `locations`. */
void phi_encoder_close_chunk(phi_encoder *encoder, size_t locations);

/* Starts the next, once the columns have been emptied. */
void phi_encoder_open_chunk(phi_encoder *encoder);

/* Forgets all expectations, so that a reader can start at the next chunk. Call it on an empty
 * encoder, with a number for the checkpoint that is not 0 and was not used before. */
void phi_encoder_reset(phi_encoder *encoder, uint64_t reset);

/* Adds a block to a CHECKPOINT chunk. */
void phi_encode_live_block(phi_chunk *checkpoint, const phi_block *block);

#endif
