#include "attribute/wrappers.h"

#include "attribute/names.h"
#include "base/file_names.h"
#include "util/map.h"
#include "util/text.h"

#include "attribute/containers.h"
#include "attribute/modules.h"
#include "infer/guesses.h"
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (phi_text_starts(text, *prefixes))
            return true;
    return false;
}

/* "xmalloc", "SDL_calloc", "alloc_static" and "MallocT" are; "allocate_enemy" names its purpose. */
static bool is_allocator_name(const char *name)
{
    static const char libc_verbs[] =
        "malloc calloc realloc mallocz zalloc memalign strdup strndup "
        "memdup xmalloc xcalloc xrealloc xstrdup emalloc ralloc rzalloc ";
    static const char verbs[] = "alloc allocate reallocate free deallocate dealloc ";
    static const char fillers[] = "mem memory heap sys raw static aligned align try safe checked "
                                  "internal impl do default zero zeroed array size bytes or die re "
                                  "debug tracked engine core ";
    size_t others = 0;
    bool has_libc_verb = false, has_verb = false, other_follows = false;
    for (const char *at = name; *at;) {
        size_t length = phi_name_word_length(at);
        if (phi_name_is_one_of(at, length, libc_verbs)) {
            has_libc_verb = true;
        } else if (phi_name_is_one_of(at, length, verbs)) {
            has_verb = true;
        } else if (length > 1 && !phi_name_is_one_of(at, length, fillers)) {
            others += length;
            other_follows |= has_libc_verb || has_verb;
        }
        at += length;
    }
    /* A short prefix is a library's, as in b2Alloc. */
    return !other_follows && (has_libc_verb ? others <= 7 : has_verb && others <= 3);
}

/* panoheap's own allocators and marks, when they are linked into the game. A name that starts with
 * ph_ may be the game's physics, and the game may have a src/alloc too, so one clue is not enough
 * where there can be two. */
static bool is_ours(const char *name, const char *file)
{
    /* clang-format off */
    static const char *const prefixes[] = {
        "ph_mark_",     "ph_alloc",    "ph_realloc",       "ph_bump_",
        "ph_stack_",    "ph_frame_",   "ph_double_frame_", "ph_pool_",
        "ph_bins_",     "ph_heap_",    "ph_reloc_",        "ph_sized_",
        "ph_lua_alloc", "ph_columns_", "ph_flyweights_",   "ph::memory_resource",
        "ph::pool::",   "phi_",        NULL};
    /* clang-format on */
    static const char files[] = "adapters allocator bins common context debug double_frame "
                                "frame_blocks heap locked pool recent region reloc slots span "
                                "stack tlsf ";
    bool has_our_name = starts_with_any(name, prefixes) || strcmp(name, "ph_free") == 0;
    if (!*file)
        return has_our_name;
    const char *base = phi_file_name(file);
    bool in_our_folder = strstr(file, "src/alloc/");
    return strstr(file, "/include/panoheap/") || strstr(file, "/src/engine/flyweight.c") ||
           (has_our_name && (in_our_folder || strstr(file, "src/engine/"))) ||
           (in_our_folder && phi_name_is_one_of(base, strcspn(base, "."), files));
}

bool phi_wrapper_by_name(const phi_module *module, const char *function, const char *file)
{
    static const char *const standard[] = {"std::",
                                           "__gnu_cxx::",
                                           "__gnu_debug::",
                                           "eastl::",
                                           "boost::container::",
                                           "operator new",
                                           "operator delete",
                                           "alloc::",
                                           "__rust_",
                                           "__rdl_",
                                           NULL};
    if (phi_module_is_runtime(module) || strstr(file, "/include/c++/"))
        return true;
    if (!*function)
        return false;
    PHI_AUTO char *qualified = phi_name_qualified(function);
    PHI_AUTO char *name = phi_name_without_templates(qualified, "");
    const char *last = phi_name_last_part(name);
    bool wraps = starts_with_any(name, standard) || starts_with_any(last, standard) ||
                 is_allocator_name(last) || is_ours(name, file);
    return wraps;
}

bool phi_wrapper_of_gpu(const char *qualified)
{
    static const char *const prefixes[] = {
        "Vma",    "vmaCreate",       "vmaAllocate", "vma::",  "vk::",
        "epoxy_", "glad_debug_",     "glbinding::", "gl::gl", "ash::",
        "glow::", "gpu_allocator::", NULL};
    return starts_with_any(qualified, prefixes);
}

static bool is_guessed_wrapper(const phi_module *module, const phi_location *location)
{
    bool is_file = location->guess_kind == PHI_GUESS_FILE;
    PHI_AUTO char *name = phi_format("%s%s", is_file ? "" : location->guess,
                                     location->guess_kind == PHI_GUESS_CLASS ? "::" : "");
    const char *file = is_file ? location->guess : "";
    return phi_wrapper_by_name(module, name, file) || phi_is_container_code(name, file);
}

static bool is_named_wrapper(const phi_module *module, const phi_symbol *symbol,
                             bool uses_all_clues)
{
    if (phi_wrapper_by_name(module, symbol->function, symbol->file))
        return true;
    PHI_AUTO char *qualified = phi_name_qualified(symbol->function);
    return uses_all_clues && phi_is_container_code(qualified, symbol->file);
}

bool phi_wrapper_at(phi_wrapper_judge *judge, const phi_location *location, size_t index)
{
    const phi_module *module = &judge->trace->modules.items[location->module];
    uint8_t *is_runtime = PHI_AT(&judge->runtime_modules, location->module);
    if (!*is_runtime)
        *is_runtime = 1 + phi_module_is_runtime(module);
    if (*is_runtime == 2)
        return true;
    const phi_symbol *symbol = location->symbol_count ? &location->symbols[index] : NULL;
    if (!symbol && (!judge->uses_all_clues || location->is_library_code || !location->guess_kind))
        return judge->uses_all_clues && location->is_library_code;

    /* A trace holds a text once, so its address stands for it. Beside the verdict lies the other
     * thing that went into it. */
    uint64_t other = symbol ? (uintptr_t)symbol->file : location->guess_kind;
    uint64_t *known =
        phi_map_put(&judge->verdicts, (uintptr_t)(symbol ? symbol->function : location->guess));
    if (*known >> 1 != other)
        *known = other << 1 | (symbol ? is_named_wrapper(module, symbol, judge->uses_all_clues)
                                      : is_guessed_wrapper(module, location));
    return *known & 1;
}

void phi_wrapper_judge_fini(phi_wrapper_judge *judge)
{
    free(judge->runtime_modules.items);
    phi_map_fini(&judge->verdicts);
}

bool phi_name_mentions_allocating(const char *qualified)
{
    static const char words[] =
        "new alloc allocate allocation allocator malloc calloc realloc reallocate reallocation ";
    for (const char *at = phi_name_last_part(qualified); *at; at += phi_name_word_length(at))
        if (phi_name_is_one_of(at, phi_name_word_length(at), words))
            return true;
    return false;
}

/* A wrapper calls nothing that allocates but the allocator and other wrappers, soon after its
 * entry, and has many callers. Wrappers of wrappers are found a layer at a time. */
enum { LAYERS_MAX = 6, DOUBTED_CALLERS_MIN = 100 };

/* What a function's name says about it. A name that sounds like no allocator's speaks against it.
 */
enum sound { UNNAMED, LIKE_ALLOCATOR, OTHER_NAME, SOUNDS };

/* The more callers, the larger a wrapper may be: bytes from its entry to its last such call. */
static const struct {
    uint64_t reach_bytes;
    uint32_t callers[SOUNDS];
} sizes[] = {{256, {3, 2, 12}}, {512, {6, 2, 12}}, {2048, {12, 3, 12}}};

static enum sound sound_of(const char *function)
{
    if (!*function)
        return UNNAMED;
    PHI_AUTO char *qualified = phi_name_qualified(function),
                  *name = phi_name_without_templates(qualified, "");
    const char *word = phi_name_last_part(name);
    for (const char *at = word; *at; at += phi_name_word_length(at))
        word = isalpha((unsigned char)*at) ? at : word;
    bool is_like =
        *word && phi_name_is_one_of(word, phi_name_word_length(word),
                                    "alloc allocate malloc calloc realloc reallocate free ");
    return is_like ? LIKE_ALLOCATOR : OTHER_NAME;
}

typedef struct {
    uint64_t reach_bytes;
    uint32_t callers;
    uint32_t last_caller; /* that was counted, from 1 */
    enum sound sound;
    bool is_doubted; /* its instructions were read, and are not those of a wrapper */
    bool wraps, calls_others;
} function_shape;

typedef struct {
    const phi_trace *trace;
    uint32_t *function_of; /* by location */
    PHI_VECTOR(function_shape) functions;
    phi_wrapper_judge *judge;

    /* By stack: its function, counted from 1; 0 if only a script's heap or the GPU's has it. */
    uint32_t *stack_functions;
} shapes;

static bool was_read(const phi_trace *trace, const phi_location *location)
{
    return trace->recording.has_guesses &&
           phi_is_worth_guessing(trace->modules.items[location->module].path,
                                 location->symbol_count);
}

/* Those are the stacks with a script in them or for a resource, and those with no other callees. */
static bool *find_other_stacks(const phi_trace *trace)
{
    const phi_stack *stacks = trace->stacks.items;
    bool *is_for_others = phi_zalloc(trace->stacks.count, sizeof(bool));
    bool has_any = trace->resources.list.count;
    for (size_t i = 0; i < trace->modules.count; i++)
        has_any |= trace->modules.items[i].is_script;
    if (!has_any)
        return is_for_others;
    PHI_AUTO bool *has_other_callee = phi_zalloc(trace->stacks.count, sizeof(bool));
    for (size_t i = PHI_STACK_ROOTS; i < trace->stacks.count; i++)
        is_for_others[i] =
            is_for_others[stacks[i].parent] ||
            trace->modules.items[trace->locations.items[stacks[i].location].module].is_script;
    for (size_t i = 0; i < trace->resources.list.count; i++) {
        const phi_resource *resource = &trace->resources.list.items[i];
        is_for_others[resource->stack] = is_for_others[resource->site] = true;
    }
    for (size_t i = trace->stacks.count; i-- > PHI_STACK_ROOTS;) {
        is_for_others[i] &= !has_other_callee[i];
        *(is_for_others[i] ? &is_for_others[stacks[i].parent]
                           : &has_other_callee[stacks[i].parent]) = true;
    }
    return is_for_others;
}

static void find_functions(shapes *all)
{
    const phi_trace *trace = all->trace;
    bool uses_all_clues = all->judge->uses_all_clues;
    phi_map numbers = {0};
    for (size_t i = 0; i < trace->locations.count; i++) {
        const phi_location *location = &trace->locations.items[i];
        uint64_t start = location->function_start ? location->function_start : location->offset;
        uint64_t *number = phi_map_put(&numbers, start ^ (uint64_t)location->module << 48);
        if (!*number) {
            size_t outer = PHI_MAX(location->symbol_count, 1) - 1;
            enum sound sound = location->symbol_count ? sound_of(location->symbols[outer].function)
                               : location->guess_kind && uses_all_clues ? OTHER_NAME
                                                                        : UNNAMED;
            *PHI_PUSH(&all->functions) = (function_shape){
                .sound = sound,
                .is_doubted = sound == OTHER_NAME && uses_all_clues && was_read(trace, location) &&
                              !location->is_library_code,
                .wraps = phi_wrapper_at(all->judge, location, outer)};
            *number = all->functions.count;
        }
        PHI_ASSERT(all->functions.items);
        all->function_of[i] = (uint32_t)(*number - 1);
    }
    phi_map_fini(&numbers);
}

static void measure_reach(shapes *all)
{
    const phi_trace *trace = all->trace;
    PHI_AUTO bool *is_for_others = find_other_stacks(trace);
    PHI_AUTO bool *is_used = phi_zalloc(trace->locations.count, sizeof *is_used);
    for (size_t i = PHI_STACK_ROOTS; i < trace->stacks.count; i++) {
        uint32_t location = trace->stacks.items[i].location;
        all->stack_functions[i] = is_for_others[i] ? 0 : all->function_of[location] + 1;
        is_used[location] |= !is_for_others[i];
    }
    for (size_t i = 0; i < trace->locations.count; i++) {
        const phi_location *location = &trace->locations.items[i];
        function_shape *function = &all->functions.items[all->function_of[i]];
        uint64_t reach =
            location->function_start ? location->offset - location->function_start : UINT64_MAX;
        function->reach_bytes = PHI_MAX(function->reach_bytes, is_used[i] ? reach : 0);
    }
}

/* Only as far as they can make a wrapper. */
static void count_callers(shapes *all)
{
    const phi_stack *stacks = all->trace->stacks.items;
    phi_map pairs = {0};
    for (size_t i = PHI_STACK_ROOTS; i < all->trace->stacks.count; i++) {
        uint32_t own = all->stack_functions[i];
        if (!own || stacks[i].parent < PHI_STACK_ROOTS)
            continue;
        function_shape *callee = &all->functions.items[own - 1];
        if (callee->wraps || callee->callers >= DOUBTED_CALLERS_MIN ||
            callee->reach_bytes > sizes[PHI_COUNT(sizes) - 1].reach_bytes)
            continue;
        uint32_t caller = all->function_of[stacks[stacks[i].parent].location] + 1;
        if (caller == callee->last_caller || caller == own)
            continue;
        uint64_t *seen = phi_map_put(&pairs, (uint64_t)own << 32 | caller);
        callee->callers += !*seen;
        callee->last_caller = caller;
        *seen = 1;
    }
    phi_map_fini(&pairs);
}

/* `below` has room for a number for each stack. */
static void find_callers_of_others(shapes *all, uint32_t *below)
{
    for (size_t i = 0; i < all->functions.count; i++)
        all->functions.items[i].calls_others = false;

    /* Callees have higher indices, so going down sees all of them before their caller. `below` is
     * the function under a stack that is no wrapper, counted from 1; or `several`. Recursion is
     * allowed. */
    const uint32_t several = UINT32_MAX;
    memset(below, 0, all->trace->stacks.count * sizeof *below);
    for (size_t i = all->trace->stacks.count; i-- > PHI_STACK_ROOTS;) {
        uint32_t own = all->stack_functions[i], passed = below[i];
        if (!own)
            continue;
        function_shape *function = &all->functions.items[own - 1];
        bool calls_others = (passed != 0) & (passed != own);
        function->calls_others |= calls_others;
        passed = function->wraps ? passed : calls_others ? several : own;
        uint32_t *above = &below[all->trace->stacks.items[i].parent];
        bool differs = (*above != 0) & (passed != 0) & (*above != passed);
        *above = differs ? several : *above | passed;
    }
}

static bool find_layer(shapes *all, uint32_t *below)
{
    find_callers_of_others(all, below);
    bool found = false;
    for (size_t i = 0; i < all->functions.count; i++) {
        function_shape *function = &all->functions.items[i];
        for (size_t j = 0; j < PHI_COUNT(sizes) && !function->wraps && !function->calls_others; j++)
            if (function->reach_bytes <= sizes[j].reach_bytes &&
                function->callers >= (function->is_doubted ? DOUBTED_CALLERS_MIN
                                                           : sizes[j].callers[function->sound]))
                function->wraps = found = true;
    }
    return found;
}

/* Stripping takes the names of cgo's C stubs, but not of the Go runtime that calls them. */
static void find_cgo_stubs(const phi_trace *trace, bool *wraps)
{
    const phi_location *locations = trace->locations.items;
    PHI_AUTO bool *calls_stubs = phi_zalloc(trace->locations.count, sizeof *calls_stubs);
    bool has_any = false;
    for (size_t i = 0; i < trace->locations.count; i++)
        has_any |= calls_stubs[i] =
            locations[i].symbol_count &&
            (strcmp(locations[i].symbols->function, "runtime.asmcgocall") == 0 ||
             strcmp(locations[i].symbols->function, "runtime.callCgoMmap") == 0);
    for (size_t i = PHI_STACK_ROOTS; has_any && i < trace->stacks.count; i++) {
        const phi_stack *stack = &trace->stacks.items[i];
        if (stack->parent < PHI_STACK_ROOTS || locations[stack->location].symbol_count)
            continue;
        uint32_t caller = trace->stacks.items[stack->parent].location;
        wraps[stack->location] |=
            calls_stubs[caller] && locations[caller].module == locations[stack->location].module;
    }
}

bool *phi_wrappers_by_shape(phi_wrapper_judge *judge)
{
    const phi_trace *trace = judge->trace;
    bool *wraps = phi_zalloc(trace->locations.count + 1, sizeof *wraps);
    if (!trace->locations.count)
        return wraps;
    shapes all = {trace, phi_zalloc(trace->locations.count, sizeof *all.function_of),
                  .judge = judge,
                  .stack_functions = phi_zalloc(trace->stacks.count, sizeof *all.stack_functions)};
    find_functions(&all);
    measure_reach(&all);
    count_callers(&all);
    PHI_AUTO uint32_t *below = phi_resize(NULL, trace->stacks.count, sizeof *below);
    for (int layer = 0; layer < LAYERS_MAX && find_layer(&all, below);)
        layer++;

    for (size_t i = 0; i < trace->locations.count; i++)
        wraps[i] = all.functions.items[all.function_of[i]].wraps;
    if (judge->uses_all_clues)
        find_cgo_stubs(trace, wraps);
    free(all.stack_functions);
    free(all.function_of);
    free(all.functions.items);
    return wraps;
}
