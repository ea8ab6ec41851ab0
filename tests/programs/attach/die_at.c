/* die_at N PROGRAM...: kills it just before its Nth request of ptrace. Writes count only now and
 * then, since hundreds in a row are alike. An N of 0 stands for the first request after loading
 * that was set aside has gone on. The status is as a shell's. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    (void)argc;
    struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                SECCOMP_FILTER_FLAG_NEW_LISTENER, &(struct sock_fprog){4, code});
    pid_t child = fork();
    if (child == 0)
        return execv(argv[2], argv + 2);
    struct pollfd events[] = {{(int)syscall(SYS_pidfd_open, child, 0), POLLIN, 0},
                              {listener, POLLIN, 0}};
    for (int left = atoi(argv[1]), writes = 0; poll(events, 2, -1) > 0 && !events[0].revents;) {
        struct seccomp_notif request = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0)
            continue;
        if (request.data.args[0] == PTRACE_SETFPREGS && left <= 0)
            left = 3; /* this request, PTRACE_CONT, and the next */
        if ((request.data.args[0] != PTRACE_POKEDATA || ++writes % 40 == 0) && !--left)
            kill(child, SIGKILL);
        else
            ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
                  &(struct seccomp_notif_resp){request.id,
                                               .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
    }
    int status;
    waitpid(child, &status, 0);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
