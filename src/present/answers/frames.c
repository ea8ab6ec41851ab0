#include "present/answers/answers.h"
#include "present/chart.h"
#include "present/view.h"
#include <string.h>

enum { USUAL_ROWS = 10, LISTED_WHOLE = 40 };

static const struct {
    const char *name, *heading;
    phi_figure *figure;
} orders[] = {{"time", "longest", phi_row_duration},
              {"calls", "busiest", phi_row_allocations},
              {"allocator", "most costly", phi_row_allocator_ns},
              {"bytes", "hungriest", phi_row_allocated_bytes},
              {"peak", "highest", phi_row_peak_bytes},
              {"faults", "most faulting", phi_row_faults}};

static void write_row(phi_json *json, const char *key, const phi_frame_row *row,
                      uint64_t sample_bytes)
{
    phi_json_object(json, key);
    phi_json_uint(json, "frame", row->frame);
    phi_json_uint(json, "start_ns", row->start_ns);
    phi_json_uint(json, "duration_ns", row->duration_ns);
    phi_json_uint(json, "allocations", row->flow.allocated.blocks);
    phi_json_uint(json, "allocated_bytes", row->flow.allocated.bytes);
    phi_json_uint(json, "frees", row->flow.freed.blocks);
    phi_json_uint(json, "freed_bytes", row->flow.freed.bytes);
    phi_json_uint(json, "live_bytes", row->live.bytes);
    phi_json_error(json, "error_bytes", phi_error_bytes(sample_bytes, row->variances.live));
    phi_json_error(json, "allocated_error_bytes",
                   phi_error_bytes(sample_bytes, row->variances.allocated));
    phi_json_uint(json, "live_blocks", row->live.blocks);
    phi_json_uint(json, "peak_bytes", row->peak_bytes);
    phi_json_uint(json, "allocator_ns", row->allocator_ns);
    phi_json_uint(json, "wait_ns", row->wait_ns);
    phi_json_uint(json, "paused_ns", row->paused_ns);
    phi_json_uint(json, "minor_faults", row->minor_faults);
    phi_json_uint(json, "major_faults", row->major_faults);
    phi_json_uint(json, "rss_bytes", row->rss_bytes);
    phi_json_uint(json, "mapped_bytes", row->mapped_bytes);
    phi_json_uint(json, "arena_allocations", row->arena_allocations);
    phi_json_end(json);
}

/* `order` is NULL for the order of time. */
static void write_frames(const phi_frames_result *all, const phi_view *view, phi_figure *order)
{
    const phi_timeline *timeline = &all->timeline;
    size_t count = timeline->rows.count;
    PHI_AUTO uint32_t *ranked = order ? phi_timeline_rank(timeline, order) : NULL;
    phi_json json = phi_json_start(&all->query);
    phi_json_array(&json, "frames");
    for (size_t i = 0; i < PHI_MIN(count, view->top); i++)
        write_row(&json, NULL, &timeline->rows.items[ranked ? ranked[i] : i],
                  timeline->sample_bytes);
    phi_json_end(&json);
    if (timeline->shutdown.frame)
        write_row(&json, "shutdown", &timeline->shutdown, timeline->sample_bytes);
    phi_json_end(&json);
}

static void print_ranked(const phi_frames_result *all, const phi_view *view, size_t order)
{
    const phi_timeline *timeline = &all->timeline;
    size_t count = timeline->rows.count;
    PHI_AUTO uint32_t *ranked = phi_timeline_rank(timeline, orders[order].figure);
    phi_heading("The %s %ss", orders[order].heading, phi_frame_word(all->query.scope));
    phi_print_rows(timeline, timeline->rows.items, ranked,
                   PHI_MIN(count, phi_view_rows(view, USUAL_ROWS)));
}

static void print_frames(const phi_frames_result *all, const phi_view *view, size_t order)
{
    const phi_timeline *timeline = &all->timeline;
    const phi_scope *scope = all->query.scope;
    phi_print_title(&all->query);
    if (scope->typed.system)
        phi_line(PHI_PLAIN, "Memory, calls and allocator time are those of %s alone.",
                 scope->typed.system);
    phi_print_chart(scope, timeline);

    bool is_ranked = order < PHI_COUNT(orders);
    bool is_short = timeline->rows.count <= LISTED_WHOLE ||
                    (all->query.scope->typed.from && all->query.scope->typed.to);
    if (is_ranked) {
        print_ranked(all, view, order);
    } else if (is_short || view->has_top) {
        size_t count = timeline->rows.count;
        PHI_AUTO phi_frame_row *rows = phi_zalloc(count + 1, sizeof *rows);
        for (size_t i = 0; i <= count; i++)
            rows[i] = i < count ? timeline->rows.items[i] : timeline->shutdown;
        putchar('\n');
        phi_print_rows(timeline, rows, NULL, count + (timeline->shutdown.frame != 0));
    } else {
        if (scope->replay.frame_source != PHI_FRAMES_TIME)
            print_ranked(all, view, 0);
        print_ranked(all, view, 1);
        putchar('\n');
        phi_line(PHI_DIM, "--from A --to B lists a range, and --top all every %s.",
                 phi_frame_word(scope));
    }
}

static size_t find_order(const char *name)
{
    size_t order = 0;
    while (order < PHI_COUNT(orders) && (!name || strcmp(name, orders[order].name) != 0))
        order++;
    return order;
}

bool phi_is_frame_order(const char *name) { return find_order(name) < PHI_COUNT(orders); }

void phi_present_frames(const phi_frames_result *all, const phi_view *view)
{
    size_t order = find_order(view->sort);
    if (!view->sort && view->top != SIZE_MAX)
        order = all->query.scope->replay.frame_source == PHI_FRAMES_TIME;
    if (view->json)
        write_frames(all, view, order < PHI_COUNT(orders) ? orders[order].figure : NULL);
    else
        print_frames(all, view, order);
}
