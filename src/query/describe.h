/* The words for a frame, a range of frames, the end of a process and a scope. */
#ifndef PHI_QUERY_DESCRIBE_H
#define PHI_QUERY_DESCRIBE_H

#include "query/scope.h"
#include "util/units.h"

/* For what follows the last frame: "shutdown", unless --pid left the game running. */
const char *phi_tail_word(const phi_scope *scope);

/* "frame 250", "shutdown" or "slice 12". */
phi_shown phi_show_frame(const phi_scope *scope, uint32_t frame);

/* "frames 2 to 900", "slice 7" or "frame 900 to shutdown". */
phi_shown phi_show_frames(const phi_scope *scope, uint32_t first, uint32_t last);

/* "exited with status 0", "was killed by SIGSEGV". */
phi_shown phi_show_ending(const phi_process *process);

/* For a suggested command, as a shell needs them, and to be freed: any --heap and --party, each
 * after a space; and the trace with those. */
char *phi_scope_options(const phi_scope *scope);
char *phi_scope_operands(const phi_scope *scope);

#endif
