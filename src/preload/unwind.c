/* Walks outward by cached rules until it meets a frame of the previous stack, and then proves that
 * the rest is unchanged by reading again the words from which it was derived. Those loads do not
 * depend on each other, so they cost far less than walking on, and the result is the same. */
#include "preload/unwind.h"

#include "preload/general.h"
#include "preload/lane.h"
#include "preload/rules.h"

#include <errno.h>
#include <string.h>

enum { PAGE_BYTES = 4096, SAFE_GAP_MAX = 64 * PAGE_BYTES, FRAME_BYTES_MAX = 8 << 20 };

enum ending { JOINED, WHOLE, NULL_RETURN, NO_INFORMATION, BROKEN, NEEDS_LIBUNWIND };

typedef struct {
    unsigned fresh, kept;
    enum ending ending;
    bool uses_bp;
    bool changes_stack; /* the stack beyond may be unmapped by next time */
    uintptr_t last_sp;
} walk_result;

static const uintptr_t zero_word;

PHI_INLINE phi_lane *lane_of(phi_stack_state *state)
{
    return (phi_lane *)((char *)state - offsetof(phi_lane, stack));
}

void phi_unwind_init(phi_stack_state *state)
{
    state->depth = state->reusable = 0;
    state->safe = (phi_range){0};
    state->generation = phi_recorder.generation;
    memset(state->readable, 0, sizeof state->readable);
}

PHI_NOINLINE bool phi_unwind_probe(phi_stack_state *state, uintptr_t address)
{
    /* The kernel reads the signal set before it refuses the made-up operation. */
    uintptr_t page = address >> 12;
    if (!page || PHI_SYS(rt_sigprocmask, -1, page << 12, 0, sizeof(uint64_t)) == -EFAULT)
        return false;
    state->readable[(page ^ page >> 9) % PHI_READABLE_PAGES] = ~page;
    return true;
}

/* Grows the safe range to a readable address that is near it, or starts it again there. */
static void widen_safe_range(phi_stack_state *state, uintptr_t address)
{
    uintptr_t start = address & -(uintptr_t)PAGE_BYTES, end = start + PAGE_BYTES;
    uintptr_t old_start = state->safe.start, old_end = old_start + state->safe.size;
    uintptr_t from = start - PAGE_BYTES, to = start;
    if (start - old_end < SAFE_GAP_MAX) {
        from = old_end;
        start = old_start;
    } else if (old_start - end < SAFE_GAP_MAX) {
        to = old_start;
        end = old_end;
    }
    for (; from < to; from += PAGE_BYTES)
        if (!phi_unwind_can_read(state, from))
            return;
    state->safe = (phi_range){start, end - start};
}

/* Whether the return address and the saved rbp below a CFA can be read. */
PHI_NOINLINE static bool can_step_to(phi_stack_state *state, uintptr_t cfa, phi_rule rule)
{
    if (cfa % 8 || !phi_unwind_can_read(state, cfa - 8) ||
        (phi_rule_saved_bp(rule) && !phi_unwind_can_read(state, cfa - phi_rule_saved_bp(rule))))
        return false;
    widen_safe_range(state, cfa - 8);
    return true;
}

/* The CFA of a frame that is found through rbp; 0 if rbp makes no sense. */
PHI_INLINE uintptr_t cfa_from_bp(phi_stack_state *state, phi_rule rule, uintptr_t bp)
{
    uintptr_t slot = bp - phi_rule_offset(rule);
    if (phi_rule_kind(rule) == PHI_RULE_FROM_BP)
        return bp % 8 ? 0 : bp + phi_rule_offset(rule);
    if (bp % 8 || !phi_unwind_can_read(state, slot) || !phi_unwind_can_read(state, bp))
        return 0;
    return *(const uintptr_t *)slot % 8 ? 0 : *(const uintptr_t *)slot;
}

/* Whether the previous stack from frame `*old` outward is the current one too. If not, moves `*old`
 * out to where it still may be. Going from the inside out, each address that is read is one that
 * walking would read too. */
PHI_INLINE bool still_holds(const phi_stack_state *state, unsigned *old, const uintptr_t *bp_slot)
{
    const phi_frame *frame = &state->frames[*old];
#pragma GCC unroll 4
    for (unsigned left = *old; left; left--) {
        frame--;
        if (PHI_UNLIKELY(((const uintptr_t *)frame->sp)[-1] != frame->pc)) {
            *old = frame == state->frames ? 0 : (unsigned)(frame - state->frames) - 1;
            return false;
        }
    }

    phi_dependence dependence = state->dependences[*old];
    bool holds = !dependence.needs_bp || state->bps[*old] == *bp_slot;
    for (unsigned i = dependence.checks; holds && i-- > 0;)
        holds = *state->checks[i].address == state->checks[i].value;
    *old -= !holds;
    return holds;
}

PHI_INLINE enum ending ending_of(phi_rule rule)
{
    return rule == PHI_RULE_OUTERMOST ? WHOLE
           : rule == PHI_RULE_UNKNOWN ? NO_INFORMATION
                                      : NEEDS_LIBUNWIND;
}

PHI_INLINE void walk(phi_stack_state *state, const phi_caller *caller, walk_result *walked)
{
    uintptr_t pc = caller->return_address, sp = (uintptr_t)(caller + 1);
    const uintptr_t *bp_slot = &caller->bp;
    const phi_frame *frames = state->frames;
    unsigned old = state->reusable, fresh = 0;
    for (walked->ending = BROKEN;;) {
        while (old && frames[old].sp < sp)
            old--;
        state->origins[fresh].bp_slot = bp_slot;
        if (frames[old].sp == sp && frames[old].pc == pc && old && old + fresh <= PHI_DEPTH_MAX &&
            still_holds(state, &old, bp_slot)) {
            walked->ending = JOINED;
            break;
        }
        if (PHI_UNLIKELY(fresh == PHI_DEPTH_MAX))
            break;

        phi_rule rule = phi_rules_get(lane_of(state), pc);
        state->origins[fresh].rule = rule;
        state->fresh[fresh++] = (phi_frame){pc, sp};
        uintptr_t cfa = sp + phi_rule_offset(rule), saved = phi_rule_saved_bp(rule);
        if (phi_rule_kind(rule) != PHI_RULE_FROM_SP) {
            if (PHI_UNLIKELY(phi_rule_kind(rule) > PHI_RULE_REALIGNED)) {
                walked->ending = ending_of(rule);
                break;
            }
            cfa = cfa_from_bp(state, rule, *bp_slot);
            if (phi_rule_kind(rule) == PHI_RULE_REALIGNED)
                bp_slot = (const uintptr_t *)*bp_slot;
            walked->uses_bp = true;
            walked->changes_stack |= cfa - sp > FRAME_BYTES_MAX;
        }
        if (PHI_UNLIKELY(!phi_range_has(state->safe, cfa - 1)) && !can_step_to(state, cfa, rule))
            break;
        bp_slot = saved ? (const uintptr_t *)(cfa - saved) : bp_slot;
        sp = cfa;
        pc = ((const uintptr_t *)cfa)[-1];
        if (PHI_UNLIKELY(!pc)) {
            walked->ending = NULL_RETURN;
            break;
        }
    }
    walked->fresh = fresh;
    walked->kept = old;
    walked->last_sp = sp;
}

/* Works out what the fresh frames, which follow `kept` others, depend on. */
PHI_NOINLINE static void note_dependences(phi_stack_state *state, unsigned kept, unsigned fresh)
{
    phi_dependence outer = state->dependences[kept];
    for (unsigned depth = kept + 1; fresh; depth++) {
        const phi_frame_origin *origin = &state->origins[--fresh];
        unsigned kind = phi_rule_kind(origin->rule);
        bool restores_bp = kind == PHI_RULE_REALIGNED || phi_rule_saved_bp(origin->rule);
        uintptr_t bp = state->bps[depth] = *origin->bp_slot;
        state->checks[outer.checks] = (phi_check){origin[1].bp_slot, state->bps[depth - 1]};
        outer.checks += outer.needs_bp & restores_bp;
        if (PHI_UNLIKELY(kind == PHI_RULE_REALIGNED))
            state->checks[outer.checks++] =
                (phi_check){(const uintptr_t *)(bp - phi_rule_offset(origin->rule)),
                            state->frames[depth - 1].sp};
        outer.needs_bp = (kind == PHI_RULE_FROM_BP) | (kind == PHI_RULE_REALIGNED) |
                         (outer.needs_bp & !restores_bp);
        state->dependences[depth] = outer;
    }
}

/* Puts the fresh frames inside the kept ones, and returns the bits for the record's head. */
PHI_INLINE uint64_t append(phi_stack_state *state, const walk_result *walked)
{
    unsigned depth = walked->kept, same = depth;
    phi_dependence outer = state->dependences[depth];
    const phi_frame *fresh = state->fresh + walked->fresh;

    /* The frame where two stacks part is often at the same call, only with another stack pointer.
     */
    while (fresh != state->fresh && same < state->depth &&
           state->frames[same + 1].pc == fresh[-1].pc) {
        state->frames[depth = ++same] = *--fresh;
        state->dependences[depth] = outer;
    }
    while (fresh != state->fresh) {
        state->frames[++depth] = *--fresh;
        state->dependences[depth] = outer;
    }
    state->depth = depth;
    state->reusable = walked->changes_stack ? 0 : depth;
    if ((walked->uses_bp | outer.needs_bp) && state->reusable)
        note_dependences(state, walked->kept, walked->fresh);
    return PHI_HEAD_HAS_STACK | (state->cut ? PHI_HEAD_CUT : 0) | (uint64_t)same << PHI_HEAD_KEEP |
           (uint64_t)(depth - same) << PHI_HEAD_ADD;
}

/* For a walk that went all the way. */
PHI_NOINLINE static uint64_t replace(phi_stack_state *state, walk_result walked, bool can_reuse)
{
    bool cut = walked.ending != WHOLE && walked.ending != NULL_RETURN;
    if (state->cut != cut)
        state->depth = 0;
    state->cut = cut;
    state->frames[0].pc = 0;
    state->frames[0].sp =
        walked.ending == NULL_RETURN ? walked.last_sp : (uintptr_t)(&zero_word + 1);
    state->dependences[0] = (phi_dependence){0};
    walked.kept = 0;
    walked.changes_stack |= !can_reuse || walked.ending == BROKEN;
    return append(state, &walked);
}

/* Returns false, with `walked` and the fresh frames untouched, if libunwind cannot be used. */
static bool walk_generally(phi_stack_state *state, const phi_caller *caller, walk_result *walked)
{
    bool cut;
    unsigned count = phi_general_walk(lane_of(state), caller, &cut);
    if (count)
        *walked = (walk_result){.fresh = count, .ending = cut ? BROKEN : WHOLE};
    return count != 0;
}

PHI_NOINLINE static uint64_t finish_slow(phi_stack_state *state, const phi_caller *caller,
                                         walk_result walked)
{
    if (walked.ending != NEEDS_LIBUNWIND)
        return replace(state, walked, true);
    walk_generally(state, caller, &walked);
    return replace(state, walked, false);
}

PHI_INLINE uint64_t unwind_fast(phi_stack_state *state, const phi_caller *caller)
{
    walk_result walked = {0};
    walk(state, caller, &walked);
    if (PHI_UNLIKELY(walked.ending != JOINED))
        return finish_slow(state, caller, walked);
    return append(state, &walked);
}

static void compare_with_libunwind(phi_stack_state *state, const phi_caller *caller)
{
    walk_result oracle;
    if (!walk_generally(state, caller, &oracle))
        return;
    bool same = oracle.fresh == state->depth;
    for (unsigned i = 0; same && i < state->depth; i++)
        same = state->fresh[i].pc == state->frames[state->depth - i].pc;
    atomic_fetch_add(&phi_recorder.session->stacks_compared, 1);
    atomic_fetch_add(&phi_recorder.session->stacks_differing, !same);
}

PHI_NOINLINE static uint64_t unwind_slow(phi_stack_state *state, const phi_caller *caller)
{
    if (state->generation != phi_recorder.generation)
        phi_unwind_init(state);
    walk_result walked;
    if (phi_recorder.settings.unwinder == PHI_UNWINDER_LIBUNWIND &&
        walk_generally(state, caller, &walked))
        return replace(state, walked, false);
    uint64_t head = unwind_fast(state, caller);
    if (phi_recorder.settings.unwinder == PHI_UNWINDER_CHECK)
        compare_with_libunwind(state, caller);
    return head;
}

uint64_t phi_unwind(phi_stack_state *state, const phi_caller *caller)
{
    uint32_t generation = atomic_load_explicit(&phi_recorder.generation, memory_order_relaxed);
    if (PHI_UNLIKELY((state->generation ^ generation) | phi_recorder.settings.unwinder))
        return unwind_slow(state, caller);
    return unwind_fast(state, caller);
}
