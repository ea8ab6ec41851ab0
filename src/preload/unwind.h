/* Takes the stack of a hook's caller, as a change to the previous stack of the same lane. */
#ifndef PHI_PRELOAD_UNWIND_H
#define PHI_PRELOAD_UNWIND_H

#include "preload/cfi.h"
#include "preload/object.h"
#include "ring/record.h"

#include <stdalign.h>

/* What a hook's own frame pointer points at. */
typedef struct {
    uintptr_t bp, return_address;
} phi_caller;

/* Valid until the function that uses it returns, so the library is built without tail calls. */
#define PHI_CALLER() ((const phi_caller *)__builtin_frame_address(0))

/* A return address, which is in memory just below `sp`. */
typedef struct {
    uintptr_t pc, sp;
} phi_frame;

/* What else walking knew in a frame. */
typedef struct {
    const uintptr_t *bp_slot; /* where its rbp is saved */
    phi_rule rule;
} phi_frame_origin;

/* A word that unwinding read, and what it held. */
typedef struct {
    const uintptr_t *address;
    uintptr_t value;
} phi_check;

/* How the way outward from a frame depends on rbp. All zero: not at all, as in most code. */
typedef struct {
    uint16_t checks;   /* how many of the state's checks lie outward of it */
    uint16_t needs_bp; /* on its own rbp too */
} phi_dependence;

enum { PHI_READABLE_PAGES = 512, PHI_SIDE_STACK_BYTES = 24 << 10 };

typedef struct {
    uint32_t generation;
    uint32_t depth;
    uint32_t reusable; /* `depth`, or 0 if reading its words again would not prove it */
    bool cut;
    phi_range safe; /* can be read, and so can the page before it */

    /* The previous stack, outermost first, from index 1. Frame 0 stands for how it ended. */
    phi_frame frames[PHI_DEPTH_MAX + 1];
    phi_dependence dependences[PHI_DEPTH_MAX + 1];
    uintptr_t bps[PHI_DEPTH_MAX + 1]; /* where `needs_bp` is set */
    phi_check checks[2 * PHI_DEPTH_MAX];

    /* Being walked, innermost first. */
    phi_frame fresh[PHI_DEPTH_MAX];
    phi_frame_origin origins[PHI_DEPTH_MAX + 1];

    uintptr_t readable[PHI_READABLE_PAGES];
    alignas(
        16) char side_stack[PHI_SIDE_STACK_BYTES]; /* libunwind needs more than a game may have */
} phi_stack_state;

void phi_unwind_init(phi_stack_state *state);

/* Returns the stack's bits of a record's head. The record must then be written, since the next
 * stack builds on this one. `state` is that of an open lane, to which notes may be written. */
uint64_t phi_unwind(phi_stack_state *state, const phi_caller *caller);

/* Writes the return addresses that `head` adds, and returns the end. */
PHI_INLINE uint64_t *phi_unwind_put(const phi_stack_state *state, uint64_t head, uint64_t *out)
{
    const phi_frame *frame = &state->frames[phi_head_keep(head) + 1];
    for (unsigned count = phi_head_add(head); count; count--)
        *out++ = frame++->pc;
    return out;
}

bool phi_unwind_probe(phi_stack_state *state, uintptr_t address);

/* Whether the aligned word at `address` can be read. Hand-written code can have wrong unwind
 * information, and a fiber's stack can end at a guard page, so no address is taken on trust. */
PHI_INLINE bool phi_unwind_can_read(phi_stack_state *state, uintptr_t address)
{
    uintptr_t page = address >> 12;
    return PHI_LIKELY(state->readable[(page ^ page >> 9) % PHI_READABLE_PAGES] == ~page) ||
           phi_unwind_probe(state, address);
}

#endif
