#include "recorder/process/seccomp.h"

#include "arch/sys.h"
#include "recorder/process/seccomp_filter.h"

#include <linux/audit.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* Stands for an address or a size. */
#define ANY 0x10000

#define MAP_OURS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* clang-format off */
#define CALL(...) CALL_NAMED(__VA_ARGS__)
#define CALL_NAMED(name, ...) SYS_##name, {__VA_ARGS__}
/* clang-format on */

/* With the arguments that a filter may look at. */
static const struct {
    enum phi_need need;
    int number;
    long arguments[6];
} calls[] = {
    {PHI_NEED_BASICS, SYS_futex, {ANY, FUTEX_WAIT, 1, ANY}},
    {PHI_NEED_BASICS, SYS_futex, {ANY, FUTEX_WAKE, INT_MAX}},
    {PHI_NEED_BASICS, SYS_rt_sigprocmask, {SIG_SETMASK, ANY, ANY, 8}},
    {PHI_NEED_BASICS, SYS_rt_sigprocmask, {-1, ANY, 0, 8}},
    {PHI_NEED_MMAP, SYS_mmap, {ANY, ANY, PROT_READ | PROT_WRITE, MAP_OURS | MAP_FIXED, -1}},
    {PHI_NEED_WRITE, SYS_write, {STDERR_FILENO, ANY, ANY}},
    {PHI_NEED_LOCK_OWNER, SYS_futex, {ANY, FUTEX_TRYLOCK_PI_PRIVATE}},
    {PHI_NEED_GETTID, SYS_gettid, {0}},
    {PHI_NEED_FAULT_COUNTS, SYS_getrusage, {RUSAGE_SELF, ANY}},
    {PHI_NEED_THREAD_NAME, SYS_prctl, {PR_GET_NAME, ANY}},
    {PHI_NEED_OWN_PROC, SYS_getpid, {0}},
    {PHI_NEED_OWN_PROC, CALL(PHI_STAT_CALL(ANY, ANY))},
    {PHI_NEED_OWN_PROC, CALL(PHI_READLINK_CALL(ANY, ANY, ANY))},
    {PHI_NEED_MORE_RINGS, SYS_shmat, {ANY}},
    {PHI_NEED_MORE_RINGS, SYS_shmdt, {ANY}},
    {PHI_NEED_MORE_RINGS, SYS_mmap, {0, ANY, PROT_READ | PROT_WRITE, MAP_OURS, -1}},
    {PHI_NEED_MORE_RINGS, SYS_munmap, {ANY, ANY}},
    {PHI_NEED_MORE_RINGS, SYS_madvise, {ANY, ANY, MADV_DONTDUMP}},
    {PHI_NEED_MORE_RINGS, SYS_madvise, {ANY, ANY, MADV_NOHUGEPAGE}},
    {PHI_NEED_SIGNAL_STACK, SYS_sigaltstack, {0, ANY}},
    {PHI_NEED_GETCWD, SYS_getcwd, {ANY, ANY}},
    {PHI_NEED_TRACER, CALL(PHI_STAT_CALL(ANY, ANY))},
    {PHI_NEED_TRACER, SYS_prctl, {PR_SET_PTRACER, ANY}},
    {PHI_NEED_PATCHING, SYS_mmap, {ANY, ANY, PROT_READ | PROT_WRITE, MAP_OURS, -1}},
    {PHI_NEED_PATCHING, SYS_munmap, {ANY, ANY}},
    {PHI_NEED_PATCHING, SYS_mprotect, {ANY, ANY, PROT_READ | PROT_EXEC}},
    {PHI_NEED_PATCHING, SYS_mprotect, {ANY, ANY, PROT_READ | PROT_WRITE | PROT_EXEC}},
};

struct phi_seccomp phi_seccomp;

/* Libraries pass bad pointers to see what the kernel supports. */
uint32_t phi_seccomp_read(const struct sock_fprog *program)
{
    if (!phi_sys_can_read_all(program, sizeof *program) || !program->len ||
        !phi_sys_can_read_all(program->filter, program->len * sizeof *program->filter))
        return 0;
    phi_seccomp.filters_read++;
    uint32_t needs = 0;
    for (size_t i = 0; i < PHI_COUNT(calls); i++) {
        struct seccomp_data call = {
            calls[i].number, PHI_SECCOMP_ARCH, (uintptr_t)phi_seccomp_read, {0}};
        __builtin_memcpy(call.args, calls[i].arguments, sizeof call.args);
        needs |= (uint32_t)!phi_seccomp_filter_allows(program, &call) << calls[i].need;
    }
    return needs;
}
