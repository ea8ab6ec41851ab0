/* Finds the FDE, a function's entry in an unwind table, for an address.
 *
 * Most are in memory, behind .eh_frame_hdr. For the rest the game reads no file: it asks the
 * collector for that part of the module's table, and caches the latest parts. */
#ifndef PHI_RECORDER_UNWIND_FDE_H
#define PHI_RECORDER_UNWIND_FDE_H

#include "base/loaded.h"
#include "recorder/unwind/walk.h"

typedef struct {
    phi_cfi_function function;
    _Atomic uint32_t *users; /* of the part that holds its instructions, or NULL */
} phi_fde;

void phi_fde_cache_init(void);

/* The module must have been announced, or be NULL. Each success needs a release. */
bool phi_fde_find(phi_walk *walk, const phi_object_place *module, uintptr_t pc, phi_fde *found);
void phi_fde_release(const phi_fde *found);

/* For code that is unloaded. */
void phi_fde_cache_forget(phi_mem_range range);

/* As phi_signal_return_cfi, for the code at any address. */
phi_cfi_bytes phi_fde_signal_return_at(phi_walk *walk, uintptr_t address);

#endif
