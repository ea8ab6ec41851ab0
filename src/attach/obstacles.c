#include "attach/obstacles.h"

#include "attach/borrow.h"
#include "collect/game/program.h"
#include "protocol/attach.h"
#include "scan/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define YAMA_SETTING "/proc/sys/kernel/yama/ptrace_scope"
#define OR_RECORD "or start it with `panoheap record`"

enum { REAL, EFFECTIVE, SAVED, IDS };

uid_t phi_process_user(pid_t pid)
{
    uint64_t ids[IDS] = {0};
    phi_proc_status_numbers(pid, "Uid", 10, ids, IDS);
    return (uid_t)ids[EFFECTIVE];
}

/* The first of its ids that is not ours, or ours. */
static uint64_t other_id(pid_t pid, const char *field, uint64_t own)
{
    uint64_t ids[IDS] = {own, own, own};
    phi_proc_status_numbers(pid, field, 10, ids, IDS);
    return ids[REAL] != own ? ids[REAL] : ids[EFFECTIVE] != own ? ids[EFFECTIVE] : ids[SAVED];
}

static uint64_t capabilities(pid_t pid, const char *field)
{
    uint64_t set = 0;
    phi_proc_status_numbers(pid, field, 16, &set, 1);
    return set;
}

static int yama_scope(void)
{
    FILE *file = fopen(YAMA_SETTING, "re");
    int letter = file ? fgetc(file) : '0';
    if (file)
        fclose(file);
    return letter - '0';
}

/* The kernel gives the files of such a process to root. */
static bool is_dumpable(pid_t pid)
{
    PHI_AUTO char *path = PHI_PROC_PATH(pid, "mem");
    struct stat file;
    return stat(path, &file) != 0 || file.st_uid == phi_process_user(pid);
}

bool phi_is_traced_by_us(pid_t tid)
{
    pid_t tracer = (pid_t)phi_proc_status(tid, "TracerPid");
    return tracer && (pid_t)phi_proc_status(tracer, "Tgid") == getpid();
}

static int explain_tracer(pid_t tracer, phi_error *error)
{
    char name[64];
    phi_process_read(tracer, "comm", name, sizeof name);
    return phi_fail(error,
                    "it is being traced by %.*s (pid %d), and a thread can have only one tracer; "
                    "detach that first",
                    (int)strcspn(name, "\n"), name, (int)phi_proc_status(tracer, "Tgid"));
}

/* In the order in which the kernel asks; see "Ptrace access mode checking" in ptrace(2). */
int phi_explain_refusal(pid_t tid, phi_error *error)
{
    pid_t tracer = (pid_t)phi_proc_status(tid, "TracerPid");
    bool is_privileged = capabilities(getpid(), "CapEff") >> CAP_SYS_PTRACE & 1;
    uint64_t user = other_id(tid, "Uid", getuid()), group = other_id(tid, "Gid", getgid());
    const char *remedy = getuid() ? "run panoheap with sudo" : "give panoheap CAP_SYS_PTRACE";
    int scope = yama_scope();
    if (tracer)
        return explain_tracer(tracer, error);
    if (!is_privileged && (user != getuid() || group != getgid()))
        return phi_fail(error, "it runs as another %s (%s %u); attach as that one, or %s",
                        user != getuid() ? "user" : "group", user != getuid() ? "uid" : "gid",
                        (unsigned)(user != getuid() ? user : group), remedy);
    if (!is_privileged && !is_dumpable(tid))
        return phi_fail(error,
                        "it is not dumpable, as after prctl(PR_SET_DUMPABLE, 0) or a change of "
                        "user; %s, " OR_RECORD,
                        remedy);
    if (!is_privileged && capabilities(tid, "CapPrm") & ~capabilities(getpid(), "CapPrm"))
        return phi_fail(error, "it has capabilities that we lack; %s", remedy);
    if (scope >= 3)
        return phi_fail(error, "Yama forbids all tracing until the next boot "
                               "(kernel.yama.ptrace_scope is 3); start it with `panoheap record`");
    if (scope > 0 && !is_privileged)
        return phi_fail(error,
                        "Yama forbids it (kernel.yama.ptrace_scope is %d); %s, or allow it until "
                        "the next boot:\n  sudo sysctl kernel.yama.ptrace_scope=0",
                        scope, remedy);
    if (phi_proc_status(getpid(), "Seccomp"))
        return phi_fail(error,
                        "panoheap runs under a seccomp filter, as in a container, which may "
                        "forbid ptrace; start that with --cap-add SYS_PTRACE, or attach from "
                        "outside it");
    return phi_fail(error,
                    "the kernel refuses ptrace, as it does if the process belongs to an outer "
                    "user namespace, or if SELinux or AppArmor say so; attach from the host "
                    "as root, " OR_RECORD);
}

int phi_explain_stopped(pid_t pid, phi_error *error)
{
    return phi_fail(error, "it is stopped; let it go on with `kill -CONT %d`, and attach again",
                    pid);
}

int phi_check_process(pid_t pid, phi_error *error)
{
    if (phi_stub_obstacle())
        return phi_fail(error, "%s; start the game with `panoheap record` instead",
                        phi_stub_obstacle());
    phi_process_stat stat;
    pid_t leader = (pid_t)phi_proc_status(pid, "Tgid"), tid = phi_live_thread(pid);
    if (!leader)
        return phi_fail(error, "there is no such process here; a container has PIDs of its own, so "
                               "take it from `ps` where you run panoheap");
    if (leader != pid)
        return phi_fail(error, "it is a thread; give its process, --pid %d", leader);
    if (pid == getpid())
        return phi_fail(error, "it is this panoheap; give the game's PID");
    if (!tid || !phi_process_read_stat(tid, &stat))
        return phi_fail(error, "it has ended");
    int memory = phi_proc_open(tid, "mem");
    bool is_refused = memory < 0 && (errno == EACCES || errno == EPERM);
    if (memory >= 0)
        close(memory);
    uint64_t size = 0;
    phi_proc_status_numbers(tid, "VmSize", 10, &size, 1);
    if (!size)
        return phi_fail(error, "it runs no program: it is ending, or is a thread of the kernel");
    if (is_refused || (phi_proc_status(tid, "TracerPid") && !phi_is_traced_by_us(tid)))
        return phi_explain_refusal(tid, error);
    if (stat.state == 'T')
        return phi_explain_stopped(pid, error);
    PHI_AUTO char *program = PHI_PROC_PATH(tid, "exe");
    const char *obstacle = phi_program_format_obstacle(program);
    return obstacle ? phi_fail(error, "%s", obstacle) : 0;
}

int phi_check_target(const phi_target *target, phi_error *error)
{
    const phi_target_module *recorder = target->recorder;
    if (recorder && (recorder < target->loader ||
                     !phi_target_symbol(target, recorder, PHI_ATTACH_FUNCTION).end))
        return phi_fail(error, "it was started with the recorder, so it is being recorded already, "
                               "or was; use that trace, or start it again without panoheap");
    if (target->modules.items[0].is_allocator)
        return phi_fail(error, "it has a malloc of its own built in, whose calls pass no import; "
                               "start it with `panoheap record --heaps all`");
    if (!phi_target_symbol(target, target->libc, "_dl_find_object").end)
        return phi_fail(error, "its glibc is older than 2.35; start it with `panoheap record`");
    if (!target->lock_count || !phi_borrow_place(target))
        return phi_fail(error, "%s; start it with `panoheap record`",
                        target->lock_count ? "its code leaves no room for ours"
                                           : "the locks of its loader were not found");
    return 0;
}

int phi_share_ipc_namespace(pid_t pid, phi_error *error)
{
    struct stat own, theirs;
    int ipc = phi_proc_open(phi_live_thread(pid), "ns/ipc"), owner = -1;
    bool is_shared = ipc < 0 || fstat(ipc, &theirs) != 0 || stat("/proc/self/ns/ipc", &own) != 0 ||
                     own.st_ino == theirs.st_ino || setns(ipc, CLONE_NEWIPC) == 0;

    /* A user may enter a sandbox of their own through its user namespace. */
    if (!is_shared && (owner = ioctl(ipc, NS_GET_USERNS)) >= 0)
        is_shared = setns(owner, CLONE_NEWUSER) == 0 && setns(ipc, CLONE_NEWIPC) == 0;
    if (owner >= 0)
        close(owner);
    if (ipc >= 0)
        close(ipc);
    return is_shared ? 0
                     : phi_fail(error, "it is in a container with an IPC namespace that we may not "
                                       "enter, so it cannot share memory with us; attach as root, "
                                       "or run panoheap inside the container");
}
