#include "config.h"

#include "cli/commands.h"
#include "util/memory.h"
#include "util/message.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *name; /* NULL for a heading */
    int (*run)(int argc, char **argv);
    const char *about; /* NULL for a command that only panoheap itself runs */
} command;

static const command commands[] = {
    {NULL, NULL, "Record"},
    {"record", phi_command_record, "run a game and write every allocation to a trace"},
    {"pause", phi_command_pause, "stop recording allocations for now"},
    {"resume", phi_command_resume, "record them again"},
    {"mark", phi_command_mark, "name this moment of a running recording"},
    {"collect", phi_command_collect, NULL},

    {NULL, NULL, "Look"},
    {"summary", phi_command_summary, "the run at a glance"},
    {"view", phi_command_view, "explore it in a browser: select any frames, see their stacks"},
    {"view-question", phi_command_view_question, NULL},
    {"frames", phi_command_frames, "calls, memory and time in each frame"},
    {"phases", phi_command_phases, "loading and play, and what each level left behind"},
    {"peak", phi_command_peak, "who held the memory when most was live"},
    {"account", phi_command_account, "where resident memory is, inside malloc and outside"},
    {"leaks", phi_command_leaks, "what a level or the run left behind, and what keeps growing"},
    {"spikes", phi_command_spikes, "why frames were slow, and the slowest calls"},
    {"sites", phi_command_sites, "the code that allocates most"},
    {"select", phi_command_select, "what was allocated, freed, kept or gained in some frames"},
    {"faults", phi_command_faults, "heap corruption and forbidden allocations"},

    {NULL, NULL, "Fix"},
    {"scan", phi_command_scan, "identical, all-zero and untouched blocks, after record --scan"},
    {"advise", phi_command_advise, "which allocator each hot place needs, and what it saves"},

    {NULL, NULL, "Keep to a budget"},
    {"systems", phi_command_systems, "memory and calls by system"},
    {"init", phi_command_init, "print a starter config with limits from a run"},
    {"check", phi_command_check, "hold a run against its budgets, for CI"},
    {"diff", phi_command_diff, "compare two runs by system and by site"},
    {"trend", phi_command_trend, "find the commit at which memory rose, in a history of runs"},

    {NULL, NULL, "Try another allocator"},
    {"replay", phi_command_replay, "run a trace's calls on several allocators; suggest a reserve"},
    {"replay-player", phi_command_replay_player, NULL},

    {NULL, NULL, "Share"},
    {"report", phi_command_report, "draw the panorama, one HTML page about the whole run"},
    {"export", phi_command_export, "write a trace for flame graphs, pprof, Perfetto and others"},
};

static void print_help(FILE *out)
{
    fputs("panoheap, a memory profiler for games\n"
          "\n"
          "  panoheap record -o game.pht -- ./game\n"
          "  panoheap summary game.pht\n"
          "\n"
          "usage: panoheap COMMAND [ARGUMENTS]\n",
          out);
    for (size_t i = 0; i < PHI_COUNT(commands); i++) {
        if (!commands[i].name)
            fprintf(out, "\n%s\n", commands[i].about);
        else if (commands[i].about)
            fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].about);
    }
    fputs("\n`panoheap COMMAND --help` gives an example and the options; "
          "`panoheap --version` the version.\n",
          out);
}

static int refuse(const char *word)
{
    phi_guess guess = {.word = word};
    phi_guess_offer(&guess, "--help");
    phi_guess_offer(&guess, "--version");
    for (size_t i = 0; i < PHI_COUNT(commands); i++)
        if (commands[i].name && commands[i].about)
            phi_guess_offer(&guess, commands[i].name);

    PHI_AUTO char *path = phi_text_quoted_path(word);
    if (strchr(word, '/') && access(word, X_OK) == 0)
        phi_say("'%s' is not a command; to record it: panoheap record -- %s", word, path);
    else if (strstr(word, ".pht"))
        phi_say("'%s' is not a command; to look at it: panoheap summary %s", word, path);
    else if (guess.best)
        phi_say("'%s' is not a command; did you mean '%s'?", word, guess.best);
    else
        phi_say("'%s' is not a command; `panoheap --help` lists them", word);
    return PHI_EXIT_USAGE;
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int dispatch(int argc, char **argv)
{
    if (strcmp(argv[0], "--version") == 0 || strcmp(argv[0], "-V") == 0) {
        puts(PACKAGE_STRING);
        return 0;
    }
    char *help_for[] = {argv[1], "--help", NULL};
    if (asks_for_help(argv[0])) {
        if (argc == 1 || asks_for_help(argv[1])) {
            print_help(stdout);
            return 0;
        }
        argc = 2;
        argv = help_for;
    }
    for (size_t i = 0; i < PHI_COUNT(commands); i++)
        if (commands[i].name && strcmp(commands[i].name, argv[0]) == 0)
            return commands[i].run(argc, argv);
    return refuse(argv[0]);
}

/* Otherwise a trace could be opened as descriptor 2, and get our messages. The stand-ins refuse
 * writes, and a game finds them closed again. */
static void fill_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int main(int argc, char **argv)
{
    fill_closed_streams();
    if (argc < 2) {
        print_help(stderr);
        return PHI_EXIT_USAGE;
    }
    int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        phi_say("cannot write to standard output: %s", strerror(errno));
        return PHI_EXIT_USAGE;
    }
    return status;
}
