#include "collect/sources/endings.h"

#include "collect/game/program.h"
#include "util/process.h"
#include "util/steam_paths.h"

#include <sys/ioctl.h>
#include <sys/wait.h>

#define NEVER_JOINED                                                                               \
    "it did not load the recorder, or could not reach it: it may run as another user, or in a "    \
    "sandbox with an IPC namespace of its own; run `panoheap record` in there instead"

/* How a process ended, if somebody has reaped it. */
typedef struct {
    bool is_known;
    int wait_status;
    uint64_t time_us;
} death;

typedef struct phi_image_ending {
    char *exec_path; /* while the image is in an exec */
    uint64_t exec_us;
    death death;
} image_ending;

typedef struct phi_child {
    phi_pid id;
    char *path;
    uint64_t start_us;
    death death;
} child;

static uint64_t now_us(const phi_endings *endings)
{
    return endings->images->control->clock.event_us;
}

static phi_process *process_at(const phi_endings *endings, int64_t index)
{
    return &endings->images->tables->processes.items[index];
}

static void set_ending(phi_process *process, enum phi_ending ending, int status)
{
    process->ending = (uint8_t)ending;
    process->status = (uint8_t)status;
}

static void set_wait_status(phi_process *process, int status)
{
    set_ending(process, WIFSIGNALED(status) ? PHI_ENDING_SIGNAL : PHI_ENDING_EXIT,
               WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
}

/* The first child of a new PID namespace calls itself 1, and cannot know that namespace yet. */
static child *find_running_child(const phi_endings *endings, phi_pid id)
{
    for (size_t i = endings->children.count; i-- > 0;) {
        child *found = &endings->children.items[i];
        if (!found->death.is_known && found->id.pid == id.pid &&
            (found->id.namespace == id.namespace || id.pid == 1))
            return found;
    }
    return NULL;
}

static void forget_child(phi_endings *endings, phi_pid id)
{
    child *found = find_running_child(endings, id);
    if (found) {
        free(found->path);
        *found = endings->children.items[--endings->children.count];
    }
}

void phi_endings_join(phi_endings *endings, const phi_image *image)
{
    forget_child(endings, image->own);
    if (image->pid != image->own.pid)
        forget_child(endings, (phi_pid){endings->images->pid_namespace, image->pid});
}

static const char *obstacle_of(const char *name)
{
    PHI_AUTO char *path = *name ? phi_program_find(name) : NULL;
    return path ? phi_program_obstacle(path) : NULL;
}

/* Steam's way to the game leads through many 32-bit programs, which nobody wants recorded. */
static void say_unrecorded(phi_endings *endings, const char *path, const char *why)
{
    if (!(endings->has_steam && phi_path_is_run_by_steam(path)))
        phi_tables_notice(endings->images->tables, "%s is not recorded: %s", path, why);
}

static void add_child(phi_endings *endings, phi_pid id, uint64_t since_us, const char *path)
{
    /* posix_spawn is noted when it returns, by when the child may have joined. */
    int64_t latest = phi_images_latest(endings->images, id);
    if (latest >= 0 && process_at(endings, latest)->start_ns >= 1000 * since_us)
        return;

    /* An execve that is built on syscall() is noted twice. */
    const child *same = find_running_child(endings, id);
    if (same && same->id.namespace == id.namespace)
        forget_child(endings, id);
    *PHI_PUSH(&endings->children) = (child){id, phi_strdup(path), .start_us = now_us(endings)};
}

void phi_endings_exec(phi_endings *endings, phi_image *image, pid_t pid, uint64_t since,
                      const char *path)
{
    const char *obstacle = obstacle_of(path);
    endings->has_steam |= phi_path_is_of_steam(path);
    if (obstacle)
        say_unrecorded(endings, path, obstacle);
    if (pid == image->own.pid) {
        image_ending *ending = PHI_ENTRY_AT(&endings->by_image, image->index);
        free(ending->exec_path);
        ending->exec_path = phi_strdup(path);
        ending->exec_us = now_us(endings);
        image->is_in_exec = true;
        return;
    }
    add_child(endings, (phi_pid){image->own.namespace, pid},
              phi_clock_time_us(&image->control->clock, since), path);
    if (image->pid == image->own.pid)
        phi_map_put(&endings->expected, (uint64_t)pid);
}

void phi_endings_exec_failed(phi_endings *endings, phi_image *image, pid_t pid)
{
    if (pid == image->own.pid)
        image->is_in_exec = image->had_last_sweep = image->had_last_scan = false;
    else
        forget_child(endings, (phi_pid){image->own.namespace, pid});
}

void phi_endings_exit(const phi_image *image, int status)
{
    set_ending(phi_image_process(image), PHI_ENDING_EXIT, status);
}

void phi_endings_reaped(phi_endings *endings, phi_pid id, int wait_status)
{
    phi_images *images = endings->images;
    const death now = {true, wait_status, now_us(endings)};
    child *unjoined = find_running_child(endings, id);
    int64_t latest = phi_images_latest(images, id);
    phi_image *image = phi_images_at(images, latest);
    if (unjoined) {
        unjoined->death = now;
    } else if (image) {
        PHI_ENTRY_AT(&endings->by_image, image->index)->death = now;
        phi_image_set_gone(image);
    } else if (latest >= 0) {
        /* Its ending is in the trace already, and this one replaces it. */
        if (!images->control->has_stopped) {
            set_wait_status(process_at(endings, latest), wait_status);
            phi_tables_ending(images->tables, (uint32_t)latest);
        }
        phi_images_forget_pid(images, id);
    }
}

bool phi_endings_expect_more(phi_endings *endings)
{
    phi_map_entry entry;
    for (size_t cursor = 0; phi_map_next(&endings->expected, &cursor, &entry); cursor = 0) {
        if (phi_process_is_alive((pid_t)entry.key))
            return true;
        phi_map_remove(&endings->expected, entry.key);
    }
    return false;
}

/* A program that never joined gets an entry that says why. */
static uint32_t define_unseen(phi_endings *endings, const child *program, pid_t pid)
{
    const char *path = *program->path ? program->path : "a program", *why = obstacle_of(path);
    phi_process process = {.start_ns = 1000 * program->start_us,
                           .forked_from = -1,
                           .path = path,
                           .command = path,
                           .unseen = why ? why : NEVER_JOINED};
    say_unrecorded(endings, path, process.unseen);
    uint32_t index = phi_images_define(endings->images, process, program->id, pid);
    process_at(endings, index)->end_ns =
        1000 * (program->death.is_known ? program->death.time_us : now_us(endings));
    return index;
}

static void note_missed_checks(const phi_images *images, const phi_image *image)
{
    phi_totals *totals = &images->totals.items[image->index];
    totals->missed_last_sweep = images->desc->recording.guard && !image->had_last_sweep;
    totals->missed_last_scan = images->desc->recording.scan && !image->had_last_scan;
    if (totals->missed_last_sweep)
        phi_tables_caveat(images->tables, image->index, PHI_CAVEAT_GUARDS_NOT_RUN,
                          PHI_NO_LAST_SWEEP);
    if (totals->missed_last_scan)
        phi_tables_caveat(images->tables, image->index, PHI_CAVEAT_SCAN_NOT_RUN, PHI_NO_LAST_SCAN);
}

/* /proc has the status until the process is reaped. After that a pidfd has it, from Linux 6.15 on.
 */
static bool ask_wait_status(const phi_image *image, int *status)
{
    enum { INFO_EXIT = 1 << 3 };
    struct {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t exit_code;
    } info = {.mask = INFO_EXIT};

    /* The field reads as 0 where it is hidden from us, so only another value is believed. */
    phi_process_stat stat;
    if (phi_process_read_stat(image->pid, &stat) && stat.state == 'Z' && stat.wait_status) {
        *status = (int)stat.wait_status;
        return true;
    }
    if (ioctl(image->pidfd, _IOWR(0xff, 11, info), &info) != 0 || !(info.mask & INFO_EXIT))
        return false;
    *status = info.exit_code;
    return true;
}

static void write_ending(phi_endings *endings, const phi_image *image, const image_ending *ending)
{
    uint32_t index = image->index;
    note_missed_checks(endings->images, image);
    if (!image->is_replaced)
        process_at(endings, index)->end_ns =
            1000 * (image->is_in_exec ? ending->exec_us : now_us(endings));
    if (image->is_replaced || image->is_in_exec) {
        set_ending(process_at(endings, index), PHI_ENDING_EXEC, 0);
        phi_tables_ending(endings->images->tables, index);
        if (image->is_replaced)
            return;

        /* The exit status belongs to the next program, which never joined. */
        const child next = {image->own, ending->exec_path, .start_us = ending->exec_us};
        index = define_unseen(endings, &next, image->pid);
    }
    int status = ending->death.wait_status;
    if (ending->death.is_known || ask_wait_status(image, &status))
        set_wait_status(process_at(endings, index), status);
    else if (process_at(endings, index)->ending == PHI_ENDING_RUNNING)
        set_ending(process_at(endings, index), PHI_ENDING_ABRUPT, 0);
    phi_tables_ending(endings->images->tables, index);
}

void phi_endings_close_image(phi_endings *endings, const phi_image *image)
{
    const image_ending *ending = PHI_ENTRY_AT(&endings->by_image, image->index);
    if (image->gone_at && !image->control->has_stopped)
        write_ending(endings, image, ending);
    free(ending->exec_path);
}

void phi_endings_finish(phi_endings *endings)
{
    for (size_t i = 0; i < endings->children.count; i++) {
        const child *program = &endings->children.items[i];
        if (!endings->images->control->has_stopped) {
            uint32_t index = define_unseen(endings, program, 0);
            if (program->death.is_known)
                set_wait_status(process_at(endings, index), program->death.wait_status);
            phi_tables_ending(endings->images->tables, index);
        }
        free(program->path);
    }
    free(endings->children.items);
    free(endings->by_image.items);
    phi_map_fini(&endings->expected);
}
