#include "malloc/glibc.h"

#include "malloc/library.h"
#include "malloc/system.h"

#include <errno.h>
#include <gnu/libc-version.h>

extern void libc_free(void *block) __asm__("__libc_free");

static size_t (*libc_usable_size)(void *);

static const phi_object *find_libc(void)
{
    return phi_object_at((uintptr_t)gnu_get_libc_version());
}

/* NULL also if somebody else, such as the recorder, has redirected it already. */
static Elf64_Sym *find_original(const phi_object *libc, const char *name)
{
    Elf64_Sym *symbol = phi_object_symbol(libc, name, PHI_ANY_VERSION);
    return symbol && phi_object_protection(libc, libc->l_addr + symbol->st_value) >= 0 ? symbol
                                                                                       : NULL;
}

static void remember_usable_size(void)
{
    const phi_object *libc = find_libc();
    const Elf64_Sym *symbol = libc ? find_original(libc, "malloc_usable_size") : NULL;
    if (symbol)
        libc_usable_size = (size_t(*)(void *))(libc->l_addr + symbol->st_value);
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
    const phi_object *libc = phi_object_at((uintptr_t)&libc_usable_size), *wanted = find_libc();
    while (libc && libc != wanted)
        libc = libc->l_next;
    if (!libc || !phi_library_allow_writes(libc, true))
        return;
    for (size_t i = 0; i < count; i++) {
        Elf64_Sym *symbol = find_original(libc, replacements[i].name);
        if (symbol)
            symbol->st_value = (uintptr_t)replacements[i].function - libc->l_addr;
    }
    phi_library_allow_writes(libc, false);
}
