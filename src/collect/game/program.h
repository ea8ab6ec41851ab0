/* Tells from a program's file whether the recorder can be loaded into it. */
#ifndef PHI_COLLECT_GAME_PROGRAM_H
#define PHI_COLLECT_GAME_PROGRAM_H

/* The file that execvp would run, to be freed; NULL if there is none. */
char *phi_program_find(const char *name);

/* Why the program cannot be recorded, with the next step; NULL if nothing stands in the way. */
const char *phi_program_obstacle(const char *path);

/* The same for a program that is running, whose setuid bits no longer matter. */
const char *phi_program_format_obstacle(const char *path);

#endif
