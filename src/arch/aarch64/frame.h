/* Stack frames on aarch64. A call leaves its return address in x30. A function that calls saves
 * that, with x29, in a frame record, which may lie anywhere in its frame. It may sign it first. */
#ifndef PHI_ARCH_AARCH64_FRAME_H
#define PHI_ARCH_AARCH64_FRAME_H

#include "base/compiler.h"

#include <stdbool.h>
#include <stdint.h>

#define PHI_LIBUNWIND_FILE "libunwind-aarch64.so.8"
#define PHI_LIBUNWIND_PREFIX "_Uaarch64_"

/* DWARF's numbers, which libunwind uses too. */
enum { PHI_REGISTER_BP = 29, PHI_REGISTER_RETURN, PHI_REGISTER_SP, PHI_REGISTER_PC, PHI_REGISTERS };

enum { PHI_SIGNAL_RETURN_BYTES = 8 };

/* Linux has that code in the vDSO, but emulators put it on a page of no module. */
enum { PHI_SIGNAL_RETURN_MAY_LACK_MODULE = true };

/* A saved return address without its signature. xpaclri does nothing on older processors. */
PHI_INLINE uintptr_t phi_strip_signature(uintptr_t saved)
{
    register uintptr_t address __asm__("x30") = saved;
    __asm__("hint #7" : "+r"(address));
    return address;
}

/* Stores the pc, sp, x30 and the registers that a call preserves. Returns a bit for each. */
PHI_INLINE uint64_t phi_registers_capture(uintptr_t values[PHI_REGISTERS])
{
    __asm__ volatile("stp x19, x20, [%0, 19*8]; stp x21, x22, [%0, 21*8]; stp x23, x24, [%0, 23*8];"
                     "stp x25, x26, [%0, 25*8]; stp x27, x28, [%0, 27*8]; stp x29, x30, [%0, 29*8];"
                     "mov x16, sp; adr x17, .; stp x16, x17, [%0, 31*8]"
                     :
                     : "r"(values)
                     : "x16", "x17", "memory");
    return (uint64_t)0x3fff << 19;
}

/* A hook's frame record does not tell where its caller's frame begins, so the hook keeps this. */
typedef struct {
    uintptr_t frame_pointer, return_address;
    uintptr_t sp_distance; /* from here */
    uintptr_t record;      /* the hook's own frame record */
} phi_caller;

PHI_INLINE const phi_caller *phi_caller_fill(phi_caller *caller, const uintptr_t *record,
                                             const void *return_address, const void *sp)
{
    *caller = (phi_caller){record[0], (uintptr_t)return_address, (uintptr_t)sp - (uintptr_t)caller,
                           (uintptr_t)record};
    return caller;
}

/* Valid in the block that uses it. */
#define PHI_CALLER()                                                                               \
    phi_caller_fill(&(phi_caller){0}, __builtin_frame_address(0),                                  \
                    (void *)phi_strip_signature((uintptr_t)__builtin_return_address(0)),           \
                    __builtin_dwarf_cfa())

PHI_INLINE uintptr_t phi_caller_sp(const phi_caller *caller)
{
    return (uintptr_t)caller + caller->sp_distance;
}

/* Moves a PHI_SAVED_CALLER() out to a frame record that lies at the very top of its frame. */
PHI_INLINE const phi_caller *phi_caller_move(const phi_caller *caller, const uintptr_t *record)
{
    return phi_caller_fill((phi_caller *)caller, record, (void *)phi_strip_signature(record[1]),
                           record + 2);
}

enum { PHI_SAVED_WORDS = 12 }; /* the frame record, and x19 to x28 above it */

/* The address of the Nth word that the caller of a PHI_SAVED_CALLER() keeps values in: its
 * registers, then its stack. */
PHI_INLINE uintptr_t phi_caller_word(const phi_caller *caller, unsigned number)
{
    return number < PHI_SAVED_WORDS
               ? caller->record + number * sizeof(uintptr_t)
               : phi_caller_sp(caller) + (number - PHI_SAVED_WORDS) * sizeof(uintptr_t);
}

/* In a frame of LuaJIT's interpreter, from its stack pointer: the end of its bytecode's pc, the
 * previous such frame, and its frame record. */
enum { PHI_LUAJIT_FRAME_PC_END = 16, PHI_LUAJIT_FRAME_PREVIOUS = 0, PHI_LUAJIT_FRAME_RECORD = 192 };

/* Where such a frame has its thread. A reference always has 8 bytes here. */
PHI_INLINE uintptr_t phi_luajit_frame_thread(uintptr_t frame, unsigned reference_bytes)
{
    (void)reference_bytes;
    return frame + PHI_LUAJIT_FRAME_PC_END;
}

/* Where the frame that phi_hooked_leave is told about has the function's result. It is x0, the
 * first of the 18 words that patch_entry.S saves. */
PHI_INLINE uintptr_t *phi_hooked_result(const phi_caller *caller)
{
    return (uintptr_t *)caller - 18;
}

/* The Nth integer argument, from 1, of the call that phi_hooked_enter is told about. */
PHI_INLINE uintptr_t phi_hooked_argument(const phi_caller *caller, unsigned position)
{
    return position <= PHI_ARGUMENT_REGISTERS
               ? phi_hooked_result(caller)[position - 1]
               : ((const uintptr_t *)phi_caller_sp(caller))[position - PHI_ARGUMENT_REGISTERS - 1];
}

/* How to get from a frame to its caller's. The CFA is a base register plus an offset. GCC saves x30
 * just above that base, and Clang just below the CFA. The last three kinds are whole rules, and
 * every machine has them. */
enum phi_unwind_kind {
    PHI_UNWIND_FROM_SP = 1,
    PHI_UNWIND_FROM_BP,
    PHI_UNWIND_FROM_SP_NEAR_CFA,
    PHI_UNWIND_FROM_BP_NEAR_CFA,
    PHI_UNWIND_OUTERMOST, /* there is no caller */
    PHI_UNWIND_UNKNOWN,   /* there is no unwind information */
    PHI_UNWIND_GENERAL,   /* a signal frame, or anything else that needs the full DWARF walk */
};

/* 30 bits, with distances in words: offset << 11 | distance of x30 from the base or the CFA << 5 |
 * (how far x29 is below it, or 0) << 3 | kind. Never 0. */
typedef uint32_t phi_unwind_rule;

PHI_INLINE bool phi_unwind_can_step(phi_unwind_rule rule)
{
    return (rule & 7) < PHI_UNWIND_OUTERMOST;
}

typedef struct {
    uintptr_t sp, frame_pointer_slot; /* where the frame's x29 is saved */
    bool follows_frame_pointer;       /* some step so far has depended on its value */
    bool changes_stack;               /* some step was over 8 MiB, so it led to another stack */
} phi_unwind_cursor;

/* Hooks have frames of different sizes, so a stack is the same only if this distance is. */
PHI_INLINE phi_unwind_cursor phi_unwind_start(const phi_caller *caller,
                                              uintptr_t read(void *reader, uintptr_t address),
                                              void *reader)
{
    return (phi_unwind_cursor){.sp = (uintptr_t)caller +
                                     read(reader, (uintptr_t)&caller->sp_distance),
                               .frame_pointer_slot = (uintptr_t)&caller->frame_pointer};
}

/* Moves out to the calling frame, and returns its return address. All reads go through `read`. */
PHI_INLINE uintptr_t phi_unwind_step(phi_unwind_cursor *at, phi_unwind_rule rule,
                                     uintptr_t read(void *reader, uintptr_t address), void *reader)
{
    uintptr_t offset = (uintptr_t)(rule >> 11) * 8, distance = (uintptr_t)(rule >> 5 & 63) * 8;
    uintptr_t base = at->sp, below = rule & 0x18;
    if ((rule & 7) == PHI_UNWIND_FROM_BP || (rule & 7) == PHI_UNWIND_FROM_BP_NEAR_CFA) {
        base = read(reader, at->frame_pointer_slot);
        at->follows_frame_pointer = true;
        at->changes_stack |= base + offset - at->sp > 8 << 20;
    }
    at->sp = base + offset;
    uintptr_t slot =
        (rule & 7) >= PHI_UNWIND_FROM_SP_NEAR_CFA ? at->sp - distance : base + distance;
    at->frame_pointer_slot = below ? slot - below : at->frame_pointer_slot;
    return phi_strip_signature(read(reader, slot));
}

#endif
