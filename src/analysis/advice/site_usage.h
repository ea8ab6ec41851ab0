/* How each stack uses the heap: sizes, lifetimes in frames, and buffers that grow in steps. */
#ifndef PHI_ANALYSIS_ADVICE_SITE_USAGE_H
#define PHI_ANALYSIS_ADVICE_SITE_USAGE_H

#include "query/query.h"
#include "query/site_list.h"
#include "util/map.h"

/* A step replaces a buffer with a larger one, and belongs to the stack of the larger. */
typedef struct {
    uint64_t steps, steady_steps, realloc_steps;
    uint64_t buffers;                           /* first steps; see also `handovers` */
    uint64_t other_changes;                     /* replacements by a block that is no larger */
    uint64_t outgrown_bytes;                    /* the old sizes */
    uint64_t copied_bytes, steady_copied_bytes; /* those of them that moved */
    uint64_t final_bytes;                       /* the largest size that a step reached */
} phi_growth;

typedef struct {
    phi_amount allocated;
    uint64_t steady_calls, steady_frees;
    uint64_t min_size, max_size; /* valid if it allocated */
    uint64_t past_frame;         /* blocks that outlived the frame that made them */
    uint64_t past_next_frame;    /* those that outlived the next one too */
    uint64_t resized; /* blocks that realloc took or gave, which no arena can stand for */
    uint32_t longest_frames;
    uint8_t align_log2;
    phi_growth growth;
    uint64_t recorded; /* in a sampled heap: the blocks that all this rests on */
    double variance;   /* and that of `allocated` */
} phi_site_usage;

void phi_site_usage_add(phi_site_usage *sum, const phi_site_usage *more);

/* The latest block of one function, which may be the new home of an older one. */
typedef struct {
    uint64_t id; /* 0 once the function has freed a block since */
    uint64_t size;
    uint32_t stack, thread, frame;
} phi_newest_block;

typedef struct {
    phi_site_usage usage;
    uint32_t function; /* the phi_call_site.name of its owner */
} phi_site_usage_entry;

/* The live blocks that a step made, by id. Most die young, and never reach the map. */
enum { PHI_GROWN_RECENT = 4096 };
typedef struct {
    phi_map_entry recent[PHI_GROWN_RECENT];
    phi_map older;
    uint64_t highest_older_id;
} phi_grown_blocks;

typedef struct {
    PHI_VECTOR(phi_site_usage_entry) entries; /* most stacks are only callers, and have none */
    uint32_t *entry_of;                       /* by stack, counting from 1 */
    const phi_scope *scope;
    phi_steady steady;
    uint32_t frames_ended;
    PHI_VECTOR(phi_newest_block) newest; /* by function */
    phi_block replaced;                  /* by the realloc whose ALLOC comes next */
    phi_map
        handovers; /* by two stacks: how many growing buffers went from the first to the second */
    phi_grown_blocks *grown;
} phi_site_usages;

/* Calls are counted inside the range. Lifetimes also cover older blocks that reach into it. */
void phi_site_usages_init(phi_site_usages *usage, phi_query *query);

const phi_site_usage *phi_site_usage_of(const phi_site_usages *usage, uint32_t stack);

#endif
