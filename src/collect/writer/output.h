/* The trace file. A thread of its own compresses and writes, so that a slow disk does not hold up
 * the rings. */
#ifndef PHI_COLLECT_WRITER_OUTPUT_H
#define PHI_COLLECT_WRITER_OUTPUT_H

#include "protocol/session.h"
#include "trace/definitions.h"
#include "trace/writer.h"

typedef struct phi_output phi_output;

/* Opens and locks the file. `bytes_max` of 0 is no limit; a failure to write rings the session's
 * doorbell. If the file holds anything, it is kept, and chunks only wait in the queue. */
phi_output *phi_output_open(const char *path, uint32_t version, uint64_t bytes_max,
                            phi_session *session, phi_error *error);

/* Empties such a file, and writes the queue. Threads: the one that opened it. */
void phi_output_replace_old_file(phi_output *output);
bool phi_output_keeps_old_file(const phi_output *output);

/* Takes over the chunk's columns. Waits only if the disk is far behind. If the disk then stalls,
 * later events are dropped, and phi_output_problem says so. Threads: any. */
void phi_output_put(phi_output *output, phi_chunk *chunk);

/* Whether the queue is so long that checkpoints should wait. */
bool phi_output_is_busy(phi_output *output);

/* Why events are no longer written, or NULL. */
const char *phi_output_problem(phi_output *output);

/* Waits for the queue to be written, but gives up after a second without progress. */
void phi_output_flush_briefly(phi_output *output);

/* Waits until the queue is written, and returns the size of the file. */
uint64_t phi_output_flush(phi_output *output);

/* Has phi_output_close remove a file that it created, whatever that holds. */
void phi_output_discard(phi_output *output);

/* If nothing was written, a file that it created is removed. */
void phi_output_close(phi_output *output);

#endif
