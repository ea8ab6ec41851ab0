#include "history/shifts.h"

#include "history/ramp.h"
#include "util/sort.h"

#include <math.h>
#include <stdint.h>

enum {
    HOLD_RUNS = 3,      /* what comes back sooner is noise */
    NOISE_REACH = 200,  /* runs on either side of a jump that tell the noise */
    LONE_MAX = 2,       /* so many outliers do not make a steady series noisy */
    TAIL_RUNS_MIN = 50, /* fewer do not show whether the noise has a heavy tail */
    DRIFT_RUNS_MIN = 7,
    JOIN_REACH = 30,
    STEP_LEVEL_RUNS = 5,
    SPLIT_LEVEL_RUNS = 200,
    QUANTILES = 21,
    LIKELY_LOG_RATIO = 4, /* a split that is so much less likely than the best is ruled out */
};

#define MARGIN_MIN 1.5 /* of a step over the noise */

typedef struct {
    const phi_series *series;
    const double *values;
    double *smooth; /* the median of five, which keeps steps and drifts but no excursion */
    double evidence_min;
    phi_shifts found;
} search;

typedef PHI_VECTOR(size_t) positions;

typedef struct {
    size_t at, earliest, latest;
} split;

typedef PHI_VECTOR(split) split_list;

static int compare_values(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double phi_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_values);
    return count ? (values[(count - 1) / 2] + values[count / 2]) / 2 : 0;
}

static double median_of_three(double a, double b, double c)
{
    return PHI_MAX(PHI_MIN(a, b), PHI_MIN(PHI_MAX(a, b), c));
}

/* The ends repeat, so the last run is never taken for an excursion. */
static double smooth_at(const double *values, size_t count, size_t at)
{
    double a = values[at > 2 ? at - 2 : 0], b = values[at > 1 ? at - 1 : 0],
           c = values[PHI_MIN(at + 1, count - 1)], d = values[PHI_MIN(at + 2, count - 1)];
    return median_of_three(values[at], PHI_MAX(PHI_MIN(a, b), PHI_MIN(c, d)),
                           PHI_MIN(PHI_MAX(a, b), PHI_MAX(c, d)));
}

static size_t back(size_t at, size_t runs) { return at - PHI_MIN(at, runs); }

static double least_shift(const phi_series *series, double level)
{
    return PHI_MAX(series->min_amount, series->min_share * level);
}

static bool is_large(const phi_series *series, const phi_shift *shift)
{
    return shift->after != shift->before &&
           fabs(shift->after - shift->before) >= least_shift(series, shift->before);
}

static bool varies(const phi_series *series, size_t from, size_t to)
{
    phi_shift range = {.before = INFINITY};
    for (size_t i = from; i < to; i++) {
        range.before = PHI_MIN(range.before, series->values[i]);
        range.after = PHI_MAX(range.after, series->values[i]);
    }
    return to - from > 1 && is_large(series, &range);
}

bool phi_series_varies(const phi_series *series) { return varies(series, 0, series->count); }

double phi_series_noise(const phi_series *series)
{
    double noise = 0;
    for (size_t i = back(series->count, NOISE_REACH); i < series->count; i++)
        noise = fmax(noise, fabs(series->values[i] - smooth_at(series->values, series->count, i)));
    return noise;
}

/* The median change from one run to the next, without the one at `skipped`. */
static double usual_change(const double *values, size_t from, size_t to, size_t skipped)
{
    PHI_AUTO double *changes = phi_zalloc(to - from, sizeof *changes);
    size_t count = 0;
    for (size_t i = from + 1; i < to; i++)
        if (i != skipped)
            changes[count++] = fabs(values[i] - values[i - 1]);
    phi_median(changes, count);
    return count ? changes[(count - 1) / 2] : 0;
}

/* The levels on both sides, within [from, to). Where the runs have two modes, a median can jump
 * from one to the other, so the height is the median of the quantiles' differences. */
static phi_shift measure_step(const search *in, size_t from, size_t at, size_t to, size_t reach)
{
    size_t before = PHI_MIN(at - from, reach), after = PHI_MIN(to - at, reach);
    PHI_AUTO double *sorted = phi_zalloc(before + after, sizeof *sorted);
    memcpy(sorted, in->values + at - before, (before + after) * sizeof *sorted);
    double level = phi_median(sorted, before), heights[QUANTILES];
    phi_median(sorted + before, after);
    for (size_t i = 0; i < QUANTILES; i++)
        heights[i] = sorted[before + (2 * i + 1) * after / (2 * QUANTILES)] -
                     sorted[(2 * i + 1) * before / (2 * QUANTILES)];
    return (phi_shift){at,
                       at,
                       at,
                       at,
                       level,
                       PHI_MAX(level + phi_median(heights, QUANTILES), 0),
                       .is_confirmed = in->series->count - at >= HOLD_RUNS};
}

/* How far all of the next runs lie beyond those before; 0 or less if they do not. */
static double gap_at(const search *in, size_t at)
{
    const double *values = in->values;
    double sign = values[at] > values[at - 1] ? 1 : -1, nearest = INFINITY;
    for (size_t i = at; i < PHI_MIN(at + HOLD_RUNS, in->series->count); i++)
        nearest = PHI_MIN(nearest, sign * values[i]);
    double usual = median_of_three(values[at > 2 ? at - 3 : 0], values[at - 2], values[at - 1]);
    return nearest - PHI_MAX(sign * usual, sign * values[at - 1]);
}

/* The run before `at` is left out: between an outlier and a step, it would look like a dip. */
static void sort_excursions(const search *in, size_t from, size_t to, size_t at, double *excursions)
{
    for (size_t i = from; i < to; i++)
        excursions[i - from] = i + 1 == at ? 0 : fabs(in->values[i] - in->smooth[i]);
    phi_median(excursions, to - from);
}

/* What a gap must exceed to be a step. The factors come from `scripts/bench trend alarms`. */
static double gap_needed(const search *in, size_t at, double gap)
{
    const phi_series *series = in->series;
    size_t from = back(at, NOISE_REACH), to = PHI_MIN(at + NOISE_REACH, series->count);
    size_t count = to - from;
    double excursions[2 * NOISE_REACH] = {0};
    sort_excursions(in, from, to, at, excursions);

    /* One bad commit that was taken back must not hide every later step, unless it looked alike. */
    double noise = excursions[count - 1 - LONE_MAX];
    double usual = usual_change(in->values, from, to, at);
    bool is_steady = noise < least_shift(series, in->values[at - 1]) / 2 ||
                     (count >= TAIL_RUNS_MIN && noise < 5 * usual);
    for (size_t i = count - LONE_MAX; i < count; i++)
        if (!is_steady || excursions[i] < 3 * noise || fabs(excursions[i] - gap) < gap / 4)
            noise = excursions[i];

    /* Few runs say little of the noise, and a heavy tail promises more than it has shown. */
    double margin = MARGIN_MIN + 60 / pow((double)count - 2, 1.5);
    double tail_start = excursions[count - 1 - PHI_MAX(count / 20, LONE_MAX)];
    if (series->count - at < HOLD_RUNS && !is_steady)
        margin *= PHI_MAX(1, noise / PHI_MAX(1.5 * tail_start, noise / 8));
    noise = PHI_MAX(noise, usual);
    return PHI_MAX(noise * margin, 1.5 * PHI_MAX(series->errors[at - 1], series->errors[at]));
}

/* Spares most gaps of a noisy series the sorting in gap_needed. */
static bool is_commonplace(const search *in, size_t at, double gap)
{
    size_t larger = 0, to = PHI_MIN(at + NOISE_REACH, in->series->count);
    for (size_t i = back(at, NOISE_REACH); i < to && larger <= LONE_MAX; i++)
        larger += i + 1 != at && MARGIN_MIN * fabs(in->values[i] - in->smooth[i]) >= gap;
    return larger > LONE_MAX;
}

static positions find_jumps(const search *in)
{
    const phi_series *series = in->series;
    positions jumps = {0};
    for (size_t at = PHI_SHIFT_RUNS_MIN - 1; at < series->count; at++) {
        double gap = series->may_shift[at] ? gap_at(in, at) : 0;
        if (gap > least_shift(series, in->values[at - 1]) / 2 && !is_commonplace(in, at, gap) &&
            gap > gap_needed(in, at, gap))
            *PHI_PUSH(&jumps) = at;
    }
    return jumps;
}

/* For each value, the sum of the ranks before it. Equal values share their mean rank, from 0. */
static double *sum_ranks(const double *values, size_t count)
{
    struct {
        uint64_t key, at;
    } *order = phi_zalloc(count, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = (__typeof__(*order)){(uint64_t)values[i], i};
    phi_sort_by_key(order, count, sizeof *order);
    double *sums = phi_zalloc(count + 1, sizeof *sums);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && order[end].key == order[first].key)
            end++;
        for (size_t i = first; i < end; i++)
            sums[order[i].at + 1] = (double)(first + end - 1) / 2;
    }
    for (size_t i = 0; i < count; i++)
        sums[i + 1] += sums[i];
    free(order);
    return sums;
}

/* Minus the log of a bound on the chance that shuffled runs split this well: Mann and Whitney's U,
 * by its normal tail, and by the number of partitions of U, which is tighter for a short side. */
static double evidence_of(double before, double after, double rank_sum)
{
    double pairs = before * after, u = rank_sum - before * (before - 1) / 2;
    u = PHI_MIN(u, pairs - u);
    double normal = 6 * (pairs / 2 - u) * (pairs / 2 - u) / (pairs * (before + after + 1));
    if (u > pairs / 4)
        return normal;
    double orders = lgamma(before + after + 1) - lgamma(before + 1) - lgamma(after + 1);
    return PHI_MAX(normal, orders - M_PI * sqrt(2 * u / 3));
}

static double share_near(const double *values, size_t from, size_t to, size_t at, double reach)
{
    size_t near = 0;
    for (size_t i = from; i < to; i++)
        near += i != at && fabs(values[i] - values[at]) <= reach;
    return (double)near / (double)(to - from) + 1.0 / SPLIT_LEVEL_RUNS;
}

/* Ranks cannot tell which side a run at the edge is on. So each run counts for the side that has
 * more values like its own, and the likeliest split wins. */
static split settle_split(const search *in, size_t from, size_t at, size_t to)
{
    phi_shift step = measure_step(in, from, at, to, SPLIT_LEVEL_RUNS);
    double reach = fabs(step.after - step.before) / 2, fits[2 * SPLIT_LEVEL_RUNS] = {0};
    from = at - PHI_MIN(at - from, SPLIT_LEVEL_RUNS);
    to = PHI_MIN(to, at + SPLIT_LEVEL_RUNS);
    for (size_t i = from; i + 1 < to; i++)
        fits[i + 1 - from] = fits[i - from] + log(share_near(in->values, from, at, i, reach) /
                                                  share_near(in->values, at, to, i, reach));
    split best = {at, at, at};
    for (size_t i = from + 1; i < to; i++)
        if (in->series->may_shift[i] && fits[i - from] > fits[best.at - from])
            best = (split){i, i, i};
    for (size_t i = from + 1; i < to; i++)
        if (in->series->may_shift[i] && fits[i - from] > fits[best.at - from] - LIKELY_LOG_RATIO)
            best = (split){best.at, PHI_MIN(best.earliest, i), PHI_MAX(best.latest, i)};
    return best;
}

static void find_splits(const search *in, size_t from, size_t to, split_list *splits)
{
    if (!varies(in->series, from, to))
        return;
    PHI_AUTO double *sums = sum_ranks(in->values + from, to - from);
    size_t best = 0;
    double most = in->evidence_min;
    for (size_t i = from + 1; i < to; i++) {
        double evidence = evidence_of((double)(i - from), (double)(to - i), sums[i - from]);
        if (in->series->may_shift[i] && evidence > most) {
            best = i;
            most = evidence;
        }
    }
    if (!best)
        return;
    split found = settle_split(in, from, settle_split(in, from, best, to).at, to);
    find_splits(in, from, found.at, splits);
    *PHI_PUSH(splits) = found;
    find_splits(in, found.at, to, splits);
}

/* Least squares, with the rare outliers cut back. Its positions are those of the whole series. */
static phi_ramp fit_ramp(const search *in, size_t from, size_t at, size_t to)
{
    PHI_AUTO double *tamed = phi_zalloc(to - from, sizeof *tamed);
    sort_excursions(in, from, to, at, tamed);
    double reach =
        PHI_MAX(3 * usual_change(in->values, from, to, at), tamed[(to - from) * 17 / 20]);
    for (size_t i = from; i < to; i++)
        tamed[i - from] =
            median_of_three(in->smooth[i] - reach, in->values[i], in->smooth[i] + reach);
    phi_ramp ramp = phi_ramp_fit(tamed, to - from, at - from);
    ramp.start += from;
    ramp.end += from;
    return ramp;
}

static bool rises(const phi_shift *shift) { return shift->after > shift->before; }

static phi_shift make_drift(const search *in, size_t first, size_t last, double before,
                            double after)
{
    while (!in->series->may_shift[first])
        first--;
    /* The first label has nothing to differ from. */
    while (!first || !in->series->may_shift[first])
        first++;
    return (phi_shift){first,
                       PHI_MAX(first, last),
                       first,
                       first,
                       PHI_MAX(before, 0),
                       PHI_MAX(after, 0),
                       .is_drift = true,
                       .is_confirmed = true};
}

static void add_drift(search *in, size_t from, size_t at, size_t to)
{
    phi_ramp ramp = fit_ramp(in, from, at, to);
    *PHI_PUSH(&in->found) = make_drift(in, ramp.start + 1, ramp.end, ramp.before, ramp.after);
}

/* A drift is split into many steps in one direction, none of which stands out. */
static bool is_gradual(const search *in, const phi_shift *step, size_t from, size_t to,
                       bool has_like_neighbor)
{
    if (!is_large(in->series, step))
        return true;
    phi_ramp ramp = fit_ramp(in, from, step->first, to);
    double gain = ramp.end - ramp.start >= DRIFT_RUNS_MIN ? ramp.gain : 0;
    if (!has_like_neighbor)
        return gain > 12;
    double noise = usual_change(in->values, from, to, step->first);
    return gain > 3 || fabs(step->after - step->before) < 4 * noise;
}

/* Too few runs for a split can still be too many to rise one after another by chance. */
static bool is_monotonic(const search *in, size_t from, size_t to)
{
    size_t rising = 0, falling = 0, count = to - from;
    for (size_t i = from + 1; i < to; i++) {
        rising += in->series->may_shift[i] && in->values[i] > in->values[i - 1];
        falling += in->series->may_shift[i] && in->values[i] < in->values[i - 1];
    }
    return PHI_MAX(rising, falling) == count - 1 && lgamma((double)count + 1) > in->evidence_min;
}

static void search_between_jumps(search *in, size_t from, size_t to)
{
    PHI_AUTO split_list edges = {0};
    *PHI_PUSH(&edges) = (split){.at = from};
    find_splits(in, from, to, &edges);
    *PHI_PUSH(&edges) = (split){.at = to};
    size_t count = edges.count - 2;
    const split *edge = edges.items;
    if (!count && is_monotonic(in, from, to))
        add_drift(in, from, (from + to) / 2, to);

    PHI_AUTO phi_shift *steps = phi_zalloc(count + 1, sizeof *steps);
    for (size_t i = 0; i < count; i++) {
        steps[i] = measure_step(in, edge[i].at, edge[i + 1].at, edge[i + 2].at, SPLIT_LEVEL_RUNS);
        steps[i].earliest = edge[i + 1].earliest;
        steps[i].latest = edge[i + 1].latest;
    }
    for (size_t i = 0; i < count; i++)
        steps[i].is_drift =
            is_gradual(in, &steps[i], edge[i].at, edge[i + 2].at,
                       (i && rises(&steps[i - 1]) == rises(&steps[i])) ||
                           (i + 1 < count && rises(&steps[i + 1]) == rises(&steps[i])));
    for (size_t i = 0, end; i < count; i = end) {
        for (end = i + 1; end < count && steps[i].is_drift && steps[end].is_drift &&
                          rises(&steps[end]) == rises(&steps[i]);)
            end++;
        if (steps[i].is_drift)
            add_drift(in, edge[i].at, edge[(i + end + 1) / 2].at, edge[end + 1].at);
        else
            *PHI_PUSH(&in->found) = steps[i];
    }
}

/* A steep drift is a jump in every run. */
static bool has_like_jumps_around(const search *in, size_t at)
{
    const double *values = in->values;
    size_t alike = 0;
    for (size_t i = PHI_MAX(back(at, HOLD_RUNS), 1);
         i < PHI_MIN(at + HOLD_RUNS + 1, in->series->count); i++)
        alike += i != at && (values[i] - values[i - 1]) / (values[at] - values[at - 1]) > 1 / 3.0;
    return alike >= HOLD_RUNS;
}

static int compare_shifts(const void *left, const void *right)
{
    const phi_shift *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* Noise breaks a drift into pieces, some of which look like steps. Two are one if a ramp through
 * both stays within the noise. Then `older` becomes that drift. */
static bool join(const search *in, phi_shift *older, const phi_shift *newer)
{
    if (rises(older) != rises(newer))
        return false;
    size_t first = older->first;
    if (!older->is_drift || !newer->is_drift || newer->first >= older->last + DRIFT_RUNS_MIN) {
        size_t from = PHI_MAX(back(older->first, older->is_drift ? 1 : DRIFT_RUNS_MIN),
                              back(older->last, JOIN_REACH));
        size_t to =
            PHI_MIN(PHI_MIN(newer->last, newer->first + JOIN_REACH) + HOLD_RUNS, in->series->count);
        phi_ramp ramp = fit_ramp(in, from, newer->first, to);
        double noise = usual_change(in->values, from, to, newer->first);
        if (ramp.end - ramp.start < DRIFT_RUNS_MIN)
            return false;
        for (size_t i = from; i < to; i++)
            if (fabs(in->smooth[i] - phi_ramp_at(&ramp, i)) > 3 * noise)
                return false;
        first = older->is_drift ? first : PHI_MIN(first, ramp.start + 1);
    }
    *older = make_drift(in, first, newer->last, older->before, newer->after);
    return true;
}

/* Joins the pieces of each drift, and then drops what is too small. */
static void tidy(search *in)
{
    const phi_series *series = in->series;
    phi_shifts *shifts = &in->found;
    PHI_SORT(shifts, compare_shifts);
    size_t joined = 0, kept = 0;
    for (size_t i = 0; i < shifts->count; i++) {
        shifts->items[joined++] = shifts->items[i];
        while (joined > 1 && join(in, &shifts->items[joined - 2], &shifts->items[joined - 1]))
            joined--;
    }
    for (size_t i = 0; i < joined; i++) {
        phi_shift shift = shifts->items[i];
        shift.is_drift &= shift.last > shift.first;
        if (is_large(series, &shift))
            shifts->items[kept++] = shift;
    }
    shifts->count = kept;
}

phi_shifts phi_shifts_find(const phi_series *series)
{
    size_t count = series->count;
    if (count < PHI_SHIFT_RUNS_MIN || !phi_series_varies(series))
        return (phi_shifts){0};
    PHI_AUTO double *smooth = phi_zalloc(count, sizeof *smooth);
    for (size_t i = 0; i < count; i++)
        smooth[i] = smooth_at(series->values, count, i);
    search in = {series, series->values, smooth,
                 .evidence_min = log(40.0 * (double)count * (double)PHI_MAX(series->peers, 1))};

    PHI_AUTO positions jumps = find_jumps(&in);
    *PHI_PUSH(&jumps) = count;
    for (size_t i = 0, from = 0; i < jumps.count; from = jumps.items[i++]) {
        size_t at = jumps.items[i];
        search_between_jumps(&in, from, at);
        if (at == count)
            break;
        phi_shift step = measure_step(&in, from, at, jumps.items[i + 1], STEP_LEVEL_RUNS);
        step.is_drift = has_like_jumps_around(&in, at);
        *PHI_PUSH(&in.found) = step;
    }
    tidy(&in);
    return in.found;
}
