/* A run as the tables of a history. Unlike the other exports it is no stream; see history/store.h.
 */
#ifndef PHI_PRESENT_EXPORT_PARQUET_H
#define PHI_PRESENT_EXPORT_PARQUET_H

#include "history/schema.h"
#include "query/scope.h"

/* Replays the range, and fills all but `labels`. */
void phi_export_tables(const phi_scope *scope, phi_run_tables *tables);

#endif
