/* Stack frames on x86-64. A call pushes its return address, which so lies just below the CFA. */
#ifndef PHI_ARCH_X86_64_FRAME_H
#define PHI_ARCH_X86_64_FRAME_H

#include "base/compiler.h"

#include <stdbool.h>
#include <stdint.h>

#define PHI_LIBUNWIND_FILE "libunwind-x86_64.so.8"
#define PHI_LIBUNWIND_PREFIX "_Ux86_64_"

/* DWARF's numbers, which libunwind uses too. */
enum { PHI_REGISTER_BP = 6, PHI_REGISTER_SP = 7, PHI_REGISTER_PC = 16, PHI_REGISTERS };

enum {
    PHI_REGISTER_RETURN = PHI_REGISTER_PC
}; /* an unwind table's column for the return address */

enum { PHI_SIGNAL_RETURN_BYTES = 9, PHI_SIGNAL_RETURN_MAY_LACK_MODULE = false };

/* The address that a saved return address stands for. */
PHI_INLINE uintptr_t phi_strip_signature(uintptr_t saved) { return saved; }

/* Stores the pc, rsp and the registers that a call preserves. Returns a bit for each. */
PHI_INLINE uint64_t phi_registers_capture(uintptr_t values[PHI_REGISTERS])
{
    __asm__ volatile("mov %%rbx, 3*8(%0); mov %%rbp, 6*8(%0); mov %%rsp, 7*8(%0);"
                     "mov %%r12, 12*8(%0); mov %%r13, 13*8(%0); mov %%r14, 14*8(%0);"
                     "mov %%r15, 15*8(%0); lea 0(%%rip), %%rax; mov %%rax, 16*8(%0)"
                     :
                     : "D"(values)
                     : "rax", "memory");
    return 1 << 3 | 3 << PHI_REGISTER_BP | 0x1f << 12;
}

/* What a hook's own frame pointer points at. */
typedef struct {
    uintptr_t frame_pointer, return_address;
} phi_caller;

/* Valid until the function that uses it returns, so the recorder is built without tail calls. */
#define PHI_CALLER() ((const phi_caller *)__builtin_frame_address(0))

PHI_INLINE uintptr_t phi_caller_sp(const phi_caller *caller) { return (uintptr_t)(caller + 1); }

/* Moves a PHI_SAVED_CALLER() out to a saved rbp that lies just below its return address. */
PHI_INLINE const phi_caller *phi_caller_move(const phi_caller *caller, const uintptr_t *record)
{
    (void)caller;
    return (const phi_caller *)record;
}

enum { PHI_SAVED_WORDS = 7 }; /* rbx, r12 to r15, and the phi_caller */

/* The address of the Nth word that the caller of a PHI_SAVED_CALLER() keeps values in: its
 * registers, then its stack. */
PHI_INLINE uintptr_t phi_caller_word(const phi_caller *caller, unsigned number)
{
    return phi_caller_sp(caller) + ((uintptr_t)number - PHI_SAVED_WORDS) * sizeof(uintptr_t);
}

/* In a frame of LuaJIT's interpreter, from its stack pointer: the end of its bytecode's pc, the
 * previous such frame, and its saved rbp. */
enum { PHI_LUAJIT_FRAME_PC_END = 32, PHI_LUAJIT_FRAME_PREVIOUS = 32, PHI_LUAJIT_FRAME_RECORD = 64 };

/* Where such a frame has its thread. A reference has 4 or 8 bytes. */
PHI_INLINE uintptr_t phi_luajit_frame_thread(uintptr_t frame, unsigned reference_bytes)
{
    return frame + PHI_LUAJIT_FRAME_PC_END - 2 * (uintptr_t)reference_bytes;
}

/* The Nth integer argument, from 1, of the call that phi_hooked_enter is told about. */
PHI_INLINE uintptr_t phi_hooked_argument(const phi_caller *caller, unsigned position)
{
    const uintptr_t *frame = &caller->frame_pointer;
    return frame[(intptr_t)position - (position <= 6 ? 11 : 5)];
}

/* Where that frame has the function's result, once it has returned. */
PHI_INLINE uintptr_t *phi_hooked_result(const phi_caller *caller)
{
    return (uintptr_t *)caller - 2;
}

/* How to get from a frame to its caller's. The last three kinds are whole rules, and every machine
 * has them. */
enum phi_unwind_kind {
    PHI_UNWIND_FROM_SP = 1, /* the CFA is rsp + offset */
    PHI_UNWIND_FROM_BP,     /* the CFA is rbp + offset */
    PHI_UNWIND_REALIGNED,   /* the CFA is stored at rbp - offset, and the caller's rbp at rbp */
    PHI_UNWIND_OUTERMOST,   /* there is no caller */
    PHI_UNWIND_UNKNOWN,     /* there is no unwind information */
    PHI_UNWIND_GENERAL,     /* a signal frame, or anything else that needs the full DWARF walk */
};

/* 31 bits: offset / 8 << 11 | (CFA - where rbp is saved, or 0) / 8 << 3 | kind. Never 0. */
typedef uint32_t phi_unwind_rule;

PHI_INLINE bool phi_unwind_can_step(phi_unwind_rule rule)
{
    return (rule & 7) <= PHI_UNWIND_REALIGNED;
}

typedef struct {
    uintptr_t sp, frame_pointer_slot; /* where the frame's rbp is saved */
    bool follows_frame_pointer;       /* some step so far has depended on its value */
    bool changes_stack;               /* some step was over 8 MiB, so it led to another stack */
} phi_unwind_cursor;

PHI_INLINE phi_unwind_cursor phi_unwind_start(const phi_caller *caller,
                                              uintptr_t read(void *reader, uintptr_t address),
                                              void *reader)
{
    (void)read, (void)reader;
    return (phi_unwind_cursor){.sp = phi_caller_sp(caller),
                               .frame_pointer_slot = (uintptr_t)&caller->frame_pointer};
}

/* Moves out to the calling frame, and returns its return address. All reads go through `read`. */
PHI_INLINE uintptr_t phi_unwind_step(phi_unwind_cursor *at, phi_unwind_rule rule,
                                     uintptr_t read(void *reader, uintptr_t address), void *reader)
{
    uintptr_t offset = (uintptr_t)(rule >> 11) * 8, saved_bp = rule & 0x7f8, cfa = at->sp + offset;
    if ((rule & 7) != PHI_UNWIND_FROM_SP) {
        uintptr_t bp = read(reader, at->frame_pointer_slot);
        cfa = bp + offset;
        if ((rule & 7) == PHI_UNWIND_REALIGNED) {
            cfa = read(reader, bp - offset);
            at->frame_pointer_slot = bp;
        }
        at->follows_frame_pointer = true;
        at->changes_stack |= cfa - at->sp > 8 << 20;
    }
    at->frame_pointer_slot = saved_bp ? cfa - saved_bp : at->frame_pointer_slot;
    at->sp = cfa;
    return read(reader, cfa - 8);
}

#endif
