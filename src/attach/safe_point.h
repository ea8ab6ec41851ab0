/* Decides whether a stopped thread could call dlopen and malloc from where it stands.
 *
 * It cannot from inside either, nor from a signal handler, which may have interrupted them. What
 * other threads do is no matter: they give up their locks in time, or else see borrow.h. */
#ifndef PHI_ATTACH_SAFE_POINT_H
#define PHI_ATTACH_SAFE_POINT_H

#include "attach/target.h"

/* NULL if it can. Otherwise where it is, as in "inside the allocator". */
const char *phi_unsafe_place(const phi_target *target, const phi_frozen_thread *thread);

/* Whether a call of dlopen that was set aside can go on from there. The thread may also be waiting
 * for a mutex, whose holder may be waiting for that call. */
bool phi_can_go_on_loading(const phi_target *target, const phi_frozen_thread *thread);

#endif
