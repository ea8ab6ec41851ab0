#include "arch/frame.h"

#include <dwarf.h>

/* Whether the place's expression is rbp + offset, then a load if `loads`. These are what GCC writes
 * for a function that realigns its stack. */
static bool is_bp_expression(const phi_cfi_place *place, bool loads, uint64_t *offset)
{
    phi_cfi_bytes code = phi_cfi_expression(place);
    bool matches = phi_cfi_byte(&code) == DW_OP_breg6;
    *offset = phi_cfi_sleb(&code);
    matches &= !loads || phi_cfi_byte(&code) == DW_OP_deref;
    return matches && code.at == code.end && !code.has_failed;
}

static phi_unwind_rule pack(enum phi_unwind_kind kind, uint64_t offset, uint64_t saved_bp)
{
    return offset % 8 || offset >= 8 << 20 || saved_bp & ~0x7f8ull
               ? PHI_UNWIND_GENERAL
               : (phi_unwind_rule)(offset / 8 << 11 | saved_bp | kind);
}

phi_unwind_rule phi_unwind_rule_of(const phi_cfi_row *row)
{
    const phi_cfi_place *cfa = &row->cfa, *bp = &row->registers[PHI_REGISTER_BP],
                        *return_address = &row->registers[PHI_REGISTER_PC];
    if (return_address->where == PHI_CFI_UNDEFINED)
        return PHI_UNWIND_OUTERMOST;
    if (return_address->where != PHI_CFI_AT_CFA || return_address->number != (uint64_t)-8 ||
        row->registers[PHI_REGISTER_SP].where != PHI_CFI_SAME)
        return PHI_UNWIND_GENERAL;

    uint64_t cfa_offset, bp_offset;
    if (cfa->where == PHI_CFI_IS_EXPRESSION && is_bp_expression(cfa, true, &cfa_offset) &&
        bp->where == PHI_CFI_AT_EXPRESSION && is_bp_expression(bp, false, &bp_offset) && !bp_offset)
        return pack(PHI_UNWIND_REALIGNED, -cfa_offset, 0);
    bool is_from_sp = cfa->number == PHI_REGISTER_SP;
    if (cfa->where != PHI_CFI_IN_REGISTER || (!is_from_sp && cfa->number != PHI_REGISTER_BP) ||
        (bp->where != PHI_CFI_SAME && (bp->where != PHI_CFI_AT_CFA || !bp->number)))
        return PHI_UNWIND_GENERAL;
    return pack(is_from_sp ? PHI_UNWIND_FROM_SP : PHI_UNWIND_FROM_BP, row->cfa_offset, -bp->number);
}

phi_cfi_bytes phi_signal_return_cfi(const uint8_t code[PHI_SIGNAL_RETURN_BYTES])
{
    /* The stack pointer points at a ucontext_t. */
#define SAVED(number, name) DW_CFA_offset | (number), offsetof(ucontext_t, uc_mcontext) / 8 + (name)
    static const uint8_t places[] = {DW_CFA_def_cfa,     PHI_REGISTER_SP,    0,
                                     SAVED(0, REG_RAX),  SAVED(1, REG_RDX),  SAVED(2, REG_RCX),
                                     SAVED(3, REG_RBX),  SAVED(4, REG_RSI),  SAVED(5, REG_RDI),
                                     SAVED(6, REG_RBP),  SAVED(7, REG_RSP),  SAVED(8, REG_R8),
                                     SAVED(9, REG_R9),   SAVED(10, REG_R10), SAVED(11, REG_R11),
                                     SAVED(12, REG_R12), SAVED(13, REG_R13), SAVED(14, REG_R14),
                                     SAVED(15, REG_R15), SAVED(16, REG_RIP)};

    /* "mov $15, %eax; syscall", or the same with rax. */
    uint64_t first;
    __builtin_memcpy(&first, code, sizeof first);
    bool returns =
        first << 8 == 0x050f0000000fb800 || (first == 0x0f0000000fc0c748 && code[8] == 0x05);
    return (phi_cfi_bytes){returns ? places : NULL, places + sizeof places, false};
}

enum phi_access phi_context_access(const ucontext_t *context)
{
    enum { WRITE = 2, EXECUTE = 16 };
    greg_t error = context->uc_mcontext.gregs[REG_ERR];
    return error & EXECUTE ? PHI_ACCESS_EXECUTE
           : error & WRITE ? PHI_ACCESS_WRITE
                           : PHI_ACCESS_READ;
}

/* The unwinder takes 1 off a return address, to get into the call. */
phi_caller *phi_context_caller(const ucontext_t *context, phi_caller *frame)
{
    const greg_t *registers = context->uc_mcontext.gregs;
    *frame = (phi_caller){(uintptr_t)registers[REG_RBP], (uintptr_t)registers[REG_RIP] + 1};
    return (phi_caller *)registers[REG_RSP] - 1;
}

/* No address starts with such bytes, so the processor refuses it without saying what it was. */
bool phi_context_used_pattern(const siginfo_t *info, const ucontext_t *context, uint8_t byte)
{
    for (int i = 0; info->si_code == SI_KERNEL && i < REG_RIP; i++)
        if ((uint64_t)context->uc_mcontext.gregs[i] >> 32 == byte * 0x01010101ull)
            return true;
    return false;
}

phi_live_stack phi_live_stack_of(const phi_caller *caller)
{
    return (phi_live_stack){.floor = phi_caller_word(caller, 0)};
}

/* The function that exit calls saves all registers. Above it, exit may have a word of padding. */
phi_live_stack phi_live_stack_at_exit(const phi_caller *caller, bool is_in_exit(uintptr_t call))
{
    enum { FRAME_WORDS_MAX = 40 };
    for (unsigned i = 0; i < FRAME_WORDS_MAX; i++) {
        const phi_caller *frame = (const phi_caller *)((const uintptr_t *)caller + i);
        uintptr_t sp = phi_caller_sp(frame);
        if (is_in_exit(frame->return_address - 1))
            return (phi_live_stack){phi_caller_word(frame, 0), sp,
                                    frame->frame_pointer == sp ? sp : sp + sizeof sp};
    }
    return phi_live_stack_of(caller);
}
