/* Points an object's dynamic symbols at thunks, for calls whose import cannot be patched.
 * Threads: all with the loader's lock held. */
#ifndef PHI_RECORDER_HOOKS_SYMBOLS_H
#define PHI_RECORDER_HOOKS_SYMBOLS_H

#include "base/loaded.h"

/* RTLD_NEXT, dlvsym and RTLD_DEEPBIND read an allocator's symbol table, and so bypass the guards.
 * This redirects its functions that take a block. */
void phi_symbols_redirect_allocator(const phi_object *object);

/* Redirects every Lua that the loader may choose for the importer: those in its namespace, and
 * those that phi_symbols_note_object is given from now on. */
void phi_symbols_redirect_luas(const phi_object *importer);

void phi_symbols_note_object(const phi_object *object);

#endif
