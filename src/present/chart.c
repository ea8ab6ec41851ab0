#include "present/chart.h"

#include "present/view.h"

enum { BARS = 32, ROWS_A_TABLE = 1000 };

/* Each bar is the highest of its frames, so that no spike is averaged away. */
static char *draw(const phi_timeline *timeline, phi_figure *figure, phi_steady steady, uint64_t top)
{
    uint64_t bars[BARS] = {0};
    size_t frames = phi_steady_count(steady), count = PHI_MIN(frames, BARS);
    for (size_t i = 0; i < timeline->rows.count; i++) {
        const phi_frame_row *row = &timeline->rows.items[i];
        if (row->frame < steady.first || row->frame > steady.last)
            continue;
        uint64_t *bar = &bars[(row->frame - steady.first) * count / frames];
        *bar = PHI_MAX(*bar, figure(row));
    }
    return phi_sparkline(bars, count, top);
}

void phi_print_chart(const phi_scope *scope, const phi_timeline *timeline)
{
    static const struct {
        const char *name;
        phi_figure *figure;
        phi_shown (*show)(uint64_t value);
    } lines[] = {{"heap", phi_row_peak_bytes, phi_show_bytes},
                 {"allocations", phi_row_allocations, phi_show_count},
                 {"allocator", phi_row_allocator_ns, phi_show_time},
                 {"page faults", phi_row_faults, phi_show_count},
                 {"frame time", phi_row_duration, phi_show_time}};
    phi_steady steady = phi_scope_steady(scope);
    if (phi_steady_count(steady) < 2)
        return;
    phi_heading("Each %s, in %s", phi_frame_word(scope),
                phi_show_frames(scope, steady.first, steady.last).text);
    phi_table table = phi_table_start("<|<|>median|>p99|>worst|>in");
    for (size_t i = 0; i < PHI_COUNT(lines) - (scope->replay.frame_source == PHI_FRAMES_TIME);
         i++) {
        if ((lines[i].figure == phi_row_allocator_ns && !phi_scope_is_timed(scope)) ||
            (lines[i].figure == phi_row_allocations && timeline->sample_bytes))
            continue;
        phi_spread spread = phi_timeline_spread(timeline, lines[i].figure);
        PHI_AUTO char *bars = draw(timeline, lines[i].figure, steady, spread.worst);
        phi_table_cell(&table, "%s", lines[i].name);
        phi_table_styled(&table, PHI_GREEN, "%s", bars);
        PHI_CELLS(&table, lines[i].show(spread.median).text, lines[i].show(spread.p99).text,
                  lines[i].show(spread.worst).text);
        phi_table_cell(&table, "%.0u", spread.worst ? spread.worst_frame : 0);
    }
    phi_table_print(&table);
}

static void put_row(phi_table *table, const phi_scope *scope, uint64_t sample_bytes,
                    const phi_frame_row *row)
{
    if (row->frame > scope->frames)
        phi_table_cell(table, "%s", phi_tail_word(scope));
    else
        phi_table_cell(table, "%u", row->frame);
    PHI_CELLS(table, phi_show_time(row->duration_ns).text,
              phi_scope_is_timed(scope) ? phi_show_time(row->allocator_ns).text : "",
              phi_show_count(phi_row_faults(row)).text,
              phi_show_count(row->flow.allocated.blocks).text,
              phi_show_bytes(row->flow.allocated.bytes).text, phi_show_bytes(row->peak_bytes).text,
              phi_show_bytes(row->live.bytes).text,
              phi_show_error(phi_error_bytes(sample_bytes, row->variances.live)).text,
              row->arena_allocations ? phi_show_count(row->arena_allocations).text : "");
    phi_table_styled(table, PHI_YELLOW, "%s", row->wait_ns ? phi_show_time(row->wait_ns).text : "");
    phi_table_styled(table, PHI_YELLOW, "%s",
                     row->paused_ns ? phi_show_time(row->paused_ns).text : "");
}

void phi_print_rows(const phi_timeline *timeline, const phi_frame_row *rows,
                    const uint32_t *positions, size_t count)
{
    const phi_scope *scope = timeline->scope;
    PHI_AUTO char *titles =
        phi_format(">%s|>time|>allocator|>faults|>calls|>allocated|>peak|>at its "
                   "end|<|>in arenas|>profiler|>paused",
                   phi_frame_word(scope));
    for (size_t first = 0; first < count; first += ROWS_A_TABLE) {
        phi_table table = phi_table_start(titles);
        for (size_t i = first; i < PHI_MIN(count, first + ROWS_A_TABLE); i++)
            put_row(&table, scope, timeline->sample_bytes, &rows[positions ? positions[i] : i]);
        phi_table_print(&table);
    }
}
