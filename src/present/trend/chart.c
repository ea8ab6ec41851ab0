/* A panel for each system, over the same runs. It is plain SVG, so it needs no Python. */
#include "history/runs.h"
#include "present/markup.h"
#include "present/trend/trend.h"
#include "present/trend/words.h"
#include "util/text.h"

#include <math.h>

enum {
    WIDTH = 960,
    LEFT = 84,
    RIGHT = WIDTH - 24,
    HEADER = 64,
    PANEL = 186,
    PLOT_TOP = 46, /* in a panel */
    PLOT_HEIGHT = 110,
    CHARACTER = 7, /* a generous width */
    TICKS = 5,
    TICK_CHARACTERS = 16,
    TITLE_CHARACTERS = 110,
};

static const char style[] =
    "text{font:12px sans-serif;fill:#59636e}.title{font-size:14px;font-weight:bold;fill:#1f2328}"
    ".grid{stroke:#e3e7eb}.runs{stroke:#2f6fba;stroke-linecap:round}.errors{stroke:#b5cdea}"
    ".doubtful{stroke:#8c959f;stroke-width:1.5}"
    ".up{color:#c4332b}.down{color:#1a7f37}g[class] text{fill:currentColor;font-weight:bold}"
    "g[class] path{stroke:currentColor;stroke-width:1.5;fill:none}"
    "g[class] rect{fill:currentColor;opacity:.08}";

typedef struct {
    FILE *out;
    const phi_trend *trend;
    const phi_past_system *system;
    const phi_reading *readings;
    double top, low, high;
} panel;

static double x_of(const panel *in, double place)
{
    return LEFT + (RIGHT - LEFT) * (place + 0.5) / (double)in->trend->runs.count;
}

/* A run that is off the scale stands at its edge. */
static double y_of(const panel *in, double value)
{
    double share = (value - in->low) / (in->high - in->low);
    return in->top + PLOT_HEIGHT * (1 - PHI_MAX(0, PHI_MIN(share, 1)));
}

static void put_text(FILE *out, double x, double y, const char *attributes, const char *text,
                     size_t width)
{
    PHI_AUTO char *whole = phi_text_printable(text);
    PHI_AUTO char *fitted = phi_text_fit(whole, width);
    fprintf(out, "<text x='%.1f' y='%.1f' %s>", x, y, attributes);
    phi_put_xml(out, fitted, "</text>\n");
}

static void choose_scale(panel *in)
{
    phi_trend_line line = phi_trend_sparkline(in->trend, in->system);
    free(line.bars);
    double room = PHI_MAX((line.high - line.low) / 10, PHI_MAX(line.high / 50, 2));
    in->low = PHI_MAX(line.low - room, 0);
    in->high = line.high + room;
}

static void draw_axes(const panel *in)
{
    for (int i = 0; i < 3; i++) {
        double value = in->low + (in->high - in->low) * i / 2, y = y_of(in, value);
        fprintf(in->out, "<path class='grid' d='M%d %.1fH%d'/>\n", LEFT, y, RIGHT);
        put_text(in->out, LEFT - 8, y + 4, "text-anchor='end'",
                 phi_trend_show(in->trend, value).text, TICK_CHARACTERS);
    }
    size_t count = in->trend->runs.count, ticks = PHI_MIN(count, TICKS);
    for (size_t i = 0; i < ticks; i++) {
        size_t place = i * (count - 1) / PHI_MAX(ticks - 1, 1);
        double x = x_of(in, (double)place);
        fprintf(in->out, "<path class='grid' d='M%.1f %.1fv5'/>\n", x, in->top + PLOT_HEIGHT);
        put_text(in->out, x, in->top + PLOT_HEIGHT + 18,
                 x > RIGHT - 40 ? "text-anchor='end'" : "text-anchor='middle'",
                 phi_trend_run_at(in->trend, place)->label, TICK_CHARACTERS);
    }
}

enum mark { ERROR_BAR, DOT, CROSS };

static void draw_runs(const panel *in, enum mark mark, const char *attributes)
{
    fprintf(in->out, "<path %s d='", attributes);
    for (size_t place = 0; place < in->trend->runs.count; place++) {
        const phi_reading *reading = &in->readings[in->trend->line[place]];
        bool is_judged = phi_trend_run_at(in->trend, place)->is_judged;
        double x = x_of(in, (double)place), value = (double)reading->value,
               error = (double)reading->error;
        if (mark == ERROR_BAR && is_judged && error > 0)
            fprintf(in->out, "M%.1f %.1fV%.1f", x, y_of(in, value - error),
                    y_of(in, value + error));
        else if (mark == DOT && is_judged)
            fprintf(in->out, "M%.1f %.1fh.1", x, y_of(in, value));
        else if (mark == CROSS && !is_judged)
            fprintf(in->out, "M%.1f %.1fl6 6m0-6l-6 6", x - 3, y_of(in, value) - 3);
    }
    fputs("'/>\n", in->out);
}

/* A caption is left out if it would run into that of a newer step, which starts at `free_until`. */
static void draw_step(const panel *in, const phi_trend_step *step, double *free_until)
{
    const phi_shift *shift = &step->shift;
    double start = x_of(in, (double)shift->first - (shift->is_drift ? 1 : 0.5));
    double end = shift->is_drift ? x_of(in, (double)shift->last) : start;
    PHI_AUTO char *sentence = phi_step_sentence(in->trend, step);
    fprintf(in->out, "<g class='%s'><title>", shift->after > shift->before ? "up" : "down");
    phi_put_xml(in->out, sentence, "</title>\n");
    fprintf(in->out, "<rect x='%.1f' y='%.1f' width='%.1f' height='%d'/>\n", start - 3, in->top,
            end - start + 6, PLOT_HEIGHT);
    fprintf(in->out, "<path d='M%.1f %.1fh8L%.1f %.1fh8'/>\n", start - 8, y_of(in, shift->before),
            end, y_of(in, shift->after));

    PHI_AUTO char *whole = phi_trend_label_at(in->trend, shift->first);
    PHI_AUTO char *label = phi_text_fit(whole, TICK_CHARACTERS);
    PHI_AUTO char *caption =
        phi_format("%s %s %s", phi_trend_show_change(in->trend, shift->before, shift->after).text,
                   shift->is_drift ? "since" : "at", label);
    double half = (double)phi_text_width(caption) * CHARACTER / 2 + 4;
    double x = PHI_MIN(PHI_MAX((start + end) / 2, LEFT + half), WIDTH - 8 - half);
    if (x + half <= *free_until) {
        put_text(in->out, x, in->top - 6, "text-anchor='middle'", caption, TITLE_CHARACTERS);
        *free_until = x - half;
    }
    fputs("</g>\n", in->out);
}

static void draw_panel(FILE *out, const phi_trend *trend, const phi_past_system *system, double top)
{
    PHI_AUTO phi_reading *readings = phi_readings_by_run(trend, system);
    panel in = {out, trend, system, readings, .top = top + PLOT_TOP};
    choose_scale(&in);
    put_text(out, 16, top + 22, "class='title'", system->name, TITLE_CHARACTERS);
    draw_axes(&in);
    draw_runs(&in, ERROR_BAR, "class='errors'");
    draw_runs(&in, DOT,
              trend->runs.count > 1000  ? "class='runs' stroke-width='1.5'"
              : trend->runs.count > 100 ? "class='runs' stroke-width='3'"
                                        : "class='runs' stroke-width='6'");
    draw_runs(&in, CROSS, "class='doubtful'");
    double free_until = WIDTH;
    for (size_t i = trend->steps.count; i-- > 0;)
        if (trend->steps.items[i].system == system)
            draw_step(&in, &trend->steps.items[i], &free_until);
}

void phi_write_trend_chart(FILE *out, const phi_trend *trend, const phi_trend_view *view)
{
    PHI_AUTO phi_drawn_systems systems = phi_trend_drawn(trend, view->top);
    size_t height = HEADER + PANEL * systems.count, notes = trend->caveats.count;
    fprintf(
        out,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%zu' viewBox='0 0 %d %zu'>\n"
        "<style>%s</style>\n<rect width='100%%' height='100%%' fill='#fff'/>\n",
        WIDTH, height, WIDTH, height, style);
    PHI_AUTO char *title = phi_trend_title(trend);
    PHI_AUTO char *about = phi_trend_conclusion(trend);
    phi_append(&about, "; each dot is a run%s",
               trend->judged_runs < trend->runs.count ? ", and each cross one that is not judged"
                                                      : "");
    if (notes)
        phi_append(&about, "; see the %zu note%s that `panoheap trend` prints", notes,
                   phi_plural(notes));
    put_text(out, 16, 26, "class='title'", title, TITLE_CHARACTERS);
    put_text(out, 16, 46, "", about, 2 * TITLE_CHARACTERS);
    for (size_t i = 0; i < systems.count; i++)
        draw_panel(out, trend, systems.items[i], (double)(HEADER - 8 + PANEL * i));
    fputs("</svg>\n", out);
}
