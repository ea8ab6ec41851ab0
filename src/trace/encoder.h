/* Codes the events of one process image into chunks. Times must not decrease. */
#ifndef PHI_TRACE_ENCODER_H
#define PHI_TRACE_ENCODER_H

#include "trace/model.h"

typedef struct {
    phi_chunk chunk; /* its numbers are kept up to date */
    uint64_t time_us;
    uint64_t note_time_us, note_allocations; /* at the chunk's last note */
    uint32_t thread;
    size_t op_limit; /* the columns of single bytes have room for this many ops */
    phi_models *models;
    uint32_t durations[PHI_DURATION_ESCAPE]; /* by code */
    uint8_t codes[256];                      /* of the shortest durations */

    /* The latest HEAP note, which takes more calls while nothing follows it. */
    struct {
        size_t count_at, end, ops; /* positions in the columns; `end` is 0 in a new chunk */
        uint32_t thread, tag;
        uint64_t heap, pool;
    } run;
} phi_encoder;

/* When, on which thread and for how long. */
typedef struct {
    uint64_t time_us, duration_ns;
    uint32_t thread;
} phi_timing;

void phi_encoder_init(phi_encoder *encoder, uint32_t process, uint64_t start_us);
void phi_encoder_fini(phi_encoder *encoder);

/* For any event but ALLOC and FREE. A HEAP event may get the time of one up to 16 us earlier. */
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

/* Forgets all predictions, so that a reader can start at the next chunk. Call it on an empty
 * encoder, with a number for the checkpoint that is not 0 and was not used before. */
void phi_encoder_reset(phi_encoder *encoder, uint64_t reset);

/* Adds a block to a CHECKPOINT chunk. */
void phi_encode_live_block(phi_chunk *checkpoint, const phi_block *block);

/* The rest runs for every allocation and free, and so is inlined. */

/* Codes calls of one thread. Until phi_encoder_end, it holds the encoder's busiest fields, so that
 * they can stay in registers, and nothing else may use the encoder. */
typedef struct {
    phi_encoder *encoder;
    phi_models *models;
    phi_model *model;
    uint8_t *op, *timing, *place;
    uint64_t time_us, last_id;
    uint32_t thread;
    size_t rare_bytes; /* at the start */
} phi_call_encoder;

void phi_encoder_make_room(phi_encoder *encoder, size_t ops);

/* Codes any address, and returns its place. */
unsigned phi_encode_address(phi_encoder *encoder, phi_model *model, uint64_t address,
                            uint64_t size);

PHI_INLINE void phi_encode_number(phi_encoder *encoder, size_t column, uint64_t value)
{
    phi_put_number(&encoder->chunk.columns[column], value);
}

/* For at most so many events; a realloc is two. */
PHI_INLINE phi_call_encoder phi_encoder_begin(phi_encoder *encoder, uint32_t thread, size_t events)
{
    phi_bytes *columns = encoder->chunk.columns;
    if (PHI_UNLIKELY(columns[PHI_COLUMN_OP].count + events >= encoder->op_limit))
        phi_encoder_make_room(encoder, events + 1);
    phi_call_encoder calls = {encoder,
                              encoder->models,
                              phi_models_of(encoder->models, thread),
                              columns[PHI_COLUMN_OP].items + columns[PHI_COLUMN_OP].count,
                              columns[PHI_COLUMN_TIMING].items + columns[PHI_COLUMN_TIMING].count,
                              columns[PHI_COLUMN_PLACE].items + columns[PHI_COLUMN_PLACE].count,
                              encoder->time_us,
                              encoder->chunk.numbers[PHI_EVENTS_ALLOCATIONS],
                              thread,
                              columns[PHI_COLUMN_RARE].count};
    if (thread != encoder->thread) {
        *calls.op++ = PHI_OP_THREAD;
        phi_encode_number(encoder, PHI_COLUMN_RARE, thread);
    }
    return calls;
}

/* Returns how many events were coded. If none, the encoder is as it was. */
PHI_INLINE size_t phi_encoder_end(const phi_call_encoder *calls)
{
    phi_encoder *encoder = calls->encoder;
    phi_bytes *columns = encoder->chunk.columns, *timings = &columns[PHI_COLUMN_TIMING];
    size_t events = (size_t)(calls->timing - timings->items) - timings->count;
    if (PHI_UNLIKELY(!events)) {
        columns[PHI_COLUMN_RARE].count = calls->rare_bytes;
        return 0;
    }
    timings->count += events;
    columns[PHI_COLUMN_OP].count = (size_t)(calls->op - columns[PHI_COLUMN_OP].items);
    columns[PHI_COLUMN_PLACE].count = (size_t)(calls->place - columns[PHI_COLUMN_PLACE].items);
    PHI_ASSERT(columns[PHI_COLUMN_OP].count <= encoder->op_limit);
    encoder->thread = calls->thread;
    encoder->time_us = calls->time_us;
    encoder->chunk.numbers[PHI_EVENTS_ALLOCATIONS] = calls->last_id;
    encoder->chunk.numbers[PHI_EVENTS_COUNT] += events;
    return events;
}

/* Starts each event. Returns the duration as a reader will see it. */
PHI_INLINE uint64_t phi_encode_timing(phi_call_encoder *calls, uint64_t time_us, uint64_t ns)
{
    phi_encoder *encoder = calls->encoder;
    PHI_ASSERT(time_us >= calls->time_us);
    uint64_t step = time_us - calls->time_us;
    calls->time_us = time_us;
    if (PHI_UNLIKELY(step >= PHI_STEP_ESCAPE)) {
        phi_encode_number(encoder, PHI_COLUMN_TIME, step - PHI_STEP_ESCAPE);
        step = PHI_STEP_ESCAPE;
    }
    size_t code;
    if (PHI_LIKELY(ns < PHI_COUNT(encoder->codes)))
        ns = encoder->durations[code = encoder->codes[ns]];
    else if ((code = phi_duration_code(ns)) < PHI_DURATION_ESCAPE)
        ns = encoder->durations[code];
    else
        phi_encode_number(encoder, PHI_COLUMN_TIME, ns);
    *calls->timing++ = (uint8_t)(step << 6 | code);
    return ns;
}

/* The likeliest places first. */
PHI_INLINE unsigned phi_encode_place(phi_encoder *encoder, phi_model *model, const phi_block *block)
{
    unsigned class = phi_model_class(block->size);
    if (*phi_model_listed(model, class, 0) == block->address) {
        model->classes[class].list_top--;
        return PHI_PLACE_LISTED;
    }
    if (model->fresh_ends[0] == block->address) {
        phi_model_fresh(model, 0, block);
        return PHI_PLACE_AFTER;
    }
    return phi_encode_address(encoder, model, block->address, block->size);
}

/* Sets the block's id and thread. */
PHI_INLINE void phi_encode_alloc(phi_call_encoder *calls, phi_block *block)
{
    phi_encoder *encoder = calls->encoder;
    phi_model *model = calls->model;
    block->id = ++calls->last_id;
    block->thread = calls->thread;

    unsigned op = 0;
    phi_prediction *prediction = phi_models_prediction(calls->models, model->last_stack);
    if (prediction->next_stack != block->stack) {
        op |= PHI_OP_NEW_STACK;
        prediction->next_stack = block->stack;
        phi_encode_number(encoder, PHI_COLUMN_STACK,
                          phi_zigzag((uint64_t)block->stack - model->last_stack));
    }
    model->last_stack = block->stack;
    prediction = phi_models_prediction(calls->models, block->stack);
    if (prediction->size != block->size) {
        op |= PHI_OP_NEW_SIZE;
        prediction->size = block->size;
        phi_encode_number(encoder, PHI_COLUMN_SIZE, block->size);
    }
    uint32_t style = block->call | (uint32_t)block->align_log2 << 8 | (uint32_t)block->tag << 16;
    if (PHI_UNLIKELY(prediction->style != style)) {
        op |= PHI_OP_NEW_STYLE;
        prediction->style = style;
        phi_encode_number(encoder, PHI_COLUMN_RARE, style);
    }
    unsigned place = phi_encode_place(encoder, model, block);
    *calls->op++ = (uint8_t)op;
    *calls->place++ = (uint8_t)place;
}

/* In place of a call: the first half of a realloc, whose timing has no duration. The allocation
 * must follow, with the same time. */
enum { PHI_REPLACED = PHI_CALLS };

/* Of `block`, only id, address, size and thread are read. */
PHI_INLINE void phi_encode_free(phi_call_encoder *calls, const phi_block *block, unsigned call,
                                uint32_t stack)
{
    static const uint8_t hows[] = {
        [PHI_CALL_FREE_SIZED] = 1 << 3,   [PHI_CALL_DELETE] = 2 << 3,
        [PHI_CALL_DELETE_ARRAY] = 3 << 3, [PHI_CALL_REALLOC] = 4 << 3,
        [PHI_CALL_REALLOCARRAY] = 5 << 3, [PHI_REPLACED] = PHI_FREE_REPLACED << 3};
    phi_encoder *encoder = calls->encoder;
    phi_model *model = calls->model;
    unsigned op = PHI_OP_FREE | hows[call];
    if (PHI_UNLIKELY(stack)) {
        op |= PHI_OP_FREE_STACK;
        phi_encode_number(encoder, PHI_COLUMN_RARE, stack);
    }
    uint64_t age = calls->last_id - block->id;
    uint64_t step = phi_zigzag(block->id - model->last_freed_id);
    if (age < PHI_FREE_BY_AGE) {
        op |= (unsigned)age;
    } else if (step == phi_zigzag(1)) {
        op |= PHI_FREE_NEXT;
    } else {
        op |= age <= step ? PHI_FREE_BY_AGE : PHI_FREE_BY_STEP;
        phi_encode_number(encoder, PHI_COLUMN_BLOCK, PHI_MIN(age, step));
    }
    if (age >= PHI_FREE_BY_AGE)
        model->last_freed_id = block->id;
    phi_model_freed(calls->models, model, block);
    *calls->op++ = (uint8_t)op;
}

#endif
