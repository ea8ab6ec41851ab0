#include "util/pile.h"

enum { PART_BYTES = 64 << 10 };

void *phi_pile_alloc(phi_pile *pile, size_t bytes)
{
    bytes = (PHI_MAX(bytes, 1) + sizeof(void *) - 1) / sizeof(void *) * sizeof(void *);
    if (bytes > pile->part_bytes - pile->used_bytes) {
        pile->part_bytes = PHI_MAX(bytes, (size_t)PART_BYTES);
        pile->used_bytes = 0;
        *PHI_PUSH(&pile->parts) = phi_resize(NULL, pile->part_bytes, 1);
    }
    pile->used_bytes += bytes;
    return pile->parts.items[pile->parts.count - 1] + pile->used_bytes - bytes;
}

char *phi_pile_join(phi_pile *pile, const char *const *texts)
{
    size_t bytes = 1;
    for (const char *const *text = texts; *text; text++)
        bytes += strlen(*text);
    char *joined = phi_pile_alloc(pile, bytes), *end = joined;
    for (*end = '\0'; *texts; texts++)
        end = stpcpy(end, *texts);
    return joined;
}

void phi_pile_fini(phi_pile *pile)
{
    for (size_t i = 0; i < pile->parts.count; i++)
        free(pile->parts.items[i]);
    free(pile->parts.items);
    *pile = (phi_pile){0};
}
