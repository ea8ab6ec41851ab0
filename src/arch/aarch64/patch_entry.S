/* Where patched functions lead; arch/entry.h says what each of these does. The code of the patch
 * has pointed x16 at the patch. Any call may change x16 and x17, since the linker's stubs do. */
#include "arch/aarch64/macros.inc"
#include "arch/entry.h"
#include "base/code_patch.h"

#define HIDDEN_FUNCTION(name) .hidden name; FUNCTION(name)

#define SCRATCH_BYTES 144 /* x0 to x15, x18, and the patch */
#define PATCH_AT -8
#define FRAME_BYTES (SCRATCH_BYTES + PHI_HOOKED_STATE_BYTES)

#define AT_HWCAP 16
#define HWCAP_SVE_BIT 22

/* Stores or loads them, below x29. */
.macro scratch op
    pairs \op, x, 0, 15, 8, x29, -SCRATCH_BYTES
    \op x18, x16, [x29, #-16]
.endm

    .arch_extension sve
    .local has_sve
    .comm has_sve, 1

    .text

/* x29 points at the phi_caller. The function gets a copy of the stack arguments. */
HIDDEN_FUNCTION(phi_wrap_entry)
    enter CALLER_BYTES
    mov x17, #CALLER_BYTES
    stp x17, x29, [sp, #16]
    sub sp, sp, #FRAME_BYTES
    scratch stp
    mov x0, x29
    mov x1, x16
    mov x2, sp
    bl phi_hooked_enter

    add x1, x0, #15
    and x1, x1, #-16
    sub sp, sp, x1
    add x1, x29, #CALLER_BYTES
    b 2f
1:  ldr x2, [x1, x0]
    str x2, [sp, x0]
2:  subs x0, x0, #8
    b.ge 1b
    scratch ldp
    ldr x17, [x16, #PHI_PATCH_ORIGINAL_AT]
    blr x17

    ldr x16, [x29, #PATCH_AT]
    scratch stp
    mov x3, x0
    mov x0, x29
    mov x1, x16
    sub x2, x29, #FRAME_BYTES
    bl phi_hooked_leave
    scratch ldp
    leave CALLER_BYTES
    ret
END(phi_wrap_entry)

HIDDEN_FUNCTION(phi_notify_entry)
    enter_as_saved_caller
    sub sp, sp, #SCRATCH_BYTES
    scratch stp
    mov x0, x17
    mov x1, x16
    adrp x2, phi_hooked_notify
    add x2, x2, :lo12:phi_hooked_notify
    bl phi_call_keeping_vectors
    scratch ldp
    leave SAVED_CALLER_BYTES
    ldr x17, [x16, #PHI_PATCH_ORIGINAL_AT]
    br x17
END(phi_notify_entry)

/* Stores or loads z0 to z31, and above them p0 to p15, which are an eighth as long. */
.macro scalable op
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    \op p\number, [x17, #\number, mul vl]
    \op z\number, [sp, #\number, mul vl]
    .endr
    .irp number, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    \op z\number, [sp, #\number, mul vl]
    .endr
.endm

HIDDEN_FUNCTION(phi_call_keeping_vectors)
    enter 32
    mrs x17, fpsr
    str x17, [x29, #16]
    adrp x17, has_sve
    ldrb w17, [x17, :lo12:has_sve]
    cbnz w17, 1f
    sub sp, sp, #512
    pairs stp, q, 0, 31, 16, sp, 0
    blr x2
    pairs ldp, q, 0, 31, 16, sp, 0
    b 2f
1:  addvl x17, x29, #-2
    addvl sp, x17, #-32
    scalable str
    blr x2
    addvl x17, x29, #-2
    scalable ldr
2:  ldr x17, [x29, #16]
    msr fpsr, x17
    leave 32
    ret
END(phi_call_keeping_vectors)

HIDDEN_FUNCTION(phi_entries_prepare)
    enter 16
    mov x0, #AT_HWCAP
    bl getauxval
    ubfx x0, x0, #HWCAP_SVE_BIT, #1
    adrp x1, has_sve
    strb w0, [x1, :lo12:has_sve]
    leave 16
    ret
END(phi_entries_prepare)

/* No patch imitates a call here, so nobody needs to know. */
HIDDEN_FUNCTION(phi_has_shadow_stack)
    mov w0, #0
    ret
END(phi_has_shadow_stack)

    .section .note.GNU-stack, "", %progbits
