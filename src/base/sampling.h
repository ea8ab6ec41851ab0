/* What the recorder and the reader must agree on for `record --sample`.
 *
 * Sample points fall on the bytes that a thread allocates as a Poisson process, on average
 * `sample_bytes` apart. A block is recorded if a point falls on it, or if it has at least
 * `sample_bytes` itself. */
#ifndef PHI_BASE_SAMPLING_H
#define PHI_BASE_SAMPLING_H

#include <stdint.h>

enum {
    /* Each block counts this much more than its size, so that empty ones have a chance too. It
     * is part of the trace format. */
    PHI_SAMPLE_PADDING_BYTES = 16,

    PHI_SAMPLE_BYTES_MAX = 64 << 20,
};

/* SplitMix64's output function: each bit of the result depends on all of `value`. */
static inline uint64_t phi_scramble(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9u;
    value = (value ^ value >> 27) * 0x94d049bb133111ebu;
    return value ^ value >> 31;
}

#endif
