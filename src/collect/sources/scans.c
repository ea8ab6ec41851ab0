#include "collect/sources/scans.h"

#include "collect/game/heartbeat.h"
#include "collect/sources/scan_events.h"
#include "scan/proc.h"
#include "util/thread.h"

#include <stdio.h>
#include <unistd.h>

enum { FREEZES_MAX = 40, THAW_US = 100 };

typedef struct phi_scan_request {
    uint32_t image;  /* its id */
    uint32_t ring;   /* the index of the waiting thread's */
    uint64_t serial; /* of that ring's use; 0 if no thread waits */
    uint8_t cause;   /* enum phi_scan_cause */
    phi_scan_requester requester;
    char mark[PHI_TEXT_MAX + 1];
} phi_scan_request;

static uint64_t point_of(const char *typed)
{
    return typed[strspn(typed, "0123456789")] ? phi_scan_mark_point(typed)
                                              : strtoull(typed, NULL, 10);
}

phi_scan_points phi_scanner_points(const phi_collector_desc *desc)
{
    unsigned source = desc->recording.frame_source;
    phi_scan_points list = {
        .is_on = desc->recording.scan,
        .counts_presents = source == PHI_FRAMES_AUTO || source == PHI_FRAMES_PRESENT,
        .counts_api_frames = source == PHI_FRAMES_AUTO || source == PHI_FRAMES_API,
        .count = (uint32_t)PHI_MIN(desc->scan_point_count, PHI_SCAN_POINTS_MAX),
        .tracer = desc->is_detached ? (uint64_t)getpid() : 0,
        .tracer_namespace = phi_pid_namespace(getpid())};
    for (uint32_t i = 0; i < list.count; i++)
        list.points[i] = point_of(desc->scan_points[i]);
    return list;
}

void phi_scanner_finish(phi_scanner *scanner)
{
    const phi_images *images = scanner->rings->images;
    const phi_collector_desc *desc = images->desc;
    for (size_t i = 0; i < desc->scan_point_count && !images->control->has_stopped; i++) {
        uint64_t point = point_of(desc->scan_points[i]);
        if (!phi_map_find(&scanner->reached, point))
            phi_tables_warn(images->tables, PHI_EVERY_PROCESS, PHI_CAVEAT_SCAN_NOT_RUN,
                            point >> 63 ? "no scan was taken at '%s': the game set no such mark"
                                        : "no scan was taken at frame %s: it never came; without "
                                          "frames, use --frames function:NAME or time:16ms",
                            desc->scan_points[i]);
    }
    phi_map_fini(&scanner->reached);
    free(scanner->requests.items);
    free(scanner->frames_seen.items);
}

void phi_scanner_take(phi_scanner *scanner, const phi_received_note *note)
{
    const uint64_t *values = note->values;
    phi_scan_request *request = PHI_PUSH(&scanner->requests);
    *request = (phi_scan_request){.image = note->image->id,
                                  .ring = note->ring->index,
                                  .serial = scanner->rings->slots[note->ring->index].serial,
                                  .cause = values[0] == PHI_SCAN_FOR_EXIT    ? PHI_SCAN_AT_EXIT
                                           : values[0] == PHI_SCAN_FOR_FRAME ? PHI_SCAN_AT_FRAME
                                                                             : PHI_SCAN_AT_MARK,
                                  .requester = {values[2], values[3], {values[4], values[5]}}};
    snprintf(request->mark, sizeof request->mark, "%.255s", note->text);
    phi_map_put(&scanner->reached, values[1]);
}

/* The game cannot count time slices or function frames, so we stop it as soon as we see one end. */
static void ask_for_outside_frames(phi_scanner *scanner, phi_image *image)
{
    const phi_collector_desc *desc = scanner->rings->images->desc;
    uint64_t *seen = PHI_ENTRY_AT(&scanner->frames_seen, image->index);
    uint64_t frames =
        desc->recording.frame_source == PHI_FRAMES_TIME
            ? 1000 * (image->control->clock.event_us - image->stream.start_us) /
                  desc->recording.slice_ns
            : image->stream.encoder.chunk.numbers[PHI_EVENTS_FRAMES + PHI_FRAMES_FUNCTION];
    bool is_due = false;
    for (size_t i = 0; i < desc->scan_point_count; i++) {
        uint64_t point = point_of(desc->scan_points[i]);
        if (point > *seen && point <= frames) {
            phi_map_put(&scanner->reached, point);
            is_due = true;
        }
    }
    *seen = frames;
    if (is_due)
        *PHI_PUSH(&scanner->requests) =
            (phi_scan_request){.image = image->id, .cause = PHI_SCAN_AT_FRAME};
}

typedef struct {
    phi_scanner *scanner;
    phi_catch_up *catch_up;
    void *context;
    phi_scan_request request;
    phi_frozen_threads threads;
    phi_scanned_heap heap;
    int error;
} job;

/* NULL once it has ended. */
static phi_image *image_of(const job *scan)
{
    phi_image *image = phi_images_find(scan->scanner->rings->images, scan->request.image);
    return image && !image->gone_at && !image->control->has_stopped ? image : NULL;
}

/* During a realloc its block is at neither address, so we let the game run on and try again.
 * Returns the image with its table of blocks up to date, or NULL. */
static phi_image *freeze(job *scan)
{
    phi_image *image = image_of(scan);
    for (unsigned tries = 1; image; tries++) {
        image->frozen_from = phi_clock_peek(&image->control->clock);
        image->frozen_until = UINT64_MAX;
        if ((scan->error = image->pid ? phi_freeze(image->pid, &scan->threads) : -EPERM))
            return NULL;
        scan->catch_up(scan->context);
        image = image_of(scan);
        if (!image || !image->stream.resizing.count || tries == FREEZES_MAX)
            break;
        phi_thaw(&scan->threads);
        image->frozen_until = phi_clock_peek(&image->control->clock);
        usleep(THAW_US);
        scan->catch_up(scan->context);
        image = image_of(scan);
    }
    return image;
}

static phi_roots_desc describe_roots(const job *scan, const phi_image *image)
{
    const phi_rings *rings = scan->scanner->rings;
    const phi_intervals *mappings =
        &PHI_ENTRY_AT(&scan->scanner->mappings->by_image, image->index)->mappings;
    phi_roots_desc roots = {.requester = scan->request.requester,
                            .is_partial = phi_image_may_lack_blocks(image) ||
                                          *phi_image_process(image)->unseen ||
                                          image->stream.resizing.count ||
                                          phi_sealed_get(&image->control->session->lost_events)};
    PHI_EACH_INTERVAL (phi_mapping, mapping, mappings, PHI_EVERYWHERE) {
        if (!mapping.by_allocator || !roots.is_partial)
            *PHI_PUSH(mapping.by_allocator ? &roots.excluded : &roots.own_mappings) =
                (phi_extent){mapping.range.start, mapping.range.end};
    }
    *PHI_PUSH(&roots.segments) = image->control->segment;
    for (uint32_t i = 0; i < rings->group_count; i++)
        *PHI_PUSH(&roots.segments) = rings->group_segments[i];
    for (size_t i = 0; i < PHI_RING_GROUPS; i++)
        *PHI_PUSH(&roots.excluded) = image->private_memory.groups[i];
    return roots;
}

/* All that needs the game to stand still. It has a thread of its own: see scan/freeze.h. */
static void *read_game(void *argument)
{
    job *scan = argument;
    phi_image *image = freeze(scan);
    if (image && image->stream.blocks.count > PHI_INDEX_BLOCKS_MAX) {
        scan->error = -EOVERFLOW;
    } else if (image) {
        phi_roots_desc roots = describe_roots(scan, image);
        phi_scanned_heap_init(&scan->heap, &image->stream.blocks);
        phi_graph *graph = &scan->heap.graph;
        scan->error = phi_graph_read(graph, &roots, &scan->threads);
        scan->heap.begin = (phi_event){
            .time_ns = 1000 * image->control->clock.event_us,
            .text = scan->request.mark,
            .as.scan.begin = {scan->request.cause, roots.is_partial || graph->unread_bytes, 0,
                              scan->threads.count, graph->root_bytes, graph->unread_bytes}};
        free(roots.own_mappings.items);
        free(roots.excluded.items);
        free(roots.segments.items);
    }
    phi_thaw(&scan->threads);
    return NULL;
}

static const char *explain(pid_t pid, int error)
{
    if (access(phi_proc_folder(), F_OK) != 0)
        return "`record` has no /proc of its own PID namespace; mount one";
    if (error == ESRCH)
        return "it ended meanwhile";
    if (error == ETIMEDOUT)
        return "one of its threads did not leave the kernel for 3 seconds";
    if (error == EOVERFLOW)
        return "it has over 2 billion live blocks";
    if (phi_proc_status(pid, "TracerPid"))
        return "a debugger or tracer is attached to it; run it without one";
    if (error == EPERM || error == EACCES || error == ENOSYS)
        return "the system forbids reading it; allow ptrace and process_vm_readv (a container's "
               "--cap-add SYS_PTRACE, kernel.yama.ptrace_scope up to 1), and keep it dumpable";
    return strerror(error);
}

static void run(job scan)
{
    const phi_scan_request request = scan.request;
    phi_images *images = scan.scanner->rings->images;
    const phi_ring_slot *slot = &scan.scanner->rings->slots[request.ring];
    uint64_t start_ns = phi_monotonic_ns();
    images->have_been_frozen = true;
    pthread_join(phi_start_thread(read_game, &scan, "scan"), NULL);
    if (request.serial == slot->serial)
        phi_ring_answer(&slot->active->reader, true);
    uint64_t pause_ns = phi_monotonic_ns() - start_ns;

    phi_image *image = image_of(&scan);
    if (image) {
        image->frozen_until = phi_clock_peek(&image->control->clock);
        image->had_last_scan = request.cause == PHI_SCAN_AT_EXIT;
    }
    if (image && scan.error) {
        phi_tables_warn(images->tables, image->index, PHI_CAVEAT_SCAN_NOT_RUN,
                        "the heap of %s was not scanned: %s. The rest of the recording is kept",
                        phi_image_process(image)->name, explain(image->pid, -scan.error));
    } else if (image) {
        scan.heap.begin.as.scan.begin.pause_ns = pause_ns;
        phi_graph_mark(&scan.heap.graph);
        phi_scanned_heap_write(&scan.heap, &image->stream);
        if (scan.heap.graph.unread_bytes)
            phi_tables_warn(images->tables, image->index, PHI_CAVEAT_SCAN_PARTIAL,
                            "the scan could not read all memory of %s that may hold pointers, "
                            "so it calls no block lost",
                            phi_image_process(image)->name);
        else if (scan.heap.begin.as.scan.begin.is_partial)
            phi_tables_caveat(images->tables, image->index, PHI_CAVEAT_SCAN_PARTIAL,
                              "a scan could not know every block, as after a fork or a pause; what "
                              "it calls lost is lost, but more may be");
        if (!request.serial)
            phi_image_write(image,
                            &(phi_event){.kind = PHI_EVENT_WAIT, .as.wait.wait_ns = pause_ns});
    }
    phi_scanned_heap_fini(&scan.heap);
}

void phi_scanner_run(phi_scanner *scanner, phi_catch_up *catch_up, void *context)
{
    const phi_images *images = scanner->rings->images;
    unsigned source = images->desc->recording.frame_source;
    for (size_t i = 0; source >= PHI_FRAMES_FUNCTION && i < images->open.count; i++)
        if (images->open.items[i]->is_known && !images->open.items[i]->gone_at)
            ask_for_outside_frames(scanner, images->open.items[i]);
    if (!scanner->requests.count)
        return;

    /* Each scan reads the rings, which may add requests. */
    phi_heartbeat_keep_alive(true);
    for (size_t i = 0; i < scanner->requests.count; i++)
        run((job){scanner, catch_up, context, .request = scanner->requests.items[i]});
    scanner->requests.count = 0;
    phi_heartbeat_keep_alive(false);
}
