/* Named heaps: the game's allocators that were hooked, and those of its scripts. */
#include "heap/heap.h"
#include "trace/bytes.h"
#include "trace/weights.h"
#include <stdlib.h>

/* The blocks of a pool form a ring with a head, so that a reset costs only what it frees. */
typedef struct node {
    phi_block block;
    uint64_t pool;
    struct node *previous, *next;

    /* A pool may lie in a block of another, and then its first block has the same address. */
    struct node *around, *inside;
} node;

typedef struct {
    bool is_defined; /* as a heap of this tracker's kind */
    uint32_t number; /* within that kind */
    uint64_t last_address;
    node *spare;      /* a list of unused ones */
    phi_map blocks;   /* the innermost node by address */
    phi_map pools;    /* a head by pool */
    phi_map adopted;  /* by pool: the address of its block from PHI_HEAP_ADOPT */
    phi_map resizing; /* by thread: the id of the block that it is resizing */
} named_heap;

static node *node_at(phi_map *map, uint64_t key)
{
    const uint64_t *found = phi_map_find(map, key);
    return found ? (node *)(uintptr_t)*found : NULL;
}

static phi_block take_out(named_heap *heap, node *live)
{
    phi_block block = live->block;
    if (live->around)
        live->around->inside = live->inside;
    if (live->inside)
        live->inside->around = live->around;
    else if (live->around)
        *phi_map_put(&heap->blocks, block.address) = (uintptr_t)live->around;
    else
        phi_map_remove(&heap->blocks, block.address);
    live->previous->next = live->next;
    live->next->previous = live->previous;
    live->next = heap->spare;
    heap->spare = live;
    return block;
}

static void drop(phi_tracker *tracker, named_heap *heap, node *live)
{
    phi_block block = take_out(heap, live);
    phi_tracker_emit(tracker, heap->number, PHI_EVENT_FREE, &block);
}

static void free_block(phi_tracker *tracker, named_heap *heap, uint64_t address, bool must_be_live)
{
    node *live = node_at(&heap->blocks, address);
    if (live)
        drop(tracker, heap, live);
    else if (address && must_be_live)
        phi_tracker_emit(tracker, heap->number, PHI_EVENT_CALL, &(phi_block){.address = address});
}

static phi_block *add(phi_tracker *tracker, named_heap *heap, uint64_t address, uint64_t size,
                      uint64_t pool)
{
    /* An address that is handed out again was freed, whether or not we saw that. */
    node *around;
    while ((around = node_at(&heap->blocks, address)) &&
           !phi_heap_may_hold(around->pool, around->block.size, pool, size))
        drop(tracker, heap, around);
    node *head = node_at(&heap->pools, pool);
    node *live = heap->spare ? heap->spare : phi_zalloc(1, sizeof *live);
    heap->spare = live->next;
    if (!head) {
        head = phi_zalloc(1, sizeof *head);
        head->previous = head->next = head;
        *phi_map_put(&heap->pools, pool) = (uintptr_t)head;
    }
    *live = (node){phi_tracker_block(tracker, address, size), pool, head->previous, head,
                   .around = around};
    if (around)
        around->inside = live;
    head->previous = head->previous->next = live;
    *phi_map_put(&heap->blocks, address) = (uintptr_t)live;
    return &live->block;
}

static void allocate(phi_tracker *tracker, named_heap *heap, uint64_t address, uint64_t size,
                     uint64_t pool)
{
    if (!address) {
        if (size)
            phi_tracker_emit(tracker, heap->number, PHI_EVENT_CALL, &(phi_block){.size = size});
        return;
    }
    phi_block *block = add(tracker, heap, address, size, pool);
    if (tracker->kind->is_sampled && tracker->trace->recording.sample_bytes &&
        tracker->cause->as.heap.call != PHI_HEAP_ADOPT)
        phi_block_weigh(block, &tracker->trace->recording);
    phi_tracker_emit(tracker, heap->number, PHI_EVENT_ALLOC, block);
}

/* Lua says how large a freed block was. If we never saw it, it was a part of the adopted one. */
static void free_of_size(phi_tracker *tracker, named_heap *heap, uint64_t address, uint64_t size,
                         uint64_t pool)
{
    node *live = node_at(&heap->blocks, address);
    if (live) {
        drop(tracker, heap, live);
        return;
    }
    const uint64_t *adopted = phi_map_find(&heap->adopted, pool);
    live = adopted ? node_at(&heap->blocks, *adopted) : NULL;
    if (!live || size >= live->block.size)
        return;
    phi_block part = live->block;
    part.size = 0;
    phi_tracker_emit(tracker, heap->number, PHI_EVENT_INHERIT, &part);
    live->block.size -= size;
    part.address += live->block.size;
    part.size = size;
    phi_tracker_emit(tracker, heap->number, PHI_EVENT_FREE, &part);
}

/* The old address may belong to another thread's block by now. */
static node *end_resizing(phi_tracker *tracker, named_heap *heap, uint64_t old, bool has_failed)
{
    const uint64_t *id = phi_map_find(&heap->resizing, tracker->cause->thread);
    node *live = node_at(&heap->blocks, old);
    bool is_unknown = id ? !*id : !live, is_same = live && (!id || live->block.id == *id);
    if (id)
        phi_map_remove(&heap->resizing, tracker->cause->thread);
    if (!has_failed && is_unknown && old)
        phi_tracker_emit(tracker, heap->number, PHI_EVENT_CALL, &(phi_block){.address = old});
    return is_same && !has_failed ? live : NULL;
}

static void resize(phi_tracker *tracker, named_heap *heap, uint64_t old, uint64_t address,
                   uint64_t size, uint64_t pool)
{
    node *live = end_resizing(tracker, heap, old, !address && size);
    if (!live)
        return allocate(tracker, heap, address, size, pool);
    if (!address)
        return drop(tracker, heap, live);
    pool = pool ? pool : live->pool;
    phi_block before = take_out(heap, live), *after = add(tracker, heap, address, size, pool);
    after->call = PHI_CALL_REALLOC;
    phi_tracker_emit_resize(tracker, heap->number, &before, after);
}

/* A realloc that frees its old block through the allocator's own free is still one call. */
static bool is_being_resized(phi_tracker *tracker, named_heap *heap, uint64_t address)
{
    const uint64_t *id = phi_map_find(&heap->resizing, tracker->cause->thread);
    const node *live = id ? node_at(&heap->blocks, address) : NULL;
    return live && live->block.id == *id;
}

static void empty_pool(phi_tracker *tracker, named_heap *heap, const node *head)
{
    for (node *live = head->next, *next; live != head; live = next) {
        next = live->next;
        drop(tracker, heap, live);
    }
}

static void reset(phi_tracker *tracker, named_heap *heap, uint64_t pool)
{
    const node *head = pool ? node_at(&heap->pools, pool) : NULL;
    if (head)
        empty_pool(tracker, heap, head);
    size_t cursor = 0;
    for (phi_map_entry entry; !pool && phi_map_next(&heap->pools, &cursor, &entry);)
        empty_pool(tracker, heap, node_at(&heap->pools, entry.key));
}

static void define(phi_tracker *tracker, named_heap *heap, const phi_event *event)
{
    uint64_t kind = tracker->kind == &phi_script_kind ? PHI_NAMED_SCRIPT : PHI_NAMED_HOOKED;
    if (event->as.heap.size != kind || heap->is_defined)
        return;
    heap->is_defined = true;
    heap->number = phi_tracker_heap(tracker, event->text)->number;
    phi_tracker_emit(tracker, heap->number, PHI_EVENT_CAPACITY, &(phi_block){0});
}

static void feed(phi_tracker *tracker, const phi_event *event)
{
    if (event->kind != PHI_EVENT_HEAP)
        return;
    named_heap *heap = (named_heap *)tracker->state + event->as.heap.heap;
    uint64_t call = event->as.heap.call, size = event->as.heap.size, pool = event->as.heap.pool;
    if (call == PHI_HEAP_DEFINE)
        define(tracker, heap, event);
    if (!heap->is_defined)
        return;
    uint64_t address = heap->last_address += phi_unzigzag(event->as.heap.block_step);
    if (call == PHI_HEAP_INNER_FREE && is_being_resized(tracker, heap, address))
        return;
    if (call == PHI_HEAP_ADOPT)
        *phi_map_put(&heap->adopted, pool) = address;
    if (call == PHI_HEAP_REALLOC) {
        resize(tracker, heap, address + phi_unzigzag(event->as.heap.old_step), address, size, pool);
    } else if (call == PHI_HEAP_ALLOC || call == PHI_HEAP_ADOPT) {
        allocate(tracker, heap, address, size, pool);
    } else if ((call == PHI_HEAP_FREE || call == PHI_HEAP_INNER_FREE) && size) {
        free_of_size(tracker, heap, address, size, pool);
    } else if (call == PHI_HEAP_FREE || call == PHI_HEAP_INNER_FREE) {
        free_block(tracker, heap, address, call == PHI_HEAP_FREE);
    } else if (call == PHI_HEAP_RESIZING) {
        const node *live = node_at(&heap->blocks, address);
        *phi_map_put(&heap->resizing, event->thread) = live ? live->block.id : 0;
    } else if (call == PHI_HEAP_RESET) {
        reset(tracker, heap, pool);
    }
}

static void list_live(phi_tracker *tracker)
{
    named_heap *heaps = tracker->state;
    for (named_heap *heap = heaps; heap < heaps + PHI_NAMED_HEAPS_MAX; heap++) {
        size_t cursor = 0;
        for (phi_map_entry entry; phi_map_next(&heap->blocks, &cursor, &entry);)
            for (const node *live = (node *)(uintptr_t)entry.value; live; live = live->around)
                phi_tracker_emit(tracker, heap->number, PHI_EVENT_STILL_LIVE, &live->block);
    }
}

static void begin_child(phi_tracker *tracker)
{
    named_heap *heaps = tracker->state;
    for (named_heap *heap = heaps; heap < heaps + PHI_NAMED_HEAPS_MAX; heap++)
        heap->last_address = 0;
}

static void free_list(node *first)
{
    for (node *next; first; first = next) {
        next = first->next;
        free(first);
    }
}

static void release(phi_tracker *tracker)
{
    named_heap *heaps = tracker->state;
    for (named_heap *heap = heaps; heap < heaps + PHI_NAMED_HEAPS_MAX; heap++) {
        size_t cursor = 0;
        for (phi_map_entry entry; phi_map_next(&heap->pools, &cursor, &entry);) {
            node *head = (node *)(uintptr_t)entry.value;
            head->previous->next = NULL;
            free_list(head);
        }
        free_list(heap->spare);
        phi_map_fini(&heap->blocks);
        phi_map_fini(&heap->pools);
        phi_map_fini(&heap->adopted);
        phi_map_fini(&heap->resizing);
    }
}

const phi_heap_kind phi_hooked_kind = {"hooked",
                                       "alloc",
                                       "free",
                                       "The game's own allocators, inside the heap or its mappings",
                                       .realloc_name = "realloc",
                                       .state_bytes = PHI_NAMED_HEAPS_MAX * sizeof(named_heap),
                                       .feed = feed,
                                       .list_live = list_live,
                                       .close = release,
                                       .fork = begin_child};

const phi_heap_kind phi_script_kind = {"script",
                                       "alloc",
                                       "free",
                                       "Scripts, inside the heap or its mappings",
                                       .is_sampled = true,
                                       .realloc_name = "realloc",
                                       .state_bytes = PHI_NAMED_HEAPS_MAX * sizeof(named_heap),
                                       .feed = feed,
                                       .list_live = list_live,
                                       .close = release,
                                       .fork = begin_child};
