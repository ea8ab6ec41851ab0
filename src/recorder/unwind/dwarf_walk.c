#include "recorder/unwind/dwarf_walk.h"

#include "recorder/unwind/expression.h"
#include "recorder/unwind/fde.h"
#include "recorder/unwind/rule_cache.h"

enum { OWN_FRAMES_MAX = 64, HAS_LINK_REGISTER = (int)PHI_REGISTER_RETURN != PHI_REGISTER_PC };

typedef struct {
    phi_registers registers;
    bool is_interrupted; /* its pc is the next instruction to run, not a return address */
} frame;

static bool find_cfa(phi_walk *walk, const phi_cfi_row *row, const phi_registers *inner,
                     uintptr_t *cfa)
{
    if (row->cfa.where == PHI_CFI_IS_EXPRESSION)
        return phi_expression_evaluate(phi_cfi_expression(&row->cfa), walk, inner, NULL, cfa);
    if (row->cfa.where != PHI_CFI_IN_REGISTER || !phi_registers_get(inner, row->cfa.number, cfa))
        return false;
    *cfa += row->cfa_offset;
    return true;
}

static bool restore(phi_walk *walk, const phi_cfi_place *place, unsigned number, uintptr_t cfa,
                    const phi_registers *inner, uintptr_t *value)
{
    switch (place->where) {
    case PHI_CFI_SAME:
        *value = cfa;
        return number == PHI_REGISTER_SP ||
               (number != PHI_REGISTER_PC && phi_registers_get(inner, number, value));
    case PHI_CFI_AT_CFA:
        return phi_walk_read(walk, cfa + place->number, sizeof *value, value);
    case PHI_CFI_IS_CFA:
        *value = cfa + place->number;
        return true;
    case PHI_CFI_IN_REGISTER:
        return phi_registers_get(inner, place->number, value);
    case PHI_CFI_AT_EXPRESSION:
    case PHI_CFI_IS_EXPRESSION:
        return phi_expression_evaluate(phi_cfi_expression(place), walk, inner, &cfa, value) &&
               (place->where == PHI_CFI_IS_EXPRESSION ||
                phi_walk_read(walk, *value, sizeof *value, value));
    default:
        return false;
    }
}

/* In its epilogue, a function has restored the frame pointer, and its return address is on top of
 * the stack. An FDE that was derived from its prologue would then skip its caller. Where the return
 * address is in a register, there is no such sign. */
static bool may_be_returning(phi_walk *walk, const phi_registers *registers)
{
    if (HAS_LINK_REGISTER)
        return true;
    uintptr_t top;
    return !phi_walk_read(walk, registers->values[PHI_REGISTER_SP], sizeof top, &top) ||
           phi_object_at(top);
}

/* The call that was made has used up the link register. */
static void return_through_link(phi_registers *registers)
{
    uintptr_t link;
    if (phi_registers_get(registers, PHI_REGISTER_RETURN, &link))
        registers->known ^= 1ull << PHI_REGISTER_RETURN ^ 1ull << PHI_REGISTER_PC;
    registers->values[PHI_REGISTER_PC] = phi_strip_signature(link);
}

static bool step_by(phi_walk *walk, const phi_cfi_function *function, uintptr_t pc, frame *at)
{
    const phi_cfi_row *row = phi_cfi_row_at(&walk->machines, function, pc);
    uintptr_t cfa;
    if (!row || !find_cfa(walk, row, &at->registers, &cfa) ||
        (at->is_interrupted && function->is_from_prologue &&
         may_be_returning(walk, &at->registers)))
        return false;
    phi_registers outer = {.known = 0};
    for (unsigned i = 0; i < PHI_REGISTERS; i++)
        if (restore(walk, &row->registers[i], i, cfa, &at->registers, &outer.values[i]))
            outer.known |= 1ull << i;
    if (HAS_LINK_REGISTER && row->registers[PHI_REGISTER_PC].where == PHI_CFI_SAME)
        return_through_link(&outer);
    *at = (frame){outer, function->is_signal_frame};
    return outer.known >> PHI_REGISTER_PC & 1;
}

enum step { STEPPED, WAS_OUTERMOST, IS_CUT };

/* Moves out to the calling frame. */
static enum step step(phi_walk *walk, frame *at)
{
    uintptr_t pc = at->registers.values[PHI_REGISTER_PC] - !at->is_interrupted;

    /* Asking for the rule also announces the module. */
    phi_unwind_rule rule = phi_rule_cache_get(walk, pc + 1);
    if (rule == PHI_UNWIND_OUTERMOST)
        return WAS_OUTERMOST;
    phi_object_place module;
    phi_fde found;
    if (rule == PHI_UNWIND_UNKNOWN ||
        !phi_fde_find(walk, phi_object_locate(pc, &module) ? &module : NULL, pc, &found))
        return IS_CUT;
    bool has_stepped = step_by(walk, &found.function, pc, at);
    phi_fde_release(&found);
    if (has_stepped && at->registers.values[PHI_REGISTER_PC])
        return STEPPED;

    /* A return address of 0 ends a stack, but a jump to 0 that was interrupted had a caller. */
    return has_stepped && !at->is_interrupted ? WAS_OUTERMOST : IS_CUT;
}

bool phi_dwarf_walk(phi_walk *walk, const phi_caller *caller)
{
    uintptr_t first = caller->return_address; /* see phi_context_caller */

    /* The hook's caller may need any register that a call preserves, so we start from here. */
    frame at = {.is_interrupted = true};
    at.registers.known = phi_registers_capture(at.registers.values);
    for (unsigned own = 0; at.registers.values[PHI_REGISTER_SP] != phi_caller_sp(caller); own++)
        if (own == OWN_FRAMES_MAX || step(walk, &at) != STEPPED)
            return false;

    enum step result = STEPPED;
    for (walk->depth = 0; result == STEPPED && walk->depth < PHI_DEPTH_MAX;) {
        walk->return_addresses[walk->depth++] = at.registers.values[PHI_REGISTER_PC];
        result = step(walk, &at);
    }
    walk->return_addresses[0] = first;
    walk->is_cut = result != WAS_OUTERMOST;
    walk->word_count = 0;
    return true;
}
