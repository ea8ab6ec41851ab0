/* Names our libraries for LD_PRELOAD, which splits at spaces and colons, and has no quoting. */
#ifndef PHI_SUPERVISE_PRELOAD_H
#define PHI_SUPERVISE_PRELOAD_H

#include <stdbool.h>

/* The game's LD_PRELOAD with ours in front, to be freed; NULL after saying what is wrong. */
char *phi_preload_list(bool has_own_malloc);

#endif
