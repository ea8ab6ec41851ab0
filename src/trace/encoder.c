#include "trace/encoder.h"

#define COLUMN(name) (&encoder->chunk.columns[PHI_COLUMN_##name])

void phi_encoder_open_chunk(phi_encoder *encoder)
{
    encoder->chunk.numbers[PHI_EVENTS_FIRST_US] = encoder->time_us;
    encoder->chunk.numbers[PHI_EVENTS_RESET] = 0;
    encoder->note_time_us = encoder->time_us;
    encoder->note_allocations = encoder->chunk.numbers[PHI_EVENTS_ALLOCATIONS];
    encoder->thread = 0;
    encoder->op_limit = 0;
    encoder->run.end = 0;
}

void phi_encoder_init(phi_encoder *encoder, uint32_t process, uint64_t start_us)
{
    *encoder = (phi_encoder){.chunk = {.type = PHI_CHUNK_EVENTS, .process = process},
                             .time_us = start_us,
                             .models = phi_models_open(PHI_FORMAT_VERSION)};
    for (unsigned code = 0; code < PHI_DURATION_ESCAPE; code++)
        encoder->durations[code] = phi_duration_of(code);
    for (unsigned ns = 0; ns < PHI_COUNT(encoder->codes); ns++)
        encoder->codes[ns] = (uint8_t)phi_duration_code(ns);
    phi_encoder_open_chunk(encoder);
}

void phi_encoder_fini(phi_encoder *encoder)
{
    phi_chunk_fini(&encoder->chunk);
    phi_models_close(encoder->models);
    *encoder = (phi_encoder){0};
}

void phi_encoder_close_chunk(phi_encoder *encoder, size_t locations)
{
    encoder->chunk.numbers[PHI_EVENTS_LAST_US] = encoder->time_us;
    encoder->chunk.numbers[PHI_EVENTS_LOCATIONS] = locations;
}

void phi_encoder_reset(phi_encoder *encoder, uint64_t reset)
{
    PHI_ASSERT(phi_encoder_is_empty(encoder));
    phi_models_reset(encoder->models);
    encoder->chunk.numbers[PHI_EVENTS_RESET] = reset;
}

void phi_encoder_make_room(phi_encoder *encoder, size_t ops)
{
    PHI_RESERVE(COLUMN(OP), COLUMN(OP)->count + PHI_MAX(ops, 4096));
    PHI_RESERVE(COLUMN(TIMING), COLUMN(OP)->capacity);
    PHI_RESERVE(COLUMN(PLACE), COLUMN(OP)->capacity);
    encoder->op_limit = COLUMN(OP)->capacity;
}

/* Looks at every place, since a loop that stops where it finds one is mispredicted. */
static unsigned find_freed(phi_model *model, unsigned class, uint64_t address)
{
    const phi_size_class *bin = &model->classes[class];
    const uint64_t *list = phi_model_free_list(model, class);
    size_t top = bin->list_top % PHI_FREE_LIST;
    unsigned found = 0;
    if (PHI_LIKELY(top >= PHI_FREE_LIST_REACH)) {
#pragma GCC unroll 16
        for (unsigned depth = PHI_FREE_LIST_REACH; depth-- > 0;)
            found = 2 * found + (list[top - depth] == address);
    } else {
#pragma GCC unroll 16
        for (unsigned depth = PHI_FREE_LIST_REACH; depth-- > 0;)
            found = 2 * found + (list[(top - depth) % PHI_FREE_LIST] == address);
    }
    unsigned cached = 0;
#pragma GCC unroll 7
    for (unsigned i = 0; i < PHI_CACHED; i++)
        cached = 2 * cached + (bin->cached[i] == address);
    found = found << PHI_PLACE_LISTED | cached >> (PHI_CACHED - bin->cached_count);
    return found ? (unsigned)__builtin_ctz(found) : PHI_PLACE_ANYWHERE;
}

static void put_units(phi_encoder *encoder, uint64_t step)
{
    phi_put_number(COLUMN(ADDRESS), phi_zigzag((uint64_t)((int64_t)step / 16)));
}

static unsigned put_fresh_address(phi_encoder *encoder, phi_model *model, const phi_block *block)
{
    unsigned followed = 0, place;
    while (followed < PHI_FRESH && model->fresh_ends[followed] != block->address)
        followed++;
    uint64_t step = block->address - model->fresh_ends[0];
    uint64_t back = block->address - model->jump_start;
    if (followed < PHI_FRESH) {
        place = PHI_PLACE_AFTER + followed;
    } else if (block->address == model->last_freed_address) {
        place = PHI_PLACE_SAME;
    } else if (back % 16 == 0 && phi_zigzag(back) < phi_zigzag(step) >> 7) { /* a byte shorter */
        place = PHI_PLACE_BACK;
        put_units(encoder, back);
    } else if (step % 16 == 0) {
        place = PHI_PLACE_NEAR;
        put_units(encoder, step);
    } else {
        place = PHI_PLACE_ANYWHERE;
        phi_put_number(COLUMN(ADDRESS), phi_zigzag(step));
    }
    phi_model_fresh(model, followed, block);
    return place;
}

unsigned phi_encode_address(phi_encoder *encoder, phi_model *model, uint64_t address, uint64_t size)
{
    unsigned class = phi_model_class(size);
    unsigned place = find_freed(model, class, address);
    if (place == PHI_PLACE_ANYWHERE)
        return put_fresh_address(encoder, model, &(phi_block){.address = address, .size = size});
    phi_model_reuse(model, class, place);
    return place;
}

#define BYTES_OF(member) sizeof((phi_event_detail *)NULL)->member

/* The size of the union's member for this kind. An initializer leaves the bytes after it unset. */
static size_t detail_bytes(const phi_event *event)
{
    static const uint8_t by_kind[PHI_EVENT_KINDS] = {[PHI_EVENT_CALL] = BYTES_OF(call),
                                                     [PHI_EVENT_FRAME] = BYTES_OF(frame),
                                                     [PHI_EVENT_SAMPLE] = BYTES_OF(sample),
                                                     [PHI_EVENT_MAP] = BYTES_OF(map),
                                                     [PHI_EVENT_UNMAP] = BYTES_OF(map),
                                                     [PHI_EVENT_ARENA] = BYTES_OF(arena),
                                                     [PHI_EVENT_FAULT] = BYTES_OF(fault),
                                                     [PHI_EVENT_ARENA_FAULT] = BYTES_OF(fault),
                                                     [PHI_EVENT_WAIT] = BYTES_OF(wait),
                                                     [PHI_EVENT_FORK] = BYTES_OF(fork),
                                                     [PHI_EVENT_GAP] = BYTES_OF(gap),
                                                     [PHI_EVENT_SNAPSHOT] = BYTES_OF(snapshot),
                                                     [PHI_EVENT_MAP_CALLS] = BYTES_OF(map_calls),
                                                     [PHI_EVENT_GPU] = BYTES_OF(gpu)};
    static const uint8_t by_part[PHI_SCAN_END + 1] = {[PHI_SCAN_BEGIN] = BYTES_OF(scan.begin),
                                                      [PHI_SCAN_VERDICTS] = BYTES_OF(scan.verdicts),
                                                      [PHI_SCAN_SITE] = BYTES_OF(scan.site),
                                                      [PHI_SCAN_COPIES] = BYTES_OF(scan.copies)};
    _Static_assert(PHI_EVENT_KINDS == 20, "a new kind of event needs its size here");
    return event->kind == PHI_EVENT_SCAN ? BYTES_OF(scan.part) + by_part[event->as.scan.part]
                                         : by_kind[event->kind];
}

static void put_header(phi_encoder *encoder, const phi_event *event, uint32_t stack, size_t count)
{
    uint64_t *numbers = encoder->chunk.numbers;
    phi_bytes *note = COLUMN(NOTE);
    PHI_ASSERT(event->time_ns / 1000 >= encoder->time_us);
    encoder->time_us = event->time_ns / 1000;
    phi_put_byte(COLUMN(OP), PHI_OP_NOTE);
    phi_put_number(note, encoder->time_us - encoder->note_time_us);
    phi_put_number(note, numbers[PHI_EVENTS_ALLOCATIONS] - encoder->note_allocations);
    encoder->note_time_us = encoder->time_us;
    encoder->note_allocations = numbers[PHI_EVENTS_ALLOCATIONS];

    PHI_PUT_NUMBERS(note, event->kind, event->call, event->thread, stack, event->tag,
                    event->duration_ns, count);
}

/* As phi_put_number, where there is room. */
PHI_INLINE uint8_t *put_value(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at = (uint8_t)value;
    return at + 1;
}

static void put_heap_call(phi_encoder *encoder, const phi_event *event)
{
    /* The count of values has to fit in the one byte that it was given. */
    enum { VALUES_MAX = 127, CALL_VALUES_MAX = 7, RUN_US = 16 };
    phi_bytes *note = COLUMN(NOTE);
    __auto_type run = &encoder->run;
    const __typeof__(event->as.heap) *call = &event->as.heap;
    if (event->text || run->end != note->count || !run->end || run->ops != COLUMN(OP)->count ||
        run->thread != event->thread || run->tag != event->tag ||
        event->time_ns >= 1000 * (encoder->time_us + RUN_US) ||
        note->items[run->count_at] > VALUES_MAX - CALL_VALUES_MAX) {
        put_header(encoder, event, 0, 0);
        encoder->chunk.numbers[PHI_EVENTS_COUNT]++;
        *run = (__typeof__(*run)){.count_at = note->count - 1,
                                  .ops = COLUMN(OP)->count,
                                  .thread = event->thread,
                                  .tag = event->tag};
    } else {
        note->count--; /* the empty text */
    }
    PHI_RESERVE(note, note->count + 10 * (size_t)CALL_VALUES_MAX + 1);
    bool has_moved = call->heap != run->heap || call->pool != run->pool;
    bool resizes = call->call == PHI_HEAP_REALLOC;
    uint8_t *at = note->items + note->count;
    *at++ = (uint8_t)(call->call | (event->stack ? PHI_RUN_STACK : 0) |
                      (call->size ? PHI_RUN_SIZE : 0) | (has_moved ? PHI_RUN_PLACE : 0));
    at = put_value(at, call->block_step);
    if (event->stack)
        at = put_value(at, event->stack);
    if (call->size)
        at = put_value(at, call->size);
    if (has_moved)
        at = put_value(put_value(at, run->heap = call->heap), run->pool = call->pool);
    if (resizes)
        at = put_value(at, call->old_step);
    note->items[run->count_at] +=
        (uint8_t)(2 + !!event->stack + !!call->size + 2 * has_moved + resizes);
    if (!event->text)
        *at++ = '\0';
    note->count = (size_t)(at - note->items);
    run->end = note->count;
    if (event->text)
        phi_put_text(note, event->text);
}

void phi_encode_note(phi_encoder *encoder, const phi_event *event)
{
    if (event->kind == PHI_EVENT_HEAP)
        return put_heap_call(encoder, event);
    uint64_t *numbers = encoder->chunk.numbers;
    phi_bytes *note = COLUMN(NOTE);
    size_t count = detail_bytes(event) / sizeof *event->as.values;
    while (count && !event->as.values[count - 1])
        count--;
    put_header(encoder, event, event->stack, count);
    phi_put_numbers(note, event->as.values, count);
    phi_put_text(note, event->text ? event->text : "");

    numbers[PHI_EVENTS_COUNT]++;
    numbers[PHI_EVENTS_FAULTS] += phi_is_fault(event);
    if (event->kind == PHI_EVENT_FRAME)
        numbers[PHI_EVENTS_FRAMES + event->as.frame.source]++;
}

void phi_encode_live_block(phi_chunk *checkpoint, const phi_block *block)
{
    PHI_PUT_NUMBERS(&checkpoint->columns[0], block->id, block->address, block->size, block->stack,
                    block->thread, block->tag, block->call, block->align_log2);
}
