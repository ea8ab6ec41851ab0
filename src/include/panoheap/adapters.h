/* Fits any allocator to the hooks that libraries already have. It includes none of their headers.
 *
 * - Lua: lua_newstate(ph_lua_alloc, &bins.allocator).
 * - SDL: SDL_SetMemoryFunctions(sdl_malloc, sdl_calloc, sdl_realloc, sdl_free), before all else.
 * - C++: see allocator.hpp and pmr.hpp.
 *
 *     static ph_locked shared;
 *     PH_DEFINE_MALLOC_HOOKS(sdl, &shared)
 *
 *     int main(void)
 *     {
 *         static char memory[1 << 20];
 *         ph_heap heap;
 *         ph_allocator_desc desc = {"sdl", {memory, sizeof memory}, NULL, false};
 *         ph_heap_init(&heap, &desc);
 *         ph_locked_init(&shared, &heap.allocator);
 *         sdl_free(sdl_realloc(sdl_calloc(10, 4), 400));
 *         sdl_free(sdl_malloc(1));
 *         assert(ph_allocator_stats(&shared.allocator).used_bytes == 0);
 *     }
 */
#ifndef PANOHEAP_ADAPTERS_H
#define PANOHEAP_ADAPTERS_H

#include <panoheap/locked.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A lua_Alloc for Lua 5.1 to 5.4 and LuaJIT. `allocator` is a ph_allocator *.
 * Cost and threads: as ph_realloc. */
void *ph_lua_alloc(void *allocator, void *block, size_t old_size, size_t new_size);

/* The malloc family, for hooks that give no size when they resize. Each block carries its size in
 * 16 bytes, so free it only with these. A size of 0 gives a block, also in ph_sized_realloc.
 * Cost and threads: as the allocator. */
void *ph_sized_malloc(ph_allocator *allocator, size_t size);
void *ph_sized_calloc(ph_allocator *allocator, size_t count, size_t size);
void *ph_sized_realloc(ph_allocator *allocator, void *block, size_t size);
void ph_sized_free(ph_allocator *allocator, void *block);

/* Defines PREFIX_malloc, PREFIX_calloc, PREFIX_realloc and PREFIX_free over a ph_locked *, for
 * hooks that pass no user pointer and may be called from any thread. With hot reload, put it in the
 * host. */
#define PH_DEFINE_MALLOC_HOOKS(prefix, locked)                                                     \
    static inline ph_allocator *prefix##_allocator(void)                                           \
    {                                                                                              \
        ph_locked *must_be_locked = (locked);                                                      \
        return &must_be_locked->allocator;                                                         \
    }                                                                                              \
    static inline void *prefix##_malloc(size_t size)                                               \
    {                                                                                              \
        return ph_sized_malloc(prefix##_allocator(), size);                                        \
    }                                                                                              \
    static inline void *prefix##_calloc(size_t count, size_t size)                                 \
    {                                                                                              \
        return ph_sized_calloc(prefix##_allocator(), count, size);                                 \
    }                                                                                              \
    static inline void *prefix##_realloc(void *block, size_t size)                                 \
    {                                                                                              \
        return ph_sized_realloc(prefix##_allocator(), block, size);                                \
    }                                                                                              \
    static inline void prefix##_free(void *block) { ph_sized_free(prefix##_allocator(), block); }

#ifdef __cplusplus
}
#endif

#endif
