/* Feeds the events of a scope to any number of analyses, in one replay. */
#ifndef PHI_QUERY_PASS_H
#define PHI_QUERY_PASS_H

#include "query/scope.h"

typedef struct phi_pass phi_pass;

/* An analysis, as the pass sees it. Any function may be NULL. Blocks are those of the scope's heap,
 * whatever its kind. If it is sampled they have weights (trace/weights.h): sizes add up as ever,
 * but count blocks with phi_block_count. */
typedef struct {
    void *self;
    bool ignores_calls;    /* it need not be fed ALLOC and FREE, which saves time */
    bool reads_addresses;  /* of heap blocks; decoding them takes time */
    bool gets_heap_events; /* `feed` wants the trace's own HEAP events, of which there are many */

    /* The ways of trace/sums.h in which `feed` can take calls before the range, and inside it. With
     * any before it, `stop` sees only the blocks that were allocated in the range. The index is
     * used only if all consumers that need calls have some way before the range. */
    uint8_t sums_before, sums_inside;
    uint32_t exact_frame; /* whose calls it needs even so; 0 for none */

    /* Gets each event up to the end of the range. Before the range, some may be left out, as
     * phi_replay_open describes. A LATE_TIME call has the block and the call of its FREE, and ALLOC
     * and FREE have neither text nor detail. */
    void (*feed)(void *self, const phi_event *event);

    /* If set, it gets ALLOC and FREE instead, a run at a time, which is faster. */
    void (*feed_calls)(void *self, phi_calls calls);

    /* The range starts: forget all counts, and keep what is live. */
    void (*begin)(void *self);

    /* The range has ended. */
    void (*finish)(void *self);

    /* The replay has reached `until`, so its live blocks can be read. */
    void (*stop)(void *self, const phi_pass *pass);

    /* Gets the events between the end of the range and `until`, but for ALLOC and FREE. */
    void (*feed_late)(void *self, const phi_event *event);
    bool gets_late_frees; /* it gets those too, but may miss the blocks that are allocated there */

    /* Gets the events of every heap of `kind`, up to `until`, whichever heap the scope has. */
    const phi_heap_kind *kind;
    phi_heap_listener *feed_heap;

    void (*release)(void *self); /* called by the query that it was added to */
} phi_consumer;

/* Consumers are called in the order given; one gets a whole run of calls before the next. */
void phi_pass_run(const phi_scope *scope, const phi_consumer *consumers, size_t count);

/* The same for a trace that is still growing, which has no range: open, then drain after each
 * phi_trace_refresh. Closing finishes the consumers. */
phi_pass *phi_pass_open(const phi_scope *scope, const phi_consumer *consumers, size_t count);
void phi_pass_drain(phi_pass *pass);
void phi_pass_close(phi_pass *pass);

/* For `stop`: visits the live blocks of the scope's heap; `cursor` starts at 0. */
const phi_block *phi_pass_next_live(const phi_pass *pass, size_t *cursor);

#endif
