/* System calls made directly: they leave errno alone, are no cancellation points, and cannot be
 * interposed. Failures come back as -errno. */
#ifndef PHI_ARCH_SYS_H
#define PHI_ARCH_SYS_H

#include "arch/arch.h"
#include "base/page.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#define PHI_SYS(...) PHI_SYS_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define PHI_SYS_PADDED(name, a, b, c, d, e, f, ...)                                                \
    phi_syscall(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

static inline bool phi_sys_failed(long result) { return result < 0 && result > -4096; }

/* Whether the aligned word around an address can be read. */
static inline bool phi_sys_can_read(uintptr_t address)
{
    /* The kernel reads the signal set before it refuses the made-up operation. It takes NULL as no
     * set. */
    uintptr_t word = address & ~(uintptr_t)7;
    return word && PHI_SYS(rt_sigprocmask, -1, word, 0, sizeof(uint64_t)) != -EFAULT;
}

static inline bool phi_sys_can_read_all(const void *start, size_t size)
{
    uintptr_t last = (uintptr_t)start + size - 1;
    for (uintptr_t at = (uintptr_t)start; at / PHI_MIN_PAGE_BYTES < last / PHI_MIN_PAGE_BYTES;
         at += PHI_MIN_PAGE_BYTES)
        if (!phi_sys_can_read(at))
            return false;
    return last >= (uintptr_t)start && phi_sys_can_read(last);
}

/* Zeroed memory, which no hook sees; NULL if there is none. */
static inline void *phi_sys_map(size_t bytes, int protection)
{
    long address =
        PHI_SYS(mmap, 0, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    return phi_sys_failed(address) ? NULL : (void *)address;
}

static inline void phi_futex_wait(_Atomic uint32_t *word, uint32_t expected, long timeout_ns)
{
    struct timespec timeout = {.tv_nsec = timeout_ns};
    PHI_SYS(futex, word, FUTEX_WAIT, expected, &timeout);
}

static inline void phi_sleep(long ns)
{
    _Atomic uint32_t never_woken = 0;
    phi_futex_wait(&never_woken, 0, ns);
}

static inline void phi_futex_wake(_Atomic uint32_t *word)
{
    PHI_SYS(futex, word, FUTEX_WAKE, INT_MAX);
}

/* Returns the mask for phi_signals_restore. */
static inline uint64_t phi_signals_block(void)
{
    enum { SET_MASK = 2 };
    uint64_t all = UINT64_MAX, before = 0;
    PHI_SYS(rt_sigprocmask, SET_MASK, &all, &before, sizeof all);
    return before;
}

static inline void phi_signals_restore(uint64_t mask)
{
    enum { SET_MASK = 2 };
    PHI_SYS(rt_sigprocmask, SET_MASK, &mask, 0, sizeof mask);
}

#endif
