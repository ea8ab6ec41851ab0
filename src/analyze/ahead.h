/* Decodes a replay on a second thread, a few batches ahead of the analyses. */
#ifndef PHI_ANALYZE_AHEAD_H
#define PHI_ANALYZE_AHEAD_H

#include "trace/replay.h"

typedef struct phi_ahead phi_ahead;

/* Asked, on the second thread, of each event outside a run: whether to stop after it. */
typedef bool phi_ahead_stop(void *context, const phi_event *event);

/* NULL if there is no second core or thread. The replay is its own until it has been closed. */
phi_ahead *phi_ahead_open(phi_replay *replay, phi_ahead_stop *stops, void *context);

/* Gives a run of calls or any one event, which lasts until the next call; none after the last. */
phi_calls phi_ahead_next(phi_ahead *ahead);

/* Call it after the last event. */
void phi_ahead_close(phi_ahead *ahead);

#endif
