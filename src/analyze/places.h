/* Gives a stack as people see it: inlined calls expanded, every entry named, wrappers told apart.
 *
 *     phi_path path = phi_places_path(places, block->stack);
 *     for (size_t i = path.wrappers; i < path.count; i++)
 *         puts(path.places[i]->function);
 */
#ifndef PHI_ANALYZE_PLACES_H
#define PHI_ANALYZE_PLACES_H

#include "trace/trace.h"

/* What stands for the stack of a block that has none. */
#define PHI_NO_STACK "[no stack]"

typedef struct {
    const char *function;     /* never "": `module+0xFUNCTION_START` if it has no name */
    const char *qualified;    /* the same without return type and parameters */
    const char *file;         /* "" if unknown */
    const phi_module *module; /* lasts until phi_trace_refresh */
    uint64_t offset;
    uint32_t line;
    uint32_t location; /* index into the trace's locations; UINT32_MAX if `cut` */
    uint32_t name;     /* dense, and equal for places with the same `function` and module name */
    bool named;
    bool inlined;   /* into the next place of the path */
    bool cut;       /* no code: stands last, as "[cut]", for the callers that were not recorded */
    bool skipped;   /* matches one of the user's patterns */
    bool plumbing;  /* runtime code, which tells people little */
    bool installed; /* in a library of the system, as phi_module_is_installed says */
} phi_place;

typedef struct {
    const phi_place *const *places; /* innermost first; the list lasts until the next call */
    size_t count;                   /* 0 only for PHI_STACK_EMPTY */
    size_t wrappers; /* how many of the first only pass an allocation on; never all of them */
} phi_path;

/* Equal for places that one edit would change: those on one line of one function, or without
 * lines, one call. Never 0. */
static inline uint64_t phi_place_key(const phi_place *place)
{
    return place->line ? (place->name + 1ull) << 32 | place->line : place->location + 1ull;
}

typedef struct phi_places phi_places;

/* `skips` are patterns for more wrappers, and must outlive the result. Places last until it is
 * closed. Rename locations before opening it. */
phi_places *phi_places_open(const phi_trace *trace, char *const *skips, size_t skip_count);

phi_path phi_places_path(phi_places *places, uint32_t stack);

/* Faster: the path may end after `depth` places that are neither wrappers nor plumbing. */
phi_path phi_places_head(phi_places *places, uint32_t stack, size_t depth);

/* The places of one location, innermost first; there is at least one. */
const phi_place *phi_places_at(phi_places *places, uint32_t location, size_t *count);

/* Whether a pattern matches the qualified name, with or without templates and parameters. */
bool phi_place_matches(const phi_place *place, const char *pattern);

void phi_places_close(phi_places *places);

#endif
