#include "history/doubts.h"

#include "history/runs.h"
#include "util/text.h"
#include "util/units.h"

#include <math.h>

enum { LISTED_MAX = 5, ENOUGH_RUNS = 10, YOUNG_RUNS_MAX = 20 };

static void add(phi_trend *trend, const char *kind, char *message)
{
    *PHI_PUSH(&trend->caveats) = (phi_trend_caveat){kind, message};
}

static const char *is_or_are(size_t count) { return count == 1 ? "is" : "are"; }

static void add_missing_label(phi_trend *trend)
{
    size_t count = trend->unlabelled_runs;
    if (count)
        add(trend, "missing_label",
            phi_format("%s run%s without the label '%s' %s left out", phi_show_count(count).text,
                       phi_plural(count), trend->desc.by, is_or_are(count)));
}

static void add_unread_runs(phi_trend *trend)
{
    size_t count = trend->unread_folders.count;
    if (count)
        add(trend, "unreadable_runs",
            phi_format("%s run%s %s left out, since runs.parquet is missing or forbidden%s in %s; "
                       "mend its permissions, or remove the folder",
                       phi_show_count(count).text, phi_plural(count), is_or_are(count),
                       count > 1 ? ", as" : "", trend->unread_folders.items[0]));
}

/* Caveats are stored worst first. */
static phi_label_pair worst_caveat(const phi_past_run *run)
{
    return run->caveats.count ? run->caveats.items[0]
                              : (phi_label_pair){"other", "it is not whole"};
}

static void add_broken_runs(phi_trend *trend)
{
    size_t count = 0;
    PHI_AUTO char *list = phi_strdup("");
    for (size_t i = trend->runs.count; i-- > 0;) {
        const phi_past_run *run = &trend->runs.items[i];
        if (!run->is_whole && count++ < LISTED_MAX)
            phi_append(&list, "%s%s (%s)", *list ? ", " : "", run->label, worst_caveat(run).key);
    }
    const phi_past_run *newest = &trend->runs.items[trend->runs.count - 1];
    if (!newest->is_judged)
        add(trend, "newest_not_judged",
            phi_format("the newest run, of %s %s, is not judged: %s", trend->desc.by, newest->label,
                       worst_caveat(newest).value));
    if (count > !newest->is_judged)
        add(trend, "runs_not_whole",
            phi_format("%s run%s %s not whole, and %s: %s%s%s", phi_show_count(count).text,
                       phi_plural(count), is_or_are(count),
                       trend->desc.trusts_all ? "may make or hide a step" : "not judged", list,
                       count > LISTED_MAX ? " and older ones" : "",
                       trend->desc.trusts_all ? "" : "; --all-runs judges every run"));
}

static void add_kinds_of_run(phi_trend *trend)
{
    const phi_past_run *newest = NULL;
    size_t alike = 0, sampled = 0, attached = 0;
    for (size_t i = trend->runs.count; i-- > 0;) {
        const phi_past_run *run = &trend->runs.items[i];
        if (!run->is_judged)
            continue;
        newest = newest ?: run;
        alike += phi_runs_are_alike(run, newest);
        sampled += run->sample_bytes > 0;
        attached += run->is_attached;
    }
    if (sampled)
        add(trend, "sampled",
            phi_format("%s run%s %s sampled, so a step within the error of sampling shows late or "
                       "not at all",
                       phi_show_count(sampled).text, phi_plural(sampled), is_or_are(sampled)));
    if (attached)
        add(trend, "attached",
            phi_format("%s run%s began in a running game, without its earlier blocks, so attaching "
                       "at another moment can make or hide a step",
                       phi_show_count(attached).text, phi_plural(attached)));
    if (alike < trend->judged_runs)
        add(trend, "recorded_differently",
            phi_strdup("the runs differ in --sample or --pid. Each is compared only with those "
                       "recorded like it, so a step at the switch is not seen"));
    if (alike < PHI_SHIFT_RUNS_MIN)
        add(trend, "too_few_runs",
            phi_format("it takes %d comparable runs to tell a step from noise, and there %s %zu",
                       PHI_SHIFT_RUNS_MIN, is_or_are(alike), alike));
    else if (alike < ENOUGH_RUNS)
        add(trend, "few_runs",
            phi_format("%zu runs say little of the noise, so only a very clear step shows", alike));
}

static void add_one_label(phi_trend *trend)
{
    const char *label = NULL;
    for (size_t i = 0; i < trend->runs.count; i++) {
        const phi_past_run *run = &trend->runs.items[i];
        if (run->is_judged && label && run->label != label)
            return;
        label = run->is_judged ? run->label : label;
    }
    trend->has_one_label = true;
    if (trend->judged_runs >= PHI_SHIFT_RUNS_MIN)
        add(trend, "one_label",
            phi_format("all judged runs have the %s '%s', and a step can only fall between labels; "
                       "give each version its own, or choose another key with --by",
                       trend->desc.by, label));
}

/* A step needs two runs before it, so one after the first run would pass in silence. */
static void add_lone_first_run(phi_trend *trend)
{
    if (trend->judged_runs < PHI_SHIFT_RUNS_MIN || trend->runs.count > YOUNG_RUNS_MAX)
        return;
    const phi_past_run *first = NULL, *second = NULL;
    PHI_AUTO phi_reading *readings = phi_readings_by_run(trend, trend->subject);
    uint64_t low = UINT64_MAX, high = 0, error = 0;
    size_t count = 0;
    for (size_t place = 0; place < trend->runs.count && count <= PHI_SIDE_RUNS; place++) {
        const phi_past_run *run = phi_trend_run_at(trend, place);
        const phi_reading *reading = &readings[trend->line[place]];
        if (!run->is_judged || (first && !phi_runs_are_alike(run, first)))
            continue;
        error = PHI_MAX(error, reading->error);
        if (!count++) {
            first = run;
            continue;
        }
        second = second ?: run;
        low = PHI_MIN(low, reading->value);
        high = PHI_MAX(high, reading->value);
    }
    if (!second || count < PHI_SHIFT_RUNS_MIN || first->label == second->label)
        return;
    uint64_t value = readings[trend->line[first->place]].value;
    uint64_t gap = value < low ? low - value : value > high ? value - high : 0;
    if (gap > 3 * (high - low) + 2 * error &&
        (double)gap >= fmax(trend->desc.min_amount, trend->desc.min_share * (double)value))
        add(trend, "first_run_differs",
            phi_format(
                "%s changed by %s at %s %s, but one run before it cannot tell a step from an "
                "outlier; add another run of %s",
                trend->subject->name,
                phi_show_change(value, value < low ? low : high,
                                trend->desc.metric->counts_calls ? phi_show_count : phi_show_bytes)
                    .text,
                trend->desc.by, second->label, first->label));
}

typedef const char *value_reader(const phi_past_run *run, const char *key);

static const char *read_label(const phi_past_run *run, const char *key)
{
    return phi_label_pairs_find(&run->labels, key);
}

static const char *read_column(const phi_past_run *run, const char *key)
{
    return strcmp(key, "program") == 0 ? run->program : run->selection;
}

typedef struct {
    const char *value;
    size_t first, last; /* runs */
    PHI_VECTOR(double) totals;
} group;

/* Whether a key's values name workloads or platforms: they are few, take turns, and differ in
 * memory. A column's values need not take turns. */
static void add_mixture(phi_trend *trend, const char *key, value_reader *read)
{
    PHI_AUTO PHI_VECTOR(group) groups = {0};
    phi_map numbers = {0};
    for (size_t i = 0; i < trend->runs.count; i++) {
        const char *value =
            trend->runs.items[i].is_judged ? read(&trend->runs.items[i], key) : NULL;
        if (!value)
            continue;
        uint32_t at = phi_map_number(&numbers, (uintptr_t)value) - 1;
        group *own = PHI_AT(&groups, at);
        *own = (group){value, own->value ? own->first : i, i, own->totals};
        *PHI_PUSH(&own->totals) = (double)trend->total.readings.items[i].value;
    }
    phi_map_fini(&numbers);

    double low = INFINITY, high = 0;
    bool is_mixed = read == read_column;
    PHI_AUTO char *list = phi_strdup("");
    for (size_t i = 0; i < groups.count; i++) {
        group *own = &groups.items[i];
        double median = phi_median(own->totals.items, own->totals.count);
        low = PHI_MIN(low, median);
        high = PHI_MAX(high, median);
        is_mixed |= i && own->first < own[-1].last && 2 * groups.count <= trend->judged_runs;
        if (i < LISTED_MAX)
            phi_append(&list, "%s'%s'", i ? ", " : "", own->value);
        free(own->totals.items);
    }
    if (is_mixed && high > low * (1 + trend->desc.min_share))
        add(trend, "mixed_runs",
            phi_format("the runs differ in %s (%s%s) and with it in memory, which can make or hide "
                       "a step; choose one with --where %s=VALUE",
                       key, list, groups.count > LISTED_MAX ? " and more" : "", key));
}

static void add_mixtures(phi_trend *trend)
{
    phi_strings keys = {0};
    phi_strings_intern(&keys, trend->desc.by);
    for (size_t i = 0; i < trend->runs.count; i++)
        for (size_t j = 0; j < trend->runs.items[i].labels.count; j++)
            phi_strings_intern(&keys, trend->runs.items[i].labels.items[j].key);
    for (size_t i = 1; i < keys.texts.count; i++)
        add_mixture(trend, keys.texts.items[i], read_label);
    static const char *const columns[] = {"program", "selection"};
    for (size_t i = 0; i < PHI_COUNT(columns); i++)
        if (!phi_strings_find(&keys, columns[i], &(uint32_t){0}))
            add_mixture(trend, columns[i], read_column);
    phi_strings_fini(&keys);
}

/* The value of a label that is the same in all runs of a side; else NULL. */
static const char *steady_label(const phi_trend *trend, const phi_step_side *side, const char *key)
{
    const char *value = read_label(&trend->runs.items[side->runs[0]], key);
    for (size_t i = 1; i < side->count; i++)
        if (read_label(&trend->runs.items[side->runs[i]], key) != value)
            return NULL;
    return value;
}

/* What else changed with a step, each after a semicolon; to be freed. */
static char *describe_differences(const phi_trend *trend, const phi_trend_step *step)
{
    const phi_past_run *old = phi_trend_run_at(trend, step->previous),
                       *new = phi_trend_run_at(trend, step->shift.first);
    char *text = phi_strdup("");
    if (fabs((double)new->frames - (double)old->frames) > 0.01 * (double)old->frames &&
        old->frames && new->frames)
        phi_append(&text, "; it has %s frame%s instead of %s", phi_show_count(new->frames).text,
                   phi_plural(new->frames), phi_show_count(old->frames).text);
    for (size_t i = 0; i < new->caveats.count; i++)
        if (!phi_label_pairs_find(&old->caveats, new->caveats.items[i].key))
            phi_append(&text, "; %s", new->caveats.items[i].value);
    for (size_t i = 0; i < old->caveats.count; i++)
        if (!phi_label_pairs_find(&new->caveats, old->caveats.items[i].key))
            phi_append(&text, "; in the run before, %s", old->caveats.items[i].value);
    for (size_t i = 0; step->before.count == PHI_SIDE_RUNS && i < new->labels.count; i++) {
        const char *key = new->labels.items[i].key, *was = steady_label(trend, &step->before, key),
                   *is = steady_label(trend, &step->after, key);
        if (was && is && was != is && strcmp(key, trend->desc.by) != 0)
            phi_append(&text, "; its %s is '%s' instead of '%s'", key, is, was);
    }
    return text;
}

/* Those that are regroupings, or else those that are only faint; to be freed. */
static char *list_steps(const phi_trend *trend, const phi_trend_step *steps, size_t count,
                        bool regroupings)
{
    char *list = phi_strdup("");
    size_t listed = 0;
    for (const phi_trend_step *step = steps; step < steps + count; step++) {
        bool is_wanted = regroupings ? step->is_regrouping : step->is_faint && !step->is_regrouping;
        if (is_wanted && listed++ < LISTED_MAX)
            phi_append(
                &list, "%s%s %s", *list ? ", " : "", step->system->name,
                phi_show_change((uint64_t)step->shift.before, (uint64_t)step->shift.after,
                                trend->desc.metric->counts_calls ? phi_show_count : phi_show_bytes)
                    .text);
    }
    if (listed > LISTED_MAX)
        phi_append(&list, " and %zu more", listed - LISTED_MAX);
    return list;
}

/* For the steps at one run. */
static void add_doubts_at(phi_trend *trend, const phi_trend_step *steps, size_t count)
{
    const char *label = phi_trend_run_at(trend, steps->shift.first)->label;
    PHI_AUTO char *moved = list_steps(trend, steps, count, true);
    PHI_AUTO char *faint = list_steps(trend, steps, count, false);
    if (*moved)
        add(trend, "regrouped",
            phi_format("at %s %s, memory only changed its system, which is no step: %s",
                       trend->desc.by, label, moved));
    if (*faint)
        add(trend, "small_jumps",
            phi_format("at %s %s, these jumps are within the total's noise, and count once three "
                       "runs show them: %s",
                       trend->desc.by, label, faint));
    const phi_trend_step *real = NULL;
    for (const phi_trend_step *step = steps; !real && step < steps + count; step++)
        if (!step->is_regrouping && !step->is_faint && !step->shift.is_drift)
            real = step;
    PHI_AUTO char *differences = real ? describe_differences(trend, real) : NULL;
    if (differences && *differences)
        add(trend, "runs_differ",
            phi_format("the step at %s %s may come from how that run differs:%s", trend->desc.by,
                       label, differences + 1));
}

void phi_trend_find_doubts(phi_trend *trend)
{
    add_broken_runs(trend);
    add_unread_runs(trend);
    add_one_label(trend);
    add_lone_first_run(trend);
    add_kinds_of_run(trend);
    add_missing_label(trend);
    add_mixtures(trend);
    const phi_trend_step *steps = trend->steps.items;
    for (size_t first = 0, end = 0; first < trend->steps.count; first = end) {
        while (end < trend->steps.count && steps[end].shift.first == steps[first].shift.first)
            end++;
        add_doubts_at(trend, &steps[first], end - first);
    }
}
