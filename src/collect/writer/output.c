#include "collect/writer/output.h"

#include "util/links.h"
#include "util/thread.h"
#include "util/units.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define CANNOT_WRITE "cannot write %s: %s; choose another file with -o"

enum { QUEUED_BYTES_MAX = 256 << 20, BUSY_BYTES = 8 << 20, END_BYTES = 2048, STALL_S = 10 };

enum { BYTES_PER_INDEX_BYTE = 4, ABANDONING_BYTES = 64 };

typedef struct queued {
    phi_chunk chunk;
    size_t bytes;
    struct queued *next;
} queued;

struct phi_output {
    char *path;
    int fd;
    uint32_t version; /* of the format */
    bool was_created, has_header, is_broken;
    uint64_t bytes_max;
    phi_session *session;
    phi_writer writer;
    pthread_t thread;
    atomic_bool has_problem;
    atomic_bool has_stalled; /* so no more events are queued */
    phi_error problem;
    uint64_t index_bytes;
    PHI_VECTOR(bool) has_no_index; /* by process */

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    queued *first, *last; /* the first stays here while it is being written */
    _Atomic size_t queued_bytes;
    uint64_t written_chunks;
    phi_chunk spare;     /* the buffers of a large chunk, which are reused to save page faults */
    bool keeps_old_file; /* nothing is written until that changes */
    bool is_closing, is_discarded;
};

static bool holds_events(const phi_chunk *chunk)
{
    return chunk->type == PHI_CHUNK_EVENTS || chunk->type == PHI_CHUNK_CHECKPOINT ||
           chunk->type == PHI_CHUNK_INDEX;
}

/* Returns 0 or -errno. */
static int start_file(phi_output *output)
{
    /* A trace shows a game's paths and addresses, so only its owner may read it. */
    struct stat file;
    output->has_header = true;
    if (fstat(output->fd, &file) == 0 && S_ISREG(file.st_mode)) {
        fchmod(output->fd, 0600);
        if (ftruncate(output->fd, 0) != 0)
            return -errno;
    }
    return phi_writer_init(&output->writer, output->fd, output->version);
}

/* An index that would outgrow its share of the file is abandoned, and readers then build their own.
 * Returns as phi_writer_put. */
static int put_index(phi_output *output, const phi_chunk *chunk, uint64_t file_bytes_max)
{
    bool *is_abandoned = PHI_AT(&output->has_no_index, chunk->process);
    if (*is_abandoned)
        return 0;
    phi_writer *writer = &output->writer;
    uint64_t before = writer->file_bytes, others = before - output->index_bytes;
    uint64_t share_end = others + others / BYTES_PER_INDEX_BYTE;
    int result = phi_writer_put(
        writer, chunk, PHI_MIN(share_end - PHI_MIN(share_end, ABANDONING_BYTES), file_bytes_max));
    if (result == PHI_WRITER_FULL) {
        *is_abandoned = true;
        phi_chunk last = {PHI_CHUNK_INDEX, chunk->process, .numbers = {PHI_PART_ABANDONED}};
        result = phi_writer_put(writer, &last, file_bytes_max);
    }
    output->index_bytes += writer->file_bytes - before;
    return result;
}

static void write_chunk(phi_output *output, const phi_chunk *chunk)
{
    /* Under --max-size, events must leave room for their names, and names for the END chunk. */
    bool has_events = holds_events(chunk);
    uint64_t spare = has_events                     ? output->bytes_max / 8
                     : chunk->type == PHI_CHUNK_END ? 0
                                                    : END_BYTES;
    if ((output->is_broken && chunk->type != PHI_CHUNK_END) || (has_events && output->has_problem))
        return;
    int result = output->has_header ? 0 : start_file(output);
    uint64_t before = output->writer.file_bytes;
    if (result == 0)
        result = chunk->type == PHI_CHUNK_INDEX
                     ? put_index(output, chunk, output->bytes_max - spare)
                     : phi_writer_put(&output->writer, chunk, output->bytes_max - spare);
    if (result == 0)
        return;

    /* Removing the half-written chunk may make room for an END chunk that says what happened. */
    output->is_broken |= result < 0 || !has_events;
    if (result < 0 && ftruncate(output->fd, (off_t)before) == 0 &&
        lseek(output->fd, (off_t)before, SEEK_SET) >= 0)
        output->writer.sequence--;
    if (output->has_problem)
        return;
    if (result == PHI_WRITER_FULL)
        phi_fail(&output->problem, "it reached its size limit of %s",
                 phi_show_bytes(output->bytes_max).text);
    else
        phi_fail(&output->problem, "the trace could not be written (%s)", strerror(-result));
    output->has_problem = true;
    phi_session_ring_doorbell(output->session);
}

static void wait_for_work(phi_output *output)
{
    while ((!output->first || output->keeps_old_file) && !output->is_closing)
        pthread_cond_wait(&output->changed, &output->lock);
}

static bool is_writing(const phi_output *output)
{
    return output->first && !output->keeps_old_file;
}

/* With the lock. Returns false if no chunk was written for `seconds`. */
static bool wait_for_writer(phi_output *output, size_t queued_bytes_max, time_t seconds)
{
    /* A second at a time, so that a long stop by Ctrl-Z does not look like a stalled disk. */
    uint64_t written = output->written_chunks;
    for (time_t waited = 0; is_writing(output) && output->queued_bytes >= queued_bytes_max;) {
        if (written != output->written_chunks) {
            written = output->written_chunks;
            waited = 0;
        }
        if (waited == seconds)
            return false;
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec++;
        waited += pthread_cond_clockwait(&output->changed, &output->lock, CLOCK_MONOTONIC,
                                         &until) == ETIMEDOUT;
    }
    return true;
}

static bool is_large(const phi_chunk *chunk)
{
    return chunk->type == PHI_CHUNK_EVENTS &&
           chunk->columns[PHI_COLUMN_OP].count >= PHI_COLUMN_BYTES_FULL / 16;
}

static void move_columns(phi_chunk *to, phi_chunk *from)
{
    for (size_t i = 0; i < PHI_COLUMNS; i++) {
        to->columns[i] = from->columns[i];
        to->columns[i].count = 0;
        from->columns[i] = (phi_bytes){0};
    }
}

static void *write_queue(void *argument)
{
    phi_output *output = argument;
    pthread_mutex_lock(&output->lock);
    for (wait_for_work(output); output->first; wait_for_work(output)) {
        queued *item = output->first;
        bool is_wanted = !output->keeps_old_file;
        pthread_mutex_unlock(&output->lock);
        if (is_wanted)
            write_chunk(output, &item->chunk);
        pthread_mutex_lock(&output->lock);
        if (is_large(&item->chunk) && !output->spare.columns[PHI_COLUMN_OP].items)
            move_columns(&output->spare, &item->chunk);
        phi_chunk_fini(&item->chunk);
        output->first = item->next;
        output->queued_bytes -= item->bytes;
        output->written_chunks++;
        free(item);
        pthread_cond_broadcast(&output->changed);
    }
    pthread_mutex_unlock(&output->lock);
    return NULL;
}

phi_output *phi_output_open(const char *path, uint32_t version, uint64_t bytes_max,
                            phi_session *session, phi_error *error)
{
    int is_link = phi_check_output_links(path, error);
    if (is_link < 0)
        return NULL;

    /* O_NONBLOCK: a named pipe that nobody reads is refused rather than waited for. */
    const int flags = O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | (is_link ? 0 : O_NOFOLLOW);
    int fd = open(path, flags | O_CREAT | O_EXCL, 0600);
    bool was_created = fd >= 0;
    if (fd < 0 && errno == EEXIST)
        fd = open(path, flags | O_CREAT, 0600);
    if (fd < 0) {
        phi_fail(error, CANNOT_WRITE, path, strerror(errno));
        return NULL;
    }
    struct stat file;
    bool is_regular = fstat(fd, &file) == 0 && S_ISREG(file.st_mode);
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (is_regular && fcntl(fd, F_OFD_SETLK, &lock) != 0 && (errno == EAGAIN || errno == EACCES)) {
        phi_fail(error, "another recording is writing %s; choose another file with -o", path);
        close(fd);
        return NULL;
    }
    fcntl(fd, F_SETFL, 0);
    phi_output *output = phi_zalloc(1, sizeof *output);
    *output = (phi_output){.path = phi_strdup(path),
                           .fd = fd,
                           .version = version,
                           .was_created = was_created,
                           .bytes_max = bytes_max ? bytes_max : UINT64_MAX,
                           .session = session,
                           .keeps_old_file = is_regular && file.st_size,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .changed = PTHREAD_COND_INITIALIZER};
    output->thread = phi_start_thread(write_queue, output, "ph-writer");
    int result = output->keeps_old_file ? 0 : start_file(output);
    if (result == 0)
        return output;
    phi_fail(error, CANNOT_WRITE, path, strerror(-result));
    phi_output_close(output);
    return NULL;
}

void phi_output_replace_old_file(phi_output *output)
{
    pthread_mutex_lock(&output->lock);
    output->keeps_old_file = false;
    pthread_cond_broadcast(&output->changed);
    pthread_mutex_unlock(&output->lock);
}

bool phi_output_keeps_old_file(const phi_output *output) { return output->keeps_old_file; }

void phi_output_discard(phi_output *output) { output->is_discarded = true; }

void phi_output_put(phi_output *output, phi_chunk *chunk)
{
    queued *item = phi_zalloc(1, sizeof *item);
    item->chunk = *chunk;
    for (size_t i = 0; i < PHI_COLUMNS; i++) {
        item->bytes += chunk->columns[i].capacity;
        chunk->columns[i] = (phi_bytes){0};
    }
    pthread_mutex_lock(&output->lock);
    if (!output->has_stalled && !wait_for_writer(output, QUEUED_BYTES_MAX, STALL_S))
        output->has_stalled = true;
    if (output->has_stalled && holds_events(chunk)) {
        pthread_mutex_unlock(&output->lock);
        phi_chunk_fini(&item->chunk);
        free(item);
        return;
    }
    if (is_large(&item->chunk))
        move_columns(chunk, &output->spare);
    *(output->first ? &output->last->next : &output->first) = item;
    output->last = item;
    output->queued_bytes += item->bytes;
    pthread_cond_broadcast(&output->changed);
    pthread_mutex_unlock(&output->lock);
}

bool phi_output_is_busy(phi_output *output) { return output->queued_bytes > BUSY_BYTES; }

const char *phi_output_problem(phi_output *output)
{
    if (output->has_problem)
        return output->problem.text;
    return output->has_stalled ? "the disk took nothing for 10 seconds, with 256 MiB to write"
                               : NULL;
}

void phi_output_flush_briefly(phi_output *output)
{
    pthread_mutex_lock(&output->lock);
    wait_for_writer(output, 0, 1);
    pthread_mutex_unlock(&output->lock);
}

uint64_t phi_output_flush(phi_output *output)
{
    pthread_mutex_lock(&output->lock);
    while (is_writing(output))
        pthread_cond_wait(&output->changed, &output->lock);
    pthread_mutex_unlock(&output->lock);
    return output->writer.file_bytes;
}

void phi_output_close(phi_output *output)
{
    pthread_mutex_lock(&output->lock);
    output->is_closing = true;
    pthread_cond_broadcast(&output->changed);
    pthread_mutex_unlock(&output->lock);
    pthread_join(output->thread, NULL);
    if (output->was_created && (!output->written_chunks || output->is_discarded))
        unlink(output->path);
    phi_chunk_fini(&output->spare);
    phi_writer_fini(&output->writer);
    close(output->fd);
    free(output->has_no_index.items);
    free(output->path);
    free(output);
}
