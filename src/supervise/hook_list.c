#include "supervise/hook_list.h"

#include "collect/sources/breakpoint.h"
#include "config/signature.h"
#include "config/textfile.h"
#include "util/text.h"

#include <string.h>

static const char known_heaps[] =
#include "known_heaps.inc"
    ;

static const char *const built_in_heaps[] = {"malloc", "mapped", "lua", "gpu"};

/* The recorder has a hook spec for each. */
static const char *const sdl_functions[] = {"SDL_GL_SwapBuffers",
                                            "SDL_Flip",
                                            "SDL_UpdateRect",
                                            "SDL_UpdateRects",
                                            "SDL_GL_SwapWindow",
                                            "SDL_RenderPresent",
                                            "SDL_UpdateWindowSurface",
                                            "SDL_UpdateWindowSurfaceRects",
                                            "SDL_DestroyWindow",
                                            "SDL_DestroyRenderer",
                                            "SDL_VideoQuit",
                                            "SDL_QuitSubSystem",
                                            "SDL_Quit"};

static bool is_built_in(const char *name)
{
    for (size_t i = 0; i < PHI_COUNT(built_in_heaps); i++)
        if (strcasecmp(name, built_in_heaps[i]) == 0)
            return true;
    return false;
}

static bool has_hooks(const phi_config *config, const char *name)
{
    const phi_budget *section = phi_config_find(config, PHI_BUDGET_HEAP, name);
    return section && section->hooks.count;
}

static int check_names(const phi_hook_list *list, const char *typed, phi_error *error)
{
    PHI_AUTO char *copy = phi_strdup(typed);
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        name = phi_textfile_trim(name);
        if (strcasecmp(name, "auto") == 0 || strcasecmp(name, "all") == 0 || is_built_in(name) ||
            has_hooks(&list->own, name) || has_hooks(&list->known, name))
            continue;
        PHI_AUTO char *names = phi_strdup("malloc, lua");
        for (size_t i = 0; i < list->known.budgets.count; i++)
            phi_append(&names, ", %s", list->known.budgets.items[i].name);
        return phi_fail(error,
                        "--heaps cannot be '%.80s'; use auto, all, %s, or a [heap NAME] of "
                        "--config that has an alloc",
                        name, names);
    }
    return 0;
}

static const phi_patch_request *find_pooled_reset(const phi_budget *section)
{
    for (size_t i = 0; i < section->hooks.count; i++)
        if (section->hooks.items[i].role == PHI_PATCH_RESET &&
            phi_signature_has(&section->hooks.items[i], PHI_PARAMETER_POOL))
            return &section->hooks.items[i];
    return NULL;
}

static int check_section(const phi_budget *section, phi_error *error)
{
    const phi_patch_request *first = section->hooks.items, *unpooled = NULL;
    bool allocates = false, has_pools = false;
    for (const phi_patch_request *hook = first; hook < first + section->hooks.count; hook++) {
        if (hook->role > PHI_PATCH_REALLOC)
            continue;
        allocates = true;
        has_pools |= phi_signature_has(hook, PHI_PARAMETER_POOL);
        unpooled = hook->role == PHI_PATCH_ALLOC && !phi_signature_has(hook, PHI_PARAMETER_POOL)
                       ? hook
                       : unpooled;
    }
    if (is_built_in(section->name))
        return phi_fail(error, "%s: the heap %s is built in; give yours another name",
                        first->origin, section->name);
    if (strlen(section->name) > PHI_TEXT_MAX)
        return phi_fail(error, "%s: a hooked heap's name has up to %d bytes", first->origin,
                        PHI_TEXT_MAX);
    if (!allocates)
        return phi_fail(error, "%s: the heap %s needs an alloc or a realloc too", first->origin,
                        section->name);
    if (find_pooled_reset(section) && (unpooled || !has_pools))
        return phi_fail(
            error, "%s: the reset frees one pool, so %s must say which argument is the pool",
            (unpooled ? unpooled : first)->origin, (unpooled ? unpooled : first)->function);
    return 0;
}

static int add_heap(phi_hook_list *list, const phi_budget *section, bool is_known, bool is_wanted,
                    phi_collector_desc *desc, phi_error *error)
{
    unsigned number = PHI_HEAP_FIRST_HOOKED;
    while (number < PHI_NAMED_HEAPS_MAX && desc->hooked_names[number])
        number++;
    if (number == PHI_NAMED_HEAPS_MAX)
        return phi_fail(error, "up to %d heaps can be hooked; choose some with --heaps",
                        PHI_NAMED_HEAPS_MAX - PHI_HEAP_FIRST_HOOKED);
    desc->hooked_names[number] = section->name;
    desc->patches_libraries |= !is_known;
    for (size_t i = 0; i < section->hooks.count; i++) {
        phi_patch_request *request = PHI_PUSH(&list->requests);
        *request = section->hooks.items[i];
        request->heap = number;
        request->heap_name = section->name;
        request->is_known = is_known;
        request->is_wanted = is_wanted;
        request->is_optional = is_known || section->optional || request->requires;
        request->origin = is_known ? "--heaps" : request->origin;

        /* Only a reset needs the pool, and a compiler's copy of a function may have dropped it. */
        uint8_t *pool = memchr(request->arguments, PHI_PARAMETER_POOL, request->argument_count);
        if (pool && (request->role == PHI_PATCH_FREE || !find_pooled_reset(section)))
            *pool = PHI_ARGUMENT_OTHER;
    }
    return is_known ? 0 : check_section(section, error);
}

static int add_heaps(phi_hook_list *list, const phi_record_options *typed, phi_collector_desc *desc,
                     phi_error *error)
{
    bool wants_all = phi_record_options_has_heap(typed, "all");
    bool wants_own = wants_all || phi_record_options_has_heap(typed, "auto");
    for (size_t i = 0; i < list->own.budgets.count; i++) {
        const phi_budget *section = &list->own.budgets.items[i];
        if (section->hooks.count &&
            (wants_own || phi_record_options_has_heap(typed, section->name)) &&
            add_heap(list, section, false, true, desc, error) != 0)
            return -1;
    }
    for (size_t i = 0; i < list->known.budgets.count; i++) {
        const phi_budget *section = &list->known.budgets.items[i];
        bool is_named = phi_record_options_has_heap(typed, section->name);
        if (!has_hooks(&list->own, section->name) && (wants_all || is_named) &&
            add_heap(list, section, true, is_named, desc, error) != 0)
            return -1;
    }
    return 0;
}

static int add_functions(phi_hook_list *list, const phi_record_options *typed,
                         phi_collector_desc *desc, phi_error *error)
{
    static const char prefix[] = "function:";
    for (size_t i = 0; i < typed->marks.count; i++) {
        const char *mark = typed->marks.items[i];
        if (!phi_text_starts(mark, prefix) || !mark[strlen(prefix)])
            return phi_fail(error, "--mark cannot be '%s'; use function:NAME", mark);
        *PHI_PUSH(&list->requests) = (phi_patch_request){PHI_PATCH_MARK, mark + strlen(prefix),
                                                         .origin = "--mark", .is_wanted = true};
        desc->patches_libraries = true;
    }
    unsigned source = desc->recording.frame_source;
    desc->patches_frame_function = source == PHI_FRAMES_FUNCTION && phi_breakpoint_probe() != 0;
    if (desc->patches_frame_function)
        *PHI_PUSH(&list->requests) =
            (phi_patch_request){PHI_PATCH_FRAME, desc->recording.frame_function,
                                .origin = "--frames, without hardware breakpoints"};
    for (size_t i = 0; source <= PHI_FRAMES_PRESENT && i < PHI_COUNT(sdl_functions); i++)
        *PHI_PUSH(&list->requests) =
            (phi_patch_request){PHI_PATCH_WINDOW, sdl_functions[i], .origin = "static SDL",
                                .is_optional = true, .is_known = true};
    if (desc->records_lua)
        *PHI_PUSH(&list->requests) = (phi_patch_request){
            PHI_PATCH_LUA, "Lua", .origin = "the heap lua", .is_optional = true, .is_known = true};
    return 0;
}

/* Code that may be running cannot be patched. */
static int keep_to_late(phi_hook_list *list, const phi_collector_desc *desc, phi_error *error)
{
    if (desc->patches_frame_function)
        return phi_fail(error,
                        "with --pid, --frames function: needs hardware breakpoints, which are not "
                        "available here (%s); lower kernel.perf_event_paranoid to 2, or use "
                        "--frames time:16ms",
                        strerror(phi_breakpoint_probe()));
    for (size_t i = 0; i < list->requests.count; i++)
        if (list->requests.items[i].heap_name)
            return phi_fail(error,
                            "the heap %s cannot be hooked in a game that is running; add --heaps "
                            "malloc, or start the game with `panoheap record`",
                            list->requests.items[i].heap_name);
    list->requests.count = 0;
    return 0;
}

int phi_hook_list_make(phi_hook_list *list, const phi_record_options *typed,
                       phi_collector_desc *desc, phi_error *error)
{
    if ((typed->config && phi_config_load(&list->own, typed->config, error) != 0) ||
        (typed->heaps && (phi_config_parse(&list->known, "known heaps", known_heaps,
                                           strlen(known_heaps), error) != 0 ||
                          check_names(list, typed->heaps, error) != 0)) ||
        add_heaps(list, typed, desc, error) != 0 || add_functions(list, typed, desc, error) != 0)
        return -1;
    if (desc->is_attached && keep_to_late(list, desc, error) != 0)
        return -1;
    desc->patches = list->requests;
    return 0;
}

void phi_hook_list_fini(phi_hook_list *list)
{
    phi_config_fini(&list->own);
    phi_config_fini(&list->known);
    free(list->requests.items);
}
