/* Loads the recorder into a game, and calls it, on a borrowed thread.
 *
 * The loader's locks are only ever tried. Their holder may be waiting for a lock that the borrowed
 * thread has, and the game would never have waited for that. */
#ifndef PHI_ATTACH_LOAD_H
#define PHI_ATTACH_LOAD_H

#include "attach/borrow.h"
#include "protocol/attach.h"
#include "util/message.h"

/* Returns 0, -EAGAIN if this was not the moment, or -1 with `error` filled. */
int phi_load_recorder(phi_borrow *borrow, const char *path, phi_error *error);

enum phi_attach_answer phi_call_recorder(phi_borrow *borrow, phi_attach_request request);

#endif
