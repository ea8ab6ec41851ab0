/* DWARF's call frame information: where a function keeps its caller's registers at each address.
 *
 * The CFA is the caller's stack pointer at the call. */
#ifndef PHI_RECORDER_UNWIND_CFI_H
#define PHI_RECORDER_UNWIND_CFI_H

#include "arch/frame.h"

/* The description of one function. */
typedef struct {
    uintptr_t start, size;
    phi_cfi_bytes initial, instructions; /* of its CIE, and its own */
    uint64_t code_scale, data_scale;
    uint8_t encoding; /* of the addresses in its instructions */
    uintptr_t bias;   /* to be added to those */
    bool is_signal_frame;
    bool is_from_prologue; /* so it holds at calls, but not at every instruction */
} phi_cfi_function;

enum { PHI_CFI_REMEMBERED_MAX = 8 };

typedef struct {
    const uint8_t *instructions; /* of the function that it is in, or NULL */
    uintptr_t start, pc, location;
    phi_cfi_bytes in;
    unsigned remembered_count;
    phi_cfi_row row, initial, remembered[PHI_CFI_REMEMBERED_MAX];
} phi_cfi_machine;

/* Too large for a game's stack. A long function has its own machine, which goes on from where it
 * stopped: its calls are mostly met in order, and there can be thousands. */
typedef struct {
    phi_cfi_machine of_short, of_long;
} phi_cfi_machines;

static inline void phi_cfi_forget(phi_cfi_machines *machines)
{
    machines->of_short.instructions = machines->of_long.instructions = NULL;
}

/* The header's sorted table of pairs: function and FDE, each relative to the header. NULL if it has
 * none in the one encoding that linkers write. */
const int32_t *phi_cfi_table(const void *eh_frame_hdr, uint32_t *count);

/* Finds the function at `pc` through an object's .eh_frame_hdr, which may be NULL. */
bool phi_cfi_find(const void *eh_frame_hdr, uintptr_t pc, phi_cfi_function *function);

/* The row at `pc`, which lasts until the next call; NULL if the instructions are damaged. */
const phi_cfi_row *phi_cfi_row_at(phi_cfi_machines *machines, const phi_cfi_function *function,
                                  uintptr_t pc);

#endif
