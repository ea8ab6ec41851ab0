/* Facts about aarch64, and the single instructions that C cannot express. */
#ifndef PHI_ARCH_AARCH64_CPU_H
#define PHI_ARCH_AARCH64_CPU_H

#include "base/compiler.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    PHI_ADDRESS_BITS = 48, /* at most, of any address that a process gets without asking for more */
    PHI_MAX_PAGE_BYTES = 64 << 10, /* the largest page size that a kernel can be built with */
    PHI_HUGE_PAGE = 2 << 20,       /* with pages of 4 KiB; larger pages have larger ones */
    PHI_RED_ZONE_BYTES = 0,
    PHI_ARGUMENT_REGISTERS = 8,      /* that pass integers */
    PHI_JUMP_REACH_BYTES = 96 << 20, /* of the 128 MiB, the rest is left for the module's code */
};

/* These need <elf.h> and <linux/audit.h>. */
#define PHI_RELOCATION_COPY R_AARCH64_COPY
#define PHI_RELOCATION_PLT R_AARCH64_JUMP_SLOT
#define PHI_RELOCATION_GOT R_AARCH64_GLOB_DAT
#define PHI_RELOCATION_POINTER R_AARCH64_ABS64
#define PHI_SECCOMP_ARCH AUDIT_ARCH_AARCH64

/* For PHI_SYS, with <fcntl.h>: the calls that glibc makes, which a seccomp filter will know. */
#define PHI_STAT_CALL(path, status) newfstatat, AT_FDCWD, path, status, 0
#define PHI_READLINK_CALL(path, buffer, size) readlinkat, AT_FDCWD, path, buffer, size

static inline long phi_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    register long x8 __asm__("x8") = number;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
                     : "memory");
    return x0;
}

/* Kernels are built with 39 to 48, and put a program's stack, with its environment, at the top. */
static inline unsigned phi_address_bits(void)
{
    enum { FEWEST = 39 };
    extern void *__libc_stack_end;
    unsigned bits = 64 - (unsigned)__builtin_clzl((uintptr_t)__libc_stack_end);
    return PHI_MAX(bits, (unsigned)FEWEST);
}

/* As a debugger reads it. */
static inline uintptr_t phi_thread_pointer(void) { return (uintptr_t)__builtin_thread_pointer(); }

/* For the body of a spin loop. `yield` takes no time on most cores. */
static inline void phi_cpu_relax(void) { __asm__ volatile("isb" : : : "memory"); }

/* Whether the collector should put lines out of its cache once it has read them. Nothing has been
 * measured here. */
static inline bool phi_gains_by_evicting(void) { return false; }
static inline void phi_evict_line(const void *line) { (void)line; }

static inline bool phi_has_ordered_cycles(void) { return true; }

/* The system counter, which all cores share. Without the barrier it could be read much too early.
 */
PHI_INLINE uint64_t phi_cycles(void)
{
    uint64_t ticks;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}

/* Read after every earlier load, and before every later one.
 *
 * A tick can last 50 ns, in which one thread may free an address and another get it again. So this
 * waits for the next tick, and is greater than any reading that was taken before it began. */
PHI_INLINE uint64_t phi_cycles_ordered(bool has_ordered_cycles)
{
    (void)has_ordered_cycles;
    __asm__ volatile("dsb ld" : : : "memory");
    uint64_t first = phi_cycles(), ticks;
    while ((ticks = phi_cycles()) == first)
        continue;
    __asm__ volatile("isb" : : : "memory");
    return ticks;
}

#ifdef __ARM_NEON /* not in code that must leave the vector registers alone */
/* Sixteen bytes at any address. */
typedef char phi_vector __attribute__((vector_size(16), aligned(1), may_alias));

/* Whether a comparison of two vectors holds in all their bytes. */
PHI_INLINE bool phi_vector_all(phi_vector holds)
{
    typedef uint64_t halves __attribute__((vector_size(16)));
    return (((halves)holds)[0] & ((halves)holds)[1]) == UINT64_MAX;
}

/* Bit N is set if the Nth of four aligned 32-bit words has one of the bits in `mask`. */
PHI_INLINE unsigned phi_words_have_bits(const void *words, int32_t mask)
{
    typedef int32_t integers __attribute__((vector_size(16), may_alias));
    integers bits = ((*(const integers *)words & mask) != 0) & (integers){1, 2, 4, 8};
    return (unsigned)(bits[0] | bits[1] | bits[2] | bits[3]);
}
#endif

#endif
