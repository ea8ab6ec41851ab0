/* The events of one image on their way into the trace: frees are paired with their blocks, and
 * chunks and checkpoints are closed. */
#ifndef PHI_COLLECT_WRITER_STREAM_H
#define PHI_COLLECT_WRITER_STREAM_H

#include "collect/writer/blocks.h"
#include "collect/writer/guard_history.h"
#include "collect/writer/tables.h"
#include "trace/encoder.h"
#include "trace/indexer.h"

typedef struct {
    uint64_t slice_ns;
    size_t chunk_events;        /* the most in one chunk */
    uint64_t checkpoint_events; /* the fewest between two checkpoints */
    uint64_t stretch_events;    /* 0 for no index */
} phi_stream_limits;

typedef struct {
    phi_encoder encoder;
    uint64_t live_bytes, peak_bytes;
    uint64_t next_slice_us;

    /* A checkpoint lists the blocks up to `listed_id`, a shard at a time, so that the rings do not
     * wait for it. A block that is freed before its shard's turn is listed at the free. */
    uint64_t listed_id; /* 0 unless one is being written */
    size_t listed_shards;
    phi_chunk checkpoint;
    uint64_t events_at_checkpoint;

    PHI_VECTOR(phi_block) resizing; /* taken out of the table for a realloc that has not returned */
    uint64_t unseen_frees, marks;
    uint64_t start_us;
    phi_stream_limits limits;
    phi_tables *tables;
    phi_guard_history *history; /* NULL without guards */
    phi_indexer indexer;
    phi_blocks blocks;
} phi_stream;

void phi_stream_init(phi_stream *stream, phi_tables *tables, phi_stream_limits limits,
                     uint32_t process, uint64_t start_us);

/* Writes what is left. */
void phi_stream_fini(phi_stream *stream);

/* Writes all events so far. */
void phi_stream_flush(phi_stream *stream);

/* Closes full chunks and moves a checkpoint on; call it at least once in 4096 events. */
void phi_stream_maintain(phi_stream *stream);

void phi_stream_note(phi_stream *stream, const phi_event *event);

/* Takes a block out of the table; it is live until it is given to phi_stream_free or _alloc. */
bool phi_stream_take(phi_stream *stream, uint64_t address, phi_block *block);

void phi_stream_free(phi_stream *stream, const phi_timing *timing, const phi_block *block,
                     enum phi_call call, uint32_t stack);

/* Makes room for a block at an address. Follow it directly with phi_stream_alloc, or for a realloc
 * with phi_stream_replaced and then phi_stream_alloc. */
phi_block_entry *phi_stream_place(phi_stream *stream, const phi_timing *timing, uint64_t address);
void phi_stream_replaced(phi_stream *stream, const phi_timing *timing, const phi_block *old);
void phi_stream_alloc(phi_stream *stream, const phi_timing *timing, phi_block_entry *entry,
                      phi_block *block);

/* The two halves of a realloc. The second returns false if the block was unknown. */
void phi_stream_begin_resize(phi_stream *stream, uint64_t address, uint32_t ring);
bool phi_stream_end_resize(phi_stream *stream, uint64_t address, uint32_t ring, phi_block *block);

/* Undoes phi_stream_begin_resize, after a realloc that failed. */
void phi_stream_put_back(phi_stream *stream, const phi_block *block);

/* The fast form of the above, for a series of calls of one thread within one time slice. Until
 * phi_stream_end, only the table of blocks may be used beside it. */
typedef struct {
    phi_call_encoder encoder;
    phi_indexer *indexer; /* NULL without an index */
    int64_t gained_bytes, rise_bytes;
    uint64_t allocated_bytes, spent_ns;
} phi_stream_calls;

/* For at most so many events; a realloc is two. */
PHI_INLINE phi_stream_calls phi_stream_begin(phi_stream *stream, uint32_t thread, size_t events)
{
    return (phi_stream_calls){phi_encoder_begin(&stream->encoder, thread, events),
                              .indexer = stream->limits.stretch_events ? &stream->indexer : NULL};
}

PHI_INLINE void phi_stream_put_alloc(phi_stream_calls *calls, uint64_t time_us, uint64_t ns,
                                     phi_block_entry *entry, phi_block *block)
{
    calls->spent_ns += phi_encode_timing(&calls->encoder, time_us, ns);
    phi_encode_alloc(&calls->encoder, block);
    phi_block_store(entry, block);
    if (PHI_LIKELY(calls->indexer))
        phi_indexer_sum_alloc(calls->indexer, block);
    calls->allocated_bytes += block->size;
    calls->gained_bytes += (int64_t)block->size;
    calls->rise_bytes = PHI_MAX(calls->rise_bytes, calls->gained_bytes);
}

/* `call` may be PHI_REPLACED. */
PHI_INLINE void phi_stream_put_free(phi_stream_calls *calls, uint64_t time_us, uint64_t ns,
                                    const phi_block *block, unsigned call, uint32_t stack)
{
    calls->spent_ns += phi_encode_timing(&calls->encoder, time_us, ns);
    phi_encode_free(&calls->encoder, block, call, stack);
    if (PHI_LIKELY(calls->indexer))
        phi_indexer_sum_free(calls->indexer, block, calls->encoder.last_id);
    calls->gained_bytes -= (int64_t)block->size;
}

PHI_INLINE void phi_stream_end(phi_stream *stream, const phi_stream_calls *calls)
{
    uint64_t allocations =
        calls->encoder.last_id - stream->encoder.chunk.numbers[PHI_EVENTS_ALLOCATIONS];
    uint64_t frees = phi_encoder_end(&calls->encoder) - allocations;
    stream->peak_bytes =
        PHI_MAX(stream->peak_bytes, stream->live_bytes + (uint64_t)calls->rise_bytes);
    stream->live_bytes += (uint64_t)calls->gained_bytes;
    if (PHI_UNLIKELY(!calls->indexer))
        return;
    phi_indexer_add_totals(
        calls->indexer, (phi_index_amount){calls->allocated_bytes, allocations},
        (phi_index_amount){calls->allocated_bytes - (uint64_t)calls->gained_bytes, frees},
        calls->rise_bytes);
    phi_indexer_spend(calls->indexer, calls->encoder.thread, calls->spent_ns);
}

#endif
