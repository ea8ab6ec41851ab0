/* Allocator calls under `record --sample`. A hook starts with:
 *
 *     if (phi_sample_enter(caller))
 *         return phi_sample_allocated(caller, PHI_CALL_MALLOC, real(size), size, 0);
 *
 * A call that is not sampled takes no stack, clock or ring, and one that is is not timed. */
#ifndef PHI_RECORDER_SAMPLE_CALLS_H
#define PHI_RECORDER_SAMPLE_CALLS_H

#include "recorder/sample/live_set.h"
#include "recorder/sample/points.h"
#include "recorder/transport/calls.h"

bool phi_sample_begin_slow(const phi_caller *caller);

/* Directly before the real call: whether this file deals with it. If not, go on as usual with
 * phi_call_begin. */
PHI_INLINE bool phi_sample_enter(const phi_caller *caller)
{
    if (phi_recorder.records_all)
        return false;
    if (PHI_UNLIKELY(!phi_sample_is_seeded() || phi_this_thread.in_allocator) &&
        !phi_sample_begin_slow(caller))
        return false;
    phi_this_thread.in_allocator = true;
    return true;
}

/* Directly after the real call, unless a function below does it. */
PHI_INLINE void phi_sample_leave(void) { phi_this_thread.in_allocator = false; }

void *phi_sample_allocated_slow(const phi_caller *caller, enum phi_call call, void *block,
                                size_t size, size_t alignment);

/* Directly after the real call. `block` is NULL if it failed, and is returned. */
PHI_INLINE void *phi_sample_allocated(const phi_caller *caller, enum phi_call call, void *block,
                                      size_t size, size_t alignment)
{
    phi_sample_leave();
    return PHI_LIKELY(block && phi_sample_passes(size))
               ? block
               : phi_sample_allocated_slow(caller, call, block, size, alignment);
}

void phi_sample_freeing_slow(const phi_caller *caller, enum phi_call call, const void *block);

/* Between phi_sample_enter and a real free. */
PHI_INLINE void phi_sample_freeing(const phi_caller *caller, enum phi_call call, const void *block)
{
    if (PHI_UNLIKELY(phi_live_set_may_have((uintptr_t)block) ||
                     phi_in_range(phi_startup.loader, caller->return_address)))
        phi_sample_freeing_slow(caller, call, block);
}

/* The whole body of a hook that frees a block of malloc's, sampled or not. */
PHI_INLINE void phi_sample_or_record_free(const phi_caller *caller, enum phi_call call, void *block)
{
    if (!block || !phi_sample_enter(caller))
        return phi_call_free(caller, call, block);
    phi_sample_freeing(caller, call, block);
    phi_next.free(block);
    phi_sample_leave();
}

/* A realloc frees one block and allocates another, and each is sampled on its own. */
typedef struct {
    uintptr_t old;
    bool was_sampled;
    phi_pending_free release; /* if it was */
} phi_sample_resize;

/* Between phi_sample_enter and a real realloc. `old` may be NULL. */
PHI_INLINE void phi_sample_resizing(const phi_caller *caller, enum phi_call call, const void *old,
                                    phi_sample_resize *resize)
{
    resize->old = (uintptr_t)old;
    resize->was_sampled = phi_live_set_may_have(resize->old) && phi_live_set_remove(resize->old);
    if (PHI_UNLIKELY(resize->was_sampled))
        resize->release = phi_call_releasing(caller, PHI_RECORD_RESIZING, call, old);
}

void *phi_sample_resized_slow(const phi_caller *caller, enum phi_call call, void *block,
                              size_t size, const phi_sample_resize *resize);

/* Directly after it. Without a block, a size of 0 is a free and any other a failure. */
PHI_INLINE void *phi_sample_resized(const phi_caller *caller, enum phi_call call, void *block,
                                    size_t size, const phi_sample_resize *resize)
{
    if (PHI_UNLIKELY(resize->was_sampled || (resize->old && !block)))
        return phi_sample_resized_slow(caller, call, block, size, resize);
    return phi_sample_allocated(caller, call, block, size, 0);
}

/* Whether the collector knows this live block of malloc's, or would if it were not paused. */
PHI_INLINE bool phi_sample_keeps(const void *block)
{
    return phi_recorder.records_all || phi_live_set_has((uintptr_t)block);
}

#endif
