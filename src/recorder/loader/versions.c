#include "recorder/loader/versions.h"

#include "recorder/loader/lookup.h"

#include <string.h>

enum { VERSION_MASK = 0x7fff };

static const char *needed_version(const phi_object *object, unsigned number)
{
    const char *file = phi_object_table(object, DT_VERNEED);
    for (size_t files = phi_object_number(object, DT_VERNEEDNUM); files--;) {
        const Elf64_Verneed *need = (const Elf64_Verneed *)file;
        const char *at = file + need->vn_aux;
        for (unsigned left = need->vn_cnt; left--;) {
            const Elf64_Vernaux *version = (const Elf64_Vernaux *)at;
            if ((version->vna_other & VERSION_MASK) == number)
                return (const char *)phi_object_table(object, DT_STRTAB) + version->vna_name;
            at += version->vna_next;
        }
        file += need->vn_next;
    }
    return NULL;
}

static const char *defined_version(const phi_object *object, unsigned number)
{
    const char *at = phi_object_table(object, DT_VERDEF);
    for (size_t left = phi_object_number(object, DT_VERDEFNUM); left--;) {
        const Elf64_Verdef *version = (const Elf64_Verdef *)at;
        const Elf64_Verdaux *name = (const Elf64_Verdaux *)(at + version->vd_aux);
        if ((version->vd_ndx & VERSION_MASK) == number && !(version->vd_flags & VER_FLG_BASE))
            return (const char *)phi_object_table(object, DT_STRTAB) + name->vda_name;
        at += version->vd_next;
    }
    return NULL;
}

/* The version that one of the object's dynamic symbols needs or defines, or NULL. */
static const char *version_of(const phi_object *object, const Elf64_Sym *symbol)
{
    const Elf64_Half *numbers = phi_object_table(object, DT_VERSYM);
    const Elf64_Sym *symbols = phi_object_table(object, DT_SYMTAB);
    if (!numbers)
        return NULL;
    unsigned number = numbers[symbol - symbols] & VERSION_MASK;
    return needed_version(object, number) ?: defined_version(object, number);
}

void *phi_lookup_versioned(const phi_imports *import)
{
    const char *wanted = version_of(import->object, import->symbol);
    for (const phi_object *at = phi_startup.executable; at; at = phi_startup_after(at)) {
        const Elf64_Sym *symbol = phi_object_symbol(at, import->name, PHI_DEFAULT_VERSION);
        const char *version = symbol && wanted ? version_of(at, symbol) : NULL;
        if (symbol && (!version || strcmp(version, wanted) == 0))
            return phi_object_find_any(at, import->name);
    }
    return NULL;
}
