/* Streams the events of one process image, and keeps the set of its live blocks.
 *
 *     phi_replay *replay = phi_replay_open(trace, &(phi_replay_desc){.process = game});
 *     for (const phi_event *event; (event = phi_replay_next(replay));)
 *         ...
 *     phi_replay_close(replay);
 *
 * Memory grows with the live blocks, not the events. Several replays may be open on one trace. */
#ifndef PHI_TRACE_REPLAY_H
#define PHI_TRACE_REPLAY_H

#include "trace/calls.h"
#include "trace/sums.h"
#include "trace/trace.h"

#include <stdatomic.h>

/* The most frames, or time slices, that a replay gives; the rest counts as shutdown. */
enum { PHI_FRAMES_MAX = 1 << 24 };

typedef struct phi_replay phi_replay;

typedef struct {
    uint32_t process;
    uint8_t frame_source;   /* PHI_FRAMES_AUTO: as phi_replay_frame_source chooses */
    uint64_t slice_ns;      /* 0: the recording's */
    uint32_t first_frame;   /* events before this frame are not needed; see phi_replay_open */
    bool follow;            /* for a growing trace: give no event before its stack is named */
    bool ignores_addresses; /* a block's address may then be PHI_SOME_ADDRESS, which is faster */
    bool ignores_calls;     /* leaves out the image's own blocks and calls, which is faster still */
    bool ignores_heap_calls;   /* of the HEAP events, gives only those that define a heap */
    size_t live_blocks_max;    /* 0: PHI_LIVE_BLOCKS_MAX */
    const atomic_bool *cancel; /* once another thread sets it, the replay soon ends; may be NULL */

    /* If it is set, the replay may use the index, and then ignores `first_frame`. It needs
     * `ignores_addresses`, and the trace must not be refreshed while it is open. */
    phi_sums_chooser *choose_sums;
    const void *sums_context;
} phi_replay_desc;

static inline bool phi_replay_is_cancelled(const phi_replay_desc *desc)
{
    return desc->cancel && atomic_load(desc->cancel);
}

/* Where the frames of this replay come from; never PHI_FRAMES_AUTO. */
enum phi_frame_source phi_replay_frame_source(const phi_trace *trace, const phi_replay_desc *desc);

/* How many FRAME events the replay will give. The last time slice ends with the image, so with
 * slices there is at least one frame, and no shutdown. */
uint32_t phi_replay_frame_count(const phi_trace *trace, const phi_replay_desc *desc);

/* Whether there are more than PHI_FRAMES_MAX. */
bool phi_replay_is_overlong(const phi_trace *trace, const phi_replay_desc *desc);

/* Whether it can give sums of every kind, without having to build an index first. */
bool phi_replay_has_sums(const phi_trace *trace, const phi_replay_desc *desc);

/* With `first_frame`, the replay may leave out ALLOC and FREE events of earlier frames. The
 * blocks that are live where they resume then come as INHERIT events. */
phi_replay *phi_replay_open(phi_trace *trace, const phi_replay_desc *desc);

/* The next event, which lasts until the next call; or NULL at the end. After phi_trace_refresh
 * there may be more. On damage it ends early and marks the trace incomplete. */
const phi_event *phi_replay_next(phi_replay *replay);

/* Much faster for ALLOC and FREE: puts up to `room` of those that come next into `out`. When it
 * gives none, go on with phi_replay_next. */
phi_calls phi_replay_next_calls(phi_replay *replay, void *out, size_t room);

/* Visits the blocks that are live after the last event, oldest first; `cursor` starts at 0. */
const phi_block *phi_replay_next_live(const phi_replay *replay, size_t *cursor);

void phi_replay_close(phi_replay *replay);

#endif
