#include "recorder/lua/builds.h"

#include "recorder/loader/hook_specs.h"
#include "recorder/loader/lookup.h"

enum { BUILDS_MAX = 64, LUA_GCCOUNT = 3, LUA_GCCOUNTB = 4 };

/* Any of the functions may be missing. They are needed only where `vm` is NULL. */
struct phi_lua_build {
    const phi_object *_Atomic object;
    const phi_lua_vm *vm;
    void *(*getallocf)(uintptr_t thread, void **context);
    void (*setallocf)(uintptr_t thread, void *allocator, void *context);
    int (*gc)(uintptr_t thread, int what, ...);
    const phi_code_patch *patches[PHI_LUA_API_CALLS];
    void *exports[PHI_LUA_API_CALLS];
};

static phi_lua_build builds[BUILDS_MAX];

static phi_lua_build *find(const phi_object *object, bool may_add)
{
    for (phi_lua_build *at = builds; object && at < builds + BUILDS_MAX; at++) {
        const phi_object *known = at->object;
        if (!known && may_add && atomic_compare_exchange_strong(&at->object, &known, object))
            return at;
        if (!known || known == object)
            return known ? at : NULL;
    }
    return NULL;
}

void phi_lua_build_add_patch(const phi_object *object, const phi_code_patch *patch)
{
    phi_lua_build *build = find(object, true);
    if (build)
        build->patches[phi_spec_named(patch->spec_name)->call] = patch;
}

void phi_lua_build_add_export(const phi_object *object, unsigned call, void *function)
{
    phi_lua_build *build = find(object, true);
    if (build)
        build->exports[call] = function;
}

/* Another module may have been loaded in the place of the patched one. */
static const phi_code_patch *patch_of(const phi_lua_build *build, enum phi_lua_api_call call)
{
    const phi_code_patch *patch = build->patches[call];
    return patch && phi_object_protection(build->object, patch->address) & PROT_READ &&
                   memcmp((const void *)patch->address, patch->jump, patch->jump_bytes) == 0
               ? patch
               : NULL;
}

static void *function_of(const phi_lua_build *build, enum phi_lua_api_call call, const char *name)
{
    const phi_code_patch *patch = patch_of(build, call);
    void *found = patch ? (void *)patch->original : phi_object_find(build->object, name);
    bool is_hook = !patch && phi_in_range(phi_startup.recorder, (uintptr_t)found);
    return is_hook ? build->exports[call] : found;
}

static void find_code(const phi_lua_build *build, phi_lua_view *view)
{
    const phi_code_patch *patch = patch_of(build, PHI_LUA_NEWSTATE);
    view->is_only_lua = phi_file_is_lua(build->object->l_name);
    view->getinfo = phi_object_find(build->object, "lua_getinfo");
    if (view->is_only_lua) {
        view->code = phi_object_range(build->object);
    } else if (patch) {
        view->code = (phi_mem_range){patch->constants[PHI_LUA_CODE_START],
                                     patch->constants[PHI_LUA_CODE_BYTES]};
        view->is_only_lua = patch->constants[PHI_LUA_CODE_IS_PURE];
        view->getinfo = (void *)patch->constants[PHI_LUA_GETINFO];
    }
}

const phi_lua_build *phi_lua_build_of(const phi_object *object)
{
    const phi_lua_build *build = find(object, false);
    return build && (build->vm || (build->getallocf && build->setallocf)) ? build : NULL;
}

const phi_lua_build *phi_lua_build_study(const phi_object *object, phi_walk *walk, uintptr_t main,
                                         phi_lua_view *view)
{
    phi_lua_build *build = find(object, true);
    if (!build)
        return NULL;
    phi_walk_forget_pages(walk); /* in an unknown build, what is read may be no pointer */
    const phi_lua_vm *vm = phi_lua_recognise_puc(walk, main) ?: phi_lua_recognise_jit(walk, main);
    build->getallocf = function_of(build, PHI_LUA_GETALLOCF, "lua_getallocf");
    build->setallocf = function_of(build, PHI_LUA_SETALLOCF, "lua_setallocf");
    build->gc = function_of(build, PHI_LUA_GC, "lua_gc");
    build->vm = vm;
    *view = (phi_lua_view){.vm = vm, .inverted_main = ~main};
    find_code(build, view);
    return phi_lua_build_of(object);
}

static uintptr_t global_of(const phi_lua_vm *vm, uintptr_t thread)
{
    const void *field = (const void *)(thread + vm->global);
    return vm->has_short_global ? *(const uint32_t *)field : *(const uintptr_t *)field;
}

void *phi_lua_build_allocator(const phi_lua_build *build, uintptr_t thread)
{
    const phi_lua_vm *vm = build->vm;
    void *context;
    return vm ? *(void **)(global_of(vm, thread) + vm->allocator)
              : build->getallocf(thread, &context);
}

void phi_lua_build_set_allocator(const phi_lua_build *build, uintptr_t thread, void *allocator)
{
    const phi_lua_vm *vm = build->vm;
    void *context;
    if (vm) {
        *(void **)(global_of(vm, thread) + vm->allocator) = allocator;
    } else {
        build->getallocf(thread, &context);
        build->setallocf(thread, allocator, context);
    }
}

size_t phi_lua_build_count_bytes(const phi_lua_build *build, uintptr_t main)
{
    if (build->vm)
        return build->vm->count_bytes(build->vm, global_of(build->vm, main));
    int bytes =
        build->gc ? 1024 * build->gc(main, LUA_GCCOUNT, 0) + build->gc(main, LUA_GCCOUNTB, 0) : 0;
    return (size_t)PHI_MAX(bytes, 0);
}
