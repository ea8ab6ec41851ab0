/* Memory for many small things that are all freed together. All zero is empty. */
#ifndef PHI_UTIL_PILE_H
#define PHI_UTIL_PILE_H

#include "util/memory.h"

typedef struct {
    PHI_VECTOR(char *) parts;
    size_t used_bytes, part_bytes; /* of the last part */
} phi_pile;

/* Unset bytes, aligned for a pointer. */
void *phi_pile_alloc(phi_pile *pile, size_t bytes) __attribute__((returns_nonnull));

/* The texts joined into one. */
#define PHI_PILE_JOIN(pile, ...) phi_pile_join(pile, (const char *const[]){__VA_ARGS__, NULL})
char *phi_pile_join(phi_pile *pile, const char *const *texts) __attribute__((returns_nonnull));

void phi_pile_fini(phi_pile *pile);

#endif
