/* Checks a game's seccomp filters, since one may end the game for a system call that we add. */
#ifndef PHI_ATTACH_FILTERS_H
#define PHI_ATTACH_FILTERS_H

#include "util/message.h"

#include <stdbool.h>
#include <sys/types.h>

/* Whether the thread has more filters than we do. As many are taken for those of a container that
 * we share with it. */
bool phi_has_own_filters(pid_t tid);

/* Returns 0 if the filters of a stopped thread allow all that attaching and recording need. */
int phi_filters_check(pid_t tid, phi_error *error);

#endif
