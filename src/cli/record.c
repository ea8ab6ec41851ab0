/* `panoheap record`. */
#include "cli/commands.h"
#include "supervise/launch.h"
#include "supervise/running.h"
#include "supervise/steam.h"

int phi_command_record(int argc, char **argv)
{
    /* First of all, so that a mistake in the options is logged too. */
    bool is_from_steam = phi_steam_game(argv);
    PHI_AUTO char *folder = is_from_steam ? phi_steam_open_log() : NULL;
    phi_recording_job job = {.is_from_steam = is_from_steam, .folder = folder};
    if (!phi_record_options_init(&job.options))
        return PHI_EXIT_NOT_STARTED;
    const char *pid = NULL, *duration = NULL;
    const phi_option attaching[] = {
        {"pid", "PID", "attach to a game that is running, and leave it running", .value = &pid},
        {"duration", "TIME", "with --pid: leave after this long, not at Ctrl-C",
         .value = &duration},
        {0}};
    const phi_usage usage = {
        .example = "panoheap record -o game.pht -- ./game --level 2\n"
                   "panoheap record --frames function:World::tick -- ./server\n"
                   "panoheap record --sample -o playtest.pht -- ./game\n"
                   "panoheap record --pid 4242 --duration 30s",
        .operands = "-- GAME [ARGUMENTS]",
        .about =
            "Runs an unmodified game and writes every allocation, with its stack, to a trace.\n"
            "Each option but the last two is also a variable, such as PANOHEAP_OUTPUT.\n"
            "The exit status is the game's (0 with --pid), or 125 if it could not record.",
        .options = job.options.list,
        .more_options = attaching,
        .runs_program = true};
    int first = phi_options_parse(&usage, argc, argv);
    if (first <= 0)
        return first == PHI_OPTIONS_HELPED ? 0 : PHI_EXIT_NOT_STARTED;
    if ((pid && first < argc) || (duration && !pid)) {
        phi_say(pid ? "give either --pid or a game to start, not both"
                    : "--duration needs --pid; to end a game that panoheap starts, use `timeout`");
        return PHI_EXIT_NOT_STARTED;
    }
    if (pid)
        return phi_attach_and_record(&job, pid, duration);
    if (first == argc) {
        phi_say("name the game to record: panoheap record -- ./game");
        return PHI_EXIT_NOT_STARTED;
    }
    return phi_launch_and_record(&job, argv + first);
}
