/* What a query is about: a trace, one process image in it, one heap, a range of frames and a
 * filter. */
#ifndef PHI_QUERY_SCOPE_H
#define PHI_QUERY_SCOPE_H

#include "attribute/callstacks.h"
#include "config/config.h"
#include "config/phase_name.h"
#include "heap/kinds.h"
#include "query/pauses.h"
#include "util/options.h"

/* The start or the end of a frame, or a mark inside it. */
typedef struct {
    uint32_t frame;
    uint64_t mark; /* counts the image's MARK events from 1; 0 for the whole frame */
} phi_bound;

/* See phases.h. */
typedef struct {
    phi_phase_name name;
    uint32_t first, last;
} phi_phase;

typedef PHI_VECTOR(phi_phase) phi_phases;

/* A scope as the user typed it; NULL stands for the default. */
typedef struct {
    const char *process, *frames, *heap, *party, *from, *to;
    const char *system; /* keeps to one system or arena, in the queries that say so */
    phi_words symbol_folders;
} phi_scope_desc;

typedef struct phi_scope {
    phi_trace *trace;
    const phi_config *config;
    phi_callstacks *callstacks;
    phi_replay_desc replay; /* its frame source is never PHI_FRAMES_AUTO */
    uint32_t frames;        /* in the whole image; shutdown is frames + 1 */
    phi_bound from, to;     /* the range, inclusive */
    phi_bound until;        /* where the replay stops; not before `to` */
    phi_heap heap;
    bool has_party; /* then only its blocks count */
    enum phi_party party;
    bool is_empty; /* the image allocated nothing, neither with malloc nor from an arena */

    /* By frame, up to shutdown: those that the stats' peaks and steady frames keep to. NULL for
     * all. */
    const bool *counted;

    /* Only phi_scope_open fills in the rest. */
    phi_scope_desc typed;
    phi_heaps heaps;                  /* empty unless one was asked for */
    phi_texts notes;                  /* choices that were made for the user, who should be told */
    phi_pauses pauses;                /* of the whole image */
    phi_phases phases;                /* empty unless the range named one */
    bool is_named;                    /* the user said which process is the game */
    bool is_one_run;                  /* and by its number, not by a name that other runs share */
    bool wants_slices;                /* the user asked for time slices */
    const phi_process *missed_game;   /* see launcher.h; may be NULL */
    uint64_t faults_outside;          /* of the range */
    bool has_late_damage;             /* one of them may have been done inside it */
    const struct phi_scope *baseline; /* what it is compared with; may be NULL */
} phi_scope;

/* All of one image's malloc heap, with the frame source and slice of `replay`. */
phi_scope phi_scope_whole(phi_trace *trace, const phi_config *config, phi_callstacks *callstacks,
                          phi_replay_desc replay);

/* Whether it leaves out nothing of the malloc heap. */
static inline bool phi_scope_is_whole(const phi_scope *scope)
{
    return scope->from.frame == 1 && !scope->from.mark && scope->to.frame > scope->frames &&
           !scope->to.mark && phi_heap_is_malloc(&scope->heap) && !scope->has_party;
}

static inline const phi_process *phi_scope_process(const phi_scope *scope)
{
    return &scope->trace->processes.items[scope->replay.process];
}

/* The mean distance between two samples of such a heap; 0 if it is exact. */
static inline uint64_t phi_kind_sample_bytes(const phi_trace *trace, const phi_heap_kind *kind)
{
    return kind->is_sampled ? trace->recording.sample_bytes : 0;
}

static inline uint64_t phi_scope_sample_bytes(const phi_scope *scope)
{
    return phi_kind_sample_bytes(scope->trace, scope->heap.kind);
}

/* Whether the calls of its heap have a duration. */
static inline bool phi_scope_is_timed(const phi_scope *scope)
{
    return scope->heap.kind->is_timed && !phi_scope_sample_bytes(scope);
}

/* A sentence, to be freed, if the range reaches past the most frames that a replay tells apart. */
char *phi_scope_overflow(const phi_scope *scope);

/* "frame" or "slice". */
const char *phi_frame_word(const phi_scope *scope);

/* The frames of the range that follow warm-up and precede shutdown; `last < first` if none do. */
typedef struct {
    uint32_t first, last;
    uint32_t skipped; /* frames between them that the scope does not count */
} phi_steady;

phi_steady phi_scope_steady(const phi_scope *scope);

static inline uint32_t phi_steady_count(phi_steady steady)
{
    return steady.last < steady.first ? 0 : steady.last - steady.first + 1 - steady.skipped;
}

/* The last frame in which a damaged block is known to have been intact; 0 if it is not dated. */
uint32_t phi_fault_intact_frame(const phi_scope *scope, const phi_event *event);

#endif
