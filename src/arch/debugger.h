/* What the collector needs to know about the machine in order to inspect a game from outside.
 *
 * A machine's debugger.h has the constants and the layout of glibc's structures. Its debugger.c has
 * the functions that are declared here. */
#ifndef PHI_ARCH_DEBUGGER_H
#define PHI_ARCH_DEBUGGER_H

#include "arch/frame.h"

#include <sys/types.h>

#include PHI_ARCH_FILE(debugger.h)

enum { PHI_SYSCALL_ARGUMENTS = 6 };

/* The registers of a thread that ptrace has stopped. */
typedef struct {
    phi_machine_registers all;
    uint64_t by_dwarf_number[PHI_REGISTERS];
    uint64_t thread_pointer;
    int64_t syscall, result; /* the number is negative unless the thread is in a system call */
    uint64_t arguments[PHI_SYSCALL_ARGUMENTS];
} phi_thread_registers;

bool phi_debugger_read_registers(pid_t tid, phi_thread_registers *registers);

/* Returns how many words it got. */
size_t phi_debugger_read_vectors(pid_t tid, uint64_t words[PHI_VECTOR_WORDS]);

/* Makes a system call that the stop has failed with EINTR start again, if the machine can. */
void phi_debugger_restart_syscall(pid_t tid);

/* Where the secret of phi_unmangle_pointer is. The descriptor reads the process's auxv file. */
uint64_t phi_debugger_pointer_guard_address(int auxv_fd, const phi_thread_registers *thread);

/* Picks the registers that survive a call. `frame` has a caller's, by their DWARF numbers. */
void phi_debugger_preserved(const phi_thread_registers *thread, const uint64_t *frame,
                            uint64_t values[PHI_PRESERVED_REGISTERS]);

enum { PHI_PROLOGUE_CFI_BYTES = 24 };

/* The length of a prologue that sets up the frame pointer, or 0 if the code begins with none. Gives
 * the DWARF instructions that describe the frame after it, with offsets in words. They may lie in
 * `room`. */
size_t phi_frame_pointer_prologue(const uint8_t *code, size_t count, phi_cfi_bytes *cfi,
                                  uint8_t room[PHI_PROLOGUE_CFI_BYTES]);

/* Such instructions for a function of Go's, and for its crosscall2, by which C calls Go. */
phi_cfi_bytes phi_go_frame_cfi(void);
phi_cfi_bytes phi_go_crosscall_cfi(bool has_prologue);

#endif
