/* Reads the symbol tables of loaded libraries. Unlike dlsym, it never allocates. */
#ifndef PHI_MALLOC_LOADED_H
#define PHI_MALLOC_LOADED_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uintptr_t base;
    Elf64_Sym *symbols;
    const char *names;
    const uint32_t *hash; /* NULL if it was linked without a GNU hash table */
} phi_loaded;

/* The loader's entry for the library that holds `address`, or NULL. */
const struct link_map *phi_loaded_at(const void *address);

phi_loaded phi_loaded_tables(const struct link_map *map);

/* The library's definition of `name`, or NULL. */
Elf64_Sym *phi_loaded_find(const phi_loaded *library, const char *name);

/* The PROT_* of the segment that holds an offset, or -1. Only for a library linked at address 0. */
int phi_loaded_protection(const phi_loaded *library, uintptr_t offset);

/* Makes such a library's symbols writable, or as they were. Returns false if it cannot. */
bool phi_loaded_allow_writes(const phi_loaded *library, bool allow);

/* Whether any object in the list of `map` was linked against the library called `name`. */
bool phi_loaded_is_needed(const struct link_map *map, const char *name);

#endif
