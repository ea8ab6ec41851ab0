#include "query/launcher.h"

#include "query/site_list.h"
#include "trace/replay.h"
#include "util/steam_paths.h"

#include <signal.h>
#include <string.h>

enum {
    WORKING_ALLOCATIONS_MIN = 100,
    OUTLASTING_NS = 1000000000,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

bool phi_process_has_crashed(const phi_process *process)
{
    return process->ending == PHI_ENDING_SIGNAL && process->status != SIGTERM &&
           process->status != SIGINT && process->status != SIGHUP;
}

bool phi_process_could_not_start(const phi_process *process)
{
    return process->ending == PHI_ENDING_EXIT &&
           (process->status == EXIT_CANNOT_RUN || process->status == EXIT_NOT_FOUND);
}

const phi_process *phi_find_failed_launcher(const phi_trace *trace, const phi_process *chosen)
{
    if (phi_process_real_frames(chosen) || !phi_process_is_tool(chosen))
        return NULL;
    for (size_t i = 0; i < trace->processes.count; i++) {
        const phi_process *process = &trace->processes.items[i];
        if (phi_process_is_tool(process) && phi_process_could_not_start(process))
            return process;
    }
    return NULL;
}

static bool has_steam(const phi_trace *trace)
{
    for (size_t i = 0; i < trace->processes.count; i++)
        if (phi_path_is_of_steam(trace->processes.items[i].path))
            return true;
    return false;
}

bool phi_is_steam_helper(const phi_trace *trace, const phi_process *process)
{
    return phi_path_is_run_by_steam(process->path) && has_steam(trace);
}

bool phi_is_steam_without_game(const phi_trace *trace, const phi_process *chosen)
{
    return !phi_process_real_frames(chosen) &&
           (phi_process_is_tool(chosen) || phi_process_is_system_program(chosen)) &&
           has_steam(trace);
}

bool phi_process_has_failed(const phi_process *process)
{
    return phi_process_has_crashed(process) && process->status != SIGKILL &&
           process->status != SIGPIPE;
}

bool phi_is_crashed_run(const phi_process *other, const phi_process *chosen)
{
    if (other == chosen || strcmp(other->path, chosen->path) != 0)
        return false;
    if (phi_process_real_frames(other))
        return phi_process_has_crashed(other);
    /* A fork is the game's own helper, and so is all that the launched process starts. */
    return phi_process_has_failed(other) && other->forked_from < 0 && !chosen->launched &&
           !phi_process_is_tool(chosen);
}

/* SIGPIPE is how the first command of a launcher's pipeline usually ends. */
static bool is_candidate(const phi_process *other)
{
    return *other->unseen || (phi_process_has_crashed(other) && other->status != SIGPIPE);
}

/* A game goes on working after it has started a helper, and a launcher only waits. Returns the last
 * moment with enough of the process's allocations still to come for that. */
static uint64_t find_working_until_ns(phi_trace *trace, uint32_t index)
{
    const phi_process *process = &trace->processes.items[index];
    uint64_t to_come = PHI_MAX(process->allocations / 4, (uint64_t)WORKING_ALLOCATIONS_MIN);
    uint64_t before = phi_excess(process->allocations, to_come), until_ns = process->start_ns;
    phi_replay *replay = phi_replay_open(trace, &(phi_replay_desc){.process = index});
    for (const phi_event *event; before && (event = phi_replay_next(replay));) {
        before -= event->kind == PHI_EVENT_ALLOC;
        until_ns = event->time_ns;
    }
    phi_replay_close(replay);
    return until_ns;
}

static bool may_be_the_game(const phi_process *other, const phi_process *chosen,
                            uint64_t working_until_ns)
{
    bool is_waited_for = other->start_ns > working_until_ns;
    /* A supervisor forks the game; any other fork is a helper. */
    if (other->forked_from >= 0 && strcmp(other->path, chosen->path) == 0)
        return is_waited_for && phi_process_allocations(other) >= WORKING_ALLOCATIONS_MIN;
    if (phi_process_is_shell(chosen))
        return true;
    if (phi_process_is_system_program(chosen) && !phi_process_is_system_program(other))
        return true;
    /* Such as ldconfig, which is static. */
    if (phi_process_is_system_program(other) && !phi_process_is_system_program(chosen) &&
        phi_process_duration_ns(other) < OUTLASTING_NS)
        return false;
    return is_waited_for ||
           phi_process_duration_ns(other) > phi_process_duration_ns(chosen) + OUTLASTING_NS;
}

const phi_process *phi_find_missed_game(phi_trace *trace, uint32_t index)
{
    const phi_process *chosen = &trace->processes.items[index], *longest = NULL;
    if (phi_process_real_frames(chosen) || *chosen->unseen)
        return NULL;
    uint64_t working_until_ns = UINT64_MAX;
    for (size_t i = 0; i < trace->processes.count; i++) {
        const phi_process *other = &trace->processes.items[i];
        bool is_restart = other->pid == chosen->pid && strcmp(other->path, chosen->path) == 0;
        if (!is_candidate(other) || (is_restart && !*other->unseen) ||
            phi_is_crashed_run(other, chosen) || phi_is_steam_helper(trace, other))
            continue;
        if (working_until_ns == UINT64_MAX)
            working_until_ns = find_working_until_ns(trace, index);
        if (may_be_the_game(other, chosen, working_until_ns) &&
            (!longest || phi_process_duration_ns(other) > phi_process_duration_ns(longest)))
            longest = other;
    }
    return longest;
}
