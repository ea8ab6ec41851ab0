/* `record --pid`: records a game that is running already, and leaves it running. */
#ifndef PHI_SUPERVISE_RUNNING_H
#define PHI_SUPERVISE_RUNNING_H

#include "supervise/recording.h"

/* `pid` and `duration` are as the user typed them; the second may be NULL. Returns the exit status.
 */
int phi_attach_and_record(phi_recording_job *job, const char *pid, const char *duration);

#endif
