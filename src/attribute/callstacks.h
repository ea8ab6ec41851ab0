/* Gives a stack as people see it: inlined calls expanded, every entry named, wrappers told apart.
 *
 *     phi_callstack path = phi_callstack_of(callstacks, block->stack);
 *     for (size_t i = path.wrappers; i < path.count; i++)
 *         puts(path.calls[i]->function);
 */
#ifndef PHI_ATTRIBUTE_CALLSTACKS_H
#define PHI_ATTRIBUTE_CALLSTACKS_H

#include "attribute/modules.h"

/* What stands for the stack of a block that has none. */
#define PHI_NO_STACK "[no stack]"

typedef struct {
    const char *function;   /* never "": `module+0xFUNCTION_START` if it has no name */
    const char *with_guess; /* `function`, and then " [guess: core/image.cpp]" if there is one */
    const char *qualified;  /* the same without return type and parameters */
    const char *file;       /* "" if unknown */
    const char *guess, *evidence; /* "" unless it has no name and something was inferred */
    enum phi_guess_kind guess_kind;
    const char *guessed_file; /* may be known of a function that has a name, too; else "" */
    enum phi_party party;     /* of its module */
    const phi_module *module; /* lasts until phi_trace_refresh */
    uint64_t offset;
    uint32_t line;
    uint32_t location; /* index into the trace's locations; UINT32_MAX if `cut` */
    uint32_t name; /* dense, and equal for call sites with the same `function` and module name */
    bool named;
    bool script;  /* a line of a script */
    bool inlined; /* into the next call site of the path */
    bool cut;     /* no code: stands last, as "[cut]", for the callers that were not recorded */
    bool matches_guess; /* the config lets patterns match its guesses */
    bool skipped;       /* matches one of the user's patterns */
    bool is_new;        /* operator new */
    bool plumbing;      /* runtime code, which tells people little */
    bool installed;     /* in a library of the system, as phi_module_is_installed says */
    bool is_cgo_stub;
    uint8_t verdict; /* private: use phi_call_site_wraps */
} phi_call_site;

typedef struct {
    const phi_call_site *const *calls; /* innermost first; the list lasts until the next call */
    size_t count;                      /* 0 only for PHI_STACK_EMPTY */
    size_t wrappers; /* how many of the first only pass an allocation on; never all of them */
} phi_callstack;

/* Equal for call sites that one edit would change: those on one line of one function, or without
 * lines, one call. Never 0. */
static inline uint64_t phi_call_site_key(const phi_call_site *call)
{
    return call->line ? (call->name + 1ull) << 32 | call->line : call->location + 1ull;
}

typedef struct phi_callstacks phi_callstacks;

/* The config must outlive the result, and call sites last until it is closed. Rename locations
 * before opening it. */
phi_callstacks *phi_callstacks_open(const phi_trace *trace, const phi_config *config);

/* As the first release saw them: with no guesses, and fewer wrappers. See old_groups.h. */
phi_callstacks *phi_callstacks_open_old(const phi_trace *trace, const phi_config *config);

phi_callstack phi_callstack_of(phi_callstacks *callstacks, uint32_t stack);

/* Faster: the path may end after `depth` call sites that are neither wrappers nor plumbing. */
phi_callstack phi_callstack_top(phi_callstacks *callstacks, uint32_t stack, size_t depth);

/* Whose a block is: the driver's if there is any of its code beneath the game's call, and else that
 * of the code which wanted it. */
enum phi_party phi_party_of(phi_callstacks *callstacks, uint32_t stack);

/* The same for a loop over many calls. It lasts until phi_trace_refresh. */
typedef struct {
    phi_callstacks *source;
    const uint8_t *known; /* by stack, counting from 1 */
} phi_parties;

phi_parties phi_parties_of(phi_callstacks *callstacks);

static inline enum phi_party phi_party_at(phi_parties parties, uint32_t stack)
{
    return PHI_LIKELY(parties.known[stack]) ? (enum phi_party)(parties.known[stack] - 1)
                                            : phi_party_of(parties.source, stack);
}

/* The position of the innermost call in the game's code that is no wrapper; `count` if there is
 * none. */
size_t phi_callstack_game_call(phi_callstack path);

/* What a block of the heap `gpu` is; NULL for a stack of any other heap. */
const phi_resource *phi_callstacks_resource(const phi_callstacks *callstacks, uint32_t stack);

/* The call sites of one location, innermost first; there is at least one. */
const phi_call_site *phi_callstacks_at(phi_callstacks *callstacks, uint32_t location,
                                       size_t *count);

/* Whether it would count as a wrapper, if only wrappers lay beneath it. */
bool phi_call_site_wraps(phi_callstacks *callstacks, const phi_call_site *call);

/* Whether a pattern matches the qualified name, with or without templates and parameters; or the
 * guess. `Class::*` matches a guessed class. */
bool phi_call_site_matches(const phi_call_site *call, const char *pattern);

void phi_callstacks_close(phi_callstacks *callstacks);

#endif
