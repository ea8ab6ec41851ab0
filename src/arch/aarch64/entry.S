/* arch/entry.h says what each of these does. */
#include "arch/aarch64/macros.inc"
#include "arch/entry.h"

#include <asm/unistd.h>

    .text

FUNCTION(syscall)
    adrp x16, phi_next_syscall
    add x16, x16, :lo12:phi_next_syscall
    ldar x16, [x16]
    cbz x16, 1f
    .irp number, __NR_seccomp, __NR_prctl, __NR_exit_group, __NR_execve, __NR_execveat
    cmp x0, #\number
    b.eq 1f
    .endr
    br x16
1:  b phi_syscall_hook
END(syscall)

FUNCTION(wait)
    adrp x16, phi_other_wait
    ldr x16, [x16, :lo12:phi_other_wait]
    cbz x16, 1f
    br x16
1:  b phi_wait_hook
END(wait)

    .hidden phi_call_on_stack
FUNCTION(phi_call_on_stack)
    enter 16
    mov sp, x2
    blr x1
    leave 16
    ret
END(phi_call_on_stack)

/* The hook returns its answer in x0, and where to jump in x1. */
FUNCTION(dlsym)
    enter 32
    stp x0, x1, [sp, #16]
    mov x2, x30
    bl phi_dlsym_hook
    mov x16, x1
    cbz x16, 1f
    ldp x0, x1, [sp, #16]
1:  leave 32
    cbz x16, 2f
    br x16
2:  ret
END(dlsym)

/* Another thread may only just have filled in this thunk's entry, and put the thunk into the slot
 * that the caller read. The jump alone does not keep our loads after that one. */
    .hidden phi_thunk_entry
FUNCTION(phi_thunk_entry)
    dmb ishld
    enter_as_saved_caller
    sub sp, sp, #80
    str xzr, [sp]
    pairs stp, x, 0, 7, 8, sp, 8
    mov x0, x17
    mov x1, sp
    mov w2, w16
    bl phi_thunk_call
    leave SAVED_CALLER_BYTES
    ret
END(phi_thunk_entry)

/* Entry N of the table puts N in a register, and jumps. */
.macro table name, count, register, target
    .hidden \name
    .globl \name
    .type \name, %function
    .p2align 4
\name:
    .cfi_startproc
    .set index, 0
    .rept \count
    LANDING_PAD
    mov \register, #index
    b \target
    .balign PHI_THUNK_BYTES
    .set index, index + 1
    .endr
    .cfi_endproc
    .size \name, . - \name
.endm

    table phi_thunks, PHI_THUNKS, w16, phi_thunk_entry
    table phi_lua_entries, PHI_LUA_ENTRIES, w4, phi_lua_allocate

    .section .note.GNU-stack, "", %progbits
