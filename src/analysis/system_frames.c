#include "analysis/system_frames.h"

#include "query/breakdown.h"

#include <stdlib.h>

typedef PHI_VECTOR(phi_system_row) system_rows;

typedef struct {
    phi_timeline timeline;
    phi_breakdown breakdown;
    bool has_frames;
    enum phi_visited_systems which;
    system_rows changed, all;
    phi_system_visitor *visit;
    void *self;
} walk;

static const phi_frame_row *row_of(const phi_timeline *timeline, uint32_t frame)
{
    if (timeline->shutdown.frame == frame)
        return &timeline->shutdown;
    size_t count = timeline->rows.count;
    return count && timeline->rows.items[count - 1].frame == frame
               ? &timeline->rows.items[count - 1]
               : NULL;
}

static phi_system_row system_row(const walk *frames, uint32_t number, bool changed)
{
    const phi_category *category = phi_stats_category(&frames->breakdown.stats, number);
    enum phi_origin origin = frames->breakdown.systems.list.items[number].origin;
    return (phi_system_row){.name = category->name,
                            .category = number,
                            .automatic = origin != PHI_ORIGIN_CONFIG && origin != PHI_ORIGIN_TAG,
                            .changed = changed,
                            .live = category->live,
                            .peak_bytes = category->live.bytes,
                            .live_variance = category->variances.now.live};
}

static int compare_categories(const void *a, const void *b)
{
    return phi_descending(((const phi_system_row *)b)->category,
                          ((const phi_system_row *)a)->category);
}

/* The changed systems, and between them those that only hold memory. */
static void list_all(walk *frames)
{
    const phi_stats *stats = &frames->breakdown.stats;
    frames->all.count = 0;
    for (uint32_t i = 0, next = 0; i < stats->categories.count; i++) {
        if (next < frames->changed.count && frames->changed.items[next].category == i)
            *PHI_PUSH(&frames->all) = frames->changed.items[next++];
        else if (stats->categories.items[i].live.blocks)
            *PHI_PUSH(&frames->all) = system_row(frames, i, !frames->has_frames);
    }
}

/* The stats reports the systems that changed, and then the total. */
static void end_frame(void *context, const phi_stats *stats, uint32_t number)
{
    walk *frames = context;
    if (number != PHI_TOTAL) {
        const phi_category *category = phi_stats_category(stats, number);
        phi_system_row system = system_row(frames, number, true);
        system.flow = category->now.flow;
        system.peak_bytes = PHI_MAX(system.peak_bytes, category->now.peak_bytes);
        system.allocator_ns = category->now.allocator_ns;
        *PHI_PUSH(&frames->changed) = system;
        return;
    }
    PHI_SORT(&frames->changed, compare_categories);
    const system_rows *systems = &frames->changed;
    if (frames->which == PHI_IDLE_SYSTEMS_TOO || !frames->has_frames) {
        list_all(frames);
        systems = &frames->all;
    }
    const phi_frame_row *row = row_of(&frames->timeline, stats->frame);
    if (row)
        frames->visit(frames->self, row, systems->items, systems->count);
    frames->changed.count = 0;
    frames->has_frames = true;
}

void phi_frames_visit(phi_query *query, enum phi_visited_systems which, phi_system_visitor *visit,
                      void *self)
{
    walk *frames = phi_query_own(query, phi_zalloc(1, sizeof *frames));
    *frames = (walk){.which = which, .visit = visit, .self = self};
    phi_timeline_init(&frames->timeline, query); /* first, so that its row is ready */
    phi_breakdown_init_systems(&frames->breakdown, query);
    frames->breakdown.stats.hook = end_frame;
    frames->breakdown.stats.hook_context = frames;
    phi_query_run(query);
    free(frames->changed.items);
    free(frames->all.items);
}
