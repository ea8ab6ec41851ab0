/* What it takes to rewrite a loaded library's symbols. The library must be linked at address 0. */
#ifndef PHI_MALLOC_LIBRARY_H
#define PHI_MALLOC_LIBRARY_H

#include "base/loaded.h"

/* Makes its symbols writable, or as they were. Returns false if it cannot. */
bool phi_library_allow_writes(const phi_object *library, bool allow);

#endif
