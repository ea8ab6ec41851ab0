/* These run in vfork children too, so they use only the stack and the parent thread's sender. */
#include "recorder/hooks/exec.h"

#include "recorder/guard/guard.h"
#include "recorder/loader/lookup.h"
#include "recorder/process/environment.h"
#include "recorder/process/other_platform.h"
#include "recorder/transport/image.h"
#include "recorder/transport/scan.h"

#include <alloca.h>
#include <stdarg.h>
#include <string.h>

#define REPAIR(environment)                                                                        \
    do {                                                                                           \
        phi_lookup_ensure();                                                                       \
        size_t bytes = phi_environment_repair_bytes(environment);                                  \
        if (bytes)                                                                                 \
            (environment) = phi_environment_repair(environment, alloca(bytes));                    \
    } while (0)

#define PREPARE(environment, path, searches_path)                                                  \
    do {                                                                                           \
        REPAIR(environment);                                                                       \
        size_t size = phi_other_platform_bytes(environment, path, searches_path);                  \
        if (size)                                                                                  \
            (environment) = phi_other_platform_adapt(environment, alloca(size));                   \
    } while (0)

static void note_start(long pid, uint64_t since, const char *path, bool searches_path)
{
    phi_send(&(phi_note){PHI_NOTE_EXEC, PHI_VALUES((uint64_t)pid, since), .text = path,
                         .is_path = *path && (!searches_path || strchr(path, '/'))});
}

static uint64_t stamp_if_recording(void) { return phi_recorder.session ? phi_stamp() : 0; }

PHI_NOINLINE static void note_exec(const char *path, bool searches_path)
{
    phi_scan_exit(false, PHI_SAVED_CALLER());
    phi_guard_sweep_all(PHI_FOUND_BY_EXIT);
    note_start(phi_own_pid(), stamp_if_recording(), path, searches_path);
}

static int note_failure(int result)
{
    phi_send(&(phi_note){PHI_NOTE_EXEC_FAILED, PHI_VALUES((uint64_t)phi_own_pid())});
    return result;
}

static int run_path(const char *path, char *const *arguments, char *const *environment)
{
    PREPARE(environment, path, false);
    note_exec(path, false);
    return note_failure(phi_next.execve(path, arguments, environment));
}

static int run_file(const char *file, char *const *arguments, char *const *environment)
{
    PREPARE(environment, file, true);
    note_exec(file, true);
    return note_failure(phi_next.execvpe(file, arguments, environment));
}

PHI_EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    return run_path(path, arguments, environment);
}

PHI_EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    return run_file(file, arguments, environment);
}

PHI_EXPORT int execv(const char *path, char *const arguments[])
{
    return run_path(path, arguments, environ);
}

PHI_EXPORT int execvp(const char *file, char *const arguments[])
{
    return run_file(file, arguments, environ);
}

PHI_EXPORT int execveat(int folder, const char *path, char *const arguments[],
                        char *const environment[], int flags)
{
    const char *known_path = path[0] == '/' ? path : "";
    PREPARE(environment, known_path, false);
    note_exec(known_path, false);
    return note_failure(
        phi_next.execveat
            ? phi_next.execveat(folder, path, arguments, environment, flags)
            : (int)phi_next.syscall(SYS_execveat, folder, path, arguments, environment, flags));
}

PHI_EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    REPAIR(environment);
    note_exec("", false);
    return note_failure(phi_next.fexecve(fd, arguments, environment));
}

/* Not through the next execve, which may itself be built on syscall(). */
long phi_exec_by_syscall(long number, long *arguments)
{
    bool has_folder = number == SYS_execveat;
    const char *path = (const char *)arguments[has_folder];
    char *const *environment = (char *const *)arguments[has_folder + 2];

    /* Programs pass bad pointers to see whether the kernel has the call. */
    bool is_noted = !phi_recorder.off && phi_sys_can_read((uintptr_t)path) &&
                    (!environment || phi_sys_can_read((uintptr_t)environment));
    if (is_noted) {
        const char *known_path = !has_folder || path[0] == '/' ? path : "";
        PREPARE(environment, known_path, false);
        arguments[has_folder + 2] = (long)environment;
        note_exec(known_path, false);
    }
    int result = (int)phi_next.syscall(number, arguments[0], arguments[1], arguments[2],
                                       arguments[3], arguments[4]);
    return is_noted ? note_failure(result) : result;
}

static int run_list(__typeof__(run_path) *run, const char *path, const char *first, va_list rest,
                    bool has_environment)
{
    va_list copy;
    size_t count = 0;
    va_copy(copy, rest);
    for (const char *argument = first; argument; argument = va_arg(copy, const char *))
        count++;
    va_end(copy);

    char *arguments[count + 1];
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    return run(path, arguments, has_environment ? va_arg(rest, char **) : environ);
}

#define DEFINE_LIST_FORM(name, run, has_environment)                                               \
    PHI_EXPORT int name(const char *path, const char *first, ...)                                  \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = run_list(run, path, first, rest, has_environment);                            \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

DEFINE_LIST_FORM(execl, run_path, false)
DEFINE_LIST_FORM(execle, run_path, true)
DEFINE_LIST_FORM(execlp, run_file, false)

static int spawn(bool searches_path, pid_t *pid, const char *path,
                 const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
                 char *const *arguments, char *const *environment)
{
    PREPARE(environment, path, searches_path);
    pid_t own_copy, *child = pid ? pid : &own_copy;
    uint64_t since = stamp_if_recording();
    int error = (searches_path ? phi_next.posix_spawnp : phi_next.posix_spawn)(
        child, path, actions, attributes, arguments, environment);
    if (!error)
        note_start(*child, since, path, searches_path);
    return error;
}

PHI_EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                           const posix_spawnattr_t *attributes, char *const arguments[],
                           char *const environment[])
{
    return spawn(false, pid, path, actions, attributes, arguments, environment);
}

PHI_EXPORT int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                            const posix_spawnattr_t *attributes, char *const arguments[],
                            char *const environment[])
{
    return spawn(true, pid, file, actions, attributes, arguments, environment);
}

uintptr_t phi_spawn_with_pidfd(const phi_thunk *thunk, uintptr_t *arguments)
{
    enum { PIDFD = 1, PATH = 2, ENVIRONMENT = 6 };
    char *const *environment = (char *const *)arguments[ENVIRONMENT];
    PREPARE(environment, (const char *)arguments[PATH], thunk->spec->call);
    arguments[ENVIRONMENT] = (uintptr_t)environment;
    uint64_t since = stamp_if_recording();
    uintptr_t error = PHI_CALL_WITH(thunk->real, arguments);

    /* This one reads /proc. */
    pid_t (*get_pid)(int) = (pid_t(*)(int))phi_object_find(phi_startup.libc, "pidfd_getpid");
    if ((int)error || !arguments[PIDFD] || !get_pid || !phi_seccomp_allows(PHI_NEED_OWN_PROC))
        return error;
    int saved_errno = errno;
    pid_t child = get_pid(*(const int *)arguments[PIDFD]);
    errno = saved_errno;
    if (child > 0)
        note_start(child, since, (const char *)arguments[PATH], thunk->spec->call);
    return error;
}

/* These two start their shell with `environ`, by a way that passes none of our hooks. */
#define REPAIR_COMMAND(command)                                                                    \
    do {                                                                                           \
        char *const *environment = environ;                                                        \
        REPAIR(environment);                                                                       \
        size_t size = (command) && environment != environ                                          \
                          ? phi_environment_wrap(environment, command, NULL)                       \
                          : 0;                                                                     \
        if (size && size <= COMMAND_BYTES_MAX) {                                                   \
            char *wrapped = alloca(size);                                                          \
            phi_environment_wrap(environment, command, wrapped);                                   \
            (command) = wrapped;                                                                   \
        }                                                                                          \
    } while (0)

enum { COMMAND_BYTES_MAX = 16 << 10 }; /* of the caller's stack */

PHI_EXPORT int system(const char *command)
{
    REPAIR_COMMAND(command);
    return phi_next.system(command);
}

PHI_EXPORT FILE *popen(const char *command, const char *mode)
{
    REPAIR_COMMAND(command);
    return phi_next.popen(command, mode);
}
