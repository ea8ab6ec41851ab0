/* DuckDB reads the files. Opening one costs far more than its rows, so the answer to a repeated
 * scan is kept in the user's cache, with a stamp of each row's file. */
#include "history/duckdb.h"
#include "util/cache.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* With fewer files to open, writing the cache would not pay. */
enum { UNCACHED_FILES_MAX = 100 };

typedef struct {
    phi_engine engine;
    char *history;
    int folder;
    char *root;     /* the same folder, in a form that DuckDB cannot take for a pattern or a URL */
    phi_duckdb *db; /* NULL until the first scan */
} local;

static int list(phi_engine *engine, const char *pattern, phi_texts *paths, phi_error *error)
{
    local *self = (local *)engine;
    PHI_AUTO char *whole = phi_format("%s/%s", self->root, pattern);
    glob_t found;
    /* Otherwise the runs in a folder that cannot be read would be missing without a word. */
    int result = glob(whole, GLOB_ERR, NULL, &found);
    if (result == GLOB_NOMATCH || (result == GLOB_ABORTED && errno == ENOENT))
        return 0;
    if (result)
        return phi_fail(error, "cannot read all of %s: %s", self->history, strerror(errno));
    for (size_t i = 0; i < found.gl_pathc; i++)
        *PHI_PUSH(paths) = phi_strdup(found.gl_pathv[i] + strlen(self->root) + 1);
    globfree(&found);
    return 0;
}

static char *path_of(const local *self, const phi_table_scan *scan, size_t index)
{
    return phi_format("%s/%s/%s.parquet", self->root, scan->folders[index], scan->table);
}

/* The FROM and WHERE of the scan, for the folders that `is_wanted` marks, or all if it is NULL. */
static char *spell_source(const local *self, const phi_table_scan *scan, const bool *is_wanted)
{
    char *sql = NULL;
    size_t length, count = 0;
    FILE *out = open_memstream(&sql, &length);
    if (!out)
        phi_out_of_memory();
    fputs("FROM read_parquet([", out);
    for (size_t i = 0; i < scan->folder_count; i++) {
        if (is_wanted && !is_wanted[i])
            continue;
        PHI_AUTO char *path = path_of(self, scan, i);
        fprintf(out, "%s'%s'", count++ ? "," : "", path);
    }
    fprintf(out, "], hive_partitioning = false) WHERE %s", scan->condition ?: "true");
    if (fclose(out) != 0)
        phi_out_of_memory();
    return sql;
}

static int list_files(local *self, const phi_table_scan *scan, phi_error *error)
{
    /* To keep the order, DuckDB would set up a batch for each file, which costs more than its rows.
     */
    if (phi_duckdb_run(self->db, error,
                       "SET preserve_insertion_order = false;"
                       "CREATE OR REPLACE TABLE files (position BIGINT, path VARCHAR, "
                       "stamp BIGINT)") < 0)
        return -1;
    phi_duckdb_begin_rows(self->db, "files");
    for (size_t i = 0; i < scan->folder_count; i++) {
        PHI_AUTO char *path = path_of(self, scan, i);
        struct stat file;
        if (stat(path, &file) != 0)
            file = (struct stat){0}; /* the scan will say so */
        const int64_t marks[] = {file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
        uint64_t seed = XXH3_64bits(scan->folders[i], strlen(scan->folders[i]));
        phi_duckdb_put_number(self->db, (int64_t)i);
        phi_duckdb_put_text(self->db, path);
        phi_duckdb_put_number(self->db, (int64_t)XXH3_64bits_withSeed(marks, sizeof marks, seed));
        phi_duckdb_end_row(self->db);
    }
    return phi_duckdb_end_rows(self->db, error);
}

typedef struct {
    bool *is_new;
    size_t count;
} new_files;

static void mark_new(void *context, const phi_cell *cells)
{
    new_files *files = context;
    files->is_new[cells[0].number] = true;
    files->count++;
}

/* Fills the table `answer`, from the cache as far as that goes. Returns how many files it read. */
static ssize_t gather(local *self, const phi_table_scan *scan, const char *cache, phi_error *error)
{
    PHI_AUTO bool *is_new = phi_zalloc(scan->folder_count, sizeof *is_new);
    new_files files = {is_new, 0};
    phi_error ignored;
    bool is_cached =
        phi_duckdb_run(self->db, &ignored,
                       "CREATE OR REPLACE TABLE answer AS FROM read_parquet('%s') "
                       "WHERE stamp IN (SELECT stamp FROM files)",
                       cache) == 0 &&
        phi_duckdb_select(self->db, "SELECT position FROM files ANTI JOIN answer USING (stamp)",
                          mark_new, &files, &ignored) == 0;
    if (is_cached && !files.count)
        return 0;
    PHI_AUTO char *source = spell_source(self, scan, is_cached ? is_new : NULL);
    if (phi_duckdb_run(self->db, error,
                       "%s SELECT found.* EXCLUDE (path), stamp FROM (SELECT %s, filename AS path "
                       "%s) AS found JOIN files USING (path)",
                       is_cached ? "INSERT INTO answer" : "CREATE OR REPLACE TABLE answer AS",
                       scan->columns, source) < 0)
        return -1;
    return (ssize_t)(is_cached ? files.count : scan->folder_count);
}

static char *name_cache(const local *self, const phi_table_scan *scan, int cache_folder)
{
    PHI_AUTO char *history = realpath(self->root, NULL);
    const char *first = scan->folders[0], *day = strstr(first, "/day=");
    PHI_AUTO char *question =
        phi_format("%s\n%.*s\n%s\n%s\n%s", history ?: "", day ? (int)(day - first) : 0, first,
                   scan->table, scan->columns, scan->condition ?: "");
    return phi_format("/proc/self/fd/%d/%016" PRIx64, cache_folder,
                      (uint64_t)XXH3_64bits(question, strlen(question)));
}

static void write_cache(local *self, const char *cache)
{
    PHI_AUTO char *part = phi_format("%s.XXXXXX", cache);
    int fd = mkostemp(part, O_CLOEXEC);
    if (fd < 0)
        return;
    phi_error ignored;
    if (phi_duckdb_run(self->db, &ignored,
                       "COPY answer TO '%s' (FORMAT parquet, USE_TMP_FILE false)", part) < 0 ||
        fsync(fd) != 0 || rename(part, cache) != 0)
        unlink(part);
    close(fd);
}

static int scan_with_cache(local *self, const phi_table_scan *scan, int cache_folder,
                           phi_error *error)
{
    PHI_AUTO char *cache = name_cache(self, scan, cache_folder);
    ssize_t opened = list_files(self, scan, error) < 0 ? -1 : gather(self, scan, cache, error);
    if (opened < 0)
        return -1;
    if (opened > UNCACHED_FILES_MAX)
        write_cache(self, cache);
    return phi_duckdb_select(self->db, "FROM answer", scan->take, scan->context, error);
}

/* DuckDB's message has our name for the folder. */
static int explain(const local *self, const phi_table_scan *scan, phi_error *error)
{
    phi_error cause = *error;
    char *root = strstr(cause.text, self->root);
    if (root)
        *root = '\0';
    return phi_fail(
        error, "cannot read the table %s: %s%s%s. If a run is damaged, remove its folder",
        scan->table, cause.text, root ? self->history : "", root ? root + strlen(self->root) : "");
}

static int run_scan(phi_engine *engine, const phi_table_scan *scan, phi_error *error)
{
    local *self = (local *)engine;
    if (!self->db && !(self->db = phi_duckdb_open(error)))
        return -1;
    int result, cache_folder = scan->is_repeated && scan->folder_count > UNCACHED_FILES_MAX
                                   ? phi_cache_open("history", true)
                                   : -1;
    if (cache_folder >= 0) {
        result = scan_with_cache(self, scan, cache_folder, error);
        phi_cache_sweep(cache_folder);
    } else {
        PHI_AUTO char *source = spell_source(self, scan, NULL);
        PHI_AUTO char *sql = phi_format("SELECT %s %s", scan->columns, source);
        result = phi_duckdb_select(self->db, sql, scan->take, scan->context, error);
    }
    return result < 0 ? explain(self, scan, error) : 0;
}

static void close_engine(phi_engine *engine)
{
    local *self = (local *)engine;
    phi_duckdb_close(self->db);
    close(self->folder);
    free(self->root);
    free(self->history);
    free(self);
}

phi_engine *phi_engine_open_local(const char *history, phi_error *error)
{
    int folder = open(history, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        phi_fail(error,
                 "cannot open %s: %s. A history is a folder that `panoheap export --format "
                 "parquet` writes",
                 history, strerror(errno));
        return NULL;
    }
    local *self = phi_zalloc(1, sizeof *self);
    *self = (local){{list, run_scan, close_engine},
                    phi_strdup(history),
                    folder,
                    .root = phi_format("/proc/self/fd/%d", folder)};
    return &self->engine;
}
