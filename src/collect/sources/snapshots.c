#include "collect/sources/snapshots.h"

#include "base/page.h"
#include "collect/resident/schedule.h"
#include "util/process.h"

#include <errno.h>

enum { POLLS_PER_TURN = 8, WAIT_NS_MAX = 1000000000 };
enum { TABLES_MAX = 1 << 16 };

typedef struct phi_image_snapshots {
    phi_snapshot_schedule schedule;
    phi_memory_snapshot written;
    phi_extents tables;     /* the guards'; a forked child has its parent's too */
    uint64_t started, done; /* how many jobs */
    bool wants_exit;
} image_snapshots;

typedef struct phi_snapshot_waiter {
    uint32_t image, ring;
    uint64_t serial; /* of that ring's use */
    uint64_t job;    /* the first of the image's that starts after the note, counted from 1 */
    uint64_t since_ns;
} waiter;

void phi_snapshot_source_init(phi_snapshot_source *source, phi_rings *rings)
{
    *source = (phi_snapshot_source){.rings = rings};
    if (rings->images->desc->account != PHI_ACCOUNT_OFF)
        source->reader = phi_resident_reader_start(rings->control->session);
}

static image_snapshots *state_of(phi_snapshot_source *source, uint32_t index)
{
    return PHI_AT(&source->by_image, index);
}

void phi_snapshot_source_exclude(phi_snapshot_source *source, const phi_received_note *note)
{
    phi_extents *tables = &state_of(source, note->image->index)->tables;
    if (tables->count < TABLES_MAX)
        *PHI_PUSH(tables) = (phi_extent){note->values[0], note->values[0] + note->values[1]};
}

void phi_snapshot_source_hold(phi_snapshot_source *source, const phi_received_note *note)
{
    if (!source->reader)
        return phi_ring_answer(&note->ring->reader, true);
    image_snapshots *state = state_of(source, note->image->index);
    state->wants_exit |= note->kind == PHI_NOTE_EXIT;
    *PHI_PUSH(&source->waiters) = (waiter){note->image->index, note->ring->index,
                                           source->rings->slots[note->ring->index].serial,
                                           state->started + 1, note->image->control->clock.now.ns};
}

static phi_own_memory describe_own(phi_snapshot_source *source, const phi_image *image)
{
    const phi_rings *rings = source->rings;
    phi_own_memory own = {0};
    *PHI_PUSH(&own.segments) = image->control->segment;
    for (uint32_t i = 0; i < rings->group_count; i++)
        *PHI_PUSH(&own.segments) = rings->group_segments[i];
    for (size_t i = 0; i < PHI_RING_GROUPS; i++)
        *PHI_PUSH(&own.senders) = image->private_memory.groups[i];
    const phi_process *processes = rings->images->tables->processes.items;
    for (int32_t at = (int32_t)image->index; at >= 0; at = processes[at].forked_from) {
        const phi_extents *tables = &state_of(source, (uint32_t)at)->tables;
        for (size_t i = 0; i < tables->count; i++)
            *PHI_PUSH(&own.tables) = tables->items[i];
    }
    return own;
}

static void start(phi_snapshot_source *source, const phi_image *image)
{
    phi_snapshot_job *job = phi_zalloc(1, sizeof *job);
    *job = (phi_snapshot_job){image->index, image->pid, .own = describe_own(source, image)};
    image_snapshots *state = state_of(source, image->index);
    job->snapshot.facts.marks = image->stream.marks;
    job->snapshot.facts.is_at_exit = state->wants_exit;
    state->started++;
    phi_resident_reader_add(source->reader, job);
}

/* Lets go of the threads whose snapshot is done, or is taking too long. */
static void serve_waiters(phi_snapshot_source *source, uint64_t now_ns)
{
    const phi_rings *rings = source->rings;
    size_t kept = 0;
    for (size_t i = 0; i < source->waiters.count; i++) {
        waiter thread = source->waiters.items[i];
        const image_snapshots *state = state_of(source, thread.image);
        const phi_image *image = phi_images_at(rings->images, thread.image);
        const phi_ring_slot *slot = &rings->slots[thread.ring];
        if (!image || slot->serial != thread.serial || !slot->active)
            continue;
        if (state->done >= thread.job || now_ns - thread.since_ns > WAIT_NS_MAX) {
            phi_ring_answer(&slot->active->reader, true);
            continue;
        }
        if (state->started < thread.job)
            start(source, image);
        source->waiters.items[kept++] = thread;
    }
    source->waiters.count = kept;
}

static phi_vital_signs signs_of(const phi_image *image, uint64_t time_ns, uint64_t rss_bytes)
{
    return (phi_vital_signs){time_ns, rss_bytes, image->stream.marks,
                             image->stream.encoder.chunk.numbers[PHI_EVENTS_ALLOCATIONS],
                             image->stream.live_bytes};
}

/* Returns whether it polled. */
static bool poll_image(phi_snapshot_source *source, const phi_image *image, uint64_t now_ns)
{
    image_snapshots *state = state_of(source, image->index);
    phi_snapshot_schedule *schedule = &state->schedule;
    schedule->is_sparing = image->sampling;
    if (state->started > state->done ||
        !phi_schedule_wants_poll(schedule, signs_of(image, now_ns, 0)))
        return false;
    if (phi_schedule_is_due(schedule, signs_of(image, now_ns, phi_process_rss(image->pid)),
                            source->rings->images->open.count))
        start(source, image);
    return true;
}

bool phi_snapshot_source_plan(phi_snapshot_source *source)
{
    const phi_images *images = source->rings->images;
    if (!source->reader || images->control->has_stopped)
        return false;
    uint64_t now_ns = phi_monotonic_ns();
    serve_waiters(source, now_ns);

    bool hurries = false;
    for (size_t turn = 0, polls = 0; turn < images->open.count && polls < POLLS_PER_TURN; turn++) {
        const phi_image *image = images->open.items[source->next_turn++ % images->open.count];
        if (!image->is_known || image->gone_at || image->is_in_exec ||
            state_of(source, image->index)->wants_exit)
            continue;
        polls += poll_image(source, image, now_ns);
        hurries |= phi_schedule_is_near_peak(&state_of(source, image->index)->schedule);
    }
    return hurries;
}

uint64_t phi_snapshot_source_next(phi_snapshot_source *source, uint64_t limit)
{
    const phi_clock *clock = &source->rings->control->clock;
    if (!source->next && source->reader)
        source->next = phi_resident_reader_take(source->reader, clock->now.ns);
    uint64_t stamp = source->next ? phi_clock_stamp_at(clock, source->next->done_ns) : 0;
    return stamp <= limit ? stamp : 0;
}

static void write_event(void *image, phi_event *event) { phi_image_write(image, event); }

void phi_snapshot_source_write(phi_snapshot_source *source)
{
    phi_snapshot_job *job = source->next;
    phi_image *image = phi_images_at(source->rings->images, job->image);
    image_snapshots *state = state_of(source, job->image);
    const phi_snapshot_facts *facts = &job->snapshot.facts;
    source->next = NULL;
    state->done++;

    /* After an exec, the pages may be the next program's. */
    if (image && !image->is_in_exec && !image->is_replaced) {
        size_t bytes = facts->error == ESRCH
                           ? 0
                           : phi_memory_snapshot_write(&job->snapshot, &state->written,
                                                       phi_page_bytes(), write_event, image);
        phi_stream_maintain(&image->stream);
        phi_vital_signs signs = signs_of(
            image, job->done_ns, facts->error ? state->schedule.polled.rss_bytes : job->rss_bytes);
        signs.marks = facts->marks;
        phi_schedule_note_taken(&state->schedule, signs, facts->cpu_ns, bytes);
    }
    phi_snapshot_job_free(job);
}

void phi_snapshot_source_forget(phi_snapshot_source *source, const phi_image *image)
{
    phi_memory_snapshot_fini(&state_of(source, image->index)->written);
}

void phi_snapshot_source_fini(phi_snapshot_source *source)
{
    if (source->reader)
        phi_resident_reader_stop(source->reader);
    if (source->next)
        phi_snapshot_job_free(source->next);
    for (size_t i = 0; i < source->by_image.count; i++)
        free(source->by_image.items[i].tables.items);
    free(source->by_image.items);
    free(source->waiters.items);
}
