/* The objects in which the loader looks up another object's imports. They depend on how that was
 * loaded, which a recorder that came later has not seen. */
#ifndef PHI_RECORDER_LOADER_SCOPE_H
#define PHI_RECORDER_LOADER_SCOPE_H

#include "base/loaded.h"

/* The function to which a lazy import would be bound without us; NULL if there is none, or if we
 * cannot read this loader's lists. Threads: with the loader's lock held. */
void *phi_scope_find(const phi_object *object, const char *name);

#endif
