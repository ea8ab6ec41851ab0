/* Hooks the modules of a game that was running before we were loaded, and unhooks them again.
 *
 * Such a game has bound its imports past us, and may have copied them. So the imports are
 * rewritten, and every word of static data that holds the address of a hooked function. Copies in
 * the heap or on a stack stay as they are; one of a hook goes on working after we have left. */
#ifndef PHI_RECORDER_HOOKS_REBIND_H
#define PHI_RECORDER_HOOKS_REBIND_H

#include "base/loaded.h"

/* Threads, for all of these: with one of the loader's locks held. They do nothing, and those that
 * can return false, while another thread is in one of them. */
bool phi_rebind_all(void);
bool phi_rebind_undo(void);

/* For a module that was just loaded. */
void phi_rebind_imports(const phi_object *object);

/* A thread that was inside the loader's lazy binding has since written the real function over a
 * hook. This mends that. */
bool phi_rebind_lazy_imports(void);

#endif
