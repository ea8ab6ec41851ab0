#include "history/store.h"

#include "history/layout.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Spark and Hive pass over a name that starts with an underscore. */
#define INCOMING "_incoming"

enum { ABANDONED_SECONDS = 24 * 3600 };

static void put_cell(phi_duckdb *db, enum phi_column_type type, const void *cell)
{
    if (type == PHI_COLUMN_TEXT)
        phi_duckdb_put_text(db, *(const char *const *)cell);
    else if (type == PHI_COLUMN_FLAG)
        phi_duckdb_put_number(db, *(const bool *)cell);
    else /* Spark has no unsigned integers. */
        phi_duckdb_put_number(db, (int64_t)PHI_MIN(*(const uint64_t *)cell, (uint64_t)INT64_MAX));
}

static int fill(phi_duckdb *db, const phi_stored_table *table, phi_error *error)
{
    static const char *const types[] = {[PHI_COLUMN_NUMBER] = "BIGINT",
                                        [PHI_COLUMN_TEXT] = "VARCHAR",
                                        [PHI_COLUMN_FLAG] = "BOOLEAN"};
    PHI_AUTO char *columns = phi_strdup("");
    for (const phi_stored_column *column = table->columns; column->name; column++)
        phi_append(&columns, "%s\"%s\" %s", *columns ? ", " : "", column->name,
                   types[column->type]);
    if (phi_duckdb_run(db, error, "CREATE OR REPLACE TABLE %s (%s)", table->name, columns) < 0)
        return -1;
    phi_duckdb_begin_rows(db, table->name);
    for (size_t i = 0; i < table->row_count; i++) {
        const char *row = (const char *)table->rows + i * table->row_bytes;
        for (const phi_stored_column *column = table->columns; column->name; column++)
            put_cell(db, column->type, row + column->offset);
        phi_duckdb_end_row(db);
    }
    return phi_duckdb_end_rows(db, error);
}

/* Each text is spelt in hexadecimal, so none can be read as SQL. */
static void append_texts(char **sql, const phi_label_pairs *pairs, bool takes_values)
{
    phi_append(sql, "[");
    for (size_t i = 0; i < pairs->count; i++) {
        const char *text = takes_values ? pairs->items[i].value : pairs->items[i].key;
        PHI_AUTO char *hex = phi_zalloc(strlen(text) + 1, 2);
        for (size_t j = 0; text[j]; j++)
            snprintf(hex + 2 * j, 3, "%02x", (unsigned char)text[j]);
        phi_append(sql, "%sdecode(unhex('%s'))", i ? ", " : "", hex);
    }
    phi_append(sql, "]::VARCHAR[]");
}

static void append_map(char **sql, const char *name, const phi_label_pairs *pairs)
{
    phi_append(sql, ", map(");
    append_texts(sql, pairs, false);
    phi_append(sql, ", ");
    append_texts(sql, pairs, true);
    phi_append(sql, ") AS %s", name);
}

/* DuckDB writes into memory, so the slow part of an export leaves nothing on disk. */
static int encode(phi_duckdb *db, const phi_run_tables *tables, size_t index, int *fd,
                  phi_error *error)
{
    phi_stored_table table = phi_run_table(tables, index);
    PHI_AUTO char *maps = phi_strdup("");
    if (table.rows == &tables->run) {
        append_map(&maps, "labels", &tables->labels);
        append_map(&maps, "caveats", &tables->caveats);
    }
    if ((*fd = memfd_create(table.name, MFD_CLOEXEC)) < 0)
        return phi_fail(error, "cannot make a file in memory: %s", strerror(errno));
    if (fill(db, &table, error) < 0)
        return -1;
    /* trend opens these two for every run, and zstd is slow to start on each tiny column. */
    bool is_hot = table.rows == &tables->run || table.rows == tables->systems.items;
    return phi_duckdb_run(db, error,
                          "COPY (SELECT '%s' AS run%s, * FROM %s) TO '/proc/self/fd/%d' "
                          "(FORMAT parquet, COMPRESSION %s, USE_TMP_FILE false)",
                          tables->id, maps, table.name, *fd, is_hot ? "snappy" : "zstd");
}

/* These return 0 or an errno. */

static int make_parents(const char *path)
{
    PHI_AUTO char *copy = phi_strdup(path);
    for (char *slash = copy; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (access(copy, F_OK) != 0 && mkdir(copy, 0777) != 0 && errno != EEXIST)
            return errno;
    }
    return 0;
}

static int save(int from, const char *path)
{
    FILE *out = fopen(path, "wxe");
    if (!out)
        return errno;
    char buffer[1 << 16];
    ssize_t count;
    for (off_t at = 0; (count = pread(from, buffer, sizeof buffer, at)) > 0; at += count)
        fwrite(buffer, 1, (size_t)count, out);
    int failure = count < 0 || fflush(out) || ferror(out) || fsync(fileno(out)) ? errno : 0;
    return fclose(out) && !failure ? errno : failure;
}

/* A file gets its real name only when all are whole, in case somebody searches every folder. */
static int stage(const char *staging, const phi_run_tables *tables, const int *files)
{
    int failure = mkdir(staging, 0777) ? errno : 0;
    for (int is_naming = 0; is_naming < 2; is_naming++) {
        for (size_t i = 0; !failure && i < PHI_STORED_TABLES; i++) {
            const char *table = phi_run_table(tables, i).name;
            PHI_AUTO char *part = phi_format("%s/%s.part", staging, table);
            PHI_AUTO char *whole = phi_format("%s/%s.parquet", staging, table);
            failure = !is_naming ? save(files[i], part) : rename(part, whole) ? errno : 0;
        }
    }
    return failure;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

static void remove_staging(const char *staging)
{
    nftw(staging, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
}

/* By age, since its writer may be on another machine. */
static void remove_abandoned(const char *history)
{
    PHI_AUTO char *literal = phi_text_as_pattern(history);
    PHI_AUTO char *pattern = phi_format("%s/" INCOMING "/export-*", literal);
    glob_t found;
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return;
    struct stat status;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (lstat(found.gl_pathv[i], &status) == 0 &&
            status.st_mtime < time(NULL) - ABANDONED_SECONDS)
            remove_staging(found.gl_pathv[i]);
    globfree(&found);
}

static enum phi_stored publish(const char *history, const char *folder,
                               const phi_run_tables *tables, const int *files, phi_error *error)
{
    uint64_t unique = (uint64_t)getpid();
    (void)!getrandom(&unique, sizeof unique, 0);
    PHI_AUTO char *staging = phi_format("%s/" INCOMING "/export-%016" PRIx64, history, unique);
    PHI_AUTO char *target = phi_format("%s/%s", history, folder);

    /* A job that is cancelled now finishes first. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int failure = make_parents(staging) ?: stage(staging, tables, files) ?: make_parents(target);
    bool has_lost = false;
    if (!failure && rename(staging, target) != 0) {
        failure = errno;
        has_lost = failure == EEXIST || failure == ENOTEMPTY;
    }
    if (failure)
        remove_staging(staging);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure && !has_lost)
        return phi_fail(error, "cannot add the run to %s: %s", history, strerror(failure));
    remove_abandoned(history);
    return has_lost ? PHI_STORED_BEFORE : PHI_STORED;
}

typedef struct {
    const phi_label_pairs *labels;
    bool are_same;
} comparison;

static void compare_labels(void *context, const phi_cell *cells)
{
    comparison *with = context;
    with->are_same = cells[0].count == with->labels->count && cells[1].count == cells[0].count;
    for (size_t i = 0; with->are_same && i < cells[0].count; i++) {
        const char *value = phi_label_pairs_find(with->labels, cells[0].items[i]);
        with->are_same = value && strcmp(value, cells[1].items[i]) == 0;
    }
}

static enum phi_stored compare_with_stored(phi_engine *engine, const char *folder,
                                           const phi_run_tables *tables, phi_error *error)
{
    comparison with = {.labels = &tables->labels};
    phi_table_scan scan = {"runs",
                           &folder,
                           1,
                           "map_keys(labels), map_values(labels)",
                           2,
                           .take = compare_labels,
                           .context = &with};
    if (engine->scan(engine, &scan, error) < 0)
        return PHI_NOT_STORED;
    return with.are_same ? PHI_STORED_BEFORE : PHI_STORED_WITH_OTHER_LABELS;
}

static enum phi_stored add(phi_duckdb *db, const char *history, const char *folder,
                           const phi_run_tables *tables, phi_error *error)
{
    int files[PHI_STORED_TABLES], result = 0;
    size_t count = 0;
    for (; result == 0 && count < PHI_STORED_TABLES; count++)
        result = encode(db, tables, count, &files[count], error);
    if (result == 0)
        result = publish(history, folder, tables, files, error);
    while (count--)
        if (files[count] >= 0)
            close(files[count]);
    return result;
}

enum phi_stored phi_store_run(phi_duckdb *db, const char *history, const phi_run_tables *tables,
                              phi_error *error)
{
    PHI_AUTO char *inside = phi_format("%s/", history);
    int failure = make_parents(inside);
    if (failure)
        return phi_fail(error, "cannot make the folder %s: %s", history, strerror(failure));
    phi_engine *engine = phi_engine_open_local(history, error);
    if (!engine)
        return PHI_NOT_STORED;
    PHI_AUTO char *folder = phi_layout_run(tables);
    enum phi_stored result = phi_layout_check(engine, history, error) < 0
                                 ? PHI_NOT_STORED
                                 : add(db, history, folder, tables, error);
    if (result == PHI_STORED_BEFORE)
        result = compare_with_stored(engine, folder, tables, error);
    engine->close(engine);
    return result;
}
