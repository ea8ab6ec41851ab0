#include "infer/library_code.h"

#include "base/file_names.h"
#include "util/text.h"

#include <string.h>

enum {
    WRAPPER_BYTES_MAX = 512,
    WRAPPER_OTHER_CALLS_MAX = 4, /* to lock, count, clear or report failure */
    WRAPPER_CALLERS_MIN = 3,
    CONTAINER_BYTES_MAX = 4096,
    GROW_BYTES_MAX = 1000,
    INSERT_BYTES_MAX = 640,
    STRING_BYTES_MAX = 256,
    RUST_GROW_BYTES_MAX = 400,
    OVERFLOW_BYTES_MAX = 128,
    THROW_BYTES_MAX = 24,
    LAYERS_MAX = 5,
};

typedef struct {
    uint8_t size_arguments; /* of a function that allocates as asked: a bit for each */
    bool regrows;           /* it allocates or reallocates, as Rust's finish_grow does */
    bool reallocates;
    bool is_new; /* found in the last round */
} allocator;

typedef struct {
    phi_program *program;
    allocator *allocators;  /* by function */
    bool *reports_overflow; /* likewise: it fails for a container of libc++ or for Rust's HashMap */
} search;

static allocator imported_allocator(const char *name)
{
    static const struct {
        const char *name;
        uint8_t size_arguments;
    } known[] = {{"malloc", 1},         {"calloc", 3},        {"realloc", 2},
                 {"reallocarray", 6},   {"aligned_alloc", 2}, {"memalign", 2},
                 {"posix_memalign", 4}, {"strdup", 1},        {"strndup", 3}};
    if (*name == '_')
        return (allocator){.size_arguments =
                               phi_text_starts(name, "_Znwm") || phi_text_starts(name, "_Znam")};
    name += phi_text_starts(name, "SDL_") ? 4 : phi_text_starts(name, "g_") ? 2 : 0;
    for (size_t i = 0; i < PHI_COUNT(known); i++)
        if (*name == *known[i].name && strcmp(name, known[i].name) == 0)
            return (allocator){known[i].size_arguments, .reallocates = *name == 'r'};
    return (allocator){0};
}

static allocator allocator_called(const search *all, const phi_reference *call)
{
    if (call->kind == PHI_REFERS_TO_FUNCTION)
        return all->allocators[call->target];
    return call->kind == PHI_REFERS_TO_IMPORT
               ? imported_allocator(phi_program_import(all->program, call))
               : (allocator){0};
}

typedef struct {
    const search *all;
    const phi_function *function;
    allocator found;
    bool allocates, returns_block, keeps_block;
} wrapping;

static void note_call(void *context, uint64_t address, const phi_flow_value *arguments)
{
    wrapping *state = context;
    const phi_reference *call = phi_function_reference_at(state->function, address);
    allocator callee = call ? allocator_called(state->all, call) : (allocator){0};
    if (!callee.size_arguments)
        return;
    for (size_t i = 0; i < PHI_FLOW_ARGUMENTS; i++)
        if (callee.size_arguments >> i & 1)
            state->found.size_arguments |= arguments[i].arguments;
    state->returns_block |= call->is_jump;
    state->found.reallocates |= callee.reallocates;
    state->allocates |= !callee.reallocates;
}

static bool is_block(const wrapping *state, phi_flow_value value)
{
    const phi_reference *call = value.origin == PHI_FROM_CALL
                                    ? phi_function_reference_at(state->function, value.number)
                                    : NULL;
    return call && allocator_called(state->all, call).size_arguments;
}

static void note_return(void *context, phi_flow_value value)
{
    wrapping *state = context;
    state->returns_block |= is_block(state, value);
}

/* A function that stores the block for itself may still leave it in the return register. */
static void note_store(void *context, phi_flow_value address, phi_flow_value value)
{
    wrapping *state = context;
    state->keeps_block |= is_block(state, value) && (address.origin == PHI_FROM_ARGUMENT ||
                                                     address.origin == PHI_FROM_CONSTANT);
}

/* A wrapper is short, takes the size from its caller, and returns the block. */
static allocator as_wrapper(const search *all, const phi_function *function, bool is_first_round)
{
    size_t other_calls = 0;
    bool has_news = false;
    PHI_EACH_REFERENCE (call, function) {
        allocator callee = allocator_called(all, call);
        other_calls += call->kind != PHI_REFERS_TO_DATA && !callee.size_arguments;
        has_news |= callee.size_arguments && (is_first_round || callee.is_new);
    }
    if (!has_news || other_calls > WRAPPER_OTHER_CALLS_MAX)
        return (allocator){0};
    wrapping state = {.all = all, .function = function};
    phi_program_follow(all->program, function, WRAPPER_BYTES_MAX,
                       (phi_flow_visitor){.context = &state,
                                          .on_call = note_call,
                                          .on_return = note_return,
                                          .on_store = note_store});
    state.found.regrows =
        all->program->has_rust && state.allocates && state.found.reallocates && other_calls <= 1;
    return (state.returns_block && !state.keeps_block) || state.found.regrows ? state.found
                                                                              : (allocator){0};
}

/* Others call a callback or an exported operator new, so their callers cannot be counted. What a
 * wrapper passes the size to is one as well. */
static void mark_wrappers(search *all)
{
    phi_function *functions = all->program->functions.items;
    PHI_EACH_FUNCTION (function, all->program) {
        const allocator *found = &all->allocators[function - functions];
        function->is_library_code |=
            found->size_arguments &&
            (found->regrows || function->is_callback || function->callers >= WRAPPER_CALLERS_MIN);
    }
    for (int layer = 0; layer < LAYERS_MAX; layer++)
        PHI_EACH_FUNCTION (function, all->program)
            if (function->is_library_code)
                PHI_EACH_REFERENCE (call, function)
                    if (call->kind == PHI_REFERS_TO_FUNCTION &&
                        all->allocators[call->target].size_arguments)
                        functions[call->target].is_library_code = true;
}

static void find_wrappers(search *all)
{
    phi_program *program = all->program;
    PHI_AUTO allocator *next = phi_zalloc(program->functions.count + 1, sizeof *next);
    for (int layer = 0; layer < LAYERS_MAX; layer++) {
        for (size_t i = 0; i < program->functions.count; i++) {
            const phi_function *function = &program->functions.items[i];
            next[i].is_new = false;
            if (next[i].size_arguments || function->size > WRAPPER_BYTES_MAX)
                continue;
            next[i] = as_wrapper(all, function, layer == 0);
            next[i].is_new = next[i].size_arguments;
        }
        memcpy(all->allocators, next, program->functions.count * sizeof *next);
    }
    mark_wrappers(all);
}

/* What libstdc++ tells std::length_error, in the functions that are too long to be inlined. */
static bool is_growth_message(const char *text)
{
    static const char *const messages[] = {
        "vector::_M_realloc_insert", "vector::_M_realloc_append",      "vector::_M_default_append",
        "vector::_M_fill_insert",    "vector::_M_range_insert",        "vector<bool>::_M_",
        "deque::_M_new_elements_at", "cannot create std::deque larger"};
    for (size_t i = 0; i < PHI_COUNT(messages); i++)
        if (phi_text_starts(text, messages[i]))
            return true;
    return false;
}

static bool is_container_header(const char *path)
{
    static const char *const words[] = {"vector", "array", "list",  "map",   "set",    "hash",
                                        "string", "alloc", "queue", "deque", "cowdata"};
    for (size_t i = 0; i < PHI_COUNT(words); i++)
        if (strcasestr(phi_file_name(path), words[i]))
            return true;
    return false;
}

/* What a function does, as far as it tells a container from its user. */
typedef struct {
    size_t allocations, regrowths;
    size_t growth_messages, insertions; /* into a vector or deque; into a map or set */
    size_t overflows;                   /* calls that report one */
    size_t other_data, own_calls; /* the latter: to functions of this file, but for allocators */
    bool makes_string, recurses, rethrows, deletes;
} conduct;

static conduct conduct_of(const search *all, const phi_function *function)
{
    static const char string_create[] =
        "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE9_M_create";
    conduct seen = {0};
    PHI_EACH_REFERENCE (reference, function) {
        if (reference->kind == PHI_REFERS_TO_DATA && reference->target) {
            const char *text = phi_elf_image_text(&all->program->image, reference->target);
            bool is_growth = is_growth_message(text);
            seen.growth_messages += is_growth;
            seen.other_data += !is_growth && !phi_text_starts(text, "basic_string");
            seen.makes_string |= strcmp(text, "basic_string::_M_create") == 0;
        }
        const char *import = phi_program_import(all->program, reference);
        allocator callee = allocator_called(all, reference);
        seen.allocations += callee.size_arguments != 0;
        seen.makes_string |= phi_text_starts(import, string_create);
        seen.deletes |= phi_text_starts(import, "_ZdlPv");
        seen.rethrows |= strcmp(import, "__cxa_rethrow") == 0;
        if (reference->kind == PHI_REFERS_TO_FUNCTION && all->reports_overflow[reference->target]) {
            seen.overflows++;
        } else if (reference->kind == PHI_REFERS_TO_FUNCTION && !callee.size_arguments) {
            seen.own_calls++;
            seen.recurses |= &all->program->functions.items[reference->target] == function;
        }
        seen.regrowths += callee.regrows;
        seen.insertions +=
            phi_text_starts(import, "_ZSt29_Rb_tree_insert_and_rebalance") ||
            phi_text_starts(import, "_ZNKSt8__detail20_Prime_rehash_policy14_M_need");
    }
    return seen;
}

/* The game's own code has the same marks where a container is inlined, but then it is longer, or
 * refers to data of its own. */
static bool is_container(const search *all, const phi_function *function)
{
    const phi_program *program = all->program;
    conduct seen = conduct_of(all, function);
    if (seen.regrowths)
        return function->size <= RUST_GROW_BYTES_MAX;
    if (seen.makes_string && function->size <= STRING_BYTES_MAX)
        return !seen.other_data && !seen.own_calls;
    if (seen.overflows && program->has_rust)
        return seen.allocations && !seen.other_data;
    if (!seen.allocations)
        return seen.recurses && seen.deletes; /* it clears a map or a set */
    if (function->is_displaced && is_container_header(phi_program_name(program, function->header)))
        return true;
    if (seen.recurses && seen.rethrows) /* it copies a map or a set */
        return !seen.other_data;
    if (seen.other_data || seen.growth_messages + seen.insertions + seen.overflows != 1)
        return false;
    return seen.insertions ? function->size <= INSERT_BYTES_MAX
                           : function->size <= GROW_BYTES_MAX || function->is_displaced;
}

/* Rust's grow_amortized only passes finish_grow's result on. Its callers handle the failure. */
static void find_regrowers(search *all)
{
    PHI_EACH_FUNCTION (function, all->program) {
        conduct seen = conduct_of(all, function);
        if (seen.regrowths && !seen.own_calls && function->size <= RUST_GROW_BYTES_MAX)
            all->allocators[function - all->program->functions.items].regrows = true;
    }
}

/* libc++ throws from a function of its own, with the container's name. hashbrown panics from one.
 */
static bool reports_overflow(const phi_program *program, const phi_function *function)
{
    if (function->size > OVERFLOW_BYTES_MAX)
        return false;
    if (strstr(phi_program_name(program, function->header), "/hashbrown-"))
        return true;
    const phi_reference *first = function->references;
    return function->references_end - first == 2 && first->kind == PHI_REFERS_TO_DATA &&
           first[1].kind == PHI_REFERS_TO_FUNCTION && !first[1].is_jump &&
           function->size <= THROW_BYTES_MAX &&
           strcmp(phi_elf_image_text(&program->image, first->target), "vector") == 0;
}

void phi_infer_library_code(phi_program *program)
{
    search all = {program, phi_zalloc(program->functions.count + 1, sizeof *all.allocators),
                  phi_zalloc(program->functions.count + 1, sizeof *all.reports_overflow)};
    for (size_t i = 0; i < program->functions.count; i++)
        all.reports_overflow[i] = reports_overflow(program, &program->functions.items[i]);
    find_wrappers(&all);
    if (program->has_rust)
        find_regrowers(&all);
    PHI_EACH_FUNCTION (function, program)
        if (function->size <= CONTAINER_BYTES_MAX && !function->clues[PHI_GUESS_FILE].name &&
            !function->clues[PHI_GUESS_CLASS].name && !function->clues[PHI_GUESS_FUNCTION].name)
            function->is_library_code |= is_container(&all, function);
    free(all.allocators);
    free(all.reports_overflow);
}
