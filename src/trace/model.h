/* What writer and reader both expect the next event to be. Only surprises are stored, so any change
 * here changes the file format. */
#ifndef PHI_TRACE_MODEL_H
#define PHI_TRACE_MODEL_H

#include "trace/format.h"

/* An op byte. */
enum {
    PHI_OP_NEW_STACK = 1, /* 0 to 7 allocate; the bits say what was not as expected */
    PHI_OP_NEW_SIZE = 2,
    PHI_OP_NEW_STYLE = 4,
    PHI_OP_NOTE = 8,
    PHI_OP_THREAD = 9,

    PHI_OP_FREE = 0x80, /* | stack | how << 3 | which */
    PHI_OP_FREE_STACK = 0x40,
    PHI_FREE_REPLACED = 7, /* "how": otherwise an index into phi_free_calls */
    PHI_FREE_BY_AGE = 5,   /* "which": below this, it is the age itself */
    PHI_FREE_BY_STEP = 6,
    PHI_FREE_NEXT = 7,
};

static const uint8_t phi_free_calls[8] = {
    PHI_CALL_FREE,    PHI_CALL_FREE_SIZED,   PHI_CALL_DELETE, PHI_CALL_DELETE_ARRAY,
    PHI_CALL_REALLOC, PHI_CALL_REALLOCARRAY, PHI_CALL_FREE,   PHI_CALL_REALLOC};

/* A timing byte is the step in microseconds << 6 | the duration's code. */
enum { PHI_STEP_ESCAPE = 3, PHI_DURATION_ESCAPE = 63 };

/* Four codes for each doubling. */
PHI_INLINE unsigned phi_duration_code(uint64_t ns)
{
    if (ns < 4)
        return (unsigned)ns;
    unsigned shift = 61 - (unsigned)__builtin_clzll(ns);
    return PHI_MIN(4 * shift + (unsigned)(ns >> shift), (unsigned)PHI_DURATION_ESCAPE);
}

/* A little below the middle of the code's range, where the relative error is least: 11.3%. */
static inline uint32_t phi_duration_of(unsigned code)
{
    return code < 4 ? code : ((400 + 100 * (code & 3) + 45) << (code / 4 - 1)) / 100;
}

typedef struct {
    uint64_t size;
    uint32_t style; /* call | align_log2 << 8 | tag << 16 */
    uint32_t next_stack;
} phi_habit;

/* Allocators reuse what was freed last in the same size class. The first few freed blocks of a
 * class are kept apart, as glibc's thread cache does; the rest pile up. */
enum { PHI_SIZE_CLASSES = 128, PHI_CACHED = 7, PHI_PILE = 2048, PHI_PILE_REACH = 16 };

typedef struct {
    uint32_t cached_count, pile_top;
    uint64_t cached[PHI_CACHED];
} phi_size_class;

/* A place byte. */
enum {
    PHI_PLACE_CACHED = 0,                              /* + depth in the cache */
    PHI_PLACE_PILED = PHI_PLACE_CACHED + PHI_CACHED,   /* + depth in the pile */
    PHI_PLACE_SAME = PHI_PLACE_PILED + PHI_PILE_REACH, /* where the last freed block was */
    PHI_PLACE_AFTER,                                   /* + which recent fresh block it follows */
    PHI_FRESH = 4,
    PHI_PLACE_NEAR = PHI_PLACE_AFTER + PHI_FRESH, /* a step of 16-byte units from the last one */
    PHI_PLACE_ANYWHERE,
};

enum { PHI_HABITS = 1 << 14 };

typedef struct {
    uint64_t last_freed_id, last_freed_address;
    uint64_t fresh_ends[PHI_FRESH]; /* newest first */
    uint32_t last_stack;
    phi_size_class classes[PHI_SIZE_CLASSES];
    phi_habit habits[PHI_HABITS];
    uint64_t piles[PHI_SIZE_CLASSES][PHI_PILE];
} phi_model;

PHI_INLINE phi_habit *phi_model_habit(phi_model *model, uint32_t stack)
{
    return &model->habits[stack % PHI_HABITS];
}

PHI_INLINE uint64_t phi_model_footprint(uint64_t size)
{
    return size <= 24 ? 32 : (size + 23) & ~(uint64_t)15;
}

PHI_INLINE unsigned phi_model_class(uint64_t size)
{
    uint64_t units = phi_model_footprint(size) / 16;
    return units < 64 ? (unsigned)units : 121 - (unsigned)__builtin_clzll(units);
}

PHI_INLINE uint64_t *phi_model_piled(phi_model *model, unsigned class, unsigned depth)
{
    return &model->piles[class][(model->classes[class].pile_top - depth) % PHI_PILE];
}

PHI_INLINE void phi_model_freed(phi_model *model, const phi_block *block)
{
    unsigned class = phi_model_class(block->size);
    phi_size_class *bin = &model->classes[class];
    model->last_freed_address = block->address;
    if (bin->cached_count < PHI_CACHED) {
        bin->cached[bin->cached_count++] = block->address;
    } else {
        bin->pile_top++;
        *phi_model_piled(model, class, 0) = block->address;
    }
}

/* Takes the address at a cached or piled place out of its class; 0 if there is none. */
PHI_INLINE uint64_t phi_model_reuse(phi_model *model, unsigned class, unsigned place)
{
    phi_size_class *bin = &model->classes[class];
    if (place < PHI_PLACE_PILED) {
        if (place >= bin->cached_count)
            return 0;
        unsigned at = --bin->cached_count - place;
        uint64_t address = bin->cached[at];
        if (place)
            bin->cached[at] = bin->cached[bin->cached_count];
        return address;
    }
    unsigned depth = place - PHI_PLACE_PILED;
    uint64_t address = *phi_model_piled(model, class, depth);
    *phi_model_piled(model, class, depth) = *phi_model_piled(model, class, 0);
    bin->pile_top--;
    return address;
}

/* Notes a block that was not reused; it replaces the fresh end at index `followed`. */
PHI_INLINE void phi_model_fresh(phi_model *model, unsigned followed, const phi_block *block)
{
    for (unsigned i = PHI_FRESH - 1; i > 0; i--)
        model->fresh_ends[i] = model->fresh_ends[i <= followed ? i - 1 : i];
    model->fresh_ends[0] = block->address + phi_model_footprint(block->size);
}

#endif
