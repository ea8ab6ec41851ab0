/* The loader answers RTLD_NEXT, dlvsym and RTLD_DEEPBIND from an object's own table of symbols,
 * past our hooks. So the entries of the functions that take a block are made to lead to thunks. */
#include "preload/guard/block.h"

/* The protection of the segment that holds an address, or -1. */
static size_t count_symbols(const phi_object *object)
{
    const uint32_t *table = phi_object_table(object, DT_HASH);
    if (table)
        return table[1];
    if (!(table = phi_object_table(object, DT_GNU_HASH)))
        return 0;
    const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *chain = buckets + table[0];
    uint32_t last = 0;
    for (uint32_t i = 0; i < table[0]; i++)
        last = PHI_MAX(last, buckets[i]);
    while (last && !(chain[last - table[1]] & 1))
        last++;
    return last + 1;
}

static bool takes_block(const phi_role *role)
{
    return role->action == PHI_ACTION_GUARDED ? role->call == PHI_GUARDED_SIZE
                                              : role->action >= PHI_ACTION_REALLOC;
}

static void redirect(const phi_object *object)
{
    Elf64_Sym *symbols = (Elf64_Sym *)phi_object_table(object, DT_SYMTAB);
    const char *names = phi_object_table(object, DT_STRTAB);
    size_t count = count_symbols(object);
    uintptr_t start = (uintptr_t)symbols & -(uintptr_t)PHI_PAGE, end = (uintptr_t)(symbols + count);
    int protection = phi_object_protection(object, (uintptr_t)symbols);
    if (protection < 0 || PHI_SYS(mprotect, start, end - start, protection | PROT_WRITE) != 0)
        return;
    for (Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++) {
        bool is_function =
            symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
        const phi_role *role = is_function ? phi_role_of(names + symbol->st_name) : NULL;
        uintptr_t real = object->l_addr + symbol->st_value;
        if (role && takes_block(role) && !phi_range_has(phi_scope.recorder, real))
            symbol->st_value = (uintptr_t)phi_role_thunk(role, (void *)real) - object->l_addr;
    }
    PHI_SYS(mprotect, start, end - start, protection);
}

void phi_guard_redirect(bool includes_libc)
{
    if (phi_guard_is_on() && (!includes_libc || phi_scope.allocator.size))
        redirect(includes_libc ? phi_scope.libc : phi_guard_real_allocator());
}
