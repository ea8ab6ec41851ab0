/* What reads a history's files: DuckDB in this process, or Spark at the other end of a socket.
 * Both get the same SQL, which never holds a user's text. */
#ifndef PHI_HISTORY_ENGINE_H
#define PHI_HISTORY_ENGINE_H

#include "util/memory.h"
#include "util/message.h"

#include <stdbool.h>
#include <stdint.h>

/* An integer, a text or a list of texts. The other members, and all of a NULL, are 0 and "". */
typedef struct {
    int64_t number;
    const char *text;
    const char *const *items;
    size_t count;
} phi_cell;

/* The cells last until it returns. */
typedef void phi_row_taker(void *context, const phi_cell *cells);

/* SELECT columns FROM the table's file in each folder WHERE condition. */
typedef struct {
    const char *table;
    const char *const *folders; /* of runs, relative to the history */
    size_t folder_count;
    const char *columns;
    size_t column_count;
    const char *condition; /* NULL for all rows */
    bool is_repeated;      /* the next call will ask the same of nearly the same folders */
    phi_row_taker *take;
    void *context;
} phi_table_scan;

typedef struct phi_engine phi_engine;

/* Each returns 0, or -1 with `error` filled. */
struct phi_engine {
    /* Adds the paths that match a shell pattern. Both are relative to the history. */
    int (*list)(phi_engine *engine, const char *pattern, phi_texts *paths, phi_error *error);
    int (*scan)(phi_engine *engine, const phi_table_scan *scan, phi_error *error);
    void (*close)(phi_engine *engine);
};

/* Both return NULL with `error` filled. examples/spark/trend.py describes the socket's protocol. */
phi_engine *phi_engine_open_local(const char *history, phi_error *error);
phi_engine *phi_engine_open_piped(int socket, phi_error *error);

#endif
