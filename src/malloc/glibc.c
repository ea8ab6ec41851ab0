#include "malloc/glibc.h"

#include "malloc/loaded.h"
#include "malloc/system.h"

#include <errno.h>
#include <gnu/libc-version.h>

extern void libc_free(void *block) __asm__("__libc_free");

static size_t (*libc_usable_size)(void *);

static const struct link_map *find_libc(void) { return phi_loaded_at(gnu_get_libc_version()); }

/* NULL also if somebody else, such as the recorder, has redirected it already. */
static Elf64_Sym *find_original(const phi_loaded *libc, const char *name)
{
    Elf64_Sym *symbol = phi_loaded_find(libc, name);
    return symbol && phi_loaded_protection(libc, symbol->st_value) >= 0 ? symbol : NULL;
}

static void remember_usable_size(void)
{
    const struct link_map *map = find_libc();
    if (!map)
        return;
    phi_loaded libc = phi_loaded_tables(map);
    const Elf64_Sym *symbol = find_original(&libc, "malloc_usable_size");
    if (symbol)
        libc_usable_size = (size_t(*)(void *))(libc.base + symbol->st_value);
}

void phi_glibc_free(void *block)
{
    int saved = errno;
    libc_free(block);
    errno = saved;
}

size_t phi_glibc_usable_size(void *block)
{
    if (!libc_usable_size)
        remember_usable_size();
    if (!libc_usable_size)
        phi_system_abort("invalid realloc", block);
    return libc_usable_size(block);
}

void phi_glibc_redirect(const phi_replacement *replacements, size_t count)
{
    remember_usable_size();

    /* If libc comes first, as after dlopen, it is the process's allocator and must stay so. */
    const struct link_map *map = phi_loaded_at(&libc_usable_size), *wanted = find_libc();
    while (map && map != wanted)
        map = map->l_next;
    if (!map)
        return;

    phi_loaded libc = phi_loaded_tables(map);
    if (!phi_loaded_allow_writes(&libc, true))
        return;
    for (size_t i = 0; i < count; i++) {
        Elf64_Sym *symbol = find_original(&libc, replacements[i].name);
        if (symbol)
            symbol->st_value = (uintptr_t)replacements[i].function - libc.base;
    }
    phi_loaded_allow_writes(&libc, false);
}
