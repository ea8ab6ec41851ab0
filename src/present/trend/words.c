#include "present/trend/words.h"

#include "attribute/names.h"
#include "history/runs.h"
#include "present/terminal.h"
#include "util/text.h"

#include <math.h>

enum { LABEL_WIDTH_MAX = 64, BARS = 40, BAR_HEIGHTS = 7 };

phi_shown phi_trend_show(const phi_trend *trend, double amount)
{
    return (trend->desc.metric->counts_calls ? phi_show_count : phi_show_bytes)((uint64_t)amount);
}

phi_shown phi_trend_show_change(const phi_trend *trend, double before, double after)
{
    return phi_show_change((uint64_t)before, (uint64_t)after,
                           trend->desc.metric->counts_calls ? phi_show_count : phi_show_bytes);
}

static char *printable(char *text)
{
    PHI_AUTO char *raw = text;
    return phi_text_printable(raw);
}

char *phi_trend_label_at(const phi_trend *trend, size_t place)
{
    const char *label = phi_trend_run_at(trend, place)->label;
    PHI_AUTO char *whole = phi_text_printable(*label ? label : "''");
    return phi_text_fit(whole, LABEL_WIDTH_MAX);
}

char *phi_trend_title(const phi_trend *trend)
{
    const phi_trend_desc *desc = &trend->desc;
    size_t count = trend->runs.count;
    PHI_AUTO char *first = phi_trend_label_at(trend, 0), *where = phi_strdup("");
    PHI_AUTO char *last = phi_trend_label_at(trend, count - 1);
    for (size_t i = 0; i < desc->where.count; i++)
        phi_append(&where, "%s %s=%s", i ? " and" : " with", desc->where.items[i].key,
                   desc->where.items[i].value);
    return printable(phi_format("%s of the heap %s in %s run%s%s, from %s %s to %s",
                                desc->metric->words, desc->heap, phi_show_count(count).text,
                                phi_plural(count), where, desc->by, first, last));
}

char *phi_trend_conclusion(const phi_trend *trend)
{
    size_t drifts = 0;
    for (size_t i = 0; i < trend->steps.count; i++)
        drifts += trend->steps.items[i].shift.is_drift;
    size_t steps = trend->steps.count - drifts;
    if (!trend->steps.count)
        return phi_strdup(trend->judged_runs < PHI_SHIFT_RUNS_MIN ? "too few runs to tell"
                          : trend->has_one_label                  ? "too few labels to tell"
                                                                  : "no step or drift");
    char *text = steps ? phi_format("%zu step%s", steps, phi_plural(steps)) : phi_strdup("");
    if (drifts)
        phi_append(&text, "%s%zu drift%s", steps ? " and " : "", drifts, phi_plural(drifts));
    return text;
}

char *phi_step_sentence(const phi_trend *trend, const phi_trend_step *step)
{
    const phi_shift *shift = &step->shift;
    PHI_AUTO char *first = phi_trend_label_at(trend, shift->first);
    PHI_AUTO char *last = phi_trend_label_at(trend, shift->last);
    const char *name = step->system == &trend->total ? "The total" : step->system->name,
               *way = shift->after > shift->before ? "up" : "down";
    char *text =
        shift->is_drift
            ? phi_format("%s drifted %s from %s %s to %s", name, way, trend->desc.by, first, last)
            : phi_format("%s stepped %s at %s %s", name, way, trend->desc.by, first);
    phi_append(&text, ": %s (%s), from %s to %s",
               phi_trend_show_change(trend, shift->before, shift->after).text,
               phi_show_growth((uint64_t)shift->before, (uint64_t)shift->after).text,
               phi_trend_show(trend, shift->before).text, phi_trend_show(trend, shift->after).text);
    return printable(text);
}

char *phi_step_remark(const phi_trend *trend, const phi_trend_step *step)
{
    char *text = phi_strdup("");
    PHI_AUTO char *earliest = phi_trend_label_at(trend, step->shift.earliest);
    PHI_AUTO char *latest = phi_trend_label_at(trend, step->shift.latest);
    if (!step->shift.is_drift && strcmp(earliest, latest) != 0)
        phi_append(&text, "It may lie anywhere from %s to %s.", earliest, latest);
    if (!step->shift.is_confirmed)
        phi_append(&text, "%sNot yet confirmed: only the newest %s it.", *text ? " " : "",
                   step->after.count > 1 ? "runs show" : "run shows");
    return text;
}

char *phi_past_call_name(const phi_past_call *call)
{
    if (*call->guess)
        return printable(phi_format("%s?", call->guess));
    PHI_AUTO char *qualified = phi_name_qualified(call->function);
    return printable(phi_name_without_templates(qualified, "<…>"));
}

char *phi_past_call_source(const phi_past_call *call)
{
    if (!*call->file)
        return phi_text_printable(*call->guess ? call->function : call->module);
    const char *name = basename(call->file);
    return printable(call->line ? phi_format("%s:%u", name, (unsigned)call->line)
                                : phi_strdup(name));
}

phi_drawn_systems phi_trend_drawn(const phi_trend *trend, size_t top)
{
    phi_drawn_systems systems = {0};
    phi_map seen = {0};
    *PHI_PUSH(&systems) = trend->subject;
    phi_map_number(&seen, (uintptr_t)trend->subject);
    for (size_t i = phi_trend_first_shown(trend, top); i < trend->steps.count; i++)
        if (phi_map_number(&seen, (uintptr_t)trend->steps.items[i].system) > systems.count)
            *PHI_PUSH(&systems) = trend->steps.items[i].system;
    phi_map_fini(&seen);
    return systems;
}

/* Each bar is the median of its runs, but the last is the newest run alone. */
phi_trend_line phi_trend_sparkline(const phi_trend *trend, const phi_past_system *system)
{
    PHI_AUTO phi_reading *readings = phi_readings_by_run(trend, system);
    PHI_AUTO double *values = phi_zalloc(trend->runs.count, sizeof *values);
    size_t count = 0;
    phi_trend_line line = {.low = trend->judged_runs ? INFINITY : 0};
    for (size_t place = 0; place < trend->runs.count; place++) {
        if (!phi_trend_run_at(trend, place)->is_judged)
            continue;
        line.last = values[count++] = (double)readings[trend->line[place]].value;
        line.low = PHI_MIN(line.low, line.last);
        line.high = PHI_MAX(line.high, line.last);
    }
    line.first = values[0];

    /* So that a difference of a few bytes does not fill the height. */
    double span = PHI_MAX(line.high - line.low, PHI_MAX(4 * trend->desc.min_share * line.low, 1));
    uint64_t bars[BARS];
    size_t bar_count = PHI_MIN(count, BARS);
    for (size_t i = 0; i < bar_count; i++) {
        size_t from = i + 1 < bar_count ? i * (count - 1) / (bar_count - 1) : count - 1;
        size_t to = i + 1 < bar_count ? (i + 1) * (count - 1) / (bar_count - 1) : count;
        double share = (phi_median(values + from, to - from) - line.low) / span;
        bars[i] = (uint64_t)lround(share * BAR_HEIGHTS);
    }
    line.bars = phi_sparkline(bars, bar_count, BAR_HEIGHTS);
    return line;
}
