/* Facts about x86-64, and the single instructions that C cannot express. */
#ifndef PHI_ARCH_X86_64_CPU_H
#define PHI_ARCH_X86_64_CPU_H

#include "base/compiler.h"

#include <cpuid.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    PHI_ADDRESS_BITS = 47,     /* of any address that a process gets without asking for more */
    PHI_MAX_PAGE_BYTES = 4096, /* the largest page size that a kernel can be built with */
    PHI_HUGE_PAGE = 2 << 20,
    PHI_RED_ZONE_BYTES = 128,       /* below the stack pointer, which a function may use */
    PHI_ARGUMENT_REGISTERS = 6,     /* that pass integers */
    PHI_JUMP_REACH_BYTES = 1 << 30, /* of the 2 GiB, the rest is left for the module's code */
};

/* These need <elf.h> and <linux/audit.h>. */
#define PHI_RELOCATION_COPY R_X86_64_COPY
#define PHI_RELOCATION_PLT R_X86_64_JUMP_SLOT
#define PHI_RELOCATION_GOT R_X86_64_GLOB_DAT
#define PHI_RELOCATION_POINTER R_X86_64_64
#define PHI_SECCOMP_ARCH AUDIT_ARCH_X86_64

/* For PHI_SYS: two calls that newer ports of Linux have only in another form. */
#define PHI_STAT_CALL(path, status) stat, path, status
#define PHI_READLINK_CALL(path, buffer, size) readlink, path, buffer, size

static inline long phi_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* Those that this kernel uses. */
static inline unsigned phi_address_bits(void) { return PHI_ADDRESS_BITS; }

/* As a debugger reads it. */
static inline uintptr_t phi_thread_pointer(void)
{
    uintptr_t pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

/* For the body of a spin loop. */
static inline void phi_cpu_relax(void) { __builtin_ia32_pause(); }

/* Whether there is rdtscp. Some emulators and virtual machines have the TSC without it. */
static inline bool phi_has_ordered_cycles(void)
{
    unsigned a, b, c, features;
    return __get_cpuid(0x80000001, &a, &b, &c, &features) && features >> 27 & 1;
}

/* The cycle counter, not ordered with the instructions around it. */
PHI_INLINE uint64_t phi_cycles(void) { return __builtin_ia32_rdtsc(); }

/* Read only after every earlier instruction has finished. */
PHI_INLINE uint64_t phi_cycles_ordered(bool has_rdtscp)
{
    uint32_t low, high;
    if (PHI_LIKELY(has_rdtscp))
        __asm__ volatile("rdtscp" : "=a"(low), "=d"(high) : : "rcx", "memory");
    else /* AMD asks for the first fence, and Intel for the second */
        __asm__ volatile("mfence; lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
    return (uint64_t)high << 32 | low;
}

/* On AMD, writing to a line that a core of another chiplet has read stalls, in spite of a prefetch.
 * So a reader does better to evict what it is done with. */
static inline bool phi_gains_by_evicting(void)
{
    unsigned a, b, c, d;
    return __get_cpuid(0, &a, &b, &c, &d) && b == signature_AMD_ebx &&
           __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & bit_CLFLUSHOPT;
}

/* Only where phi_gains_by_evicting. */
PHI_INLINE void phi_evict_line(const void *line)
{
    __asm__ volatile("clflushopt %0" : : "m"(*(const char *)line));
}

#ifdef __SSE2__ /* not in code that must leave the vector registers alone */
/* Sixteen bytes at any address. */
typedef char phi_vector __attribute__((vector_size(16), aligned(1), may_alias));

/* Whether a comparison of two vectors holds in all their bytes. */
PHI_INLINE bool phi_vector_all(phi_vector holds)
{
    return __builtin_ia32_pmovmskb128(holds) == 0xffff;
}

/* Bit N is set if the Nth of four aligned 32-bit words has one of the bits in `mask`. */
PHI_INLINE unsigned phi_words_have_bits(const void *words, int32_t mask)
{
    typedef int32_t integers __attribute__((vector_size(16), may_alias));
    typedef float floats __attribute__((vector_size(16)));
    return 15 ^ (unsigned)__builtin_ia32_movmskps((floats)((*(const integers *)words & mask) == 0));
}
#endif

#endif
