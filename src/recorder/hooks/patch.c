#include "recorder/hooks/patch.h"

#include "base/call.h"
#include "recorder/hooks/code_patches.h"
#include "recorder/hooks/rebind.h"
#include "recorder/hooks/symbols.h"
#include "recorder/hooks/thunks.h"
#include "recorder/loader/imports.h"
#include "recorder/loader/lookup.h"
#include "recorder/loader/versions.h"
#include "recorder/transport/image.h"
#include "recorder/transport/modules.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Exported only so that RTLD_DEEPBIND can be recognised. */
PHI_EXPORT void __cxa_finalize(void *object)
{
    phi_lookup_ensure();
    phi_next.__cxa_finalize(object);
}

/* Where the loader looks first for an object's imports. */
enum binding { BINDS_AS_USUAL, BINDS_DEEP, BINDING_UNKNOWN };

/* The usual start-up code imports __cxa_finalize, and not lazily. Only RTLD_DEEPBIND gives it our
 * libc's. */
static enum binding binding_of(const phi_object *object)
{
    if (phi_startup_has(object))
        return BINDS_AS_USUAL;
    for (phi_imports list = phi_imports_open(object); phi_imports_next(&list);) {
        if (list.symbol->st_shndx != SHN_UNDEF || strcmp(list.name, "__cxa_finalize") != 0)
            continue;
        const phi_object *holder = phi_object_at((uintptr_t)*list.slot);
        if (holder == phi_startup.libc)
            return BINDS_DEEP;
        if (holder == phi_startup.self)
            return BINDS_AS_USUAL;
    }
    return BINDING_UNKNOWN;
}

/* A process may have several Luas, and a wrong guess would mix them. Only one from start-up can be
 * sure to come first. Otherwise the loader chooses, at the first call. */
static void *find_lua(const phi_imports *list, enum binding binding)
{
    void *found = binding == BINDS_AS_USUAL ? phi_lookup_versioned(list) : NULL;
    if (!found && phi_recorder.settings.records_lua)
        phi_symbols_redirect_luas(list->object);
    return found;
}

/* Whether the import leads to the holder's function of that name. It may have been bound before
 * that symbol was redirected. */
static bool is_bound_in(const phi_object *holder, const phi_imports *list)
{
    void *found = phi_object_find(holder, list->name);
    return *list->slot == (phi_thunk_real(found) ?: found);
}

/* What the import is bound to, or will be at its first call; NULL if we cannot be sure. */
static void *target_of(const phi_imports *list, enum binding binding)
{
    const phi_object *object = list->object;
    void *bound = *list->slot;

    /* A lazy import points into its own object, at the code that will ask the loader. */
    const phi_object *holder = phi_object_at((uintptr_t)bound);
    if (holder != object && holder != phi_startup.executable)
        return bound;
    if (holder && is_bound_in(holder, list))
        return bound;
    if (!list->in_plt)
        return NULL; /* an executable's PLT entry stands for the function, and is patched itself */

    const phi_hook_spec *spec = phi_spec_named(list->name);
    if (spec && spec->action == PHI_ACTION_LUA)
        return find_lua(list, binding);

    /* Another namespace has a C library of its own, and a heap that must not be mixed with ours. */
    const phi_object *first = phi_object_first(object);
    if (first != phi_startup.executable)
        return phi_lookup_from(first, list->name);

    void *found = binding == BINDS_DEEP ? phi_lookup_below(object, list->name) : NULL;
    if (!found)
        found = phi_lookup(list->name);

    /* Which operator new a plugin gets depends on how it was loaded. Each of the other names has,
     * in practice, one definition within an object's reach. */
    if (!found && strncmp(list->name, "_Z", 2) != 0) {
        found = phi_lookup_below(object, list->name);
        found = found ? found : phi_lookup_from(phi_startup.last, list->name);
    }
    return found;
}

/* The definition that one of our exports wrongly hides, such as a variable called `system`, or a
 * free_sized that belongs to no allocator. Otherwise NULL. */
static void *hidden_by_us(const phi_imports *list)
{
    const phi_hook_spec *spec = phi_spec_named(list->name);
    bool is_sized_free = spec && spec->call == PHI_CALL_FREE_SIZED;
    bool is_reserved = list->name[0] == '_'; /* as are those that every object imports */
    if (is_reserved || (list->in_plt && !is_sized_free))
        return NULL;
    void *hidden = phi_lookup_next(list->name);
    if (!hidden && is_sized_free)
        hidden = phi_lookup_below(list->object, list->name);
    if (!hidden || phi_in_range(phi_startup.recorder, (uintptr_t)hidden))
        return NULL;
    bool is_unrelated = is_sized_free ? !phi_is_allocator(phi_object_at((uintptr_t)hidden))
                                      : !phi_is_function(list->name, hidden);
    return is_unrelated ? hidden : NULL;
}

/* Most names that only end like an allocator's, such as g_free, are ruled out before the search for
 * their target, which is slow. */
static bool may_need_thunk(const phi_imports *list)
{
    unsigned type = ELF64_ST_TYPE(list->symbol->st_info);
    if (type == STT_OBJECT || type == STT_TLS || !phi_spec_is_possible(list->name))
        return false;
    if (phi_spec_named(list->name))
        return true;

    /* Only an import that is not bound yet can lead anywhere. */
    const phi_object *holder = phi_object_at((uintptr_t)*list->slot);
    bool is_bound = holder && ((holder != list->object && holder != phi_startup.executable) ||
                               is_bound_in(holder, list));
    return is_bound ? phi_spec_of(list->name, holder) != NULL
                    : phi_spec_is_defined(list->name, phi_object_first(list->object));
}

/* What the import should be bound to instead, or NULL. */
static void *replacement_for(const phi_imports *list, enum binding binding)
{
    bool has_spec = may_need_thunk(list);
    void *ours =
        !has_spec && binding == BINDS_DEEP ? phi_object_find(phi_startup.self, list->name) : NULL;
    void *real = has_spec || ours ? target_of(list, binding) : *list->slot;
    if (phi_in_range(phi_startup.recorder, (uintptr_t)real))
        return hidden_by_us(list);
    if (real && has_spec) {
        void *wrapper = phi_thunk_wrap(list->name, real);
        return wrapper == real ? NULL : wrapper;
    }
    bool is_past_us = ours && real == phi_lookup_next(list->name) &&
                      phi_is_function(list->name, real) &&
                      strcmp(list->name, "__cxa_finalize") != 0;
    return is_past_us ? ours : NULL;
}

/* Repairs a copy relocation that the loader filled from one of our functions of the same name. */
static void mend_copy(const phi_imports *list)
{
    const char *variable =
        phi_object_find(phi_startup.self, list->name) ? hidden_by_us(list) : NULL;
    if (!variable)
        return;
    uintptr_t start = (uintptr_t)list->slot, end = start + list->symbol->st_size;
    for (uintptr_t word = start & -sizeof word; word < end; word += sizeof word) {
        void *value = *(void **)word;
        for (uintptr_t at = PHI_MAX(word, start); at < PHI_MIN(word + sizeof word, end); at++)
            ((char *)&value)[at - word] = variable[at - start];
        phi_imports_write(list->object, (void **)word, value);
    }
}

static void patch_imports(const phi_object *object)
{
    enum binding binding = binding_of(object);
    for (phi_imports list = phi_imports_open(object); phi_imports_next(&list);) {
        if (list.is_copy) {
            mend_copy(&list);
            continue;
        }
        void *replacement = replacement_for(&list, binding);
        if (replacement)
            phi_imports_write(object, list.slot, replacement);
    }
    phi_symbols_note_object(object);
}

static bool has_one_thread(void)
{
    const char *answer = phi_lookup("__libc_single_threaded"); /* since glibc 2.32 */
    if (answer)
        return *answer;

    /* A folder has two links, and one more for each folder in it. */
    struct stat tasks = {0};
    return phi_seccomp_is_absent() &&
           PHI_SYS(newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 && tasks.st_nlink == 3;
}

void phi_patch_object(phi_object *object, bool is_new)
{
    if (object == phi_startup.self || phi_modules_is_patched(object) || !phi_image_start())
        return;
    phi_modules_set_patched(object);
    if (phi_startup.is_late)
        phi_rebind_imports(object);
    else
        patch_imports(object);

    /* Addresses that were in no object may now be in this one. */
    phi_modules_note_change();

    /* The system's libraries are not rebuilt while a game runs, so they can wait for a stack. */
    if (phi_path_is_system(object->l_name) && !phi_recorder.settings.announce_all)
        return;
    PHI_WITH_SENDER (sender) {
        phi_modules_announce(sender, object, object->l_name);
        phi_code_patches_apply(sender, object, is_new || has_one_thread());
    }
}

void phi_patch_from(phi_object *object, bool are_new)
{
    /* Each namespace lists a stand-in for the loader. */
    for (; object && !phi_startup_has(object); object = object->l_next)
        if (object->l_addr != phi_loader_state()->r_ldbase)
            phi_patch_object(object, are_new);
}
