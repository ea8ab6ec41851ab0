#include "collect/writer/stream.h"

/* A checkpoint takes about 8 bytes a block, so this keeps them under 0.25 bytes an event. */
enum { EVENTS_PER_LISTED_BLOCK = 32 };

void phi_stream_init(phi_stream *stream, phi_tables *tables, phi_stream_limits limits,
                     uint32_t process, uint64_t start_us)
{
    *stream = (phi_stream){.tables = tables,
                           .limits = limits,
                           .start_us = start_us,
                           .next_slice_us = start_us + (limits.slice_ns + 999) / 1000,
                           .checkpoint = {.type = PHI_CHUNK_CHECKPOINT, .process = process}};
    phi_encoder_init(&stream->encoder, process, start_us);
    phi_blocks_init(&stream->blocks);
    phi_indexer_init(&stream->indexer, process, limits.stretch_events);
}

void phi_stream_flush(phi_stream *stream)
{
    if (phi_encoder_is_empty(&stream->encoder))
        return;
    phi_tables_flush(stream->tables);
    phi_encoder_close_chunk(&stream->encoder, stream->tables->locations.count);

    /* In this order, whatever a killed collector has written has a whole index. */
    const uint64_t *numbers = stream->encoder.chunk.numbers;
    phi_chunk part;
    if (phi_indexer_end_chunk(&stream->indexer, numbers, &part))
        phi_output_put(stream->tables->output, &part);
    phi_output_put(stream->tables->output, &stream->encoder.chunk);
    if (phi_indexer_is_due(&stream->indexer, numbers)) {
        phi_indexer_end_stretch(&stream->indexer, numbers, stream->encoder.models, &part);
        phi_output_put(stream->tables->output, &part);
    }
    phi_encoder_open_chunk(&stream->encoder);
}

void phi_stream_fini(phi_stream *stream)
{
    phi_stream_flush(stream);
    phi_encoder_fini(&stream->encoder);
    phi_indexer_fini(&stream->indexer);
    phi_chunk_fini(&stream->checkpoint);
    phi_blocks_fini(&stream->blocks);
    phi_guard_history_close(stream->history);
    free(stream->resizing.items);
}

static void encode_note(phi_stream *stream, const phi_event *event)
{
    const uint64_t *numbers = stream->encoder.chunk.numbers;
    phi_encode_note(&stream->encoder, event);
    if (stream->limits.stretch_events && phi_ends_totals(event))
        phi_indexer_end_totals(&stream->indexer);
    if (stream->history && event->kind == PHI_EVENT_FRAME)
        phi_guard_history_end_frame(stream->history, event->time_ns / 1000,
                                    numbers[PHI_EVENTS_ALLOCATIONS], numbers + PHI_EVENTS_FRAMES);
}

/* Writes the end of a time slice, so that a reader who skips the calls still knows each block's. */
static void advance(phi_stream *stream, uint64_t time_us)
{
    if (time_us < stream->next_slice_us)
        return;
    uint64_t slice_ns = stream->limits.slice_ns;
    uint64_t ended = 1000 * (time_us - stream->start_us) / slice_ns;
    stream->next_slice_us = stream->start_us + ((ended + 1) * slice_ns + 999) / 1000;
    encode_note(stream, &(phi_event){.kind = PHI_EVENT_FRAME,
                                     .time_ns = 1000 * time_us,
                                     .as.frame.source = PHI_FRAMES_TIME});
}

void phi_stream_note(phi_stream *stream, const phi_event *event)
{
    advance(stream, event->time_ns / 1000);
    encode_note(stream, event);
    stream->marks += event->kind == PHI_EVENT_MARK;
    stream->tables->has_faults |= phi_is_fault(event);
}

static void list_if_due(phi_stream *stream, const phi_block *block)
{
    if (block->id <= stream->listed_id &&
        phi_blocks_shard_index(block->address) >= stream->listed_shards)
        phi_encode_live_block(&stream->checkpoint, block);
}

bool phi_stream_take(phi_stream *stream, uint64_t address, phi_block *block)
{
    if (!phi_blocks_take(&stream->blocks, address, block))
        return false;
    list_if_due(stream, block);
    return true;
}

static void put_free(phi_stream *stream, const phi_timing *timing, const phi_block *block,
                     unsigned call, uint32_t stack)
{
    PHI_ASSERT(stream->live_bytes >= block->size);
    phi_stream_calls calls = phi_stream_begin(stream, timing->thread, 1);
    phi_stream_put_free(&calls, timing->time_us, timing->duration_ns, block, call, stack);
    phi_stream_end(stream, &calls);
}

void phi_stream_free(phi_stream *stream, const phi_timing *timing, const phi_block *block,
                     enum phi_call call, uint32_t stack)
{
    advance(stream, timing->time_us);
    put_free(stream, timing, block, call, stack);
    if (stream->limits.stretch_events && !timing->duration_ns)
        phi_indexer_note_untimed(&stream->indexer, timing->thread, call, block);
}

phi_block_entry *phi_stream_place(phi_stream *stream, const phi_timing *timing, uint64_t address)
{
    advance(stream, timing->time_us);
    phi_block_entry *entry = phi_blocks_put(&stream->blocks, address);

    /* If the address is in use again, its block was released by a path that we do not see. */
    if (entry->id_and_style) {
        phi_block block;
        phi_block_load(&block, entry);
        list_if_due(stream, &block);
        phi_stream_free(stream, &(phi_timing){timing->time_us, 0, timing->thread}, &block,
                        PHI_CALL_FREE, 0);
        stream->unseen_frees++;
    }
    return entry;
}

void phi_stream_replaced(phi_stream *stream, const phi_timing *timing, const phi_block *old)
{
    put_free(stream, &(phi_timing){timing->time_us, 0, timing->thread}, old, PHI_REPLACED, 0);
}

void phi_stream_alloc(phi_stream *stream, const phi_timing *timing, phi_block_entry *entry,
                      phi_block *block)
{
    phi_stream_calls calls = phi_stream_begin(stream, timing->thread, 1);
    phi_stream_put_alloc(&calls, timing->time_us, timing->duration_ns, entry, block);
    phi_stream_end(stream, &calls);
}

static void begin_checkpoint(phi_stream *stream)
{
    const uint64_t *numbers = stream->encoder.chunk.numbers;
    phi_stream_flush(stream);
    stream->events_at_checkpoint = numbers[PHI_EVENTS_COUNT];
    stream->listed_id = numbers[PHI_EVENTS_ALLOCATIONS];
    stream->listed_shards = 0;
    stream->checkpoint.numbers[PHI_CHECKPOINT_IS_LAST] = false;
    phi_encoder_reset(&stream->encoder, ++stream->checkpoint.numbers[PHI_CHECKPOINT_RESET]);
    for (size_t i = 0; i < stream->resizing.count; i++)
        phi_encode_live_block(&stream->checkpoint, &stream->resizing.items[i]);
}

static void put_checkpoint(phi_stream *stream)
{
    /* A reader looks for the parts after the chunk that has the reset. */
    if (stream->encoder.chunk.numbers[PHI_EVENTS_RESET])
        phi_stream_flush(stream);
    phi_output_put(stream->tables->output, &stream->checkpoint);
}

static void put_checkpoint_if_full(phi_stream *stream)
{
    if (stream->checkpoint.columns[0].count >= PHI_COLUMN_BYTES_FULL)
        put_checkpoint(stream);
}

static void continue_checkpoint(phi_stream *stream)
{
    /* Listing outruns compressing, and the whole heap would pile up in the queue. */
    put_checkpoint_if_full(stream);
    if (phi_output_is_busy(stream->tables->output))
        return;
    size_t shard = stream->listed_shards++;
    phi_block block;
    for (uint32_t cursor = 0; phi_blocks_next_in(&stream->blocks, shard, &cursor, &block);) {
        if (block.id <= stream->listed_id)
            phi_encode_live_block(&stream->checkpoint, &block);
        put_checkpoint_if_full(stream);
    }
    if (stream->listed_shards == PHI_BLOCK_SHARDS) {
        stream->checkpoint.numbers[PHI_CHECKPOINT_IS_LAST] = true;
        stream->listed_id = 0;
        put_checkpoint(stream);
    }
}

void phi_stream_maintain(phi_stream *stream)
{
    const phi_chunk *chunk = &stream->encoder.chunk;
    uint64_t since = chunk->numbers[PHI_EVENTS_COUNT] - stream->events_at_checkpoint;
    phi_blocks_maintain(&stream->blocks);
    if (stream->listed_id) {
        /* The chunk with the reset must be written first, and for that it needs an event. */
        if (since)
            continue_checkpoint(stream);
    } else if (since >= stream->limits.checkpoint_events &&
               chunk->numbers[PHI_EVENTS_ALLOCATIONS] &&
               since / EVENTS_PER_LISTED_BLOCK >= stream->blocks.count) {
        begin_checkpoint(stream);
    }
    if (phi_encoder_is_full(&stream->encoder) ||
        phi_indexer_is_due(&stream->indexer, chunk->numbers) ||
        chunk->columns[PHI_COLUMN_OP].count >= stream->limits.chunk_events)
        phi_stream_flush(stream);
}

/* A block that is being resized keeps its ring in the unused `frame` field. Meanwhile another
 * thread may get the same address and resize that too. */
void phi_stream_begin_resize(phi_stream *stream, uint64_t address, uint32_t ring)
{
    phi_block block;
    if (phi_stream_take(stream, address, &block)) {
        block.frame = ring;
        *PHI_PUSH(&stream->resizing) = block;
    }
}

bool phi_stream_end_resize(phi_stream *stream, uint64_t address, uint32_t ring, phi_block *block)
{
    for (size_t i = stream->resizing.count; i-- > 0;) {
        *block = stream->resizing.items[i];
        if (block->address == address && block->frame == ring) {
            stream->resizing.items[i] = stream->resizing.items[--stream->resizing.count];
            return true;
        }
    }
    return false;
}

void phi_stream_put_back(phi_stream *stream, const phi_block *block)
{
    phi_block_store(phi_blocks_put(&stream->blocks, block->address), block);

    /* The checkpoint has listed it, and would list it twice, so it is abandoned. */
    if (block->id <= stream->listed_id) {
        stream->listed_id = 0;
        phi_chunk_fini(&stream->checkpoint);
    }
}
