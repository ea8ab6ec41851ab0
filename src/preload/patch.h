/* Routes an object's imports to our wrappers, by rewriting what the loader bound or will bind. */
#ifndef PHI_PRELOAD_PATCH_H
#define PHI_PRELOAD_PATCH_H

#include "preload/object.h"

/* Wraps the imports that have a role (roles.h), and those of our own exports that RTLD_DEEPBIND
 * bound past us. Doing it twice changes nothing. Threads: with the loader's lock held. */
void phi_patch(const phi_object *object);

/* Rebinds one import of an object loaded with RTLD_NOW. Returns what it was, or NULL. */
void *phi_patch_swap(const phi_object *object, const char *name, void *function);

#endif
