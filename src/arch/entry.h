/* The recorder's entry points that need assembly, which a machine's entry.S provides. It exports
 * `syscall`, `wait` and `dlsym`, and calls the hooks that are declared here. */
#ifndef PHI_ARCH_ENTRY_H
#define PHI_ARCH_ENTRY_H

#define PHI_THUNKS 2048
#define PHI_THUNK_BYTES 16
#define PHI_LUA_ENTRIES 4096

#define PHI_HOOKED_STATE_BYTES 64

#ifndef __ASSEMBLER__
#include "arch/frame.h"
#include "base/code_patch.h"

/* Thunk N calls phi_thunk_call with index N, the frame that PHI_SAVED_CALLER() would make, and an
 * array of a zero followed by its PHI_ARGUMENT_REGISTERS arguments. */
extern const char phi_thunks[PHI_THUNKS][PHI_THUNK_BYTES] PHI_HIDDEN;
uintptr_t phi_thunk_call(const phi_caller *caller, uintptr_t *arguments, uint32_t index);

/* Any argument of a thunk's function, counting from 1. The later ones are on the stack. */
static inline uintptr_t phi_thunk_argument(const phi_caller *caller, const uintptr_t *arguments,
                                           unsigned position)
{
    return position <= PHI_ARGUMENT_REGISTERS
               ? arguments[position]
               : ((const uintptr_t *)phi_caller_sp(caller))[position - PHI_ARGUMENT_REGISTERS - 1];
}

/* Entry N is a lua_Alloc, which jumps to phi_lua_allocate with index N. */
extern const char phi_lua_entries[PHI_LUA_ENTRIES][PHI_THUNK_BYTES] PHI_HIDDEN;
void *phi_lua_allocate(void *context, void *old, size_t old_size, size_t size, uint32_t index);

/* `syscall` jumps to phi_next_syscall if that is set and the call is none that we hook. */
extern void *_Atomic phi_next_syscall PHI_HIDDEN;
long phi_syscall_hook(long number, long a, long b, long c, long d, long e, long f);

/* `wait` jumps to phi_other_wait if that is set: a game's library may have a `wait` of its own,
 * with other arguments. */
extern void *phi_other_wait PHI_HIDDEN;
int phi_wait_hook(int *status);

/* The real dlsym looks at its return address, so it must be reached by a jump. */
typedef struct {
    void *answer;
    void *jump_to; /* NULL if `answer` is final */
} phi_dlsym_result;

phi_dlsym_result phi_dlsym_hook(void *handle, const char *name, uintptr_t from);

void phi_call_on_stack(void *argument, void (*function)(void *), void *stack_top);

/* Where the code of a patch goes on. Both keep every register, since a caller that was compiled
 * with the function may know that it leaves some alone. */
extern const char phi_wrap_entry[] PHI_HIDDEN, phi_notify_entry[] PHI_HIDDEN;

/* phi_wrap_entry calls the function between these two, which must not touch vector registers.
 * The first returns how many bytes of stack arguments to pass on. */
size_t phi_hooked_enter(const phi_caller *caller, const phi_code_patch *patch, void *state);
void phi_hooked_leave(const phi_caller *caller, const phi_code_patch *patch, void *state,
                      uintptr_t result);

/* phi_notify_entry calls this, with the frame that PHI_SAVED_CALLER() would make. */
void phi_hooked_notify(const phi_caller *caller, void *patch);

/* Lets code that keeps the vector registers call code that does not. */
void phi_call_keeping_vectors(const phi_caller *caller, void *argument,
                              void (*function)(const phi_caller *, void *));

/* Call it before the first patch. */
void phi_entries_prepare(void);
bool phi_has_shadow_stack(void);
#endif

#endif
