/* A lap is two processes. One reads the clock once a turn, for the totals. The other reads it
 * around every call, which takes longer than most calls do, and gives only the calls' durations. */
#include "race/race.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CALIBRATIONS = 3, RESERVE_STEP = 8 << 20 };

typedef struct {
    phi_race *race;
    phi_play *play;
    size_t play_bytes;
    int play_fd;
    uint64_t *player_frame_ns; /* the least that the stand-in took */
    uint64_t player_faults;
    uint64_t *least_stretch_ns; /* over the laps so far, for one entrant after the other */
    phi_error *error;
} track;

static uint64_t less(uint64_t value, uint64_t cost) { return value - PHI_MIN(value, cost); }

static int play_once(track *t, const phi_rival *rival, bool time_calls)
{
    memset(t->play, 0, t->play_bytes);
    t->play->script = t->race->script;
    t->play->touch = t->race->touch;
    t->play->frames = t->race->last_frame + 1ul;
    t->play->time_calls = time_calls;
    return phi_rival_play(rival, t->play, t->play_fd, t->error);
}

static uint64_t percentile(const phi_play *play, uint64_t thousandths)
{
    uint64_t rank = (play->script.calls * thousandths + 999) / 1000, seen = 0;
    unsigned bucket = 0;
    while (bucket + 1 < PHI_DURATION_BUCKETS && (seen += play->durations[bucket]) < rank)
        bucket++;
    return phi_bucket_duration(bucket);
}

static int calibrate(track *t)
{
    const phi_rival stand_in = {.name = "no allocator", .kind = PHI_RIVAL_STAND_IN};
    phi_race *race = t->race;
    memset(t->player_frame_ns, 0xff, (race->last_frame + 1ul) * sizeof *t->player_frame_ns);
    race->player_rss_bytes = t->player_faults = UINT64_MAX;
    for (int i = 0; i < CALIBRATIONS; i++) {
        if (play_once(t, &stand_in, false) < 0)
            return -1;
        for (uint32_t frame = 0; frame <= race->last_frame; frame++)
            t->player_frame_ns[frame] =
                PHI_MIN(t->player_frame_ns[frame], t->play->frame_ns[frame]);
        race->player_rss_bytes = PHI_MIN(race->player_rss_bytes, t->play->peak_rss_bytes);
        t->player_faults = PHI_MIN(t->player_faults, t->play->faults);
    }
    for (uint32_t frame = 0; frame <= race->last_frame; frame++)
        race->player_ns += t->player_frame_ns[frame];
    if (play_once(t, &stand_in, true) < 0)
        return -1;
    race->clock_ns = percentile(t->play, 500);
    return 0;
}

static int run_lap(track *t, const phi_rival *rival, phi_lap *lap)
{
    const phi_race *race = t->race;
    const phi_play *play = t->play;
    uint64_t *figures = lap->figures, total_ns = 0;
    if (play_once(t, rival, false) < 0)
        return -1;
    lap->worst_frame = race->judged.first;
    for (uint32_t frame = 0; frame <= race->last_frame; frame++) {
        uint64_t ns = less(play->frame_ns[frame], t->player_frame_ns[frame]);
        total_ns += play->frame_ns[frame];
        if (frame >= race->judged.first && frame <= race->judged.last &&
            ns > figures[PHI_FIGURE_WORST_FRAME]) {
            figures[PHI_FIGURE_WORST_FRAME] = ns;
            lap->worst_frame = frame;
        }
    }
    figures[PHI_FIGURE_TOTAL] = less(total_ns, race->player_ns);
    figures[PHI_FIGURE_FAULTS] = less(play->faults, t->player_faults);
    figures[PHI_FIGURE_PEAK_RSS] = less(play->peak_rss_bytes, race->player_rss_bytes);
    lap->growths = play->growths;

    if (play_once(t, rival, true) < 0)
        return -1;
    lap->worst_call = play->worst;
    figures[PHI_FIGURE_P50] = less(percentile(play, 500), race->clock_ns);
    figures[PHI_FIGURE_P999] = less(percentile(play, 999), race->clock_ns);
    figures[PHI_FIGURE_WORST_CALL] = less(play->worst.ns, race->clock_ns);
    return 0;
}

/* An allocator's slow calls come back at the same place in every lap; interruptions do not. */
static void note_stretches(track *t, phi_entrant *entrant, bool is_first_lap)
{
    size_t count = phi_stretch_count(&t->race->script);
    uint64_t *least = t->least_stretch_ns + (size_t)(entrant - t->race->entrants.items) * count;
    const uint64_t *now = phi_play_stretch_ns(t->play);
    uint64_t worst = 0;
    for (size_t i = 0; i < count; i++) {
        least[i] = is_first_lap ? now[i] : PHI_MIN(least[i], now[i]);
        worst = PHI_MAX(worst, least[i]);
    }
    entrant->repeated_worst_ns = less(worst, t->race->clock_ns);
}

static int by_figure(const void *a, const void *b, void *figure)
{
    uint64_t x = ((const phi_lap *)a)->figures[*(int *)figure];
    uint64_t y = ((const phi_lap *)b)->figures[*(int *)figure];
    return (x > y) - (x < y);
}

static void summarise(phi_entrant *entrant, unsigned runs)
{
    const phi_lap *laps = entrant->laps, *middle = &laps[(runs - 1) / 2];
    for (int figure = 0; figure < PHI_FIGURES; figure++) {
        qsort_r(entrant->laps, runs, sizeof *laps, by_figure, &figure);
        entrant->median.figures[figure] = middle->figures[figure];
        if (figure == PHI_FIGURE_WORST_CALL)
            entrant->median.worst_call = middle->worst_call;
        if (figure == PHI_FIGURE_WORST_FRAME)
            entrant->median.worst_frame = middle->worst_frame;
        if (figure == PHI_FIGURE_TOTAL) {
            entrant->least_total_ns = laps[0].figures[figure];
            entrant->most_total_ns = laps[runs - 1].figures[figure];
        }
    }
    entrant->median.growths = middle->growths;
}

/* A quarter more than was needed, since no two sessions of a game are alike. */
static int suggest_reserve(track *t, const phi_rival *own)
{
    phi_race *race = t->race;
    phi_rival unreserved = *own;
    unreserved.reserve_bytes = 0;
    if (play_once(t, &unreserved, false) < 0)
        return -1;
    uint64_t needed = race->needed_reserve_bytes = t->play->reach_bytes;
    race->suggested_reserve_bytes = ((needed + needed / 4) / RESERVE_STEP + 1) * RESERVE_STEP;
    return 0;
}

/* Plays an empty script on each, so that a library that will not load is refused at once. */
static int check_entrants(track *t)
{
    phi_race *race = t->race;
    phi_script whole = race->script;
    int result = 0, empty = memfd_create("empty script", 0);
    race->script = (phi_script){.fd = empty, .threads = 1};
    if (ftruncate(empty, sizeof(phi_turn)) != 0)
        result = phi_fail(t->error, "cannot make a file in memory: %s", strerror(errno));
    for (size_t i = 0; result == 0 && i < race->entrants.count; i++)
        if (race->entrants.items[i].rival.kind == PHI_RIVAL_LIBRARY)
            result = play_once(t, &race->entrants.items[i].rival, false);
    close(empty);
    race->script = whole;
    return result;
}

static int run(track *t)
{
    phi_race *race = t->race;
    phi_entrant *first = race->entrants.items, *end = first + race->entrants.count;
    if (check_entrants(t) < 0 || calibrate(t) < 0)
        return -1;
    for (phi_entrant *entrant = first; entrant < end; entrant++) {
        phi_rival *rival = &entrant->rival;
        bool reserves = rival->kind == PHI_RIVAL_PANOHEAP_RESERVE;
        if ((reserves || rival->kind == PHI_RIVAL_PANOHEAP) && !race->suggested_reserve_bytes &&
            suggest_reserve(t, rival) < 0)
            return -1;
        if (reserves && !rival->reserve_bytes)
            rival->reserve_bytes = race->suggested_reserve_bytes;
    }
    for (unsigned lap = 0; lap < race->runs; lap++) {
        for (phi_entrant *entrant = first; entrant < end; entrant++) {
            if (run_lap(t, &entrant->rival, &entrant->laps[lap]) < 0)
                return -1;
            note_stretches(t, entrant, lap == 0);
        }
    }
    for (phi_entrant *entrant = first; entrant < end; entrant++)
        summarise(entrant, race->runs);
    return 0;
}

int phi_race_run(phi_race *race, phi_error *error)
{
    size_t frames = race->last_frame + 1ul, stretches = phi_stretch_count(&race->script);
    track t = {.race = race,
               .play = MAP_FAILED,
               .play_bytes = sizeof(phi_play) + (frames + stretches) * sizeof(uint64_t),
               .play_fd = memfd_create("replay", 0),
               .player_frame_ns = phi_zalloc(frames, sizeof(uint64_t)),
               .least_stretch_ns = phi_zalloc(race->entrants.count * stretches, sizeof(uint64_t)),
               .error = error};
    if (t.play_fd >= 0 && ftruncate(t.play_fd, (off_t)t.play_bytes) == 0)
        t.play = mmap(NULL, t.play_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, t.play_fd, 0);
    int result = t.play != MAP_FAILED
                     ? run(&t)
                     : phi_fail(error, "cannot share memory with the replay: %s", strerror(errno));
    if (t.play != MAP_FAILED)
        munmap(t.play, t.play_bytes);
    close(t.play_fd);
    free(t.player_frame_ns);
    free(t.least_stretch_ns);
    return result;
}
