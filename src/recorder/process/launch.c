#include "recorder/process/launch.h"

#include "base/environment.h"
#include "recorder/loader/lookup.h"
#include "recorder/process/state.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/wait.h>

enum { ANSWER_FD = 3, ANSWER_TIMEOUT_S = 10, VARIABLES_MAX = 64 };

static char program[PATH_MAX];

/* Beside the library in a build folder, in ../bin of an installation, or where configure said. */
static bool find_program(void)
{
    static const char *const places[] = {"panoheap", "../bin/panoheap", "../../bin/panoheap"};
    const char *library = phi_startup.self->l_name;
    size_t folder = (size_t)(phi_file_name(phi_startup.self->l_name) - library);
    for (size_t i = 0; i < PHI_COUNT(places) && folder < sizeof program / 2; i++) {
        stpcpy(mempcpy(program, library, folder), places[i]);
        /* A folder is executable too; only a folder has a "." inside. */
        if (PHI_SYS(faccessat, AT_FDCWD, program, X_OK) == 0) {
            char *end = program + strlen(program);
            stpcpy(end, "/.");
            bool is_folder = PHI_SYS(faccessat, AT_FDCWD, program, F_OK) == 0;
            *end = '\0';
            if (!is_folder)
                return true;
        }
    }
    stpcpy(program, PHI_BINDIR "/panoheap");
    return PHI_SYS(faccessat, AT_FDCWD, program, X_OK) == 0;
}

/* The game's environment is for the game: its LD_* variables could break the collector. */
static void choose_variables(char **chosen)
{
    static const char *const prefixes[] = {
        "PANOHEAP_", "HOME=", "PATH=", "TMPDIR=", "TERM=", "LANG=", "NO_COLOR=", "LC_ALL="};
    size_t count = 0;
    for (char **entry = phi_environment(); *entry && count < VARIABLES_MAX - 1; entry++)
        for (size_t i = 0; i < PHI_COUNT(prefixes); i++)
            if (strncmp(*entry, prefixes[i], strlen(prefixes[i])) == 0)
                chosen[count++] = *entry;
    chosen[count] = NULL;
}

/* It sends no SIGCHLD, except under an emulator such as qemu, which knows no other fork. */
static long fork_quietly(long flags)
{
    long child = PHI_SYS(clone, flags);
    if (child == -EINVAL)
        child = PHI_SYS(clone, SIGCHLD);
    if (child < 0)
        phi_complain("the game is not recorded: it may not start a process for its collector; ",
                     "run it with `panoheap record`, or raise `ulimit -u`", "");
    return child;
}

/* Forks twice, so that the collector is not the game's child. */
static void start_detached(int answer_fd)
{
    char pid[16] = "", *digit = pid + sizeof pid - 1, *variables[VARIABLES_MAX];
    for (long rest = PHI_SYS(getpid); rest; rest /= 10)
        *--digit = (char)('0' + rest % 10);
    const char *arguments[] = {"panoheap", "collect", digit, NULL};
    choose_variables(variables);

    /* A debugger would take such a child for a thread, and its exec for the game's. */
    long middle = fork_quietly(CLONE_UNTRACED);
    if (middle == 0) {
        PHI_SYS(setsid);
        if (fork_quietly(0) == 0) {
            PHI_SYS(dup3, answer_fd, ANSWER_FD);
            PHI_SYS(fcntl, ANSWER_FD, F_SETFD, 0);
            PHI_SYS(execve, program, arguments, variables);
            phi_complain("cannot run ", program, ", so the game is not recorded");
        }
        PHI_SYS(exit_group, 0);
    }
    if (middle > 0)
        PHI_SYS(wait4, middle, 0, __WALL);
}

bool phi_launch_collector(char *address, size_t capacity)
{
    if (!find_program()) {
        phi_complain("the game is not recorded: the panoheap program is not in ../bin from ",
                     phi_startup.self->l_name, "; install both together");
        return false;
    }
    int ends[2] = {-1, -1};
    if (PHI_SYS(pipe2, ends, O_CLOEXEC) != 0) {
        phi_complain("the game is not recorded: no file descriptor is free", "", "");
        return false;
    }
    start_detached(ends[1]);
    PHI_SYS(close, ends[1]);

    long got = 0;
    struct pollfd answer = {.fd = ends[0], .events = POLLIN};
    if (PHI_SYS(ppoll, &answer, 1, &(struct timespec){.tv_sec = ANSWER_TIMEOUT_S}) > 0)
        got = PHI_SYS(read, ends[0], address, capacity - 1);
    else
        phi_complain("the game is not recorded: its collector did not start", "", "");
    PHI_SYS(close, ends[0]);
    address[PHI_MAX(got, 0)] = '\0';
    return got > 0;
}
