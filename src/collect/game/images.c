#include "collect/game/images.h"

#include "util/text.h"

#include <unistd.h>

#define OWN_MALLOC                                                                                 \
    "it has its own malloc, built in or preloaded ahead of the recorder, and calls that stay "     \
    "inside that are not seen; link the allocator as a shared library, or if it is built in, "     \
    "record with --heaps all and name its heap with --heap"

/* Forks that bypass pthread_atfork get ids from here on, above any that the game hands out. */
#define UNANNOUNCED_FORK ((uint64_t)1 << 32)

enum { CHECKPOINT_EVENTS = 32 << 20 };

/* The values of an IMAGE note. */
enum { OWN_PID, NAMESPACE, PARENT, FORK_ID, HAS_OWN_MALLOC, STACK_START };

phi_image *phi_images_find(const phi_images *images, uint64_t id)
{
    for (size_t i = 0; i < images->open.count; i++)
        if (images->open.items[i]->id == id)
            return images->open.items[i];
    return NULL;
}

phi_image *phi_images_find_or_add(phi_images *images, uint32_t id)
{
    phi_image *image = phi_images_find(images, id);
    if (!image) {
        image = *PHI_PUSH(&images->open) = phi_zalloc(1, sizeof *image);
        image->control = images->control;
        image->id = id;
        image->pidfd = -1;
    }
    return image;
}

static uint64_t key_of(phi_pid id) { return id.namespace << 32 | (uint32_t)id.pid; }

int64_t phi_images_latest(phi_images *images, phi_pid id)
{
    const uint64_t *latest = phi_map_find(&images->index_by_pid, key_of(id));
    return latest ? (int64_t)*latest - 1 : -1;
}

phi_image *phi_images_at(const phi_images *images, int64_t index)
{
    for (size_t i = 0; i < images->open.count; i++)
        if (images->open.items[i]->is_known && images->open.items[i]->index == index)
            return images->open.items[i];
    return NULL;
}

void phi_images_forget_pid(phi_images *images, phi_pid id)
{
    phi_map_remove(&images->index_by_pid, key_of(id));
}

uint32_t phi_images_define(phi_images *images, phi_process process, phi_pid own, pid_t pid)
{
    process.pid = (uint32_t)(pid ? pid : own.pid);
    process.launched = (uint32_t)pid == images->desc->recording.launched_pid;
    process.end_ns = process.start_ns;
    uint32_t index = phi_tables_process(images->tables, &process);
    *PHI_PUSH(&images->totals) = (phi_totals){0};
    PHI_ASSERT(images->totals.count == images->tables->processes.count);
    *phi_map_put(&images->index_by_pid, key_of(own)) = index + 1;
    if (pid)
        *phi_map_put(&images->index_by_pid, key_of((phi_pid){images->pid_namespace, pid})) =
            index + 1;
    return index;
}

void phi_images_fini(phi_images *images)
{
    PHI_ASSERT(!images->open.count);
    phi_map_fini(&images->index_by_id);
    phi_map_fini(&images->index_by_pid);
    free(images->open.items);
    free(images->totals.items);
    free(images->at_last_fork.items);
}

/* Where a long command line was cut, the quoted form ends with "...". */
void phi_image_set_command(phi_image *image, const char *text)
{
    free(image->command);
    free(image->quoted_command);
    char *end = image->command = phi_zalloc(strlen(text) + 2, 1);
    image->quoted_command = phi_strdup("");
    for (const char *at = text; *at; at += *at == ' ') {
        if (at != text)
            *end++ = ' ';
        char *argument = end;
        for (; *at && *at != ' '; at++) {
            if (*at == '\\' && !*++at)
                break;
            *end++ = *at;
        }
        PHI_AUTO char *word = *at == ' ' ? phi_text_quoted(argument) : phi_strdup("...");
        phi_append(&image->quoted_command, "%s%s", *image->quoted_command ? " " : "", word);
    }
}

/* Finds the process as we see it. A game without /proc cannot tell us its namespace. */
static void identify(const phi_images *images, phi_image *image, const uint64_t *values)
{
    const phi_image *parent = phi_images_find(images, values[PARENT]);
    phi_pid *own = &image->own;
    own->pid = (pid_t)(values[OWN_PID] & (INT32_MAX >> 1));
    own->namespace = images->pid_namespace ? values[NAMESPACE] : 0;
    if (own->namespace == images->pid_namespace)
        image->pid = own->pid;
    else
        image->pid = phi_find_host_pid(own->namespace, own->pid, values[STACK_START]);
    if (!own->namespace && images->pid_namespace)
        own->namespace = image->pid ? phi_pid_namespace(image->pid)
                         : parent   ? parent->own.namespace
                                    : 0;
    image->pidfd = (int)PHI_SYS(pidfd_open, image->pid);
}

static void inherit(phi_images *images, phi_image *image, phi_process *process,
                    const uint64_t *values)
{
    const uint64_t *known = phi_map_find(&images->index_by_id, values[PARENT]);
    phi_image *parent = phi_images_find(images, values[PARENT]);
    if (!known)
        return;
    image->private_memory = *PHI_ENTRY_AT(&images->at_last_fork, *known - 1);
    image->inherited_pages = image->private_memory.pages;
    image->is_forked = values[FORK_ID] || parent;
    if (image->is_forked)
        process->forked_from = (int32_t)*known - 1;
    process->fork_id = values[FORK_ID];

    /* A raw clone is not announced, so the child inherits the parent's blocks as they are now. */
    if (image->is_forked && !process->fork_id) {
        process->fork_id = UNANNOUNCED_FORK + images->tables->processes.count;
        phi_image_write(parent,
                        &(phi_event){.kind = PHI_EVENT_FORK, .as.fork.id = process->fork_id});
    }
}

static void start_stream(const phi_images *images, phi_image *image, uint64_t time_us)
{
    const phi_collector_desc *desc = images->desc;
    bool is_fork = images->tables->processes.items[image->index].forked_from >= 0;
    const phi_stream_limits limits = {
        .slice_ns = desc->recording.slice_ns,
        .chunk_events = desc->file_bytes_max ? desc->file_bytes_max / 32 : SIZE_MAX,
        .checkpoint_events = desc->checkpoint_events ? desc->checkpoint_events : CHECKPOINT_EVENTS,
        .stretch_events = is_fork || desc->recording.sample_bytes ? 0 : phi_stretch_events()};
    phi_stream_init(&image->stream, images->tables, limits, image->index, time_us);
    if (desc->guard.mode)
        image->stream.history = phi_guard_history_open(&desc->guard, time_us);

    /* The game waits for this, so a trace is never without a process once its game runs. */
    if (image->index == 0) {
        phi_output_replace_old_file(images->tables->output);
        phi_tables_flush(images->tables);
        phi_output_flush_briefly(images->tables->output);
    }
}

void phi_image_introduce(phi_images *images, phi_image *image, const uint64_t *values,
                         const char *path)
{
    PHI_ASSERT(!image->is_known);
    const phi_control *control = images->control;
    uint64_t time_us = control->clock.event_us;
    identify(images, image, values);
    phi_image *replaced = phi_images_at(images, phi_images_latest(images, image->own));
    if (replaced && !values[PARENT]) {
        replaced->is_replaced = true;
        phi_image_process(replaced)->end_ns = 1000 * time_us;
    }
    if (replaced)
        phi_image_set_gone(replaced);

    phi_process process = {.start_ns = 1000 * time_us,
                           .forked_from = -1,
                           .path = path,
                           .command = image->command ? image->command : "",
                           .quoted_command = image->quoted_command,
                           .unseen = values[HAS_OWN_MALLOC] ? OWN_MALLOC : ""};
    inherit(images, image, &process, values);
    if (values[HAS_OWN_MALLOC])
        phi_tables_notice(images->tables, "%s may not be fully recorded: %s", path, OWN_MALLOC);

    /* With or without a sample, it was a call that made the image known. */
    process.unsampled_allocations = images->desc->recording.sample_bytes && !*process.unseen;
    image->index = phi_images_define(images, process, image->own, image->pid);
    image->is_known = true;
    image->has_gap = control->is_paused || (image->is_forked && control->was_paused);
    *phi_map_put(&images->index_by_id, image->id) = image->index + 1;
    image->sampling = images->desc->recording.sample_bytes ? &images->desc->recording : NULL;
    image->threads = (phi_game_threads){images->tables, .process = image->index};
    image->code.tables = images->tables;
    start_stream(images, image, time_us);
}

void phi_image_set_gone(phi_image *image)
{
    if (!image->gone_at)
        image->gone_at = phi_clock_peek(&image->control->clock);
}

void phi_image_write(phi_image *image, phi_event *event)
{
    event->time_ns = 1000 * image->control->clock.event_us;
    phi_stream_note(&image->stream, event);
}

void phi_image_write_gap(phi_image *image)
{
    uint64_t since_us = PHI_MAX(image->control->paused_since_us, image->stream.start_us);
    phi_image_write(image, &(phi_event){.kind = PHI_EVENT_GAP, .as.gap.since_ns = 1000 * since_us});
}

void phi_image_finish(phi_images *images, phi_image *image)
{
    phi_stream *stream = &image->stream;
    phi_process *process = phi_image_process(image);
    phi_totals *totals = &images->totals.items[image->index];
    if (images->control->is_paused)
        phi_image_write_gap(image);
    process->allocations = stream->encoder.chunk.numbers[PHI_EVENTS_ALLOCATIONS];
    memcpy(process->frames, stream->encoder.chunk.numbers + PHI_EVENTS_FRAMES,
           sizeof process->frames);
    totals->peak_bytes = stream->peak_bytes;
    totals->live_bytes = stream->live_bytes;
    totals->live_blocks = stream->blocks.count + stream->resizing.count;
    if (stream->unseen_frees && !image->has_gap)
        phi_tables_warn(images->tables, image->index, PHI_CAVEAT_INEXACT,
                        "%s released blocks in a way that is not recorded, such as %s; each counts "
                        "as freed when its address was used again%s",
                        process->name,
                        images->desc->is_attached
                            ? "through a pointer to free that it took before we attached"
                            : "by destroying a heap",
                        images->desc->is_attached ? ", and the others look live" : "");
    phi_stream_fini(stream);
}

void phi_image_free(phi_image *image)
{
    PHI_ASSERT(!image->rings);
    if (image->pidfd >= 0)
        close(image->pidfd);
    phi_code_map_fini(&image->code);
    phi_threads_fini(&image->threads);
    phi_map_fini(&image->ring_pages);
    phi_map_fini(&image->private_pages);
    free(image->command);
    free(image->quoted_command);
    free(image);
}

pid_t phi_image_host_tid(const phi_image *image, pid_t own_tid)
{
    return image->pid == image->own.pid ? own_tid : phi_find_host_tid(image->pid, own_tid);
}
