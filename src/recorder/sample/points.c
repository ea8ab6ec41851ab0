#include "recorder/sample/points.h"

__thread struct phi_sample_points phi_sample_points = {.image = UINT32_MAX};

enum { FRACTION_BITS = 32 };

/* In fixed point, since floating point would set the game's exception flags, or trap. Squaring a
 * number doubles its logarithm, which brings the next bit before the point. */
static uint64_t minus_log2_of_fraction(uint64_t fraction)
{
    int zeros = __builtin_clzll(fraction | 1);
    uint64_t mantissa = (fraction | 1) << zeros, bits = 0;
    for (int i = 0; i < FRACTION_BITS; i++) {
        uint64_t square = (uint64_t)((__uint128_t)mantissa * mantissa >> 64), bit = square >> 63;
        mantissa = square << (1 - bit);
        bits = 2 * bits + bit;
    }
    return ((uint64_t)(zeros + 1) << FRACTION_BITS) - bits;
}

/* Exponentially distributed. Rounding down changes nothing, since sizes are whole numbers. */
static uint64_t draw_distance(void)
{
    const uint64_t ln2 = 0xb17217f8; /* with FRACTION_BITS */
    uint64_t uniform = phi_scramble(phi_sample_points.random += 0x9e3779b97f4a7c15u);
    __uint128_t scaled = (__uint128_t)minus_log2_of_fraction(uniform) * ln2;
    return (uint64_t)(scaled * phi_recorder.settings.sample_bytes >> 2 * FRACTION_BITS);
}

static void set_distance(uint64_t bytes)
{
    phi_sample_points.near_bytes = phi_sample_points.forbidding_scopes
                                       ? 0
                                       : PHI_MIN(bytes, phi_recorder.settings.sample_bytes);
    phi_sample_points.far_bytes = bytes - phi_sample_points.near_bytes;
}

void phi_sample_seed(void)
{
    static _Atomic uint32_t threads;
    uint32_t image = phi_this_process.image;
    uint64_t stream = (uint64_t)image << 32 | atomic_fetch_add(&threads, 1);
    phi_sample_points.random =
        phi_scramble(phi_scramble(phi_recorder.settings.sample_seed) ^ phi_scramble(~stream));
    set_distance(draw_distance());
    phi_sample_points.image = image;
}

void phi_sample_forbid(bool begins)
{
    if (begins || phi_sample_points.forbidding_scopes)
        phi_sample_points.forbidding_scopes += begins ? 1 : -1u;
    set_distance(phi_sample_points.near_bytes + phi_sample_points.far_bytes);
}

bool phi_sample_takes(size_t size)
{
    if (size >= phi_recorder.settings.sample_bytes)
        return true;
    uint64_t bytes = size + PHI_SAMPLE_PADDING_BYTES;
    uint64_t distance = phi_sample_points.near_bytes + phi_sample_points.far_bytes;
    set_distance(bytes > distance ? draw_distance() : distance - bytes);
    return bytes > distance;
}
