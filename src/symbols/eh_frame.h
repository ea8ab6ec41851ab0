/* Function bounds from the unwind tables, which stripping leaves in place. */
#ifndef PHI_SYMBOLS_EH_FRAME_H
#define PHI_SYMBOLS_EH_FRAME_H

#include "symbols/ranges.h"

#include <gelf.h>

/* Adds a range for each function, and seals. */
void phi_eh_frame_read(Elf *elf, phi_ranges *functions);

#endif
