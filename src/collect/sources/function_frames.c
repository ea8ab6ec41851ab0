#include "collect/sources/function_frames.h"

#include "collect/sources/breakpoint.h"

#define ALTERNATIVES "use --frames time:16ms, or ph_mark_frame() from <panoheap/marks.h>"

typedef struct phi_watched_function {
    phi_image *image;
    phi_breakpoint *breakpoint; /* NULL unless a module that has the function is loaded */
    uint64_t module_start;
    bool is_present;
    unsigned counted;   /* of the latest presents, which a hook may report too */
    phi_hit_times hits; /* not yet taken; the earliest is last */
} watched;

static watched *find(const phi_function_frames *frames, const phi_image *image)
{
    for (size_t i = 0; i < frames->watched.count; i++)
        if (frames->watched.items[i].image == image)
            return &frames->watched.items[i];
    return NULL;
}

static size_t find_offsets(const char *wanted, const phi_symbols_desc *file, uint64_t *offsets)
{
    int by_offset = phi_module_offset(wanted, file->path, offsets);
    if (by_offset >= 0)
        return (size_t)by_offset;
    phi_symbols *symbols = phi_symbols_open(file);
    size_t count = symbols ? phi_symbols_find(symbols, wanted, offsets, PHI_BREAKPOINTS_MAX) : 0;
    phi_symbols_close(symbols);
    return count;
}

void phi_function_frames_load(phi_function_frames *frames, phi_image *image,
                              const phi_loaded_module *loaded, const phi_symbols_desc *file)
{
    const char *wanted = frames->images->desc->recording.frame_function;
    watched *function = find(frames, image);
    uint64_t addresses[PHI_BREAKPOINTS_MAX];
    size_t count = *wanted && !frames->images->desc->patches_frame_function &&
                           !(function && function->breakpoint)
                       ? find_offsets(wanted, file, addresses)
                       : 0;
    if (!count)
        return;
    frames->has_found = true;
    if (count > PHI_BREAKPOINTS_MAX) {
        phi_tables_warn(frames->images->tables, image->index, PHI_CAVEAT_FRAMES_NOT_FOUND,
                        "%s has %zu functions called %s; add the parameters, or use MODULE+OFFSET",
                        file->path, count, wanted);
        return;
    }
    for (size_t i = 0; i < count; i++)
        addresses[i] += loaded->bias;
    if (!function)
        *(function = PHI_PUSH(&frames->watched)) = (watched){.image = image};
    function->module_start = loaded->start;
    if (!(function->breakpoint = phi_breakpoint_open(image->pid, addresses, count)))
        phi_tables_warn(frames->images->tables, image->index, PHI_CAVEAT_FRAMES_NOT_FOUND,
                        "cannot watch %s in %s: %s; " ALTERNATIVES, wanted, file->path,
                        strerror(errno));
}

void phi_function_frames_watch_presents(phi_function_frames *frames, phi_image *image,
                                        const uint64_t *addresses, size_t count)
{
    if (!count || find(frames, image))
        return;
    const phi_loaded_module *module = phi_code_map_module_at(&image->code, addresses[0]);
    phi_breakpoint *breakpoint = phi_breakpoint_open(image->pid, addresses, count);
    if (breakpoint)
        *PHI_PUSH(&frames->watched) =
            (watched){image, breakpoint, module ? module->start : 0, .is_present = true};
}

bool phi_function_frames_yield(phi_function_frames *frames, const phi_image *image)
{
    watched *function = find(frames, image);
    if (!function || !function->is_present)
        return false;
    phi_breakpoint_close(function->breakpoint);
    function->breakpoint = NULL;
    function->hits.count = 0;
    bool was_counted = function->counted;
    function->counted -= was_counted;
    return was_counted;
}

static int later_first(const void *a, const void *b)
{
    return (*(const uint64_t *)a < *(const uint64_t *)b) -
           (*(const uint64_t *)a > *(const uint64_t *)b);
}

static void read_hits(watched *function)
{
    if (!function->breakpoint)
        return;
    phi_hit_times *hits = &function->hits;
    phi_sealed_add(&function->image->control->session->lost_events,
                   phi_breakpoint_read(function->breakpoint, hits));
    PHI_SORT(hits, later_first);
}

void phi_function_frames_unload(phi_function_frames *frames, const phi_image *image,
                                uint64_t module_start)
{
    watched *function = find(frames, image);
    if (!function || function->module_start != module_start)
        return;
    read_hits(function);
    phi_breakpoint_close(function->breakpoint);
    function->breakpoint = NULL;
}

void phi_function_frames_read(phi_function_frames *frames)
{
    for (size_t i = 0; i < frames->watched.count; i++)
        read_hits(&frames->watched.items[i]);
}

phi_image *phi_function_frames_next(phi_function_frames *frames, uint64_t limit, uint64_t *stamp)
{
    watched *earliest = NULL;
    uint64_t time_ns = UINT64_MAX;
    for (size_t i = 0; i < frames->watched.count; i++) {
        const phi_hit_times *hits = &frames->watched.items[i].hits;
        if (hits->count && hits->items[hits->count - 1] < time_ns) {
            earliest = &frames->watched.items[i];
            time_ns = hits->items[hits->count - 1];
        }
    }
    if (!earliest ||
        (*stamp = phi_clock_stamp_at(&frames->images->control->clock, time_ns)) > limit)
        return NULL;
    earliest->hits.count--;

    /* The next hit is taken before the records that precede it are read. */
    earliest->counted = PHI_MIN(earliest->counted + 1, 2u);
    return earliest->image;
}

void phi_function_frames_forget(phi_function_frames *frames, const phi_image *image)
{
    watched *function = find(frames, image);
    if (!function)
        return;
    if (function->breakpoint && phi_breakpoint_lacks_processors(function->breakpoint))
        phi_tables_warn(frames->images->tables, image->index, PHI_CAVEAT_INEXACT,
                        "a processor came online during the run, and frames that ended on it were "
                        "not seen; record again");
    phi_breakpoint_close(function->breakpoint);
    free(function->hits.items);
    *function = frames->watched.items[--frames->watched.count];
}

void phi_function_frames_finish(phi_function_frames *frames)
{
    const char *wanted = frames->images->desc->recording.frame_function;
    if (*wanted && !frames->has_found && !frames->images->desc->patches_frame_function)
        phi_tables_warn(frames->images->tables, PHI_EVERY_PROCESS, PHI_CAVEAT_FRAMES_NOT_FOUND,
                        "no module of the game has a function %s, so frames are time slices; in "
                        "a stripped binary use MODULE+OFFSET, as stacks show it",
                        wanted);
    free(frames->watched.items);
}
