#include "malloc/heap.h"

#include "malloc/background.h"
#include "malloc/pool.h"
#include "malloc/survivors.h"
#include "malloc/system.h"

enum {
    /* Slabs can lie end to end, because each leaves room for the next block's header. */
    SLAB_USABLE = PHI_SLAB_BYTES - PHI_TLSF_BLOCK_OVERHEAD,
    SLABS_PER_REFILL = 8,
    WORK_WHEN_FULL = 512, /* in blocks taken back from the inbox */
    WORK_PER_BATCH = 4,
    DRAINS_WHEN_BEHIND = 4,
    MISSES_WHEN_BEHIND = 8,
    BEHIND_MIN_BYTES = 1 << 20,
    NEAR_CLASSES = 3,
    SURPLUS_STEP_BYTES = 1 << 20, /* the background thread hears of each */

    /* Blocks in holes are slower, so holes are left alone up to this, and a sixteenth of the heap.
     */
    HOLES_MIN_BYTES = 1 << 20,
};

static void mark_units(void *run, size_t units, phi_local_heap *heap)
{
    for (phi_unit_run *entry = phi_run_of(run), *end = entry + units; entry < end; entry++) {
        entry->first = heap ? (uint32_t)phi_unit_of(run) : 0;
        entry->count = heap ? (uint32_t)units : 0;
        atomic_store_explicit(&entry->heap, heap, memory_order_release);
    }
}

phi_local_heap *phi_heap_create(void *unit, uint16_t index)
{
    phi_local_heap *heap = unit;
    phi_pool_zero(heap, sizeof *heap);
    atomic_init(&heap->locked, true);
    heap->index = index;
    heap->units = 1;
    mark_units(unit, 1, heap);
    phi_tlsf_add(&heap->tlsf, heap + 1, PHI_UNIT_BYTES - sizeof *heap);
    return heap;
}

size_t phi_heap_units_for(const phi_block_request *request)
{
    size_t bytes = request->class ? 2ul * PHI_SLAB_BYTES : request->size + request->align;
    return phi_units_for(bytes + bytes / 16 + 2ul * PHI_TLSF_REGION_OVERHEAD);
}

static void add_surplus(phi_local_heap *heap, size_t bytes)
{
    size_t before = heap->surplus_bytes;
    heap->surplus_bytes = PHI_MIN(before + bytes, heap->units * PHI_UNIT_BYTES);
    if (PHI_UNLIKELY(heap->surplus_bytes / SURPLUS_STEP_BYTES != before / SURPLUS_STEP_BYTES))
        phi_background_notify(phi_pool_held_bytes());
}

static void use_surplus(phi_local_heap *heap, size_t bytes)
{
    heap->surplus_bytes -= PHI_MIN(bytes, heap->surplus_bytes);
    heap->least_surplus_bytes = PHI_MIN(heap->least_surplus_bytes, heap->surplus_bytes);
}

void phi_heap_add_region(phi_local_heap *heap, void *run, size_t units)
{
    heap->units += units;
    heap->surplus_bytes += phi_pool_dirty_bytes(run, units);
    mark_units(run, units, heap);
    phi_tlsf_add(&heap->tlsf, run, units * PHI_UNIT_BYTES);
}

void phi_heap_drop_spare(phi_local_heap *heap)
{
    void *run = heap->spare;
    heap->spare = NULL;
    if (!run || !phi_tlsf_is_empty(run))
        return;
    size_t units = phi_run_of(run)->count;
    phi_tlsf_remove(&heap->tlsf, run);
    mark_units(run, units, NULL);
    heap->units -= units;

    /* Not less the region's size, since some of that may never have been counted. */
    use_surplus(heap, heap->surplus_bytes - PHI_MIN(heap->surplus_bytes, heap->tlsf.free_bytes));
    phi_pool_give(run, units);
}

static void free_medium(phi_local_heap *heap, void *block)
{
    const phi_unit_run *entry = phi_run_of(block);
    add_surplus(heap, phi_tlsf_block_bytes(phi_tlsf_block_of(block)));
    size_t merged = phi_tlsf_free(&heap->tlsf, block);
    if (merged + PHI_TLSF_REGION_OVERHEAD != (size_t)entry->count * PHI_UNIT_BYTES)
        return;
    void *run = phi_space_at((size_t)entry->first * PHI_UNIT_BYTES);
    if (heap->spare != run)
        phi_heap_drop_spare(heap);
    heap->spare = run;
}

/* Slabs fill free room from its end, and other blocks from its start. Mixed, they would leave a gap
 * before most slabs, and a page that is resident only for the slab's header. */
static void *fit(phi_local_heap *heap, size_t size, size_t align)
{
    void *block = align == PHI_SLAB_BYTES ? phi_tlsf_alloc_at_end(&heap->tlsf, size, align)
                                          : phi_tlsf_alloc(&heap->tlsf, size, align);
    if (block)
        use_surplus(heap, phi_tlsf_block_bytes(phi_tlsf_block_of(block)));
    return block;
}

bool phi_heap_resize(phi_local_heap *heap, void *block, size_t size)
{
    size_t before = phi_tlsf_usable_size(block);
    if (!phi_tlsf_resize(&heap->tlsf, block, size))
        return false;
    size_t after = phi_tlsf_usable_size(block);
    if (after < before)
        add_surplus(heap, before - after);
    else
        use_surplus(heap, after - before);
    return true;
}

/* The count of free blocks from which a slab is sparse. */
static unsigned sparse_count(const phi_slab *slab) { return slab->carved - slab->carved / 4u; }

static void list_slab(phi_local_heap *heap, phi_slab *slab, size_t class, bool is_sparse)
{
    phi_slab **list = is_sparse ? &heap->classes[class].sparse : &heap->classes[class].dense;
    slab->is_sparse = is_sparse;
    slab->previous = NULL;
    slab->next = *list;
    if (slab->next)
        slab->next->previous = slab;
    *list = slab;
    heap->sparse_slabs += is_sparse;
    heap->sparse_classes |= (uint64_t)is_sparse << (class - 1);
}

static void unlist_slab(phi_local_heap *heap, phi_slab *slab, size_t class)
{
    phi_slab **list = slab->is_sparse ? &heap->classes[class].sparse : &heap->classes[class].dense;
    if (slab->next)
        slab->next->previous = slab->previous;
    *(slab->previous ? &slab->previous->next : list) = slab->next;
    heap->sparse_slabs -= slab->is_sparse;
    heap->sparse_classes &= ~((uint64_t)!heap->classes[class].sparse << (class - 1));
}

static void retire_slab(phi_local_heap *heap, phi_slab *slab, size_t class)
{
    char *uncarved = heap->classes[class].uncarved;
    if (uncarved && phi_slab_of(uncarved) == slab)
        heap->classes[class].uncarved = NULL;
    unlist_slab(heap, slab, class);
}

/* For a slab that is at least sparse. */
PHI_NOINLINE static void thin_out(phi_local_heap *heap, phi_slab *slab, size_t class)
{
    if (slab->free_count < slab->carved) {
        unlist_slab(heap, slab, class);
        list_slab(heap, slab, class, true);
        slab->next_step = slab->carved;
        return;
    }
    retire_slab(heap, slab, class);
    phi_slab_set_class(slab, 0);
    free_medium(heap, phi_slab_start(slab));
}

PHI_NOINLINE static void free_outside_slab(phi_local_heap *heap, void *block)
{
    size_t class = phi_survivor_class(block);
    if (class)
        add_surplus(heap, PHI_MIN_PAGE_BYTES); /* which it alone may have kept resident */
    if (!class || (block = phi_survivors_release(&heap->tlsf, block, class)))
        free_medium(heap, block);
}

/* Joins `count` blocks of one slab, linked from `first` to `last`, to its free list. */
PHI_INLINE void free_in_slab(phi_local_heap *heap, phi_link *first, phi_link *last, unsigned count,
                             size_t class)
{
    phi_slab *slab = phi_slab_of(first);
    if (PHI_UNLIKELY(slab->free == first || slab->free == last))
        phi_system_abort("double free", slab->free);
    last->next = slab->free;
    slab->free = first;
    if (!slab->free_count) {
        slab->last = (uintptr_t)last % PHI_SLAB_BYTES;
        slab->next_step =
            (uint16_t)(class < PHI_FIRST_DISSOLVING_CLASS ? slab->carved : sparse_count(slab));
        list_slab(heap, slab, class, false);
    }
    slab->free_count += count;
    if (slab->free_count >= slab->next_step)
        thin_out(heap, slab, class);
}

unsigned phi_heap_free_front(phi_local_heap *heap, phi_link **list, size_t class, unsigned most)
{
    PHI_ASSERT(heap->locked && class < PHI_CLASSES);
    phi_link *first = *list;
    unsigned left = most;
    while (left && first && phi_heap_of(first) == heap) {
        phi_link *last = first, *next = first->next;
        unsigned count = 1;
        if (PHI_LIKELY(phi_is_small_class(class) && phi_class_of(first) == class)) {
            for (; count < left && ((uintptr_t)next ^ (uintptr_t)first) < PHI_SLAB_BYTES; count++) {
                last = next;
                next = next->next;
            }
            free_in_slab(heap, first, last, count, class);
        } else {
            free_outside_slab(heap, first);
        }
        first = next;
        left -= count;
    }
    *list = first;
    return most - left;
}

void phi_heap_free(phi_local_heap *heap, phi_link *batch, size_t class)
{
    phi_heap_free_front(heap, &batch, class, PHI_BATCH_MAX);
    PHI_ASSERT(!batch);
}

phi_drained phi_heap_drain(phi_local_heap *heap, size_t batches)
{
    phi_drained all = {0};
    size_t class;
    for (phi_link *batch; batches-- && (batch = phi_inbox_take_any(&heap->inbox, &class));) {
        all.blocks += batch->count;
        all.bytes += phi_batch_bytes(batch, class);
        phi_heap_free(heap, batch, class);
    }
    return all;
}

/* What waits in the inbox is best reused as it is, so it is merged only when room runs out. */
PHI_NOINLINE static void *alloc_after_draining(phi_local_heap *heap, size_t size, size_t align)
{
    for (size_t work = 0, blocks; work < WORK_WHEN_FULL; work += blocks + WORK_PER_BATCH) {
        if (!(blocks = phi_heap_drain(heap, 1).blocks))
            return NULL;
        void *block = fit(heap, size, align);
        if (block)
            return block;
    }
    heap->is_behind = true;
    return NULL;
}

static void *alloc_medium(phi_local_heap *heap, size_t size, size_t align)
{
    void *block = fit(heap, size, align);
    return block ? block : alloc_after_draining(heap, size, align);
}

/* Joins whole free lists, without reading a block. Sparse slabs come last, as they may yet empty.
 */
static phi_link *take_partial(phi_local_heap *heap, size_t class)
{
    phi_link *list = NULL;
    unsigned count = 0;
    for (int i = 0; i < SLABS_PER_REFILL && count < phi_batch_of(class); i++) {
        phi_slab *slab = heap->classes[class].dense;
        if (!slab && !(slab = heap->classes[class].sparse))
            break;
        unlist_slab(heap, slab, class);
        if (list)
            ((phi_link *)(phi_slab_start(slab) + slab->last))->next = list;
        list = slab->free;
        count += slab->free_count;
        slab->free = NULL;
        slab->free_count = 0;
    }
    return list;
}

static phi_link *carve(phi_local_heap *heap, size_t class)
{
    char *first = heap->classes[class].uncarved;
    if (!first) {
        first = alloc_medium(heap, SLAB_USABLE, PHI_SLAB_BYTES);
        if (!first)
            return take_partial(heap, class); /* the inbox may have had some */
        *phi_slab_of(first) = (phi_slab){0};
        phi_slab_set_class(phi_slab_of(first), class);
    }
    size_t size = class * PHI_CLASS_STEP;
    char *at = first, *last = first - (uintptr_t)first % PHI_SLAB_BYTES + SLAB_USABLE - size;
    unsigned count = 1;
    for (unsigned batch = phi_batch_of(class); count < batch && at + size <= last; count++) {
        ((phi_link *)at)->next = (phi_link *)(at + size);
        at += size;
    }
    ((phi_link *)at)->next = NULL;
    phi_slab_of(first)->carved += count;
    heap->classes[class].uncarved = at + size <= last ? at + size : NULL;
    return (phi_link *)first;
}

static bool dissolve_a_slab(phi_local_heap *heap)
{
    if (!heap->sparse_classes)
        return false;
    size_t class = 1 + (size_t)__builtin_ctzll(heap->sparse_classes);
    phi_slab *slab = heap->classes[class].sparse;
    retire_slab(heap, slab, class);
    phi_survivors_dissolve(&heap->tlsf, slab, class);
    return true;
}

/* For a heap that would otherwise have to grow. */
PHI_NOINLINE static phi_link *take_from_holes(phi_local_heap *heap, size_t class)
{
    size_t holes_bytes = heap->tlsf.free_bytes + heap->sparse_slabs * PHI_SLAB_BYTES;
    if (holes_bytes < HOLES_MIN_BYTES + heap->units * PHI_UNIT_BYTES / 16)
        return NULL;
    size_t size = phi_class_bytes(class);
    phi_link *list = fit(heap, size, 0);
    if (!list && !(dissolve_a_slab(heap) && (list = fit(heap, size, 0))))
        return NULL;
    phi_link *last = list;
    for (unsigned left = phi_is_small_class(class) ? phi_batch_of(class) : 1;
         --left && (last->next = fit(heap, size, 0));)
        last = last->next;
    last->next = NULL;
    return list;
}

static bool is_unbinned_medium(const phi_block_request *request)
{
    return request->size > PHI_BINNED_MAX && request->size <= PHI_MEDIUM_MAX && !request->align;
}

/* Blocks that other threads have freed are reused without merging, above the bins even if they are
 * somewhat too large. */
static phi_link *take_posted(phi_local_heap *heap, const phi_block_request *request)
{
    size_t class = request->class, end = class + 1;
    if (!class && is_unbinned_medium(request)) {
        class = phi_class_for(request->size);
        end = PHI_MIN(class + NEAR_CLASSES, (size_t)PHI_CLASSES);
    }
    for (; class && class < end; class ++)
        if (phi_inbox_has(&heap->inbox, class))
            return phi_inbox_take(&heap->inbox, class);
    return NULL;
}

/* Only a heap that gets blocks back from other threads rounds these up to their class. */
static void *alloc_unbinned(phi_local_heap *heap, const phi_block_request *request)
{
    if (!is_unbinned_medium(request) || !phi_inbox_bytes(&heap->inbox))
        return alloc_medium(heap, request->size, request->align);
    void *block = alloc_medium(heap, phi_class_bytes(phi_class_for(request->size)), 0);
    return block ? block : fit(heap, request->size, 0);
}

PHI_NOINLINE static void catch_up(phi_local_heap *heap)
{
    phi_heap_drain(heap, DRAINS_WHEN_BEHIND);
    heap->is_behind &= phi_inbox_bytes(&heap->inbox) > BEHIND_MIN_BYTES;
}

void *phi_heap_serve(phi_local_heap *heap, const phi_block_request *request)
{
    PHI_ASSERT(heap->locked);
    heap->requests++;
    phi_link *list = take_posted(heap, request);

    /* Misses in a row mean that what comes back is no longer what is wanted. */
    heap->misses = list ? 0 : heap->misses + (heap->misses < MISSES_WHEN_BEHIND);
    if (heap->is_behind || (heap->misses == MISSES_WHEN_BEHIND && phi_inbox_bytes(&heap->inbox)))
        catch_up(heap);
    if (list)
        return list;

    size_t class = request->class;
    if (!class)
        return alloc_unbinned(heap, request);
    if (phi_is_small_class(class)) {
        if (!(list = take_partial(heap, class)))
            list = carve(heap, class);
    } else if ((list = alloc_medium(heap, phi_class_bytes(class), 0))) {
        list->next = NULL;
    }
    return PHI_LIKELY(list) ? list : take_from_holes(heap, class);
}
