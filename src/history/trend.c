#include "history/trend.h"

#include "history/causes.h"
#include "history/doubts.h"
#include "history/runs.h"

#include <math.h>

/* How far apart noise may put the same change in a system and in the total. */
enum { SLACK_RUNS = 10 };

/* Where threads race, a small system that never varied before can jump for one run. So in a game
 * whose total varies by more, an unconfirmed step in an automatic system needs this share of it. */
#define FAINT_SHARE_MAX 0.0025

/* The judged runs that were recorded in one way, with room for one series. */
typedef struct {
    phi_trend *trend;
    PHI_VECTOR(size_t) places;
    double *values, *errors;
    phi_series series;
    double faint_amount;
} cohort;

static void fill_series(cohort *runs, const phi_past_system *system)
{
    PHI_AUTO phi_reading *readings = phi_readings_by_run(runs->trend, system);
    for (size_t i = 0; i < runs->places.count; i++) {
        const phi_reading *reading = &readings[runs->trend->line[runs->places.items[i]]];
        runs->values[i] = (double)reading->value;
        runs->errors[i] = (double)reading->error;
    }
}

static phi_step_side side_of(const cohort *runs, size_t from, size_t to)
{
    phi_step_side side = {0};
    for (size_t i = from; i < to && side.count < PHI_SIDE_RUNS; i++)
        side.runs[side.count++] = runs->trend->line[runs->places.items[i]];
    return side;
}

static void add_steps(cohort *runs, const phi_past_system *system)
{
    fill_series(runs, system);
    PHI_AUTO phi_shifts shifts = phi_shifts_find(&runs->series);
    const size_t *places = runs->places.items;
    for (size_t i = 0; places && i < shifts.count; i++) {
        phi_shift shift = shifts.items[i];
        size_t from = i ? PHI_MIN(shifts.items[i - 1].last, shift.first - 1) : 0;
        size_t to = i + 1 < shifts.count ? shifts.items[i + 1].first : runs->places.count;
        phi_trend_step step = {
            system,
            shift,
            places[shift.first - 1],
            side_of(runs, PHI_MAX(from + PHI_SIDE_RUNS, shift.first) - PHI_SIDE_RUNS, shift.first),
            side_of(runs, shift.last, PHI_MAX(to, shift.last + 1)),
            .is_regrouping = false};
        step.is_faint = !shift.is_confirmed && !system->is_declared &&
                        system != runs->trend->subject &&
                        fabs(shift.after - shift.before) < runs->faint_amount;
        step.shift.first = places[shift.first];
        step.shift.last = places[shift.last];
        step.shift.latest = places[shift.latest];
        /* A run that was passed over may have had the step already. */
        size_t earliest = places[shift.earliest - 1];
        const char *label = phi_trend_run_at(runs->trend, earliest)->label;
        while (phi_trend_run_at(runs->trend, earliest)->label == label)
            earliest++;
        step.shift.earliest = earliest;
        step.shift.before = round(shift.before);
        step.shift.after = round(shift.after);
        *PHI_PUSH(&runs->trend->steps) = step;
    }
}

static void search_cohort(phi_trend *trend, const phi_past_run *model, bool *is_taken)
{
    size_t count = trend->runs.count;
    PHI_AUTO double *room = phi_zalloc(2 * count, sizeof *room);
    PHI_AUTO bool *may_shift = phi_zalloc(count, sizeof *may_shift);
    cohort runs = {trend, .values = room, room + count};
    const char *label = NULL;
    for (size_t place = 0; place < count; place++) {
        const phi_past_run *run = phi_trend_run_at(trend, place);
        if (!run->is_judged || !phi_runs_are_alike(run, model))
            continue;
        is_taken[place] = true;
        may_shift[runs.places.count] = run->label != label;
        label = run->label;
        *PHI_PUSH(&runs.places) = place;
    }
    runs.series = (phi_series){
        runs.values,           runs.errors, may_shift, runs.places.count, trend->desc.min_amount,
        trend->desc.min_share, .peers = 1};
    for (size_t i = 0; i < trend->systems.count; i++) {
        fill_series(&runs, &trend->systems.items[i]);
        runs.series.peers += phi_series_varies(&runs.series);
    }
    add_steps(&runs, &trend->total);
    runs.faint_amount =
        fmin(phi_series_noise(&runs.series), FAINT_SHARE_MAX * runs.values[runs.places.count - 1]);
    for (size_t i = 0; i < trend->systems.count; i++)
        add_steps(&runs, &trend->systems.items[i]);
    free(runs.places.items);
}

static int compare_steps(const void *left, const void *right)
{
    const phi_trend_step *a = left, *b = right;
    if (a->shift.first != b->shift.first)
        return a->shift.first < b->shift.first ? -1 : 1;
    double size_a = fabs(phi_step_delta(a)), size_b = fabs(phi_step_delta(b));
    return (size_a < size_b) - (size_a > size_b) ?: strcmp(a->system->name, b->system->name);
}

static bool comes_or_goes(const phi_trend_step *step)
{
    return !step->shift.is_drift && !step->system->is_declared &&
           (step->shift.before == 0 || step->shift.after == 0);
}

/* A renamed class, or a build without its symbols, changes the names of systems and of their sites
 * alike. All that is left to go by is that as much comes as goes. */
static void mark_renamings(const phi_trend *trend, phi_trend_step *steps, size_t count)
{
    double come = 0, gone = 0;
    for (phi_trend_step *step = steps; step < steps + count; step++) {
        bool is_candidate = comes_or_goes(step) && step->system != &trend->total;
        come += is_candidate ? step->shift.after : 0;
        gone += is_candidate ? step->shift.before : 0;
    }
    bool is_even = fabs(come - gone) <= trend->desc.min_share * gone;
    for (phi_trend_step *step = steps; step < steps + count; step++) {
        if (!comes_or_goes(step) || step->system == &trend->total)
            continue;
        step->is_regrouping |= is_even;
        for (phi_trend_step *other = steps; !step->is_regrouping && other < steps + count; other++)
            if (!other->is_regrouping && comes_or_goes(other) && other->system != &trend->total &&
                fabs(phi_step_delta(step) + phi_step_delta(other)) <=
                    trend->desc.min_share * fabs(phi_step_delta(step)))
                step->is_regrouping = other->is_regrouping = true;
    }
}

/* Whether the systems' steps at that time make up at least half of this step of the total. */
static bool is_explained(const phi_trend *trend, const phi_trend_step *total)
{
    double sum = 0;
    for (size_t i = 0; i < trend->steps.count; i++) {
        const phi_trend_step *step = &trend->steps.items[i];
        if (step->system != &trend->total && step->shift.first <= total->shift.last + SLACK_RUNS &&
            total->shift.first <= step->shift.last + SLACK_RUNS)
            sum +=
                phi_step_delta(step) * (step->shift.first == total->shift.first ||
                                        (phi_step_delta(step) > 0) == (phi_step_delta(total) > 0));
    }
    return sum / phi_step_delta(total) >= 0.5;
}

static void release_step(phi_trend_step *step)
{
    for (size_t i = 0; i < step->sites.count; i++)
        free(step->sites.items[i].stack.items);
    free(step->sites.items);
}

static bool is_asked_for(const phi_trend *trend, const phi_trend_step *step)
{
    if (trend->desc.system)
        return step->system == trend->subject;
    return step->system != &trend->total || !is_explained(trend, step);
}

static bool is_real(const phi_trend *trend, const phi_trend_step *step)
{
    (void)trend;
    return !step->is_regrouping && !step->is_faint;
}

static void keep_steps(phi_trend *trend, bool (*keeps)(const phi_trend *, const phi_trend_step *))
{
    PHI_AUTO bool *is_kept = phi_zalloc(trend->steps.count + 1, sizeof *is_kept);
    for (size_t i = 0; i < trend->steps.count; i++)
        is_kept[i] = keeps(trend, &trend->steps.items[i]);
    size_t kept = 0;
    for (size_t i = 0; i < trend->steps.count; i++) {
        if (is_kept[i])
            trend->steps.items[kept++] = trend->steps.items[i];
        else
            release_step(&trend->steps.items[i]);
    }
    trend->steps.count = kept;
}

static void find_steps(phi_trend *trend)
{
    PHI_AUTO bool *is_taken = phi_zalloc(trend->runs.count, sizeof *is_taken);
    for (size_t place = 0; place < trend->runs.count; place++)
        if (!is_taken[place] && phi_trend_run_at(trend, place)->is_judged)
            search_cohort(trend, phi_trend_run_at(trend, place), is_taken);
    PHI_SORT(&trend->steps, compare_steps);
    phi_trend_step *steps = trend->steps.items;
    for (size_t first = 0, end = 0; first < trend->steps.count; first = end) {
        while (end < trend->steps.count && steps[end].shift.first == steps[first].shift.first)
            end++;
        mark_renamings(trend, &steps[first], end - first);
    }
    keep_steps(trend, is_asked_for);
}

int phi_trend_find(phi_trend *trend, phi_engine *engine, phi_error *error)
{
    if (phi_trend_read(trend, engine, error) < 0)
        return -1;
    find_steps(trend);
    if (phi_trend_find_causes(trend, engine, error) < 0)
        return -1;
    phi_trend_find_doubts(trend);
    keep_steps(trend, is_real);
    return 0;
}

void phi_trend_fini(phi_trend *trend)
{
    for (size_t i = 0; i < trend->runs.count; i++) {
        free(trend->runs.items[i].labels.items);
        free(trend->runs.items[i].caveats.items);
    }
    for (size_t i = 0; i < trend->systems.count; i++)
        free(trend->systems.items[i].readings.items);
    for (size_t i = 0; i < trend->steps.count; i++)
        release_step(&trend->steps.items[i]);
    for (size_t i = 0; i < trend->caveats.count; i++)
        free(trend->caveats.items[i].message);
    free(trend->runs.items);
    free(trend->line);
    phi_texts_fini(&trend->unread_folders);
    free(trend->total.readings.items);
    free(trend->systems.items);
    free(trend->steps.items);
    free(trend->caveats.items);
    phi_strings_fini(&trend->texts);
}
