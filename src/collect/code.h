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
    phi_code_step *steps;                  /* a cache */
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

/* The stack that `parent` becomes with one more call. */
PHI_INLINE uint32_t phi_code_step_in(phi_code *code, uint32_t parent, uint64_t return_address)
{
    uint64_t hash = (return_address ^ (uint64_t)parent << 24) * 0x9e3779b97f4a7c15u;
    phi_code_step *step = &code->steps[(hash >> 40) % PHI_CODE_STEPS];
    if (PHI_LIKELY(step->return_address == return_address && step->parent == parent))
        return step->stack;
    return phi_code_step_slow(code, parent, return_address, step);
}

#endif
