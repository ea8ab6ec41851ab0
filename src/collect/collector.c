#include "collect/collector.h"

#include "base/page.h"
#include "collect/drain.h"
#include "collect/game/heartbeat.h"
#include "util/process.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    /* Records younger than this wait a round, so that most running frees get their duration. */
    SETTLE_NS = 20000,
    SLOW_FREE_NS = 2000,
    CACHED_CALL_NS = 10,
    SLEEP_NS_MIN = 1500000,
    SLEEP_NS_MAX = 8000000,
    BUSY_RECORDS = 8000, /* in one round */
    SAMPLE_NS = 10000000,
    FLUSH_NS = 250000000,
    WATCHED_FLUSH_NS = 30000000,
    SLICE_NS = 16000000,

    /* A sampled recording lasts for hours, and has few records to hurry for. */
    SAMPLED_SLEEP_NS_MAX = 25000000,
    SAMPLED_FLUSH_FACTOR = 8,
    SAMPLED_START_US = 10000000,
};

#define ATTACHED                                                                                   \
    "the game was running before this recording, so its earlier blocks are unknown: totals and "   \
    "peaks lack them, and a block that replaced one looks like growth. A free through a pointer "  \
    "that the game keeps in its heap is not seen"

struct phi_collector {
    phi_collector_desc desc;
    phi_control control;
    phi_tables tables;
    phi_images images;
    phi_rings rings;
    phi_sources sources;

    long sleep_ns;
    uint64_t sampled_ns, flushed_ns;
    uint64_t sample_turns;
};

static void release(phi_collector *collector)
{
    if (collector->tables.output)
        phi_output_close(collector->tables.output);
    phi_tables_fini(&collector->tables);
    phi_heartbeat_stop();
    phi_rings_close(&collector->rings);
    phi_control_close(&collector->control);
    phi_images_fini(&collector->images);
    free(collector);
}

void phi_collector_cancel(phi_collector *collector)
{
    phi_session_stop(collector->control.session, PHI_STOP_BY_COLLECTOR, 0);
    phi_snapshot_source_fini(&collector->sources.snapshots);
    phi_symbolizer_finish(collector->tables.symbolizer);
    phi_output_discard(collector->tables.output);
    release(collector);
}

static void settle_options(phi_collector *collector)
{
    phi_collector_desc *desc = &collector->desc;
    phi_recording *recording = &desc->recording;
    phi_control *control = &collector->control;
    phi_settings *settings = &control->header.settings;
    if (!recording->slice_ns)
        recording->slice_ns = SLICE_NS;
    if (!recording->frame_function)
        recording->frame_function = "";
    *settings = (phi_settings){.unwinder = desc->unwinder,
                               .sample_bytes = recording->sample_bytes,
                               .sample_seed = recording->sample_seed,
                               .records_lua = desc->records_lua,
                               .records_gpu = desc->records_gpu,
                               .use_tsc = !desc->avoid_tsc && phi_clock_can_use_tsc(),
                               .free_stacks = recording->free_stacks || desc->guard.mode,
                               .scan = phi_scanner_points(desc),
                               .guard = desc->guard,
                               .waits_at_marks = desc->account == PHI_ACCOUNT_WAIT,
                               .announce_all = recording->frame_source == PHI_FRAMES_FUNCTION ||
                                               desc->patches_libraries};
    phi_clock_init(&control->clock, control->session, settings->use_tsc);
    settings->slow_ticks =
        PHI_MIN(phi_clock_ticks(&control->clock, SLOW_FREE_NS), (uint64_t)PHI_QUICK_TICKS_MAX);
    settings->cached_ticks =
        desc->times_all ? 0 : PHI_MAX(phi_clock_ticks(&control->clock, CACHED_CALL_NS), 1);
    phi_control_pause(control, desc->start_paused);
    collector->sleep_ns = SLEEP_NS_MIN;
}

phi_collector *phi_collector_open(const phi_collector_desc *desc, phi_error *error)
{
    /* A `ulimit -v` for the game binds us too, and each thread's malloc arena takes 128 MiB. */
    struct rlimit space;
    if (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY)
        mallopt(M_ARENA_MAX, 1);
    phi_collector *collector = phi_zalloc(1, sizeof *collector);
    collector->desc = *desc;
    collector->images = (phi_images){&collector->desc, &collector->control, &collector->tables,
                                     .pid_namespace = phi_pid_namespace(getpid())};
    uint32_t version = desc->recording.sample_bytes ? PHI_FORMAT_SAMPLED : PHI_FORMAT_EXACT;
    phi_output *output = NULL;
    if (phi_control_open(&collector->control) &&
        phi_rings_open(&collector->rings, &collector->images))
        output = phi_output_open(desc->path, version, desc->file_bytes_max,
                                 collector->control.session, error);
    else
        phi_fail(error, "cannot make System V shared memory: %s; see `ipcs -l` and `ulimit -v`",
                 strerror(errno));
    if (!output) {
        release(collector);
        return NULL;
    }
    phi_heartbeat_start(collector->control.session);
    phi_tables_init(&collector->tables, output,
                    phi_symbolizer_start(output, desc->symbol_folders, desc->symbol_folder_count));
    settle_options(collector);
    phi_sources_init(&collector->sources, &collector->rings);
    phi_control_publish(&collector->control);
    return collector;
}

const char *phi_collector_address(const phi_collector *collector)
{
    return collector->control.address;
}

void phi_collector_begin(phi_collector *collector, pid_t launched)
{
    /* Every module of every process stays open until it is named. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }

    phi_collector_desc *desc = &collector->desc;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    desc->recording.started_unix_s = (uint64_t)now.tv_sec;
    desc->recording.started_us = (uint32_t)(now.tv_nsec / 1000);
    desc->recording.has_caveats = desc->recording.has_guesses = true;
    desc->recording.has_drivers = desc->recording.has_map_calls = true;
    desc->recording.page_fault_ns = phi_measure_page_fault_ns();
    desc->recording.page_bytes = (uint32_t)phi_page_bytes();
    desc->recording.launched_pid = (uint32_t)launched;
    desc->recording.collector_pid = (uint32_t)getpid();
    phi_define_recording(&collector->tables.chunk.columns[0], &desc->recording);
    if (desc->is_attached)
        phi_tables_caveat(&collector->tables, PHI_EVERY_PROCESS, PHI_CAVEAT_ATTACHED, ATTACHED);
    phi_tables_flush(&collector->tables);
    phi_output_flush_briefly(collector->tables.output);
    phi_map_put(&collector->sources.endings.expected, (uint64_t)launched);
}

/* A process of the game has ended the recording. */
static void follow_stop(phi_control *control, enum phi_stop stop)
{
    if (stop == PHI_STOP_STALLED) /* the game has printed this reason itself */
        phi_control_stop_quietly(control, phi_stop_reason(stop));
    else if (stop == PHI_STOP_NO_RING || stop == PHI_STOP_FILTER || stop == PHI_STOP_RING_LOST)
        phi_control_stop(control, phi_stop_reason(stop));
    else
        phi_control_note_damage(control);
}

static void flush(phi_collector *collector)
{
    for (size_t i = 0; i < collector->images.open.count; i++) {
        phi_image *image = collector->images.open.items[i];
        if (!image->is_known)
            continue;
        /* If the trace is cut short here, it must still show the pause. */
        if (collector->control.is_paused && !phi_encoder_is_empty(&image->stream.encoder))
            phi_image_write_gap(image);
        phi_stream_flush(&image->stream);
    }
    phi_tables_flush(&collector->tables);
    collector->flushed_ns = collector->control.clock.now.ns;
}

/* Drains the rings up to each call of the frame function, ends a frame there, and goes on. */
static uint64_t drain_with_frames(phi_sources *sources, phi_control *control, uint64_t limit)
{
    uint64_t count = 0, stamp;
    phi_function_frames_read(&sources->function_frames);
    for (phi_image *image;
         (image = phi_function_frames_next(&sources->function_frames, limit, &stamp)); count++) {
        count += phi_drain(sources, stamp);
        if (control->has_stopped)
            break;
        phi_clock_advance(&control->clock, stamp);
        bool is_function = *sources->rings->images->desc->recording.frame_function;
        phi_image_write(image, &(phi_event){.kind = PHI_EVENT_FRAME,
                                            .as.frame.source = is_function ? PHI_FRAMES_FUNCTION
                                                                           : PHI_FRAMES_PRESENT});
        phi_stream_maintain(&image->stream);
        phi_faults_pace_sweep(&sources->faults, true);
    }
    return count + phi_drain(sources, limit);
}

/* A snapshot goes among the events at the moment when it was done. */
static uint64_t drain_with_snapshots(phi_sources *sources, phi_control *control, uint64_t limit)
{
    uint64_t count = 0;
    for (uint64_t stamp; (stamp = phi_snapshot_source_next(&sources->snapshots, limit));) {
        count += drain_with_frames(sources, control, stamp);
        if (control->has_stopped)
            return count;
        phi_clock_advance(&control->clock, stamp);
        phi_snapshot_source_write(&sources->snapshots);
    }
    return count + drain_with_frames(sources, control, limit);
}

/* Closes the images that ended before the stamp, or all if it is UINT64_MAX. */
static void close_images(phi_collector *collector, uint64_t stamp)
{
    phi_images *images = &collector->images;
    size_t kept = 0;
    for (size_t i = 0; i < images->open.count; i++) {
        phi_image *image = images->open.items[i];
        if (stamp != UINT64_MAX && (!image->gone_at || image->gone_at > stamp || image->rings)) {
            images->open.items[kept++] = image;
            continue;
        }
        if (image->is_known) {
            phi_mapping_source_end(&collector->sources.mappings, image, false);
            phi_sampler_close_image(&collector->sources.sampler, image);
            phi_image_finish(images, image);
            phi_sources_close_image(&collector->sources, image);
        }
        phi_image_free(image);
    }
    images->open.count = kept;
}

/* Takes in all that was stamped until `settle_ns` ago. Returns how many records that was. */
static uint64_t run_round(phi_collector *collector, uint64_t settle_ns, bool samples)
{
    phi_control *control = &collector->control;
    phi_sources *sources = &collector->sources;
    if (samples)
        phi_sampler_read(&sources->sampler);
    if (samples)
        phi_mapping_source_read(&sources->mappings, &collector->images);

    /* First the clock, then the rings: see protocol/record.h. */
    phi_clock_read(&control->clock);
    uint64_t limit = control->clock.now.stamp - phi_clock_ticks(&control->clock, settle_ns);
    enum phi_stop stop = phi_session_stopped(control->session);
    if (stop) {
        uint64_t stop_stamp = control->session->stop_stamp;
        limit = PHI_MIN(stop_stamp, control->clock.now.stamp);
    }
    phi_rings_discover(&collector->rings);
    uint64_t count = drain_with_snapshots(sources, control, limit);
    if (stop)
        follow_stop(control, stop);
    phi_control_check(control);
    phi_rings_check(&collector->rings);
    phi_guard_sites_check(&sources->guard_sites);
    if (control->has_stopped)
        return count;

    phi_clock_advance(&control->clock, limit);
    phi_sampler_write(&sources->sampler);
    phi_mapping_source_write(&sources->mappings, &collector->images);
    phi_faults_pace_sweep(&sources->faults, false);
    phi_rings_recycle(&collector->rings, samples && ++collector->sample_turns % 16 == 0);
    close_images(collector, limit);
    return count;
}

static void catch_up(void *collector) { run_round(collector, 0, false); }

void phi_collector_catch_up(phi_collector *collector)
{
    if (!collector->control.has_stopped)
        catch_up(collector);
}

void phi_collector_missed_marks(phi_collector *collector)
{
    phi_tables_missed_marks(&collector->tables);
}

void phi_collector_replaced(phi_collector *collector)
{
    phi_collector_catch_up(collector);
    for (size_t i = 0; i < collector->images.open.count; i++) {
        phi_image *image = collector->images.open.items[i];
        if (!image->is_known || image->is_replaced)
            continue;
        image->is_replaced = true;
        phi_image_process(image)->end_ns = 1000 * collector->control.clock.event_us;
        phi_image_set_gone(image);
    }
    phi_collector_catch_up(collector);
}

static phi_image *image_without_frames(const phi_collector *collector)
{
    const phi_images *images = &collector->images;
    phi_image *image = images->open.count ? images->open.items[images->open.count - 1] : NULL;
    bool wants_presents = collector->desc.recording.frame_source <= PHI_FRAMES_PRESENT;
    return wants_presents && image && image->is_known && !image->has_frames ? image : NULL;
}

bool phi_collector_lacks_presents(const phi_collector *collector)
{
    return image_without_frames(collector) != NULL;
}

void phi_collector_watch_presents(phi_collector *collector, const uint64_t *addresses, size_t count)
{
    phi_image *image = image_without_frames(collector);
    if (image)
        phi_function_frames_watch_presents(&collector->sources.function_frames, image, addresses,
                                           count);
}

void phi_collector_step(phi_collector *collector)
{
    _Atomic uint32_t *doorbell = &collector->control.session->doorbell;
    phi_futex_wait(doorbell, 0, collector->sleep_ns);
    bool was_called = atomic_exchange(doorbell, 0);
    if (collector->control.has_stopped) {
        collector->sleep_ns = 10L * SLEEP_NS_MAX;
        return;
    }
    uint64_t now_ns = phi_monotonic_ns();
    bool samples = now_ns - collector->sampled_ns >= SAMPLE_NS;
    if (samples)
        collector->sampled_ns = now_ns;

    /* A thread that rang the doorbell is waiting for its last record to be read. */
    uint64_t count = run_round(collector, was_called ? 0 : SETTLE_NS, samples);
    bool is_sampled = collector->desc.recording.sample_bytes;
    long most_ns = is_sampled ? SAMPLED_SLEEP_NS_MAX : SLEEP_NS_MAX;
    collector->sleep_ns =
        count >= BUSY_RECORDS ? SLEEP_NS_MIN : PHI_MIN(2 * collector->sleep_ns, most_ns);

    phi_scanner_run(&collector->sources.scanner, catch_up, collector);
    if (phi_snapshot_source_plan(&collector->sources.snapshots))
        collector->sleep_ns = SLEEP_NS_MIN;

    const char *problem = phi_output_problem(collector->tables.output);
    if (problem)
        phi_control_stop(&collector->control, problem);
    bool hurries = collector->desc.is_watched || collector->tables.has_faults;
    uint64_t flush_ns = hurries ? WATCHED_FLUSH_NS : FLUSH_NS;
    if (collector->control.has_stopped ||
        now_ns - collector->flushed_ns >= flush_ns * (is_sampled ? SAMPLED_FLUSH_FACTOR : 1))
        flush(collector);
    else if (is_sampled && collector->control.clock.event_us < SAMPLED_START_US)
        phi_tables_flush(&collector->tables); /* so that naming is done before a short run is */
}

bool phi_collector_has_stopped(const phi_collector *collector)
{
    return collector->control.has_stopped;
}
bool phi_collector_has_faults(const phi_collector *collector)
{
    return collector->tables.has_faults;
}

void phi_collector_reaped(phi_collector *collector, pid_t pid, int wait_status,
                          uint64_t peak_rss_kib)
{
    phi_sampler_reaped(&collector->sources.sampler, pid, peak_rss_kib);

    /* Its last records may report an exec, and the status is that of its last program. */
    phi_collector_catch_up(collector);
    phi_endings_reaped(&collector->sources.endings, (phi_pid){collector->images.pid_namespace, pid},
                       wait_status);
}

static bool may_have_more(phi_collector *collector)
{
    return phi_control_is_in_use(&collector->control) ||
           phi_collector_process(collector, 0, NULL) ||
           phi_endings_expect_more(&collector->sources.endings);
}

bool phi_collector_is_busy(phi_collector *collector)
{
    if (collector->control.has_stopped || may_have_more(collector))
        return !collector->control.has_stopped;

    /* The last records may report a program that is only now starting. */
    catch_up(collector);
    return may_have_more(collector);
}

pid_t phi_collector_process(const phi_collector *collector, size_t nth, const char **name)
{
    for (size_t i = 0; i < collector->images.open.count; i++) {
        const phi_image *image = collector->images.open.items[i];
        if (!image->is_known || image->gone_at || !image->pid || nth--)
            continue;
        if (name)
            *name = phi_image_process(image)->name;
        return image->pid;
    }
    return 0;
}

void phi_collector_pause(phi_collector *collector, bool is_paused)
{
    if (collector->control.has_stopped || collector->control.is_paused == is_paused)
        return;
    catch_up(collector);
    for (size_t i = 0; i < collector->images.open.count; i++) {
        phi_image *image = collector->images.open.items[i];
        image->has_gap = true;
        if (!is_paused && image->is_known)
            phi_image_write_gap(image);
    }
    phi_control_pause(&collector->control, is_paused);
}

bool phi_collector_mark(phi_collector *collector, const char *name)
{
    phi_collector_catch_up(collector);
    bool is_set = false;
    for (size_t i = 0; !collector->control.has_stopped && i < collector->images.open.count; i++) {
        phi_image *image = collector->images.open.items[i];
        if (!image->is_known || image->gone_at)
            continue;
        phi_image_write(image, &(phi_event){.kind = PHI_EVENT_MARK, .text = name});
        phi_stream_maintain(&image->stream);
        is_set = true;
    }
    return is_set;
}

void phi_collector_wind_down(phi_collector *collector)
{
    for (int round = 0; round < 2 && !collector->control.has_stopped; round++) {
        bool is_alone = !phi_control_is_in_use(&collector->control);
        for (size_t i = 0; i < collector->images.open.count; i++) {
            phi_image *image = collector->images.open.items[i];
            if (image->pid ? !phi_process_is_alive(image->pid) : is_alone)
                phi_image_set_gone(image);
        }
        catch_up(collector);
    }
    phi_rings_check_free(&collector->rings);
    const char *name = NULL;
    if (!collector->desc.is_attached && phi_collector_process(collector, 0, &name)) {
        phi_error reason;
        phi_fail(&reason, "recording was ended while %s was still running", name);
        phi_control_stop_quietly(&collector->control, reason.text);
    }
    phi_session_stop(collector->control.session, PHI_STOP_BY_COLLECTOR,
                     collector->control.clock.now.stamp);
    phi_rings_abandon(&collector->rings);
    close_images(collector, UINT64_MAX);
    phi_sources_finish(&collector->sources);
    phi_tables_flush(&collector->tables);
}

static void describe_game(const phi_collector *collector, phi_run_outcome *outcome)
{
    const phi_process *processes = collector->tables.processes.items;
    int index = phi_process_pick_game(processes, collector->tables.processes.count);
    outcome->process_count = collector->tables.processes.count;
    outcome->have_all_ended_well = true;
    for (size_t i = 0; i < outcome->process_count; i++)
        if (*processes[i].unseen || processes[i].status || processes[i].ending == PHI_ENDING_ABRUPT)
            outcome->have_all_ended_well = false;
    outcome->has_game = index >= 0;
    if (index < 0)
        return;
    const phi_process *game = &processes[index];
    enum phi_frame_source source =
        phi_process_frame_source(game, collector->desc.recording.frame_source);
    snprintf(outcome->name, sizeof outcome->name, "%s", game->name);
    outcome->pid = game->pid;
    outcome->allocations = phi_process_allocations(game);
    outcome->is_sampled = collector->desc.recording.sample_bytes;
    outcome->samples = game->allocations;
    outcome->totals = collector->images.totals.items[index];
    outcome->frames = source == PHI_FRAMES_TIME ? 0 : game->frames[source];
    outcome->knows_bytes = game->forked_from < 0 && !outcome->is_sampled;
}

static void write_end(phi_collector *collector, phi_run_outcome *outcome)
{
    phi_control *control = &collector->control;
    const phi_session *session = control->session;
    uint64_t lost_events = phi_control_count(control, &session->lost_events);
    outcome->paged_blocks = phi_control_count(control, &session->guard.paged_blocks);
    outcome->unguarded_frees = phi_control_count(control, &session->guard.unguarded_frees);
    outcome->stacks_compared = phi_control_count(control, &session->stacks_compared);
    outcome->stacks_differing = phi_control_count(control, &session->stacks_differing);
    phi_output_flush(collector->tables.output);
    const char *problem = phi_output_problem(collector->tables.output);
    if (problem)
        phi_fail(&outcome->incomplete, "%s", problem);
    else if (collector->control.has_stopped)
        outcome->incomplete = collector->control.stop_reason;
    else if (lost_events)
        phi_fail(&outcome->incomplete, "%" PRIu64 " events could not be recorded", lost_events);
    else if (collector->control.was_paused)
        phi_fail(&outcome->incomplete,
                 "recording was paused, and lacks what was allocated meanwhile");
    outcome->is_complete = !outcome->incomplete.text[0];
    outcome->has_all_counted = !problem;
    outcome->guard_faults = collector->sources.faults.count;

    phi_chunk end = {.type = PHI_CHUNK_END,
                     .numbers = {[PHI_END_COMPLETE] = outcome->is_complete,
                                 [PHI_END_UNGUARDED_FREES] = outcome->unguarded_frees,
                                 [PHI_END_LOST_EVENTS] = lost_events,
                                 [PHI_END_STACKS_COMPARED] = outcome->stacks_compared,
                                 [PHI_END_STACKS_DIFFERING] = outcome->stacks_differing}};
    phi_put_text(&end.columns[0], outcome->incomplete.text);
    phi_output_put(collector->tables.output, &end);
    outcome->file_bytes = phi_output_flush(collector->tables.output);
    problem = phi_output_problem(collector->tables.output);
    if (problem && outcome->is_complete) {
        outcome->is_complete = false;
        phi_fail(&outcome->incomplete, "%s", problem);
    }
}

void phi_collector_finish(phi_collector *collector, phi_run_outcome *outcome)
{
    *outcome = (phi_run_outcome){.duration_ns = 1000 * collector->control.clock.event_us};
    outcome->has_kept_old_file = phi_output_keeps_old_file(collector->tables.output);
    describe_game(collector, outcome);
    phi_symbolizer_finish(collector->tables.symbolizer);
    write_end(collector, outcome);
    release(collector);
}
