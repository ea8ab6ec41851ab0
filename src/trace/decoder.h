/* Decodes the EVENTS chunks of one process image; the mirror of encoder.h. */
#ifndef PHI_TRACE_DECODER_H
#define PHI_TRACE_DECODER_H

#include "trace/calls.h"
#include "trace/file.h"
#include "trace/live.h"
#include "trace/model.h"

/* The index's list of the blocks of earlier stretches that a chunk frees, in that order. */
typedef struct {
    phi_cursor columns[PHI_INDEX_SIZE + 1];
    uint64_t id, stack; /* the last */
} phi_old_blocks;

/* Gives the next, with its id, size, stack, thread and tag; false at the end or if it is unsound.
 * Only at a sound end is the id's column used up and not `bad`. */
PHI_INLINE bool phi_old_blocks_next(phi_old_blocks *list, const phi_trace *trace, phi_block *block)
{
    phi_cursor *ids = &list->columns[PHI_INDEX_ID], *stacks = &list->columns[PHI_INDEX_STACK];
    phi_cursor *owners = &list->columns[PHI_INDEX_OWNER], *sizes = &list->columns[PHI_INDEX_SIZE];
    if (ids->at == ids->end)
        return false;
    list->id += phi_unzigzag(phi_get_number(ids));
    list->stack += phi_unzigzag(phi_get_number(stacks));
    *block = (phi_block){list->id, PHI_SOME_ADDRESS, phi_get_index(sizes, PHI_QUANTITY_MAX),
                         .stack = (uint32_t)list->stack};
    block->thread = (uint32_t)phi_get_index(owners, trace->threads.count);
    block->tag = (uint16_t)phi_get_index(owners, trace->tags.count);
    ids->bad |= stacks->bad || owners->bad || sizes->bad || list->stack >= trace->stacks.count;
    return !ids->bad;
}

typedef struct {
    uint64_t values_left, heap, pool;
    uint32_t thread;
    uint16_t tag;
} phi_heap_run;

typedef struct {
    const phi_trace *trace;
    phi_live *live;
    uint64_t id_base; /* a forked child's ids follow its parent's */
    phi_models *models;
    phi_model *model; /* the thread's, while its calls are read */
    phi_unpacker unpacker;
    phi_cursor columns[PHI_COLUMNS];
    phi_old_blocks old_blocks; /* empty unless a stretch was passed over */
    uint64_t time_us, last_us;
    uint64_t note_time_us, note_id;
    uint32_t thread;
    bool notes_only; /* passing over the chunk's calls */
    bool ignores_addresses, ignores_heap_calls;
    bool replacing; /* between the halves of a realloc */
    bool bad;

    /* The HEAP note that is being read. */
    phi_heap_run run;

    /* By timing byte. An escape's step leads past every limit, so that one test finds both. */
    uint64_t steps_ns[256];
    uint32_t durations_ns[256];
} phi_decoder;

/* Starts at the beginning of an image, which may have inherited the blocks in `live`. */
void phi_decoder_init(phi_decoder *decoder, const phi_trace *trace, phi_live *live);
void phi_decoder_fini(phi_decoder *decoder);

/* Makes a chunk the current one. Sets `bad` if it is unsound. */
void phi_decoder_load(phi_decoder *decoder, const phi_chunk_entry *entry, bool notes_only);

/* Says that all of this chunk will probably be loaded next. */
void phi_decoder_expect(phi_decoder *decoder, const phi_chunk_entry *entry);

enum phi_decoded {
    PHI_DECODED_EVENT,
    PHI_DECODED_LATER, /* the next event is at or after `limit_us`, and was left untouched */
    PHI_DECODED_ALL,   /* the chunk is used up */
    PHI_DECODED_BAD,
};

/* Applies the next event to the live blocks and describes it. The caller sets `event->frame`. */
enum phi_decoded phi_decode(phi_decoder *decoder, phi_event *event, uint64_t limit_us);

/* The same for a run of up to `room` calls, laid out as calls.h says. It stops before anything that
 * is no sound call, which phi_decode then tells of. Returns their number. */
size_t phi_decode_calls(phi_decoder *decoder, void *out, size_t room, uint32_t frame,
                        uint64_t limit_us);

/* Reads a phi_prediction's style; the column becomes `bad` if it is unsound. */
uint32_t phi_decode_style(const phi_trace *trace, phi_cursor *column);

/* Reads one block of a CHECKPOINT chunk, all but its frame; false if it is unsound. */
bool phi_decode_live_block(const phi_trace *trace, phi_cursor *column, phi_block *block);

#endif
