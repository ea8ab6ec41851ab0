#include "trace/encoder.h"

#include <stdlib.h>

#define COLUMN(name) (&encoder->chunk.columns[PHI_COLUMN_##name])

static void open_chunk(phi_encoder *encoder)
{
    encoder->chunk.numbers[PHI_EVENTS_FIRST_US] = encoder->time_us;
    encoder->chunk.numbers[PHI_EVENTS_RESET] = 0;
    encoder->note_time_us = encoder->time_us;
    encoder->note_allocations = encoder->chunk.numbers[PHI_EVENTS_ALLOCATIONS];
    encoder->thread = 0;
}

void phi_encoder_init(phi_encoder *encoder, uint32_t process, uint64_t start_us)
{
    *encoder = (phi_encoder){.chunk = {.type = PHI_CHUNK_EVENTS, .process = process},
                             .time_us = start_us,
                             .model = phi_zalloc(1, sizeof(phi_model))};
    open_chunk(encoder);
}

void phi_encoder_fini(phi_encoder *encoder)
{
    for (size_t i = 0; i < PHI_COLUMNS; i++)
        free(encoder->chunk.columns[i].items);
    free(encoder->model);
    *encoder = (phi_encoder){0};
}

phi_chunk phi_encoder_take(phi_encoder *encoder, size_t locations)
{
    encoder->chunk.numbers[PHI_EVENTS_LAST_US] = encoder->time_us;
    encoder->chunk.numbers[PHI_EVENTS_LOCATIONS] = locations;
    phi_chunk chunk = encoder->chunk;
    for (size_t i = 0; i < PHI_COLUMNS; i++) {
        phi_bytes *column = &encoder->chunk.columns[i];
        *column = (phi_bytes){0};
        PHI_RESERVE(column, chunk.columns[i].count + chunk.columns[i].count / 8);
    }
    open_chunk(encoder);
    return chunk;
}

void phi_encoder_reset(phi_encoder *encoder, uint64_t reset)
{
    memset(encoder->model, 0, sizeof *encoder->model);
    encoder->chunk.numbers[PHI_EVENTS_RESET] = reset;
}

PHI_INLINE void put_timing(phi_encoder *encoder, const phi_timing *timing, uint64_t duration_ns)
{
    if (PHI_UNLIKELY(timing->thread != encoder->thread)) {
        encoder->thread = timing->thread;
        phi_put_byte(COLUMN(OP), PHI_OP_THREAD);
        phi_put_number(COLUMN(RARE), timing->thread);
    }
    uint64_t step = timing->time_us - encoder->time_us;
    unsigned code = phi_duration_code(duration_ns);
    encoder->time_us = timing->time_us;
    if (PHI_UNLIKELY(step >= PHI_STEP_ESCAPE)) {
        phi_put_number(COLUMN(TIME), step - PHI_STEP_ESCAPE);
        step = PHI_STEP_ESCAPE;
    }
    if (PHI_UNLIKELY(code == PHI_DURATION_ESCAPE))
        phi_put_number(COLUMN(TIME), duration_ns);
    phi_put_byte(COLUMN(TIMING), (unsigned)step << 6 | code);
    encoder->chunk.numbers[PHI_EVENTS_COUNT]++;
}

static unsigned find_freed(phi_model *model, unsigned class, uint64_t address)
{
    const phi_size_class *bin = &model->classes[class];
    for (unsigned depth = 0; depth < bin->cached_count; depth++)
        if (bin->cached[bin->cached_count - 1 - depth] == address)
            return PHI_PLACE_CACHED + depth;
    for (unsigned depth = 0; depth < PHI_PILE_REACH; depth++)
        if (*phi_model_piled(model, class, depth) == address)
            return PHI_PLACE_PILED + depth;
    return PHI_PLACE_ANYWHERE;
}

static unsigned put_fresh_address(phi_encoder *encoder, const phi_block *block)
{
    phi_model *model = encoder->model;
    unsigned followed = 0, place;
    while (followed < PHI_FRESH && model->fresh_ends[followed] != block->address)
        followed++;
    uint64_t step = block->address - model->fresh_ends[0];
    if (followed < PHI_FRESH) {
        place = PHI_PLACE_AFTER + followed;
    } else if (block->address == model->last_freed_address) {
        place = PHI_PLACE_SAME;
    } else if (step % 16 == 0) {
        place = PHI_PLACE_NEAR;
        phi_put_number(COLUMN(ADDRESS), phi_fold((uint64_t)((int64_t)step / 16)));
    } else {
        place = PHI_PLACE_ANYWHERE;
        phi_put_number(COLUMN(ADDRESS), phi_fold(step));
    }
    phi_model_fresh(model, followed, block);
    return place;
}

PHI_INLINE void put_address(phi_encoder *encoder, const phi_block *block)
{
    unsigned class = phi_model_class(block->size);
    unsigned place = find_freed(encoder->model, class, block->address);
    if (place != PHI_PLACE_ANYWHERE)
        phi_model_reuse(encoder->model, class, place);
    else
        place = put_fresh_address(encoder, block);
    phi_put_byte(COLUMN(PLACE), place);
}

void phi_encode_alloc(phi_encoder *encoder, const phi_timing *timing, phi_block *block)
{
    phi_model *model = encoder->model;
    put_timing(encoder, timing, timing->duration_ns);
    block->id = ++encoder->chunk.numbers[PHI_EVENTS_ALLOCATIONS];
    block->thread = timing->thread;

    unsigned op = 0;
    phi_habit *habit = phi_model_habit(model, model->last_stack);
    if (habit->next_stack != block->stack) {
        op |= PHI_OP_NEW_STACK;
        habit->next_stack = block->stack;
        phi_put_number(COLUMN(STACK), phi_fold((uint64_t)block->stack - model->last_stack));
    }
    model->last_stack = block->stack;
    habit = phi_model_habit(model, block->stack);
    if (habit->size != block->size) {
        op |= PHI_OP_NEW_SIZE;
        habit->size = block->size;
        phi_put_number(COLUMN(SIZE), block->size);
    }
    uint32_t style = block->call | (uint32_t)block->align_log2 << 8 | (uint32_t)block->tag << 16;
    if (PHI_UNLIKELY(habit->style != style)) {
        op |= PHI_OP_NEW_STYLE;
        habit->style = style;
        phi_put_number(COLUMN(RARE), style);
    }
    phi_put_byte(COLUMN(OP), op);
    put_address(encoder, block);
}

PHI_INLINE void put_free(phi_encoder *encoder, const phi_block *block, unsigned op)
{
    uint64_t age = encoder->chunk.numbers[PHI_EVENTS_ALLOCATIONS] - block->id;
    uint64_t step = phi_fold(block->id - encoder->model->last_freed_id);
    if (age < PHI_FREE_BY_AGE) {
        op |= (unsigned)age;
    } else if (step == phi_fold(1)) {
        op |= PHI_FREE_NEXT;
    } else {
        op |= age <= step ? PHI_FREE_BY_AGE : PHI_FREE_BY_STEP;
        phi_put_number(COLUMN(BLOCK), PHI_MIN(age, step));
    }
    phi_put_byte(COLUMN(OP), PHI_OP_FREE | op);
    if (age >= PHI_FREE_BY_AGE)
        encoder->model->last_freed_id = block->id;
    phi_model_freed(encoder->model, block);
}

void phi_encode_free(phi_encoder *encoder, const phi_timing *timing, const phi_block *block,
                     enum phi_call call, uint32_t stack)
{
    unsigned how = call >= PHI_CALL_FREE ? call - PHI_CALL_FREE : call == PHI_CALL_REALLOC ? 4 : 5;
    put_timing(encoder, timing, timing->duration_ns);
    if (PHI_UNLIKELY(stack))
        phi_put_number(COLUMN(RARE), stack);
    put_free(encoder, block, how << 3 | (stack ? PHI_OP_FREE_STACK : 0));
}

void phi_encode_replaced(phi_encoder *encoder, const phi_timing *timing, const phi_block *block)
{
    put_timing(encoder, timing, 0);
    put_free(encoder, block, PHI_FREE_REPLACED << 3);
}

void phi_encode_note(phi_encoder *encoder, const phi_event *event)
{
    uint64_t *numbers = encoder->chunk.numbers;
    phi_bytes *note = COLUMN(NOTE);
    size_t count = PHI_EVENT_VALUES;
    while (count && !event->as.values[count - 1])
        count--;

    encoder->time_us = event->time_ns / 1000;
    phi_put_byte(COLUMN(OP), PHI_OP_NOTE);
    phi_put_number(note, encoder->time_us - encoder->note_time_us);
    phi_put_number(note, numbers[PHI_EVENTS_ALLOCATIONS] - encoder->note_allocations);
    encoder->note_time_us = encoder->time_us;
    encoder->note_allocations = numbers[PHI_EVENTS_ALLOCATIONS];

    const uint64_t fields[] = {event->kind, event->call,        event->thread, event->stack,
                               event->tag,  event->duration_ns, count};
    for (size_t i = 0; i < PHI_COUNT(fields); i++)
        phi_put_number(note, fields[i]);
    for (size_t i = 0; i < count; i++)
        phi_put_number(note, event->as.values[i]);
    phi_put_text(note, event->text ? event->text : "");

    numbers[PHI_EVENTS_COUNT]++;
    if (event->kind == PHI_EVENT_FRAME)
        numbers[PHI_EVENTS_FRAMES + event->as.frame.source]++;
}

void phi_encode_live_block(phi_chunk *checkpoint, const phi_block *block)
{
    const uint64_t fields[] = {block->id,     block->address, block->size, block->stack,
                               block->thread, block->tag,     block->call, block->align_log2};
    for (size_t i = 0; i < PHI_COUNT(fields); i++)
        phi_put_number(&checkpoint->columns[0], fields[i]);
}
