#include "trace/decoder.h"

#include "panoheap/marks.h"

#define COLUMN(name) (&decoder->columns[PHI_COLUMN_##name])

#define QUANTITY_MAX PHI_QUANTITY_MAX

void phi_decoder_init(phi_decoder *decoder, const phi_trace *trace, phi_live *live)
{
    *decoder = (phi_decoder){.trace = trace,
                             .live = live,
                             .id_base = live->last_id,
                             .models = phi_models_open(trace->file->version)};
    for (unsigned timing = 0; timing < 256; timing++) {
        unsigned step_us = timing >> 6, code = timing & PHI_DURATION_ESCAPE;
        bool escapes = step_us == PHI_STEP_ESCAPE || code == PHI_DURATION_ESCAPE;
        decoder->steps_ns[timing] = 1000 * (escapes ? PHI_TIME_US_MAX : step_us);
        decoder->durations_ns[timing] = phi_duration_of(code);
    }
}

void phi_decoder_fini(phi_decoder *decoder)
{
    phi_models_close(decoder->models);
    phi_unpacker_fini(&decoder->unpacker);
}

static phi_unpack_request request_for(const phi_decoder *decoder, const phi_chunk_entry *entry,
                                      bool notes_only)
{
    unsigned addresses = 1u << PHI_COLUMN_PLACE | 1u << PHI_COLUMN_ADDRESS;
    unsigned columns = notes_only                   ? 1u << PHI_COLUMN_NOTE
                       : decoder->ignores_addresses ? ~addresses
                                                    : ~0u;
    return (phi_unpack_request){decoder->trace->file->fd, *entry, columns};
}

void phi_decoder_expect(phi_decoder *decoder, const phi_chunk_entry *entry)
{
    phi_unpack_request request = request_for(decoder, entry, false);
    phi_unpacker_expect(&decoder->unpacker, &request);
}

void phi_decoder_load(phi_decoder *decoder, const phi_chunk_entry *entry, bool notes_only)
{
    const uint64_t *numbers = entry->numbers;
    const phi_unpacked *loaded = &decoder->unpacker.current;
    phi_unpack_request request = request_for(decoder, entry, notes_only);
    phi_unpacker_load(&decoder->unpacker, &request);
    if (!loaded->is_read || numbers[PHI_EVENTS_FIRST_US] < decoder->time_us) {
        memset(decoder->columns, 0, sizeof decoder->columns);
        decoder->bad = true;
        return;
    }
    for (size_t i = 0; i < PHI_COLUMNS; i++) {
        decoder->columns[i] = loaded->columns[i];
        decoder->bad |= decoder->columns[i].bad;
    }
    if (numbers[PHI_EVENTS_RESET] && !notes_only)
        phi_models_reset(decoder->models);
    decoder->notes_only = notes_only;
    decoder->time_us = decoder->note_time_us = numbers[PHI_EVENTS_FIRST_US];
    decoder->last_us = numbers[PHI_EVENTS_LAST_US];
    decoder->note_id = decoder->live->last_id;
    decoder->thread = 0;
}

static bool detail_is_sound(const phi_trace *trace, const phi_event *event)
{
    const phi_event_detail *as = &event->as;
    switch (event->kind) {
    case PHI_EVENT_ALLOC:
    case PHI_EVENT_FREE:
    case PHI_EVENT_INHERIT:
        return false;
    case PHI_EVENT_CALL:
        return as->call.outcome <= PHI_OUTCOME_LATE_TIME;
    case PHI_EVENT_FRAME:
        return as->frame.source < PHI_FRAME_SOURCES;
    case PHI_EVENT_MAP:
    case PHI_EVENT_UNMAP:
        return as->map.address < QUANTITY_MAX && as->map.size < QUANTITY_MAX;
    case PHI_EVENT_GPU:
        return as->gpu.size <= PHI_GPU_BYTES_MAX;
    case PHI_EVENT_ARENA:
        return as->arena.what >= PH_MARK_ARENA_CREATE && as->arena.what <= PH_MARK_ARENA_MOVE;
    case PHI_EVENT_FAULT:
    case PHI_EVENT_ARENA_FAULT:
        return as->fault.kind < PHI_FAULT_KINDS &&
               as->fault.allocated_stack < trace->stacks.count &&
               as->fault.freed_stack < trace->stacks.count &&
               as->fault.allocated_thread < trace->threads.count &&
               as->fault.allocated_tag < trace->tags.count &&
               as->fault.freed_thread < trace->threads.count &&
               as->fault.found_by < PHI_FAULT_CHECKS &&
               as->fault.neighbour_stack < trace->stacks.count &&
               as->fault.neighbour_thread < trace->threads.count &&
               as->fault.neighbour_tag < trace->tags.count;
    case PHI_EVENT_GAP:
        return as->gap.since_ns <= event->time_ns;
    case PHI_EVENT_SCAN:
        return as->scan.part != PHI_SCAN_BEGIN || as->scan.begin.cause <= PHI_SCAN_AT_MARK;
    default:
        return true;
    }
}

/* Most numbers have one byte. */
PHI_INLINE uint64_t get_short_number(phi_cursor *column)
{
    if (PHI_LIKELY(column->at != column->end && *column->at < 0x80))
        return *column->at++;
    return phi_get_number(column);
}

/* Sets only the stack and the detail. */
PHI_INLINE void get_heap_values(const phi_trace *trace, phi_cursor *note, phi_heap_run *run,
                                phi_event *event)
{
    uint64_t head = get_short_number(note), call = head & PHI_RUN_CALL_MASK;
    uint64_t step = phi_get_number(note), stack = 0, size = 0, old_step = 0, count = 2;
    if (head & PHI_RUN_STACK) {
        stack = phi_get_index(note, trace->stacks.count);
        count++;
    }
    if (head & PHI_RUN_SIZE) {
        size = phi_get_index(note, QUANTITY_MAX);
        count++;
    }
    if (head & PHI_RUN_PLACE) {
        run->heap = phi_get_index(note, PHI_NAMED_HEAPS_MAX);
        run->pool = phi_get_number(note);
        count += 2;
    }
    if (call == PHI_HEAP_REALLOC) {
        old_step = phi_get_number(note);
        count++;
    }
    event->stack = (uint32_t)stack;
    event->as.heap = (__typeof__(event->as.heap)){call, run->heap, step, size, run->pool, old_step};
    note->bad |= count > run->values_left || head >= 0x80;
    run->values_left -= PHI_MIN(count, run->values_left);
}

static enum phi_decoded get_heap_call(phi_decoder *decoder, phi_event *event)
{
    phi_cursor note = *COLUMN(NOTE);
    phi_heap_run *run = &decoder->run;
    do
        get_heap_values(decoder->trace, &note, run, event);
    while (decoder->ignores_heap_calls && run->values_left && !note.bad &&
           event->as.heap.call != PHI_HEAP_DEFINE);

    event->kind = PHI_EVENT_HEAP;
    event->call = event->replaced = 0;
    event->tag = run->tag;
    event->thread = run->thread;
    event->time_ns = 1000 * decoder->time_us;
    event->duration_ns = 0;
    event->block = (phi_block){0};
    event->text = run->values_left ? "" : phi_get_text(&note);
    *COLUMN(NOTE) = note;
    return note.bad || (*event->text && strlen(event->text) > PHI_TEXT_MAX) ? PHI_DECODED_BAD
                                                                            : PHI_DECODED_EVENT;
}

static enum phi_decoded begin_run(phi_decoder *decoder, phi_event *event, uint64_t count)
{
    decoder->run = (phi_heap_run){count, .thread = event->thread, .tag = event->tag};
    if (!decoder->notes_only)
        COLUMN(OP)->at++;
    return decoder->note_id == decoder->live->last_id ? get_heap_call(decoder, event)
                                                      : PHI_DECODED_BAD;
}

static enum phi_decoded get_note(phi_decoder *decoder, phi_event *event, uint64_t limit_us)
{
    const phi_trace *trace = decoder->trace;
    phi_cursor note = *COLUMN(NOTE);
    uint64_t time_us = decoder->note_time_us + phi_get_index(&note, PHI_TIME_US_MAX);
    if (note.bad || time_us < decoder->time_us || time_us > decoder->last_us || decoder->replacing)
        return PHI_DECODED_BAD;
    uint64_t last_id = decoder->note_id + phi_get_index(&note, PHI_COLUMN_BYTES_MAX);
    if (decoder->notes_only)
        decoder->live->last_id = last_id;
    if (time_us >= limit_us)
        return PHI_DECODED_LATER;

    decoder->time_us = decoder->note_time_us = time_us;
    decoder->note_id = last_id;
    event->kind = (uint8_t)phi_get_index(&note, 256);
    event->call = (uint8_t)phi_get_index(&note, PHI_CALLS);
    event->thread = (uint32_t)phi_get_index(&note, trace->threads.count);
    event->stack = (uint32_t)phi_get_index(&note, trace->stacks.count);
    event->tag = (uint16_t)phi_get_index(&note, trace->tags.count);
    event->duration_ns = phi_get_index(&note, QUANTITY_MAX);
    uint64_t count = phi_get_index(&note, 256);
    if (event->kind == PHI_EVENT_HEAP) {
        *COLUMN(NOTE) = note;
        return begin_run(decoder, event, count);
    }
    event->replaced = false;
    event->time_ns = 1000 * time_us;
    event->block = (phi_block){0};
    event->as = (phi_event_detail){0};
    for (uint64_t i = 0; i < count; i++) {
        uint64_t value = phi_get_number(&note);
        if (i < PHI_EVENT_VALUES)
            event->as.values[i] = value;
    }
    event->text = phi_get_text(&note);
    *COLUMN(NOTE) = note;
    if (event->kind == PHI_EVENT_SCAN)
        event->block.id = last_id;

    if (!decoder->notes_only)
        COLUMN(OP)->at++;
    bool sound = !note.bad && decoder->note_id == decoder->live->last_id &&
                 strlen(event->text) <= PHI_TEXT_MAX && detail_is_sound(trace, event);
    return sound ? PHI_DECODED_EVENT : PHI_DECODED_BAD;
}

static uint64_t get_fresh_address(phi_decoder *decoder, const phi_model *model, unsigned place)
{
    if (place == PHI_PLACE_SAME)
        return model->last_freed_address;
    if (place < PHI_PLACE_NEAR)
        return model->fresh_ends[place - PHI_PLACE_AFTER];
    uint64_t step = phi_unzigzag(phi_get_number(COLUMN(ADDRESS)));
    if (place > PHI_PLACE_BACK || COLUMN(ADDRESS)->bad)
        return 0;
    if (place == PHI_PLACE_BACK)
        return model->jump_start + 16 * step;
    return model->fresh_ends[0] + (place == PHI_PLACE_NEAR ? 16 * step : step);
}

/* 0 if it is unsound. */
PHI_INLINE uint64_t get_address(phi_decoder *decoder, phi_model *model, uint64_t size)
{
    unsigned place = phi_get_byte(COLUMN(PLACE));
    uint64_t address;
    if (PHI_LIKELY(place < PHI_PLACE_SAME)) {
        address = phi_model_reuse(model, phi_model_class(size), place);
    } else {
        address = get_fresh_address(decoder, model, place);
        phi_model_fresh(model, place - PHI_PLACE_AFTER,
                        &(phi_block){.address = address, .size = size});
    }
    return address <= QUANTITY_MAX && !COLUMN(PLACE)->bad ? address : 0;
}

uint32_t phi_decode_style(const phi_trace *trace, phi_cursor *column)
{
    uint64_t tags = PHI_MIN(trace->tags.count, 1u << 16);
    uint32_t style = (uint32_t)phi_get_index(column, tags << 16);
    column->bad |= (style & 0xff) >= PHI_CALL_FREE || style & 0xc000;
    return style;
}

/* What every call needs, apart from the decoder so that it can stay in registers. */
typedef struct {
    phi_prediction *predictions;
    phi_block *young;
    uint64_t last_id, time_ns;
    uint32_t last_stack, frame;
    bool has_addresses, replacing;
} call_state;

/* A block is written in the pieces in which its free copies it, often a moment later: a load that
 * spans several stores would have to wait until they reach the cache. */
typedef uint64_t word_pair __attribute__((vector_size(16), aligned(8), may_alias));
typedef uint64_t word __attribute__((may_alias));

typedef struct {
    word_pair id_and_address, size_and_origin;
    word frame_and_style;
} __attribute__((may_alias)) block_pieces;

_Static_assert(sizeof(block_pieces) == sizeof(phi_block) && offsetof(phi_block, size) == 16 &&
                   offsetof(phi_block, frame) == 32,
               "the pieces match a block");

#define FIELD(name, value) ((uint64_t)(value) << 8 * (offsetof(phi_block, name) % 8))

PHI_INLINE void put_block(phi_block *block, block_pieces pieces)
{
    block_pieces *to = (block_pieces *)block;
    to->id_and_address = pieces.id_and_address;
    to->size_and_origin = pieces.size_and_origin;
    to->frame_and_style = pieces.frame_and_style;
}

/* Takes in what was not as predicted. */
PHI_INLINE bool correct_prediction(phi_decoder *decoder, const call_state *state, unsigned op)
{
    phi_prediction *prediction = &state->predictions[state->last_stack % PHI_PREDICTIONS];
    if (op & PHI_OP_NEW_STACK) {
        uint64_t stack = state->last_stack + phi_unzigzag(get_short_number(COLUMN(STACK)));
        if (stack >= decoder->trace->stacks.count || COLUMN(STACK)->bad)
            return false;
        prediction->next_stack = (uint32_t)stack;
    }
    prediction = &state->predictions[prediction->next_stack % PHI_PREDICTIONS];
    if (op & PHI_OP_NEW_SIZE) {
        prediction->size = get_short_number(COLUMN(SIZE));
        if (prediction->size >= QUANTITY_MAX || COLUMN(SIZE)->bad)
            return false;
    }
    if (PHI_LIKELY(!(op & PHI_OP_NEW_STYLE)))
        return true;
    prediction->style = phi_decode_style(decoder->trace, COLUMN(RARE));
    return !COLUMN(RARE)->bad;
}

PHI_INLINE bool get_alloc(phi_decoder *decoder, call_state *state, unsigned op, phi_event *event)
{
    if (op && !correct_prediction(decoder, state, op))
        return false;
    uint32_t stack = state->predictions[state->last_stack % PHI_PREDICTIONS].next_stack;
    const phi_prediction *prediction = &state->predictions[stack % PHI_PREDICTIONS];
    uint64_t size = prediction->size, address = PHI_SOME_ADDRESS;
    if (state->has_addresses && !(address = get_address(decoder, decoder->model, size)))
        return false;

    uint32_t style = prediction->style;
    block_pieces block = {{++state->last_id, address},
                          {size, FIELD(stack, stack) | FIELD(thread, event->thread)},
                          FIELD(frame, state->frame) | FIELD(tag, style << 16 | style >> 16)};
    put_block(&event->block, block);
    event->kind = PHI_EVENT_ALLOC;
    event->call = (uint8_t)style;
    event->replaced = state->replacing;
    event->tag = (uint16_t)(style >> 16);
    event->stack = state->last_stack = stack;
    state->replacing = false;
    put_block(phi_live_add(decoder->live, state->young, state->last_id), block);
    return true;
}

/* The replay never saw a block if it passed over that stretch. */
PHI_NOINLINE static bool take_old_block(phi_decoder *decoder, uint64_t id, phi_block *block)
{
    if (phi_live_take_old(decoder->live, id, block))
        return true;
    while (phi_old_blocks_next(&decoder->old_blocks, decoder->trace, block))
        if (block->id == id - decoder->id_base)
            return true;
    return false;
}

/* For a block that is not among the newest; 0 if the id is unsound. */
PHI_INLINE uint64_t get_freed_id(phi_decoder *decoder, const call_state *state, unsigned which)
{
    uint64_t *id = &decoder->model->last_freed_id, newest = state->last_id - decoder->id_base;
    if (which == PHI_FREE_NEXT)
        *id += 1;
    else if (which == PHI_FREE_BY_AGE)
        *id = newest - get_short_number(COLUMN(BLOCK));
    else
        *id += phi_unzigzag(get_short_number(COLUMN(BLOCK)));
    return *id > newest || COLUMN(BLOCK)->bad ? 0 : decoder->id_base + *id;
}

PHI_INLINE bool get_free(phi_decoder *decoder, call_state *state, unsigned op, phi_event *event)
{
    unsigned which = op & 7, how = op >> 3 & 7;
    uint64_t id =
        which < PHI_FREE_BY_AGE ? state->last_id - which : get_freed_id(decoder, state, which);
    event->stack = 0;
    if (PHI_UNLIKELY(op & PHI_OP_FREE_STACK)) {
        event->stack = (uint32_t)phi_get_index(COLUMN(RARE), decoder->trace->stacks.count);
        if (COLUMN(RARE)->bad)
            return false;
    }
    if (PHI_UNLIKELY(state->replacing))
        return false;
    phi_block *young = phi_live_find_young(state->young, id);
    if (PHI_LIKELY(young)) {
        put_block(&event->block, *(const block_pieces *)young);
        event->tag = young->tag;
        young->address = 0;
    } else if (id > decoder->id_base && id <= state->last_id &&
               take_old_block(decoder, id, &event->block)) {
        event->tag = event->block.tag;
    } else {
        return false;
    }

    if (state->has_addresses)
        phi_model_freed(decoder->models, decoder->model, &event->block);
    event->kind = PHI_EVENT_FREE;
    event->call = phi_free_calls[how];
    event->replaced = state->replacing = how == PHI_FREE_REPLACED;
    return true;
}

PHI_INLINE bool is_call(unsigned op) { return op < PHI_OP_NOTE || op >= PHI_OP_FREE; }

/* Gives the call's time and duration; false, with nothing read, if it is not before `limit_ns`. */
PHI_NOINLINE static bool get_timing_slow(phi_decoder *decoder, unsigned timing, uint64_t time_ns,
                                         uint64_t limit_ns, phi_event *event)
{
    phi_cursor times = *COLUMN(TIME);
    uint64_t step_us = timing >> 6;
    if (step_us == PHI_STEP_ESCAPE)
        step_us += phi_get_index(&times, PHI_TIME_US_MAX);
    if ((timing & PHI_DURATION_ESCAPE) == PHI_DURATION_ESCAPE)
        event->duration_ns = phi_get_index(&times, QUANTITY_MAX);
    event->time_ns = time_ns + 1000 * step_us;
    if (times.bad || event->time_ns >= limit_ns) {
        decoder->bad = times.bad || event->time_ns > 1000 * decoder->last_us;
        return false;
    }
    COLUMN(TIME)->at = times.at;
    return true;
}

static size_t fail(phi_decoder *decoder, size_t count)
{
    decoder->bad = true;
    return count;
}

/* Reads up to `room` calls of one thread, which both columns have; returns their number. */
PHI_INLINE size_t get_calls(phi_decoder *decoder, call_state *state, phi_event *event, size_t room,
                            uint64_t limit_ns)
{
    const uint8_t *ops = COLUMN(OP)->at, *timings = COLUMN(TIMING)->at;
    size_t count = 0;
    for (; count < room; count++, event = (phi_event *)phi_call_after(event)) {
        unsigned op = ops[count], timing = timings[count];
        if (PHI_UNLIKELY(!is_call(op)))
            break;
        uint64_t time_ns = event->time_ns = state->time_ns + decoder->steps_ns[timing];
        event->duration_ns = decoder->durations_ns[timing];
        if (PHI_UNLIKELY(time_ns >= limit_ns)) {
            if (!get_timing_slow(decoder, timing, state->time_ns, limit_ns, event))
                break;
            time_ns = event->time_ns;
        }
        state->time_ns = time_ns;
        event->thread = decoder->thread;
        event->frame = state->frame;
        if (op & PHI_OP_FREE) {
            if (PHI_UNLIKELY(!get_free(decoder, state, op, event)))
                return fail(decoder, count);
            if (PHI_UNLIKELY(phi_is_untimed_free(event)))
                return count + 1;
        } else if (PHI_UNLIKELY(!get_alloc(decoder, state, op, event))) {
            return fail(decoder, count);
        }
    }
    return count;
}

PHI_INLINE size_t get_calls_of_thread(phi_decoder *decoder, phi_event *out, size_t room,
                                      uint32_t frame, uint64_t limit_ns, bool has_addresses)
{
    decoder->model = phi_models_of(decoder->models, decoder->thread);
    call_state state = {decoder->models->predictions,
                        decoder->live->young,
                        decoder->live->last_id,
                        1000 * decoder->time_us,
                        decoder->model->last_stack,
                        frame,
                        has_addresses,
                        decoder->replacing};
    size_t count = get_calls(decoder, &state, out, room, limit_ns);
    COLUMN(OP)->at += count;
    COLUMN(TIMING)->at += count;
    decoder->live->last_id = state.last_id;
    decoder->time_us = state.time_ns / 1000;
    decoder->model->last_stack = state.last_stack;
    decoder->replacing = state.replacing;
    return count;
}

/* Twice, so that each loop is compiled for its case. */
PHI_NOINLINE static size_t get_with_addresses(phi_decoder *decoder, phi_event *out, size_t room,
                                              uint32_t frame, uint64_t limit_ns)
{
    return get_calls_of_thread(decoder, out, room, frame, limit_ns, true);
}

PHI_NOINLINE static size_t get_without_addresses(phi_decoder *decoder, phi_event *out, size_t room,
                                                 uint32_t frame, uint64_t limit_ns)
{
    return get_calls_of_thread(decoder, out, room, frame, limit_ns, false);
}

static size_t bytes_left(const phi_cursor *column) { return (size_t)(column->end - column->at); }

size_t phi_decode_calls(phi_decoder *decoder, void *out, size_t room, uint32_t frame,
                        uint64_t limit_us)
{
    phi_cursor *ops = COLUMN(OP);
    phi_calls calls = {out, 0};
    uint64_t limit_ns = 1000 * PHI_MIN(limit_us, decoder->last_us + 1);
    room = decoder->run.values_left ? 0 : PHI_MIN(room, bytes_left(COLUMN(TIMING)));
    while (calls.count < room && bytes_left(ops) && !decoder->bad) {
        if (*ops->at == PHI_OP_THREAD) {
            ops->at++;
            decoder->thread = (uint32_t)phi_get_index(COLUMN(RARE), decoder->trace->threads.count);
            decoder->bad = COLUMN(RARE)->bad;
            continue;
        }
        size_t count = (decoder->ignores_addresses ? get_without_addresses : get_with_addresses)(
            decoder, (phi_event *)phi_calls_at(calls, calls.count),
            PHI_MIN(room - calls.count, bytes_left(ops)), frame, limit_ns);
        calls.count += count;
        if (!count || phi_is_untimed_free(phi_calls_at(calls, calls.count - 1)))
            break;
    }
    return calls.count;
}

/* A chunk must be used up exactly, and add up to what its numbers promised. */
static enum phi_decoded finish_chunk(phi_decoder *decoder)
{
    const phi_loaded_chunk *chunk = &decoder->unpacker.current.chunk;
    if (chunk->header.type != PHI_CHUNK_EVENTS)
        return PHI_DECODED_ALL;
    uint64_t last_id = decoder->id_base + chunk->numbers[PHI_EVENTS_ALLOCATIONS];
    if (decoder->notes_only && decoder->live->last_id <= last_id)
        decoder->live->last_id = last_id;
    for (size_t i = 0; i < PHI_COLUMNS; i++)
        if (decoder->columns[i].at != decoder->columns[i].end)
            return PHI_DECODED_BAD;
    return decoder->live->last_id == last_id && !decoder->replacing ? PHI_DECODED_ALL
                                                                    : PHI_DECODED_BAD;
}

enum phi_decoded phi_decode(phi_decoder *decoder, phi_event *event, uint64_t limit_us)
{
    if (decoder->run.values_left)
        return get_heap_call(decoder, event);
    if (phi_decode_calls(decoder, event, 1, event->frame, limit_us)) {
        event->text = "";
        return PHI_DECODED_EVENT;
    }
    const phi_cursor *ops = COLUMN(OP);
    if (decoder->bad)
        return PHI_DECODED_BAD;
    if (decoder->notes_only && COLUMN(NOTE)->at != COLUMN(NOTE)->end)
        return get_note(decoder, event, limit_us);
    if (ops->at == ops->end)
        return finish_chunk(decoder);
    if (*ops->at == PHI_OP_NOTE)
        return get_note(decoder, event, limit_us);
    return is_call(*ops->at) && COLUMN(TIMING)->at != COLUMN(TIMING)->end ? PHI_DECODED_LATER
                                                                          : PHI_DECODED_BAD;
}

bool phi_decode_live_block(const phi_trace *trace, phi_cursor *column, phi_block *block)
{
    block->id = phi_get_index(column, QUANTITY_MAX);
    block->address = phi_get_index(column, QUANTITY_MAX);
    block->size = phi_get_index(column, QUANTITY_MAX);
    block->stack = (uint32_t)phi_get_index(column, trace->stacks.count);
    block->thread = (uint32_t)phi_get_index(column, trace->threads.count);
    block->tag = (uint16_t)phi_get_index(column, trace->tags.count);
    block->call = (uint8_t)phi_get_index(column, PHI_CALL_FREE);
    block->align_log2 = (uint8_t)phi_get_index(column, 64);
    return !column->bad && block->id && block->address;
}
