/* Decides whether a stopped thread could call dlopen and malloc from where it stands.
 *
 * It cannot from inside either, nor from a signal handler, which may have interrupted them. What
 * other threads do is no matter: they go on running, and give up their locks in time. */
#ifndef PHI_ATTACH_SAFE_POINT_H
#define PHI_ATTACH_SAFE_POINT_H

#include "attach/target.h"

/* NULL if it can. Otherwise where it is, as in "inside the allocator". */
const char *phi_unsafe_place(const phi_target *target, const phi_frozen_thread *thread);

#endif
