#include "serve/worker.h"

#include "util/memory.h"
#include "util/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_EXPLAINED = 2, MESSAGE_BYTES = 8192 };

static int spawn(phi_worker *worker, char **arguments, int output_fd)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, worker->messages_fd, STDERR_FILENO);
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int failure =
        posix_spawn(&worker->pid, "/proc/self/exe", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

int phi_worker_start(phi_worker *worker, char **arguments, int client_fd, phi_error *error)
{
    int ends[2] = {-1, -1};
    *worker =
        (phi_worker){.messages_fd = memfd_create("messages", MFD_CLOEXEC), .client_fd = client_fd};
    int failure = worker->messages_fd < 0 || pipe2(ends, O_CLOEXEC) != 0
                      ? errno
                      : spawn(worker, arguments, ends[1]);
    close(ends[1]);
    worker->output_fd = ends[0];
    if (!failure)
        return 0;
    worker->pid = 0;
    return phi_fail(error, "cannot start the query: %s", strerror(failure));
}

static void reap(phi_worker *worker)
{
    while (worker->pid && waitpid(worker->pid, &worker->status, 0) < 0 && errno == EINTR)
        continue;
    worker->pid = 0;
}

enum phi_worker_state phi_worker_wait(phi_worker *worker)
{
    struct pollfd fds[] = {{worker->output_fd, POLLIN, 0}, {worker->client_fd, POLLRDHUP, 0}};
    while (poll(fds, PHI_COUNT(fds), -1) < 0)
        if (errno != EINTR)
            return PHI_WORKER_ABANDONED;
    if (fds[1].revents)
        return PHI_WORKER_ABANDONED;
    if (fds[0].revents & POLLIN)
        return PHI_WORKER_WROTE;
    reap(worker);
    if (WIFEXITED(worker->status) && WEXITSTATUS(worker->status) == EXIT_EXPLAINED)
        return PHI_WORKER_REFUSED;
    return worker->status ? PHI_WORKER_FAILED : PHI_WORKER_DONE;
}

char *phi_worker_explain(const phi_worker *worker)
{
    if (WIFSIGNALED(worker->status))
        return phi_format("the query was ended by SIG%s%s",
                          phi_signal_name(WTERMSIG(worker->status)) ?: "RT",
                          WTERMSIG(worker->status) == SIGKILL
                              ? ", perhaps for lack of memory; select fewer frames"
                              : "");
    static const char prefix[] = "panoheap: ";
    char text[MESSAGE_BYTES + 1] = "";
    off_t length = lseek(worker->messages_fd, 0, SEEK_END);
    if (pread(worker->messages_fd, text, MESSAGE_BYTES, PHI_MAX(length - MESSAGE_BYTES, 0)) <= 0)
        return phi_strdup("the query ended without an answer");
    /* Notes may precede the message that ended it. */
    const char *last = text;
    for (const char *at = text; at; at = strchr(at, '\n'), at += at != NULL)
        if (strncmp(at, prefix, strlen(prefix)) == 0)
            last = at + strlen(prefix);
    return phi_format("%.*s", (int)strcspn(last, "\n"), last);
}

void phi_worker_stop(phi_worker *worker)
{
    if (worker->pid)
        kill(worker->pid, SIGKILL);
    reap(worker);
    close(worker->output_fd);
    close(worker->messages_fd);
}
