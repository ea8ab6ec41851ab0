/* Every allocator behind the common interface, for the tests that hold for all of them. */
#ifndef TESTS_ENGINE_SUBJECTS_H
#define TESTS_ENGINE_SUBJECTS_H

#include <panoheap/engine.h>

enum subject_kind { STACK, FRAME, DOUBLE_FRAME, FRAME_BLOCKS, POOL, BINS, HEAP, RELOC, SUBJECTS };
enum { POOL_ITEM_BYTES = 200, POOL_ALIGN = 64, BINS_MAX_BYTES = 1024 };

static const char *const subject_names[SUBJECTS] = {
    "stack", "frame", "double-frame", "frame-blocks", "pool", "bins", "heap", "reloc"};

typedef struct {
    enum subject_kind kind;
    ph_allocator *source; /* to allocate from; for stats, `any` */
    union {
        ph_allocator any;
        ph_stack stack;
        ph_frame frame;
        ph_double_frame double_frame;
        ph_frame_blocks frame_blocks;
        ph_pool pool;
        ph_bins bins;
        ph_heap heap;
        ph_reloc reloc;
    };
} subject;

static inline int subject_init(subject *s, enum subject_kind kind, ph_region region,
                               ph_context *context)
{
    const char *name = subject_names[kind];
    ph_allocator_desc desc = {name, region, context, false};
    s->kind = kind;
    s->source = &s->any;
    switch (kind) {
    case STACK:
        return ph_stack_init(&s->stack, &desc);
    case FRAME:
        return ph_frame_init(&s->frame, &desc);
    case DOUBLE_FRAME:
        return ph_double_frame_init(&s->double_frame, &desc);
    case FRAME_BLOCKS: {
        int error = ph_frame_blocks_init(
            &s->frame_blocks, &(ph_frame_blocks_desc){name, region, context, false, 2, 2048});
        if (!error)
            s->source = &ph_frame_blocks_lane(&s->frame_blocks, 1)->allocator;
        return error;
    }
    case POOL:
        return ph_pool_init(
            &s->pool, &(ph_pool_desc){name, region, context, .item_bytes = POOL_ITEM_BYTES,
                                      .item_align = POOL_ALIGN, .high_water = PH_POOL_NO_WARNING});
    case BINS:
        return ph_bins_init(&s->bins,
                            &(ph_bins_desc){name, region, context, false, BINS_MAX_BYTES, NULL});
    case HEAP:
        return ph_heap_init(&s->heap, &desc);
    default:
        return ph_reloc_init(&s->reloc, &(ph_reloc_desc){name, region, context, false, 200});
    }
}

static inline void subject_fini(subject *s)
{
    switch (s->kind) {
    case STACK:
        return ph_stack_fini(&s->stack);
    case FRAME:
        return ph_frame_fini(&s->frame);
    case DOUBLE_FRAME:
        return ph_double_frame_fini(&s->double_frame);
    case FRAME_BLOCKS:
        return ph_frame_blocks_fini(&s->frame_blocks);
    case POOL:
        return ph_pool_fini(&s->pool);
    case BINS:
        return ph_bins_fini(&s->bins);
    case HEAP:
        return ph_heap_fini(&s->heap);
    default:
        return ph_reloc_fini(&s->reloc);
    }
}

static inline bool frees_singly(const subject *s) { return s->kind >= POOL; }

/* Does nothing to an allocator that frees singly. */
static inline void subject_end_frame(subject *s)
{
    if (s->kind == STACK)
        ph_stack_reset(&s->stack);
    else if (s->kind == FRAME)
        ph_frame_reset(&s->frame);
    else if (s->kind == DOUBLE_FRAME)
        ph_double_frame_swap(&s->double_frame);
    else if (s->kind == FRAME_BLOCKS)
        ph_frame_blocks_reset(&s->frame_blocks);
}

/* Releases `block`, and with it all others where they cannot be told apart. */
static inline void subject_release(subject *s, void *block)
{
    ph_free(s->source, block);
    subject_end_frame(s);
    subject_end_frame(s);
}

/* Through the inline path where there is one. */
static inline void *subject_alloc(subject *s, size_t size, size_t align)
{
    switch (s->kind) {
    case STACK:
        return ph_stack_alloc(&s->stack, size, align);
    case FRAME:
        return ph_frame_alloc(&s->frame, size, align);
    case DOUBLE_FRAME:
        return ph_double_frame_alloc(&s->double_frame, size, align);
    case FRAME_BLOCKS:
        return ph_frame_lane_alloc((ph_frame_lane *)s->source, size, align);
    default:
        return ph_alloc(s->source, size, align);
    }
}

#endif
