#include "arch/frame.h"

#include "arch/sys.h"

#include <dwarf.h>

phi_unwind_rule phi_unwind_rule_of(const phi_cfi_row *row)
{
    enum { DISTANCE_MAX = 63 * 8 };
    const phi_cfi_place *cfa = &row->cfa, *bp = &row->registers[PHI_REGISTER_BP],
                        *return_address = &row->registers[PHI_REGISTER_RETURN];
    if (return_address->where == PHI_CFI_UNDEFINED)
        return PHI_UNWIND_OUTERMOST;
    bool is_from_sp = cfa->number == PHI_REGISTER_SP;
    if (return_address->where != PHI_CFI_AT_CFA || cfa->where != PHI_CFI_IN_REGISTER ||
        (!is_from_sp && cfa->number != PHI_REGISTER_BP) ||
        row->registers[PHI_REGISTER_SP].where != PHI_CFI_SAME)
        return PHI_UNWIND_GENERAL;

    uint64_t offset = row->cfa_offset, from_base = offset + return_address->number;
    bool is_near_base = from_base <= DISTANCE_MAX;
    uint64_t distance = is_near_base ? from_base : -return_address->number;
    uint64_t below = bp->where == PHI_CFI_AT_CFA ? return_address->number - bp->number : 0;
    if ((offset | distance) % 8 || offset >= 4 << 20 || distance > DISTANCE_MAX ||
        below & ~0x18ull || (!below && bp->where != PHI_CFI_SAME))
        return PHI_UNWIND_GENERAL;
    unsigned kind = is_near_base ? PHI_UNWIND_FROM_SP : PHI_UNWIND_FROM_SP_NEAR_CFA;
    return (phi_unwind_rule)(offset / 8 << 11 | distance / 8 << 5 | below | (kind + !is_from_sp));
}

phi_cfi_bytes phi_signal_return_cfi(const uint8_t code[PHI_SIGNAL_RETURN_BYTES])
{
    /* The stack pointer points at a siginfo_t and a ucontext_t, where sp and pc follow x30. */
    enum { X0 = (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs)) / 8 };
#define SAVED(number) DW_CFA_offset | (number), X0 + (number)
#define FOUR(first) SAVED(first), SAVED((first) + 1), SAVED((first) + 2), SAVED((first) + 3)
    static const uint8_t places[] = {DW_CFA_def_cfa, PHI_REGISTER_SP, 0,        FOUR(0),
                                     FOUR(4),        FOUR(8),         FOUR(12), FOUR(16),
                                     FOUR(20),       FOUR(24),        FOUR(28), SAVED(32)};
    uint64_t both;
    __builtin_memcpy(&both, code, sizeof both);
    bool returns = both == 0xd4000001d2801168; /* mov x8, #139; svc #0 */
    return (phi_cfi_bytes){returns ? places : NULL, places + sizeof places, false};
}

/* The exception syndrome, from the records that follow the registers; 0 if there is none. */
static uint64_t syndrome_of(const mcontext_t *machine)
{
    const struct esr_context *record;
    for (size_t at = 0; at + sizeof *record <= sizeof machine->__reserved;
         at += record->head.size) {
        record = (const struct esr_context *)(machine->__reserved + at);
        if (record->head.magic == ESR_MAGIC)
            return record->esr;
        if (!record->head.size)
            break;
    }
    return 0;
}

/* For an emulator, which gives no syndrome. Bit 22 makes a load of a store. Among those of a single
 * integer register, bit 23 does too, and extends the sign. */
static bool is_store(uint32_t instruction)
{
    bool is_zeroing = (instruction & ~31u) == 0xd50b7420; /* dc zva */
    bool is_single_integer = (instruction & 0x3e000000) == 0x38000000;
    return is_zeroing || !(instruction >> 22 & (is_single_integer ? 3 : 1));
}

enum phi_access phi_context_access(const ucontext_t *context)
{
    enum { CLASS_SHIFT = 26, INSTRUCTION_ABORT = 0x20, WRITE = 1 << 6, CACHE_OPERATION = 1 << 8 };
    const mcontext_t *machine = &context->uc_mcontext;
    uint64_t syndrome = syndrome_of(machine);
    if (syndrome ? (syndrome >> CLASS_SHIFT & 63) == INSTRUCTION_ABORT
                 : !phi_sys_can_read(machine->pc))
        return PHI_ACCESS_EXECUTE;
    bool writes = syndrome ? (syndrome & (WRITE | CACHE_OPERATION)) == WRITE
                           : is_store(*(const uint32_t *)machine->pc);
    return writes ? PHI_ACCESS_WRITE : PHI_ACCESS_READ;
}

/* The unwinder takes 1 off a return address, to get into the call. */
phi_caller *phi_context_caller(const ucontext_t *context, phi_caller *frame)
{
    const mcontext_t *machine = &context->uc_mcontext;
    phi_caller *place = (phi_caller *)machine->sp - 1;
    *frame = (phi_caller){machine->regs[PHI_REGISTER_BP], machine->pc + 1, sizeof *frame,
                          (uintptr_t)place};
    return place;
}

/* The processor ignores an address's top byte. */
bool phi_context_used_pattern(const siginfo_t *info, const ucontext_t *context, uint8_t byte)
{
    (void)context;
    return info->si_code > 0 && ((uintptr_t)info->si_addr >> 32 & 0xffffff) == byte * 0x010101u;
}

/* GCC saves d8 to d15 above the other registers, and Clang below the frame record. */
#ifdef __clang__
enum { VECTOR_BYTES_BELOW = 64, VECTOR_BYTES_ABOVE = 0 };
#else
enum { VECTOR_BYTES_BELOW = 0, VECTOR_BYTES_ABOVE = 64 };
#endif

/* The hook's own variables may lie between the saved registers and its caller's frame. */
phi_live_stack phi_live_stack_of(const phi_caller *caller)
{
    return (phi_live_stack){caller->record - VECTOR_BYTES_BELOW,
                            caller->record + PHI_SAVED_WORDS * sizeof(uintptr_t) +
                                VECTOR_BYTES_ABOVE,
                            phi_caller_sp(caller)};
}

/* glibc keeps frame records. That of the function which exit called has the registers of the game,
 * but for those that it leaves alone, and our hook has these. */
phi_live_stack phi_live_stack_at_exit(const phi_caller *caller, bool is_in_exit(uintptr_t call))
{
    enum { REACH_BYTES = 512 };
    phi_live_stack live = phi_live_stack_of(caller);
    const uintptr_t *record = (const uintptr_t *)caller->frame_pointer;
    if ((uintptr_t)record - live.gap_end < REACH_BYTES &&
        is_in_exit(phi_strip_signature(record[1]) - 1))
        live.gap_end = (uintptr_t)record;
    return live;
}
