/* Allocation for code outside the game. Running out ends the program with a message and status 2,
 * so none of these returns NULL. */
#ifndef PHI_UTIL_MEMORY_H
#define PHI_UTIL_MEMORY_H

#include "base/compiler.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* Frees a pointer, or a vector's items, at the end of its block: `PHI_AUTO char *name = ...`. */
#define PHI_AUTO __attribute__((cleanup(phi_free_at)))

static inline void phi_free_at(const void *variable) { free(*(void *const *)variable); }

/* For a library that could not allocate. */
_Noreturn void phi_out_of_memory(void);

/* `count` zeroed items. */
void *phi_zalloc(size_t count, size_t item_bytes) __attribute__((returns_nonnull));

/* The same for a hash table, all of which is about to be used. It starts at a cache line, and takes
 * its page faults at once, as huge pages where it can. */
void *phi_zalloc_table(size_t count, size_t item_bytes) __attribute__((returns_nonnull));

/* Unset bytes at a multiple of `align`, which is a power of two. */
void *phi_alloc_aligned(size_t align, size_t bytes) __attribute__((returns_nonnull));

/* Zeroed pages, which take memory only where they are used; munmap releases them. Huge pages
 * are not asked for, since clearing many at once would keep the game waiting for the collector. */
void *phi_map_pages(size_t bytes) __attribute__((returns_nonnull));

/* Once a large block is freed, glibc serves such sizes from its heap, where a vector that grows
 * leaves holes. This prevents that, for work that builds large tables twice. */
void phi_keep_large_blocks_mapped(void);

void *phi_resize(void *items, size_t count, size_t item_bytes) __attribute__((returns_nonnull));
char *phi_strdup(const char *text) __attribute__((returns_nonnull));
char *phi_format(const char *format, ...) PHI_PRINTF(1, 2) __attribute__((returns_nonnull));
char *phi_vformat(const char *format, va_list arguments) PHI_PRINTF(1, 0);

/* Returns `items` with room for at least `wanted`, and updates `capacity`. */
void *phi_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes)
    __attribute__((returns_nonnull));

/* A growing array; all zero is empty, and free(vector.items) releases it. */
#define PHI_VECTOR(type)                                                                           \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

#define PHI_RESERVE(vector, wanted)                                                                \
    ((vector)->capacity < (wanted)                                                                 \
         ? (void)((vector)->items = phi_grow((vector)->items, &(vector)->capacity, (wanted),       \
                                             sizeof(__typeof__(*(vector)->items))))                \
         : (void)0)

/* The address of an item, which is added with all before it, as zeros, if the vector is shorter. */
#define PHI_AT(vector, index)                                                                      \
    (PHI_UNLIKELY((vector)->count <= (index)) ? (PHI_RESERVE(vector, (size_t)(index) + 1),         \
                                                 memset((vector)->items + (vector)->count, 0,      \
                                                        ((size_t)(index) + 1 - (vector)->count) *  \
                                                            sizeof(__typeof__(*(vector)->items))), \
                                                 (void)((vector)->count = (size_t)(index) + 1))    \
                                              : (void)0,                                           \
     &(vector)->items[index])

#define PHI_SORT(vector, compare)                                                                  \
    ((vector)->count                                                                               \
         ? qsort((vector)->items, (vector)->count, sizeof(__typeof__(*(vector)->items)), compare)  \
         : (void)0)

/* Strings from malloc, which the vector owns. */
typedef PHI_VECTOR(char *) phi_texts;

void phi_texts_fini(phi_texts *texts);

/* Appends an unset item and gives its address: `*PHI_PUSH(&numbers) = 7`. */
#define PHI_PUSH(vector)                                                                           \
    (PHI_RESERVE(vector, (vector)->count + 1), &(vector)->items[(vector)->count++])

#endif
