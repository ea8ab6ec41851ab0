/* Decodes a replay on a second thread, a few batches ahead of the analyses. */
#ifndef PHI_ANALYZE_AHEAD_H
#define PHI_ANALYZE_AHEAD_H

#include "trace/replay.h"

typedef struct phi_ahead phi_ahead;

/* Asked, on the second thread, of each event but ALLOC and FREE: whether to stop after it. */
typedef bool phi_ahead_stop(void *context, const phi_event *event);

/* NULL if there is no second core or thread. The replay is its own until it has been closed. */
phi_ahead *phi_ahead_open(phi_replay *replay, phi_ahead_stop *stops, void *context);

/* Gives the next batch, which lasts until the next call; false after the last. */
bool phi_ahead_next(phi_ahead *ahead, const char **start, const char **end);

/* In a batch ALLOC and FREE lack their detail, and other events are followed by their text. */
static inline size_t phi_ahead_stride(const phi_event *event)
{
    return event->kind <= PHI_EVENT_FREE ? offsetof(phi_event, as)
                                         : sizeof *event + PHI_TEXT_MAX + 1;
}

/* Call it after the last batch. */
void phi_ahead_close(phi_ahead *ahead);

#endif
