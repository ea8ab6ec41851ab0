/* The collector's fast path: checks, pairs and encodes ordinary calls in one loop. */
#ifndef PHI_COLLECT_PLAIN_CALLS_H
#define PHI_COLLECT_PLAIN_CALLS_H

#include "collect/game/rings.h"

/* By a head's low byte, which has its kind and call: the words of the record, or 0 if it is no
 * call. */
extern uint8_t phi_call_words[256];

/* Takes the ring's calls up to the stamp, within one segment, and returns at least their number.
 * It stops before any that is out of the ordinary, or took more than `ticks_max`. */
size_t phi_plain_calls_take(phi_active_ring *ring, uint64_t until, uint64_t ticks_max);

#endif
