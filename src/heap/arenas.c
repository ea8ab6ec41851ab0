#include "heap/arenas.h"
#include "panoheap/marks.h"
#include <stdlib.h>

static void drop_block(phi_tracker *tracker, phi_arena *arena, const phi_block *block)
{
    phi_map_remove(&arena->positions, block->address);
    phi_tracker_emit(tracker, arena->heap, PHI_EVENT_FREE, block);
}

static bool free_block(phi_tracker *tracker, phi_arena *arena, uint64_t address)
{
    const uint64_t *found = phi_map_find(&arena->positions, address);
    if (!found)
        return false;
    size_t position = *found;
    drop_block(tracker, arena, &arena->blocks.items[position]);
    if (position != --arena->blocks.count) {
        arena->blocks.items[position] = arena->blocks.items[arena->blocks.count];
        *phi_map_put(&arena->positions, arena->blocks.items[position].address) = position;
        arena->is_shuffled = true;
    }
    return true;
}

static int compare_addresses(const void *a, const void *b)
{
    uint64_t left = ((const phi_block *)a)->address, right = ((const phi_block *)b)->address;
    return (left > right) - (left < right);
}

/* Frees the blocks that start in [start, start + bytes), or from `start` on if `bytes` is 0. In
 * order of address they lie at or near the top, so a stack's rewind costs only what it frees. */
static void free_range(phi_tracker *tracker, phi_arena *arena, uint64_t start, uint64_t bytes)
{
    phi_block *blocks = arena->blocks.items;
    size_t count = arena->blocks.count, first = count;
    bool reorders = arena->is_shuffled && count && (start || bytes);
    if (reorders)
        qsort(blocks, count, sizeof *blocks, compare_addresses);
    while (first && !reorders && blocks[first - 1].address >= start)
        first--;

    size_t kept = reorders ? 0 : first;
    for (size_t i = kept; i < count; i++) {
        if (blocks[i].address >= start && (!bytes || blocks[i].address - start < bytes)) {
            drop_block(tracker, arena, &blocks[i]);
        } else {
            *phi_map_put(&arena->positions, blocks[i].address) = kept;
            blocks[kept++] = blocks[i];
        }
    }
    arena->blocks.count = kept;
    arena->is_shuffled = false;
}

static void emit_blocks(phi_tracker *tracker, const phi_arena *arena, unsigned kind)
{
    for (size_t i = 0; i < arena->blocks.count; i++)
        phi_tracker_emit(tracker, arena->heap, kind, &arena->blocks.items[i]);
}

static void release(phi_arena *arena)
{
    free(arena->blocks.items);
    phi_map_fini(&arena->positions);
    free(arena);
}

static void destroy(phi_tracker *tracker, uint64_t handle)
{
    phi_arena *arena = phi_arena_find(tracker, handle);
    if (!arena)
        return;
    emit_blocks(tracker, arena, PHI_EVENT_ABANDONED);
    free_range(tracker, arena, 0, 0);
    tracker->heaps.items[arena->heap].capacity_bytes -= arena->capacity_bytes;
    phi_tracker_emit(tracker, arena->heap, PHI_EVENT_CAPACITY, &(phi_block){0});
    phi_map_remove(phi_open_arenas(tracker), handle);
    release(arena);
}

static phi_arena *create(phi_tracker *tracker, uint64_t handle, const char *name,
                         uint64_t capacity_bytes)
{
    phi_heap *heap = phi_tracker_heap(tracker, *name ? name : PHI_UNNAMED_ARENA);
    phi_arena *arena = phi_zalloc(1, sizeof *arena);
    *arena = (phi_arena){heap->number, capacity_bytes, .is_named = *name};
    *phi_map_put(phi_open_arenas(tracker), handle) = (uintptr_t)arena;
    heap->capacity_bytes += capacity_bytes;
    phi_tracker_emit(tracker, arena->heap, PHI_EVENT_CAPACITY, &(phi_block){0});
    return arena;
}

static void allocate(phi_tracker *tracker, phi_arena *arena, phi_block block)
{
    if (block.address) {
        /* An address that is handed out again was freed, whether or not the game said so. */
        free_block(tracker, arena, block.address);
        size_t count = arena->blocks.count;
        arena->is_shuffled |= count && arena->blocks.items[count - 1].address > block.address;
        *phi_map_put(&arena->positions, block.address) = count;
        *PHI_PUSH(&arena->blocks) = block;
    }
    phi_tracker_emit(tracker, arena->heap, block.address ? PHI_EVENT_ALLOC : PHI_EVENT_CALL,
                     &block);
}

static void move(phi_tracker *tracker, phi_arena *arena, uint64_t from, uint64_t to)
{
    if (from == to || !phi_map_find(&arena->positions, from))
        return;
    free_block(tracker, arena, to);
    uint64_t position = *phi_map_put(&arena->positions, from);
    phi_tracker_emit(tracker, arena->heap, PHI_EVENT_MOVE, &arena->blocks.items[position]);
    phi_map_remove(&arena->positions, from);
    *phi_map_put(&arena->positions, to) = position;
    arena->blocks.items[position].address = to;
    arena->is_shuffled = true;
}

static void feed(phi_tracker *tracker, const phi_event *event)
{
    if (event->kind != PHI_EVENT_ARENA)
        return;
    uint64_t what = event->as.arena.what, handle = event->as.arena.arena;
    uint64_t address = event->as.arena.address, value = event->as.arena.value;
    if (what == PH_MARK_ARENA_CREATE || what == PH_MARK_ARENA_DESTROY) {
        destroy(tracker, handle);
        if (what == PH_MARK_ARENA_CREATE)
            create(tracker, handle, event->text, value);
        return;
    }

    /* An arena may be older than this image's events, as in a forked child. */
    phi_arena *arena = phi_arena_find(tracker, handle);
    if (!arena && what != PH_MARK_ARENA_ALLOC && what != PH_MARK_ARENA_FREE)
        return;
    arena = arena ? arena : create(tracker, handle, "", 0);
    if (what == PH_MARK_ARENA_ALLOC)
        allocate(tracker, arena, phi_tracker_block(tracker, address, value));
    else if (what == PH_MARK_ARENA_MOVE)
        move(tracker, arena, address, value);
    else if (what == PH_MARK_ARENA_RESET)
        free_range(tracker, arena, 0, 0);
    else if (what == PH_MARK_ARENA_REWIND)
        free_range(tracker, arena, address, value);
    else if (what == PH_MARK_ARENA_FREE && address && !free_block(tracker, arena, address))
        phi_tracker_emit(tracker, arena->heap, PHI_EVENT_CALL, &(phi_block){.address = address});
}

static void list_live(phi_tracker *tracker)
{
    size_t cursor = 0;
    for (phi_map_entry open; phi_map_next(phi_open_arenas(tracker), &cursor, &open);)
        emit_blocks(tracker, phi_arena_find(tracker, open.key), PHI_EVENT_STILL_LIVE);
}

static void release_all(phi_tracker *tracker)
{
    size_t cursor = 0;
    for (phi_map_entry open; phi_map_next(phi_open_arenas(tracker), &cursor, &open);)
        release(phi_arena_find(tracker, open.key));
    phi_map_fini(phi_open_arenas(tracker));
}

const phi_heap_kind phi_arena_kind = {"arena",
                                      "alloc",
                                      "free",
                                      "The game's own arenas, inside the heap or its mappings",
                                      .state_bytes = sizeof(phi_map),
                                      .feed = feed,
                                      .list_live = list_live,
                                      .close = release_all};
