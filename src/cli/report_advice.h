/* The panorama's advice. It needs two replays, which a child process makes on another core. */
#ifndef PHI_CLI_REPORT_ADVICE_H
#define PHI_CLI_REPORT_ADVICE_H

#include "analyze/pass.h"
#include "base/json.h"

#include <sys/types.h>

typedef struct {
    pid_t pid; /* not above 0 if no child could start */
    FILE *result;
    const phi_scope *scope;
} phi_adviser;

phi_adviser phi_adviser_start(const phi_scope *scope);

/* Writes the member "advice" into an object that has other members already. Without the child's
 * result, it does the work itself. */
void phi_adviser_finish(phi_adviser *adviser, phi_json *json);

#endif
