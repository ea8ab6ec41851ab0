/* Opens a sender for a hook. The first to do so after an exec or a fork starts the image: it
 * joins the session, and tells the collector about the process. */
#ifndef PHI_RECORDER_TRANSPORT_IMAGE_H
#define PHI_RECORDER_TRANSPORT_IMAGE_H

#include "protocol/attach.h"
#include "recorder/transport/sender.h"

/* Starts this image, unless that was done. Returns whether it is being recorded. */
bool phi_image_start(void);

/* For --pid: joins a session, and tells its collector about the process and all its modules.
 * Recording stays off. Threads: with the loader's lock held. */
enum phi_attach_answer phi_image_join(const phi_attach_request *request);

/* Turns recording off in this process only, and lets go of the shared memory. */
void phi_image_leave(void);

/* The two calls from this folder up into hooks/, which defines them. The first comes once the
 * settings are known, and before the first allocation. After --pid, the second comes with each call
 * that reaches a hook while nothing is recorded. */
void phi_on_join(void);
void phi_on_unrecorded_call(void);

phi_sender *phi_sender_open_slow(uintptr_t holder);

/* As phi_sender_open, but NULL too where that would take more than a few instructions. */
PHI_INLINE phi_sender *phi_sender_open_fast(const void *holder)
{
    phi_sender *sender = phi_this_thread.sender;
    if (PHI_UNLIKELY(!phi_thread_has_sender() || sender->holder))
        return NULL;
    sender->holder = (uintptr_t)holder;
    atomic_signal_fence(memory_order_seq_cst);
    if (PHI_LIKELY(phi_ring_has_room(&sender->ring)))
        return sender;
    sender->holder = 0;
    return NULL;
}

/* Takes a sender for writing, with room for a record; NULL if nothing is being recorded.
 * `holder` is an address in the caller's stack frame. */
PHI_INLINE phi_sender *phi_sender_open(const void *holder)
{
    phi_sender *sender = phi_sender_open_fast(holder);
    return PHI_LIKELY(sender) ? sender : phi_sender_open_slow((uintptr_t)holder);
}

/* Runs the next statement with an open sender, unless nothing is being recorded or the recorder
 * itself is calling. Do not jump out of that statement. */
#define PHI_WITH_SENDER(name)                                                                      \
    for (phi_sender * (name) = phi_this_thread.is_internal ? NULL : phi_sender_open(PHI_CALLER()); \
         name; phi_sender_close(name), (name) = NULL)

/* phi_sender_write and phi_sender_ask, with a sender that is opened for them. */
void phi_send(const phi_note *note);
bool phi_ask(const phi_note *note);

#endif
