#include "recorder/transport/calls.h"

#include "recorder/loader/object_ranges.h"
#include "recorder/transport/modules.h"

PHI_NOINLINE bool phi_call_begin_slow(const phi_caller *caller)
{
    phi_lookup_ensure();
    if (phi_this_thread.is_internal)
        return false;

    /* An allocator may build one entry point on another, and that is one call, not two. Anybody
     * else who calls from inside the allocator is a signal handler or a new-handler, and counts.
     * A tail call from the allocator returns to us. */
    uintptr_t from = caller->return_address;
    if (phi_this_thread.in_allocator &&
        (phi_in_range(phi_startup.allocator, from) || phi_in_range(phi_startup.recorder, from) ||
         (phi_this_thread.wrapped_allocator &&
          phi_object_at(from) == phi_this_thread.wrapped_allocator)))
        return false;
    return phi_image_start();
}

uint64_t phi_call_stamp_slow(void) { return phi_call_stamp_fenced(); }

PHI_NOINLINE void phi_call_write_slow(const phi_caller *caller, const uint64_t *words,
                                      unsigned count)
{
    phi_sender *sender = phi_sender_open(caller);
    if (!sender)
        return;
    unsigned stack = phi_sender_unwind(sender, caller);
    if (phi_ring_has_room(&sender->ring))
        phi_call_put(sender, words, count, stack);
    phi_sender_close(sender);
}

PHI_NOINLINE void phi_call_write_free_end(const phi_caller *caller, enum phi_call call,
                                          const void *block, uint64_t ticks)
{
    const uint64_t words[] = {phi_call_head(PHI_RECORD_FREE_END, call) | phi_head_duration(ticks),
                              phi_call_stamp(), (uintptr_t)block};
    phi_call_write_slow(caller, words, PHI_COUNT(words));
}

PHI_NOINLINE void phi_call_free_slow(const phi_caller *caller, enum phi_call call, void *block)
{
    /* Its cache misses then pass while the stack is taken. */
    if (phi_recorder.prefetch_for_free)
        phi_recorder.prefetch_for_free(block);
    bool is_by_loader = phi_in_range(phi_startup.loader, caller->return_address);
    if (PHI_UNLIKELY(is_by_loader))
        phi_object_ranges_remove(block);
    if (!phi_call_begin(caller)) {
        phi_next.free(block);
        return;
    }
    if (PHI_UNLIKELY(is_by_loader)) {
        phi_sender *sender = phi_sender_open(caller);
        phi_modules_loader_frees(sender, block);
        if (sender)
            phi_sender_close(sender);
    }
    phi_pending_free released = phi_call_releasing(caller, PHI_RECORD_FREE, call, block);
    if (phi_recorder.settings.guard.mode) {
        phi_next.free(block);
        uint64_t ticks =
            phi_this_thread.has_spared_allocator ? phi_recorder.settings.cached_ticks : 0;
        return phi_call_end_free(caller, call, block, released,
                                 ticks ?: phi_ticks() - released.start);
    }
    bool searches = PHI_UNLIKELY(phi_thread_cache_is_sought());
    size_t size_class = searches ? phi_size_class_of_block(block) : 0;
    phi_call_real_free(caller, call, block, released);
    if (searches)
        phi_thread_cache_search(block, size_class);
}
