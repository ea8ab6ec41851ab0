/* Gives each thread its senders: a free ring, and the private memory that goes with it. */
#ifndef PHI_RECORDER_TRANSPORT_CLAIM_H
#define PHI_RECORDER_TRANSPORT_CLAIM_H

#include "recorder/transport/sender.h"

/* Claims the first sender of a new image, gives the image its id, and returns the sender open;
 * NULL if there is none. */
phi_sender *phi_sender_claim_first(void);

/* Tells the collector about this thread, and closes the sender. */
void phi_sender_introduce(phi_sender *sender, bool is_nested);

/* Opens an idle sender of this thread's, and claims one if there is none. NULL if that fails. */
phi_sender *phi_sender_take(uintptr_t holder);

/* Attaches as many rings as the collector allows, for when that cannot be done later. */
void phi_rings_attach_all(phi_sender *sender);

/* Puts private zeros in place of all rings, so that their memory is freed. A thread that is still
 * writing to one finds it damaged, and stops. */
void phi_rings_disconnect(void);

/* After that, makes room for the rings of another session. Unless `is_quiet`, some thread may still
 * use the old ones and their senders, which then stay for good. */
void phi_rings_forget(bool is_quiet);

/* A signal handler can fork inside a hook, and the child then finishes that hook too. So the child
 * gets private memory in place of the thread's rings. */
void phi_senders_before_fork(void);
void phi_senders_after_fork(bool is_child);

#endif
