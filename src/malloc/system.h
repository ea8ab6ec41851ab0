/* All that the drop-in malloc asks of the kernel. Nothing here changes errno, is a cancellation
 * point, or goes through a hook of mmap. */
#ifndef PHI_MALLOC_SYSTEM_H
#define PHI_MALLOC_SYSTEM_H

#include "arch/sys.h"
#include "base/loaded.h"

/* The start of a huge page that probably has a free TiB after it; another for each attempt. */
void *phi_system_unused_address(unsigned attempt);

/* Maps zeros at exactly `address`. Returns 0, -EEXIST if something is there and not to be
 * replaced, or another -errno. */
int phi_system_map(void *address, size_t bytes, bool replace);

void phi_system_unmap(void *address, size_t bytes);
void phi_system_use_huge_pages(void *address, size_t bytes, bool use);

/* Makes the pages under a range resident, without changing them. */
void phi_system_prefault(const void *address, size_t bytes, bool writable);

/* Gives pages back, after which they read as zero. Fails on locked memory. It does not even read
 * errno, so the background thread may call it. */
bool phi_system_discard(void *address, size_t bytes);

/* Moves pages over others, and leaves a hole. Returns 0 or -errno. Before Linux 6.17 it gives
 * -EFAULT if they are not all of one mapping, and a failure may have unmapped `to`. */
int phi_system_move(void *to, void *from, size_t bytes);

/* Starts a thread with every signal blocked, which is given `state`. The kernel zeroes that when
 * the thread has ended. Returns 0 or -errno. */
int phi_system_start_thread(int (*run)(void *), _Atomic uint32_t *state, void *stack_top,
                            uintptr_t thread_pointer);
void phi_system_wake(_Atomic uint32_t *word);

/* Makes anonymous pages read as zero in every child that gets a copy of the memory. */
bool phi_system_wipe_on_fork(void *address, size_t bytes);

/* Makes a library's dynamic symbols writable, or as they were. Returns false if it cannot. */
bool phi_system_unlock_symbols(const phi_object *library, bool is_writable);

size_t phi_system_memory_bytes(void);
int phi_system_pid(void);
void phi_system_nap(void);

/* How many system calls the functions above have made. */
size_t phi_system_calls(void);

/* Writes one line to standard error. */
void phi_system_say(const char *format, ...) PHI_PRINTF(1, 2);

/* Names the game's misuse of `block`, and aborts, as glibc does. */
_Noreturn PHI_COLD void phi_system_abort(const char *fault, const void *block);

#endif
