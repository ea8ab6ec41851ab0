#include "alloc/debug.h"

#include <string.h>

#include "alloc/common.h"
#include "base/sanitize.h"

enum { HEAD_BYTE = 0xCD, TAIL_BYTE = 0xFE, HEAD_WORD = 8 };

typedef struct {
    phi_guard guard;
    uint64_t seal;
    unsigned char word[HEAD_WORD];
} head;

_Static_assert(sizeof(head) == PHI_GUARD_HEAD, "as the header says");

static uint64_t seal_of(phi_guard guard)
{
    return (guard.size * 0x9e3779b97f4a7c15u) ^ (uintptr_t)guard.link ^ 0x70616e6f68656170u;
}

/* Volatile, or the compiler would call memcpy, which ASan intercepts. */
PHI_UNSANITIZED void phi_debug_copy(void *to, const void *from, size_t bytes)
{
    phi_trespass_begin();
    for (size_t i = 0; i < bytes; i++)
        ((volatile char *)to)[i] = ((const volatile char *)from)[i];
    phi_trespass_end();
}

/* The offset of the first byte that is not `expected`, or `bytes`. */
PHI_UNSANITIZED static size_t first_other(const void *memory, size_t bytes, unsigned char expected)
{
    typedef uint64_t __attribute__((may_alias, aligned(1))) word;
    const volatile unsigned char *at = memory;
    size_t i = 0;
    phi_trespass_begin();
    while (bytes - i >= sizeof(word) &&
           *(const volatile word *)(at + i) == expected * 0x0101010101010101u)
        i += sizeof(word);
    while (i < bytes && at[i] == expected)
        i++;
    phi_trespass_end();
    return i;
}

void phi_debug_open(const ph_allocator *allocator, ph_region blocks)
{
    (void)allocator;
    /* A game may init the same struct again without fini, and Valgrind would stop at that. */
    PHI_VALGRIND(if (VALGRIND_MEMPOOL_EXISTS(allocator)) VALGRIND_DESTROY_MEMPOOL(allocator));
    PHI_VALGRIND(VALGRIND_CREATE_MEMPOOL(allocator, PHI_GUARD_TAIL, 0));
    phi_debug_scrub(blocks.base, blocks.bytes);
}

void phi_debug_close(const ph_allocator *allocator)
{
    PHI_VALGRIND(VALGRIND_DESTROY_MEMPOOL(allocator));
    phi_allow(allocator->region.base, allocator->region.bytes);
}

void phi_debug_scrub(void *memory, size_t bytes)
{
    phi_allow(memory, bytes);
    memset(memory, PH_RELEASED_BYTE, bytes);
    phi_forbid(memory, bytes);
}

bool phi_debug_check_scrubbed(const ph_allocator *allocator, const void *memory, size_t bytes)
{
    size_t bad = first_other(memory, bytes, PH_RELEASED_BYTE);
    return bad == bytes || phi_fault(allocator, PH_FAULT_WRITE_AFTER_FREE,
                                     (const char *)memory + bad, "released memory was written to");
}

void phi_guard_write(char *block, phi_guard guard)
{
    head before = {.guard = guard, .seal = seal_of(guard)};
    unsigned char after[PHI_GUARD_TAIL];
    memset(before.word, HEAD_BYTE, sizeof before.word);
    memset(after, TAIL_BYTE, sizeof after);
    phi_debug_copy(block - sizeof before, &before, sizeof before);
    phi_debug_copy(block + guard.size, after, sizeof after);
}

void phi_guard_arm(const ph_allocator *allocator, char *block, phi_guard guard)
{
    (void)allocator;
    phi_guard_write(block, guard);
    phi_allow(block, guard.size);
    PHI_VALGRIND(VALGRIND_MEMPOOL_ALLOC(allocator->arena, block, guard.size));
}

bool phi_guard_read(const char *block, phi_guard *guard)
{
    head before;
    phi_debug_copy(&before, block - sizeof before, sizeof before);
    *guard = before.guard;
    return before.seal == seal_of(before.guard);
}

bool phi_guard_check(const ph_allocator *allocator, const char *block)
{
    phi_guard guard;
    if (!phi_guard_read(block, &guard))
        return phi_fault(allocator, PH_FAULT_UNDERRUN, block, "a block's head was overwritten");

    size_t bad = first_other(block - HEAD_WORD, HEAD_WORD, HEAD_BYTE);
    if (bad < HEAD_WORD) {
        phi_report(allocator->context, PH_FAULT_UNDERRUN, allocator->name, block - HEAD_WORD + bad,
                   "a block of %zu bytes was written to before its start", guard.size);
        return false;
    }
    bad = first_other(block + guard.size, PHI_GUARD_TAIL, TAIL_BYTE);
    if (bad < PHI_GUARD_TAIL) {
        phi_report(allocator->context, PH_FAULT_OVERRUN, allocator->name, block + guard.size + bad,
                   "a block of %zu bytes was written to past its end", guard.size);
        return false;
    }
    return true;
}

bool phi_guard_release(const ph_allocator *allocator, char *block)
{
    phi_guard guard;
    if (!phi_guard_read(block, &guard))
        return phi_fault(
            allocator, PH_FAULT_BAD_FREE, block,
            "not a live block: freed twice, never allocated, or its head was overwritten");
    phi_guard_check(allocator, block);
    PHI_VALGRIND(VALGRIND_MEMPOOL_FREE(allocator->arena, block));
    phi_debug_scrub(block - PHI_GUARD_HEAD, PHI_GUARD_HEAD + guard.size + PHI_GUARD_TAIL);
    return true;
}

size_t phi_guard_size(const ph_allocator *allocator, const char *block, size_t otherwise)
{
    phi_guard guard;
    return allocator->debug && phi_guard_read(block, &guard) ? guard.size : otherwise;
}
