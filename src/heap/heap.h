/* A heap is a name and a kind: malloc, the game's anonymous mappings, or one of its arenas.
 *
 * A replay gives malloc's blocks as ALLOC and FREE events. Every other kind has a tracker, which
 * turns the trace's own events for that kind into the same two, so an analysis is written once. */
#ifndef PHI_HEAP_HEAP_H
#define PHI_HEAP_HEAP_H

#include "trace/event.h"
#include "util/strings.h"

typedef struct phi_tracker phi_tracker;

typedef struct {
    const char *name;                   /* as JSON has it */
    const char *alloc_name, *free_name; /* NULL if each call has its own */
    const char *heading;                /* of their table in a summary; NULL for none */
    bool is_timed;                      /* calls have a duration */
    bool is_scanned;                    /* `record --scan` reads its blocks */

    bool is_sampled; /* by `record --sample`; otherwise it stays exact */
    const char *realloc_name;
    bool lacks_addresses; /* those of its blocks are only numbers */

    /* The tracker. It starts with `state_bytes` of zeros, and `open` may be NULL. */
    size_t state_bytes;
    void (*open)(phi_tracker *tracker);
    void (*feed)(phi_tracker *tracker, const phi_event *event); /* all but malloc's calls */
    void (*list_live)(phi_tracker *tracker);                    /* as STILL_LIVE events */
    void (*close)(phi_tracker *tracker);

    /* If set, a forked child inherits the blocks, and this is called where its events begin. */
    void (*fork)(phi_tracker *tracker);
} phi_heap_kind;

extern const phi_heap_kind phi_malloc_kind, phi_mapped_kind, phi_arena_kind;
extern const phi_heap_kind phi_hooked_kind, phi_script_kind, phi_gpu_kind;

typedef struct {
    const phi_heap_kind *kind;
    const char *name;
    uint32_t number;         /* within its kind; the same in every replay of an image */
    bool is_hidden;          /* it serves a figure, and users cannot choose it */
    uint64_t capacity_bytes; /* for now; 0 if there is no limit, or it is unknown */
} phi_heap;

#define PHI_MALLOC_HEAP ((phi_heap){.kind = &phi_malloc_kind, .name = "malloc"})

/* The numbers of the two mapped heaps. The second is address space without access. */
enum { PHI_MAPPED, PHI_RESERVED };

static inline bool phi_heap_is_malloc(const phi_heap *heap)
{
    return heap->kind == &phi_malloc_kind;
}

static inline bool phi_heap_is_same(const phi_heap *a, const phi_heap *b)
{
    return a->kind == b->kind && a->number == b->number;
}

/* Whether its blocks come from the trace's HEAP events. */
static inline bool phi_heap_kind_is_named(const phi_heap_kind *kind)
{
    return kind == &phi_hooked_kind || kind == &phi_script_kind;
}

/* For a map: it differs between any two heaps of an image. */
static inline uint64_t phi_heap_key(const phi_heap *heap)
{
    return (uint64_t)heap->number << 32 | (uint32_t)(uintptr_t)heap->kind;
}

const char *phi_heap_call_name(const phi_heap *heap, unsigned call);

/* Besides ALLOC and FREE, a tracker gives a CALL for a request that failed and for a free of an
 * unknown block. Where only a part of a block is freed, each part that remains first comes as an
 * INHERIT with `replaced` set, the block's id and no bytes. These four are in no trace: */
enum {
    PHI_EVENT_CAPACITY = PHI_EVENT_KINDS, /* the heap is new, or its capacity has changed */
    PHI_EVENT_MOVE,                       /* the block is about to get another address */
    PHI_EVENT_ABANDONED,                  /* the heap ends with this block live; its FREE follows */
    PHI_EVENT_STILL_LIVE,                 /* the replay ends with this block live */
};

typedef void phi_heap_listener(void *context, const phi_heap *heap, const phi_event *event);

/* Follows all heaps of one kind through a replay. */
struct phi_tracker {
    const phi_heap_kind *kind;
    PHI_VECTOR(phi_heap) heaps;
    void *state;
    const struct phi_trace *trace; /* for a kind that reads its tables */
    const phi_event *cause;        /* the trace's event that is being fed */

    phi_heap_listener *listener;
    void *context;
    phi_strings names;
    uint64_t last_id;
};

/* `listener` may be NULL. */
phi_tracker *phi_tracker_open(const phi_heap_kind *kind, phi_heap_listener *listener,
                              void *context);
void phi_tracker_feed(phi_tracker *tracker, const phi_event *event);
void phi_tracker_close(phi_tracker *tracker);

/* The rest is for the kinds themselves. */

/* The heap of that name, which is added if it is new. It lasts until the next is added. */
phi_heap *phi_tracker_heap(phi_tracker *tracker, const char *name);

/* A block that the event being fed has just allocated. */
phi_block phi_tracker_block(phi_tracker *tracker, uint64_t address, uint64_t size);

/* `kind` is that of an event. A CALL is a failed request if the block has no address. */
void phi_tracker_emit(phi_tracker *tracker, uint32_t heap, unsigned kind, const phi_block *block);

/* Gives a live block another size without a call, as an INHERIT for which phi_is_transfer holds,
 * and whose `as.call.size` is the old size. If the size stays the same and the heap is at its peak,
 * this moment stands for that peak. */
void phi_tracker_emit_transfer(phi_tracker *tracker, uint32_t heap, phi_block *block,
                               uint64_t size);

/* The two halves of a realloc. */
void phi_tracker_emit_resize(phi_tracker *tracker, uint32_t heap, const phi_block *old,
                             const phi_block *resized);

#endif
