/* Takes a running game through the steps of protocol/attach.h. Each step waits for a thread at a
 * safe point, borrows it, and lets it go; the game's other threads never stop. The collector must
 * be running meanwhile, on another thread. */
#ifndef PHI_ATTACH_STEPS_H
#define PHI_ATTACH_STEPS_H

#include "protocol/attach.h"
#include "util/message.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    pid_t pid;
    const char *library;        /* the recorder's absolute path */
    phi_attach_request request; /* its address and least image are the caller's to set */
    const atomic_bool *is_cancelled;

    int lock;        /* keeps other copies of panoheap from borrowing a thread at the same time */
    int memory;      /* of the program that has joined; -1 if none has */
    bool uses_marks; /* that program does */
    bool has_checked_filters;
    pid_t latest_tid; /* that was borrowed, and when */
    uint64_t latest_ns;
    uint64_t held_ns; /* the longest time for which a thread was */
} phi_attachment;

/* Returns 0 if it is worth trying. Call it while we have only one thread. The messages of all these
 * read on from "cannot attach to NAME: ". */
int phi_attachment_open(phi_attachment *attachment, pid_t pid, phi_error *error);
void phi_attachment_close(phi_attachment *attachment);

/* JOIN loads the recorder first if need be. Returns 0, or -1 with `error` filled. */
int phi_attachment_step(phi_attachment *attachment, enum phi_attach_step step, phi_error *error);

/* Whether the process has run another program since it joined. */
bool phi_attachment_was_replaced(const phi_attachment *attachment);

#endif
