/* Living beside glibc's own allocator, which some code reaches in spite of the replacement. */
#ifndef PHI_MALLOC_GLIBC_H
#define PHI_MALLOC_GLIBC_H

#include <stddef.h>

/* For blocks that it made, as through __libc_malloc. If the game links jemalloc, mimalloc or
 * tcmalloc, such blocks are that allocator's instead. */
void phi_glibc_free(void *block);
size_t phi_glibc_usable_size(void *block);

/* The prctl that the game would have called without this library. */
int phi_glibc_prctl(int option, const unsigned long values[4]);

typedef struct {
    const char *name;
    void (*function)(void);
} phi_replacement;

/* A plugin that is opened with RTLD_DEEPBIND looks in libc before it looks here, and would hand our
 * blocks to glibc's free. This points libc's own symbols at the replacements. */
void phi_glibc_redirect(const phi_replacement *replacements, size_t count);

#endif
