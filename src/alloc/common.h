/* What each allocator implements, and the bookkeeping that they share. */
#ifndef PHI_ALLOC_COMMON_H
#define PHI_ALLOC_COMMON_H

#include <panoheap/allocator.h>
#include <panoheap/marks.h>

#include "base/compiler.h"

/* Stored in allocators that outlive a reload, so the numbers never change. */
enum phi_kind {
    PHI_KIND_NONE,
    PHI_KIND_STACK,
    PHI_KIND_FRAME,
    PHI_KIND_DOUBLE_FRAME,
    PHI_KIND_FRAME_BLOCKS,
    PHI_KIND_FRAME_LANE,
    PHI_KIND_POOL,
    PHI_KIND_BINS,
    PHI_KIND_HEAP,
    PHI_KIND_RELOC,
    PHI_KIND_LOCKED,
    PHI_KIND_STATS_ONLY, /* keeps stats for something else, and cannot allocate */
    PHI_KIND_COUNT
};

/* Any may be null. `alloc` is given a size above 0 and a valid alignment; no block is null. */
typedef struct {
    void *(*alloc)(ph_allocator *allocator, size_t size, size_t align);
    /* In place of the usual phi_allocator_try. */
    void *(*try_alloc)(ph_allocator *allocator, size_t size, size_t align);
    void (*free)(ph_allocator *allocator, void *block);
    /* Reports a fault and returns false, unless the block is live and has at least `bytes`. */
    bool (*check_block)(ph_allocator *allocator, const void *block, size_t bytes);
    bool (*resize)(ph_allocator *allocator, void *block, size_t old_size, size_t new_size);
    /* Fills in what the fast path does not count. */
    void (*complete_stats)(const ph_allocator *allocator, ph_stats *stats);
    bool (*check)(ph_allocator *allocator);
    void (*walk)(ph_allocator *allocator, ph_visitor *visit, void *user);
    /* In place of phi_end_window. */
    size_t (*end_window)(ph_allocator *allocator, uint64_t *allocations);
} phi_operations;

extern const phi_operations phi_stack_operations, phi_double_frame_operations,
    phi_frame_blocks_operations, phi_frame_lane_operations, phi_pool_operations,
    phi_bins_operations, phi_heap_operations, phi_reloc_operations, phi_locked_operations;

/* The first four members of any descriptor. */
#define PHI_COMMON_DESC(desc)                                                                      \
    (&(ph_allocator_desc){(desc)->name, (desc)->region, (desc)->context, (desc)->debug})

/* Fills the header, and returns 0 or -EINVAL. The allocator is unusable until phi_allocator_open.
 */
int phi_allocator_prepare(ph_allocator *allocator, const ph_allocator_desc *desc);

/* Introduces the allocator to the recorder and the sanitizers. `blocks` is where blocks will be. */
void phi_allocator_open(ph_allocator *allocator, enum phi_kind kind, ph_region blocks);

/* The same where all blocks have one size. The recorder counts requested bytes, so it is given the
 * `total_bytes` of them all, without padding: then a full allocator shows as full. */
void phi_allocator_open_for_items(ph_allocator *allocator, enum phi_kind kind, ph_region blocks,
                                  size_t total_bytes);

void phi_allocator_close(ph_allocator *allocator);

/* As the operation of this name, for any allocator. */
bool phi_allocator_check_block(ph_allocator *allocator, const void *block, size_t bytes);

/* As ph_alloc, for a caller that can do without: no room does not count as a failure. */
void *phi_allocator_try(ph_allocator *allocator, size_t size, size_t align);

/* Resizes a block in place, or returns false. */
bool phi_allocator_resize(ph_allocator *allocator, void *block, size_t old_size, size_t new_size);

/* Ends a budget's frame. Returns the most bytes in use during it, and gives its allocations. */
size_t phi_allocator_end_window(ph_allocator *allocator, uint64_t *allocations);
size_t phi_end_window(ph_allocator *allocator, uint64_t *allocations);

/* Cuts an array off the front of `rest`. Returns NULL if it does not fit. */
void *phi_carve(ph_region *rest, size_t count, size_t item_bytes, size_t align);

void phi_copy_name(char name[PH_NAME_BYTES], const char *from);
uint64_t phi_reloads(const ph_context *context);
uint64_t phi_frame_of(const ph_allocator *allocator);

/* Every report passes through here: to the recorder if it is a fault, and then to the handler. */
PHI_COLD void phi_deliver(const ph_context *context, const void *arena, const ph_mark_fault *found);

/* For a report that concerns no address. */
PHI_COLD PHI_PRINTF(4, 5) void phi_context_report(const ph_context *context, ph_report_kind kind,
                                                  const char *name, const char *format, ...);

/* Each reports a fault, and returns false. */
PHI_COLD bool phi_fault_at(const ph_allocator *allocator, ph_report_kind kind, const void *address,
                           const char *message);
PHI_COLD bool phi_fault_in_block(const ph_allocator *allocator, ph_report_kind kind,
                                 const void *block, const char *message);

/* The end of a `check_block`, for a live block that has `held_bytes`. */
bool phi_block_holds(const ph_allocator *allocator, const void *block, size_t held_bytes,
                     size_t bytes);

/* Reports that this allocator cannot allocate, and returns NULL. */
PHI_COLD void *phi_refuse(const ph_allocator *allocator);

/* Counts a request that did not fit, and returns NULL. */
PHI_COLD void *phi_out_of_room(ph_allocator *allocator, size_t size);

PHI_INLINE uintptr_t phi_align_up(uintptr_t value, size_t align)
{
    return (value + align - 1) & ~(uintptr_t)(align - 1);
}

PHI_INLINE unsigned phi_log2(size_t value) { return 63 - (unsigned)__builtin_clzl(value); }

PHI_INLINE bool phi_is_within(const void *address, const void *base, size_t bytes)
{
    return (uintptr_t)address - (uintptr_t)base < bytes;
}

/* A call before init or after fini is a fault, and gives false. */
PHI_INLINE bool phi_is_open(const ph_allocator *allocator)
{
    if (PHI_LIKELY(allocator->kind != PHI_KIND_NONE))
        return true;
    phi_refuse(allocator);
    return false;
}

/* Applies the defaults. A bad alignment is a fault, and gives false. */
PHI_INLINE bool phi_accept(const ph_allocator *allocator, size_t *size, size_t *align)
{
    *size += !*size;
    *align = *align ? *align : PH_DEFAULT_ALIGN;
    if (PHI_LIKELY(!(*align & (*align - 1))))
        return true;
    phi_fault_at(allocator, PH_FAULT_MISUSE, NULL, "the alignment is not a power of two");
    return false;
}

PHI_INLINE void phi_note_usage(ph_allocator *allocator, size_t used_bytes)
{
    if (PHI_LIKELY(used_bytes <= allocator->recent_peak_bytes))
        return;
    allocator->recent_peak_bytes = used_bytes;
    if (used_bytes > allocator->stats.peak_bytes) {
        allocator->stats.peak_bytes = used_bytes;
        allocator->stats.peak_frame = phi_frame_of(allocator);
    }
}

/* Whether it is 0 or a power of two up to the default. */
PHI_INLINE bool phi_is_usual_align(size_t align)
{
    return PHI_LIKELY(!align) || (align <= PH_DEFAULT_ALIGN && !(align & (align - 1)));
}

/* Returns `block`, so that a fast path can end in it and needs no stack frame. */
void *phi_note_new_peak(ph_allocator *allocator, void *block);

PHI_INLINE void *phi_count_unwatched_alloc(ph_allocator *allocator, void *block, size_t taken_bytes)
{
    allocator->stats.allocations++;
    allocator->stats.used_bytes += taken_bytes;
    return PHI_LIKELY(allocator->stats.used_bytes <= allocator->recent_peak_bytes)
               ? block
               : phi_note_new_peak(allocator, block);
}

PHI_INLINE void phi_count_unwatched_free(ph_allocator *allocator, size_t taken_bytes)
{
    allocator->stats.frees++;
    allocator->stats.used_bytes -= taken_bytes;
}

/* `size` was requested, and `taken_bytes` is what it cost. */
PHI_INLINE void phi_count_alloc(ph_allocator *allocator, void *block, size_t size,
                                size_t taken_bytes)
{
    phi_count_unwatched_alloc(allocator, block, taken_bytes);
    ph_mark_arena_alloc(allocator, block, size);
}

PHI_INLINE void phi_count_free(ph_allocator *allocator, void *block, size_t taken_bytes)
{
    phi_count_unwatched_free(allocator, taken_bytes);
    ph_mark_arena_free(allocator, block);
}

#endif
