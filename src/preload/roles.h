/* The functions that we wrap without exporting their names: presents, the lookups that lead to
 * them, and the entry points of other allocators. Exporting them would make them appear to exist in
 * a game that tests for them. */
#ifndef PHI_PRELOAD_ROLES_H
#define PHI_PRELOAD_ROLES_H

#include <stdbool.h>
#include <stdint.h>

enum phi_action {
    PHI_ACTION_PRESENT,
    PHI_ACTION_LOOKUP,       /* returns the function that `subject` names */
    PHI_ACTION_ALLOC,        /* returns the block */
    PHI_ACTION_ALLOC_INTO,   /* stores the block at `subject`, and returns an error number */
    PHI_ACTION_ALLOC_STRING, /* returns a copy of a string */
    PHI_ACTION_REALLOC,      /* of the block `subject` */
    PHI_ACTION_EXPAND,       /* the same in place; returns the usable size */
    PHI_ACTION_FREE,
    PHI_ACTION_DESTROY, /* releases every block of the mimalloc heap `subject` */
    PHI_ACTION_GUARDED, /* wrapped only under --guard, and not recorded; `call` is one of these: */
};

enum phi_guarded_call {
    PHI_GUARDED_SIZE,
    PHI_GUARDED_PROTECT,
    PHI_GUARDED_SIGACTION,
    PHI_GUARDED_SIGNAL,
    PHI_GUARDED_MASK,
};

/* No wrapped function has more than five arguments, or any that is not an integer or a pointer. */
typedef uintptr_t phi_any_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

#define PHI_CALL_WITH(function, a) ((function)((a)[1], (a)[2], (a)[3], (a)[4], (a)[5]))

/* The last four say which argument it is, counting from 1; 0 if there is none. */
typedef struct {
    const char *name;
    uint8_t action; /* enum phi_action */
    uint8_t call;   /* enum phi_call */
    uint8_t subject, size, count, alignment;
} phi_role;

/* NULL for most names, and quickly so. */
const phi_role *phi_role_of(const char *name);

/* What to call instead of `real`, which has this role; `real` itself if it needs no wrapping. */
void *phi_role_wrap(const phi_role *role, void *real);

/* A wrapper for `real`, whether it needs one or not. */
void *phi_role_thunk(const phi_role *role, void *real);

#endif
