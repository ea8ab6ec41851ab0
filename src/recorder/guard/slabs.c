#include "recorder/guard/slabs.h"

#include <errno.h>

enum { SLABS_MAX = 1 << 20 };

#define LOWER_HALF ((uint64_t)UINT32_MAX)

struct phi_slabs phi_slabs;

static struct {
    /* By size: the number of the slab that was offered last, with a count of changes above. */
    alignas(64) _Atomic uint64_t offered[PHI_SLAB_SIZES];
    _Atomic uint32_t slab_count, lane_count;
} shared;

bool phi_slabs_init(void)
{
    phi_slabs.items = phi_guard_map_table(SLABS_MAX * sizeof *phi_slabs.items);
    return phi_slabs.items != NULL;
}

static uint64_t with_top(uint64_t list, uint64_t number)
{
    return (list | LOWER_HALF) + 1 + number;
}

void phi_slab_offer(phi_guard_slab *slab)
{
    _Atomic uint64_t *list = &shared.offered[slab->stride / 16];
    uint64_t seen = *list;
    do
        atomic_store_explicit(&slab->next, (uint32_t)seen, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(list, &seen,
                                         with_top(seen, (uint64_t)(slab - phi_slabs.items))));
}

/* The number of an offered slab, or else of a new one; 0 if there are too many. */
static uint32_t choose(size_t stride)
{
    _Atomic uint64_t *list = &shared.offered[stride / 16];
    for (uint64_t seen = *list; (uint32_t)seen;)
        if (atomic_compare_exchange_weak(list, &seen,
                                         with_top(seen, phi_slabs.items[(uint32_t)seen].next)))
            return (uint32_t)seen;
    for (uint32_t count = shared.slab_count; count < SLABS_MAX - 1;) {
        if (atomic_compare_exchange_weak(&shared.slab_count, &count, count + 1)) {
            phi_slabs.items[count + 1].stride = (uint32_t)stride;
            return count + 1;
        }
    }
    return 0;
}

static bool give_memory(phi_guard_slab *slab)
{
    size_t bytes = (size_t)PHI_SLAB_PLACES * slab->stride;
    int saved_errno = errno; /* a single block may still fit */
    uintptr_t base = (uintptr_t)PHI_UNGUARDED(phi_guard_real.malloc(bytes));
    errno = saved_errno;
    if (!base)
        return false;
    if (base % 16 || !phi_shadow_prepare(base, 0) || !phi_shadow_prepare(base + bytes - 1, 0)) {
        phi_guard_real_free(base);
        return false;
    }
    slab->inverted_base = ~base;
    return true;
}

uint64_t phi_slabs_take_slow(size_t stride)
{
    if (!phi_guard_thread.lane)
        phi_guard_thread.lane = ++shared.lane_count;
    uint64_t number = choose(stride);
    if (!number)
        return 0;
    phi_guard_slab *slab = &phi_slabs.items[number];
    uint64_t returned = atomic_exchange(&slab->returned, 0) & LOWER_HALF;
    if (!returned && !give_memory(slab)) {
        phi_slab_offer(slab);
        return 0;
    }
    uint64_t places = number << 32 | (returned ?: LOWER_HALF);

    /* Another thread of this lane, or a signal handler, may have put some there meanwhile. */
    for (uint64_t old = atomic_exchange(phi_slabs_at_hand(stride), places & (places - 1));
         (uint32_t)old; old &= old - 1)
        phi_slab_put(&phi_slabs.items[old >> 32], (unsigned)__builtin_ctzll(old));
    return places;
}
