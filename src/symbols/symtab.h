/* The functions of a module's symbol tables. All zero is empty. */
#ifndef PHI_SYMBOLS_SYMTAB_H
#define PHI_SYMBOLS_SYMTAB_H

#include "symbols/ranges.h"

#include <gelf.h>
#include <stdbool.h>

typedef struct {
    const char *name; /* as the linker has it */
    bool local, weak;
    bool superseded; /* a version kept only for old programs */
    bool sizeless;   /* written in assembly, and known to cover only its first byte */
} phi_symtab_entry;

typedef struct {
    PHI_VECTOR(phi_symtab_entry) entries;
    phi_ranges ranges; /* their values index the entries */
    Elf *mini;         /* the file inside .gnu_debugdata */
    char *mini_bytes;
} phi_symtab;

/* Reads the fullest table of `elf`, which must outlive `table`. */
void phi_symtab_read(phi_symtab *table, Elf *elf);

/* The most public name of the function that covers `address`, or NULL. Sets `start`. */
const phi_symtab_entry *phi_symtab_at(const phi_symtab *table, uint64_t address, uint64_t *start);

/* As phi_symbols_find. */
size_t phi_symtab_find(const phi_symtab *table, const char *name, uint64_t *offsets,
                       size_t capacity);

void phi_symtab_fini(phi_symtab *table);

#endif
