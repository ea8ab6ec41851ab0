/* In a sampled trace, a block that had one chance in N of being recorded stands for N like it.
 *
 * A *weighted* block has the size of all N, so sums of bytes need no care. It has N in place of its
 * alignment, so a block takes no more room than in any other trace. */
#ifndef PHI_TRACE_WEIGHTS_H
#define PHI_TRACE_WEIGHTS_H

#include "base/compiler.h"
#include "trace/contents.h"

enum { PHI_FIRST_WEIGHT_CODE = 64 }; /* of `align_log2` */

/* A block gets the same weight each time. It keeps its own size if the weight is 1. */
void phi_block_weigh(phi_block *block, const phi_recording *recording);

static inline bool phi_block_is_weighted(const phi_block *block)
{
    return PHI_UNLIKELY(block->align_log2 >= PHI_FIRST_WEIGHT_CODE);
}

/* 2 to 16, and then eight steps for each doubling. */
static inline uint64_t phi_weight_of_step(unsigned step)
{
    step += 2;
    return step < 16 ? step : (uint64_t)(8 + step % 8) << (step / 8 - 1);
}

/* How many blocks it stands for. */
static inline uint64_t phi_block_count(const phi_block *block)
{
    return phi_block_is_weighted(block)
               ? phi_weight_of_step(block->align_log2 - PHI_FIRST_WEIGHT_CODE)
               : 1;
}

/* What the game asked for. */
static inline uint64_t phi_block_own_size(const phi_block *block)
{
    return phi_block_is_weighted(block) ? block->size / phi_block_count(block) : block->size;
}

/* What it adds to the variance of any sum of bytes that it is in. */
static inline double phi_block_variance(const phi_block *block)
{
    return phi_block_is_weighted(block)
               ? (double)block->size * (double)(block->size - phi_block_own_size(block))
               : 0;
}

#endif
