/* `record` as a game's launch option. Steam's command is a chain of launchers, each of which takes
 * the rest after a "--". It has no terminal, and runs in the game's own folder. */
#ifndef PHI_SUPERVISE_STEAM_H
#define PHI_SUPERVISE_STEAM_H

/* The game at the end of such a chain; NULL if the words have none of Steam's launchers. */
const char *phi_steam_game(char *const *words);

/* Copies all messages to a log in ~/panoheap. Returns that folder, to be freed; NULL if it cannot
 * be written. */
char *phi_steam_open_log(void);

#endif
