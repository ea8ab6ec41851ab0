#include "query/loads.h"

#include "query/site_list.h"

enum {
    LIFETIME = 8, /* frames that a block must live to count as kept */
    GAP = 12,     /* quiet frames that a load may have */
    SHORT = 32,   /* frames up to which a burst needs no closer look */
    LEAST_PLAY = 3,
    REACH = 8, /* busy frames beside a load that may still belong to it */

    LEAST_WEIGHT = 512 << 10, /* a load keeps this much, */
    LEAST_SHARE = 20,         /* and one part in so many of the heap */
    FEW_BLOCKS = 8,
    DECODED_WEIGHT = 2 << 20,

    RHYTHM_LOADS =
        8, /* so many bursts, each so few frames after the last, are how the game plays */
    RHYTHM_GAP = 60,
};

static const uint64_t long_frame_ns = 50000000, worker_gap_ns = 250000000;

typedef struct {
    const phi_frame_activity *frames;
    uint32_t count;
    bool is_sliced, is_sampled;
    uint32_t lifetime, gap;
    uint64_t usual_ns, usual_handled;
    uint64_t usual_samples; /* that are kept in SHORT frames, if the trace is sampled */
    phi_frame_spans loads;
} finder;

/* What a search takes for loading: more than `usual` in a frame, in blocks of `class` or above. */
typedef struct {
    unsigned class;
    uint64_t usual;
} sieve;

typedef PHI_VECTOR(uint64_t) numbers;

static int ascending(const void *left, const void *right)
{
    return phi_descending(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* The value that one in `parts` is below. It releases the list. */
static uint64_t quantile(numbers *values, size_t parts)
{
    PHI_SORT(values, ascending);
    uint64_t value = values->count ? values->items[(values->count - 1) / parts] : 0;
    free(values->items);
    return value;
}

static uint32_t length(phi_frame_span span) { return span.last - span.first + 1; }

static uint64_t kept(const finder *run, uint32_t frame, unsigned class)
{
    uint64_t weight = 0;
    for (; class < PHI_LIFETIME_CLASSES; class ++)
        weight += run->frames[frame].kept[class];
    return weight;
}

static uint64_t kept_in(const finder *run, phi_frame_span span, unsigned class)
{
    uint64_t weight = 0;
    for (uint32_t frame = span.first; frame <= span.last; frame++)
        weight += kept(run, frame, class);
    return weight;
}

/* The least that a load which ends in this frame must keep. */
static uint64_t least(const finder *run, uint32_t frame)
{
    return PHI_MAX(run->frames[frame].live / LEAST_SHARE, (uint64_t)LEAST_WEIGHT);
}

static uint64_t duration(const finder *run, uint32_t first, uint32_t last)
{
    return phi_excess(run->frames[last].end_ns, run->frames[first - 1].end_ns);
}

static bool is_active(const finder *run, uint32_t frame, sieve by)
{
    return kept(run, frame, by.class) > 3 * by.usual + least(run, frame) / 128;
}

static bool is_workers(const finder *run, uint32_t frame)
{
    return run->frames[frame].kept_by_workers > kept(run, frame, 0) / 2;
}

/* What the burst began with goes and the next level comes, which ends whatever went on before. A
 * time slice has bursts of its own making, whenever the game gets the processor back. */
static bool changes_level(const finder *run, phi_frame_span burst, uint32_t frame)
{
    if (frame - burst.first < REACH || (run->is_sliced && frame - burst.last <= run->gap / 2))
        return false;
    uint64_t released = 0;
    for (uint32_t at = PHI_MIN(burst.last + 1, frame - 2); at <= frame; at++)
        released += run->frames[at].released;
    phi_frame_span start = {burst.first, burst.first + REACH - 1},
                   recent = {frame - REACH, frame - 1};
    return released >= PHI_MAX(least(run, frame), kept_in(run, start, 0) / 2) &&
           kept(run, frame, 0) >= 4 * kept_in(run, recent, 0) / REACH;
}

/* A loader thread keeps no step with the frames, so its pauses are measured in time. */
static bool is_within_gap(const finder *run, uint32_t last, uint32_t next, sieve by)
{
    return next - last - 1 <= PHI_MAX(run->gap, (run->lifetime << by.class) / 4) ||
           (is_workers(run, last) && is_workers(run, next) &&
            duration(run, last + 1, next - 1) < worker_gap_ns);
}

/* Drops a thin start or end that is too little to be a load, such as the first spawns of a level.
 */
static phi_frame_span trim(const finder *run, phi_frame_span burst, sieve by)
{
    uint64_t thin = kept_in(run, burst, by.class) / length(burst) / 8;
    phi_frame_span core = burst;
    while (kept(run, core.first, by.class) < thin)
        core.first++;
    while (kept(run, core.last, by.class) < thin)
        core.last--;
    if (kept_in(run, (phi_frame_span){burst.first, core.first - 1}, by.class) <
        least(run, core.first))
        burst.first = core.first;
    if (kept_in(run, (phi_frame_span){core.last + 1, burst.last}, by.class) <
        least(run, burst.last))
        burst.last = core.last;
    return burst;
}

/* A level that is decoded and sent to the GPU leaves little in the heap. */
static uint64_t least_for(const finder *run, phi_frame_span burst)
{
    for (uint32_t frame = burst.first; !run->is_sliced && frame <= burst.last; frame++)
        if (run->frames[frame].handled >= DECODED_WEIGHT + 8 * run->usual_handled)
            return PHI_MAX(run->frames[burst.last].live / LEAST_SHARE, (uint64_t)LEAST_WEIGHT / 4);
    return least(run, burst.last);
}

/* A few large blocks may be an array that doubled, so they must also have stalled the game. */
static bool is_large_enough(const finder *run, phi_frame_span burst, sieve by)
{
    uint64_t weight = phi_excess(kept_in(run, burst, by.class), by.usual * length(burst));
    uint64_t blocks = 0,
             usual_blocks = burst.first > 1 ? run->frames[burst.first - 1].kept_blocks : 0;
    for (uint32_t frame = burst.first; frame <= burst.last; frame++)
        blocks += phi_excess(run->frames[frame].kept_blocks, length(burst) > 1 ? 0 : usual_blocks);
    if (weight < least_for(run, burst))
        return false;
    if (blocks >= FEW_BLOCKS || burst.first == 1)
        return true;
    if (run->is_sliced)
        return weight >= run->frames[burst.last].live / 4;
    return duration(run, burst.first, burst.last) >=
           PHI_MAX(long_frame_ns, 4 * run->usual_ns * length(burst));
}

/* Samples come in clusters even when the game allocates evenly. */
static bool may_be_chance(const finder *run, phi_frame_span burst)
{
    enum { DEVIATIONS = 5 };
    uint64_t samples = 0, expected = run->usual_samples * length(burst) / SHORT + 1;
    for (uint32_t frame = burst.first; frame <= burst.last; frame++)
        samples += run->frames[frame].kept_blocks;
    uint64_t excess = phi_excess(samples, expected);
    return burst.first > 1 && samples >= FEW_BLOCKS &&
           (__uint128_t)excess * excess < (__uint128_t)DEVIATIONS * DEVIATIONS * (expected + 2);
}

static uint64_t median_samples(const finder *run)
{
    numbers sums = {0};
    for (uint32_t frame = 1; frame <= run->count; frame++)
        *PHI_AT(&sums, (frame - 1) / SHORT) += run->frames[frame].kept_blocks;
    return quantile(&sums, 2);
}

/* A wave of enemies or sparks replaces the last one bit by bit. A load either adds to the heap, or
 * is far denser than the frames around it. */
static bool stands_out(const finder *run, phi_frame_span burst)
{
    uint64_t rise = 0, highest = 0;
    for (uint32_t frame = burst.first; frame <= burst.last; frame++) {
        rise = phi_excess(rise + kept(run, frame, 0), run->frames[frame].released);
        highest = PHI_MAX(highest, rise);
    }
    if (highest >= least(run, burst.last))
        return true;
    phi_frame_span before = {burst.first > REACH ? burst.first - REACH : 1, burst.first - 1},
                   after = {burst.last + 1, PHI_MIN(burst.last + REACH, run->count)};
    uint64_t around = PHI_MAX(kept_in(run, before, 0), kept_in(run, after, 0)) / REACH;
    return kept_in(run, burst, 0) / length(burst) >= 8 * around;
}

static void search(finder *run, phi_frame_span range, sieve by, bool has_play_after);

/* Whether many of its frames owe their weight to blocks that come and go within it, as particles
 * do. */
static bool has_turnover(const finder *run, phi_frame_span burst, sieve by)
{
    sieve lasting = by;
    while (lasting.class + 1 < PHI_LIFETIME_CLASSES &&
           run->lifetime << (lasting.class + 1) <= length(burst) / 2)
        lasting.class ++;
    uint32_t active = 0, still_active = 0;
    for (uint32_t frame = burst.first; frame <= burst.last; frame++) {
        active += is_active(run, frame, by);
        still_active += is_active(run, frame, lasting);
    }
    return 4 * still_active < 3 * active;
}

static uint64_t median_active(const finder *run, phi_frame_span burst, sieve by)
{
    numbers weights = {0};
    for (uint32_t frame = burst.first; frame <= burst.last; frame++)
        if (is_active(run, frame, by))
            *PHI_PUSH(&weights) = kept(run, frame, by.class);
    return quantile(&weights, 2);
}

static void judge(finder *run, phi_frame_span burst, sieve by, bool has_play_after)
{
    bool is_long = length(burst) > SHORT;
    if (is_long && !has_play_after) {
        /* Loading ends in play. This may be a leak, so only what stands out from it is loading. */
        search(run, burst, (sieve){by.class, median_active(run, burst, by)}, false);
    } else if (is_long && has_turnover(run, burst, by)) {
        search(run, burst, (sieve){by.class + 1, by.usual}, true);
    } else {
        burst = trim(run, burst, by);
        if (is_large_enough(run, burst, by) && stands_out(run, burst) &&
            !(run->is_sampled && may_be_chance(run, burst)))
            *PHI_PUSH(&run->loads) = burst;
    }
}

static void search(finder *run, phi_frame_span range, sieve by, bool has_play_after)
{
    phi_frame_span burst = {0};
    for (uint32_t frame = range.first; frame <= range.last; frame++) {
        if (!is_active(run, frame, by))
            continue;
        if (burst.first && is_within_gap(run, burst.last, frame, by) &&
            !changes_level(run, burst, frame)) {
            burst.last = frame;
            continue;
        }
        if (burst.first)
            judge(run, burst, by, run->is_sliced || frame - burst.last > run->gap);
        burst = (phi_frame_span){frame, frame};
    }
    if (burst.first)
        judge(run, burst, by, has_play_after || range.last - burst.last >= run->gap);
}

/* Of bursts that come like clockwork, keeps only those that dwarf the others. */
static void drop_rhythms(finder *run)
{
    phi_frame_span *loads = run->loads.items;
    size_t count = 0;
    for (size_t first = 0, end; first < run->loads.count; first = end) {
        for (end = first + 1;
             end < run->loads.count && loads[end].first - loads[end - 1].last < RHYTHM_GAP;)
            end++;
        numbers weights = {0};
        for (size_t i = first; end - first >= RHYTHM_LOADS && i < end; i++)
            *PHI_PUSH(&weights) = kept_in(run, loads[i], 0);
        uint64_t usual = quantile(&weights, 2);
        for (size_t i = first; i < end; i++)
            if (kept_in(run, loads[i], 0) >= 4 * usual)
                loads[count++] = loads[i];
    }
    run->loads.count = count;
}

/* How many frames beside a load, in the direction of `step`, unload or parse for it. Work that goes
 * on for longer is the level's own, and none of it is taken. */
static uint32_t busy_beside(const finder *run, uint32_t edge, int step, uint64_t usual_calls)
{
    enum { QUIET = 2 };
    uint32_t taken = 0;
    for (uint32_t distance = 1; distance <= taken + QUIET; distance++) {
        uint32_t frame = edge + (uint32_t)step * distance;
        if (frame < 1 || frame > run->count)
            break;
        bool unloads = step < 0 && run->frames[frame].released >= least(run, frame);
        if (run->frames[frame].calls > 8 * usual_calls + 64 || unloads)
            taken = distance;
        if (taken > REACH)
            return 0;
    }
    return taken;
}

static uint64_t calls_in_play(const finder *run)
{
    numbers calls = {0};
    for (size_t i = 0; i <= run->loads.count; i++) {
        uint32_t end = i < run->loads.count ? run->loads.items[i].first : run->count + 1;
        for (uint32_t frame = i ? run->loads.items[i - 1].last + 1 : 1; frame < end; frame++)
            *PHI_PUSH(&calls) = run->frames[frame].calls;
    }
    return quantile(&calls, 2);
}

/* Whether what lies between two loads is too short to be play. Without frames, a loader that
 * computes or waits for a while looks the same as a game. */
static bool is_pause(const finder *run, phi_frame_span before, phi_frame_span after)
{
    uint32_t longest = run->is_sliced ? PHI_MIN(length(before), length(after)) / 2 : 0;
    return after.first <= before.last + PHI_MAX(longest, (uint32_t)LEAST_PLAY);
}

static void widen_and_join(finder *run)
{
    uint64_t usual_calls = calls_in_play(run);
    phi_frame_span *loads = run->loads.items;
    size_t count = 0;
    for (size_t i = 0; i < run->loads.count; i++) {
        phi_frame_span load = {loads[i].first - busy_beside(run, loads[i].first, -1, usual_calls),
                               loads[i].last + busy_beside(run, loads[i].last, 1, usual_calls)};
        if (load.first <= (run->is_sliced ? run->gap : LEAST_PLAY))
            load.first = 1;
        if (count && is_pause(run, loads[count - 1], load))
            loads[count - 1].last = PHI_MAX(load.last, loads[count - 1].last);
        else
            loads[count++] = load;
    }
    run->loads.count = count;
}

static finder finder_for(const phi_scope *scope)
{
    finder run = {.count = scope->frames,
                  .lifetime = LIFETIME,
                  .gap = GAP,
                  .is_sliced = scope->replay.frame_source == PHI_FRAMES_TIME};

    /* On a slower machine all work takes more slices, and so does the run. */
    if (run.is_sliced) {
        run.lifetime = PHI_MIN(PHI_MAX(run.count / 32, 3u), 60u);
        run.gap = PHI_MIN(PHI_MAX(run.count / 16, 4u), 120u);
    }
    return run;
}

const phi_frame_activity *phi_loads_measure(phi_query *query)
{
    return phi_activity_add(query, finder_for(query->scope).lifetime);
}

phi_frame_spans phi_loads_find(const phi_scope *scope, const phi_frame_activity *frames)
{
    finder run = finder_for(scope);
    run.frames = frames;
    run.is_sampled = scope->trace->recording.sample_bytes;
    run.usual_samples = run.is_sampled ? median_samples(&run) : 0;

    numbers weights = {0}, times = {0}, handled = {0};
    for (uint32_t frame = 2; frame <= run.count; frame++) {
        *PHI_PUSH(&weights) = kept(&run, frame, 0);
        *PHI_PUSH(&handled) = frames[frame].handled;
        *PHI_PUSH(&times) = duration(&run, frame, frame);
    }
    run.usual_handled = quantile(&handled, 2);
    run.usual_ns = quantile(&times, 2);
    search(&run, (phi_frame_span){1, run.count}, (sieve){0, quantile(&weights, 8)}, false);
    drop_rhythms(&run);
    widen_and_join(&run);
    return run.loads;
}
