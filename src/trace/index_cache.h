/* Finds an image's index. If the trace has none, one is built and kept in the user's cache, under
 * the digest of the trace's chunks: so it is never taken for that of a changed trace. */
#ifndef PHI_TRACE_INDEX_CACHE_H
#define PHI_TRACE_INDEX_CACHE_H

#include "trace/file.h"
#include "trace/indexer.h"

#include <stdatomic.h>

/* Whether the trace itself has one for the image, so that finding it costs nothing. */
bool phi_trace_has_index(const phi_trace *trace, uint32_t process);

/* It covers all of the image, which must not be a fork, and lasts until the trace is refreshed.
 * NULL if there is none. Cost: a pass over the image, if it has to be built; `cancel` may be NULL.
 */
const phi_trace_index *phi_trace_index_find(phi_trace *trace, uint32_t process,
                                            const atomic_bool *cancel);

#endif
