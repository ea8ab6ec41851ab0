/* A run of ALLOC and FREE events of one frame. They lack their text and detail, and lie that much
 * closer together:
 *
 *     for (size_t i = 0; i < calls.count; i++)
 *         bytes += phi_calls_at(calls, i)->block.size;
 */
#ifndef PHI_TRACE_CALLS_H
#define PHI_TRACE_CALLS_H

#include "trace/event.h"

#include <stddef.h>

enum {
    PHI_CALL_BYTES = offsetof(phi_event, text),
    PHI_RUN_CALLS = 128, /* few enough to stay in the first cache */
};

typedef struct {
    const phi_event *first;
    size_t count;
} phi_calls;

static inline const phi_event *phi_calls_at(phi_calls calls, size_t index)
{
    return (const phi_event *)((const char *)calls.first + index * PHI_CALL_BYTES);
}

static inline const phi_event *phi_call_after(const phi_event *call)
{
    return (const phi_event *)((const char *)call + PHI_CALL_BYTES);
}

/* The next run usually lies behind this one, and in another core's cache. */
static inline void phi_prefetch_next_run(const phi_event *call)
{
    uintptr_t place = (uintptr_t)call + (size_t)PHI_RUN_CALLS * PHI_CALL_BYTES;
    __builtin_prefetch((const void *)place);
    __builtin_prefetch((const void *)(place + PHI_CALL_BYTES / 2));
}

/* Of a call in a run: all ones for a FREE, and else 0. */
static inline uint64_t phi_free_mask(const phi_event *call)
{
    _Static_assert(PHI_EVENT_ALLOC == 0 && PHI_EVENT_FREE == 1, "the kind is the sign");
    return -(uint64_t)call->kind;
}

/* What an event with a block adds to the live bytes; it wraps around for a FREE. There is no
 * branch, since nothing predicts whether the next call allocates or frees. */
static inline uint64_t phi_live_change(const phi_event *event)
{
    uint64_t sign = -(uint64_t)(event->kind == PHI_EVENT_FREE);
    return (event->block.size ^ sign) - sign;
}

/* A FREE whose duration comes later, in a CALL event. It is always the last of its run. */
static inline bool phi_is_untimed_free(const phi_event *event)
{
    return !event->duration_ns && event->kind == PHI_EVENT_FREE && !event->replaced;
}

#endif
