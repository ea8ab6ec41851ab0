/* Adds statistics, checks and debug mode to tlsf.c, which trusts its caller. In debug mode that
 * file works in bytes that are poisoned, so it must not be built with ASan. */
#include <errno.h>
#include <string.h>

#include <panoheap/heap.h>

#include "alloc/common.h"
#include "alloc/debug.h"
#include "alloc/recent.h"
#include "base/sanitize.h"

enum { GUARD_BYTES = PHI_GUARD_HEAD + PHI_GUARD_TAIL };

typedef struct {
    phi_tlsf tlsf;
    phi_recent recent; /* has no room in debug mode */
} core;

static phi_tlsf *tlsf_of(const ph_heap *heap) { return &((core *)heap->core)->tlsf; }
static phi_recent *recent_of(const ph_heap *heap) { return &((core *)heap->core)->recent; }

static void enter_core(const ph_heap *heap)
{
    if (PHI_UNLIKELY(heap->allocator.debug))
        phi_valgrind_mute();
}

static void leave_core(const ph_heap *heap)
{
    if (PHI_UNLIKELY(heap->allocator.debug))
        phi_valgrind_unmute();
}

int ph_heap_init(ph_heap *heap, const ph_allocator_desc *desc)
{
    *heap = (ph_heap){0};
    if (phi_allocator_prepare(&heap->allocator, desc) || desc->region.bytes > PHI_TLSF_REGION_MAX)
        return -EINVAL;
    ph_region rest = desc->region;
    heap->core = phi_carve(&rest, 1, sizeof(core), _Alignof(core));
    heap->blocks = phi_carve(&rest, 0, 0, PHI_TLSF_ALIGN);
    if (!heap->core || !heap->blocks || rest.bytes < PHI_TLSF_REGION_OVERHEAD + PHI_TLSF_MIN_USABLE)
        return -ENOMEM;

    memset(tlsf_of(heap), 0, sizeof(phi_tlsf));
    phi_recent_init(recent_of(heap), heap->allocator.debug ? 0 : rest.bytes);
    phi_allocator_open(&heap->allocator, PHI_KIND_HEAP, rest);
    enter_core(heap);
    phi_tlsf_add(tlsf_of(heap), rest.base, rest.bytes);
    leave_core(heap);
    return 0;
}

void ph_heap_fini(ph_heap *heap)
{
    if (heap->allocator.debug)
        ph_allocator_check(&heap->allocator);
    phi_allocator_close(&heap->allocator);
}

PHI_INLINE bool is_unwatched(const ph_heap *heap)
{
    return heap->allocator.kind == PHI_KIND_HEAP && !heap->allocator.watched;
}

/* What a live block takes from the region. */
PHI_INLINE size_t taken_bytes(const ph_heap *heap, const char *block)
{
    if (PHI_LIKELY(!heap->allocator.debug))
        return phi_tlsf_block_bytes(phi_tlsf_block_of(block));
    enter_core(heap);
    size_t usable_bytes = phi_tlsf_usable_size(block - PHI_GUARD_HEAD);
    leave_core(heap);
    return usable_bytes + PHI_TLSF_BLOCK_OVERHEAD;
}

PHI_COLD static void *alloc_guarded(ph_heap *heap, size_t size, size_t align)
{
    if (size > PHI_TLSF_REGION_MAX)
        return NULL;
    enter_core(heap);
    char *memory = phi_tlsf_alloc_offset(tlsf_of(heap), size + GUARD_BYTES, align, PHI_GUARD_HEAD);
    leave_core(heap);
    if (!memory)
        return NULL;
    phi_guard_arm(&heap->allocator, memory + PHI_GUARD_HEAD, (phi_guard){.size = size});
    return memory + PHI_GUARD_HEAD;
}

PHI_INLINE void *take_recent(ph_heap *heap, size_t size, size_t align)
{
    return PHI_LIKELY(size <= PHI_RECENT_MAX_REQUEST && phi_is_usual_align(align))
               ? phi_recent_take(recent_of(heap), phi_tlsf_bytes_for(size))
               : NULL;
}

PHI_NOINLINE static void *alloc_slow(ph_heap *heap, size_t size, size_t align)
{
    ph_allocator *allocator = &heap->allocator;
    if (PHI_UNLIKELY(allocator->kind != PHI_KIND_HEAP))
        return phi_refuse(allocator);
    if (!phi_accept(allocator, &size, &align))
        return NULL;
    char *block =
        allocator->debug ? alloc_guarded(heap, size, align) : take_recent(heap, size, align);
    if (!block && !allocator->debug) {
        block = phi_tlsf_alloc(tlsf_of(heap), size, align);
        if (!block && phi_recent_flush(recent_of(heap), tlsf_of(heap)))
            block = phi_tlsf_alloc(tlsf_of(heap), size, align);
    }
    if (!block)
        return phi_out_of_room(allocator, size);
    phi_count_alloc(allocator, block, size, taken_bytes(heap, block));
    return block;
}

PHI_NOINLINE static void *alloc_by_fit(ph_heap *heap, size_t size)
{
    void *block = phi_tlsf_alloc(tlsf_of(heap), size, 0);
    if (PHI_UNLIKELY(!block))
        return alloc_slow(heap, size, 0);
    return phi_count_unwatched_alloc(&heap->allocator, block,
                                     phi_tlsf_block_bytes(phi_tlsf_block_of(block)));
}

void *ph_heap_alloc(ph_heap *heap, size_t size, size_t align)
{
    if (PHI_UNLIKELY(!is_unwatched(heap) || !phi_is_usual_align(align)))
        return alloc_slow(heap, size, align);
    void *block = take_recent(heap, size, 0);
    return PHI_LIKELY(block)
               ? phi_count_unwatched_alloc(&heap->allocator, block, phi_tlsf_bytes_for(size))
               : alloc_by_fit(heap, size);
}

PHI_COLD static bool refuse_block(const ph_heap *heap, const void *block)
{
    return phi_fault_at(&heap->allocator, PH_FAULT_BAD_FREE, block,
                        "not a live block of this heap, or a header beside it was overwritten");
}

PHI_COLD static bool is_live_guarded(const ph_heap *heap, const char *block)
{
    const ph_allocator *allocator = &heap->allocator;
    if (!phi_is_within(block, heap->blocks, allocator->stats.capacity_bytes))
        return refuse_block(heap, block);
    if (!phi_guard_live_size(allocator, block))
        return false;
    enter_core(heap);
    bool is_used = phi_tlsf_seems_used(heap->blocks, block - PHI_GUARD_HEAD);
    leave_core(heap);
    /* An overrun that reached the next header is reported as an overrun. */
    return is_used || (phi_guard_check(allocator, block) && refuse_block(heap, block));
}

/* Reports a fault if it is not. */
PHI_INLINE bool is_live(const ph_heap *heap, const void *block)
{
    if (PHI_UNLIKELY(heap->allocator.debug))
        return is_live_guarded(heap, block);
    return PHI_LIKELY(phi_tlsf_seems_used(heap->blocks, block)) || refuse_block(heap, block);
}

PHI_INLINE void give_back(ph_heap *heap, void *block)
{
    if (!phi_recent_keep(recent_of(heap), phi_tlsf_block_of(block)))
        phi_tlsf_free(tlsf_of(heap), block);
}

PHI_NOINLINE static void free_slow(ph_heap *heap, char *block)
{
    ph_allocator *allocator = &heap->allocator;
    if (!block || !phi_is_open(allocator) || !is_live(heap, block))
        return;
    size_t bytes = taken_bytes(heap, block);
    if (allocator->debug) {
        phi_guard_release(allocator, block, phi_guard_size(allocator, block, 0));
        enter_core(heap);
        phi_tlsf_free(tlsf_of(heap), block - PHI_GUARD_HEAD);
        leave_core(heap);
    } else {
        give_back(heap, block);
    }
    phi_count_free(allocator, block, bytes);
}

void ph_heap_free(ph_heap *heap, void *block)
{
    if (PHI_UNLIKELY(!is_unwatched(heap) ||
                     !phi_tlsf_region_uses((const phi_tlsf_region *)heap->blocks, block))) {
        free_slow(heap, block);
        return;
    }
    phi_count_unwatched_free(&heap->allocator, phi_tlsf_block_bytes(phi_tlsf_block_of(block)));
    give_back(heap, block);
}

size_t ph_heap_largest_free(const ph_heap *heap)
{
    if (heap->allocator.kind != PHI_KIND_HEAP)
        return 0;
    phi_recent_flush(recent_of(heap), tlsf_of(heap));
    enter_core(heap);
    size_t largest = phi_tlsf_largest(tlsf_of(heap));
    leave_core(heap);
    return heap->allocator.debug ? largest - PHI_MIN(largest, GUARD_BYTES) : largest;
}

static void *alloc(ph_allocator *allocator, size_t size, size_t align)
{
    return ph_heap_alloc((ph_heap *)allocator, size, align);
}

static void release(ph_allocator *allocator, void *block)
{
    ph_heap_free((ph_heap *)allocator, block);
}

static bool check_block(ph_allocator *allocator, const void *block, size_t bytes)
{
    return is_live((ph_heap *)allocator, block) &&
           phi_block_holds(allocator, block,
                           allocator->debug ? phi_guard_size(allocator, block, 0)
                                            : phi_tlsf_usable_size(block),
                           bytes);
}

/* In debug mode a resized block always moves, so that a pointer kept across it shows. */
static bool resize(ph_allocator *allocator, void *block, size_t old_size, size_t new_size)
{
    (void)old_size;
    ph_heap *heap = (ph_heap *)allocator;
    if (allocator->debug)
        return false;
    size_t held = phi_tlsf_usable_size(block);
    /* If it cannot move either, recent blocks may be all that is in its way. */
    phi_tlsf *tlsf = tlsf_of(heap);
    if (!phi_tlsf_resize(tlsf, block, new_size) &&
        !(phi_tlsf_largest(tlsf) < new_size && phi_recent_flush(recent_of(heap), tlsf) &&
          phi_tlsf_resize(tlsf, block, new_size)))
        return false;
    phi_count_free(allocator, block, held);
    phi_count_alloc(allocator, block, new_size, phi_tlsf_usable_size(block));
    return true;
}

static char *next_block(const ph_heap *heap, phi_tlsf_cursor *cursor)
{
    bool more;
    enter_core(heap);
    do
        more = phi_tlsf_walk(tlsf_of(heap), cursor);
    while (more && (!cursor->used || cursor->marked));
    leave_core(heap);
    return more ? (char *)cursor->memory + (heap->allocator.debug ? PHI_GUARD_HEAD : 0) : NULL;
}

static bool check(ph_allocator *allocator)
{
    const ph_heap *heap = (ph_heap *)allocator;
    const void *where;
    enter_core(heap);
    const char *fault = phi_tlsf_check(tlsf_of(heap), &where);
    leave_core(heap);
    if (fault)
        return phi_fault_at(allocator, PH_FAULT_CORRUPT, where, fault);

    size_t used_bytes = 0, recent_bytes;
    if ((where = phi_recent_check(recent_of(heap), tlsf_of(heap), &recent_bytes)))
        return phi_fault_at(allocator, PH_FAULT_CORRUPT, where,
                            "a free block's links are overwritten");

    phi_tlsf_cursor cursor = {0};
    for (const char *block; (block = next_block(heap, &cursor));) {
        if (allocator->debug && !phi_guard_check(allocator, block))
            return false;
        used_bytes += cursor.usable_bytes + PHI_TLSF_BLOCK_OVERHEAD;
    }
    size_t all_bytes = (allocator->stats.capacity_bytes & -(size_t)PHI_TLSF_ALIGN) -
                       PHI_TLSF_REGION_OVERHEAD + PHI_TLSF_BLOCK_OVERHEAD;
    return (used_bytes == allocator->stats.used_bytes &&
            used_bytes + recent_bytes + tlsf_of(heap)->free_bytes == all_bytes) ||
           phi_fault_at(allocator, PH_FAULT_CORRUPT, NULL, "its blocks disagree with its count");
}

static void walk(ph_allocator *allocator, ph_visitor *visit, void *user)
{
    phi_tlsf_cursor cursor = {0};
    for (char *block; (block = next_block((ph_heap *)allocator, &cursor));)
        visit(block, phi_guard_size(allocator, block, cursor.usable_bytes), user);
}

const phi_operations phi_heap_operations = {
    .alloc = alloc,
    .free = release,
    .check_block = check_block,
    .resize = resize,
    .check = check,
    .walk = walk,
};
