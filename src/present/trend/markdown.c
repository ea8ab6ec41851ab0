#include "present/markup.h"
#include "present/trend/trend.h"
#include "present/trend/words.h"
#include "util/text.h"

/* Takes over the text. */
static void put(FILE *out, char *text, const char *after)
{
    phi_put_markdown(out, text, after);
    free(text);
}

static void put_lines(FILE *out, const phi_trend *trend, const phi_trend_view *view)
{
    PHI_AUTO phi_drawn_systems systems = phi_trend_drawn(trend, view->top);
    fputs("| System | Runs | First | Last |\n|---|---|--:|--:|\n", out);
    for (size_t i = 0; i < systems.count; i++) {
        phi_trend_line line = phi_trend_sparkline(trend, systems.items[i]);
        fputs("| ", out);
        put(out, phi_text_printable(systems.items[i]->name), "");
        fprintf(out, " | `%s` | %s | %s |\n", line.bars, phi_trend_show(trend, line.first).text,
                phi_trend_show(trend, line.last).text);
        free(line.bars);
    }
}

/* Every line is indented by four or more, so no name can close the fence. */
static void put_site(FILE *out, const phi_trend *trend, const phi_step_site *site, size_t depth)
{
    phi_shown change = phi_trend_show_change(trend, site->before, site->after);
    if (!site->stack.count)
        fprintf(out, "    %10s  [no stack]\n", change.text);
    for (size_t i = 0; i < PHI_MIN(site->stack.count, depth); i++) {
        PHI_AUTO char *name = phi_past_call_name(&site->stack.items[i]);
        PHI_AUTO char *source = phi_past_call_source(&site->stack.items[i]);
        fprintf(out, "    %10s  %s%s  %s\n", i ? "" : change.text, i ? "← " : "", name, source);
    }
}

static void put_step(FILE *out, const phi_trend *trend, const phi_trend_step *step, size_t depth)
{
    fputs("\n### ", out);
    put(out, phi_step_sentence(trend, step), "\n");
    PHI_AUTO char *remark = phi_step_remark(trend, step);
    if (*remark) {
        putc('\n', out);
        phi_put_markdown(out, remark, "\n");
    }
    if (!step->sites.count)
        return;
    fputs("\n```text\n", out);
    for (size_t i = 0; i < step->sites.count; i++)
        put_site(out, trend, &step->sites.items[i], depth);
    fputs("```\n", out);
}

/* The newest step comes first, since it is the one that the job may have caused. */
void phi_write_trend_markdown(FILE *out, const phi_trend *trend, const phi_trend_view *view)
{
    fputs("\n## Memory trend: ", out);
    put(out, phi_trend_conclusion(trend), "\n\n");
    put(out, phi_trend_title(trend), ".\n\n");
    for (size_t i = 0; i < trend->caveats.count; i++) {
        fputs("> **Note:** ", out);
        put(out, phi_text_printable(trend->caveats.items[i].message), ".\n\n");
    }
    if (trend->judged_runs)
        put_lines(out, trend, view);
    size_t first = phi_trend_first_shown(trend, view->top);
    for (size_t i = trend->steps.count; i-- > first;)
        put_step(out, trend, &trend->steps.items[i], view->depth);
    if (first)
        fprintf(out, "\nOlder ones are left out; `--top all` adds %zu more.\n", first);
}
