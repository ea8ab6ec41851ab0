/* The dynamic tables of loaded ELF objects. Unlike dlsym, this takes no lock, allocates nothing and
 * leaves dlerror alone, so it works inside the game's first malloc. */
#ifndef PHI_BASE_LOADED_H
#define PHI_BASE_LOADED_H

#include "base/file_names.h"

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct link_map phi_object;

typedef struct {
    uintptr_t start, size;
} phi_mem_range;

static inline bool phi_in_range(phi_mem_range range, uintptr_t address)
{
    return address - range.start < range.size;
}

/* The first object of its namespace: the executable, unless it was loaded by dlmopen. */
static inline phi_object *phi_object_first(const phi_object *object)
{
    while (object->l_prev)
        object = object->l_prev;
    return (phi_object *)object;
}

/* Laid out as glibc's struct dl_find_object, which headers before 2.35 lack. */
typedef struct {
    uint64_t flags;
    uintptr_t start, end;
    phi_object *object;
    void *eh_frame_hdr; /* or NULL */
    uint64_t reserved[7];
} phi_object_place;

/* Whether the C library has _dl_find_object, which came with glibc 2.35. */
bool phi_loader_finds_objects(void);

/* Stands in for it. At first this walks the loader's list, which is safe only while no other thread
 * can be unloading a library. */
extern phi_object *(*phi_object_search)(uintptr_t address);

/* Returns false if no object holds the address. */
bool phi_object_locate(uintptr_t address, phi_object_place *place);

/* The object that holds an address, or NULL. */
phi_object *phi_object_at(uintptr_t address);

/* As _r_debug, but valid while the loader is still relocating too. */
const struct r_debug *phi_loader_state(void);

/* The number, or the address, in a dynamic entry; 0 if there is none. */
uintptr_t phi_object_number(const phi_object *object, int64_t tag);
const void *phi_object_table(const phi_object *object, int64_t tag);

/* The program headers, wherever the file has them. Sets `count` to 0 if they cannot be found. */
const Elf64_Phdr *phi_object_segments(const phi_object *object, size_t *count);

/* The segment of this type that holds an address, or NULL. */
const Elf64_Phdr *phi_object_segment_at(const phi_object *object, uint32_t type, uintptr_t address);

/* As mprotect takes it, from the object's headers; PROT_NONE if no segment has the address. */
int phi_object_protection(const phi_object *object, uintptr_t address);

enum phi_versions {
    PHI_DEFAULT_VERSION,
    PHI_ANY_VERSION, /* also one that is kept only for old programs */
};

/* The object's own definition of `name`, or NULL. */
Elf64_Sym *phi_object_symbol(const phi_object *object, const char *name, enum phi_versions wanted);

/* Where its dynamic symbols are; empty if it has no hash table to count them by. */
phi_mem_range phi_object_symbols(const phi_object *object);

/* From the start of its first segment to the end of its last. */
phi_mem_range phi_object_range(const phi_object *object);

/* Returns the length, or 0 if there is no build ID or it does not fit. */
size_t phi_object_build_id(const phi_object *object, void *id, size_t capacity);

bool phi_object_is_vdso(const phi_object *object);

/* The default version of a function that the object itself defines, or NULL. The object may be
 * NULL too. */
void *phi_object_find(const phi_object *object, const char *name);

/* The same for a variable too, which hides a function of its name in any later object. */
void *phi_object_find_any(const phi_object *object, const char *name);

/* Whether the address that a name was resolved to is a function in some object. */
bool phi_is_function(const char *name, const void *address);

#endif
