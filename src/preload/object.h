/* Reads loaded ELF objects directly. Unlike dlsym, this takes no lock, allocates nothing and leaves
 * dlerror alone, so it works inside the first malloc. */
#ifndef PHI_PRELOAD_OBJECT_H
#define PHI_PRELOAD_OBJECT_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct link_map phi_object;

typedef struct {
    uintptr_t start, size;
} phi_range;

static inline bool phi_range_has(phi_range range, uintptr_t address)
{
    return address - range.start < range.size;
}

/* The object that holds an address, or NULL. */
phi_object *phi_object_at(uintptr_t address);

/* The number, or the address, in a dynamic entry; 0 if there is none. */
uintptr_t phi_object_number(const phi_object *object, int64_t tag);
const void *phi_object_table(const phi_object *object, int64_t tag);

/* Sets `count` to 0 if the headers are not in memory. */
const Elf64_Phdr *phi_object_segments(const phi_object *object, size_t *count);

phi_range phi_object_range(const phi_object *object);

/* Returns the length, or 0 if there is no build ID or it does not fit. */
size_t phi_object_build_id(const phi_object *object, void *id, size_t capacity);

/* The last part of its path. */
const char *phi_object_name(const phi_object *object);

/* The default version of a function that the object itself defines, or NULL. */
void *phi_object_find(const phi_object *object, const char *name);

#endif
