/* The PANOHEAP_MALLOC_* variables. */
#ifndef PHI_MALLOC_SETTINGS_H
#define PHI_MALLOC_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    size_t reserve_bytes;
    size_t ceiling_bytes; /* SIZE_MAX for none */
    bool huge_pages;
    bool stats;
} phi_malloc_settings;

/* Works before the C library has started. A bad value is reported and left at its default. */
phi_malloc_settings phi_malloc_read_settings(void);

#endif
