/* The stub: a few hundred bytes of code that make a stopped thread of a game work for us.
 *
 * It holds the thread's registers and signal mask, and never touches its stack. Wherever it is
 * started, it ends by putting all of them back and going on where the thread was stopped, with an
 * interrupted system call made again. So the game needs no help if its tracer dies.
 *
 * A machine provides stub.c and stub_code.S. Every function that takes a `tid` changes the thread
 * in one step, and needs it in a stop of PTRACE_INTERRUPT. */
#ifndef PHI_ARCH_STUB_H
#define PHI_ARCH_STUB_H

#define PHI_STUB_BYTES_MAX 1024
#define PHI_STUB_CALL_BYTES 48

/* In place of a function: the end of the list; and `*(uint32_t *)arguments[0] = arguments[1]`. */
#define PHI_STUB_END 0
#define PHI_STUB_STORE 1

/* At the end of a list the stub waits this long for its tracer, in ppoll, which leaves the kernel's
 * record of an interrupted sleep alone. Then it unmaps the area and goes on by itself. */
#define PHI_STUB_WAIT_NS 100000000

/* The area ends with room for the vector registers, zeros at first; the stack is below that. */
#define PHI_STUB_AREA_BYTES 0x80000
#define PHI_STUB_VECTOR_BYTES 0x14000

#ifndef __ASSEMBLER__
#include "arch/debugger.h"

typedef struct {
    uint64_t function, arguments[3];
    uint64_t skipped_bytes; /* of the list after this call, if its result as an int is not 0 */
    uint64_t result;        /* that of PHI_STUB_END becomes 1 when the list is done */
} phi_stub_call;

_Static_assert(sizeof(phi_stub_call) == PHI_STUB_CALL_BYTES, "the stub steps through these");

/* NULL, unless this machine has no stub; then why. */
const char *phi_stub_obstacle(void);

/* A multiple of 8. The stub runs at any address that is a multiple of 16. */
size_t phi_stub_bytes(void);

/* Writes the stub for a thread that was stopped with these registers and this signal mask. */
void phi_stub_make(void *stub, const phi_thread_registers *stopped, uint64_t mask);

/* Whether the stop interrupted a system call, which the kernel will make again. */
bool phi_stub_is_restarting(const phi_thread_registers *stopped);

/* Points the thread at the way back, with its own stack and registers. */
bool phi_stub_start_return(pid_t tid, const phi_thread_registers *stopped, uint64_t stub);

/* Points the thread at one system call. */
bool phi_stub_start_syscall(pid_t tid, const phi_thread_registers *stopped, uint64_t stub,
                            long number, const uint64_t arguments[PHI_SYSCALL_ARGUMENTS]);

/* Points the thread at a list of calls, which lies at the start of the area. */
bool phi_stub_start_calls(pid_t tid, const phi_thread_registers *stopped, uint64_t stub,
                          uint64_t area);

/* Whether a thread that has done its list is still waiting, with the area mapped. */
bool phi_stub_is_waiting(const phi_thread_registers *now, uint64_t stub);

/* Puts the registers back. The kernel then treats the interrupted call as after any stop. */
bool phi_stub_restore(pid_t tid, const phi_thread_registers *stopped);

/* All vector registers, in the form in which the area keeps them. */
typedef struct {
    size_t bytes;
    char data[PHI_STUB_VECTOR_BYTES];
} phi_stub_vectors;

bool phi_stub_read_vectors(pid_t tid, phi_stub_vectors *vectors);

/* A list that was stopped in a futex wait, at `work`, can be set aside: the thread goes on at
 * `stopped`. Later the list goes on as if that wait had been interrupted. These take two steps. */
bool phi_stub_set_aside(pid_t tid, const phi_thread_registers *work,
                        const phi_thread_registers *stopped, const phi_stub_vectors *vectors);
bool phi_stub_take_up(pid_t tid, const phi_thread_registers *work, const phi_stub_vectors *vectors);
#endif

#endif
