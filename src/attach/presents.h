/* Finds the functions that show a game's frames, for a breakpoint. The hooks miss a game that calls
 * them through a pointer in its heap or on a stack. */
#ifndef PHI_ATTACH_PRESENTS_H
#define PHI_ATTACH_PRESENTS_H

#include "attach/target.h"

/* Those of the lowest layer that the game has loaded, so that a frame passes only one of them.
 * Returns how many there are. */
size_t phi_find_presents(pid_t pid, uint64_t addresses[PHI_BREAKPOINTS_MAX]);

#endif
