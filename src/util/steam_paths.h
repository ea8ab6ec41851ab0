/* Tells Steam's own programs from the game that they start. */
#ifndef PHI_UTIL_STEAM_PATHS_H
#define PHI_UTIL_STEAM_PATHS_H

#include <stdbool.h>

/* Whether it is one of Steam's launchers, or one of the tools that set up its container. */
bool phi_path_is_of_steam(const char *path);

/* The same, or ldconfig: those tools run it, and it is static. */
bool phi_path_is_run_by_steam(const char *path);

#endif
