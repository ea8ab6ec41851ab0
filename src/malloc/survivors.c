#include "malloc/survivors.h"

enum { CELLS_MAX = PHI_SLAB_BYTES / PHI_CLASS_STEP, CACHE_LINE_BYTES = 64 };

static size_t bit_of(const char *block) { return phi_space_offset(block) / PHI_CLASS_STEP; }

static bool survives(const char *block)
{
    return phi_bits_count(phi_the_space.survivors, bit_of(block), bit_of(block) + 1);
}

/* Opens a hole in the used block `run`, from `hole` to `next` or, if that is NULL, to its end.
 * Returns `run` if all that is left of it is the hole. */
static void *open_hole(phi_tlsf *tlsf, char *run, const char *hole, const char *next)
{
    if (next)
        phi_tlsf_split(run, (size_t)(next - run));
    if (hole == run)
        return run;
    phi_tlsf_resize(tlsf, run, (size_t)(hole - run));
    return NULL;
}

void phi_survivors_dissolve(phi_tlsf *tlsf, phi_slab *slab, size_t class)
{
    char *start = phi_slab_start(slab);
    size_t size = class * PHI_CLASS_STEP;

    /* The list is in no order, and probably in no cache. */
    for (size_t at = 0; at < PHI_SLAB_BYTES; at += PHI_MAX(size, (size_t)CACHE_LINE_BYTES))
        __builtin_prefetch(start + at);
    uint64_t is_free[CELLS_MAX / 64] = {0};
    const char *block = slab->free;
    for (unsigned left = slab->free_count; left && block; left--, block = *(void *const *)block) {
        size_t cell = (uintptr_t)block % PHI_SLAB_BYTES / PHI_CLASS_STEP;
        is_free[cell / 64] |= 1ull << cell % 64;
    }

    char *run = start, *hole = start;
    for (size_t cell = 0; cell < slab->carved * class; cell += class) {
        if (is_free[cell / 64] >> cell % 64 & 1)
            continue;
        char *survivor = start + cell * PHI_CLASS_STEP;
        phi_bits_set(phi_the_space.survivors, bit_of(survivor), bit_of(survivor) + 1);
        if (survivor != hole) {
            if (open_hole(tlsf, run, hole, survivor))
                phi_tlsf_free(tlsf, run);
            run = survivor;
        }
        hole = survivor + size;
    }
    open_hole(tlsf, run, hole, NULL);
    slab->survivor_class = class;
    phi_slab_set_class(slab, PHI_DISSOLVED);
}

void *phi_survivors_release(phi_tlsf *tlsf, char *block, size_t class)
{
    phi_slab *slab = phi_slab_of(block);
    char *start = phi_slab_start(slab), *end = start + PHI_SLAB_BYTES, *run = block;
    size_t size = class * PHI_CLASS_STEP;
    while (run > start && survives(run - size))
        run -= size;
    char *next = block + size < end && survives(block + size) ? block + size : NULL;

    phi_bits_clear(phi_the_space.survivors, bit_of(block), bit_of(block) + 1);
    if (phi_bits_next(phi_the_space.survivors, bit_of(start), bit_of(end), true) == bit_of(end))
        phi_slab_set_class(slab, 0);
    return open_hole(tlsf, run, block, next);
}
