#include "recorder/hooks/symbols.h"

#include "recorder/hooks/thunks.h"
#include "recorder/loader/imports.h"
#include "recorder/loader/lookup.h"
#include "recorder/lua/builds.h"
#include "recorder/transport/image.h"

/* What a function's symbol should point at instead. */
typedef void *redirection(const phi_object *object, const char *name, void *real);

/* Returns false if the table may not be written. */
static bool redirect_symbols(const phi_object *object, redirection *redirect)
{
    phi_mem_range table = phi_object_symbols(object);
    const char *names = phi_object_table(object, DT_STRTAB);
    uintptr_t start = phi_page_down(table.start), end = table.start + table.size;
    int protection = phi_object_protection(object, table.start);
    if (!protection || PHI_SYS(mprotect, start, end - start, protection | PROT_WRITE) != 0)
        return false;
    for (Elf64_Sym *symbol = (Elf64_Sym *)table.start; (uintptr_t)symbol < end; symbol++) {
        uintptr_t real = object->l_addr + symbol->st_value;
        if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
            phi_in_range(phi_startup.recorder, real))
            continue;
        uintptr_t other = (uintptr_t)redirect(object, names + symbol->st_name, (void *)real);
        if (other != real)
            symbol->st_value = other - object->l_addr;
    }
    PHI_SYS(mprotect, start, end - start, protection);
    return true;
}

static void *redirect_lua(const phi_object *object, const char *name, void *real)
{
    const phi_hook_spec *spec = phi_spec_named(name);
    if (!spec || spec->action != PHI_ACTION_LUA)
        return real;
    phi_lua_build_add_export(object, spec->call, real);
    return phi_thunk_make(spec, name, real);
}

static void redirect_if_lua(const phi_object *object)
{
    static bool has_warned;
    void *found =
        phi_object_find(object, "lua_newstate") ?: phi_object_find(object, "luaL_newstate");
    if (!found || phi_in_range(phi_startup.recorder, (uintptr_t)found) ||
        redirect_symbols(object, redirect_lua) || has_warned)
        return;
    has_warned = true;
    phi_send(&(phi_note){PHI_NOTE_NOTICE, PHI_VALUES(PHI_CAVEAT_SCRIPT_UNRECORDED),
                         .text = "a Lua may be missing from the heap lua, since its symbols "
                                 "cannot be hooked; record with LD_BIND_NOW=1"});
}

static bool redirects_luas;

void phi_symbols_redirect_luas(const phi_object *importer)
{
    redirects_luas = true;
    for (const phi_object *at = phi_object_first(importer); at; at = at->l_next)
        redirect_if_lua(at);
}

void phi_symbols_note_object(const phi_object *object)
{
    if (redirects_luas)
        redirect_if_lua(object);
}

static void *redirect_block_taker(const phi_object *object, const char *name, void *real)
{
    const phi_hook_spec *spec = phi_spec_of(name, object);
    bool takes_block =
        spec && ((spec->action >= PHI_ACTION_REALLOC && spec->action <= PHI_ACTION_FREE) ||
                 spec->action == PHI_ACTION_SIZE);
    return takes_block ? phi_thunk_make(spec, name, real) : real;
}

void phi_symbols_redirect_allocator(const phi_object *object)
{
    redirect_symbols(object, redirect_block_taker);
}
