/* The bookkeeping behind most analyses: who holds what, by category and by stack, over the frames.
 *
 * A category is a system or a heap; each has its own peak, and so has their total. A site is one
 * stack within one category. What each site held at a peak comes from a lazy snapshot: a new peak
 * only advances an epoch, and a site saves its amount when it first changes in a new epoch. */
#ifndef PHI_QUERY_STATS_H
#define PHI_QUERY_STATS_H

#include "query/scope.h"
#include "query/site_list.h"
#include "query/stats_errors.h"
#include "trace/calls.h"
#include "util/strings.h"

enum { PHI_GROWTH_WINDOWS = 8 }; /* into which the steady frames are cut */

typedef struct {
    phi_amount allocated, freed;
} phi_flow;

/* Without a branch: nothing predicts whether the next call allocates or frees. */
static inline phi_amount *phi_flow_part(phi_flow *flow, bool frees)
{
    return (phi_amount *)((char *)flow + frees * offsetof(phi_flow, freed));
}

/* Of a SUM or a TOTALS. What is gained may wrap around. */
static inline phi_flow phi_sum_flow(const phi_event *event)
{
    return (phi_flow){{event->as.sum.allocated_bytes, event->as.sum.allocated_blocks},
                      {event->as.sum.freed_bytes, event->as.sum.freed_blocks}};
}

static inline phi_amount phi_sum_gained(const phi_event *event)
{
    phi_flow flow = phi_sum_flow(event);
    return (phi_amount){flow.allocated.bytes - flow.freed.bytes,
                        flow.allocated.blocks - flow.freed.blocks};
}

/* One call of the real allocator. */
typedef struct {
    uint64_t duration_ns, size, time_ns;
    uint32_t frame, thread;
    uint32_t stack;           /* 0 for a free that took none */
    uint32_t allocated_stack; /* of a freed block */
    uint8_t call;             /* enum phi_call */
    bool failed;
} phi_timed_call;

phi_timed_call phi_timed_call_of(const phi_event *event);

/* A free that took no stack is known by that of its block. */
static inline uint32_t phi_timed_call_stack(const phi_timed_call *call)
{
    return call->stack ? call->stack : call->allocated_stack;
}

typedef struct {
    const char *name;
    bool is_declared;    /* by the config or the game, so worth listing even if it is idle */
    bool has_had_blocks; /* inside the range or before it */
    phi_amount live;
    uint64_t epoch;
    struct {
        phi_flow flow;
        uint64_t peak_bytes, allocator_ns;
        bool touched;
    } now;                /* the current frame */
    uint64_t ordinary_ns; /* a call up to this long changes neither `slow_calls` nor `slowest` */
    uint64_t slow_ns;     /* set it to have `slow_calls` counted */
    uint64_t slow_calls;  /* in steady frames, like `slowest` and the next three */
    phi_timed_call slowest;
    uint64_t steady_allocations, busiest_allocations;
    uint32_t busiest_frame;

    uint32_t peak_frame;
    phi_amount peak;
    uint64_t peak_time_ns;
    phi_flow flow; /* of the frames that have ended */
    uint64_t allocator_ns;
    uint64_t settled_bytes, final_bytes; /* live before the first steady frame and after the last */
    uint64_t skipped_bytes; /* the change in uncounted frames since then, which wraps around */
    phi_sites peak_frame_allocated, peak_frame_freed, busiest_sites;
    phi_variances variances;
} phi_category;

typedef struct {
    phi_amount held;
    uint64_t epoch;
} phi_snapshot;

typedef struct {
    phi_amount live;
    phi_flow now;
    uint32_t category, stack;
    uint64_t stamp; /* see stamp_of */
    phi_snapshot own_peak, total_peak;
    uint32_t steady_frames; /* in which it allocated */
    bool touched;
    uint8_t rises; /* of the floor from window to window, one bit each */
    bool fell;
    uint8_t windows_due; /* it is among `changed_sites` until so many have closed */
    phi_amount allocated, steady, settled, final, skipped;
    uint64_t floor_bytes, last_floor_bytes; /* the least at a frame's end, in a window of frames */
} phi_site_stats;

/* The site that a stack served last. */
typedef struct {
    uint32_t position; /* counting from 1 */
    uint32_t category;
    uint32_t origin; /* the tag or thread that led there; see phi_block_origin */
} phi_recent_site;

/* Never 0. Tags count down from the top, which no number of threads reaches. */
static inline uint32_t phi_block_origin(const phi_block *block)
{
    return block->tag ? -(uint32_t)block->tag : block->thread + 1;
}

typedef struct phi_stats phi_stats;

/* Called when a frame ends, for the total and each category that changed, while `now` is intact. */
typedef void phi_frame_hook(void *context, const phi_stats *stats, uint32_t category);

struct phi_stats {
    phi_category total;
    PHI_VECTOR(phi_category) categories;
    PHI_VECTOR(phi_site_stats) sites;
    uint32_t frame; /* the current one */
    phi_steady steady;
    bool is_counted, is_steady; /* the current frame */
    bool lists_peak_frames;     /* set it to have the categories' `peak_frame_` lists filled */
    phi_frame_hook *hook;
    void *hook_context;

    const bool *counted; /* like `frames`, the scope's */
    uint32_t frames;
    phi_strings names, lower_names;
    PHI_VECTOR(uint32_t) first_by_lower_name;
    bool begun, has_settled;
    unsigned window;
    uint64_t rounds;                          /* 1 + the frames that were closed */
    PHI_VECTOR(phi_recent_site) recent_sites; /* by stack */
    phi_map other_sites;                      /* of stacks that serve several categories */
    PHI_VECTOR(uint32_t) touched_sites, touched_categories, changed_sites;

    uint64_t sample_bytes;                         /* set it if the heap is sampled */
    PHI_VECTOR(phi_site_variances) site_variances; /* then beside `sites`, but it may end early */
    phi_growth_frames growth_frames;
};

void phi_stats_init(phi_stats *stats, const phi_scope *scope);
void phi_stats_fini(phi_stats *stats);

/* The category of that name, which is added if it is new. Categories count from 0. */
uint32_t phi_stats_open(phi_stats *stats, const char *name);

/* The category of that name, or else of that name in another letter case; -1 if there is none. */
int phi_stats_find(const phi_stats *stats, const char *name);

static inline const phi_category *phi_stats_category(const phi_stats *stats, uint32_t category)
{
    return category == PHI_TOTAL ? &stats->total : &stats->categories.items[category];
}

/* The categories, then the total, then NULL. */
static inline phi_category *phi_stats_each(phi_stats *stats, size_t index)
{
    if (index < stats->categories.count)
        return &stats->categories.items[index];
    return index == stats->categories.count ? &stats->total : NULL;
}

/* After its live bytes have risen. */
PHI_INLINE void phi_stats_note_peak(const phi_stats *stats, phi_category *category,
                                    uint64_t time_ns)
{
    if (category->live.bytes > category->peak.bytes && stats->is_counted) {
        category->peak = category->live;
        category->peak_frame = stats->frame;
        category->peak_time_ns = time_ns;
        category->epoch++;
    }
}

PHI_INLINE phi_recent_site phi_stats_recent_site(const phi_stats *stats, uint32_t stack)
{
    return PHI_LIKELY(stack < stats->recent_sites.count) ? stats->recent_sites.items[stack]
                                                         : (phi_recent_site){0};
}

/* The position of a site, which is added if it is new. */
uint32_t phi_stats_site(phi_stats *stats, uint32_t category, uint32_t stack);

/* Takes an ALLOC, a FREE or an INHERIT; or a SUM, which inside the range leaves only PHI_LIVE and
 * PHI_ALLOCATED right. */
void phi_stats_take(phi_stats *stats, uint32_t category, const phi_event *event);

/* The category of a block, which may depend only on its stack, and its tag or else its thread. */
typedef uint32_t phi_classifier(void *context, const phi_block *block);

/* The same for each call of a run. It remembers most answers of `classify`. */
void phi_stats_take_calls(phi_stats *stats, phi_calls calls, phi_classifier *classify,
                          void *context);

/* The time of a call that changed no block; `category` may be PHI_TOTAL. */
void phi_stats_time(phi_stats *stats, uint32_t category, const phi_event *event);

/* As a consumer's functions of these names; `end_frame` is for each FRAME event. */
void phi_stats_begin(phi_stats *stats);
void phi_stats_end_frame(phi_stats *stats);
void phi_stats_finish(phi_stats *stats);

enum phi_measure {
    PHI_AT_PEAK,       /* held at the category's peak */
    PHI_AT_TOTAL_PEAK, /* held at the peak of the total */
    PHI_LIVE,          /* held at the end of the range */
    PHI_ALLOCATED,     /* all allocations */
    PHI_STEADY,        /* allocations in steady frames */
    PHI_GROWN,         /* gained over the steady frames */
    PHI_GROWING,       /* the same, of sites that kept gaining and never gave it back */
    PHI_THIS_FRAME,    /* allocations in the frame that has not ended */
    PHI_GROWN_SO_FAR,  /* gained since the first steady frame */
    PHI_EVERY_FRAME    /* as PHI_STEADY, of sites that allocated in each of those frames */
};

/* `category` is the site's own or PHI_TOTAL. */
phi_amount phi_stats_measure(const phi_stats *stats, uint32_t category, const phi_site_stats *site,
                             enum phi_measure measure);

/* All zero unless the heap is sampled. */
const phi_site_variances *phi_stats_site_variances(const phi_stats *stats,
                                                   const phi_site_stats *site);

/* Of the bytes of phi_stats_measure. */
double phi_stats_variance(const phi_stats *stats, uint32_t category, const phi_site_stats *site,
                          enum phi_measure measure);

static inline phi_errors phi_stats_errors(const phi_stats *stats, const phi_category *category)
{
    return phi_errors_of(&category->variances, stats->sample_bytes);
}

/* Ranked; free(sites.items) releases them. Growth that may be chance is left out. */
phi_sites phi_stats_sites(const phi_stats *stats, uint32_t category, enum phi_measure measure,
                          enum phi_order order);

/* The categories that were used or declared, highest peak or most calls first; to be freed. */
uint32_t *phi_stats_rank(const phi_stats *stats, enum phi_order order, size_t *count);

static inline bool phi_category_is_used(const phi_category *category)
{
    return category->flow.allocated.blocks || category->flow.freed.blocks || category->live.blocks;
}

/* Allocations in a steady frame, on average. */
static inline double phi_stats_rate(const phi_stats *stats, const phi_category *category)
{
    return (double)category->steady_allocations / PHI_MAX(phi_steady_count(stats->steady), 1);
}

#endif
