/* Runs of bits in a bitmap that threads share without a lock. Every range is [from, to). */
#ifndef PHI_MALLOC_BITS_H
#define PHI_MALLOC_BITS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef _Atomic uint64_t phi_bits;

/* The first bit that is `value`, or `to` if there is none. */
size_t phi_bits_next(const phi_bits *bits, size_t from, size_t to, bool value);

/* Just past the last bit that is `value`, or `from` if there is none. */
size_t phi_bits_last(const phi_bits *bits, size_t from, size_t to, bool value);

size_t phi_bits_count(const phi_bits *bits, size_t from, size_t to);

/* Publishes the caller's earlier writes to whoever takes these bits. */
void phi_bits_set(phi_bits *bits, size_t from, size_t to);
void phi_bits_clear(phi_bits *bits, size_t from, size_t to);

/* As phi_bits_set, but publishes nothing, and writes only the words that change. Returns how many
 * bits were clear. */
size_t phi_bits_mark(phi_bits *bits, size_t from, size_t to);

/* Clears the range if all of it is set; else leaves it as it was and returns false. */
bool phi_bits_take(phi_bits *bits, size_t from, size_t to);

#endif
