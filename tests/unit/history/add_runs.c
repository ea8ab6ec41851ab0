/* usage: add_runs HISTORY TRACE <lines
 *
 * Exports the trace once for each line, as a run of its own, without starting DuckDB each time. A
 * line is `NUMBER [SYSTEM=PEAK]...`: the run is NUMBER minutes later, has the label commit=NUMBER,
 * and has those systems beside the trace's own. */
#include "history/store.h"
#include "present/export/parquet.h"
#include "query/open.h"

#include <inttypes.h>
#include <stdio.h>

static int add_run(phi_duckdb *db, const char *history, phi_run_tables *tables, char *line,
                   phi_error *error)
{
    const char *label = strsep(&line, " \n");
    uint64_t number = strtoull(label, NULL, 10);
    snprintf(tables->id, sizeof tables->id, "%032" PRIx64, number);
    tables->run.recorded_unix_us += number * 60000000;
    *PHI_AT(&tables->labels, 0) = (phi_label_pair){"commit", label};
    for (const char *name; (name = strsep(&line, "=")) && line;) {
        uint64_t peak = strtoull(strsep(&line, " \n"), NULL, 10);
        *PHI_PUSH(&tables->systems) =
            (phi_stored_system){name, name, "tag", "game", .figures.peak_bytes = peak};
        tables->run.figures.peak_bytes += peak;
    }
    return phi_store_run(db, history, tables, error) == PHI_NOT_STORED ? -1 : 0;
}

int main(int argc, char **argv)
{
    phi_error error = {"usage: add_runs HISTORY TRACE <lines"};
    phi_config config = phi_config_default();
    phi_scope scope = {0};
    phi_run_tables tables = {0};
    phi_duckdb *db = argc == 3 ? phi_duckdb_open(&error) : NULL;
    int result = db ? phi_scope_open(&scope, argv[2], &(phi_scope_desc){0}, &config, &error) : -1;
    if (result == 0)
        phi_export_tables(&scope, &tables);
    const phi_stored_run run = tables.run;
    const size_t systems = tables.systems.count;
    PHI_AUTO char *line = NULL;
    for (size_t capacity = 0; result == 0 && getline(&line, &capacity, stdin) > 0;) {
        tables.run = run;
        tables.systems.count = systems;
        result = add_run(db, argv[1], &tables, line, &error);
    }
    if (result < 0)
        phi_say("%s", error.text);
    phi_run_tables_fini(&tables);
    phi_scope_close(&scope);
    phi_config_fini(&config);
    phi_duckdb_close(db);
    return result < 0;
}
