/* The general unwinder: libunwind, kept from touching the game.
 *
 * It is loaded privately, so that its _Unwind_* functions do not replace libgcc's. It is used
 * through its remote interface, so that it takes no lock of the loader and reads only memory that
 * we have checked. It runs on the lane's side stack. */
#ifndef PHI_PRELOAD_GENERAL_H
#define PHI_PRELOAD_GENERAL_H

#include "preload/lane.h"

/* Calls dlopen, so it belongs in the constructor. */
void phi_general_load(void);

/* Fills the walk of an open lane. Returns false, with nothing changed, if libunwind cannot. */
bool phi_general_walk(phi_lane *lane, const phi_caller *caller);

#endif
