/* A thread that waits inside the C library has that library's frames where the game's last calls
 * were. Their unwritten words, and the scratch registers, would keep those calls' blocks alive. */
#ifndef PHI_SCAN_WAITS_H
#define PHI_SCAN_WAITS_H

#include "scan/freeze.h"
#include "scan/index.h"
#include "scan/reader.h"

enum { PHI_RED_ZONE_BYTES = 128 };

/* Changes our copy of each such thread's registers to those of the wait's caller, with no red zone
 * and no scratch register. A thread that cannot be unwound keeps its own. */
void phi_leave_waits(phi_frozen *threads, const phi_reader *reader, phi_extent libc,
                     const char *libc_path);

#endif
