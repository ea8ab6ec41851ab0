#include "analysis/frames.h"
#include "query/breakdown.h"
#include <strings.h>

/* The frames in which one system or arena changed. */
typedef struct {
    PHI_VECTOR(phi_frame_row) rows;
    const char *name;
} changes;

static void note_change(void *context, const phi_stats *stats, uint32_t number)
{
    changes *own = context;
    const phi_category *category = phi_stats_category(stats, number);
    if (number != PHI_TOTAL && strcasecmp(category->name, own->name) == 0 &&
        phi_stats_find(stats, own->name) == (int)number)
        *PHI_PUSH(&own->rows) = (phi_frame_row){.frame = stats->frame,
                                                .flow = category->now.flow,
                                                .live = category->live,
                                                .peak_bytes = category->now.peak_bytes,
                                                .allocator_ns = category->now.allocator_ns,
                                                .variances = category->variances.now};
}

/* Goes backwards from what is live at the end, through the frames that changed nothing too. */
static void narrow_rows(phi_timeline *timeline, const changes *own, phi_subject subject)
{
    phi_amount live = phi_subject_category(subject)->live;
    double variance = phi_subject_category(subject)->variances.now.live;
    timeline->sample_bytes = subject.stats->sample_bytes;
    size_t left = own->rows.count;
    for (size_t i = timeline->rows.count + 1; i-- > 0;) {
        phi_frame_row *row =
            i < timeline->rows.count ? &timeline->rows.items[i] : &timeline->shutdown;
        phi_frame_row change = {.live = live, .peak_bytes = live.bytes, .variances.live = variance};
        if (left && own->rows.items[left - 1].frame == row->frame)
            change = own->rows.items[--left];
        row->flow = change.flow;
        row->live = change.live;
        row->peak_bytes = change.peak_bytes;
        row->allocator_ns = change.allocator_ns;
        row->arena_allocations = 0;
        row->variances = change.variances;
        variance += change.variances.freed - change.variances.allocated;
        live.bytes += change.flow.freed.bytes - change.flow.allocated.bytes;
        live.blocks += change.flow.freed.blocks - change.flow.allocated.blocks;
    }
}

static void run_with_filter(phi_frames_result *all, const char *name)
{
    PHI_AUTO changes of_system = {.name = name};
    PHI_AUTO changes of_arena = {.name = name};
    phi_breakdown *breakdown = phi_query_own(&all->query, phi_zalloc(1, sizeof *breakdown));
    phi_breakdown_init(breakdown, &all->query);
    breakdown->stats.hook = breakdown->arenas.stats.hook = note_change;
    breakdown->stats.hook_context = &of_system;
    breakdown->arenas.stats.hook_context = &of_arena;
    phi_query_run(&all->query);
    breakdown->stats.hook_context = breakdown->arenas.stats.hook_context = NULL;
    phi_subject subject = phi_breakdown_filter(breakdown, &all->query);
    if (subject.stats)
        narrow_rows(&all->timeline, subject.is_arena ? &of_arena : &of_system, subject);
}

phi_frames_result *phi_query_frames(phi_scope *scope)
{
    scope->from.mark = scope->to.mark = scope->until.mark = 0;
    phi_frames_result *all = phi_query_new(scope, sizeof *all);
    phi_timeline_init(&all->timeline, &all->query);
    if (scope->typed.system)
        run_with_filter(all, scope->typed.system);
    else
        phi_query_run(&all->query);
    return all;
}
