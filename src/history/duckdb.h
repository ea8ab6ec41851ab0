/* An in-memory DuckDB. Its library is loaded on first use, so nothing else needs it. */
#ifndef PHI_HISTORY_DUCKDB_H
#define PHI_HISTORY_DUCKDB_H

#include "history/engine.h"

typedef struct phi_duckdb phi_duckdb;

/* Returns NULL with `error` saying how to get DuckDB. The others return 0, or -1 with `error`
 * filled. */
phi_duckdb *phi_duckdb_open(phi_error *error);
void phi_duckdb_close(phi_duckdb *db);

int phi_duckdb_run(phi_duckdb *db, phi_error *error, const char *format, ...) PHI_PRINTF(3, 4);

/* A column that is no BIGINT, VARCHAR or list of VARCHAR reads as NULL. */
int phi_duckdb_select(phi_duckdb *db, const char *sql, phi_row_taker *take, void *context,
                      phi_error *error);

/* Adds rows to a table. A value's type is converted to its column's, and a NULL text is NULL. A
 * failure shows at the end. */
void phi_duckdb_begin_rows(phi_duckdb *db, const char *table);
void phi_duckdb_put_number(phi_duckdb *db, int64_t number);
void phi_duckdb_put_text(phi_duckdb *db, const char *text);
void phi_duckdb_end_row(phi_duckdb *db);
int phi_duckdb_end_rows(phi_duckdb *db, phi_error *error);

#endif
