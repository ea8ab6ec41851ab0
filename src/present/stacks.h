/* Stacks and sites, as JSON and as tables. */
#ifndef PHI_PRESENT_STACKS_H
#define PHI_PRESENT_STACKS_H

#include "attribute/systems.h"
#include "present/terminal.h"
#include "query/stats.h"
#include "util/json.h"

/* The whole stack, innermost first, with its wrappers marked. */
void phi_json_stack(phi_json *json, const char *key, phi_callstacks *callstacks, uint32_t stack);

/* Writes `party` and `stack` into an open object; for code that is not the game's, `game_call`; and
 * for the heap `gpu`, the resource. */
void phi_json_owner(phi_json *json, phi_callstacks *callstacks, uint32_t stack);

/* A list of sites and how to show it. */
typedef struct {
    phi_callstacks *callstacks;
    const phi_sites *sites;
    size_t top;
    size_t depth;           /* tables only */
    enum phi_order order;   /* tables only */
    bool counts_calls;      /* the count is of allocations, not of live blocks */
    uint32_t per_frames;    /* if not 0, also give the count divided by this */
    uint64_t grown_ns;      /* if not 0, the bytes grew over this time and `per_frames` */
    const phi_stats *stats; /* if set, JSON names each site's category under the key `owner` */
    const char *owner;
    const phi_systems *systems; /* or else, if this is set, its system */
    const phi_sites *lost;      /* if set, JSON gives each site's part of these */
    uint64_t sample_bytes;      /* of their heap; 0 if it is exact */
} phi_site_list;

/* Of all its sites together. */
static inline uint64_t phi_site_list_error(const phi_site_list *list)
{
    return phi_error_bytes(list->sample_bytes, phi_sites_variance(list->sites));
}

static inline uint64_t phi_bytes_per_hour(uint64_t bytes, uint64_t ns)
{
    return ns ? (uint64_t)PHI_MIN((__uint128_t)bytes * 3600000000000 / ns, UINT64_MAX) : 0;
}

/* Bytes a frame; under 10 of them, with a fraction. */
static inline phi_shown phi_show_bytes_each(uint64_t bytes, uint32_t frames)
{
    return bytes / 10 < frames ? phi_show("%s B", phi_show_rate((double)bytes / frames).text)
                               : phi_show_bytes(bytes / PHI_MAX(frames, 1));
}

void phi_json_sites(phi_json *json, const char *key, const phi_site_list *list);

/* Ranks the calls that own the memory, past any wrappers, each with a tree of its main callers.
 * The game's come first, then the libraries', and the driver's are one row unless they are all. */
void phi_print_sites(const phi_site_list *list);

/* What people want to read of a stack: no wrappers, and no runtime code between the game's, nothing
 * from inside a driver, and callers without a name only if none has one. With a `depth` of
 * SIZE_MAX, all that follows the wrappers. */
typedef PHI_VECTOR(const phi_call_site *) phi_call_site_list;

void phi_stack_visible(phi_callstacks *callstacks, uint32_t stack, size_t depth,
                       phi_call_site_list *visible);

/* A short name, to be freed. A guess ends in a question mark. */
char *phi_call_site_label(const phi_call_site *call);

/* "game+0x1a2b30, guessed: it is in this class's vtable"; to be freed. */
char *phi_call_site_evidence(const phi_call_site *call);

/* Ends the current row with a name and a source, and adds a row for each caller. */
void phi_table_stack(phi_table *table, phi_callstacks *callstacks, uint32_t stack, size_t depth);

/* Adds a row for each call site, with "←" before all. */
void phi_table_callers(phi_table *table, phi_callstacks *callstacks, uint32_t stack, size_t depth);

/* One line for each call site, printable and indented; to be freed. */
char *phi_stack_text(phi_callstacks *callstacks, uint32_t stack, size_t depth, int indent);

#endif
