#include "recorder/hooks/thunks.h"

#include "arch/entry.h"
#include "base/call.h"
#include "recorder/allocators/bulk_free.h"
#include "recorder/allocators/displaced.h"
#include "recorder/gpu/hook.h"
#include "recorder/guard/guard.h"
#include "recorder/hooks/allocators.h"
#include "recorder/hooks/exec.h"
#include "recorder/hooks/frames.h"
#include "recorder/hooks/new.h"
#include "recorder/loader/lookup.h"
#include "recorder/lua/api.h"
#include "recorder/process/state.h"

static phi_thunk thunks[PHI_THUNKS];
static _Atomic uint32_t thunk_count;

/* The object's own copy of a name lasts as long as its function does. */
static const char *lasting_name(const phi_hook_spec *spec, const char *name,
                                const phi_object *object)
{
    const Elf64_Sym *symbol = object ? phi_object_symbol(object, name, PHI_ANY_VERSION) : NULL;
    return symbol ? (const char *)phi_object_table(object, DT_STRTAB) + symbol->st_name
                  : spec->name;
}

void *phi_thunk_make(const phi_hook_spec *spec, const char *name, void *real)
{
    if (spec->action == PHI_ACTION_GPU && !phi_recorder.settings.records_gpu)
        return real;
    uint32_t index = 0, count = PHI_MIN(thunk_count, (uint32_t)PHI_THUNKS);
    while (index < count && (thunks[index].spec != spec || (void *)thunks[index].real != real))
        index++;
    if (index == count)
        index = atomic_fetch_add(&thunk_count, 1);
    if (index >= PHI_THUNKS) {
        phi_sealed_add(&phi_recorder.session->lost_events, 1);
        return real;
    }
    const phi_object *object = phi_object_at((uintptr_t)real);
    phi_frames_note_hook(spec, object);

    /* mimalloc and the like call their own entry points, but the C library does not. */
    thunks[index].object = object == phi_startup.libc ? NULL : object;
    thunks[index].symbol = lasting_name(spec, name, object);
    bool stands_alone =
        spec->family == PHI_MIMALLOC && object && phi_file_is_allocator(object->l_name);
    thunks[index].own_code = stands_alone ? phi_object_range(object) : (phi_mem_range){0};
    thunks[index].is_displaced = phi_is_displaced(object);
    thunks[index].is_simple = phi_allocator_is_simple(spec) && !thunks[index].is_displaced;
    thunks[index].real = (phi_any_function *)real;
    thunks[index].spec = spec; /* last, since other threads search by it */
    return (void *)phi_thunks[index];
}

void *phi_thunk_real(const void *address)
{
    uintptr_t offset = (uintptr_t)address - (uintptr_t)phi_thunks;
    bool is_thunk = offset < sizeof phi_thunks && offset % PHI_THUNK_BYTES == 0;
    return is_thunk ? (void *)thunks[offset / PHI_THUNK_BYTES].real : NULL;
}

bool phi_is_allocator(const phi_object *object)
{
    return phi_object_find(object, "malloc") || phi_object_find(object, "mallocx") ||
           phi_object_find(object, "mi_malloc") || phi_object_find(object, "tc_malloc");
}

static void *wrap_allocator(const phi_hook_spec *spec, const char *name, void *real)
{
    const phi_object *object = phi_object_at((uintptr_t)real);
    if (spec->action >= PHI_ACTION_SIZE)
        return phi_guard_is_on() || phi_is_displaced(object) ? phi_thunk_make(spec, name, real)
                                                             : real;
    void *ours = phi_object_find(phi_startup.self, name);
    if (ours && real == phi_lookup_next(name) &&
        (spec->call != PHI_CALL_FREE_SIZED || phi_is_allocator(object)))
        return ours;
    if (ours && real == phi_lookup(name))
        return real; /* it comes before us, and calls us if it is only a wrapper */
    if (name[0] == '_' && (ours = phi_operator_hook(name, real, phi_thunk_wrap)))
        return ours;

    /* The executable calls its own functions unseen, and the C library's strdup calls malloc. */
    if (object == phi_startup.executable ||
        (object == phi_startup.libc && spec->action == PHI_ACTION_ALLOC_STRING))
        return real;
    bool has_prefix = !phi_spec_named(name); /* which phi_spec_of has proved to be an allocator's */
    return has_prefix || phi_is_allocator(object) ? phi_thunk_make(spec, name, real) : real;
}

static bool is_needed_for_checks(const phi_hook_spec *spec)
{
    bool sets_action = spec->call == PHI_GUARDED_SIGACTION || spec->call == PHI_GUARDED_SIGNAL;
    return sets_action ? phi_checks_at_end() : phi_guard_is_on();
}

void *phi_thunk_wrap(const char *name, void *real)
{
    if (phi_in_range(phi_startup.recorder, (uintptr_t)real) || !phi_is_function(name, real))
        return real;
    const phi_hook_spec *spec = phi_spec_of(name, phi_object_at((uintptr_t)real));
    if (!spec)
        return real;
    if (spec->action == PHI_ACTION_LUA)
        return phi_recorder.settings.records_lua ? phi_thunk_make(spec, name, real) : real;
    if (spec->action == PHI_ACTION_GUARDED)
        return is_needed_for_checks(spec) ? phi_thunk_make(spec, name, real) : real;
    return phi_spec_is_graphics(spec) || spec->action == PHI_ACTION_SPAWN
               ? phi_thunk_make(spec, name, real)
               : wrap_allocator(spec, name, real);
}

PHI_NOINLINE static uintptr_t look_up(const phi_thunk *thunk, const uintptr_t *arguments)
{
    uintptr_t found = PHI_CALL_WITH(thunk->real, arguments);
    const char *name = (const char *)arguments[thunk->spec->subject];
    const phi_hook_spec *spec = found && name ? phi_spec_named(name) : NULL;
    if (!spec || !phi_spec_is_graphics(spec))
        return found;
    /* A driver may answer with code that it has just written, which is in no object. */
    return (uintptr_t)(phi_object_at(found) ? phi_thunk_wrap(name, (void *)found)
                                            : phi_thunk_make(spec, name, (void *)found));
}

uintptr_t phi_thunk_call(const phi_caller *caller, uintptr_t *arguments, uint32_t index)
{
    const phi_thunk *thunk = &thunks[index];
    if (thunk->is_simple)
        return phi_allocator_call_simple(caller, thunk, arguments);
    switch (thunk->spec->action) {
    case PHI_ACTION_PRESENT:
        return phi_frames_present(caller, thunk, arguments);
    case PHI_ACTION_CLOSE:
        phi_frames_close_window(thunk->spec, arguments);
        return phi_gpu_hook(caller, thunk, phi_gpu_spec_named(thunk->spec->name), arguments);
    case PHI_ACTION_GPU:
        return phi_gpu_hook(caller, thunk, (const phi_gpu_spec *)thunk->spec, arguments);
    case PHI_ACTION_LOOKUP:
        return look_up(thunk, arguments);
    case PHI_ACTION_LUA:
        return phi_lua_call_api(caller, thunk, arguments);
    case PHI_ACTION_SPAWN:
        return phi_spawn_with_pidfd(thunk, arguments);
    case PHI_ACTION_GUARDED:
        return phi_guard_call(thunk, arguments, caller->return_address);
    case PHI_ACTION_DESTROY_HEAP:
    case PHI_ACTION_DESTROY_SUBPROC:
    case PHI_ACTION_MANAGE_HEAP:
        return phi_bulk_heap_call(thunk, arguments);
    case PHI_ACTION_CONTROL:
    case PHI_ACTION_CONTROL_BY_MIB:
        return phi_bulk_mallctl(thunk, arguments);
    case PHI_ACTION_CHOOSE_HEAP:
        return phi_bulk_choose_heap(thunk, arguments);
    default:
        return phi_allocator_call(caller, thunk, arguments);
    }
}
