#include "collect/game/clock.h"

#include "arch/debugger.h"

#include <stdio.h>
#include <string.h>

enum { FIRST_BASELINE_NS = 100000, BASELINE_NS = 1000000000 };

uint64_t phi_monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

bool phi_clock_can_use_tsc(void)
{
    if (!*PHI_TSC_CLOCKSOURCE)
        return true;
    char source[32] = "";
    FILE *file = fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "re");
    if (!file)
        return false;
    bool is_tsc =
        fgets(source, sizeof source, file) && strcmp(source, PHI_TSC_CLOCKSOURCE "\n") == 0;
    fclose(file);
    return is_tsc;
}

/* Takes the quickest of a few tries, since any one may be interrupted. */
static phi_instant read_both(const phi_clock *clock)
{
    if (!clock->uses_tsc) {
        uint64_t stamp = phi_session_unique_stamp(clock->session, phi_monotonic_ns());
        return (phi_instant){stamp, stamp};
    }
    phi_instant best = {0};
    uint64_t least = UINT64_MAX;
    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t before = phi_cycles_ordered(clock->has_ordered_cycles), ns = phi_monotonic_ns();
        uint64_t took = phi_cycles_ordered(clock->has_ordered_cycles) - before;
        if (took < least) {
            least = took;
            best = (phi_instant){before + took / 2, ns};
        }
    }
    return best;
}

static uint64_t rate_between(phi_instant from, phi_instant to)
{
    return (uint64_t)(((__uint128_t)(to.ns - from.ns) << 32) / PHI_MAX(to.stamp - from.stamp, 1));
}

static void derive_microseconds(phi_clock *clock)
{
    clock->us_per_tick = (uint64_t)(((__uint128_t)clock->ns_per_tick << 32) / 1000);
    clock->now_us = (int64_t)(((__uint128_t)(clock->now.ns - clock->start.ns) << 10) / 1000);
}

void phi_clock_init(phi_clock *clock, phi_session *session, bool uses_tsc)
{
    *clock = (phi_clock){
        .session = session, .uses_tsc = uses_tsc, .has_ordered_cycles = phi_has_ordered_cycles()};
    clock->start = read_both(clock);
    do
        clock->now = read_both(clock);
    while (clock->now.ns - clock->start.ns < FIRST_BASELINE_NS);
    clock->ns_per_tick = rate_between(clock->start, clock->now);
    clock->measured_from = clock->start;
    derive_microseconds(clock);
}

static void measure_rate(phi_clock *clock)
{
    bool is_long = clock->now.ns - clock->measured_from.ns >= BASELINE_NS;
    if (!is_long && clock->measured_from.ns != clock->start.ns)
        return;

    /* A rate that is far off spans a suspend, in which only one of the clocks ran. */
    uint64_t rate = rate_between(clock->measured_from, clock->now);
    if (rate - clock->ns_per_tick + clock->ns_per_tick / 16 < clock->ns_per_tick / 8)
        clock->ns_per_tick = rate;
    if (is_long)
        clock->measured_from = clock->now;
}

void phi_clock_read(phi_clock *clock)
{
    clock->now = read_both(clock);
    measure_rate(clock);
    derive_microseconds(clock);
}

uint64_t phi_clock_peek(const phi_clock *clock) { return read_both(clock).stamp; }

uint64_t phi_clock_ticks(const phi_clock *clock, uint64_t ns)
{
    return (uint64_t)(((__uint128_t)ns << 32) / clock->ns_per_tick);
}

uint64_t phi_clock_stamp_at(const phi_clock *clock, uint64_t monotonic_ns)
{
    return monotonic_ns < clock->now.ns
               ? clock->now.stamp - phi_clock_ticks(clock, clock->now.ns - monotonic_ns)
               : clock->now.stamp + phi_clock_ticks(clock, monotonic_ns - clock->now.ns);
}
