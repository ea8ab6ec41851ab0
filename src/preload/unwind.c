/* Walks outward by cached rules until it meets a frame of the previous stack, and then proves that
 * the rest is unchanged by reading again the words from which it was derived. Those loads do not
 * depend on each other, so they cost far less than walking on, and the result is the same. */
#include "preload/unwind.h"

#include "preload/general.h"
#include "preload/lane.h"
#include "preload/rules.h"

#include <errno.h>
#include <string.h>

enum ending { JOINED, WHOLE, NULL_RETURN, NO_INFORMATION, BROKEN, NEEDS_LIBUNWIND };

typedef struct {
    unsigned fresh, kept;
    enum ending ending;
    uintptr_t null_slot; /* for NULL_RETURN */
} walk_result;

PHI_INLINE phi_lane *lane_of(phi_stack_state *state)
{
    return (phi_lane *)((char *)state - offsetof(phi_lane, stack));
}

void phi_unwind_init(phi_stack_state *state)
{
    state->depth = state->reusable = 0;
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

PHI_INLINE bool load(phi_stack_state *state, uintptr_t address, uintptr_t *value)
{
    if (PHI_UNLIKELY(!phi_unwind_can_read(state, address)))
        return false;
    *value = *(const uintptr_t *)address;
    return true;
}

/* How many checks are left when one fails, going from the inside out; 0 if all hold. In that order
 * each address is one that walking would read too. */
PHI_INLINE unsigned first_change(const phi_check *checks, unsigned count)
{
    while (count && *checks[count - 1].address == checks[count - 1].value)
        count--;
    return count;
}

/* Moves from a frame to its caller. */
PHI_INLINE bool step(phi_stack_state *state, phi_rule rule, uintptr_t *pc, uintptr_t *sp,
                     uintptr_t *bp)
{
    uintptr_t cfa;
    if (PHI_LIKELY(phi_rule_kind(rule) != PHI_RULE_REALIGNED)) {
        cfa = (phi_rule_kind(rule) == PHI_RULE_FROM_SP ? *sp : *bp) + phi_rule_offset(rule);
        /* Without a saved rbp this reads the return address, so that there is no branch. */
        uintptr_t saved = phi_rule_saved_bp(rule), value;
        if (PHI_UNLIKELY(cfa % 8 || !load(state, cfa - (saved ? saved : 8), &value)))
            return false;
        *bp = saved ? value : *bp;
    } else if (*bp % 8 || !load(state, *bp - phi_rule_offset(rule), &cfa) || cfa % 8 ||
               !load(state, *bp, bp)) {
        return false;
    }
    *sp = cfa;
    return load(state, cfa - 8, pc);
}

PHI_INLINE walk_result walk(phi_stack_state *state, const phi_caller *caller)
{
    uintptr_t pc = caller->return_address, sp = (uintptr_t)(caller + 1), bp = caller->bp;
    const phi_frame *frames = state->frames;
    unsigned old = state->reusable;
    for (unsigned fresh = 0;;) {
        while (old && frames[old - 1].sp < sp)
            old--;
        const phi_frame *same = &frames[old ? old - 1 : 0];
        if (old && same->sp == sp && same->pc == pc && (!same->needs_bp || same->bp == bp) &&
            old + fresh <= PHI_DEPTH_MAX) {
            unsigned left = first_change(state->checks, same->checks);
            if (PHI_LIKELY(!left))
                return (walk_result){.fresh = fresh, .kept = old, .ending = JOINED};
            while (old && frames[old - 1].checks >= left)
                old--;
        }
        if (PHI_UNLIKELY(fresh == PHI_DEPTH_MAX))
            return (walk_result){.fresh = fresh, .ending = BROKEN};

        phi_rule rule = phi_rules_get(lane_of(state), pc);
        state->fresh[fresh++] = (phi_frame){.pc = pc, .sp = sp, .bp = bp, .rule = rule};
        if (PHI_UNLIKELY(phi_rule_kind(rule) > PHI_RULE_REALIGNED))
            return (walk_result){.fresh = fresh,
                                 .ending = rule == PHI_RULE_OUTERMOST ? WHOLE
                                           : rule == PHI_RULE_UNKNOWN ? NO_INFORMATION
                                                                      : NEEDS_LIBUNWIND};
        if (PHI_UNLIKELY(!step(state, rule, &pc, &sp, &bp)))
            return (walk_result){.fresh = fresh, .ending = BROKEN};
        if (PHI_UNLIKELY(!pc))
            return (walk_result){.fresh = fresh, .ending = NULL_RETURN, .null_slot = sp - 8};
    }
}

/* Adds the checks for the step from `frame` to `outer`. The last is made first. */
PHI_INLINE void link_frames(phi_check *checks, const phi_frame *outer, phi_frame *frame)
{
    unsigned count = outer->checks, kind = phi_rule_kind(frame->rule);
    uintptr_t saved = phi_rule_saved_bp(frame->rule);
    checks[count++] = (phi_check){(const uintptr_t *)(outer->sp - 8), outer->pc};
    if (PHI_LIKELY(kind != PHI_RULE_REALIGNED)) {
        checks[count] = (phi_check){(const uintptr_t *)(outer->sp - saved), outer->bp};
        count += outer->needs_bp & (saved != 0);
    } else {
        checks[count++] = (phi_check){(const uintptr_t *)frame->bp, outer->bp};
        checks[count++] =
            (phi_check){(const uintptr_t *)(frame->bp - phi_rule_offset(frame->rule)), outer->sp};
    }
    frame->checks = (uint16_t)count;
    frame->needs_bp = (kind != PHI_RULE_FROM_SP) | (outer->needs_bp & !saved);
}

PHI_INLINE uint64_t head_bits(const phi_stack_state *state, unsigned keep)
{
    return PHI_HEAD_HAS_STACK | (state->cut ? PHI_HEAD_CUT : 0) | (uint64_t)keep << PHI_HEAD_KEEP |
           (uint64_t)(state->depth - keep) << PHI_HEAD_ADD;
}

/* Puts the fresh frames inside the `kept` old ones, of which there is at least one. Returns how
 * many return addresses the collector has already, given that it has `same` so far. */
PHI_INLINE unsigned append(phi_stack_state *state, unsigned kept, unsigned fresh, unsigned same)
{
    unsigned depth = kept;
    for (; fresh; fresh--, depth++) {
        phi_frame *frame = &state->frames[depth];
        const phi_frame *walked = &state->fresh[fresh - 1];
        same += (same == depth) & (depth < state->depth) & (frame->pc == walked->pc);
        *frame = *walked;
        link_frames(state->checks, frame - 1, frame);
    }
    state->depth = state->reusable = depth;
    return same;
}

/* For a walk that went all the way. */
PHI_NOINLINE static uint64_t replace(phi_stack_state *state, walk_result walked, bool can_reuse)
{
    phi_frame outermost = state->fresh[walked.fresh - 1];
    bool cut = walked.ending != WHOLE && walked.ending != NULL_RETURN;
    unsigned same = state->depth && state->cut == cut && state->frames[0].pc == outermost.pc;
    outermost.checks = 0;
    outermost.needs_bp = false;
    state->frames[0] = outermost;
    if (walked.ending == NULL_RETURN) {
        const phi_frame beyond = {.sp = walked.null_slot + 8};
        link_frames(state->checks, &beyond, &state->frames[0]);
    }
    same = append(state, 1, walked.fresh - 1, same);
    state->cut = cut;
    if (!can_reuse || walked.ending == BROKEN)
        state->reusable = 0;
    return head_bits(state, same);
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
    walk_result walked = walk(state, caller);
    if (PHI_UNLIKELY(walked.ending != JOINED))
        return finish_slow(state, caller, walked);
    return head_bits(state, append(state, walked.kept, walked.fresh, walked.kept));
}

static void compare_with_libunwind(phi_stack_state *state, const phi_caller *caller)
{
    walk_result oracle;
    if (!walk_generally(state, caller, &oracle))
        return;
    bool same = oracle.fresh == state->depth;
    for (unsigned i = 0; same && i < state->depth; i++)
        same = state->fresh[i].pc == state->frames[state->depth - 1 - i].pc;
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
