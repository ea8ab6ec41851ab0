/* Stack frames and registers, as far as the unwinder and the guards need to know them.
 *
 * A machine's frame.h has the inlined part: register numbers, phi_caller, phi_unwind_rule and the
 * step from a frame to its caller's. Its frame.c has the functions that are declared here.
 *
 * The CFA is DWARF's canonical frame address: the caller's stack pointer at the call. */
#ifndef PHI_ARCH_FRAME_H
#define PHI_ARCH_FRAME_H

#include "arch/arch.h"
#include "base/cfi_bytes.h"

#include <signal.h>
#include <ucontext.h>

#include PHI_ARCH_FILE(frame.h)

/* As PHI_CALLER(), and makes the function save all of its caller's registers: see phi_caller_word.
 */
#define PHI_SAVED_CALLER() (__builtin_unwind_init(), PHI_CALLER())

/* The registers of one stack frame, by DWARF's numbers. */
typedef struct {
    uintptr_t values[PHI_REGISTERS];
    uint64_t known; /* a bit for each */
} phi_registers;

static inline bool phi_registers_get(const phi_registers *from, uint64_t number, uintptr_t *value)
{
    bool is_known = number < PHI_REGISTERS && from->known >> number & 1;
    *value = is_known ? from->values[number] : 0;
    return is_known;
}

/* A row of an unwind table says where the CFA and the caller's registers are at one address. */
enum phi_cfi_where {
    PHI_CFI_SAME,
    PHI_CFI_UNDEFINED,
    PHI_CFI_AT_CFA,        /* stored at CFA + number */
    PHI_CFI_IS_CFA,        /* is CFA + number */
    PHI_CFI_IN_REGISTER,   /* number */
    PHI_CFI_AT_EXPRESSION, /* stored where the expression says */
    PHI_CFI_IS_EXPRESSION,
};

typedef struct {
    union {
        uint64_t number;
        const uint8_t *expression;
    };
    uint32_t expression_bytes;
    enum phi_cfi_where where;
} phi_cfi_place;

typedef struct {
    phi_cfi_place cfa; /* IN_REGISTER, with the offset added; or IS_EXPRESSION */
    uint64_t cfa_offset;
    phi_cfi_place registers[PHI_REGISTERS];
} phi_cfi_row;

static inline phi_cfi_bytes phi_cfi_expression(const phi_cfi_place *place)
{
    return (phi_cfi_bytes){place->expression, place->expression + place->expression_bytes, false};
}

/* PHI_UNWIND_GENERAL if no simpler rule does what the row says. */
phi_unwind_rule phi_unwind_rule_of(const phi_cfi_row *row);

/* If this code returns from a signal handler, the DWARF instructions that describe its frame, with
 * offsets in words. Otherwise `at` is NULL. */
phi_cfi_bytes phi_signal_return_cfi(const uint8_t code[PHI_SIGNAL_RETURN_BYTES]);

enum phi_access { PHI_ACCESS_READ, PHI_ACCESS_WRITE, PHI_ACCESS_EXECUTE };

/* What the instruction that raised SIGSEGV tried to do. */
enum phi_access phi_context_access(const ucontext_t *context);

/* Sets `frame` to what a hook's would be if the interrupted instruction had called it, and returns
 * where on the stack it would lie. */
phi_caller *phi_context_caller(const ucontext_t *context, phi_caller *frame);

/* Whether the signal came of using a pointer that is this byte repeated. */
bool phi_context_used_pattern(const siginfo_t *info, const ucontext_t *context, uint8_t byte);

/* The part of a stack that holds the game's values: all from `floor` up, but for the gap. */
typedef struct {
    uintptr_t floor, gap_start, gap_end;
} phi_live_stack;

/* Both take a PHI_SAVED_CALLER(). The second is for a handler that exit has called, whose own
 * frames hold stale words from the game's last calls. */
phi_live_stack phi_live_stack_of(const phi_caller *caller);
phi_live_stack phi_live_stack_at_exit(const phi_caller *caller, bool is_in_exit(uintptr_t call));

#endif
