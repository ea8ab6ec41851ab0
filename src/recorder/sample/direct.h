/* The shortest way for a call that is not sampled: a jump to the real function, before the hook has
 * made its stack frame.
 *
 *     PHI_HOOK_ENTRY void *malloc(size_t size)
 *     {
 *         return phi_sample_skips_alloc(size) ? phi_next.malloc(size) : record_malloc(size);
 *     }
 *
 * It suits only the C library's malloc, which calls no hook itself. Nobody learns if it failed. */
#ifndef PHI_RECORDER_SAMPLE_DIRECT_H
#define PHI_RECORDER_SAMPLE_DIRECT_H

#include "recorder/sample/calls.h"

/* If it returns true, the block has been counted. */
PHI_INLINE bool phi_sample_skips_alloc(size_t size)
{
    return phi_recorder.samples_directly && PHI_LIKELY(phi_sample_is_seeded()) &&
           phi_sample_passes(size);
}

PHI_INLINE bool phi_sample_skips_realloc(const void *old, size_t size)
{
    return phi_recorder.samples_directly && PHI_LIKELY(!phi_live_set_may_have((uintptr_t)old)) &&
           phi_sample_skips_alloc(size);
}

/* Not for the loader's frees, which show that a library is unloaded. */
PHI_INLINE bool phi_sample_skips_free(const void *block)
{
    return phi_recorder.samples_directly && PHI_LIKELY(!phi_live_set_may_have((uintptr_t)block));
}

#endif
