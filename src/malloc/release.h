/* Decides when free memory goes back to the system. */
#ifndef PHI_MALLOC_RELEASE_H
#define PHI_MALLOC_RELEASE_H

#include "malloc/background.h"

/* The background thread's work. */
bool phi_release_surplus(enum phi_waking why);

#endif
