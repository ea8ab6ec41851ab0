/* The C library's allocation functions. */
#include "recorder/sample/direct.h"

/* The body of a hook that allocates by evaluating `real`. */
#define ALLOCATE(call, real, size, alignment)                                                      \
    const phi_caller *caller = PHI_CALLER();                                                       \
    if (phi_sample_enter(caller))                                                                  \
        return phi_sample_allocated(caller, call, real, size, alignment);                          \
    if (!phi_call_begin(caller))                                                                   \
        return real;                                                                               \
    phi_call_start start =                                                                         \
        (call) == PHI_CALL_MALLOC ? phi_call_enter_malloc(caller, size) : phi_call_enter(caller);  \
    return phi_call_allocated(caller, call, real, size, alignment, start)

PHI_HOOK_BODY void *record_malloc(size_t size)
{
    ALLOCATE(PHI_CALL_MALLOC, phi_next.malloc(size), size, 0);
}

PHI_EXPORT PHI_HOOK_ENTRY void *malloc(size_t size)
{
    return phi_sample_skips_alloc(size) ? phi_next.malloc(size) : record_malloc(size);
}

PHI_HOOK_BODY void *record_calloc(size_t count, size_t size)
{
    ALLOCATE(PHI_CALL_CALLOC, phi_next.calloc(count, size), phi_product(count, size), 0);
}

PHI_EXPORT PHI_HOOK_ENTRY void *calloc(size_t count, size_t size)
{
    return phi_sample_skips_alloc(phi_product(count, size)) ? phi_next.calloc(count, size)
                                                            : record_calloc(count, size);
}

PHI_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    ALLOCATE(PHI_CALL_ALIGNED_ALLOC, phi_next.aligned_alloc(alignment, size), size, alignment);
}

PHI_EXPORT void *memalign(size_t alignment, size_t size)
{
    ALLOCATE(PHI_CALL_MEMALIGN, phi_next.memalign(alignment, size), size, alignment);
}

PHI_EXPORT void *valloc(size_t size)
{
    ALLOCATE(PHI_CALL_VALLOC, phi_next.valloc(size), size, phi_page_bytes());
}

PHI_EXPORT void *pvalloc(size_t size)
{
    ALLOCATE(PHI_CALL_PVALLOC, phi_next.pvalloc(size), size, phi_page_bytes());
}

PHI_EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
    const phi_caller *caller = PHI_CALLER();
    if (phi_sample_enter(caller)) {
        int error = phi_next.posix_memalign(block, alignment, size);
        phi_sample_allocated(caller, PHI_CALL_POSIX_MEMALIGN, error ? NULL : *block, size,
                             alignment);
        return error;
    }
    if (!phi_call_begin(caller))
        return phi_next.posix_memalign(block, alignment, size);
    phi_call_start start = phi_call_enter(caller);
    int error = phi_next.posix_memalign(block, alignment, size);
    phi_call_allocated(caller, PHI_CALL_POSIX_MEMALIGN, error ? NULL : *block, size, alignment,
                       start);
    return error;
}

/* The C library's reallocarray only calls realloc, so a failed product is left to realloc too. */
PHI_INLINE void *resize(const phi_caller *caller, enum phi_call call, void *old, size_t size)
{
    if (phi_sample_enter(caller)) {
        phi_sample_resize sampled;
        phi_sample_resizing(caller, call, old, &sampled);
        return phi_sample_resized(caller, call, phi_next.realloc(old, size), size, &sampled);
    }
    if (!phi_call_begin(caller))
        return phi_next.realloc(old, size);
    if (!old) {
        phi_call_start start = phi_call_enter(caller);
        return phi_call_allocated(caller, call, phi_next.realloc(NULL, size), size, 0, start);
    }
    uintptr_t address = (uintptr_t)old;
    phi_pending_free release = phi_call_releasing(caller, PHI_RECORD_RESIZING, call, old);
    return phi_call_resized(caller, call, address, phi_next.realloc(old, size), size, release);
}

PHI_HOOK_BODY void *record_realloc(void *old, size_t size)
{
    return resize(PHI_CALLER(), PHI_CALL_REALLOC, old, size);
}

PHI_EXPORT PHI_HOOK_ENTRY void *realloc(void *old, size_t size)
{
    return phi_sample_skips_realloc(old, size) ? phi_next.realloc(old, size)
                                               : record_realloc(old, size);
}

PHI_EXPORT void *reallocarray(void *old, size_t count, size_t size)
{
    phi_lookup_ensure();
    if (phi_startup.malloc_is_replaced)
        return phi_next.reallocarray(old, count, size);
    return resize(PHI_CALLER(), PHI_CALL_REALLOCARRAY, old, phi_product(count, size));
}

PHI_HOOK_BODY void record_free(void *block)
{
    phi_sample_or_record_free(PHI_CALLER(), PHI_CALL_FREE, block);
}

PHI_EXPORT PHI_HOOK_ENTRY void free(void *block)
{
    if (phi_sample_skips_free(block) &&
        PHI_LIKELY(!phi_in_range(phi_startup.loader, (uintptr_t)__builtin_return_address(0))))
        phi_next.free(block);
    else
        record_free(block);
}

/* The size is only a hint, and free is right for every allocator. */
PHI_NOINLINE static void release_sized(const phi_caller *caller, void *block)
{
    phi_lookup_ensure();
    if (phi_startup.malloc_is_replaced)
        ((void (*)(void *))phi_lookup("free"))(block);
    else
        phi_sample_or_record_free(caller, PHI_CALL_FREE_SIZED, block);
}

PHI_EXPORT void free_sized(void *block, size_t size)
{
    (void)size;
    release_sized(PHI_CALLER(), block);
}

PHI_EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment, (void)size;
    release_sized(PHI_CALLER(), block);
}
