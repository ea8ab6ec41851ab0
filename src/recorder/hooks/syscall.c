/* The system calls that matter to us: those that name a thread or install a seccomp filter, and an
 * exec or exit that the game makes through syscall(). */
#include "arch/entry.h"
#include "recorder/hooks/exec.h"
#include "recorder/hooks/lifetime.h"
#include "recorder/loader/lookup.h"
#include "recorder/process/libpthread.h"
#include "recorder/transport/claim.h"
#include "recorder/transport/image.h"
#include "recorder/transport/scan.h"

#include <linux/seccomp.h>
#include <stdarg.h>

void *_Atomic phi_next_syscall;

/* Does now what the filter is about to forbid. */
static void before_filter(bool is_strict, uintptr_t program)
{
    if (!phi_seccomp_allows(PHI_NEED_BASICS))
        return;
    uint32_t needs = is_strict ? UINT32_MAX : phi_seccomp_read((const struct sock_fprog *)program);
    uint32_t fresh = needs & ~phi_seccomp.forbidden;
    if (fresh && phi_image_start()) {
        if (fresh >> PHI_NEED_BASICS & 1)
            phi_process_stop(PHI_STOP_FILTER);
        if (fresh >> PHI_NEED_TRACER & 1)
            phi_scan_admit_tracer();
        if (fresh >> PHI_NEED_MORE_RINGS & 1)
            PHI_WITH_SENDER (sender)
                phi_rings_attach_all(sender);
    }
    phi_seccomp.forbidden |= needs;
}

static void before_prctl(long option, uintptr_t mode, uintptr_t program)
{
    if (option == PR_SET_SECCOMP && (mode == SECCOMP_MODE_STRICT || mode == SECCOMP_MODE_FILTER))
        before_filter(mode == SECCOMP_MODE_STRICT, program);
}

static void before_seccomp(int operation, int flags, uintptr_t program)
{
    /* Strict mode with flags is refused, which is how libseccomp tests for the call. */
    bool is_strict = operation == SECCOMP_SET_MODE_STRICT && !flags && !program;
    if (is_strict || operation == SECCOMP_SET_MODE_FILTER)
        before_filter(is_strict, program);
}

static void note_name(long tid, const char *name)
{
    enum { NAME_MAX_BYTES = 15 };
    phi_send(&(phi_note){PHI_NOTE_THREAD_NAME, PHI_VALUES((uint64_t)tid), .text = name,
                         .text_max = NAME_MAX_BYTES});
}

PHI_EXPORT int pthread_setname_np(pthread_t thread, const char *name)
{
    phi_lookup_ensure();
    phi_libpthread_find();
    if (!phi_next.pthread_setname_np)
        return ENOSYS;
    /* Asked first: a detached thread may be gone once it has its name. */
    long tid = phi_thread_id(thread);
    int error = phi_next.pthread_setname_np(thread, name);
    if (!error)
        note_name(tid, name);
    return error;
}

PHI_EXPORT int prctl(int option, ...)
{
    unsigned long values[4];
    va_list arguments;
    va_start(arguments, option);
    for (size_t i = 0; i < PHI_COUNT(values); i++)
        values[i] = va_arg(arguments, unsigned long);
    va_end(arguments);

    phi_lookup_ensure();
    before_prctl(option, values[0], values[1]);
    int result = phi_next.prctl(option, values[0], values[1], values[2], values[3]);
    if (option == PR_SET_NAME && result == 0)
        note_name(phi_own_tid(), (const char *)values[0]);
    return result;
}

long phi_syscall_hook(long number, long a, long b, long c, long d, long e, long f)
{
    phi_lookup_ensure();
    phi_next_syscall = (void *)phi_next.syscall;
    if (number == SYS_execve || number == SYS_execveat)
        return phi_exec_by_syscall(number, (long[]){a, b, c, d, e});
    if (number == SYS_prctl)
        before_prctl((int)a, (uintptr_t)b, (uintptr_t)c);
    else if (number == SYS_seccomp)
        before_seccomp((int)a, (int)b, (uintptr_t)c);
    else if (number == SYS_exit_group)
        phi_lifetime_end((int)a);
    return phi_next.syscall(number, a, b, c, d, e, f);
}
