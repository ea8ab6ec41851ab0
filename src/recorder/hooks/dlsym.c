/* Wraps the functions that a game fetches by name. Every other question goes to the real dlsym by a
 * jump (see arch/entry.h), so that it still sees who is asking. */
#include "arch/entry.h"
#include "recorder/hooks/patch.h"
#include "recorder/hooks/thunks.h"
#include "recorder/loader/lookup.h"
#include "recorder/loader/object_ranges.h"
#include "recorder/transport/modules.h"

typedef struct {
    phi_object *object;
    const char *name;
    void *found;
    bool is_defined;
} search;

/* These three run inside dl_iterate_phdr for its lock, and stop it at once. */
static int prepare(struct dl_phdr_info *info, size_t size, void *object)
{
    (void)info, (void)size;
    phi_object *first = phi_object_first(object);
    phi_object_ranges_add(first);
    if (first == phi_startup.executable)
        phi_patch_object(object, false);
    else
        phi_patch_from(first, false);
    return 1;
}

static int search_plugins(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)info, (void)size;
    search *wanted = data;
    wanted->is_defined = phi_lookup_from(phi_startup.last, wanted->name);
    if (wanted->is_defined && wanted->object && !phi_startup_has(wanted->object))
        wanted->found = phi_lookup_below(wanted->object, wanted->name);
    return 1;
}

static int is_defined_with_spec(struct dl_phdr_info *info, size_t size, void *name)
{
    (void)info, (void)size;
    return phi_spec_is_defined(name, phi_startup.executable) ? 1 : -1;
}

/* The answer for RTLD_DEFAULT, or NULL to leave it to the real dlsym. A lookup that fails
 * allocates, so none is tried for a name that nobody defines. */
static void *find_by_default(const char *name, uintptr_t from)
{
    if (!phi_spec_named(name) && dl_iterate_phdr(is_defined_with_spec, (void *)name) < 0)
        return NULL;
    search wanted = {.object = phi_object_at(from), .name = name};
    if (!phi_lookup(name)) {
        dl_iterate_phdr(search_plugins, &wanted);
        if (!wanted.is_defined)
            return NULL;
    }
    void *found = phi_next.dlsym(RTLD_DEFAULT, wanted.found ? "malloc" : name);
    return wanted.found ? wanted.found : found;
}

phi_dlsym_result phi_dlsym_hook(void *handle, const char *name, uintptr_t from)
{
    phi_lookup_ensure();
    const phi_dlsym_result pass_on = {.jump_to = (void *)phi_next.dlsym};
    if (!phi_this_process.image || phi_this_thread.is_internal)
        return pass_on;

    /* An object that was linked without the usual start-up code is first seen here, and so is a
     * namespace that dlmopen made. */
    bool is_object = handle != RTLD_DEFAULT && handle != RTLD_NEXT;
    if (is_object && !phi_startup_has(handle) && !phi_modules_is_patched(handle))
        dl_iterate_phdr(prepare, handle);

    /* An allocator that looks up the one beneath it must get the real thing. */
    const phi_hook_spec *spec = phi_spec_named(name);
    bool is_graphics = spec && phi_spec_is_graphics(spec);
    if (!phi_spec_is_possible(name) ||
        (!is_graphics && (handle == RTLD_NEXT || phi_in_range(phi_startup.allocator, from))))
        return pass_on;
    if (is_object)
        return (phi_dlsym_result){.answer = phi_thunk_wrap(name, phi_next.dlsym(handle, name))};

    void *found = NULL;
    if (handle == RTLD_DEFAULT)
        found = find_by_default(name, from);
    else if (phi_object_at(from) == phi_startup.executable && phi_lookup_next(name))
        found = phi_next.dlsym(RTLD_NEXT, name);
    void *wrapper = phi_thunk_wrap(name, found);
    return wrapper == found ? pass_on : (phi_dlsym_result){.answer = wrapper};
}
