#include "collect/dispatch.h"

#include "collect/game/heartbeat.h"
#include "collect/game/sandbox.h"
#include "collect/game/unwind_parts.h"
#include "collect/sources/calls.h"
#include "collect/sources/marks.h"
#include "symbols/elf_file.h"

void phi_sources_init(phi_sources *sources, phi_rings *rings)
{
    *sources = (phi_sources){.rings = rings,
                             .endings.images = rings->images,
                             .faults.images = rings->images,
                             .function_frames.images = rings->images,
                             .gpu.blocks.tables = rings->images->tables,
                             .guard_sites.images = rings->images,
                             .named_heaps = {rings->images, .checks.images = rings->images},
                             .patches = {.images = rings->images, .heaps = &sources->named_heaps},
                             .sampler.rings = rings,
                             .scanner = {.rings = rings, .mappings = &sources->mappings}};
    phi_snapshot_source_init(&sources->snapshots, rings);
}

void phi_sources_close_image(phi_sources *sources, const phi_image *image)
{
    phi_bulk_frees_forget(&sources->bulk_frees, image);
    phi_function_frames_forget(&sources->function_frames, image);
    phi_gpu_source_forget(&sources->gpu, image);
    phi_guard_sites_remove(&sources->guard_sites, image, 0, UINT64_MAX);
    phi_mapping_source_forget(&sources->mappings, image);
    phi_named_heaps_forget(&sources->named_heaps, image);
    phi_scripts_forget(&sources->scripts, image);
    phi_patch_source_forget(&sources->patches, image, 0);
    phi_snapshot_source_forget(&sources->snapshots, image);
    phi_endings_close_image(&sources->endings, image);
}

void phi_sources_finish(phi_sources *sources)
{
    phi_endings_finish(&sources->endings);
    phi_scanner_finish(&sources->scanner);
    phi_faults_finish(&sources->faults);
    phi_guard_sites_finish(&sources->guard_sites);
    phi_function_frames_finish(&sources->function_frames);
    phi_patch_source_finish(&sources->patches);
    phi_gpu_source_fini(&sources->gpu);
    phi_mapping_source_fini(&sources->mappings);
    phi_scripts_fini(&sources->scripts);
    phi_snapshot_source_fini(&sources->snapshots);
    free(sources->bulk_frees.items);
    phi_named_heaps_finish(&sources->named_heaps);
    free(sources->sampler.by_image.items);
}

static void introduce_thread(phi_received_note *note)
{
    enum { IS_NESTED, NAMED_AT, TID, SENDERS_START, SENDERS_BYTES };
    phi_image *image = note->image;
    const uint64_t *values = note->values;
    image->private_memory.groups[phi_ring_group_of(note->ring->index)] =
        (phi_extent){values[SENDERS_START], values[SENDERS_START] + values[SENDERS_BYTES]};
    if (!values[NAMED_AT])
        phi_sandbox_read_thread_name(image, (pid_t)values[TID], note->text, sizeof note->text);
    phi_threads_detach(&image->threads, note->ring->thread);
    note->ring->thread = phi_threads_attach(&image->threads, (uint32_t)values[TID],
                                            values[IS_NESTED], values[NAMED_AT], note->text);
}

static void load_module(phi_sources *sources, phi_received_note *note)
{
    phi_image *image = note->image;
    const uint64_t *values = note->values;
    phi_loaded_module loaded = {values[0], values[1], values[2], .flags = (uint32_t)values[3],
                                .loaded = (uint32_t)values[5 + PHI_BUILD_ID_MAX / 8]};
    if (loaded.start >= loaded.end || (loaded.end - loaded.bias) >> 40)
        return;
    PHI_AUTO char *build_id =
        phi_elf_hex((const uint8_t *)(values + 5), PHI_MIN(values[4], PHI_BUILD_ID_MAX));
    if (note->text[0] != '/' && strchr(note->text, '/'))
        phi_sandbox_complete_path(image, note->text, sizeof note->text);

    /* The first is the executable, which may have been deleted since it started. */
    int fd = sources->rings->images->desc->is_attached
                 ? phi_code_map_open_old_file(&image->code, image->pid, note->text,
                                              sizeof note->text, &loaded)
                 : phi_code_map_open_file(&image->code, image->pid, note->text, loaded.start);
    if (fd < 0 && !image->code.modules.count)
        fd = phi_code_map_open_file(&image->code, image->pid, "/proc/self/exe", loaded.start);
    if (!(loaded.flags & PHI_MODULE_IS_RECORDER)) {
        const phi_collector_desc *desc = sources->rings->images->desc;
        const phi_symbols_desc file = {fd,
                                       note->text,
                                       build_id,
                                       desc->symbol_folders,
                                       desc->symbol_folder_count,
                                       image->code.root};
        phi_heartbeat_keep_alive(true);
        phi_function_frames_load(&sources->function_frames, image, &loaded, &file);
        phi_guard_sites_add(&sources->guard_sites, image, &loaded, &file);
        phi_patch_source_load(&sources->patches, image, &loaded, &file);
        phi_heartbeat_keep_alive(false);
    }
    phi_code_map_load(&image->code, loaded, fd, note->text, build_id);
}

static void unload_module(phi_sources *sources, phi_image *image, uint64_t start)
{
    const phi_loaded_module *loaded = phi_code_map_module_at(&image->code, start);
    phi_function_frames_unload(&sources->function_frames, image, start);
    if (loaded && loaded->start == start) {
        phi_guard_sites_remove(&sources->guard_sites, image, start, loaded->end);
        phi_patch_source_forget(&sources->patches, image, start);
        phi_code_map_unload(&image->code, loaded);
    }
}

/* The game waits for the answer to these. */
static bool answer(phi_sources *sources, const phi_received_note *note)
{
    const uint64_t *values = note->values;
    if (note->kind == PHI_NOTE_UNWIND)
        return phi_unwind_part_write(&note->image->code, values[0],
                                     &note->ring->reader.ring->unwind_part);
    if (note->kind == PHI_NOTE_PATCH)
        return phi_patch_source_answer(&sources->patches, note);
    if (note->kind == PHI_NOTE_FILTERS)
        return !phi_sandbox_has_more_filters(note->image, (pid_t)values[1], values[0]);
    return phi_sandbox_grant_group(sources->rings, note->image, values[0]);
}

void phi_sources_take_heap_note(phi_sources *sources, phi_received_note *note)
{
    if (note->values[0] >> 8 == PHI_HEAP_LUA)
        note->stack = phi_scripts_merge(&sources->scripts, note);
    phi_named_heaps_take(&sources->named_heaps, note);
}

static void end_frame(phi_sources *sources, phi_received_note *note)
{
    enum phi_frame_source source = note->values[0] ? PHI_FRAMES_API : PHI_FRAMES_PRESENT;
    note->image->has_frames = true;
    if (source == PHI_FRAMES_PRESENT &&
        phi_function_frames_yield(&sources->function_frames, note->image))
        return;
    phi_gpu_blocks_flush(&sources->gpu.blocks);
    phi_sampler_end_frame(&sources->sampler, note);
    phi_note_write_event(note, &(phi_event){.kind = PHI_EVENT_FRAME, .as.frame.source = source});
}

static void dispatch(phi_sources *sources, phi_received_note *note)
{
    phi_images *images = sources->rings->images;
    phi_image *image = note->image;
    const uint64_t *values = note->values;
    switch (note->kind) {
    case PHI_NOTE_COMMAND:
        return phi_image_set_command(image, note->text);
    case PHI_NOTE_IMAGE:
        phi_image_introduce(images, image, values, note->text);
        image->filters_at_start = phi_sandbox_count_filters(image->pid);
        return phi_endings_join(&sources->endings, image);
    case PHI_NOTE_THREAD:
        return introduce_thread(note);
    case PHI_NOTE_THREAD_NAME:
        return phi_threads_rename(&image->threads, (uint32_t)values[0], note->ring->stamp,
                                  note->text);
    case PHI_NOTE_MODULE:
        return load_module(sources, note);
    case PHI_NOTE_UNLOAD:
        return unload_module(sources, image, values[0]);
    case PHI_NOTE_FORK:
        phi_rings_count_pages(sources->rings, image);
        *PHI_ENTRY_AT(&images->at_last_fork, image->index) = image->private_memory;
        return phi_note_write_event(note,
                                    &(phi_event){.kind = PHI_EVENT_FORK, .as.fork.id = values[0]});
    case PHI_NOTE_EXEC:
        return phi_endings_exec(&sources->endings, image, (pid_t)values[0], values[1], note->text);
    case PHI_NOTE_EXEC_FAILED:
        return phi_endings_exec_failed(&sources->endings, image, (pid_t)values[0]);
    case PHI_NOTE_REAPED:
        return phi_endings_reaped(
            &sources->endings, (phi_pid){image->own.namespace, (pid_t)values[0]}, (int)values[1]);
    case PHI_NOTE_EXIT:
        phi_mapping_source_end(&sources->mappings, image, true);
        phi_sampler_sample(&sources->sampler, image); /* a short run may have had none */
        phi_snapshot_source_hold(&sources->snapshots, note);
        return phi_endings_exit(image, (int)values[0]);
    case PHI_NOTE_FRAME:
        return end_frame(sources, note);
    case PHI_NOTE_TICK:
        phi_note_write_event(
            note, &(phi_event){.kind = PHI_EVENT_FRAME, .as.frame.source = PHI_FRAMES_FUNCTION});
        return phi_faults_pace_sweep(&sources->faults, true);
    case PHI_NOTE_MARK:
        return phi_marks_take(images, note);
    case PHI_NOTE_FORBIDDEN:
        return phi_calls_take_forbidden(note);
    case PHI_NOTE_MAP:
    case PHI_NOTE_UNMAP:
    case PHI_NOTE_REMAPPING:
    case PHI_NOTE_REMAPPED:
    case PHI_NOTE_PROTECT:
    case PHI_NOTE_ADVISE:
    case PHI_NOTE_MAP_CALL:
        return phi_mapping_source_take(&sources->mappings, note);
    case PHI_NOTE_SCRIPT_ROOT:
    case PHI_NOTE_SCRIPT_CALL:
        return phi_scripts_take(&sources->scripts, note);
    case PHI_NOTE_HEAP:
        return phi_sources_take_heap_note(sources, note);
    case PHI_NOTE_GPU:
        return phi_gpu_source_take(&sources->gpu, note);
    case PHI_NOTE_RELEASE:
    case PHI_NOTE_ARENA_BLOCK:
    case PHI_NOTE_ARENA_RESET:
        return phi_bulk_frees_take(&sources->bulk_frees, note);
    case PHI_NOTE_WAIT:
        return phi_note_write_event(note, &(phi_event){.kind = PHI_EVENT_WAIT,
                                                       .as.wait.wait_ns = phi_clock_duration_ns(
                                                           &image->control->clock, values[0])});
    case PHI_NOTE_NOTICE:
        phi_tables_notice(images->tables, "%s", note->text);
        if (values[0] && values[0] < PHI_CAVEAT_KINDS)
            phi_tables_caveat(images->tables, image->index, values[0], note->text);
        return;
    case PHI_NOTE_SCAN:
        return phi_scanner_take(&sources->scanner, note);
    case PHI_NOTE_SNAPSHOT:
        return phi_snapshot_source_hold(&sources->snapshots, note);
    case PHI_NOTE_OWN_MEMORY:
        return phi_snapshot_source_exclude(&sources->snapshots, note);
    case PHI_NOTE_UNWIND:
    case PHI_NOTE_PATCH:
    case PHI_NOTE_FILTERS:
    case PHI_NOTE_RING_GROUP:
        return phi_ring_answer(&note->ring->reader, answer(sources, note));
    case PHI_NOTE_FAULT:
    case PHI_NOTE_ARENA_FAULT:
    case PHI_NOTE_SWEPT:
    case PHI_NOTE_GUARD_TIME:
    case PHI_NOTE_GUARD_PAGES:
        return phi_faults_take(&sources->faults, note);
    case PHI_NOTE_KINDS:
        return;
    }
}

void phi_sources_take_note(phi_sources *sources, phi_active_ring *ring, const uint64_t *words,
                           uint32_t stack)
{
    uint64_t shape = words[PHI_WORD_SHAPE];
    unsigned kind = phi_shape_kind(shape), count = phi_shape_values(shape);
    size_t text_bytes = sizeof *words * phi_shape_text_words(shape);
    bool opens_image = kind == PHI_NOTE_COMMAND || kind == PHI_NOTE_IMAGE;
    if (kind >= PHI_NOTE_KINDS || count > PHI_NOTE_VALUES_MAX || text_bytes > PHI_NOTE_TEXT_MAX ||
        opens_image == ring->image->is_known) {
        phi_control_note_damage(ring->image->control);
        return;
    }

    /* An initialiser would clear 4 KiB of text for every note. */
    phi_received_note note;
    note.kind = kind;
    note.ring = ring;
    note.image = ring->image;
    note.stack = stack;
    memset(note.values, 0, sizeof note.values);
    memcpy(note.values, words + PHI_WORD_VALUES, count * sizeof *words);
    memcpy(note.text, words + PHI_WORD_VALUES + count, text_bytes);
    note.text[text_bytes ? text_bytes - 1 : 0] = '\0';
    dispatch(sources, &note);
}
