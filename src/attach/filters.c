#include "attach/filters.h"

#include "arch/debugger.h"
#include "arch/sys.h"
#include "collect/game/sandbox.h"
#include "recorder/process/seccomp_filter.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <unistd.h>

#define ADVICE "start it with `panoheap record`, which works around a filter"

/* Stands for an address or a size. */
#define ANY 0x10000
#define CALL(name, ...) {#name, SYS_##name, {__VA_ARGS__}},

/* Those of the stub, of dlopen and of the recorder, with the arguments that a filter may look at.
 */
/* clang-format off */
static const struct {
    const char *name;
    int number;
    long arguments[PHI_SYSCALL_ARGUMENTS];
} calls[] = {
    CALL(mmap, 0, ANY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1)
    CALL(mmap, ANY, ANY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1)
    CALL(mmap, ANY, ANY, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE, 3)
    CALL(mprotect, ANY, ANY, PROT_READ | PROT_WRITE) CALL(mprotect, ANY, ANY, PROT_READ)
    CALL(madvise, ANY, ANY, MADV_WIPEONFORK) CALL(madvise, ANY, ANY, MADV_DONTDUMP)
    CALL(madvise, ANY, ANY, MADV_NOHUGEPAGE) CALL(munmap, ANY, ANY) CALL(mincore, ANY, ANY, ANY)
    CALL(brk, ANY) CALL(ppoll, 0, 0, ANY) CALL(restart_syscall, 0)
    CALL(rt_sigprocmask, SIG_SETMASK, ANY, 0, 8) CALL(rt_sigprocmask, -1, ANY, 0, 8)
    CALL(futex, ANY, FUTEX_WAIT, 1, ANY) CALL(futex, ANY, FUTEX_WAKE, INT_MAX)
    CALL(futex, ANY, FUTEX_WAKE_OP_PRIVATE) CALL(futex, ANY, FUTEX_TRYLOCK_PI_PRIVATE)
    CALL(openat, AT_FDCWD, ANY, O_RDONLY | O_CLOEXEC) CALL(read, 3, ANY, ANY)
    CALL(pread64, 3, ANY, ANY) CALL(fstat, 3, ANY) CALL(newfstatat, 3, ANY, ANY, AT_EMPTY_PATH)
    CALL(close, 3) CALL(memfd_create, ANY, MFD_CLOEXEC)
    CALL(shmat, ANY) CALL(shmat, ANY, ANY, SHM_REMAP) CALL(shmdt, ANY)
    CALL(getpid, 0) CALL(getrusage, 0, ANY) CALL(getcwd, ANY, ANY) CALL(sigaltstack, 0, ANY)
    CALL(prctl, PR_GET_NAME, ANY) CALL(readlinkat, AT_FDCWD, ANY, ANY, ANY)
    PHI_OLD_SYSCALLS(CALL(stat, ANY, ANY) CALL(readlink, ANY, ANY, ANY))
};
/* clang-format on */

bool phi_has_own_filters(pid_t tid)
{
    return phi_sandbox_count_filters(tid) > phi_sandbox_count_filters(getpid());
}

static const char *find_forbidden(const struct sock_fprog *program)
{
    for (size_t i = 0; i < PHI_COUNT(calls); i++) {
        struct seccomp_data call = {calls[i].number, PHI_SECCOMP_ARCH, ANY, {0}};
        __builtin_memcpy(call.args, calls[i].arguments, sizeof call.args);
        if (!phi_seccomp_filter_allows(program, &call))
            return calls[i].name;
    }
    return NULL;
}

int phi_filters_check(pid_t tid, phi_error *error)
{
    struct sock_filter code[BPF_MAXINSNS];
    for (uint64_t i = 0, count = phi_sandbox_count_filters(tid); i < count; i++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, i, code);
        if (length <= 0)
            return phi_fail(
                error, "it has a seccomp filter that we may not read, and that could end it "
                       "for a call of ours; attach as root or from inside its sandbox, or " ADVICE);
        const char *name = find_forbidden(&(struct sock_fprog){(unsigned short)length, code});
        if (name)
            return phi_fail(error, "its seccomp filter forbids %s, which attaching needs; " ADVICE,
                            name);
    }
    return 0;
}
