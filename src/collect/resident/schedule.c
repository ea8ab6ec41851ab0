#include "collect/resident/schedule.h"

#include "base/compiler.h"

enum { KIB = 1 << 10, MIB = 1 << 20, MS = 1000000 };

/* A full allowance is this much reading, or this much trace. It refills in REFILL_NS, which comes
 * to 1% of one processor, or 20 KiB a second. */
enum { READING_NS = 400 * MS, TRACE_BYTES = 800 * KIB };
#define REFILL_NS 40e9

/* A sparing one is this much smaller, and refills this much more slowly: 0.5 KiB a second. */
enum { SPARING_SIZE = 4, SPARING_PACE = 10 };

enum { POLL_NS = 10 * MS, RISING_NS = 4 * MS, NEAR_PEAK_NS = 30 * MS, PERIOD_NS_MIN = 250 * MS };
#define PERIOD_NS_MAX ((uint64_t)5000 * MS)

static bool exceeds(uint64_t bytes, uint64_t other, uint64_t least, unsigned divisor)
{
    return bytes > other + PHI_MAX(least, other / divisor);
}

bool phi_schedule_wants_poll(const phi_snapshot_schedule *schedule, phi_vital_signs now)
{
    const phi_vital_signs *before = &schedule->polled;
    return now.time_ns - before->time_ns >= POLL_NS || now.marks > before->marks ||
           now.heap_bytes > before->heap_bytes + MIB || phi_schedule_is_near_peak(schedule);
}

/* Notes a rise of RSS, or of the heap, whose new blocks are about to be touched. */
static void watch_growth(phi_snapshot_schedule *schedule, phi_vital_signs before)
{
    const phi_vital_signs *now = &schedule->polled;
    uint64_t rise = now->rss_bytes - PHI_MIN(before.rss_bytes, now->rss_bytes);
    uint64_t coming = now->heap_bytes - PHI_MIN(before.heap_bytes, now->heap_bytes);
    if (rise > 64 * KIB)
        schedule->rose_ns = now->time_ns;
    if (PHI_MAX(rise, coming) > 256 * KIB &&
        now->rss_bytes + PHI_MAX(4 * rise, coming) > schedule->highest_bytes)
        schedule->alert_until_ns = now->time_ns + NEAR_PEAK_NS;
}

bool phi_schedule_is_due(phi_snapshot_schedule *schedule, phi_vital_signs now, size_t processes)
{
    const phi_vital_signs before = schedule->polled, taken = schedule->taken;
    schedule->polled = now;
    if (!schedule->first_ns)
        schedule->first_ns = now.time_ns;
    double refill = (double)(now.time_ns - before.time_ns) / REFILL_NS / (double)processes;
    schedule->spent =
        PHI_MAX(schedule->spent - refill / (schedule->is_sparing ? SPARING_PACE : 1), 0.0);
    watch_growth(schedule, before);
    bool is_rising = now.time_ns - schedule->rose_ns < RISING_NS;

    double spent = schedule->spent;
    if (now.marks > taken.marks ||
        (!is_rising && exceeds(now.rss_bytes, schedule->highest_bytes, MIB, 256)))
        return spent < 1;
    uint64_t age_ns = now.time_ns - PHI_MIN(taken.time_ns, now.time_ns);
    if (age_ns < schedule->read_ns)
        return false;
    if (!is_rising && (exceeds(now.rss_bytes, taken.rss_bytes, 2 * MIB, 16) ||
                       exceeds(taken.rss_bytes, now.rss_bytes, 2 * MIB, 16)))
        return spent < 0.8;

    /* On the way up too, since the peak may be over by the next poll. */
    if (exceeds(now.rss_bytes, schedule->highest_bytes, 2 * MIB,
                spent < 0.1   ? 64
                : spent < 0.4 ? 32
                              : 16))
        return spent < 0.7;
    uint64_t period_ns = PHI_MAX((now.time_ns - schedule->first_ns) / 32, (uint64_t)PERIOD_NS_MIN);
    return spent < 0.5 && age_ns >= PHI_MIN(period_ns, PERIOD_NS_MAX) &&
           (now.rss_bytes != taken.rss_bytes || now.allocations != taken.allocations);
}

bool phi_schedule_is_near_peak(const phi_snapshot_schedule *schedule)
{
    return schedule->polled.time_ns < schedule->alert_until_ns;
}

void phi_schedule_note_taken(phi_snapshot_schedule *schedule, phi_vital_signs signs,
                             uint64_t read_ns, size_t trace_bytes)
{
    schedule->taken = signs;
    schedule->highest_bytes = PHI_MAX(schedule->highest_bytes, signs.rss_bytes);
    schedule->read_ns = read_ns;
    double share = PHI_MAX((double)read_ns / READING_NS, (double)trace_bytes / TRACE_BYTES);
    schedule->spent += share * (schedule->is_sparing ? SPARING_SIZE : 1);
}
