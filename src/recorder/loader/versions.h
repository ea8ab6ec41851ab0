/* Symbol versions, which keep two builds of one library apart in the same scope. */
#ifndef PHI_RECORDER_LOADER_VERSIONS_H
#define PHI_RECORDER_LOADER_VERSIONS_H

#include "recorder/loader/imports.h"

/* As phi_lookup, but passes over objects that have another version than the import needs. */
void *phi_lookup_versioned(const phi_imports *import);

#endif
