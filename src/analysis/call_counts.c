#include "analysis/call_counts.h"

#include <stdlib.h>

static void note_failure(phi_call_counts *counts, const phi_event *event)
{
    uint64_t *number = phi_map_put(&counts->failure_of_stack, event->stack);
    if (!*number) {
        *PHI_PUSH(&counts->failures) = (phi_failure){.first = phi_timed_call_of(event)};
        *number = counts->failures.count;
    }
    phi_failure *failure = &counts->failures.items[*number - 1];
    failure->count++;
    failure->largest_bytes = PHI_MAX(failure->largest_bytes, event->as.call.size);
    counts->failed_calls++;
}

/* Until the range ends, `threads` has a tally for each entry of the trace. */
static void feed_calls(void *self, phi_calls calls)
{
    phi_call_counts *counts = self;
    for (size_t i = 0; i < calls.count;) {
        uint32_t thread = phi_calls_at(calls, i)->thread;
        phi_amount freed = {0};
        uint64_t bytes = 0, allocator_ns = 0, first = i;
        for (const phi_event *event;
             i < calls.count && (event = phi_calls_at(calls, i))->thread == thread; i++) {
            uint64_t sign = phi_free_mask(event);
            bytes += event->block.size;
            freed.bytes += event->block.size & sign;
            freed.blocks -= sign;
            allocator_ns += event->duration_ns;
            counts->calls[event->call] += !(sign & event->replaced);
        }
        phi_thread_calls *tally = &counts->threads.items[thread];
        phi_amount_add(&tally->flow.allocated,
                       (phi_amount){bytes - freed.bytes, i - first - freed.blocks});
        phi_amount_add(&tally->flow.freed, freed);
        tally->allocator_ns += allocator_ns;
    }
}

static void feed_sampled_calls(void *self, phi_calls calls)
{
    phi_call_counts *counts = self;
    for (size_t i = 0; i < calls.count; i++) {
        const phi_event *event = phi_calls_at(calls, i);
        bool frees = event->kind == PHI_EVENT_FREE;
        phi_amount all = phi_block_amount(&event->block);
        phi_amount_add(phi_flow_part(&counts->threads.items[event->thread].flow, frees), all);

        /* A realloc counts by its new block, whether or not the old one was sampled. */
        if (!frees || (event->call != PHI_CALL_REALLOC && event->call != PHI_CALL_REALLOCARRAY))
            counts->calls[event->call] += all.blocks;
    }
}

static void feed(void *self, const phi_event *event)
{
    phi_call_counts *counts = self;
    if (event->kind == PHI_EVENT_CALL) {
        counts->threads.items[event->thread].allocator_ns += event->duration_ns;
        counts->unknown_frees += event->as.call.outcome == PHI_OUTCOME_UNKNOWN_BLOCK;
        if (event->as.call.outcome == PHI_OUTCOME_FAILED)
            note_failure(counts, event);
    } else {
        counts->faults += phi_is_fault(event);
        counts->waits += event->kind == PHI_EVENT_WAIT;
    }
}

static void release(void *self)
{
    phi_call_counts *counts = self;
    free(counts->threads.items);
    free(counts->failures.items);
    phi_map_fini(&counts->failure_of_stack);
}

static void begin(void *self)
{
    phi_call_counts *counts = self;
    const phi_trace *trace = counts->trace;
    release(self);
    *counts = (phi_call_counts){.trace = trace};
    counts->threads.count = counts->threads.capacity = trace->threads.count;
    counts->threads.items = phi_zalloc(trace->threads.count + 1, sizeof *counts->threads.items);
}

static int compare_tallies(const void *left, const void *right)
{
    const phi_thread_calls *a = left, *b = right;
    return phi_descending(a->flow.allocated.blocks, b->flow.allocated.blocks)
               ?: phi_descending(b->thread, a->thread);
}

static bool made_calls(const phi_thread_calls *tally)
{
    return tally->flow.allocated.blocks || tally->flow.freed.blocks || tally->allocator_ns;
}

static void finish(void *self)
{
    phi_call_counts *counts = self;
    phi_thread_calls *tallies = counts->threads.items;
    for (uint32_t i = 0; i < counts->threads.count; i++) {
        phi_thread_calls part = tallies[i],
                         *whole = &tallies[counts->trace->threads.items[i].first];
        if (!made_calls(&part))
            continue;
        tallies[i] = (phi_thread_calls){0};
        phi_amount_add(&whole->flow.allocated, part.flow.allocated);
        phi_amount_add(&whole->flow.freed, part.flow.freed);
        whole->allocator_ns += part.allocator_ns;
        whole->thread = i;
    }
    size_t kept = 0;
    for (size_t i = 0; i < counts->threads.count; i++)
        if (made_calls(&tallies[i]))
            tallies[kept++] = tallies[i];
    counts->threads.count = kept;
    qsort(tallies, kept, sizeof *tallies, compare_tallies);
}

void phi_call_counts_init(phi_call_counts *counts, phi_query *query)
{
    *counts = (phi_call_counts){.trace = query->scope->trace};
    begin(counts);
    phi_query_add(query, (phi_consumer){counts, .sums_before = PHI_SUMS_ANY, .feed = feed,
                                        .feed_calls = phi_scope_sample_bytes(query->scope)
                                                          ? feed_sampled_calls
                                                          : feed_calls,
                                        .begin = begin, .finish = finish, .release = release});
}
