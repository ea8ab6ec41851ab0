#include "analysis/budgets/spread.h"

#include "base/compiler.h"

/* In percent of the mean. Three runs often agree by chance, hence the room on top of their range.
 */
enum {
    ROOM = 6,
    WORKERS_ROOM = 11,
    CEILING = 112,
    WIDE_ROOM = 30,
    RANGE_OF_FEW = 7,
    RANGE_OF_MANY = 12,
    MANY_RUNS = 10
};

void phi_run_spread_add(phi_run_spread *spread, uint64_t figure)
{
    spread->least = spread->runs++ ? PHI_MIN(spread->least, figure) : figure;
    spread->most = PHI_MAX(spread->most, figure);
    spread->sum += figure;
}

void phi_run_spread_add_estimate(phi_run_spread *spread, uint64_t figure, uint64_t error)
{
    phi_run_spread_add(spread, figure);
    spread->error = PHI_MAX(spread->error, error);
}

static uint64_t share(const phi_run_spread *spread, unsigned percent)
{
    return (uint64_t)((__uint128_t)spread->sum * percent / 100 / PHI_MAX(spread->runs, 1u));
}

bool phi_run_spread_is_steady(const phi_run_spread *spread, uint64_t slack)
{
    uint64_t widest = share(spread, spread->runs < MANY_RUNS ? RANGE_OF_FEW : RANGE_OF_MANY);
    return spread->runs > 1 &&
           spread->most - spread->least <= PHI_MAX(widest, slack / 2) + 2 * spread->error;
}

uint64_t phi_run_spread_limit(const phi_run_spread *spread, uint64_t slack)
{
    uint64_t range = spread->most - spread->least;
    uint64_t limit = phi_run_spread_is_steady(spread, slack)
                         ? PHI_MIN(spread->most + 2 * range +
                                       share(spread, spread->has_workers ? WORKERS_ROOM : ROOM),
                                   share(spread, CEILING))
                         : spread->most + 3 * range + share(spread, WIDE_ROOM);

    /* These estimates may be too low, and `check` adds the error of the next. */
    return PHI_MAX(limit, spread->most + slack) + 2 * spread->error;
}
