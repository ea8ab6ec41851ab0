/* Names the sites behind steps, and finds the steps in which sites only changed their system. */
#ifndef PHI_HISTORY_CAUSES_H
#define PHI_HISTORY_CAUSES_H

#include "history/engine.h"
#include "history/result.h"

/* For the newest steps: fills `sites`, and may set `is_regrouping`. Returns 0, or -1 with `error`
 * filled. */
int phi_trend_find_causes(phi_trend *trend, phi_engine *engine, phi_error *error);

#endif
