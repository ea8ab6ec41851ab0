/* What entry.S and patch_entry.S share. */

#define LANDING_PAD hint #34 /* bti c */
#define FUNCTION(name) .globl name; .type name, %function; .p2align 4; name: .cfi_startproc; LANDING_PAD
#define END(name) .cfi_endproc; .size name, . - name

#define CALLER_BYTES 32 /* a phi_caller, which begins like a frame record */

/* Pushes a frame record with `bytes` - 16 above it, and points x29 at it. */
.macro enter bytes
    stp x29, x30, [sp, #-\bytes]!
    .cfi_def_cfa_offset \bytes
    .cfi_offset x29, -\bytes
    .cfi_offset x30, 8 - \bytes
    mov x29, sp
    .cfi_def_cfa_register x29
.endm

.macro leave bytes
    mov sp, x29
    ldp x29, x30, [sp], #\bytes
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
.endm

/* `op` is stp or ldp. Does it for the registers `letter``first` to `letter``last`, an even number
 * of them, of `bytes` each, from `base` + `at` upwards. */
.macro pairs op, letter, first, last, bytes, base, at
    .irp low, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
    .if \low >= \first && \low < \last && (\low - \first) % 2 == 0
    .irp high, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    .if \high == \low + 1
    \op \letter\low, \letter\high, [\base, #\at + (\low - \first) * \bytes]
    .endif
    .endr
    .endif
    .endr
.endm

#define SAVED_CALLER_BYTES (160 + CALLER_BYTES)

/* Makes the frame of a function that uses PHI_SAVED_CALLER(), and leaves that in x17. */
.macro enter_as_saved_caller
    enter SAVED_CALLER_BYTES
    pairs stp, x, 19, 28, 8, sp, 16
    pairs stp, d, 8, 15, 8, sp, 96
    ldr x17, [sp]
    stp x17, x30, [sp, #160]
    mov x17, #CALLER_BYTES
    stp x17, x29, [sp, #176]
    add x17, sp, #160
.endm
