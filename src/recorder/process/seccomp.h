/* Keeps the recorder's system calls within what the game's seccomp filter allows.
 *
 * We read each filter on its way to the kernel. Recording stops if one forbids futex or
 * rt_sigprocmask. Any other call after start-up needs a check here, and a fallback. */
#ifndef PHI_RECORDER_PROCESS_SECCOMP_H
#define PHI_RECORDER_PROCESS_SECCOMP_H

#include "base/compiler.h"

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

enum phi_need {
    PHI_NEED_BASICS,
    PHI_NEED_MMAP,
    PHI_NEED_WRITE,
    PHI_NEED_LOCK_OWNER,
    PHI_NEED_GETTID,

    /* A filter that we could not read is taken to forbid these. */
    PHI_NEED_FAULT_COUNTS,
    PHI_NEED_THREAD_NAME,
    PHI_NEED_OWN_PROC,
    PHI_NEED_MORE_RINGS,
    PHI_NEED_SIGNAL_STACK,
    PHI_NEED_GETCWD,
    PHI_NEED_TRACER,
    PHI_NEED_PATCHING,
    PHI_NEEDS
};

/* A filter holds for one thread or for all; we take each to hold for all. */
extern struct phi_seccomp {
    _Atomic uint32_t forbidden; /* a bit for each need */
    _Atomic uint32_t filters_read;
} phi_seccomp PHI_HIDDEN;

static inline bool phi_seccomp_allows(enum phi_need need)
{
    return !(phi_seccomp.forbidden >> need & 1);
}

/* For rare calls that we can do without, under any filter. */
static inline bool phi_seccomp_is_absent(void)
{
    return !phi_seccomp.forbidden && !phi_seccomp.filters_read;
}

/* Returns a bit for each need that the filter forbids. */
uint32_t phi_seccomp_read(const struct sock_fprog *program);

#endif
