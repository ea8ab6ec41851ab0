#include "supervise/detached.h"

#include "supervise/recording.h"
#include "util/process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t is_asked_to_end;

static void on_signal(int number) { is_asked_to_end = number; }

/* We inherited the game's descriptors. A pipe that we kept open would never report end of file. */
static void leave_the_game(void)
{
    phi_close_from(PHI_ADDRESS_FD + 1);
    int null = open("/dev/null", O_RDWR);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    if (fcntl(STDERR_FILENO, F_GETFD) < 0)
        dup2(null, STDERR_FILENO);
    if (null > PHI_ADDRESS_FD)
        close(null);

    sigset_t none;
    sigemptyset(&none);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGTERM, on_signal);
    signal(SIGINT, on_signal);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

int phi_record_detached(pid_t game)
{
    leave_the_game();
    char name[64];
    phi_process_read(game, "comm", name, sizeof name);
    name[strcspn(name, "/\n")] = '\0';
    phi_recording_job job = {.is_detached = true};
    if (!phi_record_options_init(&job.options) ||
        !phi_recording_open(&job, *name ? name : "game")) {
        phi_say("the game runs on without being recorded");
        return PHI_EXIT_NOT_STARTED;
    }
    phi_recording_begin(&job, game);
    dprintf(PHI_ADDRESS_FD, "%s", phi_collector_address(job.collector));
    close(PHI_ADDRESS_FD);
    while (!is_asked_to_end && phi_collector_is_busy(job.collector))
        phi_recording_step(&job);
    phi_recording_finish(&job);
    return 0;
}
