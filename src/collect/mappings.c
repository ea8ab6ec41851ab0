#include "collect/mappings.h"

#include <string.h>

/* The index of the first mapping that starts below `end`. */
static size_t first_below(const phi_mappings *mappings, uint64_t end)
{
    size_t low = 0;
    for (size_t high = mappings->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (mappings->items[middle].start >= end)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert(phi_mappings *mappings, phi_mapping mapping)
{
    size_t at = first_below(mappings, mapping.end);
    (void)PHI_PUSH(mappings);
    memmove(mappings->items + at + 1, mappings->items + at,
            (mappings->count - 1 - at) * sizeof mapping);
    mappings->items[at] = mapping;
}

bool phi_mappings_remove(phi_mappings *mappings, uint64_t start, uint64_t end)
{
    size_t first = first_below(mappings, end), last = first;
    while (last < mappings->count && mappings->items[last].end > start)
        last++;
    if (first == last || start >= end)
        return false;

    phi_mapping highest = mappings->items[first], lowest = mappings->items[last - 1];
    memmove(mappings->items + first, mappings->items + last,
            (mappings->count - last) * sizeof highest);
    mappings->count -= last - first;
    if (highest.end > end)
        insert(mappings, (phi_mapping){end, highest.end, highest.protection, highest.by_allocator});
    if (lowest.start < start)
        insert(mappings,
               (phi_mapping){lowest.start, start, lowest.protection, lowest.by_allocator});
    return true;
}

void phi_mappings_add(phi_mappings *mappings, phi_mapping mapping)
{
    phi_mappings_remove(mappings, mapping.start, mapping.end);
    insert(mappings, mapping);
}

const phi_mapping *phi_mappings_find(const phi_mappings *mappings, uint64_t address)
{
    size_t at = first_below(mappings, address + 1);
    return at < mappings->count && mappings->items[at].end > address ? &mappings->items[at] : NULL;
}
