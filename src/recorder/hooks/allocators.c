#include "recorder/hooks/allocators.h"

#include "recorder/allocators/bulk_free.h"
#include "recorder/allocators/displaced.h"
#include "recorder/allocators/request.h"
#include "recorder/guard/guard.h"
#include "recorder/sample/calls.h"

#include <string.h>

PHI_INLINE uintptr_t call_real(const phi_caller *caller, const phi_thunk *thunk,
                               uintptr_t *arguments)
{
    return PHI_UNLIKELY(phi_guard_is_on())
               ? phi_guard_call(thunk, arguments, caller->return_address)
               : phi_call_allocator(thunk, arguments, caller->return_address);
}

/* mi_wcsdup has copied wchar_t since mimalloc 3.3, whose version is the first with five digits.
 * Before, its letters had 16 bits. */
static size_t wide_string_bytes(const phi_thunk *thunk, const void *text)
{
    int (*version)(void) = (int (*)(void))phi_thunk_sibling(thunk, "mi_version");
    bool is_short = version && version() < 10000;
    size_t length = 0;
    while (is_short ? ((const uint16_t *)text)[length] : ((const wchar_t *)text)[length])
        length++;
    return (length + 1) * (is_short ? sizeof(uint16_t) : sizeof(wchar_t));
}

/* No string is not a failed allocation: there may have been nothing to copy. */
static uintptr_t allocate_string(const phi_caller *caller, const phi_thunk *thunk,
                                 uintptr_t *arguments)
{
    const phi_hook_spec *spec = thunk->spec;
    phi_call_start start = phi_sample_enter(caller) ? (phi_call_start){0} : phi_call_enter(caller);
    phi_this_thread.is_internal = spec->traits & PHI_CALLS_LIBC;
    uintptr_t result = call_real(caller, thunk, arguments);
    phi_this_thread.is_internal = false;
    void *text = phi_request_result(spec, arguments, result);
    if (!text) {
        phi_this_thread.in_allocator = false;
        return result;
    }
    size_t size =
        spec->traits & PHI_WIDE_STRING ? wide_string_bytes(thunk, text) : strlen(text) + 1;
    if (phi_recorder.records_all)
        phi_call_allocated(caller, spec->call, text, size, 0, start);
    else
        phi_sample_allocated(caller, spec->call, text, size, 0);
    return result;
}

static uintptr_t allocate(const phi_caller *caller, const phi_thunk *thunk, uintptr_t *arguments,
                          phi_request request)
{
    const phi_hook_spec *spec = thunk->spec;
    bool samples = phi_sample_enter(caller);
    phi_call_start start = samples ? (phi_call_start){0} : phi_call_enter(caller);
    uintptr_t result = call_real(caller, thunk, arguments);
    void *block = phi_request_result(spec, arguments, result);
    if (samples)
        phi_sample_allocated(caller, spec->call, block, request.size, request.alignment);
    else
        phi_call_allocated(caller, spec->call, block, request.size, request.alignment, start);
    if (spec->flags || spec->traits & PHI_HAS_OFFSET)
        phi_bulk_note_block(thunk, arguments, block, false);
    return result;
}

static uintptr_t resize(const phi_caller *caller, const phi_thunk *thunk, uintptr_t *arguments,
                        phi_request request)
{
    const phi_hook_spec *spec = thunk->spec;
    void *old = (void *)request.old;
    bool samples = phi_sample_enter(caller);
    phi_sample_resize pending = {0};
    if (samples)
        phi_sample_resizing(caller, spec->call, old, &pending);
    else
        pending.release = phi_call_releasing(caller, PHI_RECORD_RESIZING, spec->call, old);
    uintptr_t result = call_real(caller, thunk, arguments);
    void *block = !(spec->traits & PHI_RETURNS_SIZE) ? phi_request_result(spec, arguments, result)
                  : result >= request.size           ? old
                                                     : NULL;

    /* Without a block, the record of a size of 0 is a free, and that of any other a failure. */
    size_t size = request.size;
    if (!block) {
        bool is_freed =
            spec->action == PHI_ACTION_REALLOC && phi_request_gave_up(spec, request, result);
        size = is_freed ? 0 : PHI_MAX(size, 1);
    }
    if (samples)
        phi_sample_resized(caller, spec->call, block, size, &pending);
    else
        phi_call_resized(caller, spec->call, request.old, block, size, pending.release);
    phi_bulk_note_block(thunk, arguments, block, block == old && (!samples || pending.was_sampled));
    return result;
}

PHI_INLINE uintptr_t free_sampled(const phi_caller *caller, const phi_thunk *thunk,
                                  uintptr_t *arguments, const void *block)
{
    phi_sample_freeing(caller, thunk->spec->call, block);
    uintptr_t result = call_real(caller, thunk, arguments);
    phi_sample_leave();
    return result;
}

static uintptr_t record_call(const phi_caller *caller, const phi_thunk *thunk, uintptr_t *arguments)
{
    const phi_hook_spec *spec = thunk->spec;
    if (spec->action == PHI_ACTION_ALLOC_STRING)
        return allocate_string(caller, thunk, arguments);
    if (spec->action == PHI_ACTION_FREE) {
        void *block = (void *)arguments[spec->subject];
        if (!block)
            return call_real(caller, thunk, arguments);
        if (phi_sample_enter(caller))
            return free_sampled(caller, thunk, arguments, block);
        phi_pending_free release = phi_call_releasing(caller, PHI_RECORD_FREE, spec->call, block);
        uintptr_t result = call_real(caller, thunk, arguments);
        phi_call_freed(caller, spec->call, block, release);
        return result;
    }
    phi_request request = phi_request_of(spec, arguments);
    return request.old ? resize(caller, thunk, arguments, request)
                       : allocate(caller, thunk, arguments, request);
}

/* Beside a mimalloc that is not the process's malloc, mi_cfree may be given malloc's blocks. */
PHI_COLD static bool is_of_other_heap(const phi_thunk *thunk, uintptr_t block)
{
    bool (*is_own)(uintptr_t) =
        (bool (*)(uintptr_t))phi_thunk_sibling(thunk, "mi_is_in_heap_region");
    return is_own && !thunk->is_displaced &&
           !phi_in_range(phi_startup.allocator, (uintptr_t)thunk->real) && !is_own(block);
}

uintptr_t phi_allocator_call(const phi_caller *caller, const phi_thunk *thunk, uintptr_t *arguments)
{
    const phi_hook_spec *spec = thunk->spec;
    if (PHI_UNLIKELY(spec->traits & PHI_CHECKS_OWNER) &&
        is_of_other_heap(thunk, arguments[spec->subject]))
        return PHI_CALL_WITH(thunk->real, arguments);
    if (spec->action >= PHI_ACTION_SIZE || arguments[spec->buffer] ||
        phi_in_range(thunk->own_code, caller->return_address) || !phi_call_begin(caller))
        return call_real(caller, thunk, arguments);
    phi_this_thread.wrapped_allocator = thunk->object;
    uintptr_t result = record_call(caller, thunk, arguments);
    phi_this_thread.wrapped_allocator = NULL;
    return result;
}

bool phi_allocator_is_simple(const phi_hook_spec *spec)
{
    bool takes_only_size = spec->action == PHI_ACTION_ALLOC && !spec->count && !spec->alignment &&
                           !spec->flags && spec->call != PHI_CALL_VALLOC &&
                           spec->call != PHI_CALL_PVALLOC;
    return (takes_only_size || spec->action == PHI_ACTION_FREE) && !phi_guard_is_on() &&
           !(spec->traits & ~(PHI_ZEROES | PHI_OWN_RULES | PHI_THROWS));
}

uintptr_t phi_allocator_call_simple(const phi_caller *caller, const phi_thunk *thunk,
                                    uintptr_t *arguments)
{
    const phi_hook_spec *spec = thunk->spec;
    void *block = (void *)arguments[spec->subject];
    if ((spec->subject && !block) || phi_in_range(thunk->own_code, caller->return_address))
        return PHI_CALL_WITH(thunk->real, arguments);
    bool samples = phi_sample_enter(caller);
    if (!samples && !phi_call_begin(caller))
        return PHI_CALL_WITH(thunk->real, arguments);
    phi_this_thread.wrapped_allocator = thunk->object;
    uintptr_t result;
    if (samples && block) {
        result = free_sampled(caller, thunk, arguments, block);
    } else if (samples) {
        result = PHI_CALL_WITH(thunk->real, arguments);
        phi_sample_allocated(caller, spec->call, (void *)result, arguments[spec->size], 0);
    } else if (block) {
        phi_pending_free release = phi_call_releasing(caller, PHI_RECORD_FREE, spec->call, block);
        result = PHI_CALL_WITH(thunk->real, arguments);
        phi_call_freed(caller, spec->call, block, release);
    } else {
        phi_call_start start = phi_call_enter(caller);
        result = PHI_CALL_WITH(thunk->real, arguments);
        phi_call_allocated(caller, spec->call, (void *)result, arguments[spec->size], 0, start);
    }
    phi_this_thread.wrapped_allocator = NULL;
    return result;
}
