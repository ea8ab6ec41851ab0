#include "recorder/loader/scope.h"

#include "recorder/loader/lookup.h"

#include <string.h>

enum { VERSION_MASK = 0x7fff };

/* glibc's r_scope_elem. */
typedef struct {
    const phi_object *const *objects;
    unsigned count;
} search_list;

/* Three private members of its link_map. Their place differs between releases. */
typedef struct {
    const search_list *first_room[4];
    size_t room_count;
    const search_list *const *lists; /* ends with NULL */
} scope_members;

/* The executable's lists never outgrow their first room. */
static size_t find_scope_members(void)
{
    enum { LINK_MAP_BYTES_MIN = 1100 };
    for (size_t at = sizeof(phi_object); at + sizeof(scope_members) <= LINK_MAP_BYTES_MIN;
         at += sizeof(void *)) {
        const scope_members *found =
            (const scope_members *)((const char *)phi_startup.executable + at);
        if (found->lists == found->first_room && found->room_count == PHI_COUNT(found->first_room))
            return at;
    }
    return 0;
}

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

const char *phi_symbol_version(const phi_object *object, const Elf64_Sym *symbol)
{
    const Elf64_Half *numbers = phi_object_table(object, DT_VERSYM);
    const Elf64_Sym *symbols = phi_object_table(object, DT_SYMTAB);
    if (!numbers)
        return NULL;
    unsigned number = numbers[symbol - symbols] & VERSION_MASK;
    return needed_version(object, number) ?: defined_version(object, number);
}

void *phi_scope_find(const phi_object *object, const char *name, const char *version)
{
    static size_t offset;
    if (!offset && !(offset = find_scope_members()))
        return NULL;
    const scope_members *scope = (const scope_members *)((const char *)object + offset);
    for (const search_list *const *list = scope->lists; list && *list; list++) {
        for (unsigned i = 0; i < (*list)->count; i++) {
            const phi_object *other = (*list)->objects[i];
            const Elf64_Sym *symbol = phi_object_symbol(other, name, PHI_DEFAULT_VERSION);
            const char *own = symbol && version ? phi_symbol_version(other, symbol) : NULL;
            if (other != phi_startup.self && symbol && (!own || strcmp(own, version) == 0))
                return phi_object_find(other, name);
        }
    }
    return NULL;
}
