/* Diagnostics, for code outside the game. */
#ifndef PHI_UTIL_MESSAGE_H
#define PHI_UTIL_MESSAGE_H

#include "base/compiler.h"

/* Why something failed: the cause and the next step, as the user will read it. */
typedef struct {
    char text[1024];
} phi_error;

/* Fills `error` and returns -1, so that a failure is `return phi_fail(error, ...)`. */
int phi_fail(phi_error *error, const char *format, ...) PHI_PRINTF(2, 3);

/* Writes "panoheap: TEXT\n" to standard error in one piece. The text is made printable, so that a
 * name from the game cannot send escape codes. Only a newline in the format starts a line. */
void phi_say(const char *format, ...) PHI_PRINTF(1, 2);

/* From now on, each message goes to this file too. */
void phi_say_also_to(int fd);

#endif
