/* Makes thunks. A thunk stands in for one function that has a hook spec. */
#ifndef PHI_RECORDER_HOOKS_THUNKS_H
#define PHI_RECORDER_HOOKS_THUNKS_H

#include "recorder/loader/hook_specs.h"

/* What to call instead of `real`, to which the loader resolved `name`; `real` itself if it needs no
 * wrapping, or is no function. */
void *phi_thunk_wrap(const char *name, void *real);

/* A wrapper for `real`, whether it needs one or not. */
void *phi_thunk_make(const phi_hook_spec *spec, const char *name, void *real);

/* The function that a thunk stands in for; NULL if the address is no thunk. */
void *phi_thunk_real(const void *address);

/* Whether an object has a heap of its own, whose blocks do not come from our malloc. */
bool phi_is_allocator(const phi_object *object);

#endif
