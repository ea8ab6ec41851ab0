/* Writing memory without bringing it into the caches. */
#ifndef PHI_ARCH_STREAM_H
#define PHI_ARCH_STREAM_H

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { PHI_STREAM_ALIGN = 64 };

/* Copies whole aligned lines. A machine without such stores makes an ordinary copy. */
static inline void phi_copy_past_caches(void *to, const void *from, size_t bytes)
{
#ifdef __SSE2__
    for (size_t i = 0; i < bytes / sizeof(__m128i); i++)
        _mm_stream_si128((__m128i *)to + i, _mm_load_si128((const __m128i *)from + i));
    _mm_sfence();
#else
    memcpy(to, from, bytes);
#endif
}

#endif
