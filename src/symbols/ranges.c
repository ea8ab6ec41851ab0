#include "symbols/ranges.h"

#include <stdlib.h>

void phi_ranges_add(phi_ranges *ranges, uint64_t start, uint64_t end, uint64_t value)
{
    if (start < end)
        *PHI_PUSH(ranges) = (phi_range){.start = start, .end = end, .value = value};
}

static void sort_few(phi_range *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        phi_range moved = items[i];
        size_t at = i;
        for (; at && items[at - 1].start > moved.start; at--)
            items[at] = items[at - 1];
        items[at] = moved;
    }
}

/* A radix sort: with qsort, sorting was most of the time that a stripped game took to name. */
static void sort_many(phi_ranges *ranges)
{
    enum { BITS = 9, DIGITS = 1 << BITS };
    phi_range *from = ranges->items, *to = phi_resize(NULL, ranges->count, sizeof *to);
    uint64_t differing = 0;
    for (size_t i = 0; i < ranges->count; i++)
        differing |= from[i].start ^ from[0].start;
    for (unsigned shift = 0; shift < 64 && differing >> shift; shift += BITS) {
        size_t next[DIGITS + 1] = {0};
        for (size_t i = 0; i < ranges->count; i++)
            next[(from[i].start >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < ranges->count; i++)
            to[next[(from[i].start >> shift) % DIGITS]++] = from[i];
        phi_range *sorted = to;
        to = from;
        from = sorted;
    }
    free(to);
    ranges->items = from;
    ranges->capacity = ranges->count;
}

void phi_ranges_seal(phi_ranges *ranges)
{
    if (ranges->count < 64)
        sort_few(ranges->items, ranges->count);
    else
        sort_many(ranges);
    phi_range *items = ranges->items;
    for (size_t i = 0; i < ranges->count; i++) {
        size_t outer = i;
        while (outer && items[outer - 1].end <= items[i].end)
            outer = items[outer - 1].outer;
        items[i].outer = outer;
    }
}

const phi_range *phi_ranges_find(const phi_ranges *ranges, uint64_t address)
{
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    while (low && ranges->items[low - 1].end <= address)
        low = ranges->items[low - 1].outer;
    return low ? &ranges->items[low - 1] : NULL;
}
