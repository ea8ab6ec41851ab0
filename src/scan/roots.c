#include "scan/roots.h"

#include "base/file_names.h"
#include "base/page.h"
#include "util/process.h"
#include "util/sort.h"
#include "util/text.h"

#include "scan/proc.h"

#include <string.h>

/* Facts about glibc. */
enum {
    ARENA_HEAP_BYTES = 64 << 20, /* the size and alignment of a heap of a thread's arena */
    FLAG_RELEASED = 0x20,        /* in its `cancelhandling`: it was joined, or it ended detached */
};

/* libpanoheap-malloc.so keeps its tables this close to its blocks, and far from all else. */
#define NEIGHBOURHOOD_BYTES ((uint64_t)64 << 30)

typedef struct finder finder;
typedef void word_visitor(finder *all, const phi_scan_region *in, uint64_t address,
                          const uint64_t *words, size_t count);

struct finder {
    const phi_roots_desc *desc;
    phi_frozen_game *game;
    const phi_index *index;
    phi_reader *reader;
    phi_root_visitor *visit;
    void *context;

    phi_thread_roots_list threads;
    phi_extents holes;      /* ranges that are no roots */
    phi_extents dead_parts; /* of the stacks of live threads; these are holes too */
    bool has_other_allocator, has_our_allocator;
    uint64_t bytes;
};

static void exclude(finder *all, uint64_t start, uint64_t end)
{
    *PHI_PUSH(&all->holes) = (phi_extent){start, end};
}

static bool is_ours(const phi_roots_desc *desc, const phi_scan_region *region)
{
    for (size_t i = 0; phi_text_starts(region->path, "/SYSV") && i < desc->segments.count; i++)
        if ((uint64_t)desc->segments.items[i] == region->inode)
            return true;
    return false;
}

int phi_frozen_game_open(phi_frozen_game *game, const phi_roots_desc *desc,
                         const phi_frozen_threads *threads, const phi_index *index)
{
    pid_t tid = threads->items[0].tid;
    *game = (phi_frozen_game){.threads = threads, .index = index};
    int error = phi_scan_regions_read(&game->regions, tid, "smaps");
    for (size_t i = 0; i < game->regions.count; i++)
        game->regions.items[i].is_ignored |= is_ours(desc, &game->regions.items[i]);
    phi_page_list_read(&game->pages, tid, &game->regions, index);
    phi_reader_init(&game->reader, tid, &game->pages);
    game->contexts.reader = &game->reader;
    int auxv = phi_proc_open(tid, "auxv");
    phi_reader_copy(&game->reader,
                    phi_debugger_pointer_guard_address(auxv, &threads->items[0].registers),
                    &game->contexts.pointer_guard, sizeof game->contexts.pointer_guard);
    close(auxv);
    return error;
}

void phi_frozen_game_close(phi_frozen_game *game)
{
    free(game->contexts.possible.items);
    phi_reader_fini(&game->reader);
    free(game->pages.runs.items);
    phi_scan_regions_fini(&game->regions);
}

/* The heaps of glibc's thread arenas. Each is aligned to its size, and begins with a heap_info. */
static void exclude_arena_heaps(finder *all, phi_extent extent)
{
    for (; extent.start < extent.end; extent.start += ARENA_HEAP_BYTES) {
        uint64_t data = phi_reader_next_data(all->reader, extent).start;
        uint64_t at = extent.start = (data + ARENA_HEAP_BYTES - 1) & -(uint64_t)ARENA_HEAP_BYTES;
        struct {
            uint64_t arena, previous, size, writable_size;
        } info;
        if (at >= extent.end)
            break;
        memcpy(&info, phi_reader_view(all->reader, (phi_extent){at, at + sizeof info}, at),
               sizeof info);
        if (info.arena % ARENA_HEAP_BYTES - sizeof info < 64 &&
            info.previous % ARENA_HEAP_BYTES == 0 && info.size &&
            (info.size | info.writable_size) % phi_page_bytes() == 0 &&
            info.size <= info.writable_size && info.writable_size <= ARENA_HEAP_BYTES)
            exclude(all, at, at + info.writable_size);
    }
}

/* Whether all of a region belongs to an allocator other than glibc's. The kernel merges
 * neighbouring mappings, so a region that has a block may hold a stack or the game's own data too.
 */
static bool serves_other_allocator(const finder *all, const phi_scan_region *in)
{
    for (size_t i = 0; i < all->threads.count; i++)
        if (phi_extent_has(in->extent, all->threads.items[i].thread->registers.thread_pointer))
            return false;
    for (size_t i = 0; i < all->desc->own_mappings.count; i++)
        if (all->desc->own_mappings.items[i].start < in->extent.end &&
            all->desc->own_mappings.items[i].end > in->extent.start)
            return false;
    uint64_t margin = all->has_our_allocator ? NEIGHBOURHOOD_BYTES : 0;
    return !in->follows_file && !in->is_stack &&
           phi_index_overlaps(all->index, (phi_extent){in->extent.start, in->extent.end + margin});
}

static void exclude_allocator(finder *all)
{
    /* The heap's mapping may begin before brk did, with the program's zeroed data. */
    phi_process_stat stat = {0};
    phi_process_read_stat(all->reader->tid, &stat);
    const phi_scan_regions *regions = &all->game->regions;
    for (size_t i = 0; i < regions->count; i++) {
        const char *name = basename(regions->items[i].path);
        all->has_other_allocator |= phi_file_is_allocator(name);
        all->has_our_allocator |= PHI_FILE_IS(name, "libpanoheap-malloc");
    }
    for (size_t i = 0; i < regions->count; i++) {
        const phi_scan_region *in = &regions->items[i];
        if (!in->is_anonymous || !phi_scan_region_may_hold_pointers(in))
            continue;
        bool has_block = phi_index_overlaps(all->index, in->extent);
        if (in->is_heap && (has_block || !all->has_other_allocator))
            exclude(all, PHI_MAX(in->extent.start, stat.heap_start), in->extent.end);
        else if (!in->is_heap && all->has_other_allocator && serves_other_allocator(all, in))
            *PHI_PUSH(&all->holes) = in->extent;
        else
            exclude_arena_heaps(all, in->extent);
    }
}

static void exclude_dead_part(finder *all, const phi_thread_roots *roots, phi_extent stack)
{
    phi_extent dead = phi_thread_dead_part(roots, stack);
    *PHI_PUSH(&all->holes) = dead;
    *PHI_PUSH(&all->dead_parts) = dead;
}

static void exclude_main_stack(finder *all)
{
    const phi_scan_regions *regions = &all->game->regions;
    for (size_t i = 0; i < regions->count; i++)
        for (size_t j = 0; regions->items[i].is_stack && j < all->threads.count; j++)
            if (all->threads.items[j].is_main)
                exclude_dead_part(all, &all->threads.items[j], regions->items[i].extent);
}

/* How far a thread pointer lies above its struct pthread, whose size depends on glibc's version. */
static uint64_t distance_to_thread_pointer(const finder *all)
{
    uint64_t pointer = all->game->threads->items[0].registers.thread_pointer;
    uint64_t words[PHI_PTHREAD_SIGNATURE_WORD + 1];
    for (uint64_t distance = 0; distance < PHI_MIN_PAGE_BYTES; distance += PHI_PTHREAD_ALIGN)
        if (phi_reader_copy(all->reader, pointer - distance, words, sizeof words) &&
            phi_is_pthread(pointer - distance, words))
            return distance;
    return 0;
}

/* A struct pthread says where its stack is: the start, the size and the guard's size, in a row. */
static void exclude_thread_stack(finder *all, uint64_t descriptor)
{
    uint64_t words[PHI_PTHREAD_WORDS], *bounds = words;
    if (!phi_reader_copy(all->reader, descriptor, words, sizeof words))
        return;
    while (bounds + 3 < words + PHI_PTHREAD_WORDS &&
           !(bounds[0] % phi_page_bytes() == 0 && bounds[0] && bounds[0] < descriptor &&
             bounds[0] + bounds[1] - descriptor < PHI_PTHREAD_BYTES_ABOVE))
        bounds++;
    if (bounds + 3 == words + PHI_PTHREAD_WORDS)
        return;
    uint64_t pointer = descriptor + distance_to_thread_pointer(all);
    for (size_t i = 0; i < all->threads.count; i++) {
        if (all->threads.items[i].thread->registers.thread_pointer - descriptor <
            PHI_MIN_PAGE_BYTES) {
            exclude_dead_part(all, &all->threads.items[i], (phi_extent){bounds[0], descriptor});
            return;
        }
    }

    /* The C library keeps the stack of an ended thread for the next, with the table of its TLS,
     * which is in the two words at the thread pointer. Until the thread is joined, the descriptor
     * has its result too. A stack without a guard is the game's own memory, and may have a new use.
     */
    if (!bounds[2])
        return;
    exclude(all, bounds[0], descriptor);
    bool is_released = words[PHI_PTHREAD_CANCELHANDLING / sizeof *words] & FLAG_RELEASED;
    if (is_released)
        exclude(all, descriptor, pointer);
    if (is_released || pointer != descriptor)
        exclude(all, pointer + 2 * sizeof *words, bounds[0] + bounds[1]);
}

static void look_for_threads(finder *all, const phi_scan_region *in, uint64_t address,
                             const uint64_t *words, size_t count)
{
    /* It may begin before these words, so only the word with its signature is among them. */
    enum { SIGNATURE_AT = 8 * PHI_PTHREAD_SIGNATURE_WORD };
    uint64_t whole[PHI_PTHREAD_SIGNATURE_WORD + 1];
    for (size_t i = (SIGNATURE_AT - address) % PHI_PTHREAD_ALIGN / 8; in->is_anonymous && i < count;
         i += PHI_PTHREAD_ALIGN / 8) {
        uint64_t start = address + 8 * i - SIGNATURE_AT;
        if (words[i] == start + PHI_PTHREAD_SIGNATURE_OFFSET &&
            phi_reader_copy(all->reader, start, whole, sizeof whole) &&
            phi_is_pthread(start, whole))
            exclude_thread_stack(all, start);
    }
}

static void look_for_pointers(finder *all, const phi_scan_region *in, uint64_t address,
                              const uint64_t *words, size_t count)
{
    all->bytes += count * sizeof *words;
    for (size_t i = 0; i < count; i++) {
        uint64_t word = words[i];
        int64_t block =
            phi_contexts_follow(&all->game->contexts, all->index, address + 8 * i, &word);
        if (block < 0)
            continue;

        /* malloc's pointer to a free chunk leads to the last word of the block before it. */
        phi_extent extent = all->index->blocks.items[block];
        if (!in || !in->is_libc || word == extent.start || word % 16 || extent.end - word > 8)
            all->visit(all->context, (size_t)block, word);
    }
}

/* Reading ahead to `limit` serves the many small gaps of a heap. */
static void read_words(finder *all, const phi_scan_region *in, phi_extent range, uint64_t limit,
                       word_visitor *look)
{
    for (uint64_t at = (range.start + 7) & -(uint64_t)8, next; at + 8 <= range.end; at = next) {
        next = PHI_MIN(range.end, (at | (PHI_MIN_PAGE_BYTES - 1)) + 1);
        const uint8_t *bytes = phi_reader_view(all->reader, (phi_extent){at, next}, limit);
        look(all, in, at, (const uint64_t *)bytes, (next - at) / 8);
    }
}

static void read_between_blocks(finder *all, const phi_scan_region *in, uint64_t start,
                                uint64_t end, word_visitor *look)
{
    const phi_index *index = all->index;
    for (size_t i = phi_index_after(index, start);
         i < index->blocks.count && index->blocks.items[i].start < end; i++) {
        read_words(all, in, (phi_extent){start, index->blocks.items[i].start}, end, look);
        start = index->blocks.items[i].end;
    }
    read_words(all, in, (phi_extent){start, end}, end, look);
}

/* Passes all memory to `look`, except blocks, the holes so far and `more_holes`. */
static void read_regions_with(finder *all, const phi_extents *more_holes, word_visitor *look)
{
    PHI_AUTO phi_extents holes = {0};
    for (size_t i = 0; i < all->holes.count; i++)
        *PHI_PUSH(&holes) = all->holes.items[i];
    for (size_t i = 0; more_holes && i < more_holes->count; i++)
        *PHI_PUSH(&holes) = more_holes->items[i];
    *PHI_PUSH(&holes) = (phi_extent){UINT64_MAX, UINT64_MAX};
    phi_sort_by_key(holes.items, holes.count, sizeof *holes.items);

    const phi_extent *hole = holes.items;
    for (size_t i = 0; i < all->game->pages.runs.count; i++) {
        const phi_page_run *run = &all->game->pages.runs.items[i];
        for (uint64_t at = run->extent.start; at < run->extent.end;) {
            while (hole->end <= at)
                hole++;
            if (at < hole->start)
                read_between_blocks(all, run->region, at, PHI_MIN(hole->start, run->extent.end),
                                    look);
            at = hole->end;
        }
    }
}

/* Some coroutines run on the thread's own stack, far below its stack pointer, so a saved context
 * can show that a dead part is in use. A context just above its own stack pointer does not: a call
 * that has returned left it behind. */
static void read_suspended_frames(finder *all)
{
    const phi_contexts *contexts = &all->game->contexts;
    for (size_t i = 0; i < contexts->possible.count; i++) {
        phi_saved_register saved = contexts->possible.items[i];
        for (size_t j = 0;
             saved.address - saved.value > phi_page_bytes() && j < all->dead_parts.count; j++) {
            phi_extent *dead = &all->dead_parts.items[j], live = {saved.value, dead->end};
            if (!phi_extent_has(*dead, saved.value))
                continue;
            dead->end = saved.value;
            read_words(all, NULL, live, live.end, look_for_pointers);
        }
    }
}

uint64_t phi_roots_visit(const phi_roots_desc *desc, phi_frozen_game *game, phi_root_visitor *visit,
                         void *context)
{
    finder all = {desc, game, game->index, &game->reader, visit, .context = context};
    for (size_t i = 0; i < desc->excluded.count; i++)
        *PHI_PUSH(&all.holes) = desc->excluded.items[i];
    phi_thread_roots_read(&all.threads, game->threads, &desc->requester, &game->regions,
                          all.reader);
    if (!desc->is_partial)
        exclude_allocator(&all);
    if (desc->requester.gap.start < desc->requester.gap.end)
        exclude(&all, desc->requester.gap.start, desc->requester.gap.end);
    exclude_main_stack(&all);
    read_regions_with(&all, &desc->own_mappings, look_for_threads);
    read_regions_with(&all, NULL, look_for_pointers);
    read_suspended_frames(&all);
    for (size_t i = 0; i < all.threads.count; i++)
        look_for_pointers(&all, NULL, 0, all.threads.items[i].registers.items,
                          all.threads.items[i].registers.count);
    phi_thread_roots_fini(&all.threads);
    free(all.holes.items);
    free(all.dead_parts.items);
    return all.bytes;
}
