/* The objects in which the loader looks up another object's imports. They depend on how that was
 * loaded, which we have not seen. */
#ifndef PHI_RECORDER_LOADER_SCOPE_H
#define PHI_RECORDER_LOADER_SCOPE_H

#include "base/loaded.h"

/* The function to which a lazy import would be bound without us; NULL if there is none, or if we
 * cannot read this loader's lists. With a `version`, objects that have another are passed over.
 * Threads: with the loader's lock held. */
void *phi_scope_find(const phi_object *object, const char *name, const char *version);

/* The version that one of the object's dynamic symbols needs or defines, or NULL. */
const char *phi_symbol_version(const phi_object *object, const Elf64_Sym *symbol);

#endif
