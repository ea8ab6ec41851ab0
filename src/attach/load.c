#include "attach/load.h"

#include "arch/sys.h"
#include "protocol/attach.h"
#include "scan/proc.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CALLS_MAX = 24 };

typedef struct {
    const phi_target *target;
    phi_stub_call calls[CALLS_MAX];
    size_t count;
} call_list;

static uint64_t in_libc(const phi_target *target, const char *name)
{
    return phi_target_symbol(target, target->libc, name).start;
}

static phi_stub_call *add(call_list *list, uint64_t function, uint64_t first, uint64_t second)
{
    PHI_ASSERT(list->count < CALLS_MAX);
    list->calls[list->count] = (phi_stub_call){function, {first, second}, .result = 0};
    return &list->calls[list->count++];
}

/* `trying` is the call that took the lock; if it failed, all up to here is skipped. */
static void add_unlock(call_list *list, phi_stub_call *trying)
{
    const phi_stub_call *last =
        add(list, in_libc(list->target, "pthread_mutex_unlock"), trying->arguments[0], 0);
    trying->skipped_bytes = (uint64_t)(last - trying) * sizeof *last;
}

static phi_stub_call *add_trylock(call_list *list, uint64_t lock)
{
    return add(list, in_libc(list->target, "pthread_mutex_trylock"), lock, 0);
}

static void add_stores(call_list *list, uint64_t address, const void *data, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const char *)data + at, sizeof word);
        add(list, PHI_STUB_STORE, address + at, word);
    }
}

static bool run(phi_borrow *borrow, call_list *list)
{
    add(list, PHI_STUB_END, 0, 0);
    return phi_borrow_run(borrow, list->calls, list->count);
}

/* What dlopen changes of the thread's own: errno, and the message that dlerror would give. */
typedef struct {
    uint64_t errno_at, message_at, message;
    int errno_value;
} thread_state;

static bool read_thread_state(phi_borrow *borrow, thread_state *state)
{
    const phi_target *target = borrow->target;
    call_list list = {.target = target};
    const phi_stub_call *where = add(&list, in_libc(target, "__errno_location"), 0, 0);
    if (!run(borrow, &list))
        return false;
    phi_extent message = phi_target_symbol(target, target->libc, "__libc_dlerror_result");
    phi_extent error = phi_target_symbol(target, target->libc, "errno");
    *state = (thread_state){.errno_at = where->result};
    if (message.end && error.end)
        state->message_at = state->errno_at - error.start + message.start;
    return phi_target_read(target, state->errno_at, &state->errno_value, sizeof(int)) &&
           (!state->message_at ||
            phi_target_read(target, state->message_at, &state->message, sizeof state->message));
}

static int fail_with_message(const phi_target *target, uint64_t address, phi_error *error)
{
    char text[sizeof error->text / 2] = "";
    for (size_t i = 0; i + 1 < sizeof text && (!i || text[i - 1]); i++)
        phi_target_read(target, address + i, &text[i], 1);
    return phi_fail(error, "it could not load the recorder: %s", text);
}

/* With RTLD_GLOBAL, the modules that are loaded later call our __gmon_start__. The recorder comes
 * last in the search order, so it hides nothing. */
static int open_library(phi_borrow *borrow, const char *path, phi_error *error)
{
    thread_state state;
    if (!read_thread_state(borrow, &state))
        return -EAGAIN;
    const phi_target *target = borrow->target;
    call_list list = {.target = target};
    phi_stub_call *tries[PHI_LOADER_LOCKS_MAX];
    for (size_t i = 0; i < target->lock_count; i++)
        tries[i] = add_trylock(&list, target->locks[i]);
    size_t message_bytes = state.message_at ? sizeof state.message : 0;
    add_stores(&list, state.message_at, &(uint64_t){0}, message_bytes);
    const phi_stub_call *opening =
        add(&list, in_libc(target, "dlopen"), phi_borrow_put(borrow, path, strlen(path) + 1),
            RTLD_NOW | RTLD_GLOBAL);
    const phi_stub_call *message = add(&list, in_libc(target, "dlerror"), 0, 0);
    phi_stub_call *restores = &list.calls[list.count];
    add_stores(&list, state.message_at, &state.message, message_bytes);
    add_stores(&list, state.errno_at, &state.errno_value, sizeof state.errno_value);
    size_t restore_count = (size_t)(&list.calls[list.count] - restores);
    for (size_t i = target->lock_count; i-- > 0;)
        add_unlock(&list, tries[i]);
    add(&list, PHI_STUB_END, 0, 0);
    if (!phi_borrow_run_blocking(borrow, list.calls, list.count, restores, restore_count) ||
        (!opening->result && !message->result))
        return -EAGAIN;
    return opening->result ? 0 : fail_with_message(target, message->result, error);
}

static bool sees_same_file(pid_t tid, const char *path)
{
    PHI_AUTO char *theirs = PHI_PROC_PATH(tid, "root%s", path);
    struct stat a, b;
    return stat(path, &a) == 0 && stat(theirs, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/* We may be root, and another thread of the game could have put any file in that descriptor. */
static int open_empty_memory_file(pid_t tid, long descriptor)
{
    PHI_AUTO char *theirs = PHI_PROC_PATH(tid, "fd/%ld", descriptor);
    int handle = open(theirs, O_PATH | O_CLOEXEC), fd = -1;
    if (handle < 0)
        return -1;
    PHI_AUTO char *ours = phi_format("/proc/self/fd/%d", handle);
    struct stat file;
    errno = EBADF;
    if (fstat(handle, &file) == 0 && S_ISREG(file.st_mode) && !file.st_nlink && !file.st_size)
        fd = open(ours, O_WRONLY | O_CLOEXEC);
    close(handle);
    return fd;
}

/* Returns 0 or -errno. */
static int copy_into(const char *path, pid_t tid, long descriptor)
{
    int from = open(path, O_RDONLY | O_CLOEXEC);
    int to = from < 0 ? -1 : open_empty_memory_file(tid, descriptor);
    ssize_t sent = to < 0 ? -1 : 1;
    while (sent > 0)
        sent = sendfile(to, from, NULL, INT_MAX);
    int result = sent < 0 ? -errno : 0;
    if (from >= 0)
        close(from);
    if (to >= 0)
        close(to);
    return result;
}

/* For a game that cannot open our file, as in a container or as another user. */
static int open_copy(phi_borrow *borrow, const char *path, phi_error *error)
{
    static const char name[] = "libpanoheap.so";
    long descriptor =
        phi_borrow_syscall(borrow, SYS_memfd_create,
                           (const uint64_t[PHI_SYSCALL_ARGUMENTS]){
                               phi_borrow_put(borrow, name, sizeof name), MFD_CLOEXEC});
    int result =
        descriptor < 0 ? (int)descriptor : copy_into(path, borrow->thread->tid, descriptor);

    /* The loader knows a library by its name, so this must be none that the game would spell. */
    PHI_AUTO char *copy = phi_format("/proc/thread-self/./fd/%ld", descriptor);
    if (result == 0)
        result = open_library(borrow, copy, error);
    else if (borrow->is_lost)
        result = -EAGAIN;
    else
        result = phi_fail(error,
                          "it cannot open %s, nor take a copy of it (%s); install panoheap where "
                          "the game can read it",
                          path, strerror(-result));
    if (descriptor >= 0)
        phi_borrow_syscall(borrow, SYS_close,
                           (const uint64_t[PHI_SYSCALL_ARGUMENTS]){(uint64_t)descriptor});
    return result;
}

int phi_load_recorder(phi_borrow *borrow, const char *path, phi_error *error)
{
    int result = sees_same_file(borrow->thread->tid, path) ? open_library(borrow, path, error) : -1;
    return result == -1 ? open_copy(borrow, path, error) : result;
}

enum phi_attach_answer phi_call_recorder(phi_borrow *borrow, phi_attach_request request)
{
    const phi_target *target = borrow->target;
    request.loader_lock = target->locks[0];
    call_list list = {.target = target};
    phi_stub_call *trying = add_trylock(&list, request.loader_lock);
    const phi_stub_call *call =
        add(&list, phi_target_symbol(target, target->recorder, PHI_ATTACH_FUNCTION).start,
            phi_borrow_put(borrow, &request, sizeof request), 0);
    add_unlock(&list, trying);
    return run(borrow, &list) && !(int)trying->result ? (enum phi_attach_answer)call->result
                                                      : PHI_ATTACH_AGAIN;
}
