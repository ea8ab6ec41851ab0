#include "malloc/sweep.h"

#include "malloc/heaps.h"
#include "malloc/system.h"

enum {
    BATCHES_PER_LOCK = 32,
    LOCK_ATTEMPTS = 1000,

    /* In a period. The owner of such a heap takes new memory whenever it finds the heap locked. */
    BUSY_REQUESTS = 1000,
    SURPLUS_MIN_BYTES = 128 << 10,
};

/* Its owner holds it for a moment at a time, unless it is stopped, or gone in a fork. */
static bool lock_soon(phi_local_heap *heap)
{
    for (int i = 0; i < LOCK_ATTEMPTS; i++, phi_cpu_relax())
        if (!atomic_load_explicit(&heap->locked, memory_order_relaxed) && phi_heap_try_lock(heap))
            return true;
    return false;
}

static bool is_busy(const phi_local_heap *heap) { return heap->requests >= BUSY_REQUESTS; }

/* Only as much as waits now, since others may go on posting. */
static void drain(phi_local_heap *heap)
{
    for (size_t left = phi_inbox_bytes(&heap->inbox); left && lock_soon(heap);) {
        size_t bytes = is_busy(heap) ? 0 : phi_heap_drain(heap, BATCHES_PER_LOCK).bytes;
        phi_heap_unlock(heap);
        left = bytes ? left - PHI_MIN(left, bytes) : 0;
    }
}

void phi_sweep_drain(void)
{
    for (unsigned i = 0, count = phi_heaps_count(); i < count; i++)
        if (phi_heaps_at(i))
            drain(phi_heaps_at(i));
}

static size_t if_worthwhile(size_t bytes) { return bytes < SURPLUS_MIN_BYTES ? 0 : bytes; }

phi_surplus phi_sweep_end_period(void)
{
    phi_surplus all = {0};
    for (unsigned i = 0, count = phi_heaps_count(); i < count; i++) {
        phi_local_heap *heap = phi_heaps_at(i);
        if (!heap || !lock_soon(heap))
            continue;
        all.free_bytes += heap->tlsf.free_bytes;
        all.bytes += if_worthwhile(heap->surplus_bytes);
        all.waiting_bytes += phi_inbox_bytes(&heap->inbox);
        bool is_little = heap->least_surplus_bytes < heap->units * PHI_UNIT_BYTES / 4;
        heap->unused_bytes =
            is_busy(heap) && is_little ? 0 : if_worthwhile(heap->least_surplus_bytes);
        all.unused_bytes += heap->unused_bytes;
        heap->requests = 0;
        heap->least_surplus_bytes = heap->surplus_bytes;
        phi_heap_unlock(heap);
    }
    return all;
}

/* The mark says that a free block has not changed since it was swept. */
static size_t sweep_region(const phi_local_heap *heap, const void *run)
{
    const phi_tlsf_region *region = run == heap ? (const void *)(heap + 1) : run;
    size_t swept = 0;
    for (phi_tlsf_block *block = (phi_tlsf_block *)(region + 1), *next; block != region->end;
         block = next) {
        next = (phi_tlsf_block *)((char *)block + phi_tlsf_block_bytes(block));
        if ((block->word & (PHI_TLSF_FREE | PHI_TLSF_MARKED)) != PHI_TLSF_FREE)
            continue;
        uintptr_t from = phi_page_up((uintptr_t)(block + 1));
        uintptr_t to = phi_page_down((uintptr_t)next - sizeof(phi_tlsf_footer));
        if (from < to && phi_system_discard((void *)from, to - from)) {
            block->word |= PHI_TLSF_MARKED;
            swept += to - from;
        }
    }
    return swept;
}

static void choose_heaps(bool only_unused, uint64_t *chosen)
{
    for (unsigned i = 0, count = phi_heaps_count(); i < count; i++) {
        phi_local_heap *heap = phi_heaps_at(i);
        if (!heap || !lock_soon(heap))
            continue;
        if (if_worthwhile(only_unused ? heap->unused_bytes : heap->surplus_bytes)) {
            chosen[i / 64] |= 1ull << i % 64;
            heap->surplus_bytes = heap->least_surplus_bytes = heap->unused_bytes = 0;
        }
        phi_heap_unlock(heap);
    }
}

size_t phi_sweep_heaps(bool only_unused)
{
    uint64_t chosen[PHI_HEAPS_MAX / 64] = {0};
    choose_heaps(only_unused, chosen);

    size_t swept = 0, end = phi_space_bytes() / PHI_UNIT_BYTES;
    for (size_t unit = phi_the_space.reserve_units; unit < end; unit++) {
        const phi_unit_run *entry = &phi_the_space.runs[unit];
        phi_local_heap *heap = entry->heap;
        if (!heap || !(chosen[heap->index / 64] >> heap->index % 64 & 1) || !lock_soon(heap))
            continue;
        if (entry->heap == heap && entry->first == unit) {
            swept += sweep_region(heap, phi_space_at(unit * PHI_UNIT_BYTES));
            unit += entry->count - 1;
        }
        phi_heap_unlock(heap);
    }
    phi_pool_count_returned(swept);
    return swept;
}
