/* Makes one stopped thread of a game run system calls and functions for us, through the stub of
 * arch/stub.h. Its signals wait meanwhile, and its own stack is not used.
 *
 * We may be killed between any two steps. So the thread's registers are always either its own, or
 * lead through the stub back to its own. Threads: the one that froze it.
 *
 * A garbage collector may have stopped another thread inside malloc, and then wait for this one.
 * It must not find it on our stack, with its registers hidden. So a list that stalls on a lock is
 * set aside, and the thread is the game's again until that lock is free. */
#ifndef PHI_ATTACH_BORROW_H
#define PHI_ATTACH_BORROW_H

#include "arch/stub.h"
#include "attach/target.h"

typedef struct {
    const phi_target *target;
    phi_frozen_thread *thread;
    uint64_t stub, mask;
    uint64_t area; /* in the game, for good: a list of calls, their data, and a stack */
    size_t data_bytes;
    bool is_lost; /* it has ended, or goes on by itself; all below fails from then on */
} phi_borrow;

/* Where the stub goes; 0 if there is no room for it. */
uint64_t phi_borrow_place(const phi_target *target);

/* Whether no thread still runs the stub, for a tracer that has died. It may wait a second. */
bool phi_borrow_is_possible(const phi_target *target);

/* Returns 0 or -errno. Call phi_borrow_end either way, and then thaw the thread. */
int phi_borrow_begin(phi_borrow *borrow, const phi_target *target, phi_frozen_thread *thread);
void phi_borrow_end(phi_borrow *borrow);

/* Returns the result or -errno. */
long phi_borrow_syscall(phi_borrow *borrow, long number,
                        const uint64_t arguments[PHI_SYSCALL_ARGUMENTS]);

/* Copies an argument into the game, and returns its address there. */
uint64_t phi_borrow_put(phi_borrow *borrow, const void *data, size_t bytes);

/* Runs a list that ends with PHI_STUB_END, and fills in the results. Whatever it takes, such as a
 * lock, the same list must give back. */
bool phi_borrow_run(phi_borrow *borrow, phi_stub_call *calls, size_t count);

/* The same for a list that may wait for a lock. `restores` are those of its stores that put back
 * what is the thread's own, such as errno. */
bool phi_borrow_run_blocking(phi_borrow *borrow, phi_stub_call *calls, size_t count,
                             phi_stub_call *restores, size_t restore_count);

#endif
