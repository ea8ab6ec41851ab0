#include "trace/weights.h"

#include "base/sampling.h"

#include <math.h>

/* The highest step whose weight is at most this, which is at least 2. */
static unsigned step_below(uint64_t weight)
{
    unsigned shift = weight < 16 ? 0 : 60 - (unsigned)__builtin_clzll(weight);
    return 8 * shift + (unsigned)(weight >> shift) - 2;
}

/* The weight is rounded up or down at random, so that it is right on average. */
void phi_block_weigh(phi_block *block, const phi_recording *recording)
{
    if (block->size >= recording->sample_bytes)
        return;
    double exact = -1 / expm1(-(double)(block->size + PHI_SAMPLE_PADDING_BYTES) /
                              (double)recording->sample_bytes);
    bool may_be_one = exact < 2;
    unsigned above = may_be_one ? 0 : step_below((uint64_t)exact) + 1;
    double low = may_be_one ? 1 : (double)phi_weight_of_step(above - 1);
    double high = (double)phi_weight_of_step(above);
    uint64_t random = phi_scramble(phi_scramble(recording->sample_seed + 1) + block->id);
    bool rounds_up = (double)(random >> 11) * 0x1p-53 * (high - low) < exact - low;
    if (!rounds_up && may_be_one)
        return;
    block->align_log2 = (uint8_t)(PHI_FIRST_WEIGHT_CODE + above - !rounds_up);
    block->size *= phi_block_count(block);
}
