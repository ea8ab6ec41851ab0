#include "malloc/bits.h"

#include "base/compiler.h"

#include <stdatomic.h>

static uint64_t peek(const phi_bits *bits, size_t at)
{
    return atomic_load_explicit(&bits[at / 64], memory_order_relaxed);
}

static size_t next_word(size_t at) { return (at | 63) + 1; }

/* The part of the range that lies in the word of `from`. */
static uint64_t mask(size_t from, size_t to)
{
    return ~0ull << from % 64 & (to < next_word(from) ? ~(~0ull << to % 64) : ~0ull);
}

size_t phi_bits_next(const phi_bits *bits, size_t from, size_t to, bool value)
{
    uint64_t flip = value ? 0 : ~0ull;
    for (; from < to; from = next_word(from)) {
        uint64_t word = (peek(bits, from) ^ flip) >> from % 64;
        if (word)
            return PHI_MIN(from + (size_t)__builtin_ctzll(word), to);
    }
    return to;
}

size_t phi_bits_last(const phi_bits *bits, size_t from, size_t to, bool value)
{
    uint64_t flip = value ? 0 : ~0ull;
    for (; to > from; to = (to - 1) & ~(size_t)63) {
        uint64_t word = (peek(bits, to - 1) ^ flip) << (63 - (to - 1) % 64);
        if (word)
            return PHI_MAX(to - (size_t)__builtin_clzll(word), from);
    }
    return from;
}

size_t phi_bits_count(const phi_bits *bits, size_t from, size_t to)
{
    size_t count = 0;
    for (; from < to; from = next_word(from))
        count += (size_t)__builtin_popcountll(peek(bits, from) & mask(from, to));
    return count;
}

void phi_bits_set(phi_bits *bits, size_t from, size_t to)
{
    for (; from < to; from = next_word(from))
        atomic_fetch_or_explicit(&bits[from / 64], mask(from, to), memory_order_release);
}

size_t phi_bits_mark(phi_bits *bits, size_t from, size_t to)
{
    size_t count = 0;
    for (; from < to; from = next_word(from)) {
        uint64_t missing = ~peek(bits, from) & mask(from, to);
        if (missing) {
            atomic_fetch_or_explicit(&bits[from / 64], missing, memory_order_relaxed);
            count += (size_t)__builtin_popcountll(missing);
        }
    }
    return count;
}

void phi_bits_clear(phi_bits *bits, size_t from, size_t to)
{
    for (; from < to; from = next_word(from))
        atomic_fetch_and_explicit(&bits[from / 64], ~mask(from, to), memory_order_relaxed);
}

bool phi_bits_take(phi_bits *bits, size_t from, size_t to)
{
    for (size_t at = from; at < to; at = next_word(at)) {
        uint64_t wanted = mask(at, to), word = peek(bits, at);
        do {
            if ((word & wanted) != wanted) {
                phi_bits_set(bits, from, at);
                return false;
            }
        } while (!atomic_compare_exchange_weak(&bits[at / 64], &word, word & ~wanted));
    }
    return true;
}
