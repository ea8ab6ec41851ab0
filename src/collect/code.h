/* The code of one image: which module is where, and so which stack a return address makes. */
#ifndef PHI_COLLECT_CODE_H
#define PHI_COLLECT_CODE_H

#include "collect/tables.h"

typedef struct {
    uint64_t start, end, bias;
    uint32_t module;
    uint32_t flags; /* PHI_MODULE_* */
} phi_loaded_module;

typedef struct {
    uint64_t return_address;
    uint32_t parent, stack;
} phi_code_step;

enum { PHI_CODE_STEPS = 1 << 15 };

/* All zero but `tables` is empty. */
typedef struct {
    phi_tables *tables;
    PHI_VECTOR(phi_loaded_module) modules; /* by address */

    /* Two caches. Most stacks are only ever continued in one way, and are numbered in sequence, so
     * the first is read in order. The second is for where stacks branch. */
    phi_code_step *last_steps; /* by parent */
    phi_code_step *steps;      /* by hash */
} phi_code;

void phi_code_init(phi_code *code, phi_tables *tables);
void phi_code_fini(phi_code *code);

/* Opens the file of a module as process `pid` sees it; -1 if it cannot. */
int phi_code_open_file(pid_t pid, const char *path);

/* Adds a module, which replaces any that it overlaps, and takes over `fd`. */
void phi_code_load(phi_code *code, phi_loaded_module loaded, int fd, const char *path,
                   const char *build_id);

/* The game is waiting, and may overwrite a plugin's file once this returns. */
void phi_code_unload(phi_code *code, uint64_t start);

uint32_t phi_code_step_slow(phi_code *code, uint32_t parent, uint64_t return_address,
                            phi_code_step *step);

PHI_INLINE bool phi_code_step_is(const phi_code_step *step, uint32_t parent,
                                 uint64_t return_address)
{
    return step->return_address == return_address && step->parent == parent;
}

/* The stack that `parent` becomes with one more call. */
PHI_INLINE uint32_t phi_code_step_in(phi_code *code, uint32_t parent, uint64_t return_address,
                                     bool may_branch)
{
    phi_code_step *last = &code->last_steps[parent % PHI_CODE_STEPS];
    if (!may_branch && PHI_LIKELY(phi_code_step_is(last, parent, return_address)))
        return last->stack;
    uint64_t hash = (return_address ^ (uint64_t)parent << 24) * 0x9e3779b97f4a7c15u;
    phi_code_step *step = &code->steps[(hash >> 40) % PHI_CODE_STEPS];
    if (PHI_UNLIKELY(!phi_code_step_is(step, parent, return_address)))
        return phi_code_step_slow(code, parent, return_address, step);
    if (!may_branch)
        *last = *step;
    return step->stack;
}

#endif
