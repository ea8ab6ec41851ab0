#include "recorder/sample/calls.h"

#include "recorder/transport/modules.h"

bool phi_sample_begin_slow(const phi_caller *caller)
{
    if (!phi_call_begin(caller) || !phi_recorder.settings.sample_bytes)
        return false;
    if (!phi_sample_is_seeded())
        phi_sample_seed();
    return true;
}

static bool take(const phi_caller *caller, enum phi_call call, const void *block, size_t size)
{
    if (phi_sample_takes(size))
        return phi_live_set_add((uintptr_t)block);
    if (phi_sample_points.forbidding_scopes)
        phi_send(&(phi_note){PHI_NOTE_FORBIDDEN, PHI_VALUES(call, (uintptr_t)block, size),
                             .caller = caller});
    return false;
}

void *phi_sample_allocated_slow(const phi_caller *caller, enum phi_call call, void *block,
                                size_t size, size_t alignment)
{
    if (!block || take(caller, call, block, size))
        phi_call_allocated(caller, call, block, size, alignment, phi_call_enter(caller));
    return block;
}

void phi_sample_freeing_slow(const phi_caller *caller, enum phi_call call, const void *block)
{
    if (phi_in_range(phi_startup.loader, caller->return_address)) {
        phi_sender *sender = phi_sender_open(caller);
        phi_modules_loader_frees(sender, block);
        if (sender)
            phi_sender_close(sender);
    }
    if (phi_live_set_remove((uintptr_t)block))
        phi_call_freed(caller, call, block,
                       phi_call_releasing(caller, PHI_RECORD_FREE, call, block));
    phi_this_thread.in_allocator = true;
}

void *phi_sample_resized_slow(const phi_caller *caller, enum phi_call call, void *block,
                              size_t size, const phi_sample_resize *resize)
{
    phi_sample_leave();
    bool has_failed = !block && size;
    if (!resize->was_sampled)
        return has_failed ? phi_sample_allocated_slow(caller, call, NULL, size, 0) : NULL;
    if (has_failed)
        phi_live_set_add(resize->old);

    /* If the new block is not sampled, the record says only that the old one is gone. */
    bool is_told = has_failed || (block && take(caller, call, block, size));
    phi_call_resized(caller, call, resize->old, is_told ? block : NULL, is_told ? size : 0,
                     resize->release);
    return block;
}
