/* Finds the runs of a history at which a system stepped or began to drift. It prints nothing. */
#ifndef PHI_HISTORY_TREND_H
#define PHI_HISTORY_TREND_H

#include "history/engine.h"
#include "history/result.h"

/* Set `desc`, and leave the rest zero. Returns 0, or -1 with `error` filled; call fini either way.
 */
int phi_trend_find(phi_trend *trend, phi_engine *engine, phi_error *error);
void phi_trend_fini(phi_trend *trend);

#endif
