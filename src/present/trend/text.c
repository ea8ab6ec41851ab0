#include "present/terminal.h"
#include "present/trend/trend.h"
#include "present/trend/words.h"

static void print_lines(const phi_trend *trend, const phi_trend_view *view)
{
    PHI_AUTO phi_drawn_systems systems = phi_trend_drawn(trend, view->top);
    phi_table table = phi_table_start("~system|<|>first|>last|>lowest|>highest");
    for (size_t i = 0; i < systems.count; i++) {
        phi_trend_line line = phi_trend_sparkline(trend, systems.items[i]);
        phi_table_cell(&table, "%s", systems.items[i]->name);
        phi_table_styled(&table, PHI_GREEN, "%s", line.bars);
        PHI_CELLS(&table, phi_trend_show(trend, line.first).text,
                  phi_trend_show(trend, line.last).text, phi_trend_show(trend, line.low).text,
                  phi_trend_show(trend, line.high).text);
        free(line.bars);
    }
    putchar('\n');
    phi_table_print(&table);
}

static void put_site(phi_table *table, const phi_trend *trend, const phi_step_site *site,
                     size_t depth)
{
    phi_table_cell(table, "%s", phi_trend_show_change(trend, site->before, site->after).text);
    if (!site->stack.count)
        PHI_CELLS(table, "[no stack]", "");
    for (size_t i = 0; i < PHI_MIN(site->stack.count, depth); i++) {
        PHI_AUTO char *name = phi_past_call_name(&site->stack.items[i]);
        PHI_AUTO char *source = phi_past_call_source(&site->stack.items[i]);
        phi_table_blanks(table, i > 0);
        phi_table_styled(table, i ? PHI_DIM : PHI_PLAIN, "%s%s", i ? "← " : "", name);
        phi_table_styled(table, PHI_DIM, "%s", source);
    }
}

static void print_step(const phi_trend *trend, const phi_trend_step *step, size_t depth)
{
    PHI_AUTO char *sentence = phi_step_sentence(trend, step);
    PHI_AUTO char *remark = phi_step_remark(trend, step);
    phi_heading("%s", sentence);
    if (*remark)
        phi_line(PHI_YELLOW, "%s", remark);
    if (!step->sites.count) {
        phi_line(PHI_DIM, "No single site stands out.");
        return;
    }
    phi_table table = phi_table_start(">|~|<");
    for (size_t i = 0; i < step->sites.count; i++)
        put_site(&table, trend, &step->sites.items[i], depth);
    phi_table_print(&table);
}

void phi_print_trend(const phi_trend *trend, const phi_trend_view *view)
{
    PHI_AUTO char *title = phi_trend_title(trend);
    PHI_AUTO char *conclusion = phi_trend_conclusion(trend);
    phi_line(PHI_BOLD, "%s: %s", title, conclusion);
    for (size_t i = 0; i < trend->caveats.count; i++)
        phi_line(PHI_YELLOW, "Note: %s.", trend->caveats.items[i].message);
    if (trend->judged_runs)
        print_lines(trend, view);
    size_t first = phi_trend_first_shown(trend, view->top);
    if (first)
        phi_heading("Only the newest follow; --top all adds %zu more", first);
    for (size_t i = first; i < trend->steps.count; i++)
        print_step(trend, &trend->steps.items[i], view->depth);
}
