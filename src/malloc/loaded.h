/* Reads the symbol tables of loaded libraries. Unlike dlsym, it never allocates. */
#ifndef PHI_MALLOC_LOADED_H
#define PHI_MALLOC_LOADED_H

#include <link.h>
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

#endif
