#include "malloc/release.h"

#include "malloc/sweep.h"

enum {
    SURPLUS_MIN_BYTES = 2 << 20,

    /* Free memory that is little beside what is in use is mostly gaps that will be filled again. */
    PERIODS_FOR_LITTLE = 10,
};

static bool is_due(size_t unused, size_t used, bool is_hurried)
{
    static unsigned periods;
    periods = unused < SURPLUS_MIN_BYTES ? 0 : periods + !is_hurried;
    if (unused < SURPLUS_MIN_BYTES ||
        (unused <= used / (is_hurried ? 16 : 2) && periods < PERIODS_FOR_LITTLE))
        return false;
    periods = 0;
    return true;
}

bool phi_release_surplus(enum phi_waking why)
{
    /* At other times the game is busy with memory, and would have to grow past a locked heap. */
    if (why == PHI_WAKING_TIMED)
        phi_sweep_drain();

    bool is_hurried = why == PHI_WAKING_HURRIED;
    phi_surplus of_heaps = phi_sweep_end_period(), of_pool = phi_pool_surplus();
    size_t surplus = of_heaps.bytes + of_pool.bytes;
    size_t unused = is_hurried ? surplus : of_heaps.unused_bytes + of_pool.unused_bytes;
    size_t used = phi_pool_counts().used_bytes;
    used -= PHI_MIN(used, of_heaps.free_bytes);
    if (why != PHI_WAKING_FIRST && is_due(unused, used, is_hurried)) {
        phi_pool_trim(SIZE_MAX, !is_hurried);
        phi_sweep_heaps(!is_hurried);
        surplus -= unused;
    }
    phi_pool_begin_period();
    return why == PHI_WAKING_FIRST || surplus + of_heaps.waiting_bytes >= SURPLUS_MIN_BYTES;
}
