/* The types and prototypes are those of DuckDB's stable C API, so that the build needs no header.
 */
#include "history/duckdb.h"

#include "util/install.h"
#include "util/text.h"

#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

enum { TYPE_BIGINT = 5, TYPE_VARCHAR = 17, TYPE_LIST = 24, INLINED_BYTES_MAX = 12 };

typedef struct {
    uint64_t opaque[6];
} result;

typedef union {
    struct {
        uint32_t length;
        char prefix[4];
        const char *bytes;
    } outside;
    struct {
        uint32_t length;
        char bytes[INLINED_BYTES_MAX];
    } inlined;
} string;

typedef struct {
    uint64_t offset, length;
} list_entry;

/* Those that return int return 0 for success. */
#define FUNCTIONS(X)                                                                               \
    X(int, open, const char *, void **)                                                            \
    X(void, close, void **)                                                                        \
    X(int, connect, void *, void **)                                                               \
    X(void, disconnect, void **)                                                                   \
    X(int, query, void *, const char *, result *)                                                  \
    X(void, destroy_result, result *)                                                              \
    X(const char *, result_error, result *)                                                        \
    X(uint64_t, column_count, result *)                                                            \
    X(unsigned, column_type, result *, uint64_t)                                                   \
    X(void *, fetch_chunk, result)                                                                 \
    X(void, destroy_data_chunk, void **)                                                           \
    X(uint64_t, data_chunk_get_size, void *)                                                       \
    X(void *, data_chunk_get_vector, void *, uint64_t)                                             \
    X(void *, vector_get_data, void *)                                                             \
    X(uint64_t *, vector_get_validity, void *)                                                     \
    X(void *, vector_get_column_type, void *)                                                      \
    X(unsigned, get_type_id, void *)                                                               \
    X(void, destroy_logical_type, void **)                                                         \
    X(void *, list_vector_get_child, void *)                                                       \
    X(int, appender_create, void *, const char *, const char *, void **)                           \
    X(int, appender_end_row, void *)                                                               \
    X(int, appender_destroy, void **)                                                              \
    X(int, append_int64, void *, int64_t)                                                          \
    X(int, append_varchar, void *, const char *)                                                   \
    X(int, append_null, void *)

#define DECLARE(type, name, ...) type (*(name))(__VA_ARGS__);

struct phi_duckdb {
    FUNCTIONS(DECLARE)
    void *database, *connection, *appender;
    int append_failure;
};

#define IN_OWN_FOLDER "panoheap-duckdb/lib/libduckdb.so"

/* The user's choice, or what get-duckdb installed; NULL if there is neither. */
static char *find_library(void)
{
    const char *chosen = getenv("PANOHEAP_DUCKDB"), *data = getenv("XDG_DATA_HOME"),
               *home = getenv("HOME");
    if (chosen && *chosen)
        return phi_strdup(chosen);
    char *path = phi_install_library(IN_OWN_FOLDER);
    if (path)
        return path;
    if (data && *data == '/')
        path = phi_format("%s/" IN_OWN_FOLDER, data);
    else if (home && *home == '/')
        path = phi_format("%s/.local/share/" IN_OWN_FOLDER, home);
    if (path && access(path, F_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static void *load_library(void)
{
    static const char *const system_names[] = {"libduckdb.so.2.0", "libduckdb.so.1.5",
                                               "libduckdb.so"};
    PHI_AUTO char *path = find_library();
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    for (size_t i = 0; !path && !library && i < PHI_COUNT(system_names); i++)
        library = dlopen(system_names[i], RTLD_NOW);
    return library;
}

static int refuse(phi_error *error)
{
    PHI_AUTO char *cause = phi_strdup(dlerror() ?: "");
    PHI_AUTO char *script = phi_install_data("get-duckdb");
    PHI_AUTO char *command = phi_text_quoted_path(script ?: "get-duckdb");
    return phi_fail(error,
                    "a history needs DuckDB 1.3 or later (%s). To install it, run %s; or name "
                    "your own libduckdb.so in PANOHEAP_DUCKDB",
                    cause, command);
}

static int load(phi_duckdb *db, phi_error *error)
{
    void *library = load_library();
    if (!library)
        return refuse(error);
#define LOAD(type, name, ...) &&(db->name = dlsym(library, "duckdb_" #name))
    return true FUNCTIONS(LOAD) ? 0 : refuse(error);
}

static int start(phi_duckdb *db, phi_error *error)
{
    if (db->open(NULL, &db->database) || db->connect(db->database, &db->connection))
        return phi_fail(error, "DuckDB could not start; is memory short?");
    /* It would fetch extensions from the network, and spill into the current folder. */
    return phi_duckdb_run(db, error,
                          "SET autoinstall_known_extensions = false;"
                          "SET autoload_known_extensions = false;"
                          "SET temp_directory = '';"
                          "SET enable_external_file_cache = false");
}

phi_duckdb *phi_duckdb_open(phi_error *error)
{
    phi_duckdb *db = phi_zalloc(1, sizeof *db);
    /* Its threads inherit this mask, and so cannot take a signal that the caller holds back. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool has_started = load(db, error) == 0 && start(db, error) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (has_started)
        return db;
    phi_duckdb_close(db);
    return NULL;
}

void phi_duckdb_close(phi_duckdb *db)
{
    if (db && db->connection)
        db->disconnect(&db->connection);
    if (db && db->database)
        db->close(&db->database);
    free(db);
}

/* A column of one chunk, with room for the texts of one cell. */
typedef struct {
    unsigned type;
    const void *data;
    const uint64_t *validity; /* NULL if no value is NULL */
    const string *items;
    const uint64_t *item_validity;
    PHI_VECTOR(char) bytes;
    PHI_VECTOR(const char *) texts;
} column;

static bool is_valid(const uint64_t *validity, uint64_t row)
{
    return !validity || validity[row / 64] >> (row % 64) & 1;
}

static void aim(phi_duckdb *db, column *at, void *vector, unsigned type)
{
    at->type = type;
    at->data = db->vector_get_data(vector);
    at->validity = db->vector_get_validity(vector);
    if (type != TYPE_LIST)
        return;
    void *child = db->list_vector_get_child(vector);
    void *child_type = db->vector_get_column_type(child);
    at->type = db->get_type_id(child_type) == TYPE_VARCHAR ? TYPE_LIST : 0;
    db->destroy_logical_type(&child_type);
    at->items = db->vector_get_data(child);
    at->item_validity = db->vector_get_validity(child);
}

/* DuckDB's strings have no terminator. */
static void copy_texts(column *at, const string *strings, const uint64_t *validity,
                       list_entry range)
{
    size_t bytes = 0;
    for (uint64_t i = range.offset; i < range.offset + range.length; i++)
        bytes += (is_valid(validity, i) ? strings[i].inlined.length : 0) + (size_t)1;
    PHI_RESERVE(&at->bytes, bytes);
    at->texts.count = 0;
    char *end = at->bytes.items;
    for (uint64_t i = range.offset; end && i < range.offset + range.length; i++) {
        size_t length = is_valid(validity, i) ? strings[i].inlined.length : 0;
        *PHI_PUSH(&at->texts) = end;
        end = mempcpy(
            end, length <= INLINED_BYTES_MAX ? strings[i].inlined.bytes : strings[i].outside.bytes,
            length);
        *end++ = '\0';
    }
}

static phi_cell read_cell(column *at, uint64_t row)
{
    phi_cell cell = {.text = ""};
    if (!is_valid(at->validity, row))
        return cell;
    if (at->type == TYPE_BIGINT) {
        cell.number = ((const int64_t *)at->data)[row];
    } else if (at->type == TYPE_VARCHAR) {
        copy_texts(at, at->data, NULL, (list_entry){row, 1});
        cell.text = at->bytes.items;
    } else if (at->type == TYPE_LIST) {
        copy_texts(at, at->items, at->item_validity, ((const list_entry *)at->data)[row]);
        cell.items = at->texts.items;
        cell.count = at->texts.count;
    }
    return cell;
}

static void read_rows(phi_duckdb *db, result *answer, phi_row_taker *take, void *context)
{
    size_t count = db->column_count(answer);
    PHI_AUTO column *columns = phi_zalloc(count, sizeof *columns);
    PHI_AUTO phi_cell *cells = phi_zalloc(count, sizeof *cells);
    for (void *chunk; (chunk = db->fetch_chunk(*answer)); db->destroy_data_chunk(&chunk)) {
        for (size_t i = 0; i < count; i++)
            aim(db, &columns[i], db->data_chunk_get_vector(chunk, i), db->column_type(answer, i));
        for (uint64_t row = 0, rows = db->data_chunk_get_size(chunk); row < rows; row++) {
            for (size_t i = 0; i < count; i++)
                cells[i] = read_cell(&columns[i], row);
            take(context, cells);
        }
    }
    for (size_t i = 0; i < count; i++) {
        free(columns[i].bytes.items);
        free(columns[i].texts.items);
    }
}

int phi_duckdb_select(phi_duckdb *db, const char *sql, phi_row_taker *take, void *context,
                      phi_error *error)
{
    result answer = {0};
    int status = db->query(db->connection, sql, &answer) ? -1 : 0;
    if (status < 0) {
        const char *message = db->result_error(&answer) ?: "DuckDB gave no reason";
        phi_fail(error, "%.*s", (int)strcspn(message, "\n"), message);
    } else if (take) {
        read_rows(db, &answer, take, context);
    }
    db->destroy_result(&answer);
    return status;
}

int phi_duckdb_run(phi_duckdb *db, phi_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PHI_AUTO char *sql = phi_vformat(format, arguments);
    va_end(arguments);
    return phi_duckdb_select(db, sql, NULL, NULL, error);
}

void phi_duckdb_begin_rows(phi_duckdb *db, const char *table)
{
    db->append_failure = db->appender_create(db->connection, NULL, table, &db->appender);
}

void phi_duckdb_put_number(phi_duckdb *db, int64_t number)
{
    db->append_failure = db->append_failure ?: db->append_int64(db->appender, number);
}

void phi_duckdb_put_text(phi_duckdb *db, const char *text)
{
    if (!db->append_failure)
        db->append_failure =
            text ? db->append_varchar(db->appender, text) : db->append_null(db->appender);
}

void phi_duckdb_end_row(phi_duckdb *db)
{
    db->append_failure = db->append_failure ?: db->appender_end_row(db->appender);
}

int phi_duckdb_end_rows(phi_duckdb *db, phi_error *error)
{
    return db->appender_destroy(&db->appender) || db->append_failure
               ? phi_fail(error, "DuckDB did not take all rows; is memory short?")
               : 0;
}
