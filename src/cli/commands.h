/* The commands. Each gets its own name as argv[0] and returns the exit status. */
#ifndef PHI_CLI_COMMANDS_H
#define PHI_CLI_COMMANDS_H

enum { PHI_EXIT_USAGE = 2 };

#endif
