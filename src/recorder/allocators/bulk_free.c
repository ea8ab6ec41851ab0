#include "recorder/allocators/bulk_free.h"

#include "recorder/allocators/request.h"
#include "recorder/sample/calls.h"

#include <string.h>

__thread bool phi_uses_own_heap;
static __thread uintptr_t first_heap;

/* How far into its slot a block with an offset may start. */
static _Atomic size_t offset_reach;

static atomic_bool uses_arenas;

uintptr_t phi_bulk_choose_heap(const phi_thunk *thunk, const uintptr_t *arguments)
{
    uintptr_t before = PHI_CALL_WITH(thunk->real, arguments);
    if (!before)
        return before; /* it refused the heap */
    if (!phi_uses_own_heap)
        first_heap = before;
    phi_uses_own_heap = arguments[thunk->spec->subject] != first_heap;
    return before;
}

/* Looks where the collector will: at each multiple of a larger alignment, and then at each offset.
 */
static bool forget_sample(uintptr_t slot, size_t size)
{
    for (uintptr_t at = slot; at - slot < size; at += at & -at)
        if (phi_live_set_remove(at))
            return true;
    for (size_t offset = 1, reach = offset_reach; offset < PHI_MIN(size, reach); offset++)
        if (phi_live_set_remove(slot + offset))
            return true;
    return false;
}

static bool note_release(const void *heap, const void *area, void *slot, size_t size, void *unused)
{
    (void)heap, (void)area, (void)unused;
    if (slot && (phi_recorder.records_all || forget_sample((uintptr_t)slot, size)))
        phi_send(&(phi_note){PHI_NOTE_RELEASE, PHI_VALUES((uintptr_t)slot, size, offset_reach)});
    return true;
}

static bool release_heap(uintptr_t heap, const phi_thunk *thunk)
{
    typedef bool walker(uintptr_t heap, bool visits_blocks, __typeof__(note_release) *, void *);
    walker *walk = (walker *)phi_thunk_sibling(thunk, "mi_heap_visit_blocks");
    if (walk)
        walk(heap, true, note_release, NULL);
    return true;
}

/* mimalloc refuses to destroy its main heap and its main subprocess. */
static bool is_main(const phi_thunk *thunk, const char *getter, uintptr_t subject)
{
    uintptr_t (*get)(void) = (uintptr_t(*)(void))phi_thunk_sibling(thunk, getter);
    return get && get() == subject;
}

static void release_blocks(const phi_thunk *thunk, uintptr_t subject)
{
    typedef bool walker(uintptr_t subproc, __typeof__(release_heap) *, const phi_thunk *);
    if (thunk->spec->action == PHI_ACTION_DESTROY_HEAP) {
        if (!is_main(thunk, "mi_heap_main", subject))
            release_heap(subject, thunk);
    } else if (!is_main(thunk, "mi_subproc_main", subject)) {
        walker *walk = (walker *)phi_thunk_sibling(thunk, "mi_subproc_visit_heaps");
        if (walk)
            walk(subject, release_heap, thunk);
    }
}

/* A heap's own record is the allocator's business, though it comes from an entry point. */
uintptr_t phi_bulk_heap_call(const phi_thunk *thunk, const uintptr_t *arguments)
{
    uintptr_t subject = arguments[thunk->spec->subject];
    bool was_inside = phi_this_thread.in_allocator;
    const void *outer = phi_this_thread.wrapped_allocator;
    if (thunk->spec->action != PHI_ACTION_MANAGE_HEAP && subject && !phi_recorder.off)
        release_blocks(thunk, subject);
    phi_this_thread.in_allocator = true;
    phi_this_thread.wrapped_allocator = thunk->object;
    uintptr_t result = PHI_CALL_WITH(thunk->real, arguments);
    phi_this_thread.in_allocator = was_inside;
    phi_this_thread.wrapped_allocator = outer;
    return result;
}

/* Two copies of jemalloc number their arenas alike, so an arena is named with its mallctl. */
static void note_arena(enum phi_note_kind kind, const phi_thunk *thunk, uint64_t arena, void *block)
{
    uintptr_t allocator = (uintptr_t)phi_thunk_sibling(thunk, "mallctl");
    phi_send(&(phi_note){kind, PHI_VALUES(allocator, arena, (uintptr_t)block)});
}

/* A thread's cache serves blocks of any arena, whichever was asked for. */
static unsigned arena_of(const phi_thunk *thunk, void *block, unsigned flags)
{
    enum { CACHE_SHIFT = 8, CACHE_MASK = 0xfff, NO_CACHE = 1 };
    typedef int control(const char *name, void *old, size_t *old_size, void *new, size_t new_size);
    unsigned asked = (flags >> PHI_MALLOCX_ARENA_SHIFT) - 1, found;
    if ((flags >> CACHE_SHIFT & CACHE_MASK) == NO_CACHE)
        return asked;
    control *ask = (control *)phi_thunk_sibling(thunk, "mallctl");
    size_t size = sizeof found;
    return ask && ask("arenas.lookup", &found, &size, &block, sizeof block) == 0 ? found : asked;
}

void phi_bulk_note_block(const phi_thunk *thunk, const uintptr_t *arguments, void *block,
                         bool has_stayed)
{
    const phi_hook_spec *spec = thunk->spec;
    unsigned flags = (unsigned)arguments[spec->flags];
    if (!block)
        return;
    if (spec->traits & PHI_HAS_OFFSET) {
        size_t alignment = arguments[spec->alignment];
        for (size_t reach = offset_reach; reach < alignment;)
            atomic_compare_exchange_weak(&offset_reach, &reach, alignment);
    } else if (has_stayed) {
        if (uses_arenas && spec->family == PHI_JEMALLOC && phi_sample_keeps(block))
            note_arena(PHI_NOTE_ARENA_BLOCK, thunk, PHI_SAME_ARENA, block);
    } else if (flags >> PHI_MALLOCX_ARENA_SHIFT) {
        uses_arenas = true;
        if (phi_sample_keeps(block))
            note_arena(PHI_NOTE_ARENA_BLOCK, thunk, arena_of(thunk, block, flags), block);
    }
}

/* The N of "arena.N.reset" or "arena.N.destroy"; -1 for any other name. */
static long released_by_name(const char *name)
{
    if (strncmp(name, "arena.", 6) != 0)
        return -1;
    name += 6;
    long arena = (long)phi_read_decimal(&name);
    return strcmp(name, ".reset") == 0 || strcmp(name, ".destroy") == 0 ? arena : -1;
}

static long released_by_mib(const phi_thunk *thunk, const size_t *mib, size_t length)
{
    static const char *const names[] = {"arena.0.reset", "arena.0.destroy"};
    typedef int translator(const char *name, size_t *mib, size_t *length);
    translator *translate =
        length == 3 ? (translator *)phi_thunk_sibling(thunk, "mallctlnametomib") : NULL;
    for (size_t i = 0; translate && i < PHI_COUNT(names); i++) {
        size_t known[3], known_length = PHI_COUNT(known);
        if (translate(names[i], known, &known_length) == 0 && mib[0] == known[0] &&
            mib[2] == known[2])
            return (long)mib[1];
    }
    return -1;
}

uintptr_t phi_bulk_mallctl(const phi_thunk *thunk, const uintptr_t *arguments)
{
    uintptr_t result = PHI_CALL_WITH(thunk->real, arguments);
    if ((int)result || !uses_arenas)
        return result;
    long arena = thunk->spec->action == PHI_ACTION_CONTROL
                     ? released_by_name((const char *)arguments[1])
                     : released_by_mib(thunk, (const size_t *)arguments[1], arguments[2]);
    if (arena >= 0)
        note_arena(PHI_NOTE_ARENA_RESET, thunk, (uint64_t)arena, NULL);
    return result;
}
