/* aarch64, as a debugger sees it. */
#ifndef PHI_ARCH_AARCH64_DEBUGGER_H
#define PHI_ARCH_AARCH64_DEBUGGER_H

#include <stddef.h>
#include <stdint.h>
#include <sys/user.h>
#include <ucontext.h>

#define PHI_MACHINE_NAME "aarch64"
#define PHI_ELF_MACHINE EM_AARCH64
#define PHI_MUSL_LOADER "ld-musl-aarch64"

/* No clock source needs to vouch for the counter: the architecture has it agree across cores, and
 * Linux answers in its place on those with errata. */
#define PHI_TSC_CLOCKSOURCE ""

#define PHI_OLD_SYSCALLS(...)

enum {
    PHI_BREAKPOINTS_MAX = 4,
    PHI_BREAKPOINT_BYTES = 4, /* as perf_event_open wants it */
    PHI_VECTOR_WORDS = 64,
    PHI_PRESERVED_REGISTERS = 21,
    PHI_START_FRAME_BYTES = 64, /* _start pushes less than this */

    /* glibc's struct pthread ends at the thread pointer, and the thread's variables follow. */
    PHI_PTHREAD_ALIGN = 16,
    PHI_PTHREAD_WORDS = 200,
    PHI_PTHREAD_CANCELHANDLING = 264,
    PHI_PTHREAD_SIGNATURE_OFFSET =
        272, /* the values of the first 32 keys, and then a pointer to them */
    PHI_PTHREAD_SIGNATURE_WORD = (PHI_PTHREAD_SIGNATURE_OFFSET + 32 * 16) / 8,
    PHI_PTHREAD_BYTES_ABOVE = 16 << 20, /* at most, to the end of its stack's mapping */
};

typedef struct {
    struct user_regs_struct general;
    uint64_t thread_pointer, preserved_vectors[8]; /* d8 to d15 */
} phi_machine_registers;

/* Whether a struct pthread begins here. Reads up to PHI_PTHREAD_SIGNATURE_WORD. */
static inline bool phi_is_pthread(uint64_t address, const uint64_t *words)
{
    return words[PHI_PTHREAD_SIGNATURE_WORD] == address + PHI_PTHREAD_SIGNATURE_OFFSET;
}

/* If this word shows that it is part of a ucontext_t, where that has its stack pointer; else 0. The
 * sign is the header of its floating-point registers. */
static inline uint64_t phi_ucontext_sp_address(uint64_t address, uint64_t word)
{
    const uint64_t header = (uint64_t)528 << 32 | 0x46508001;
    return word == header ? address - offsetof(mcontext_t, __reserved) + offsetof(mcontext_t, sp)
                          : 0;
}

/* Undoes glibc's PTR_MANGLE, which protects the pointers in a jmp_buf. */
static inline uint64_t phi_unmangle_pointer(uint64_t word, uint64_t pointer_guard)
{
    return word ^ pointer_guard;
}

#endif
