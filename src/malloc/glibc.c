#include "malloc/glibc.h"

#include "malloc/system.h"

#include <errno.h>
#include <gnu/libc-version.h>

extern void libc_free(void *block) __asm__("__libc_free");

static size_t (*libc_usable_size)(void *);
static void (*displaced_free)(void *);
static int (*next_prctl)(int, ...);
static bool has_searched;

static const phi_object *find_libc(void)
{
    return phi_object_at((uintptr_t)gnu_get_libc_version());
}

/* NULL also if somebody else, such as the recorder, has redirected it already. */
static Elf64_Sym *find_original(const phi_object *libc, const char *name)
{
    Elf64_Sym *symbol = phi_object_symbol(libc, name, PHI_ANY_VERSION);
    return symbol && phi_object_protection(libc, libc->l_addr + symbol->st_value) ? symbol : NULL;
}

/* The first object after this library that defines `name`, or NULL. */
static const phi_object *find_next(const char *name)
{
    const phi_object *object = phi_object_at((uintptr_t)&libc_usable_size);
    while (object && (object = object->l_next) && !find_original(object, name))
        continue;
    return object;
}

/* The object with the next malloc, if that is jemalloc, mimalloc or tcmalloc. */
static const phi_object *find_displaced(void)
{
    const phi_object *object = find_next("malloc");
    bool is_known =
        object && (find_original(object, "mallocx") || find_original(object, "mi_malloc") ||
                   find_original(object, "tc_malloc"));
    return is_known ? object : NULL;
}

static void remember_functions(void)
{
    const phi_object *displaced = find_displaced(), *owner = displaced ? displaced : find_libc();
    const Elf64_Sym *symbol = displaced ? find_original(displaced, "free") : NULL;
    if (symbol)
        displaced_free = (void (*)(void *))(displaced->l_addr + symbol->st_value);
    symbol = owner ? find_original(owner, "malloc_usable_size") : NULL;
    if (symbol)
        libc_usable_size = (size_t(*)(void *))(owner->l_addr + symbol->st_value);
    const phi_object *next = find_next("prctl");
    if (next)
        next_prctl = (int (*)(int, ...))phi_object_find(next, "prctl");
    has_searched = true;
}

void phi_glibc_free(void *block)
{
    int saved = errno;
    if (!has_searched)
        remember_functions();
    (displaced_free ? displaced_free : libc_free)(block);
    errno = saved;
}

size_t phi_glibc_usable_size(void *block)
{
    if (!has_searched)
        remember_functions();
    if (!libc_usable_size)
        phi_system_abort("invalid realloc", block);
    return libc_usable_size(block);
}

int phi_glibc_prctl(int option, const unsigned long values[4])
{
    if (!has_searched)
        remember_functions();
    if (next_prctl)
        return next_prctl(option, values[0], values[1], values[2], values[3]);
    long result = PHI_SYS(prctl, option, values[0], values[1], values[2], values[3]);
    if (!phi_sys_failed(result))
        return (int)result;
    errno = (int)-result;
    return -1;
}

void phi_glibc_redirect(const phi_replacement *replacements, size_t count)
{
    remember_functions();

    /* If libc comes first, as after dlopen, it is the process's allocator and must stay so. */
    const phi_object *libc = phi_object_at((uintptr_t)&libc_usable_size), *wanted = find_libc();
    while (libc && libc != wanted)
        libc = libc->l_next;
    if (!libc || !phi_system_unlock_symbols(libc, true))
        return;
    for (size_t i = 0; i < count; i++) {
        Elf64_Sym *symbol = find_original(libc, replacements[i].name);
        if (symbol)
            symbol->st_value = (uintptr_t)replacements[i].function - libc->l_addr;
    }
    phi_system_unlock_symbols(libc, false);
}
