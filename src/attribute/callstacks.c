#include "attribute/callstacks.h"

#include "attribute/names.h"
#include "attribute/wrappers.h"
#include "util/pile.h"
#include "util/strings.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

enum { ALLOCATOR_CALLS_MAX = 4 };

enum verdict { UNJUDGED, OWNER, WRAPPER };

/* What is known of one location. */
typedef struct {
    phi_call_site *calls; /* NULL until it is needed */
    uint32_t count;
    uint32_t telling; /* those that are no plumbing */
} expansion;

typedef struct {
    uint32_t name; /* in `texts` */
    uint8_t party;
    bool is_runtime, is_installed;
} module_facts;

struct phi_callstacks {
    const phi_trace *trace;
    const phi_config *config;
    bool is_old, has_scripts;
    size_t modules_seen;
    const phi_module *module_table;    /* that call sites point into, which a refresh may move */
    PHI_VECTOR(module_facts) modules;  /* found at first need, and when there are more */
    PHI_VECTOR(uint8_t) stack_parties; /* counting from 1 */
    PHI_VECTOR(uint8_t) stack_scripts; /* 1 + whether a script is in it */
    PHI_VECTOR(expansion) expansions;  /* by location */
    PHI_VECTOR(const phi_call_site *) path;
    phi_pile pile;
    phi_strings texts;
    phi_map qualified; /* by the address of a function's name */
    phi_map names;
    phi_wrapper_judge judge;
    bool *shaped_like_wrapper; /* by location; found at first need */
    size_t shaped_count;
};

static const phi_call_site cut_call_site = {.function = "[cut]",
                                            .with_guess = "[cut]",
                                            .qualified = "[cut]",
                                            .file = "",
                                            .guess = "",
                                            .guessed_file = "",
                                            .evidence = "",
                                            .party = PHI_PARTY_LIBRARY,
                                            .module = &(const phi_module){"", "", .build_id = ""},
                                            .location = UINT32_MAX,
                                            .cut = true,
                                            .verdict = OWNER};

phi_callstacks *phi_callstacks_open(const phi_trace *trace, const phi_config *config)
{
    phi_callstacks *callstacks = phi_zalloc(1, sizeof *callstacks);
    *callstacks = (phi_callstacks){
        .trace = trace, .config = config, .judge = {trace, .uses_all_clues = true}};
    return callstacks;
}

phi_callstacks *phi_callstacks_open_old(const phi_trace *trace, const phi_config *config)
{
    phi_callstacks *callstacks = phi_callstacks_open(trace, config);
    callstacks->is_old = true;
    callstacks->judge.uses_all_clues = false;
    return callstacks;
}

static bool guess_matches(const phi_call_site *call, const char *pattern)
{
    PHI_AUTO char *members = phi_format("%s::", call->guess);
    return (call->guess_kind && phi_text_matches(pattern, call->guess)) ||
           (call->guess_kind == PHI_GUESS_CLASS && phi_text_matches(pattern, members));
}

bool phi_call_site_matches(const phi_call_site *call, const char *pattern)
{
    if (phi_text_matches(pattern, call->qualified) ||
        (call->matches_guess && guess_matches(call, pattern)))
        return true;
    if (strchr(pattern, '(') && phi_text_matches(pattern, call->function))
        return true;
    if (!strchr(call->qualified, '<'))
        return false;
    PHI_AUTO char *plain = phi_name_without_templates(call->qualified, "");
    return phi_text_matches(pattern, plain);
}

static const module_facts *facts_of(phi_callstacks *callstacks, uint32_t index)
{
    const phi_trace *trace = callstacks->trace;
    if (index < callstacks->modules.count)
        return &callstacks->modules.items[index];
    PHI_AUTO uint8_t *parties = phi_module_parties(trace, callstacks->config);
    for (size_t i = 0; i < trace->modules.count; i++) {
        const phi_module *module = &trace->modules.items[i];
        *PHI_AT(&callstacks->modules, i) =
            (module_facts){phi_strings_intern(&callstacks->texts, module->name), parties[i],
                           phi_module_is_runtime(module), phi_module_is_installed(module)};
    }
    return &callstacks->modules.items[index];
}

static const char *qualify(phi_callstacks *callstacks, const char *function)
{
    uint64_t *known = phi_map_put(&callstacks->qualified, (uintptr_t)function);
    if (!*known) {
        PHI_AUTO char *qualified = phi_name_qualified(function);
        *known = (uintptr_t)PHI_PILE_JOIN(&callstacks->pile, qualified);
    }
    return (const char *)(uintptr_t)*known;
}

/* A stripped game has a hundred thousand of these, and printf would take longer than all else. */
static const char *name_by_address(phi_callstacks *callstacks, const char *module, uint64_t address)
{
    char digits[17] = "", *first = digits + 16;
    do
        *--first = "0123456789abcdef"[address % 16];
    while (address /= 16);
    return PHI_PILE_JOIN(&callstacks->pile, *module ? module : "[generated]", "+0x", first);
}

static void name_call_site(phi_callstacks *callstacks, phi_call_site *call,
                           const phi_location *location)
{
    uint64_t start = location->function_start ? location->function_start : location->offset;
    call->script = call->module->is_script && *call->file;
    bool has_text = call->module->is_script || call->named;
    if (has_text)
        call->qualified =
            call->module->is_script ? call->function : qualify(callstacks, call->function);
    else
        call->function = call->qualified = name_by_address(callstacks, call->module->name, start);

    /* A small address makes a key by itself. The top bit tells it from the number of a text. */
    uint64_t unit = call->script ? phi_strings_intern(&callstacks->texts, call->file)
                                 : facts_of(callstacks, location->module)->name;
    uint64_t function = !has_text && start <= INT32_MAX
                            ? start | 1u << 31
                            : phi_strings_intern(&callstacks->texts, call->function);
    call->name = (uint32_t)phi_map_number(&callstacks->names, unit << 32 | function);
}

static void describe_call_site(phi_callstacks *callstacks, phi_call_site *call,
                               const phi_location *location)
{
    const phi_config *config = callstacks->config;
    bool has_guess = !location->symbol_count && location->guess_kind && !callstacks->is_old;
    call->guess = has_guess ? location->guess : "";
    call->evidence = has_guess ? location->evidence : "";
    call->guess_kind = has_guess ? location->guess_kind : PHI_GUESS_NONE;
    call->with_guess =
        has_guess ? PHI_PILE_JOIN(&callstacks->pile, call->function, " [guess: ", call->guess, "]")
                  : call->function;
    call->guessed_file =
        location->guess_kind == PHI_GUESS_FILE && !callstacks->is_old ? location->guess : "";
    call->matches_guess = (has_guess || *call->guessed_file) && config->guesses != PHI_GUESSES_NO;

    const module_facts *module = facts_of(callstacks, location->module);
    call->party = module->party;
    call->installed = module->is_installed;
    call->plumbing = module->is_runtime || phi_text_starts(call->qualified, "std::") ||
                     strcmp(call->qualified, "_start") == 0;
    call->is_new =
        call->named && phi_text_starts(phi_name_last_part(call->qualified), "operator new");
    call->is_cgo_stub = call->named && (strstr(call->qualified, "._Cfunc_") ||
                                        strstr(call->qualified, "._C2func_"));
    for (size_t i = 0; i < config->skips.count; i++)
        call->skipped |= phi_call_site_matches(call, config->skips.items[i]);
}

static expansion *expand_slow(phi_callstacks *callstacks, uint32_t index)
{
    expansion *known = PHI_AT(&callstacks->expansions, index);
    const phi_location *location = &callstacks->trace->locations.items[index];
    known->count = PHI_MAX(location->symbol_count, 1);
    known->calls = phi_pile_alloc(&callstacks->pile, known->count * sizeof *known->calls);
    for (uint32_t i = 0; i < known->count; i++) {
        phi_symbol symbol = location->symbol_count ? location->symbols[i] : (phi_symbol){"", "", 0};
        known->calls[i] = (phi_call_site){.function = symbol.function,
                                          .file = symbol.file,
                                          .line = symbol.line,
                                          .module = &callstacks->module_table[location->module],
                                          .offset = location->offset,
                                          .location = index,
                                          .named = *symbol.function != '\0',
                                          .inlined = i + 1 < known->count};
        name_call_site(callstacks, &known->calls[i], location);
        describe_call_site(callstacks, &known->calls[i], location);
        known->telling += !known->calls[i].plumbing;
    }
    return known;
}

PHI_INLINE const expansion *expand(phi_callstacks *callstacks, uint32_t index)
{
    bool is_known =
        index < callstacks->expansions.count && callstacks->expansions.items[index].calls;
    return PHI_LIKELY(is_known) ? &callstacks->expansions.items[index]
                                : expand_slow(callstacks, index);
}

/* Catches up with phi_trace_refresh. */
static void follow_modules(phi_callstacks *callstacks)
{
    const phi_trace *trace = callstacks->trace;
    for (; callstacks->modules_seen < trace->modules.count; callstacks->modules_seen++)
        callstacks->has_scripts |= trace->modules.items[callstacks->modules_seen].is_script;
    if (callstacks->module_table == trace->modules.items)
        return;
    callstacks->module_table = trace->modules.items;
    for (size_t i = 0; i < callstacks->expansions.count; i++)
        for (uint32_t j = 0; j < callstacks->expansions.items[i].count; j++)
            callstacks->expansions.items[i].calls[j].module =
                &trace->modules.items[trace->locations.items[i].module];
}

const phi_call_site *phi_callstacks_at(phi_callstacks *callstacks, uint32_t location, size_t *count)
{
    follow_modules(callstacks);
    const expansion *known = expand(callstacks, location);
    *count = known->count;
    return known->calls;
}

PHI_NOINLINE static bool judge(phi_callstacks *callstacks, const phi_call_site *call)
{
    if (call->module->is_script)
        return call->skipped || !call->script;
    if (!callstacks->shaped_like_wrapper) {
        callstacks->shaped_like_wrapper = phi_wrappers_by_shape(&callstacks->judge);
        callstacks->shaped_count = callstacks->trace->locations.count;
    }
    const phi_call_site *first = callstacks->expansions.items[call->location].calls;
    return call->skipped ||
           (call->location < callstacks->shaped_count &&
            callstacks->shaped_like_wrapper[call->location]) ||
           phi_wrapper_at(&callstacks->judge, &callstacks->trace->locations.items[call->location],
                          (size_t)(call - first));
}

bool phi_call_site_wraps(phi_callstacks *callstacks, const phi_call_site *call)
{
    if (PHI_UNLIKELY(call->verdict == UNJUDGED))
        ((phi_call_site *)call)->verdict = judge(callstacks, call) ? WRAPPER : OWNER;
    return call->verdict == WRAPPER;
}

/* Where all of a path is runtime code, the first function with a name says most. */
static size_t first_named(const phi_call_site *const *path, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (path[i]->named && !path[i]->skipped)
            return i;
    return 0;
}

static bool has_script(phi_callstacks *callstacks, uint32_t stack)
{
    const phi_trace *trace = callstacks->trace;
    (void)PHI_AT(&callstacks->stack_scripts, stack);
    uint8_t *known = callstacks->stack_scripts.items;
    uint32_t end = stack;
    for (; end >= PHI_STACK_ROOTS && !known[end]; end = trace->stacks.items[end].parent)
        if (trace->modules.items[trace->locations.items[trace->stacks.items[end].location].module]
                .is_script)
            break;
    uint8_t answer = end < PHI_STACK_ROOTS ? 1 : known[end] ? known[end] : 2;
    for (; stack != end; stack = trace->stacks.items[stack].parent)
        known[stack] = answer;
    return answer == 2;
}

/* The game's own allocator may look like any code. It shows by who calls it: operator new, or a
 * library that was given it as a callback. Returns how many calls belong to it, or `first`. */
static size_t end_of_own_allocator(const phi_call_site *const *path, size_t first, size_t count)
{
    if (first < count && path[first]->script)
        return first;
    for (size_t i = first + 1; i < PHI_MIN(count, first + ALLOCATOR_CALLS_MAX + 1); i++) {
        if (path[i]->is_new)
            return i;
        if (path[i]->party != path[first]->party) {
            bool is_callback = path[first]->party == PHI_PARTY_GAME && !path[i]->plumbing;
            return is_callback && phi_name_mentions_allocating(path[i - 1]->qualified) ? i : first;
        }
    }
    return first;
}

const phi_resource *phi_callstacks_resource(const phi_callstacks *callstacks, uint32_t stack)
{
    return phi_resource_of(&callstacks->trace->resources, stack);
}

static size_t skip_wrappers(phi_callstacks *callstacks, size_t at, bool is_of_gpu)
{
    while (at < callstacks->path.count &&
           (phi_call_site_wraps(callstacks, callstacks->path.items[at]) ||
            (is_of_gpu && phi_wrapper_of_gpu(callstacks->path.items[at]->qualified))))
        at++;
    return at;
}

/* Adds to the path until it has `depth` calls from `first` on that are no plumbing. */
static void extend(phi_callstacks *callstacks, uint32_t *stack, size_t first, size_t depth)
{
    const phi_stack *stacks = callstacks->trace->stacks.items;
    if (*stack < PHI_STACK_ROOTS)
        return;
    size_t telling = 0;
    for (size_t i = first; i < callstacks->path.count && telling < depth; i++)
        telling += !callstacks->path.items[i]->plumbing;
    uint32_t at = *stack;
    size_t count = callstacks->path.count;
    for (; at >= PHI_STACK_ROOTS && telling < depth; at = stacks[at].parent) {
        expansion known = *expand(callstacks, stacks[at].location);
        telling += known.telling;
        PHI_RESERVE(&callstacks->path, count + known.count);
        for (uint32_t i = 0; i < known.count; i++)
            callstacks->path.items[count++] = &known.calls[i];
    }
    callstacks->path.count = count;
    *stack = at;
}

phi_callstack phi_callstack_top(phi_callstacks *callstacks, uint32_t stack, size_t depth)
{
    size_t wrappers = 0, before, wanted = PHI_MAX(depth, ALLOCATOR_CALLS_MAX + 1);
    follow_modules(callstacks);
    callstacks->path.count = 0;
    bool is_of_gpu = phi_callstacks_resource(callstacks, stack);

    /* All that a script calls only allocates for it. */
    if (callstacks->has_scripts && has_script(callstacks, stack)) {
        extend(callstacks, &stack, 0, SIZE_MAX);
        while (!callstacks->path.items[wrappers]->module->is_script)
            wrappers++;
    }
    do {
        before = wrappers;
        extend(callstacks, &stack, wrappers, wanted);
        wrappers = skip_wrappers(callstacks, wrappers, is_of_gpu);
        if (wrappers == before && !callstacks->is_old)
            wrappers =
                end_of_own_allocator(callstacks->path.items, wrappers, callstacks->path.count);
    } while (wrappers != before);
    if (wrappers == callstacks->path.count)
        wrappers = first_named(callstacks->path.items, wrappers);
    if (stack == PHI_STACK_CUT)
        *PHI_PUSH(&callstacks->path) = &cut_call_site;
    return (phi_callstack){callstacks->path.items, callstacks->path.count, wrappers};
}

phi_callstack phi_callstack_of(phi_callstacks *callstacks, uint32_t stack)
{
    return phi_callstack_top(callstacks, stack, SIZE_MAX);
}

size_t phi_callstack_game_call(phi_callstack path)
{
    size_t at = path.wrappers;
    while (at < path.count && (path.calls[at]->party != PHI_PARTY_GAME ||
                               (at > path.wrappers && path.calls[at]->plumbing)))
        at++;
    return at;
}

static enum phi_party find_party(phi_callstacks *callstacks, uint32_t stack)
{
    phi_callstack path = phi_callstack_top(callstacks, stack, 1);
    if (!path.count)
        return PHI_PARTY_GAME;
    enum phi_party owner = path.calls[path.wrappers]->party;
    if (owner == PHI_PARTY_LIBRARY)
        path = phi_callstack_of(callstacks, stack);
    for (size_t i = 0, end = phi_callstack_game_call(path); i < end; i++)
        if (path.calls[i]->party == PHI_PARTY_DRIVER)
            return PHI_PARTY_DRIVER;
    return owner;
}

enum phi_party phi_party_of(phi_callstacks *callstacks, uint32_t stack)
{
    uint8_t *known = PHI_AT(&callstacks->stack_parties, stack);
    if (PHI_UNLIKELY(!*known))
        *known = (uint8_t)(find_party(callstacks, stack) + 1);
    return *known - 1;
}

phi_parties phi_parties_of(phi_callstacks *callstacks)
{
    (void)PHI_AT(&callstacks->stack_parties, callstacks->trace->stacks.count);
    return (phi_parties){callstacks, callstacks->stack_parties.items};
}

void phi_callstacks_close(phi_callstacks *callstacks)
{
    if (!callstacks)
        return;
    phi_pile_fini(&callstacks->pile);
    phi_wrapper_judge_fini(&callstacks->judge);
    phi_map_fini(&callstacks->qualified);
    free(callstacks->expansions.items);
    free(callstacks->path.items);
    free(callstacks->modules.items);
    free(callstacks->stack_parties.items);
    free(callstacks->stack_scripts.items);
    free(callstacks->shaped_like_wrapper);
    phi_strings_fini(&callstacks->texts);
    phi_map_fini(&callstacks->names);
    free(callstacks);
}
