#include "supervise/recording.h"

#include "collect/sources/endings.h"
#include "present/caveat_text.h"
#include "supervise/hook_check.h"
#include "supervise/requests.h"
#include "util/text.h"
#include "util/units.h"

#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char *default_path(const char *folder, const char *game)
{
    PHI_AUTO char *stem = phi_format("%s%s%s", folder ?: "", folder ? "/" : "", basename(game));
    char *path = phi_format("%s.pht", stem);
    for (unsigned number = 2; access(path, F_OK) == 0; number++) {
        free(path);
        path = phi_format("%s.%u.pht", stem, number);
    }
    return path;
}

static void release(phi_recording_job *job)
{
    phi_watch_stop(job->watch);
    phi_hook_list_fini(&job->hooks);
    phi_record_options_fini(&job->options);
    free(job->path);
}

/* A config may do nothing but name hooks. */
static bool needs_watch(const phi_recording_job *job)
{
    bool has_limit = false;
    for (int kind = 0; kind < PHI_LIMITS; kind++)
        has_limit |= phi_config_has_limit(&job->hooks.own, kind);
    bool has_hooks = false;
    for (size_t i = 0; i < job->hooks.own.budgets.count; i++)
        has_hooks |= job->hooks.own.budgets.items[i].hooks.count > 0;
    return job->options.config && (has_limit || !has_hooks);
}

static void warn_of_limits_on_calls(const phi_config *config)
{
    if (phi_config_has_limit(config, PHI_LIMIT_ALLOCATIONS_PER_FRAME) ||
        phi_config_has_limit(config, PHI_LIMIT_CALL_TIME))
        phi_say("with --sample, max_allocations_per_frame and max_call_time cannot be judged for "
                "malloc or lua, and give no live warning");
}

bool phi_recording_open(phi_recording_job *job, const char *game)
{
    phi_error error;
    phi_collector_desc desc = {0};
    int result = phi_record_options_parse(&job->options, &desc, &error);
    desc.path = job->path =
        job->options.output ? phi_strdup(job->options.output) : default_path(job->folder, game);
    desc.is_detached = job->is_detached;
    if ((desc.is_attached = job->is_attached))
        desc.records_lua = desc.records_gpu = false;
    job->has_guards = desc.guard.mode != PHI_GUARD_OFF;
    if (result == 0 && phi_hook_list_make(&job->hooks, &job->options, &desc, &error) == 0 &&
        (!job->command || phi_hook_check(&desc, job->command, &error) == 0) &&
        (!(desc.is_watched = needs_watch(job)) ||
         (job->watch = phi_watch_start(job->path, &job->hooks.own, &error))) &&
        (job->collector = phi_collector_open(&desc, &error))) {
        if (desc.recording.sample_bytes)
            warn_of_limits_on_calls(&job->hooks.own);
        return true;
    }
    phi_say("%s", error.text);
    release(job);
    return false;
}

void phi_recording_cancel(phi_recording_job *job)
{
    phi_collector_cancel(job->collector);
    release(job);
}

void phi_recording_begin(phi_recording_job *job, pid_t launched)
{
    phi_requests_listen();
    phi_collector_begin(job->collector, launched);
}

/* Following a trace costs as much as analysing it, so without budgets it waits for a fault. */
static void watch_for_faults(phi_recording_job *job)
{
    phi_error error;
    if (!job->watch && phi_collector_has_faults(job->collector))
        job->watch = phi_watch_start(job->path, NULL, &error);
}

void phi_recording_step(phi_recording_job *job)
{
    phi_collector_step(job->collector);
    watch_for_faults(job);
    phi_requests_serve(job->collector);
}

static void say_figures(const phi_run_outcome *outcome, bool is_attached)
{
    PHI_AUTO char *frames = outcome->frames
                                ? phi_format("%s frame%s", phi_show_count(outcome->frames).text,
                                             phi_plural(outcome->frames))
                                : phi_format("%s (no frames found, so analyses use time slices)",
                                             phi_show_time(outcome->duration_ns).text);
    PHI_AUTO char *among =
        outcome->process_count > 1
            ? phi_format(" (pid %u, one of %zu programs)", outcome->pid, outcome->process_count)
            : phi_strdup("");
    if (outcome->is_sampled)
        phi_say("%s%s had %s allocation%s sampled in %s", outcome->name, among,
                phi_show_count(outcome->samples).text, phi_plural(outcome->samples), frames);
    else
        phi_say("%s%s made %s allocation%s in %s", outcome->name, among,
                phi_show_count(outcome->allocations).text, phi_plural(outcome->allocations),
                frames);
    if (outcome->knows_bytes)
        phi_say("%speak %s; %s in %s block%s still live at the end",
                is_attached ? "of those: " : "", phi_show_bytes(outcome->totals.peak_bytes).text,
                phi_show_bytes(outcome->totals.live_bytes).text,
                phi_show_count(outcome->totals.live_blocks).text,
                phi_plural(outcome->totals.live_blocks));
}

/* `trace` is quoted for a shell. */
static void say_guard_findings(const phi_run_outcome *outcome, const char *trace)
{
    PHI_AUTO char *text =
        outcome->guard_faults
            ? phi_format("the guards found %s fault%s", phi_show_count(outcome->guard_faults).text,
                         phi_plural(outcome->guard_faults))
            : phi_strdup("the guards found nothing");
    if (outcome->paged_blocks)
        phi_append(&text, "; %s block%s had guard pages",
                   phi_show_count(outcome->paged_blocks).text, phi_plural(outcome->paged_blocks));
    if (outcome->unguarded_frees)
        phi_append(&text, "; %s free%s of unknown blocks passed unchecked",
                   phi_show_count(outcome->unguarded_frees).text,
                   phi_plural(outcome->unguarded_frees));
    if (outcome->guard_faults)
        phi_say("%s:\n  panoheap faults %s", text, trace);
    else
        phi_say("%s", text);
}

static void say_outcome(const phi_recording_job *job, const phi_run_outcome *outcome,
                        const char *page)
{
    if (outcome->has_kept_old_file) {
        phi_say("nothing was recorded, since %s; %s still holds what it held before",
                outcome->is_complete ? "the program never loaded libpanoheap.so"
                                     : outcome->incomplete.text,
                job->path);
        return;
    }
    if (outcome->totals.missed_last_sweep)
        phi_say(PHI_NO_LAST_SWEEP);
    if (outcome->totals.missed_last_scan)
        phi_say(PHI_NO_LAST_SCAN);
    if (outcome->stacks_compared)
        phi_say("%s of %s stacks differed from libunwind's",
                phi_show_count(outcome->stacks_differing).text,
                phi_show_count(outcome->stacks_compared).text);
    if (!outcome->is_complete)
        phi_say("%s is incomplete: %s", job->path, outcome->incomplete.text);
    bool is_empty = !outcome->allocations && !outcome->totals.uses_arenas;
    if (!outcome->has_game)
        phi_say("nothing was recorded: the program never loaded libpanoheap.so");
    else if (is_empty)
        phi_say("the recording is empty: no allocation by %s was seen", outcome->name);
    if (job->options.quiet || is_empty)
        return;

    if (outcome->has_all_counted)
        say_figures(outcome, job->is_attached);
    if (outcome->is_complete && !outcome->have_all_ended_well)
        phi_say_bad_endings(job->path);
    PHI_AUTO char *trace = phi_text_quoted_path(job->path), *html = phi_text_quoted_path(page);
    if (job->has_guards)
        say_guard_findings(outcome, trace);
    phi_shown size = phi_show_bytes(outcome->file_bytes);
    if (job->options.report)
        phi_say("wrote %s (%s). Next:\n  panoheap summary %s", job->path, size.text, trace);
    else
        phi_say("wrote %s (%s). Next:\n  panoheap summary %s\n  panoheap report %s -o %s",
                job->path, size.text, trace, trace, html);
}

/* Its output goes to standard error, since standard output is the game's. */
static void write_report(const phi_recording_job *job, const char *page)
{
    const char *arguments[] = {"panoheap",          "report", "-o",      page, "--config",
                               job->options.config, "--",     job->path, NULL};
    if (!job->options.config)
        memmove(arguments + 4, arguments + 6, 3 * sizeof *arguments);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    pid_t child;
    int error = posix_spawn(&child, "/proc/self/exe", &actions, NULL, (char **)arguments, environ);
    int status = 0;
    if (error)
        phi_say("cannot run `panoheap report`: %s", strerror(error));
    else
        waitpid(child, &status, 0);
    /* Its own messages do not reach the log. */
    if (status && job->is_from_steam)
        phi_say("%s was not drawn; `panoheap report` in a terminal says why", page);
    posix_spawn_file_actions_destroy(&actions);
}

bool phi_recording_finish(phi_recording_job *job)
{
    phi_collector_wind_down(job->collector);
    return phi_recording_conclude(job);
}

bool phi_recording_conclude(phi_recording_job *job)
{
    phi_run_outcome outcome;
    watch_for_faults(job);
    phi_collector_finish(job->collector, &outcome);
    phi_watch_stop(job->watch);
    job->watch = NULL;

    const char *suffix = strrchr(job->path, '.');
    size_t stem =
        suffix && strcmp(suffix, ".pht") == 0 ? (size_t)(suffix - job->path) : strlen(job->path);
    PHI_AUTO char *page = phi_format("%.*s.html", (int)stem, job->path);
    say_outcome(job, &outcome, page);
    if (job->options.report && outcome.allocations)
        write_report(job, page);
    release(job);
    return !outcome.has_kept_old_file;
}
