/* See arch/stub.h. This is data here: stub.c copies it into the game. */
#include "arch/stub.h"

#include <asm/unistd.h>

#define LABEL(name) .globl name; .hidden name; name:

/* The registers by their DWARF numbers, then the flags and the signal mask. */
#define SAVED(number) (.Lsaved + 8 * (number))(%rip)
#define SAVED_PC SAVED(16)
#define SAVED_FLAGS SAVED(17)
#define SAVED_MASK SAVED(18)

.macro RESTORE register, number
    mov SAVED(\number), %\register
.endm

/* With %ebp 0 on a processor without XSAVE. Nothing that we call touches AMX's tiles. */
.macro VECTORS extended, legacy
    mov $~(3 << 17), %eax
    mov $-1, %edx
    test %ebp, %ebp
    jz 1f
    \extended (%rsp)
    jmp 2f
1:  \legacy (%rsp)
2:
.endm

    .section .rodata
    .p2align 4
LABEL(phi_stub_code)
.Lsaved:
    .fill 19, 8, 0

/* The flags are the game's from here on, so no instruction may change them. */
LABEL(phi_stub_syscall)
.Lsyscall:
    syscall

/* A signal that has waited comes at once, and a garbage collector's handler looks for pointers in
 * the registers. So all that unblocking does not need go back first. */
LABEL(phi_stub_return)
    RESTORE rbx, 3
    RESTORE rbp, 6
    RESTORE rsp, 7
    RESTORE r8, 8
    RESTORE r9, 9
    RESTORE r12, 12
    RESTORE r13, 13
    RESTORE r14, 14
    RESTORE r15, 15
    mov $__NR_rt_sigprocmask, %eax
    mov $2, %edi /* SIG_SETMASK */
    lea SAVED_MASK, %rsi
    mov $0, %edx
    mov $8, %r10d
    syscall
    RESTORE rax, 0
    RESTORE rdx, 1
    RESTORE rcx, 2
    RESTORE rsi, 4
    RESTORE rdi, 5
    RESTORE r10, 10
    RESTORE r11, 11
    jmp *SAVED_PC

/* %r12 is the area, %rbx the next call, and %rsp the room for the vector registers. */
LABEL(phi_stub_calls)
    VECTORS xsave64, fxsave64
.Lcall:
    mov (%rbx), %rax
    mov 8(%rbx), %rdi
    mov 16(%rbx), %rsi
    mov 24(%rbx), %rdx
    cmp $PHI_STUB_STORE, %rax
    jb .Lend
    je .Lstore
    call *%rax
    mov %rax, 40(%rbx)
    test %eax, %eax
    jz .Lnext
    add 32(%rbx), %rbx
    jmp .Lnext
.Lstore:
    mov %esi, (%rdi)
.Lnext:
    add $PHI_STUB_CALL_BYTES, %rbx
    jmp .Lcall
.Lend:
    VECTORS xrstor64, fxrstor64
    movb $1, 40(%rbx)
LABEL(phi_stub_wait)
    push $PHI_STUB_WAIT_NS
    push $0
    mov $__NR_ppoll, %eax
    xor %edi, %edi
    xor %esi, %esi
    mov %rsp, %rdx
    xor %r10d, %r10d
    syscall
    push SAVED_FLAGS
    popfq
    mov $__NR_munmap, %eax
    mov %r12, %rdi
    mov $PHI_STUB_AREA_BYTES, %esi
    jmp .Lsyscall
    .p2align 3
LABEL(phi_stub_end)

    .section .note.GNU-stack, "", @progbits
