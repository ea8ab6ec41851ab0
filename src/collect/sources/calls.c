#include "collect/sources/calls.h"

#include "trace/weights.h"

static void note_call(const phi_call_record *call, phi_event_detail detail)
{
    phi_stream_note(&call->ring->image->stream,
                    &(phi_event){.kind = PHI_EVENT_CALL,
                                 .call = call->call,
                                 .tag = call->ring->thread->tag,
                                 .thread = call->timing.thread,
                                 .stack = call->stack,
                                 .time_ns = 1000 * call->timing.time_us,
                                 .duration_ns = call->timing.duration_ns,
                                 .as = detail});
}

#define DETAIL(kind, ...) ((phi_event_detail){.call = {.outcome = PHI_OUTCOME_##kind, __VA_ARGS__}})

static void note_forbidden(const phi_call_record *call, uint64_t address, uint64_t size)
{
    const phi_game_thread *thread = call->ring->thread;
    phi_stream_note(
        &call->ring->image->stream,
        &(phi_event){.kind = PHI_EVENT_FAULT,
                     .call = call->call,
                     .tag = thread->tag,
                     .thread = thread->index,
                     .stack = call->stack,
                     .time_ns = 1000 * call->timing.time_us,
                     .text = thread->no_alloc_scopes.items[thread->no_alloc_scopes.count - 1],
                     .as.fault = {.kind = PHI_FAULT_FORBIDDEN_ALLOC,
                                  .address = address,
                                  .size = size,
                                  .allocated_stack = call->stack,
                                  .allocated_thread = thread->index,
                                  .allocated_tag = thread->tag}});
}

void phi_calls_take_forbidden(const phi_received_note *note)
{
    enum { CALL, ADDRESS, SIZE };
    const phi_game_thread *thread = note->ring->thread;
    const phi_control *control = note->image->control;
    if (!thread || !thread->no_alloc_scopes.count || note->values[CALL] >= PHI_CALL_FREE ||
        control->is_paused)
        return;
    note_forbidden(&(phi_call_record){note->ring, .timing.time_us = control->clock.event_us,
                                      .stack = note->stack, .call = (uint8_t)note->values[CALL]},
                   note->values[ADDRESS], note->values[SIZE]);
}

PHI_COLD static void count_unsampled(phi_image *image, phi_block block)
{
    phi_block_weigh(&block, image->sampling);
    phi_image_process(image)->unsampled_allocations += phi_block_count(&block) - 1;
}

static void add_block(phi_stream *stream, const phi_call_record *call, phi_block_entry *entry,
                      uint64_t address, uint64_t size)
{
    const phi_game_thread *thread = call->ring->thread;
    phi_block block =
        phi_call_block(call->address_word, size, call->stack, thread->tag, call->call);
    phi_stream_alloc(stream, &call->timing, entry, &block);
    if (PHI_UNLIKELY(call->ring->image->sampling))
        count_unsampled(call->ring->image, block);
    if (PHI_UNLIKELY(thread->no_alloc_scopes.count))
        note_forbidden(call, address, size);
}

static void take_alloc(phi_stream *stream, const phi_call_record *call)
{
    uint64_t address = phi_call_address(call->address_word), size = call->size;
    if (PHI_UNLIKELY(!address || size >= PHI_CALL_SIZE_LIMIT))
        note_call(call, DETAIL(FAILED, .size = size));
    else
        add_block(stream, call, phi_stream_place(stream, &call->timing, address), address, size);
}

/* After a pause or with sampling, frees of unknown blocks are expected, and are left out. A forked
 * child's are kept, since the reader matches them with inherited blocks. */
static bool notes_unknown_blocks(const phi_image *image)
{
    return (!image->has_gap && !image->sampling) || image->is_forked;
}

/* For the guards' reports. `block` is NULL if the table has none at the address. */
static void remember_free(const phi_call_record *call, const phi_block *block, uint64_t address)
{
    const phi_image *image = call->ring->image;
    if (image->stream.history && (block || phi_image_may_lack_blocks(image)))
        phi_guard_history_add(image->stream.history,
                              block ? block : &(phi_block){.address = address}, call->stack,
                              call->timing.thread);
}

uint64_t phi_calls_take_free(const phi_call_record *call)
{
    phi_stream *stream = &call->ring->image->stream;
    uint64_t address = call->address_word;
    phi_block block;
    if (phi_stream_take(stream, address, &block)) {
        phi_stream_free(stream, &call->timing, &block, call->call, call->stack);
        remember_free(call, &block, address);
        return block.size;
    }
    remember_free(call, NULL, address);
    if (notes_unknown_blocks(call->ring->image))
        note_call(call, DETAIL(UNKNOWN_BLOCK, .address = address));
    return 0;
}

static void take_realloc(phi_stream *stream, const phi_call_record *call)
{
    uint64_t address = phi_call_address(call->address_word), size = call->size;
    uint64_t old_address = call->old_address;
    bool has_failed = size >= PHI_CALL_SIZE_LIMIT || (!address && size);
    phi_block old;
    bool is_known = phi_stream_end_resize(stream, old_address, call->ring->index, &old);
    bool notes_unknown = !is_known && notes_unknown_blocks(call->ring->image);
    if (PHI_UNLIKELY(stream->history) && address != old_address && !has_failed)
        remember_free(call, is_known ? &old : NULL, old_address);
    if (PHI_UNLIKELY(has_failed)) {
        if (is_known)
            phi_stream_put_back(stream, &old);
        note_call(call, DETAIL(FAILED, .size = size, .address = old_address));
    } else if (PHI_UNLIKELY(!address || call->ring->image->control->is_paused)) {
        if (is_known)
            phi_stream_free(stream, &call->timing, &old, call->call, call->stack);
        else if (notes_unknown)
            note_call(call, DETAIL(UNKNOWN_BLOCK, .address = old_address));
    } else {
        phi_block_entry *entry = phi_stream_place(stream, &call->timing, address);
        if (PHI_LIKELY(is_known)) {
            phi_stream_replaced(stream, &call->timing, &old);
        } else if (notes_unknown) {
            phi_call_record untimed = *call;
            untimed.timing.duration_ns = 0;
            note_call(&untimed, DETAIL(UNKNOWN_BLOCK, .address = old_address, .replaced = true));
        }
        add_block(stream, call, entry, address, size);
    }
}

void phi_calls_take(const phi_call_record *call)
{
    phi_stream *stream = &call->ring->image->stream;
    if (call->kind == PHI_RECORD_ALLOC)
        take_alloc(stream, call);
    else if (call->kind == PHI_RECORD_FREE)
        phi_calls_take_free(call);
    else if (call->kind == PHI_RECORD_REALLOC)
        take_realloc(stream, call);
    else
        phi_stream_begin_resize(stream, call->address_word, call->ring->index);
}

void phi_calls_note_late_time(const phi_call_record *call, uint64_t address)
{
    uint64_t size = address == call->ring->late_address ? call->ring->late_size : 0;
    note_call(call, DETAIL(LATE_TIME, .size = size, .address = address));
}
