/* Finds the object at an address before glibc 2.35, which has no way to do so without a lock.
 *
 * Lookups never touch the loader's list, from which another thread may be unloading. They read a
 * table, which is brought up to date at moments when the loader's lock is held anyway. With a newer
 * glibc the table stays empty, and these functions do nothing. */
#ifndef PHI_RECORDER_LOADER_OBJECT_RANGES_H
#define PHI_RECORDER_LOADER_OBJECT_RANGES_H

#include "base/loaded.h"

/* Takes the objects of start-up. Unless `sees_unloads`, each later object that a lookup finds is
 * checked to be still there. */
void phi_object_ranges_init(phi_object *first, bool sees_unloads);

/* Takes all objects in the namespace of this one.
 * Threads: with the loader's lock held, as in a constructor or inside dl_iterate_phdr. */
void phi_object_ranges_add(phi_object *any);

/* For each block that the loader frees, which may be an object. */
void phi_object_ranges_remove(const void *block);

#endif
