/* Adds a run to a history. Its folder appears with one rename, so a reader sees all of its tables
 * or none, and of two writers of the same run one wins. No file is ever changed afterwards. */
#ifndef PHI_HISTORY_STORE_H
#define PHI_HISTORY_STORE_H

#include "history/duckdb.h"
#include "history/schema.h"

enum phi_stored {
    PHI_NOT_STORED = -1,
    PHI_STORED,
    PHI_STORED_BEFORE,
    PHI_STORED_WITH_OTHER_LABELS
};

/* Makes the folder `history` if need be. `error` is filled for PHI_NOT_STORED. */
enum phi_stored phi_store_run(phi_duckdb *db, const char *history, const phi_run_tables *tables,
                              phi_error *error);

#endif
