#include "collect/writer/guard_history.h"

#include "base/page.h"
#include "util/search.h"

phi_guard_history *phi_guard_history_open(const phi_guard_settings *settings, uint64_t start_us)
{
    phi_guard_history *history = phi_zalloc(1, sizeof *history);
    uint64_t length = 2 * PHI_MAX(phi_guard_queue_length(settings), 1024u);
    const uint64_t lengths[PHI_FREED_QUEUES] = {
        length, length, settings->mode == PHI_GUARD_PAGES ? 2 * PHI_GUARD_PAGED_SLOTS : 1};
    for (size_t i = 0; i < PHI_FREED_QUEUES; i++)
        history->queues[i] = (phi_freed_queue){.items = phi_zalloc(lengths[i], sizeof(phi_freed)),
                                               .mask = lengths[i] - 1};
    history->settings = *settings;
    *PHI_PUSH(&history->epochs) = (phi_epoch){.start_us = start_us};
    return history;
}

void phi_guard_history_close(phi_guard_history *history)
{
    if (!history)
        return;
    for (size_t i = 0; i < PHI_FREED_QUEUES; i++)
        free(history->queues[i].items);
    free(history->epochs.items);
    free(history);
}

void phi_guard_history_end_frame(phi_guard_history *history, uint64_t time_us, uint64_t allocations,
                                 const uint64_t *frames)
{
    *PHI_PUSH(&history->epochs) =
        (phi_epoch){allocations,
                    time_us,
                    {(uint32_t)frames[PHI_FRAMES_PRESENT], (uint32_t)frames[PHI_FRAMES_API],
                     (uint32_t)frames[PHI_FRAMES_FUNCTION]}};
}

static phi_freed *find_newest(const phi_freed_queue *queue, uint64_t address, uint64_t size)
{
    for (uint64_t age = 1; age <= PHI_MIN(queue->count, queue->mask + 1); age++) {
        phi_freed *freed = &queue->items[(queue->count - age) & queue->mask];
        if (freed->address == address &&
            (size == UINT64_MAX || !freed->thread ||
             phi_fault_is_size_of(size, freed->size_and_tag >> 16, phi_page_bytes())))
            return freed;
    }
    return NULL;
}

/* Of two blocks at one address, the later was also allocated later. */
static bool is_later(const phi_freed *freed, const phi_freed *other)
{
    return freed->epoch != other->epoch ? freed->epoch > other->epoch
                                        : other->thread && freed->id > other->id;
}

phi_freed *phi_guard_history_find(phi_guard_history *history, uint64_t address, uint64_t size)
{
    phi_freed *latest = NULL;
    for (size_t i = 0; i < PHI_FREED_QUEUES; i++) {
        phi_freed *freed = find_newest(&history->queues[i], address, size);
        if (freed && (!latest || is_later(freed, latest)))
            latest = freed;
    }
    return latest;
}

size_t phi_guard_history_epoch_of_block(const phi_guard_history *history, uint64_t id)
{
    return PHI_FIRST_WHERE(i, 1, history->epochs.count,
                           history->epochs.items[i].allocations >= id) -
           1;
}

size_t phi_guard_history_epoch_at(const phi_guard_history *history, uint64_t time_us)
{
    return PHI_FIRST_WHERE(i, 1, history->epochs.count,
                           history->epochs.items[i].start_us >= time_us) -
           1;
}
