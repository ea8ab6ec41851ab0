/* Routes the calls of loaded objects to our thunks.
 *
 * dlopen is not hooked, since what it finds depends on its caller. A load is seen because the
 * start-up code of every object calls __gmon_start__, if there is one, before its constructors. */
#ifndef PHI_RECORDER_HOOKS_PATCH_H
#define PHI_RECORDER_HOOKS_PATCH_H

#include "base/loaded.h"

/* Rebinds the imports that have a hook spec, and those of our exports that RTLD_DEEPBIND bound past
 * us, and announces the object; unless that was done. `is_new`: none of its code has run yet, so it
 * can be patched while there are other threads. Threads: with the loader's lock held. */
void phi_patch_object(phi_object *object, bool is_new);

/* The same for the objects after it too: they came with it, and their code can run first. */
void phi_patch_from(phi_object *object, bool are_new);

#endif
