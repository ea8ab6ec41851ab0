#include "history/ramp.h"

#include "util/memory.h"

#include <math.h>
#include <stdbool.h>

enum { ROUNDS_MAX = 20 };

/* Of the values before an index, less the mean. */
typedef struct {
    double plain, by_index;
} sums;

typedef struct {
    const sums *before;
    size_t count;
    double mean;
} series;

/* Regresses the values on the ramp's shape, which rises from 0 to 1. Here `gain` is the sum of
 * squares that it explains. */
static phi_ramp fit(const series *all, size_t start, size_t end)
{
    double length = (double)(end - start), tail = (double)(all->count - end);
    const sums *low = &all->before[start], *high = &all->before[end];
    double shape = (length - 1) / 2 + tail;
    double squares = (length - 1) * (2 * length - 1) / (6 * length) + tail;
    double rising = high->by_index - low->by_index - (double)start * (high->plain - low->plain);
    double product = rising / length - high->plain;
    double height = product / (squares - shape * shape / (double)all->count);
    double before = all->mean - height * shape / (double)all->count;
    return (phi_ramp){start, end, before, before + height, height * product};
}

static bool improve(const series *all, phi_ramp *best, size_t start, size_t end)
{
    phi_ramp other = fit(all, start, end);
    bool is_better = other.gain > best->gain * (1 + 1e-12);
    if (is_better)
        *best = other;
    return is_better;
}

phi_ramp phi_ramp_fit(const double *values, size_t count, size_t split)
{
    PHI_AUTO sums *before = phi_zalloc(count + 1, sizeof *before);
    series all = {before, count, 0};
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        all.mean += values[i] / (double)count;
    for (size_t i = 0; i < count; i++) {
        double value = values[i] - all.mean;
        before[i + 1] = (sums){before[i].plain + value, before[i].by_index + (double)i * value};
        squares += value * value;
    }

    const phi_ramp step = fit(&all, split - 1, split);
    phi_ramp best = step;
    improve(&all, &best, 0, count - 1);
    for (int round = 0, has_moved = true; has_moved && round < ROUNDS_MAX; round++) {
        has_moved = false;
        for (size_t start = 0; start < best.end; start++)
            has_moved |= improve(&all, &best, start, best.end);
        for (size_t end = best.start + 1; end < count; end++)
            has_moved |= improve(&all, &best, best.start, end);
    }
    double rounding = squares * 1e-9 + 1;
    best.gain =
        (double)count * log((squares - step.gain + rounding) / (squares - best.gain + rounding));
    return best;
}

double phi_ramp_at(const phi_ramp *ramp, size_t index)
{
    size_t risen = PHI_MIN(PHI_MAX(index, ramp->start), ramp->end) - ramp->start;
    return ramp->before +
           (ramp->after - ramp->before) * (double)risen / (double)(ramp->end - ramp->start);
}
