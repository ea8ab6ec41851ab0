/* The PANOHEAP_MALLOC_* variables. */
#ifndef PHI_MALLOC_SETTINGS_H
#define PHI_MALLOC_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>

enum phi_switch { PHI_UNSET, PHI_OFF, PHI_ON };

typedef struct {
    size_t reserve_bytes;
    size_t ceiling_bytes;       /* SIZE_MAX for none */
    enum phi_switch huge_pages; /* unset: for the reserve, where their slow faults come early */
    bool background;            /* unset: unless there is a reserve or a ceiling */
    bool background_in_sandbox; /* only if it was set */
    bool stats;
} phi_malloc_settings;

/* Works before the C library has started. A bad value is reported and left at its default. */
phi_malloc_settings phi_malloc_read_settings(void);

#endif
