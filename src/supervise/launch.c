#include "supervise/launch.h"

#include "collect/game/clock.h"
#include "collect/game/program.h"
#include "supervise/game_variables.h"
#include "supervise/preload.h"
#include "supervise/signals.h"
#include "supervise/steam.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* How long descendants may outlive the game before we say that we wait for them, and how long they
 * get to end after a signal. */
enum { QUIET_WAIT_NS = 50000000, GRACE_NS = 2000000000 };

static int refuse_program(const char *name, int error)
{
    PHI_AUTO char *word = phi_text_quoted(name);
    if (error == ENOENT && strchr(name, '/') && access(name, F_OK) == 0)
        phi_say("cannot run %s: its interpreter was not found; check its first line", name);
    else if (error == ENOENT && access(name, F_OK) == 0)
        phi_say("%s was not found on PATH; for the file in this folder, type ./%s", name, word);
    else if (error == ENOENT)
        phi_say("%s was not found; check its name, or give its path", name);
    else
        phi_say("cannot run %s: %s; it must be an executable file", name, strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* env would take a name with = for a variable. */
static bool suits_env(const char *name) { return !strchr(name, '='); }

static bool has_obstacle(const char *name)
{
    PHI_AUTO char *path = phi_program_find(name);
    return path && phi_program_obstacle(path);
}

/* Steam's game, or the program that a launcher which we cannot record is given after a "--". */
static const char *find_game(char *const *command)
{
    const char *game = phi_steam_game(command);
    for (char *const *word = command; !game && word[0] && word[1]; word++) {
        PHI_AUTO char *path = strcmp(*word, "--") == 0 ? phi_program_find(word[1]) : NULL;
        game = path && has_obstacle(command[0]) ? word[1] : NULL;
    }
    return game ? game : command[0];
}

/* Started by a program that is recorded, a launcher gets a LD_PRELOAD that suits it, and the trace
 * knows of it. The result is to be freed. */
static char **through_recorded_program(char *const *command)
{
    static char *const env[] = {"env", NULL}, *const nice[] = {"nice", "-n", "0", NULL};
    PHI_VECTOR(char *) words = {0};
    if (has_obstacle(command[0]))
        for (char *const *word = suits_env(command[0]) ? env : nice; *word; word++)
            *PHI_PUSH(&words) = *word;
    do
        *PHI_PUSH(&words) = *command;
    while (*command++);
    return words.items;
}

static bool can_be_recorded(const phi_recording_job *job, const char *name)
{
    struct stat program, trace;
    PHI_AUTO char *path = phi_program_find(name);
    const char *obstacle = path ? phi_program_obstacle(path) : NULL;
    bool is_the_trace = path && job->options.output && stat(path, &program) == 0 &&
                        stat(job->options.output, &trace) == 0 && program.st_dev == trace.st_dev &&
                        program.st_ino == trace.st_ino;
    PHI_AUTO char *word = phi_text_quoted_path(name);
    const char *launcher = suits_env(name) ? "env" : "nice -n 0";
    if (obstacle && job->is_from_steam)
        phi_say("cannot record %s: %s", name, obstacle);
    else if (obstacle)
        phi_say("cannot record %s: %s\n  If it only launches the game: panoheap record -- %s %s",
                name, obstacle, launcher, word);
    else if (is_the_trace)
        phi_say("the trace would replace %s itself; choose another file with -o", name);
    return !obstacle && !is_the_trace;
}

/* Returns the game's pid once its program is running, or -errno. */
static pid_t start_game(char **command, const char *preload, const char *address)
{
    int ends[2], error = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -errno;
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t game = fork();
    if (game == 0) {
        phi_forwarding_undo();
        phi_game_variables_restore();
        setenv("LD_PRELOAD", preload, true);
        setenv(PHI_SESSION_VARIABLE, address, true);
        execvp(command[0], command);
        error = errno;
        _exit(write(ends[1], &error, sizeof error) < 0);
    }
    error = game < 0 ? errno : 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    if (game > 0 && read(ends[0], &error, sizeof error) == sizeof error)
        waitpid(game, NULL, 0);
    close(ends[0]);
    return error ? -error : game;
}

typedef struct {
    phi_recording_job *job;
    pid_t game;
    int status;        /* as a shell shows it */
    uint64_t ended_ns; /* 0 while the game runs */
    bool has_children, has_said_it_waits;
    int last_signal; /* that asked the game to end */
    bool was_sent_to_group;
    uint64_t give_up_ns;
} supervision;

static void reap(supervision *s)
{
    int status;
    pid_t pid;
    struct rusage usage;
    while ((pid = wait4(-1, &status, WNOHANG, &usage)) > 0) {
        if (WIFSTOPPED(status))
            continue; /* for a scan that has given up on it */
        phi_collector_reaped(s->job->collector, pid, status, (uint64_t)usage.ru_maxrss);
        if (pid == s->game) {
            s->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
            s->ended_ns = phi_monotonic_ns();
        }
    }
    s->has_children = pid == 0;
}

static void signal_descendants(const supervision *s, int number, bool was_sent_to_group)
{
    pid_t pid;
    for (size_t i = 0; (pid = phi_collector_process(s->job->collector, i, NULL)); i++)
        if (pid != s->game)
            phi_signal_forward(pid, number, was_sent_to_group);
}

static void forward_signals(supervision *s)
{
    bool was_sent_to_group;
    for (int number; (number = phi_signal_next(&was_sent_to_group));) {
        bool ends = phi_signal_ends_game(number);
        if (!s->ended_ns)
            phi_signal_forward(s->game, number, was_sent_to_group);
        if (ends && s->has_said_it_waits) {
            s->give_up_ns = phi_monotonic_ns() + (was_sent_to_group ? GRACE_NS : 0);
        } else if (number == SIGINT) {
            /* Send it to all, as Ctrl-C does: a shell that alone gets it keeps waiting for its
             * child. */
            signal_descendants(s, number, was_sent_to_group);
        } else if (ends) {
            s->last_signal = number;
            s->was_sent_to_group = was_sent_to_group;
        }
    }
}

static void wait_for_descendants(supervision *s)
{
    const char *name = NULL;
    uint64_t now_ns = phi_monotonic_ns();

    /* The signal ended a launcher script. It was meant for the game, which is still running. */
    if (s->last_signal)
        signal_descendants(s, s->last_signal, s->was_sent_to_group);
    s->last_signal = 0;
    if (s->has_said_it_waits || now_ns - s->ended_ns < QUIET_WAIT_NS)
        return;
    pid_t pid = phi_collector_process(s->job->collector, 0, &name);
    if (pid)
        phi_say("waiting for %s (pid %d), which outlives the program that was started; Ctrl-C "
                "ends the recording",
                name, pid);
    else
        phi_say("waiting for processes that outlive the program that was started; Ctrl-C ends the "
                "recording");
    s->has_said_it_waits = true;
}

static int supervise(phi_recording_job *job, pid_t game)
{
    supervision s = {.job = job, .game = game, .give_up_ns = UINT64_MAX};
    while (phi_monotonic_ns() < s.give_up_ns) {
        reap(&s);
        forward_signals(&s);
        if (s.ended_ns && (!s.has_children || phi_collector_has_stopped(job->collector)))
            break;
        if (s.ended_ns)
            wait_for_descendants(&s);
        phi_recording_step(job);
    }

    /* With a status of 0, a script would take the old trace for this run's. */
    return phi_recording_finish(job) || s.status ? s.status : PHI_EXIT_NOT_STARTED;
}

static int record(phi_recording_job *job, char **command, const char *name, const char *preload)
{
    job->command = command;
    if (!phi_recording_open(job, name))
        return PHI_EXIT_NOT_STARTED;
    if (job->is_from_steam && !job->options.quiet)
        phi_say("recording %s to %s", basename(name), job->path);

    /* Orphans become our children, so that we know when the last has ended, and how. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t game = start_game(command, preload, phi_collector_address(job->collector));
    if (game < 0) {
        phi_recording_cancel(job);
        return refuse_program(command[0], -game);
    }
    phi_recording_begin(job, game);
    return supervise(job, game);
}

int phi_launch_and_record(phi_recording_job *job, char **command)
{
    const char *game = find_game(command);
    PHI_AUTO char *preload =
        can_be_recorded(job, game) ? phi_preload_list(job->options.own_malloc) : NULL;
    if (!preload)
        return PHI_EXIT_NOT_STARTED;
    PHI_AUTO char **words = through_recorded_program(command);
    phi_forwarding_start();
    int status = record(job, words, game, preload);
    phi_forwarding_stop();
    return status;
}
