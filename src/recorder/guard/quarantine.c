/* Freed blocks wait here, filled, before the real allocator gets them back. */
#include "recorder/guard/slabs.h"

enum {
    BATCH = 16,     /* places that a thread takes at once, so that threads rarely meet */
    LOOK_AHEAD = 8, /* blocks leave in order, so the next ones can be fetched early */
    TIMED_BYTES = 16 << 10,
    FREES_BEFORE_SLABS = 1 << 15, /* so that a quiet game's blocks keep their own neighbours */
};

/* Lies over the head of a block that a sweep was reading when its turn came. */
typedef struct deferred {
    struct deferred *next;
    uint64_t zone : 56, origin : 8;
} deferred;

static struct {
    _Atomic uintptr_t *small, *large; /* starts, or 0 */
    uint64_t length;
    deferred *_Atomic deferred;
    alignas(64) _Atomic uint64_t small_in;
    alignas(64) _Atomic uint64_t large_in, large_out, large_bytes;
} queues;

bool phi_quarantine_init(void)
{
    queues.length = phi_guard_queue_length(&PHI_GUARD);
    queues.small = phi_guard_map_table(2 * queues.length * sizeof *queues.small);
    queues.large = queues.small ? queues.small + queues.length : NULL;
    return queues.small != NULL;
}

static void defer(deferred *block)
{
    block->next = queues.deferred;
    while (!atomic_compare_exchange_weak(&queues.deferred, &block->next, block))
        ;
}

PHI_INLINE void release(uintptr_t base, unsigned origin)
{
    if (origin >= PHI_ORIGIN_SLAB)
        phi_slab_put(phi_guarded_slab(base + PHI_GUARD.width), origin - PHI_ORIGIN_SLAB);
    else
        phi_guard_real_free(base);
}

PHI_NOINLINE static void release_deferred(void)
{
    if (queues.deferred && phi_sweep.zone)
        return;
    for (deferred *block = atomic_exchange(&queues.deferred, NULL), *next; block; block = next) {
        next = block->next;
        if (block->zone == phi_sweep.zone)
            defer(block);
        else
            release((uintptr_t)block, block->origin);
    }
}

PHI_INLINE size_t cost_bytes(const phi_guarded *block)
{
    return phi_shadow_lead_bytes(block) + block->size + block->tail_bytes;
}

PHI_INLINE void give_back(const phi_guarded *block)
{
    uintptr_t base = block->start - phi_shadow_lead_bytes(block);
    if (PHI_LIKELY(phi_shadow_remove(block))) {
        release(base, phi_shadow_origin(block));
    } else if (!(block->word & PHI_SLOT_HANDS_OFF)) {
        *(deferred *)base = (deferred){NULL, phi_zone_of(block->start), phi_shadow_origin(block)};
        defer((deferred *)base);
    }
    if (PHI_UNLIKELY(atomic_load_explicit(&queues.deferred, memory_order_relaxed)))
        release_deferred();
}

PHI_INLINE bool is_untouched(const phi_guarded *block)
{
    size_t bytes = block->head_bytes + block->size + block->tail_bytes;
    return phi_bytes_are(block->start - block->head_bytes, bytes, PHI_FREED_BYTE);
}

/* Returns what the block cost. */
PHI_INLINE size_t evict(uintptr_t start)
{
    phi_guarded block;
    if (PHI_UNLIKELY(!phi_shadow_find(start, &block)))
        return 0;
    if (phi_shadow_origin(&block) >= PHI_ORIGIN_SLAB)
        __builtin_prefetch(phi_guarded_slab(start), 1);
    uint64_t since = PHI_UNLIKELY(block.size >= TIMED_BYTES) ? phi_ticks() : 0;
    if (PHI_UNLIKELY(block.word & PHI_SLOT_FLAGS || !is_untouched(&block)))
        phi_damage_examine(&block, SIZE_MAX, PHI_FOUND_BY_RELEASE);
    if (PHI_UNLIKELY(since))
        phi_guard_thread.own_ticks += phi_ticks() - since;
    if (PHI_LIKELY(!(block.word & PHI_SLOT_KEEP)))
        give_back(&block);
    return cost_bytes(&block);
}

PHI_INLINE void admit_small(uintptr_t start)
{
    uint64_t position = phi_guard_thread.queue_position, mask = queues.length - 1;
    if (PHI_UNLIKELY(position % BATCH == 0)) {
        position = atomic_fetch_add_explicit(&queues.small_in, BATCH, memory_order_relaxed);
        if (PHI_UNLIKELY(position == FREES_BEFORE_SLABS))
            phi_slabs_start_using();
        for (uint64_t ahead = 2 * (uint64_t)BATCH; ahead < 3 * (uint64_t)BATCH; ahead += 8)
            __builtin_prefetch(&queues.small[(position + ahead) & mask], 1);
    }
    phi_guard_thread.queue_position = position + 1;

    uintptr_t soon =
        atomic_load_explicit(&queues.small[(position + LOOK_AHEAD) & mask], memory_order_relaxed);
    if (PHI_LIKELY(soon)) {
        __builtin_prefetch(phi_region_slot(phi_shadow_region(soon), soon), 1);
        __builtin_prefetch((const char *)soon - 24, 1);
        __builtin_prefetch((const char *)soon + 40, 1);
        __builtin_prefetch((const char *)soon + 104, 1);
    }
    uintptr_t oldest = atomic_exchange(&queues.small[position & mask], start);
    if (PHI_LIKELY(oldest))
        evict(oldest);
}

static void replace_large(uint64_t position, uintptr_t start)
{
    uintptr_t oldest = atomic_exchange(&queues.large[position & (queues.length - 1)], start);
    if (oldest)
        queues.large_bytes -= evict(oldest);
}

PHI_NOINLINE static void admit_large(const phi_guarded *block)
{
    queues.large_bytes += cost_bytes(block);
    uint64_t position = queues.large_in++;
    replace_large(position, block->start);
    for (uint64_t out = queues.large_out;
         out < position && queues.large_bytes > PHI_GUARD.quarantine_bytes / 2;) {
        uint64_t oldest = PHI_MAX(out, position + 1 - PHI_MIN(position + 1, queues.length));
        if (atomic_compare_exchange_weak(&queues.large_out, &out, oldest + 1)) {
            replace_large(oldest, 0);
            out = oldest + 1;
        }
    }
}

/* Damage that stayed inside the guards has been reported, and the block can go on as any other.
 * Damage that went through them is left as it is, since it explains that of the neighbours. */
PHI_NOINLINE static bool takes_flagged(phi_guarded *block)
{
    if (block->word & PHI_SLOT_KEEP) {
        *block->slot = phi_slot_in_state(block->word | PHI_SLOT_HANDS_OFF, PHI_SLOT_FREED);
        return false;
    }
    if (block->word & PHI_SLOT_HANDS_OFF) {
        give_back(block);
        return false;
    }
    block->word &= ~(uint32_t)PHI_SLOT_FLAGS;
    return true;
}

void phi_quarantine_admit(phi_guarded *block)
{
    if (PHI_UNLIKELY(block->word & PHI_SLOT_FLAGS) && !takes_flagged(block))
        return;
    size_t cost = cost_bytes(block);
    if (PHI_UNLIKELY(cost > PHI_GUARD.quarantine_bytes / 2)) {
        give_back(block);
        return;
    }
    uint64_t since = PHI_UNLIKELY(block->size >= TIMED_BYTES) ? phi_ticks() : 0;
    memset((void *)(block->start - block->head_bytes), PHI_FREED_BYTE,
           block->head_bytes + block->size + block->tail_bytes);
    if (PHI_UNLIKELY(since))
        phi_guard_thread.own_ticks += phi_ticks() - since;
    atomic_store_explicit(block->slot, phi_slot_in_state(block->word, PHI_SLOT_FREED),
                          memory_order_release);
    if (PHI_LIKELY(cost <= PHI_GUARD_SMALL_BYTES))
        admit_small(block->start);
    else
        admit_large(block);
}
