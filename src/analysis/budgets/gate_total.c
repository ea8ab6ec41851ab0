#include "analysis/budgets/gate_total.h"

#include "query/phases.h"
#include "util/text.h"

#include <inttypes.h>

phi_shown phi_gate_show_spread(const phi_run_spread *spread, phi_shown (*show)(uint64_t))
{
    phi_shown least = show(spread->least), most = show(spread->most);
    return strcmp(least.text, most.text) ? phi_show("%s to %s", least.text, most.text)
                                         : phi_show("%s in each run", most.text);
}

bool phi_gate_has_workers(const phi_starter_run *run, phi_subject subject)
{
    return phi_overlap_workers_bytes(&run->overlap, subject.category) >
           phi_subject_category(subject)->peak.bytes / 10;
}

static void put_limit(char **text, const char *key, const char *value, const char *remark)
{
    phi_append(text, "%s = %-*s ; %s\n", key, (int)(37 - strlen(key)), value, remark);
}

static void put_noise(char **text, const char *key, const phi_run_spread *spread,
                      phi_shown (*show)(uint64_t))
{
    phi_append(text, "; %s is too noisy to gate: %s\n", key,
               phi_gate_show_spread(spread, show).text);
}

static void put_bytes(char **text, const char *key, const phi_run_spread *spread, uint64_t slack)
{
    if (!phi_run_spread_is_steady(spread, slack))
        put_noise(text, key, spread, phi_show_bytes);
    else
        put_limit(text, key, phi_starter_spell_bytes(phi_run_spread_limit(spread, slack)).text,
                  phi_gate_show_spread(spread, phi_show_bytes).text);
}

/* A gate without a limit on the total would be none, so a noisy total gets a wide one. */
static void put_peak(char **text, const phi_run_spread *peak)
{
    PHI_AUTO char *remark =
        phi_format("%s%s", phi_gate_show_spread(peak, phi_show_bytes).text,
                   phi_run_spread_is_steady(peak, 0) ? "" : ": too noisy for a tight limit");
    put_limit(text, "max_bytes", phi_starter_spell_bytes(phi_run_spread_limit(peak, 0)).text,
              remark);
}

/* The frames of play in all runs, and how much loading there was beside them. */
typedef struct {
    phi_run_spread busiest, loads, loading_frames;
    bool has_late_loading; /* after warm-up */
    bool lacks_play;
} play_figures;

static void measure_play(play_figures *play, const phi_scope *whole)
{
    const phi_phase_name loading = {.kind = PHI_PHASE_LOADING};
    PHI_AUTO phi_phases phases = phi_phases_find(whole);
    PHI_AUTO bool *counted =
        phi_phases_select(&phases, whole, (phi_phase_name){.kind = PHI_PHASE_PLAY});
    phi_scope scope = *whole;
    scope.counted = counted;
    uint32_t frames = phi_steady_count(phi_scope_steady(&scope));
    play->lacks_play |= !frames;
    play->has_late_loading |= frames < phi_steady_count(phi_scope_steady(whole));
    phi_run_spread_add(&play->loads, phi_phases_count(&phases, loading));
    phi_run_spread_add(&play->loading_frames, phi_phases_frames(&phases, loading));

    phi_query *query = phi_query_new(&scope, sizeof *query);
    phi_breakdown breakdown;
    phi_breakdown_init_systems(&breakdown, query);
    phi_query_run(query);
    phi_run_spread_add(&play->busiest, breakdown.stats.total.busiest_allocations);
    phi_query_free(query);
}

static bool has_threads(const phi_scope *scope)
{
    size_t count = 0;
    for (uint32_t i = 1; i < scope->trace->threads.count; i++) {
        const phi_thread *thread = &scope->trace->threads.items[i];
        count += thread->process == scope->replay.process && thread->first == i;
    }
    return count > 1;
}

/* Which frame a thread's work falls into is up to the scheduler, and the worst frame has a long
 * tail. So with threads, the runs must agree almost exactly. */
static void put_calls(char **text, const phi_run_spread *busiest, const char *phase,
                      bool is_threaded)
{
    const char *key = "max_allocations_per_frame";
    uint64_t range = busiest->most - busiest->least, slack = range || is_threaded ? 2 : 0;
    if (is_threaded ? range > busiest->most / 100 : !phi_run_spread_is_steady(busiest, slack))
        put_noise(text, key, busiest, phi_show_count);
    else
        put_limit(text, key,
                  phi_show("%" PRIu64 "%s", phi_run_spread_limit(busiest, slack), phase).text,
                  phi_gate_show_spread(busiest, phi_show_count).text);
}

/* Growth is a difference, so its noise is that of the peak, however small it is itself. */
static void put_growth(char **text, const char *key, const phi_run_spread *growth,
                       uint64_t peak_bytes, uint64_t least_slack)
{
    put_bytes(text, key, growth, PHI_MAX(peak_bytes / 50, least_slack));
}

typedef struct {
    phi_run_spread frames, peak, busiest, growth, mapped, mapped_growth, rss;
    bool is_threaded, has_steady_frames;
} total_figures;

static total_figures gather(const phi_starter_run *runs, size_t count)
{
    total_figures all = {.has_steady_frames = true};
    for (const phi_starter_run *run = runs; run < runs + count; run++) {
        const phi_scope *scope = run->breakdown.scope;
        const phi_category *total = &run->breakdown.stats.total, *mapped = phi_starter_mapped(run);
        uint64_t rss = phi_starter_rss(run);
        all.is_threaded |= has_threads(scope);
        all.has_steady_frames &= scope->replay.frame_source != PHI_FRAMES_TIME &&
                                 phi_steady_count(phi_scope_steady(scope));
        all.peak.has_workers |= phi_gate_has_workers(run, phi_breakdown_total(&run->breakdown));
        all.mapped.has_workers = all.rss.has_workers = all.peak.has_workers;
        phi_run_spread_add(&all.frames, scope->frames);
        phi_errors errors = phi_stats_errors(&run->breakdown.stats, total);
        phi_run_spread_add_estimate(&all.peak, total->peak.bytes, errors.peak_bytes);
        phi_run_spread_add(&all.busiest, total->busiest_allocations);
        phi_run_spread_add_estimate(
            &all.growth, phi_excess(total->final_bytes, total->settled_bytes), errors.growth_bytes);
        if (rss)
            phi_run_spread_add(&all.rss, rss);
        if (!mapped)
            continue;
        phi_run_spread_add(&all.mapped, mapped->peak.bytes);
        phi_run_spread_add(&all.mapped_growth,
                           phi_excess(mapped->final_bytes, mapped->settled_bytes));
    }
    return all;
}

void phi_gate_put_total(char **text, const phi_starter_run *runs, size_t count)
{
    total_figures all = gather(runs, count);
    play_figures play = {0};
    bool counts_calls = all.has_steady_frames && !all.peak.error;
    for (size_t i = 0; counts_calls && i < count; i++)
        measure_play(&play, runs[i].breakdown.scope);
    bool keeps_to_play =
        play.has_late_loading && !play.lacks_play && play.loads.least == play.loads.most;
    PHI_AUTO char *calls = phi_strdup("");
    if (counts_calls)
        put_calls(&calls, keeps_to_play ? &play.busiest : &all.busiest,
                  keeps_to_play ? " in play" : "", all.is_threaded);

    if (all.has_steady_frames && all.frames.least != all.frames.most)
        phi_append(text, "; The runs differ in length: %s frames.\n",
                   phi_gate_show_spread(&all.frames, phi_show_count).text);
    else if (all.has_steady_frames && !runs->breakdown.scope->config->min_frames)
        put_limit(text, "min_frames", phi_show("%" PRIu64, all.frames.most * 9 / 10).text,
                  "a run that is much shorter proves too little");
    if (keeps_to_play && *calls != ';') {
        uint64_t most = play.loading_frames.most, range = most - play.loading_frames.least;
        put_limit(text, "max_loading_frames", phi_show("%" PRIu64, 2 * most + 3 * range + 16).text,
                  phi_gate_show_spread(&play.loading_frames, phi_show_count).text);
    }

    phi_append(text, "\n[total]\n");
    put_peak(text, &all.peak);
    phi_append(text, "%s", calls);
    if (all.has_steady_frames)
        put_growth(text, "max_growth", &all.growth, all.peak.most, 4096);
    if (all.mapped.runs)
        put_bytes(text, "max_mapped_bytes", &all.mapped, PHI_MAPPED_SLACK);
    if (all.mapped.runs && all.has_steady_frames)
        put_growth(text, "max_mapped_growth", &all.mapped_growth, all.mapped.most,
                   PHI_MAPPED_SLACK);
    if (all.rss.runs == count)
        put_bytes(text, "max_rss", &all.rss, PHI_RSS_SLACK);
    else if (all.mapped.runs)
        phi_append(text, "; max_rss is left out: not every run has an exact peak of RSS\n");
}
