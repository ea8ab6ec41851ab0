/* Decodes a replay on a second thread, a few buffers ahead of the analyses. */
#ifndef PHI_QUERY_PREFETCH_H
#define PHI_QUERY_PREFETCH_H

#include "trace/replay.h"

typedef struct phi_prefetch phi_prefetch;

/* Asked, on the second thread, of each event outside a run: whether to stop after it. */
typedef bool phi_prefetch_stop(void *context, const phi_event *event);

/* NULL if there is no second core or thread. The replay is its own until it has been closed. */
phi_prefetch *phi_prefetch_open(phi_replay *replay, phi_prefetch_stop *stops, void *context);

/* Gives a run of calls or any one event, which lasts until the next call; none after the last. */
phi_calls phi_prefetch_next(phi_prefetch *prefetch);

/* Call it after the last event. */
void phi_prefetch_close(phi_prefetch *prefetch);

#endif
