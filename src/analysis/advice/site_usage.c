#include "analysis/advice/site_usage.h"

#include <stdlib.h>

/* In `grown`: the buffer's steps are being counted. Any other value is the size that its one step
 * so far left behind, plus 1. */
#define COUNTED UINT64_MAX

void phi_site_usage_add(phi_site_usage *sum, const phi_site_usage *more)
{
    if (more->allocated.blocks && (!sum->allocated.blocks || more->min_size < sum->min_size))
        sum->min_size = more->min_size;
    sum->max_size = PHI_MAX(sum->max_size, more->max_size);
    phi_amount_add(&sum->allocated, more->allocated);
    sum->recorded += more->recorded;
    sum->variance += more->variance;
    sum->steady_calls += more->steady_calls;
    sum->steady_frees += more->steady_frees;
    sum->past_frame += more->past_frame;
    sum->past_next_frame += more->past_next_frame;
    sum->resized += more->resized;
    sum->longest_frames = PHI_MAX(sum->longest_frames, more->longest_frames);
    sum->align_log2 = PHI_MAX(sum->align_log2, more->align_log2);

    phi_growth *growth = &sum->growth;
    growth->steps += more->growth.steps;
    growth->steady_steps += more->growth.steady_steps;
    growth->realloc_steps += more->growth.realloc_steps;
    growth->buffers += more->growth.buffers;
    growth->other_changes += more->growth.other_changes;
    growth->outgrown_bytes += more->growth.outgrown_bytes;
    growth->copied_bytes += more->growth.copied_bytes;
    growth->steady_copied_bytes += more->growth.steady_copied_bytes;
    growth->final_bytes = PHI_MAX(growth->final_bytes, more->growth.final_bytes);
}

static bool is_steady(const phi_site_usages *usage, uint32_t frame)
{
    return frame >= usage->steady.first && frame <= usage->steady.last;
}

const phi_site_usage *phi_site_usage_of(const phi_site_usages *usage, uint32_t stack)
{
    static const phi_site_usage none;
    return usage->entry_of[stack] ? &usage->entries.items[usage->entry_of[stack] - 1].usage : &none;
}

PHI_NOINLINE static void add_entry(phi_site_usages *usage, uint32_t stack)
{
    phi_callstack path = phi_callstack_top(usage->scope->callstacks, stack, 1);
    uint32_t function = path.count ? path.calls[path.wrappers]->name : 0;
    while (usage->newest.count <= function)
        *PHI_PUSH(&usage->newest) = (phi_newest_block){0};
    *PHI_PUSH(&usage->entries) = (phi_site_usage_entry){.function = function};
    usage->entry_of[stack] = (uint32_t)usage->entries.count;
}

/* It lasts until that of a new stack is asked for. */
PHI_INLINE phi_site_usage_entry *entry_of(phi_site_usages *usage, uint32_t stack)
{
    if (PHI_UNLIKELY(!usage->entry_of[stack]))
        add_entry(usage, stack);
    return &usage->entries.items[usage->entry_of[stack] - 1];
}

PHI_INLINE phi_newest_block *newest_of(phi_site_usages *usage, uint32_t stack)
{
    uint32_t function = entry_of(usage, stack)->function;
    return &usage->newest.items[function];
}

static void count_step(phi_site_usages *usage, const phi_newest_block *larger, uint64_t old_size,
                       bool has_moved)
{
    phi_growth *growth = &entry_of(usage, larger->stack)->usage.growth;
    uint64_t copied_bytes = has_moved ? old_size : 0;
    growth->steps++;
    growth->outgrown_bytes += old_size;
    growth->copied_bytes += copied_bytes;
    growth->final_bytes = PHI_MAX(growth->final_bytes, larger->size);
    if (is_steady(usage, larger->frame)) {
        growth->steady_steps++;
        growth->steady_copied_bytes += copied_bytes;
    }
}

/* What `grown` had for the block, or 0. */
PHI_INLINE uint64_t take_history(phi_site_usages *usage, const phi_block *block)
{
    phi_grown_blocks *grown = usage->grown;
    phi_map_entry *recent = &grown->recent[block->id % PHI_GROWN_RECENT];
    if (recent->key == block->id) {
        recent->key = 0;
        return recent->value;
    }
    const uint64_t *older =
        block->id <= grown->highest_older_id ? phi_map_find(&grown->older, block->id) : NULL;
    uint64_t history = older ? *older : 0;
    if (older)
        phi_map_remove(&grown->older, block->id);
    return history;
}

static void set_history(phi_site_usages *usage, uint64_t id, uint64_t history)
{
    phi_grown_blocks *grown = usage->grown;
    phi_map_entry *recent = &grown->recent[id % PHI_GROWN_RECENT];
    if (recent->key) {
        *phi_map_put(&grown->older, recent->key) = recent->value;
        grown->highest_older_id = PHI_MAX(grown->highest_older_id, recent->key);
    }
    *recent = (phi_map_entry){id, history};
}

static void note_handover(phi_site_usages *usage, uint32_t from, uint32_t to)
{
    if (from != to)
        ++*phi_map_put(&usage->handovers, (uint64_t)from << 32 | to);
}

static void note_realloc(phi_site_usages *usage, const phi_block *block,
                         const phi_newest_block *made)
{
    const phi_block *old = &usage->replaced;
    phi_site_usage *stack = &entry_of(usage, block->stack)->usage;
    uint64_t history = take_history(usage, old);
    stack->resized++;
    if (block->size <= old->size) {
        stack->growth.other_changes++;
        return;
    }
    count_step(usage, made, old->size, block->address != old->address);
    stack->growth.realloc_steps++;
    stack->growth.buffers += history != COUNTED;
    if (history == COUNTED)
        note_handover(usage, old->stack, block->stack);
    set_history(usage, block->id, COUNTED);
}

PHI_INLINE void note_alloc(phi_site_usages *usage, const phi_event *event)
{
    const phi_block *block = &event->block;
    phi_site_usage *stack = &entry_of(usage, block->stack)->usage;
    if (!stack->allocated.blocks || block->size < stack->min_size)
        stack->min_size = block->size;
    stack->max_size = PHI_MAX(stack->max_size, block->size);
    stack->align_log2 = PHI_MAX(stack->align_log2, block->align_log2);
    phi_amount_add(&stack->allocated, (phi_amount){block->size, 1});
    stack->steady_calls += is_steady(usage, event->frame);

    phi_newest_block *newest = newest_of(usage, block->stack);
    *newest = (phi_newest_block){block->id, block->size, block->stack, block->thread, event->frame};
    if (event->replaced) {
        note_realloc(usage, block, newest);
        newest->id = 0;
    }
}

/* Allocate, copy and free shows as the free of an older block of the function that has just made a
 * larger one. That also happens by chance, so it counts only from a buffer's second step on. */
PHI_INLINE void look_for_copy(phi_site_usages *usage, const phi_event *event)
{
    const phi_block *old = &event->block;
    phi_newest_block *newest = newest_of(usage, old->stack), made = *newest;
    uint64_t history = take_history(usage, old);
    newest->id = 0;
    if (made.id <= old->id || made.thread != event->thread || event->frame - made.frame > 1)
        return;
    if (made.size <= old->size) {
        entry_of(usage, made.stack)->usage.growth.other_changes++;
        return;
    }
    if (history && history != COUNTED) {
        phi_newest_block first = {old->id, old->size, old->stack, old->thread, old->frame};
        count_step(usage, &first, history - 1, true);
        entry_of(usage, old->stack)->usage.growth.buffers++;
    }
    if (history) {
        count_step(usage, &made, old->size, true);
        note_handover(usage, old->stack, made.stack);
    }
    set_history(usage, made.id, history ? COUNTED : old->size + 1);
}

PHI_INLINE void note_lifetime(phi_site_usages *usage, const phi_block *block, uint32_t now)
{
    phi_site_usage *stack = &entry_of(usage, block->stack)->usage;
    uint32_t frames = (uint32_t)phi_excess(now, PHI_MAX(block->frame, 1));
    uint64_t count = phi_block_count(block);
    stack->past_frame += frames > 0 ? count : 0;
    stack->past_next_frame += frames > 1 ? count : 0;
    stack->longest_frames = PHI_MAX(stack->longest_frames, frames);
}

PHI_INLINE void note_free(phi_site_usages *usage, const phi_event *event)
{
    phi_site_usage *stack = &entry_of(usage, event->block.stack)->usage;
    note_lifetime(usage, &event->block, event->frame);
    stack->steady_frees += is_steady(usage, event->frame);
    stack->resized += event->replaced;
    if (event->replaced)
        usage->replaced = event->block;
    else
        look_for_copy(usage, event);
}

static void feed(void *self, const phi_event *event)
{
    phi_site_usages *usage = self;
    if (event->kind == PHI_EVENT_ALLOC)
        note_alloc(usage, event);
    else if (event->kind == PHI_EVENT_FREE)
        note_free(usage, event);
    else if (event->kind == PHI_EVENT_FRAME)
        usage->frames_ended = event->frame;
}

static void feed_calls(void *self, phi_calls calls)
{
    phi_site_usages *usage = self;
    for (size_t i = 0; i < calls.count; i++) {
        const phi_site_usage_entry *entry = entry_of(usage, phi_calls_at(calls, i)->block.stack);
        __builtin_prefetch(entry);
        __builtin_prefetch(&entry->usage.resized);
        __builtin_prefetch(&entry->function);
    }
    for (size_t i = 0; i < calls.count; i++) {
        const phi_event *event = phi_calls_at(calls, i);
        phi_prefetch_next_run(event);
        if (event->kind == PHI_EVENT_ALLOC)
            note_alloc(usage, event);
        else
            note_free(usage, event);
    }
}

/* A sample seldom has the block before it in the trace, so no growing buffer can be followed. */
static void feed_sampled(void *self, const phi_event *event)
{
    phi_site_usages *usage = self;
    if (event->kind > PHI_EVENT_FREE)
        return feed(self, event);
    const phi_block *block = &event->block;
    phi_site_usage *stack = &entry_of(usage, block->stack)->usage;
    uint64_t size = phi_block_own_size(block), count = phi_block_count(block);
    uint64_t steady_count = is_steady(usage, event->frame) ? count : 0;
    bool is_resized = event->call == PHI_CALL_REALLOC || event->call == PHI_CALL_REALLOCARRAY;
    if (event->kind == PHI_EVENT_FREE) {
        note_lifetime(usage, block, event->frame);
        stack->steady_frees += steady_count;
        stack->resized += is_resized;
        return;
    }
    phi_site_usage_add(stack, &(phi_site_usage){.allocated = phi_block_amount(block),
                                                .min_size = size,
                                                .max_size = size,
                                                .steady_calls = steady_count,
                                                .resized = is_resized,
                                                .recorded = 1,
                                                .variance = phi_block_variance(block)});
}

static void begin(void *self)
{
    phi_site_usages *usage = self;
    phi_map_fini(&usage->handovers);
    for (size_t i = 0; i < usage->entries.count; i++)
        usage->entries.items[i].usage = (phi_site_usage){0};
}

/* A weighted block has lost its alignment, so that is read from the trace itself. */
static void find_alignments(phi_site_usages *usage)
{
    phi_replay *replay = phi_replay_open(usage->scope->trace, &usage->scope->replay);
    for (const phi_event *event; (event = phi_replay_next(replay));) {
        if (event->kind != PHI_EVENT_ALLOC || !usage->entry_of[event->block.stack])
            continue;
        phi_site_usage *stack = &entry_of(usage, event->block.stack)->usage;
        stack->align_log2 = PHI_MAX(stack->align_log2, event->block.align_log2);
    }
    phi_replay_close(replay);
}

static void stop(void *self, const phi_pass *pass)
{
    phi_site_usages *usage = self;
    const phi_scope *scope = usage->scope;

    /* The last time slice ends with the image, and no block can be said to outlive that. */
    uint32_t now = usage->frames_ended + 1;
    if (scope->replay.frame_source == PHI_FRAMES_TIME)
        now = PHI_MIN(now, scope->frames);
    size_t cursor = 0;
    for (const phi_block *block; (block = phi_pass_next_live(pass, &cursor));)
        note_lifetime(usage, block, now);
    if (phi_scope_sample_bytes(scope) && phi_heap_is_malloc(&scope->heap))
        find_alignments(usage);
}

static void release(void *self)
{
    phi_site_usages *usage = self;
    free(usage->entries.items);
    free(usage->entry_of);
    free(usage->newest.items);
    phi_map_fini(&usage->grown->older);
    free(usage->grown);
    phi_map_fini(&usage->handovers);
}

void phi_site_usages_init(phi_site_usages *usage, phi_query *query)
{
    size_t count = query->scope->trace->stacks.count;
    *usage = (phi_site_usages){.entry_of = phi_zalloc(count, sizeof *usage->entry_of),
                               .scope = query->scope,
                               .steady = phi_scope_steady(query->scope),
                               .grown = phi_zalloc(1, sizeof *usage->grown)};
    bool is_sampled = phi_scope_sample_bytes(query->scope);
    phi_query_add(query, (phi_consumer){usage, .reads_addresses = true,
                                        .feed = is_sampled ? feed_sampled : feed,
                                        .feed_calls = is_sampled ? NULL : feed_calls,
                                        .begin = begin, .stop = stop, .release = release});
}
