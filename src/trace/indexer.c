#include "trace/indexer.h"

#include "util/units.h"

enum {
    STRETCH_EVENTS = 1 << 20, /* take about 10 ms to decode */
    EVENTS_PER_ROW = 64,      /* a row takes about 5 bytes, and an event at least half a byte */
    STRETCH_FACTOR_MAX = 8,
    ROWS_MAX = 1 << 17, /* more would keep the rings waiting */
    FIRST_SLOT_BITS = 8,
    SLOTS_PER_ROW = 2,
};

uint64_t phi_stretch_events(void)
{
    const char *typed = getenv("PANOHEAP_INDEX");
    uint64_t events;
    phi_error error;
    if (typed && strcmp(typed, "off") == 0)
        return 0;
    return typed && phi_parse_count(typed, &events, &error) == 0 ? events : STRETCH_EVENTS;
}

static size_t slot_count(const phi_indexer *indexer)
{
    return (size_t)1 << (64 - indexer->slot_shift);
}

void phi_indexer_init(phi_indexer *indexer, uint32_t process, uint64_t stretch_events)
{
    *indexer =
        (phi_indexer){.slot_shift = 64 - FIRST_SLOT_BITS,
                      .summary = {PHI_CHUNK_INDEX, process, .numbers = {PHI_PART_SUMMARY}},
                      .old_blocks = {PHI_CHUNK_INDEX, process, .numbers = {PHI_PART_OLD_BLOCKS}},
                      .stretch_events = stretch_events};
    indexer->slots = phi_zalloc(slot_count(indexer), sizeof *indexer->slots);
    indexer->hints = phi_zalloc(PHI_ROW_HINTS, sizeof *indexer->hints);
    *PHI_PUSH(&indexer->rows) = (phi_index_row){.tag_and_class = UINT64_MAX};
}

void phi_indexer_fini(phi_indexer *indexer)
{
    phi_chunk_fini(&indexer->summary);
    phi_chunk_fini(&indexer->old_blocks);
    free(indexer->ns_by_thread.items);
    free(indexer->busy_threads.items);
    free(indexer->slots);
    free(indexer->hints);
    free(indexer->rows.items);
    free(indexer->untimed.items);
    free(indexer->predictions);
    *indexer = (phi_indexer){0};
}

/* The slot that has this row, or else the empty one that it would get. */
static uint32_t *find_slot(const phi_indexer *indexer, uint64_t stack_and_thread,
                           uint64_t tag_and_class)
{
    uint64_t hash = stack_and_thread * 0x9e3779b97f4a7c15u + tag_and_class * 0xc2b2ae3d27d4eb4fu;
    for (size_t at = hash >> indexer->slot_shift;; at++) {
        uint32_t *slot = &indexer->slots[at & (slot_count(indexer) - 1)];
        const phi_index_row *row = &indexer->rows.items[*slot];
        if (!*slot ||
            (row->stack_and_thread == stack_and_thread && row->tag_and_class == tag_and_class))
            return slot;
    }
}

static void grow_slots(phi_indexer *indexer)
{
    free(indexer->slots);
    indexer->slot_shift--;
    indexer->slots = phi_zalloc(slot_count(indexer), sizeof *indexer->slots);
    for (uint32_t i = 1; i < indexer->rows.count; i++) {
        const phi_index_row *row = &indexer->rows.items[i];
        *find_slot(indexer, row->stack_and_thread, row->tag_and_class) = i;
    }
}

uint32_t phi_indexer_row_slow(phi_indexer *indexer, uint64_t stack_and_thread,
                              uint64_t tag_and_class)
{
    if (indexer->rows.count * SLOTS_PER_ROW > slot_count(indexer))
        grow_slots(indexer);
    uint32_t *slot = find_slot(indexer, stack_and_thread, tag_and_class);
    if (!*slot) {
        *slot = (uint32_t)indexer->rows.count;
        *PHI_PUSH(&indexer->rows) =
            (phi_index_row){.stack_and_thread = stack_and_thread, .tag_and_class = tag_and_class};
    }
    return *phi_indexer_hint(indexer, stack_and_thread, tag_and_class) = *slot;
}

void phi_indexer_free_slow(phi_indexer *indexer, const phi_block *block)
{
    if (block->id > indexer->old_id) {
        uint32_t row = phi_indexer_row(indexer, block);
        phi_index_count(&indexer->rows.items[row].freed, block->size);
        return;
    }
    phi_bytes *columns = indexer->old_blocks.columns;
    phi_put_number(&columns[PHI_INDEX_ID], phi_zigzag(block->id - indexer->last_old_id));
    phi_put_number(&columns[PHI_INDEX_STACK],
                   phi_zigzag((uint64_t)block->stack - indexer->last_old_stack));
    phi_put_number(&columns[PHI_INDEX_OWNER], block->thread);
    phi_put_number(&columns[PHI_INDEX_OWNER], block->tag);
    phi_put_number(&columns[PHI_INDEX_SIZE], block->size);
    indexer->last_old_id = block->id;
    indexer->last_old_stack = block->stack;
}

void phi_indexer_switch_thread(phi_indexer *indexer, uint32_t thread)
{
    if (indexer->thread_ns) {
        uint64_t *ns = PHI_AT(&indexer->ns_by_thread, indexer->thread);
        if (!*ns)
            *PHI_PUSH(&indexer->busy_threads) = indexer->thread;
        *ns += indexer->thread_ns;
    }
    indexer->thread = thread;
    indexer->thread_ns = 0;
}

void phi_indexer_end_totals(phi_indexer *indexer)
{
    phi_index_amount allocated = indexer->allocated, freed = indexer->freed;
    PHI_PUT_NUMBERS(&indexer->summary.columns[PHI_INDEX_FLOW], allocated.blocks, allocated.bytes,
                    phi_zigzag(allocated.blocks - freed.blocks),
                    phi_zigzag(allocated.bytes - freed.bytes), (uint64_t)indexer->rise_bytes);
    indexer->allocated = indexer->freed = (phi_index_amount){0};
    indexer->rise_bytes = 0;

    phi_indexer_switch_thread(indexer, indexer->thread);
    phi_bytes *times = &indexer->summary.columns[PHI_INDEX_TIME];
    phi_put_number(times, indexer->busy_threads.count);
    for (size_t i = 0; i < indexer->busy_threads.count; i++) {
        uint32_t thread = indexer->busy_threads.items[i];
        PHI_PUT_NUMBERS(times, thread, indexer->ns_by_thread.items[thread]);
        indexer->ns_by_thread.items[thread] = 0;
    }
    indexer->busy_threads.count = 0;
}

/* Only a thread's last one can still get its time. */
void phi_indexer_note_untimed(phi_indexer *indexer, uint32_t thread, unsigned call,
                              const phi_block *block)
{
    size_t count = indexer->untimed.count;
    indexer->untimed.count -= count && indexer->untimed.items[count - 1].thread == thread;
    *PHI_PUSH(&indexer->untimed) = (phi_untimed_free){thread, (uint8_t)call, *block};
}

static void hand_over(phi_chunk *chunk, const uint64_t *numbers, phi_chunk *part)
{
    chunk->numbers[PHI_INDEX_EVENTS] = numbers[PHI_EVENTS_COUNT];
    *part = *chunk;
    memset(chunk->columns, 0, sizeof chunk->columns);
}

bool phi_indexer_end_chunk(phi_indexer *indexer, const uint64_t *numbers, phi_chunk *part)
{
    if (!indexer->old_blocks.columns[PHI_INDEX_ID].count)
        return false;
    hand_over(&indexer->old_blocks, numbers, part);
    indexer->last_old_id = indexer->last_old_stack = 0;
    return true;
}

bool phi_indexer_is_due(const phi_indexer *indexer, const uint64_t *numbers)
{
    if (!indexer->stretch_events)
        return false;
    uint64_t events = numbers[PHI_EVENTS_COUNT] - indexer->first_events;
    const phi_bytes *columns = indexer->summary.columns;
    return (events >= indexer->stretch_events && events / EVENTS_PER_ROW >= indexer->rows.count) ||
           events / STRETCH_FACTOR_MAX >= indexer->stretch_events ||
           indexer->rows.count >= ROWS_MAX || indexer->untimed.count >= ROWS_MAX ||
           columns[PHI_INDEX_FLOW].count + columns[PHI_INDEX_TIME].count >= PHI_COLUMN_BYTES_FULL;
}

static void put_rows(phi_indexer *indexer)
{
    phi_bytes *columns = indexer->summary.columns;
    uint64_t last_stack = 0;
    for (size_t i = 1; i < indexer->rows.count; i++) {
        const phi_index_row *row = &indexer->rows.items[i];
        uint64_t stack = (uint32_t)row->stack_and_thread;
        PHI_ASSERT(row->allocated.blocks && row->allocated.blocks >= row->freed.blocks);
        uint64_t size = row->allocated.bytes / row->allocated.blocks;
        uint64_t left = row->allocated.blocks - row->freed.blocks;
        phi_put_number(&columns[PHI_INDEX_STACK], phi_zigzag(stack - last_stack));
        PHI_PUT_NUMBERS(&columns[PHI_INDEX_OWNER], row->stack_and_thread >> 32,
                        row->tag_and_class >> 8);
        phi_put_number(&columns[PHI_INDEX_SIZE], size);
        PHI_PUT_NUMBERS(&columns[PHI_INDEX_COUNT], row->allocated.blocks, left);
        PHI_PUT_NUMBERS(&columns[PHI_INDEX_REST], row->allocated.bytes % row->allocated.blocks,
                        phi_zigzag(row->allocated.bytes - row->freed.bytes - left * size));
        last_stack = stack;
    }
    indexer->rows.count = 1;
    memset(indexer->hints, 0, PHI_ROW_HINTS * sizeof *indexer->hints);
    memset(indexer->slots, 0, slot_count(indexer) * sizeof *indexer->slots);
}

/* All that it takes to decode the next chunk without addresses. */
static void put_models(phi_indexer *indexer, const phi_models *models)
{
    phi_bytes *out = &indexer->summary.columns[PHI_INDEX_MODEL];
    for (size_t i = 0; i < PHI_MODELS; i++) {
        const phi_model *model = models->by_thread[i];
        PHI_PUT_NUMBERS(out, model ? model->last_stack : 0, model ? model->last_freed_id : 0);
    }
    if (!indexer->predictions)
        indexer->predictions = phi_zalloc(PHI_PREDICTIONS, sizeof *indexer->predictions);
    for (size_t i = 0, next = 0; i < PHI_PREDICTIONS; i++) {
        const phi_prediction *now = &models->predictions[i];
        phi_prediction *before = &indexer->predictions[i];
        if (memcmp(now, before, sizeof *now) == 0)
            continue;
        PHI_PUT_NUMBERS(out, i - next, now->size, now->style, phi_zigzag(now->next_stack - i));
        *before = *now;
        next = i + 1;
    }
}

void phi_indexer_end_stretch(phi_indexer *indexer, const uint64_t *numbers,
                             const phi_models *models, phi_chunk *part)
{
    phi_indexer_end_totals(indexer);
    put_rows(indexer);
    put_models(indexer, models);
    for (size_t i = 0; i < indexer->untimed.count; i++) {
        const phi_untimed_free *last = &indexer->untimed.items[i];
        const phi_block *block = &last->block;
        PHI_PUT_NUMBERS(&indexer->summary.columns[PHI_INDEX_UNTIMED], last->thread, last->call,
                        block->id, block->size, block->stack, block->thread, block->tag);
    }
    indexer->untimed.count = 0;
    indexer->summary.numbers[PHI_INDEX_FIRST_EVENTS] = indexer->first_events;
    hand_over(&indexer->summary, numbers, part);
    indexer->first_events = numbers[PHI_EVENTS_COUNT];
    indexer->old_id = numbers[PHI_EVENTS_ALLOCATIONS];
}
