/* x86-64, as a debugger sees it. */
#ifndef PHI_ARCH_X86_64_DEBUGGER_H
#define PHI_ARCH_X86_64_DEBUGGER_H

#include <stddef.h>
#include <stdint.h>
#include <sys/user.h>
#include <ucontext.h>

#define PHI_MACHINE_NAME "x86-64"
#define PHI_ELF_MACHINE EM_X86_64
#define PHI_MUSL_LOADER "ld-musl-x86_64"
#define PHI_TSC_CLOCKSOURCE "tsc" /* as the kernel calls the counter that phi_cycles reads */

/* Keeps a list of system calls that newer ports of Linux lack, such as poll. */
#define PHI_OLD_SYSCALLS(...) __VA_ARGS__

enum {
    PHI_BREAKPOINTS_MAX = 4,
    PHI_BREAKPOINT_BYTES = sizeof(long), /* as perf_event_open wants it */
    PHI_VECTOR_WORDS = 336,              /* an XSAVE area up to the end of AVX-512 */
    PHI_PRESERVED_REGISTERS = 9,
    PHI_START_FRAME_BYTES = 64, /* _start pushes less than this */

    /* glibc's struct pthread begins at the thread pointer. */
    PHI_PTHREAD_ALIGN = 64,
    PHI_PTHREAD_WORDS = 280,
    PHI_PTHREAD_CANCELHANDLING = 776,
    PHI_PTHREAD_SIGNATURE_WORD = 2, /* it points this far into the struct: */
    PHI_PTHREAD_SIGNATURE_OFFSET = 0,
    PHI_PTHREAD_BYTES_ABOVE = 16 << 10, /* at most, to the end of its stack's mapping */
};

typedef struct user_regs_struct phi_machine_registers;

/* Whether a struct pthread begins here: its first and third words point to itself. */
static inline bool phi_is_pthread(uint64_t address, const uint64_t *words)
{
    return words[0] == address && words[PHI_PTHREAD_SIGNATURE_WORD] == address;
}

/* If this word shows that it is part of a ucontext_t, where that has its stack pointer; else 0. The
 * sign is its pointer to its own floating-point area. */
static inline uint64_t phi_ucontext_sp_address(uint64_t address, uint64_t word)
{
    uint64_t start = address - offsetof(ucontext_t, uc_mcontext.fpregs);
    return word - start == offsetof(ucontext_t, __fpregs_mem)
               ? start + offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP])
               : 0;
}

/* Undoes glibc's PTR_MANGLE, which protects the pointers in a jmp_buf. */
static inline uint64_t phi_unmangle_pointer(uint64_t word, uint64_t pointer_guard)
{
    return (word >> 17 | word << 47) ^ pointer_guard;
}

#endif
