/* Makes the INDEX chunks of one process image from its calls, in the collector and for the cache.
 */
#ifndef PHI_TRACE_INDEXER_H
#define PHI_TRACE_INDEXER_H

#include "trace/model.h"
#include "trace/sums.h"

/* The fewest events in a stretch; 0 if PANOHEAP_INDEX turns the index off. */
uint64_t phi_stretch_events(void);

typedef struct {
    uint64_t bytes, blocks;
} phi_index_amount;

/* The blocks of one stack, thread, tag and class of size that the stretch has allocated. */
typedef struct {
    uint64_t stack_and_thread, tag_and_class;
    phi_index_amount allocated, freed;
} phi_index_row;

typedef struct {
    uint32_t thread;
    uint8_t call;
    phi_block block;
} phi_untimed_free;

enum { PHI_RECENT_ROWS = 1 << 14, PHI_ROW_HINTS = 1 << 15 };

typedef struct {
    /* Since the last frame's end or mark. */
    phi_index_amount allocated, freed;
    int64_t rise_bytes;
    uint32_t thread;
    uint64_t thread_ns; /* since the last call of another thread */
    PHI_VECTOR(uint64_t) ns_by_thread;
    PHI_VECTOR(uint32_t) busy_threads;

    /* Of the stretch. */
    uint64_t old_id, first_events;
    uint32_t *slots; /* a hash table of positions in `rows` */
    unsigned slot_shift;
    uint32_t *hints; /* likely rows; unlike `slots`, what is in use of it stays in the cache */
    PHI_VECTOR(phi_index_row) rows; /* in the order of their first use; the first matches nothing */
    PHI_VECTOR(phi_untimed_free) untimed;
    phi_chunk summary;
    phi_prediction *predictions; /* at its start; NULL in the first */

    /* Of the chunk. */
    phi_chunk old_blocks;
    uint64_t last_old_id;
    uint32_t last_old_stack;

    uint64_t stretch_events;

    /* Most blocks die young, and their rows are then known by their ids. */
    uint64_t last_id; /* kept by phi_indexer_alloc only */
    uint32_t recent_rows[PHI_RECENT_ROWS];
} phi_indexer;

/* With `stretch_events` of 0 it must get no calls, and makes no chunks. */
void phi_indexer_init(phi_indexer *indexer, uint32_t process, uint64_t stretch_events);
void phi_indexer_fini(phi_indexer *indexer);

/* For each event that phi_ends_totals picks. */
void phi_indexer_end_totals(phi_indexer *indexer);

void phi_indexer_note_untimed(phi_indexer *indexer, uint32_t thread, unsigned call,
                              const phi_block *block);

/* In the next three, `numbers` are those of the latest EVENTS chunk, and the caller takes over the
 * columns of `part`. This one returns whether there is a part, which goes before that chunk. */
bool phi_indexer_end_chunk(phi_indexer *indexer, const uint64_t *numbers, phi_chunk *part);

/* Whether the stretch should end with this chunk. */
bool phi_indexer_is_due(const phi_indexer *indexer, const uint64_t *numbers);

/* `models` are the coder's after that chunk. */
void phi_indexer_end_stretch(phi_indexer *indexer, const uint64_t *numbers,
                             const phi_models *models, phi_chunk *part);

/* The rest runs for every allocation and free, and so is inlined. */

uint32_t phi_indexer_row_slow(phi_indexer *indexer, uint64_t stack_and_thread,
                              uint64_t tag_and_class);
void phi_indexer_free_slow(phi_indexer *indexer, const phi_block *block);
void phi_indexer_switch_thread(phi_indexer *indexer, uint32_t thread);

PHI_INLINE uint32_t *phi_indexer_hint(phi_indexer *indexer, uint64_t stack_and_thread,
                                      uint64_t tag_and_class)
{
    /* Workers run the same stacks by turns, so the thread counts too. */
    uint64_t spread = 257 * (tag_and_class + 37 * (stack_and_thread >> 32));
    return &indexer->hints[(stack_and_thread + spread) % PHI_ROW_HINTS];
}

/* Its position in `rows`, which may move. */
PHI_INLINE uint32_t phi_indexer_row(phi_indexer *indexer, const phi_block *block)
{
    uint64_t stack_and_thread = block->stack | (uint64_t)block->thread << 32;
    uint64_t tag_and_class = (uint64_t)block->tag << 8 | phi_size_class_of(block->size);
    uint32_t at = *phi_indexer_hint(indexer, stack_and_thread, tag_and_class);
    const phi_index_row *row = &indexer->rows.items[at];
    if (PHI_LIKELY(row->stack_and_thread == stack_and_thread &&
                   row->tag_and_class == tag_and_class))
        return at;
    return phi_indexer_row_slow(indexer, stack_and_thread, tag_and_class);
}

PHI_INLINE void phi_index_count(phi_index_amount *amount, uint64_t size)
{
    amount->bytes += size;
    amount->blocks++;
}

/* These two keep the sums, and leave the totals to phi_indexer_add_totals. */
PHI_INLINE void phi_indexer_sum_alloc(phi_indexer *indexer, const phi_block *block)
{
    uint32_t row = phi_indexer_row(indexer, block);
    indexer->recent_rows[block->id % PHI_RECENT_ROWS] = row;
    phi_index_count(&indexer->rows.items[row].allocated, block->size);
}

/* `last_id` is that of the latest allocation. */
PHI_INLINE void phi_indexer_sum_free(phi_indexer *indexer, const phi_block *block, uint64_t last_id)
{
    uint64_t id = block->id;
    if (PHI_LIKELY(id > indexer->old_id && last_id - id < PHI_RECENT_ROWS))
        phi_index_count(&indexer->rows.items[indexer->recent_rows[id % PHI_RECENT_ROWS]].freed,
                        block->size);
    else /* a copy, so that the block can stay in registers above */
        phi_indexer_free_slow(indexer, &(phi_block){.id = id,
                                                    .size = block->size,
                                                    .stack = block->stack,
                                                    .thread = block->thread,
                                                    .tag = block->tag});
}

/* `rise_bytes` is the most that these calls had gained after any of their allocations. */
PHI_INLINE void phi_indexer_add_totals(phi_indexer *indexer, phi_index_amount allocated,
                                       phi_index_amount freed, int64_t rise_bytes)
{
    int64_t gained_bytes = (int64_t)(indexer->allocated.bytes - indexer->freed.bytes);
    indexer->rise_bytes = PHI_MAX(indexer->rise_bytes, gained_bytes + rise_bytes);
    indexer->allocated.bytes += allocated.bytes;
    indexer->allocated.blocks += allocated.blocks;
    indexer->freed.bytes += freed.bytes;
    indexer->freed.blocks += freed.blocks;
}

/* Both sums and totals, for one event. */
PHI_INLINE void phi_indexer_alloc(phi_indexer *indexer, const phi_block *block)
{
    indexer->last_id = block->id;
    phi_indexer_sum_alloc(indexer, block);
    phi_indexer_add_totals(indexer, (phi_index_amount){block->size, 1}, (phi_index_amount){0},
                           (int64_t)block->size);
}

PHI_INLINE void phi_indexer_free(phi_indexer *indexer, const phi_block *block)
{
    phi_indexer_sum_free(indexer, block, indexer->last_id);
    phi_index_count(&indexer->freed, block->size);
}

/* The duration of an ALLOC or a FREE, as a reader sees it. */
PHI_INLINE void phi_indexer_spend(phi_indexer *indexer, uint32_t thread, uint64_t duration_ns)
{
    if (PHI_UNLIKELY(thread != indexer->thread))
        phi_indexer_switch_thread(indexer, thread);
    indexer->thread_ns += duration_ns;
}

#endif
