/* Decides which blocks are sampled; base/sampling.h has the rule. Each thread counts down to its
 * next sample point, with random numbers of its own. */
#ifndef PHI_RECORDER_SAMPLE_POINTS_H
#define PHI_RECORDER_SAMPLE_POINTS_H

#include "base/sampling.h"
#include "recorder/process/state.h"

extern __thread struct phi_sample_points {
    /* The distance to the next point is the sum of these two. The first is at most `sample_bytes`,
     * so one comparison also finds the blocks that are always sampled. */
    uint64_t near_bytes, far_bytes;
    uint64_t random;
    uint32_t forbidding_scopes; /* while there are any, no block passes unseen */
    uint32_t image;             /* for which the rest was drawn */
} phi_sample_points __attribute__((tls_model("initial-exec")));

/* False in a new thread and in a forked child, until phi_sample_seed. */
PHI_INLINE bool phi_sample_is_seeded(void)
{
    return phi_sample_points.image ==
           atomic_load_explicit(&phi_this_process.image, memory_order_relaxed);
}

/* Call it once the image has started. */
void phi_sample_seed(void);

/* A no-allocation scope begins or ends on this thread. */
void phi_sample_forbid(bool begins);

/* Counts a block and returns true, if it is surely not sampled. Otherwise ask phi_sample_takes. */
PHI_INLINE bool phi_sample_passes(size_t size)
{
    uint64_t left;
    if (PHI_UNLIKELY(__builtin_sub_overflow(phi_sample_points.near_bytes, size, &left)) ||
        PHI_UNLIKELY(__builtin_sub_overflow(left, PHI_SAMPLE_PADDING_BYTES, &left)))
        return false;
    phi_sample_points.near_bytes = left;
    return true;
}

/* Counts a block, and returns whether it is sampled. */
bool phi_sample_takes(size_t size);

#endif
