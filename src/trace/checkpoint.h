/* Lets a replay start in the middle of a long trace. */
#ifndef PHI_TRACE_CHECKPOINT_H
#define PHI_TRACE_CHECKPOINT_H

#include "trace/decoder.h"
#include "trace/replay.h"

/* The index in the image's chunks of the latest reset that has a whole checkpoint and lies before
 * `desc->first_frame`; 0 if there is none. */
size_t phi_checkpoint_choose(const phi_trace *trace, const phi_replay_desc *desc);

/* Fills `live`, which must be empty, with the blocks of that reset. `frame_ends` holds the id of
 * the last block of each frame so far. Returns false if the checkpoint is unsound. */
bool phi_checkpoint_load(const phi_trace *trace, uint32_t process, size_t reset_index,
                         const uint64_t *frame_ends, size_t frame_count, phi_live *live);

#endif
