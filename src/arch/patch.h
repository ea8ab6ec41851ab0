/* Reads a function's code to see whether it can be patched, and writes the code of its patch. For
 * the tools, never the game. */
#ifndef PHI_ARCH_PATCH_H
#define PHI_ARCH_PATCH_H

#include "arch/arch.h"
#include "arch/code.h"
#include "base/code_patch.h"

/* How many floating-point arguments are passed in registers. */
enum { PHI_FLOAT_REGISTERS = 8 };

/* Which integer argument a register passes, from 1; or 0. */
unsigned phi_argument_position(uint64_t dwarf_register);

/* Takes a patch with its role and what is known of its arguments, and adds all that follows from
 * the function which starts at `start`. Returns why it cannot be patched, or NULL. */
const char *phi_patch_study(phi_code_patch *patch, const phi_code_source *source, uint64_t start);

/* Completes it for a module that was moved by `bias`. False if the slot is out of reach. */
bool phi_patch_assemble(phi_code_patch *patch, uint64_t bias, uint64_t slot);

#endif
