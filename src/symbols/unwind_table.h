/* How to step out of each function of a module, from every source that a debugger uses:
 * .eh_frame; .debug_frame in the module, its debug file or its .gnu_debugdata; and, for a function
 * with a symbol and nothing else, a prologue that sets up the frame pointer. Go's functions
 * are stepped out of by the frame pointer alone. */
#ifndef PHI_SYMBOLS_UNWIND_TABLE_H
#define PHI_SYMBOLS_UNWIND_TABLE_H

#include "arch/debugger.h"
#include "symbols/eh_frame.h"
#include "symbols/types.h"

typedef struct phi_unwind_table phi_unwind_table;

/* It is empty if the module is not found. */
phi_unwind_table *phi_unwind_table_open(const phi_symbols_desc *desc);

/* The functions do not overlap, and their starts are in order. */
size_t phi_unwind_table_count(const phi_unwind_table *table);
uint64_t phi_unwind_table_start(const phi_unwind_table *table, size_t index);

/* False if the function has no description. The instructions last as long as the table and `room`.
 */
bool phi_unwind_table_get(const phi_unwind_table *table, size_t index, phi_frame_entry *entry,
                          uint8_t room[PHI_PROLOGUE_CFI_BYTES]);

/* Accepts NULL. */
void phi_unwind_table_close(phi_unwind_table *table);

#endif
