/* A preload that does the least that recording must: it reads the clock around each call, and
 * appends a record to a ring. It takes no stacks, and nobody reads the ring. */
#include "arch/arch.h"

#include <stddef.h>

enum { RING_WORDS = 1 << 13 };

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size), __libc_free(void *block);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static __thread struct {
    size_t position;
    volatile uint64_t words[RING_WORDS];
} ring __attribute__((tls_model("initial-exec")));

PHI_INLINE void *put(uint64_t start, void *block, size_t size)
{
    uint64_t end = phi_cycles();
    volatile uint64_t *record = &ring.words[ring.position];
    record[0] = end - start;
    record[1] = end;
    record[2] = (uintptr_t)block;
    record[3] = size;
    ring.position = (ring.position + 4) % RING_WORDS;
    return block;
}

PHI_EXPORT void *malloc(size_t size)
{
    uint64_t start = phi_cycles();
    return put(start, __libc_malloc(size), size);
}

PHI_EXPORT void *calloc(size_t count, size_t size)
{
    uint64_t start = phi_cycles();
    return put(start, __libc_calloc(count, size), count * size);
}

PHI_EXPORT void *realloc(void *old, size_t size)
{
    uint64_t start = phi_cycles();
    return put(start, __libc_realloc(old, size), size);
}

PHI_EXPORT void free(void *block)
{
    if (!block)
        return;
    uint64_t start = phi_cycles();
    __libc_free(block);
    put(start, block, 0);
}
