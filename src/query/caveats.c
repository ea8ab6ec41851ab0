#include "query/caveats.h"

#include "query/describe.h"
#include "query/estimates.h"
#include "query/launcher.h"
#include "util/text.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { LISTED_PAUSES = 5, LISTED_PROCESSES = 3 };

static const char *const names[PHI_CAVEAT_KINDS] = {
    [PHI_CAVEAT_NONE] = "other",
    [PHI_CAVEAT_GUARDS_NOT_RUN] = "guards_not_run",
    [PHI_CAVEAT_GUARDS_PARTIAL] = "guards_partial",
    [PHI_CAVEAT_SCAN_NOT_RUN] = "scan_not_run",
    [PHI_CAVEAT_SCAN_PARTIAL] = "scan_partial",
    [PHI_CAVEAT_FRAMES_NOT_FOUND] = "frames_not_found",
    [PHI_CAVEAT_INEXACT] = "inexact",
    [PHI_CAVEAT_UNRECORDED] = "unrecorded",
    [PHI_CAVEAT_INCOMPLETE] = "incomplete",
    [PHI_CAVEAT_PAUSED] = "paused",
    [PHI_CAVEAT_EMPTY] = "empty",
    [PHI_CAVEAT_TOO_LONG] = "too_long",
    [PHI_CAVEAT_TOO_SHORT] = "too_short",
    [PHI_CAVEAT_CRASHED] = "crashed",
    [PHI_CAVEAT_INTERRUPTED] = "interrupted",
    [PHI_CAVEAT_EXIT_STATUS] = "exit_status",
    [PHI_CAVEAT_ENDING_UNKNOWN] = "ending_unknown",
    [PHI_CAVEAT_LENGTHS_DIFFER] = "lengths_differ",
    [PHI_CAVEAT_PHASES_LEFT_OUT] = "phases_left_out",
    [PHI_CAVEAT_FAULTS_ELSEWHERE] = "faults_elsewhere",
    [PHI_CAVEAT_RESIDENT_UNREAD] = "resident_unread",
    [PHI_CAVEAT_SNAPSHOT_INEXACT] = "snapshot_inexact",
    [PHI_CAVEAT_SCRIPT_LINES] = "script_lines",
    [PHI_CAVEAT_SCRIPT_UNRECORDED] = "script_unrecorded",
    [PHI_CAVEAT_NOT_HOOKED] = "not_hooked",
    [PHI_CAVEAT_WRONG_SIGNATURE] = "wrong_signature",
    [PHI_CAVEAT_HOOKS_PARTIAL] = "hooks_partial",
    [PHI_CAVEAT_GPU_ESTIMATED] = "gpu_estimated",
    [PHI_CAVEAT_ATTACHED] = "attached",
    [PHI_CAVEAT_GPU_UNSEEN] = "gpu_unseen",
    [PHI_CAVEAT_SAMPLED] = "sampled",
};

const char *phi_caveat_name(enum phi_caveat_kind kind) { return names[kind]; }

/* Takes over the message, and keeps the list in order. */
static void add(phi_caveats *caveats, enum phi_caveat_kind kind, enum phi_caveat_effect effect,
                char *message)
{
    phi_caveat *at = PHI_PUSH(caveats);
    for (; at > caveats->items && at[-1].effect < effect; at--)
        *at = at[-1];
    *at = (phi_caveat){kind, effect, .message = message};
}

void phi_caveats_state(phi_caveats *caveats, enum phi_caveat_kind kind, char *message)
{
    add(caveats, kind, PHI_EFFECT_STATED, message);
}

static void add_pauses(phi_caveats *caveats, const phi_scope *scope)
{
    PHI_AUTO phi_pauses pauses =
        phi_pauses_of_frames(&scope->pauses, scope->from.frame, scope->to.frame);
    char *message = phi_strdup("recording was paused in ");
    for (size_t i = 0; i < PHI_MIN(pauses.count, LISTED_PAUSES); i++)
        phi_append(
            &message, "%s%s", i ? ", " : "",
            phi_show_frames(scope, pauses.items[i].first_frame, pauses.items[i].last_frame).text);
    if (pauses.count > LISTED_PAUSES)
        phi_append(&message, " and %zu more times", pauses.count - LISTED_PAUSES);
    phi_append(&message, scope->heap.kind == &phi_gpu_kind
                             ? ", except for the heap gpu"
                             : "; what was allocated meanwhile is in no figure");
    if (pauses.count)
        add(caveats, PHI_CAVEAT_PAUSED, PHI_EFFECT_MISSING, message);
    else
        free(message);
}

static void add_gaps(phi_caveats *caveats, const phi_scope *scope)
{
    const phi_trace *trace = scope->trace;
    const phi_process *process = phi_scope_process(scope);
    if (!trace->complete)
        add(caveats, PHI_CAVEAT_INCOMPLETE, PHI_EFFECT_MISSING, phi_strdup(trace->incomplete.text));
    add_pauses(caveats, scope);
    if (*process->unseen && scope->heap.kind != &phi_hooked_kind)
        add(caveats, PHI_CAVEAT_UNRECORDED, PHI_EFFECT_MISSING,
            phi_format("the allocations of %s could not be recorded: %s", process->name,
                       process->unseen));
    else if (scope->is_empty)
        add(caveats, PHI_CAVEAT_EMPTY, PHI_EFFECT_MISSING,
            phi_format("%s is empty: it holds no allocation of %s, so it proves nothing",
                       trace->path, process->name));
    char *overflow = phi_scope_overflow(scope);
    if (overflow)
        add(caveats, PHI_CAVEAT_TOO_LONG, PHI_EFFECT_MISSING, overflow);
}

/* After an exec, the last program that the process became. */
static const phi_process *last_image(const phi_trace *trace, const phi_process *process)
{
    const phi_process *end = trace->processes.items + trace->processes.count;
    for (const phi_process *later = process + 1; later < end; later++)
        if (process->ending == PHI_ENDING_EXEC && later->pid == process->pid)
            process = later;
    return process;
}

/* "game was killed by SIGSEGV after 19 frames"; to be freed. */
static char *describe_ending(const phi_process *process)
{
    uint64_t frames = phi_process_real_frames(process);
    if (!frames)
        return phi_format("%s %s after %s", process->name, phi_show_ending(process).text,
                          phi_show_time(phi_process_duration_ns(process)).text);
    return phi_format("%s %s after %s frame%s", process->name, phi_show_ending(process).text,
                      phi_show_count(frames).text, frames == 1 ? "" : "s");
}

static void add_crash(phi_caveats *caveats, const phi_process *process)
{
    char *message = describe_ending(process);
    phi_append(&message, ", so the rest of its run never happened; %s",
               process->status == SIGKILL
                   ? "if it did not run out of memory, let it exit, or end it with SIGTERM"
                   : "mend the crash, and record again");
    add(caveats, PHI_CAVEAT_CRASHED, PHI_EFFECT_CUT_SHORT, message);
}

static void add_ending(phi_caveats *caveats, const phi_scope *scope)
{
    const phi_process *process = last_image(scope->trace, phi_scope_process(scope));
    const phi_process *failed = scope->is_named || scope->missed_game
                                    ? NULL
                                    : phi_find_failed_launcher(scope->trace, process);
    if (phi_process_has_crashed(process)) {
        add_crash(caveats, process);
    } else if (failed) {
        add(caveats, PHI_CAVEAT_UNRECORDED, PHI_EFFECT_MISSING,
            phi_format("only a launcher was recorded, and %s exited with status %u, so it could "
                       "not start the game; see what it printed",
                       failed->name, failed->status));
    } else if (!scope->is_named && !scope->missed_game &&
               phi_is_steam_without_game(scope->trace, phi_scope_process(scope))) {
        PHI_AUTO char *word = phi_text_quoted(phi_scope_process(scope)->name);
        add(caveats, PHI_CAVEAT_UNRECORDED, PHI_EFFECT_MISSING,
            phi_format("only Steam's launchers and their tools were recorded; see what they "
                       "printed. If %s is the game, say so with --process %s",
                       phi_scope_process(scope)->name, word));
    } else if (process->ending == PHI_ENDING_SIGNAL) {
        char *message = describe_ending(process);
        phi_append(&message, ", so it never freed what was still in use");
        add(caveats, PHI_CAVEAT_INTERRUPTED, PHI_EFFECT_STATED, message);
    } else if (process->ending == PHI_ENDING_EXIT && process->status) {
        add(caveats, PHI_CAVEAT_EXIT_STATUS, PHI_EFFECT_STATED, describe_ending(process));
    } else if (process->ending == PHI_ENDING_ABRUPT ||
               (process->ending == PHI_ENDING_RUNNING && scope->trace->complete &&
                !scope->trace->is_attached)) {
        char *message = describe_ending(process);
        phi_append(&message, ", and may have crashed; `panoheap record` learns how a game ends if "
                             "it starts that game itself");
        add(caveats, PHI_CAVEAT_ENDING_UNKNOWN, PHI_EFFECT_CUT_SHORT, message);
    }
}

/* To be freed. */
static char *describe_missed_game(const phi_process *missed)
{
    if (!*missed->unseen)
        return describe_ending(missed);
    if (phi_process_could_not_start(missed))
        return phi_format("%s %s, as when a library is missing, and could not be recorded: %s",
                          missed->name, phi_show_ending(missed).text, missed->unseen);
    return phi_format("%s could not be recorded: %s", missed->name, missed->unseen);
}

static void add_missed_game(phi_caveats *caveats, const phi_scope *scope)
{
    const phi_process *chosen = phi_scope_process(scope), *missed = scope->missed_game;
    PHI_AUTO char *what = describe_missed_game(missed);
    PHI_AUTO char *word = phi_text_quoted(chosen->name);
    add(caveats, *missed->unseen ? PHI_CAVEAT_UNRECORDED : PHI_CAVEAT_CRASHED, PHI_EFFECT_MISSING,
        phi_format("%s. These figures are those of %s, which looks like a launcher; if it is the "
                   "game, say so with --process %s",
                   what, chosen->name, word));
}

static void add_other_processes(phi_caveats *caveats, const phi_scope *scope)
{
    const phi_process *chosen = phi_scope_process(scope), *last = last_image(scope->trace, chosen);
    size_t count = 0;
    for (size_t i = 0; i < scope->trace->processes.count; i++) {
        const phi_process *other = &scope->trace->processes.items[i];
        if (other == chosen || other == scope->missed_game || (other == last && !*other->unseen) ||
            phi_is_steam_helper(scope->trace, other))
            continue;
        if (!scope->is_one_run && phi_is_crashed_run(other, chosen))
            add_crash(caveats, other);
        else if ((*other->unseen || phi_process_has_failed(other)) && count++ < LISTED_PROCESSES)
            add(caveats, *other->unseen ? PHI_CAVEAT_UNRECORDED : PHI_CAVEAT_CRASHED,
                PHI_EFFECT_STATED,
                phi_format("another process, %s (pid %u), %s%s", other->name, other->pid,
                           *other->unseen ? "could not be recorded: " : "",
                           *other->unseen ? other->unseen : phi_show_ending(other).text));
    }
    if (count > LISTED_PROCESSES)
        phi_append(&caveats->items[caveats->count - 1].message,
                   "; `panoheap summary` lists %zu more like it", count - LISTED_PROCESSES);
}

/* Or else an answer would say that there was no fault, of a trace that has some. */
static void add_faults_elsewhere(phi_caveats *caveats, const phi_scope *scope)
{
    if (scope->has_late_damage)
        add(caveats, PHI_CAVEAT_FAULTS_ELSEWHERE, PHI_EFFECT_UNCHECKED,
            phi_strdup("the guards noticed damage after the range that may have been done inside "
                       "it; leave out --to to see it"));
    else if (scope->faults_outside)
        add(caveats, PHI_CAVEAT_FAULTS_ELSEWHERE, PHI_EFFECT_STATED,
            phi_format("the run has %s fault%s outside the range; leave out --from and --to to see "
                       "all",
                       phi_show_count(scope->faults_outside).text,
                       scope->faults_outside == 1 ? "" : "s"));
    for (size_t i = 0, count = 0; i < scope->trace->processes.count; i++) {
        const phi_process *other = &scope->trace->processes.items[i];
        if (other->faults && i != scope->replay.process && count++ < LISTED_PROCESSES)
            add(caveats, PHI_CAVEAT_FAULTS_ELSEWHERE, PHI_EFFECT_STATED,
                phi_format("another process, %s (pid %u), had %s fault%s; run `panoheap faults` "
                           "with --process '#%zu'",
                           other->name, other->pid, phi_show_count(other->faults).text,
                           other->faults == 1 ? "" : "s", i + 1));
    }
}

static enum phi_caveat_effect effect_of_recorded(enum phi_caveat_kind kind)
{
    switch (kind) {
    case PHI_CAVEAT_GUARDS_PARTIAL:
    case PHI_CAVEAT_SCAN_PARTIAL:
    case PHI_CAVEAT_FRAMES_NOT_FOUND:
    case PHI_CAVEAT_INEXACT:
    case PHI_CAVEAT_SCRIPT_LINES:
    case PHI_CAVEAT_HOOKS_PARTIAL:
    case PHI_CAVEAT_ATTACHED:
        return PHI_EFFECT_STATED;
    case PHI_CAVEAT_NOT_HOOKED:
    case PHI_CAVEAT_WRONG_SIGNATURE:
    case PHI_CAVEAT_GUARDS_NOT_RUN:
    case PHI_CAVEAT_SCAN_NOT_RUN:
        return PHI_EFFECT_UNCHECKED;
    default:
        return PHI_EFFECT_MISSING; /* also a later release's kind, which may mean anything */
    }
}

static bool is_of_heap(const phi_recorded_caveat *caveat, const char *name)
{
    const char *kind = phi_text_starts(name, "hooked:") ? "hooked:" : "";
    PHI_AUTO char *start = phi_format(PHI_CAVEAT_OF_HEAP, name + strlen(kind));
    return strncasecmp(caveat->text, start, strlen(start)) == 0;
}

/* A doubt about a hooked heap spoils the answers about that heap, and its limits. */
static enum phi_caveat_effect effect_on(const phi_scope *scope, const phi_recorded_caveat *caveat)
{
    if (caveat->kind < PHI_CAVEAT_NOT_HOOKED || caveat->kind > PHI_CAVEAT_HOOKS_PARTIAL)
        return effect_of_recorded(caveat->kind);
    bool matters = scope->heap.kind == &phi_hooked_kind && is_of_heap(caveat, scope->heap.name);
    for (size_t i = 0; i < scope->config->budgets.count; i++) {
        const phi_budget *section = &scope->config->budgets.items[i];
        for (int kind = 0; section->kind == PHI_BUDGET_HEAP && kind < PHI_LIMITS; kind++)
            matters |= section->limits[kind].line && is_of_heap(caveat, section->name);
    }
    return matters ? PHI_EFFECT_MISSING : effect_of_recorded(caveat->kind);
}

/* A fault in the game's forked worker would fail the run, so its gap is worth a word. */
static bool add_unguarded_copy(phi_caveats *caveats, const phi_scope *scope,
                               const phi_recorded_caveat *caveat)
{
    if (caveat->process >= scope->trace->processes.count)
        return false;
    const phi_process *other = &scope->trace->processes.items[caveat->process];
    if (!other->allocations || strcmp(other->path, phi_scope_process(scope)->path) != 0)
        return false;
    add(caveats, PHI_CAVEAT_GUARDS_PARTIAL, PHI_EFFECT_STATED,
        phi_format("in another process, %s (pid %u), %s", other->name, other->pid, caveat->text));
    return true;
}

static bool is_about_gpu(const phi_scope *scope)
{
    return scope->heap.kind == &phi_gpu_kind ||
           phi_config_find(scope->config, PHI_BUDGET_HEAP, "gpu") ||
           phi_config_find(scope->config, PHI_BUDGET_HEAP, "gpu:gpu");
}

static void add_estimates(phi_caveats *caveats, const phi_scope *scope)
{
    if (is_about_gpu(scope) && scope->trace->resources.traits & PHI_RESOURCE_ESTIMATED)
        add(caveats, PHI_CAVEAT_GPU_ESTIMATED, PHI_EFFECT_STATED,
            phi_strdup("the sizes of OpenGL's objects and of swapchains are estimates from their "
                       "formats; a driver may pad or compress them"));
}

static void add_sampling(phi_caveats *caveats, const phi_scope *scope)
{
    uint64_t bytes = scope->trace->recording.sample_bytes;
    if (!bytes)
        return;
    char *message = phi_format("malloc and lua were sampled about every %s, so their figures are "
                               "estimates (± holds 95%% of the time)",
                               phi_show_bytes(bytes).text);
    if (scope->heap.kind->is_sampled)
        phi_append(&message,
                   ", and a place without a sample may still hold %s; call times, a single frame's "
                   "calls%s and lost blocks need a recording without --sample",
                   phi_show_bytes(phi_error_bytes(bytes, 0)).text,
                   phi_heap_is_malloc(&scope->heap) ? ", small requests that failed" : "");
    else
        phi_append(&message, "; every call of the heap %s was recorded", scope->heap.name);
    add(caveats, PHI_CAVEAT_SAMPLED, PHI_EFFECT_STATED, message);
}

/* What the heap lua or gpu lacks is of no concern to the others. */
static bool is_relevant(const phi_scope *scope, enum phi_caveat_kind kind)
{
    if (kind == PHI_CAVEAT_GPU_UNSEEN)
        return is_about_gpu(scope);
    if ((kind != PHI_CAVEAT_SCRIPT_LINES && kind != PHI_CAVEAT_SCRIPT_UNRECORDED) ||
        scope->heap.kind == &phi_script_kind)
        return true;
    return kind == PHI_CAVEAT_SCRIPT_UNRECORDED &&
           (phi_config_find(scope->config, PHI_BUDGET_HEAP, "lua") ||
            phi_config_find(scope->config, PHI_BUDGET_HEAP, "script:lua"));
}

static void add_recorded(phi_caveats *caveats, const phi_scope *scope)
{
    bool has_stated_copy = false;
    for (size_t i = 0; i < scope->trace->caveats.count; i++) {
        const phi_recorded_caveat *caveat = &scope->trace->caveats.items[i];
        if (!is_relevant(scope, caveat->kind))
            continue;
        if (caveat->process == PHI_EVERY_PROCESS || caveat->process == scope->replay.process)
            add(caveats, caveat->kind, effect_on(scope, caveat), phi_strdup(caveat->text));
        else if (caveat->kind == PHI_CAVEAT_GUARDS_NOT_RUN && !has_stated_copy)
            has_stated_copy = add_unguarded_copy(caveats, scope, caveat);
    }
}

/* A trace without caveat records has some of the same facts among its notices. */
static void add_from_notices(phi_caveats *caveats, const phi_scope *scope)
{
    static const struct {
        const char *words;
        enum phi_caveat_kind kind;
    } known[] = {{" is not guarded", PHI_CAVEAT_GUARDS_NOT_RUN},
                 {" gets no guard pages ", PHI_CAVEAT_GUARDS_NOT_RUN},
                 {"no block got guard pages", PHI_CAVEAT_GUARDS_NOT_RUN},
                 {" was not scanned: ", PHI_CAVEAT_SCAN_NOT_RUN},
                 {"no scan was taken at ", PHI_CAVEAT_SCAN_NOT_RUN}};
    const phi_process *process = phi_scope_process(scope);
    bool may_be_launcher = phi_process_is_shell(process) && !scope->is_named && !scope->missed_game;
    for (size_t i = 0; i < scope->trace->notices.count; i++) {
        const char *notice = scope->trace->notices.items[i];
        for (size_t j = 0; j < PHI_COUNT(known); j++)
            if (strstr(notice, known[j].words))
                add(caveats, known[j].kind, PHI_EFFECT_UNCHECKED, phi_strdup(notice));
        if (may_be_launcher && strstr(notice, " is not recorded: "))
            add(caveats, PHI_CAVEAT_UNRECORDED, PHI_EFFECT_MISSING, phi_strdup(notice));
    }
    if (scope->trace->recording.scan && process->ending != PHI_ENDING_EXIT &&
        scope->to.frame > scope->frames)
        add(caveats, PHI_CAVEAT_SCAN_NOT_RUN, PHI_EFFECT_UNCHECKED,
            phi_format("%s did not exit, so its heap was not scanned at the end; record it again",
                       process->name));
}

uint32_t phi_scope_frames_run(const phi_scope *scope)
{
    bool are_wanted = scope->replay.frame_source != PHI_FRAMES_TIME ||
                      scope->trace->recording.frame_source == PHI_FRAMES_TIME ||
                      scope->wants_slices;
    return are_wanted ? scope->frames : 0;
}

static void add_length(phi_caveats *caveats, const phi_scope *scope)
{
    uint32_t frames = phi_scope_frames_run(scope), wanted = scope->config->min_frames;
    if (frames >= wanted)
        return;
    add(caveats, PHI_CAVEAT_TOO_SHORT, PHI_EFFECT_CUT_SHORT,
        phi_format("%s ran for %s %s%s, and min_frames is %s; %s", phi_scope_process(scope)->name,
                   phi_show_count(frames).text, frames ? phi_frame_word(scope) : "frame",
                   frames == 1 ? "" : "s", phi_show_count(wanted).text,
                   frames ? "find out why it ended early, or lower min_frames"
                          : "if it is headless, record with --frames function:NAME"));
}

static phi_caveats find_own(const phi_scope *scope)
{
    phi_caveats caveats = {0};
    add_gaps(&caveats, scope);
    if (scope->missed_game)
        add_missed_game(&caveats, scope);
    add_ending(&caveats, scope);
    add_length(&caveats, scope);
    if (scope->trace->recording.has_caveats)
        add_recorded(&caveats, scope);
    else
        add_from_notices(&caveats, scope);
    add_estimates(&caveats, scope);
    add_sampling(&caveats, scope);
    add_other_processes(&caveats, scope);
    add_faults_elsewhere(&caveats, scope);
    return caveats;
}

static void add_baseline(phi_caveats *caveats, const phi_scope *new, const phi_scope *old)
{
    uint32_t before = PHI_MIN(old->to.frame, old->frames),
             after = PHI_MIN(new->to.frame, new->frames);
    if (old->replay.frame_source != PHI_FRAMES_TIME &&
        new->replay.frame_source != PHI_FRAMES_TIME && before != after)
        add(caveats, PHI_CAVEAT_LENGTHS_DIFFER, PHI_EFFECT_STATED,
            phi_format("the runs differ in length (%u and %u frames), so their calls do too; "
                       "--to %u compares like with like",
                       before, after, PHI_MIN(before, after)));
    phi_caveats theirs = find_own(old);
    for (size_t i = 0; i < theirs.count; i++)
        *PHI_PUSH(caveats) =
            (phi_caveat){theirs.items[i].kind, PHI_EFFECT_STATED, .is_of_baseline = true,
                         .message = phi_format("in the baseline, %s", theirs.items[i].message)};
    phi_caveats_fini(&theirs);
}

phi_caveats phi_caveats_find(const phi_scope *scope)
{
    phi_caveats caveats = find_own(scope);
    if (scope->baseline)
        add_baseline(&caveats, scope, scope->baseline);
    return caveats;
}

void phi_caveats_fini(phi_caveats *caveats)
{
    for (size_t i = 0; i < caveats->count; i++)
        free(caveats->items[i].message);
    free(caveats->items);
}

char *phi_worst_caveat(const phi_scope *scope, enum phi_caveat_effect least)
{
    phi_caveats caveats = find_own(scope);
    char *message = caveats.count && caveats.items[0].effect >= least
                        ? phi_strdup(caveats.items[0].message)
                        : NULL;
    phi_caveats_fini(&caveats);
    return message;
}
