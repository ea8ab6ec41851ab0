/* forbid clone|ptrace|shmat|reboot PROGRAM...: runs it under a seccomp filter that refuses this
 * call. The last two end the process. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    (void)argc;
    unsigned call = argv[1][0] == 'c'   ? SYS_clone
                    : argv[1][0] == 'p' ? SYS_ptrace
                    : argv[1][0] == 's' ? SYS_shmat
                                        : SYS_reboot;
    struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                                 BPF_STMT(BPF_RET | BPF_K, call == SYS_clone || call == SYS_ptrace
                                                               ? SECCOMP_RET_ERRNO | EPERM
                                                               : SECCOMP_RET_KILL_PROCESS),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0)
        execvp(argv[2], argv + 2);
    return 127;
}
