/* usage: run_sql SQL
 *
 * Prints the first column of the answer, which must be text, as any user of DuckDB would get it. */
#include "history/duckdb.h"

#include <stdio.h>

static void print_row(void *out, const phi_cell *cells) { fprintf(out, "%s\n", cells[0].text); }

int main(int argc, char **argv)
{
    phi_error error = {"usage: run_sql SQL"};
    phi_duckdb *db = argc == 2 ? phi_duckdb_open(&error) : NULL;
    int result = db ? phi_duckdb_select(db, argv[1], print_row, stdout, &error) : -1;
    if (result < 0)
        phi_say("%s", error.text);
    phi_duckdb_close(db);
    return result < 0;
}
