#include "recorder/process/thread_cache.h"

#include "recorder/loader/lookup.h"

#include <errno.h>

enum {
    SEARCHES = 32,
    REACH_WORDS = 32, /* of the C library's thread-local variables, on either side of errno */
    CACHE_BYTES_MAX = 1024,
};

struct phi_thread_cache phi_thread_cache;

void phi_thread_cache_start(void)
{
    const phi_settings *settings = &phi_recorder.settings;
    bool is_glibc = !phi_startup.allocator.size && !phi_startup.malloc_is_replaced;
    phi_thread_cache.place = 0;
    phi_thread_cache.searches_left =
        is_glibc && settings->cached_ticks && !settings->guard.mode ? SEARCHES : 0;
}

/* 0 if it cannot be read. */
static uintptr_t word_at(uintptr_t address)
{
    return address >= PHI_MIN_PAGE_BYTES && phi_sys_can_read(address) ? *(const uintptr_t *)address
                                                                      : 0;
}

/* The cache is a block itself. It has a count for each size, and then the array. */
static size_t find_array(uintptr_t cache, const void *block, size_t size_class)
{
    static const size_t offsets[] = {128, 152}; /* up to glibc 2.41, and since */
    size_t bytes = cache % 16 ? 0 : word_at(cache - sizeof bytes);
    for (size_t i = 0; i < PHI_COUNT(offsets) && bytes <= CACHE_BYTES_MAX; i++)
        if (offsets[i] + PHI_CACHED_SIZES * sizeof block < bytes &&
            word_at(cache + offsets[i] + size_class * sizeof block) == (uintptr_t)block)
            return offsets[i];
    return 0;
}

void phi_thread_cache_search(const void *block, size_t size_class)
{
    if (size_class >= PHI_CACHED_SIZES || phi_thread_cache.searches_left-- <= 0)
        return;
    const uintptr_t *middle = (const uintptr_t *)((uintptr_t)&errno & -sizeof *middle);
    for (const uintptr_t *at = middle - REACH_WORDS; at < middle + REACH_WORDS; at++) {
        uintptr_t cache = word_at((uintptr_t)at);
        size_t offset = cache ? find_array(cache, block, size_class) : 0;
        if (offset) {
            phi_thread_cache.searches_left = 0;
            phi_thread_cache.array_offset = offset;
            phi_thread_cache.place = (intptr_t)((uintptr_t)at - (uintptr_t)&phi_this_thread);
            return;
        }
    }
}
