#include "trace/checkpoint.h"

#include <stdlib.h>

static bool is_part_of(const phi_chunk_entry *entry, uint64_t reset)
{
    return entry->type == PHI_CHUNK_CHECKPOINT && entry->numbers[PHI_CHECKPOINT_RESET] == reset;
}

size_t phi_checkpoint_choose(const phi_trace *trace, const phi_replay_desc *desc)
{
    const phi_process *process = &trace->processes.items[desc->process];
    const phi_chunk_list *chunks = &trace->file->streams.items[desc->process];
    enum phi_frame_source source = phi_replay_frame_source(trace, desc);
    uint64_t slice_ns = trace->recording.slice_ns;

    /* Checkpoints lack inherited blocks, and only the recording's own slices are marked. */
    if (process->forked_from >= 0 ||
        (source == PHI_FRAMES_TIME && desc->slice_ns && desc->slice_ns != slice_ns))
        return 0;

    size_t chosen = 0, candidate = 0;
    uint64_t frames_ended = 0;
    for (size_t i = 0; i < chunks->count; i++) {
        const phi_chunk_entry *entry = &chunks->items[i];
        if (candidate && is_part_of(entry, chunks->items[candidate].numbers[PHI_EVENTS_RESET]) &&
            entry->numbers[PHI_CHECKPOINT_IS_LAST])
            chosen = candidate;
        if (entry->type != PHI_CHUNK_EVENTS)
            continue;
        if (source == PHI_FRAMES_TIME)
            frames_ended =
                (1000 * entry->numbers[PHI_EVENTS_FIRST_US] - process->start_ns) / slice_ns;
        if (entry->numbers[PHI_EVENTS_RESET] && frames_ended + 1 < desc->first_frame)
            candidate = i;
        frames_ended = entry->numbers[PHI_EVENTS_FRAMES + source];
    }
    return chosen;
}

/* In place, since qsort would double the memory. */
static void sift_down(phi_block *blocks, size_t at, size_t count)
{
    phi_block moving = blocks[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && blocks[child + 1].id > blocks[child].id;
        if (blocks[child].id <= moving.id)
            break;
        blocks[at] = blocks[child];
    }
    blocks[at] = moving;
}

static void sort_by_id(phi_block *blocks, size_t count)
{
    for (size_t at = count / 2; at-- > 0;)
        sift_down(blocks, at, count);
    while (count > 1) {
        phi_block highest = blocks[0];
        blocks[0] = blocks[--count];
        blocks[count] = highest;
        sift_down(blocks, 0, count);
    }
}

static bool read_parts(const phi_trace *trace, const phi_chunk_list *chunks, size_t reset_index,
                       phi_live *live)
{
    phi_loaded_chunk chunk = {0};
    bool sound = true;
    for (size_t i = reset_index; sound && i < chunks->count; i++) {
        if (!is_part_of(&chunks->items[i], chunks->items[reset_index].numbers[PHI_EVENTS_RESET]))
            continue;
        sound = phi_chunk_load(&chunk, trace->file->fd, chunks->items[i].offset) == PHI_LOAD_OK;
        phi_cursor column = sound ? phi_chunk_unpack(&chunk, 0) : (phi_cursor){0};
        sound &= !column.bad;
        while (sound && column.at != column.end)
            sound = phi_decode_live_block(trace, &column, PHI_PUSH(&live->old));
    }
    phi_chunk_unload(&chunk);
    return sound;
}

bool phi_checkpoint_load(const phi_trace *trace, uint32_t process, size_t reset_index,
                         const uint64_t *frame_ends, size_t frame_count, phi_live *live)
{
    bool sound = read_parts(trace, &trace->file->streams.items[process], reset_index, live);
    size_t count = sound ? live->old.count : 0, ended = 0;
    sort_by_id(live->old.items, count);

    /* Each block is added back into the place that it already has. */
    live->old.count = 0;
    for (uint64_t previous_id = 0; live->old.count < count;) {
        phi_block block = live->old.items[live->old.count];
        if (block.id == previous_id || block.id > live->last_id)
            return false;
        while (ended < frame_count && frame_ends[ended] < block.id)
            ended++;
        block.frame = (uint32_t)ended + 1;
        phi_live_add_old(live, &block);
        previous_id = block.id;
    }
    return sound;
}
