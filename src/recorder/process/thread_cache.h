/* Tells which calls glibc's thread cache serves. Those take no lock and a few instructions, so they
 * cannot be slow, and one reading of the clock is enough for them.
 *
 * The cache is an array with the newest free block of each size. We only read it, and believe it
 * only when it holds the very block of the call. */
#ifndef PHI_RECORDER_PROCESS_THREAD_CACHE_H
#define PHI_RECORDER_PROCESS_THREAD_CACHE_H

#include "recorder/process/state.h"

enum { PHI_CACHED_SIZES = 64 };

extern struct phi_thread_cache {
    _Atomic intptr_t place;      /* of glibc's pointer to it, from phi_this_thread; 0 if unknown */
    _Atomic size_t array_offset; /* from where that points */
    _Atomic int searches_left;
} phi_thread_cache PHI_HIDDEN;

/* Once the settings are known. */
void phi_thread_cache_start(void);

PHI_INLINE bool phi_thread_cache_is_sought(void)
{
    return atomic_load_explicit(&phi_thread_cache.searches_left, memory_order_relaxed) > 0;
}

/* Looks for the cache, by a block that has just been freed. */
void phi_thread_cache_search(const void *block, size_t size_class);

/* Of a block of glibc's, which is about to be freed. Each has its size in the word before it.
 * That word is left alone if it is on another page: an old __free_hook may own the block. */
PHI_INLINE size_t phi_size_class_of_block(const void *block)
{
    return PHI_LIKELY((uintptr_t)block % PHI_MIN_PAGE_BYTES) ? ((const size_t *)block)[-1] / 16 - 2
                                                             : PHI_CACHED_SIZES;
}

PHI_INLINE size_t phi_size_class_of_request(size_t size) { return (PHI_MAX(size, 9) - 9) / 16; }

PHI_INLINE intptr_t phi_thread_cache_place(void)
{
    return atomic_load_explicit(&phi_thread_cache.place, memory_order_acquire);
}

/* NULL if it has none, or if `place` is 0. */
PHI_INLINE const void *phi_thread_cache_newest(intptr_t place, size_t size_class)
{
    if (!place || size_class >= PHI_CACHED_SIZES)
        return NULL;
    const char *cache = *(const char *const *)((uintptr_t)&phi_this_thread + (uintptr_t)place);
    size_t offset = atomic_load_explicit(&phi_thread_cache.array_offset, memory_order_relaxed);
    return PHI_LIKELY(cache) ? ((const void *const *)(cache + offset))[size_class] : NULL;
}

#endif
