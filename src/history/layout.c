#include "history/layout.h"

#include "util/text.h"

#include <time.h>
#include <xxhash.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyz0123456789_-"

enum { NAME_BYTES_MAX = 48, HASH_BYTES = 9 };

char *phi_layout_heap(const char *heap)
{
    PHI_AUTO char *name = phi_text_lower(phi_strdup(heap));
    size_t length = strlen(name);
    if (strspn(name, PLAIN) == length && length <= NAME_BYTES_MAX)
        return phi_format("schema=%d/heap=%s", PHI_SCHEMA_VERSION, name);
    uint32_t hash = (uint32_t)XXH3_64bits(name, length);
    for (char *at = name; *(at += strspn(at, PLAIN));)
        *at = '_';
    return phi_format("schema=%d/heap=%.*s-%08x", PHI_SCHEMA_VERSION, NAME_BYTES_MAX - HASH_BYTES,
                      name, hash);
}

char *phi_layout_run(const phi_run_tables *tables)
{
    PHI_AUTO char *heap = phi_layout_heap(tables->run.heap);
    struct tm day = {0};
    gmtime_r(&(time_t){(time_t)(tables->run.recorded_unix_us / 1000000)}, &day);
    return phi_format("%s/day=%04d-%02d-%02d/run=%s", heap, day.tm_year + 1900, day.tm_mon + 1,
                      day.tm_mday, tables->id);
}

static const char *last_value(const char *path)
{
    const char *sign = strrchr(path, '=');
    return sign ? sign + 1 : path;
}

const char *phi_layout_id(const char *folder) { return last_value(folder); }

int phi_layout_check(phi_engine *engine, const char *history, phi_error *error)
{
    phi_texts schemas = {0};
    int result = engine->list(engine, "schema=*", &schemas, error);
    for (size_t i = 0; result == 0 && i < schemas.count; i++) {
        long version = strtol(last_value(schemas.items[i]), NULL, 10);
        if (version > PHI_SCHEMA_VERSION)
            result = phi_fail(error,
                              "%s has runs in schema %ld, and this panoheap knows only schema %d; "
                              "use a newer panoheap",
                              history, version, PHI_SCHEMA_VERSION);
    }
    phi_texts_fini(&schemas);
    return result;
}

static int refuse_heap(phi_engine *engine, const char *history, const char *heap, phi_error *error)
{
    phi_texts heaps = {0};
    if (engine->list(engine, "schema=*/heap=*", &heaps, error) < 0)
        return -1;
    PHI_AUTO char *others = phi_strdup("");
    for (size_t i = 0; i < heaps.count; i++)
        if (strcasecmp(last_value(heaps.items[i]), heap) != 0)
            phi_append(&others, "%s%s", *others ? ", " : "", last_value(heaps.items[i]));
    phi_texts_fini(&heaps);
    PHI_AUTO char *quoted = phi_text_quoted_path(history);
    if (*others)
        return phi_fail(error, "%s has no run of the heap '%s'; --heap takes %s", history, heap,
                        others);
    return phi_fail(error,
                    "%s has no runs; add one with: panoheap export game.pht --format parquet -o %s "
                    "--label commit=abc",
                    history, quoted);
}

static int list_readable(phi_engine *engine, const char *history, const char *folder_pattern,
                         phi_texts *folders, phi_error *error)
{
    PHI_AUTO char *pattern = phi_format("%s/runs.parquet", folder_pattern);
    if (engine->list(engine, pattern, folders, error) < 0)
        return -1;
    for (size_t i = 0; i < folders->count; i++) {
        char *path = folders->items[i];
        path[strlen(path) - strlen("/runs.parquet")] = '\0';
        /* These names go into SQL and into patterns. */
        if (path[strspn(path, PLAIN "=/")])
            return phi_fail(error, "panoheap did not write %s/%s; move it out of the history",
                            history, path);
    }
    return 0;
}

static void add_others(const phi_texts *all, const phi_texts *known, phi_texts *others)
{
    phi_strings set = {0};
    for (size_t i = 0; i < known->count; i++)
        phi_strings_intern(&set, known->items[i]);
    for (size_t i = 0; i < all->count; i++)
        if (!phi_strings_find(&set, all->items[i], &(uint32_t){0}))
            *PHI_PUSH(others) = phi_strdup(all->items[i]);
    phi_strings_fini(&set);
}

int phi_layout_list(phi_engine *engine, const char *history, const char *heap, phi_texts *folders,
                    phi_texts *unread, phi_error *error)
{
    PHI_AUTO char *top = phi_layout_heap(heap);
    PHI_AUTO char *pattern = phi_format("%s/day=*/run=*", top);
    /* In this order, a run that is added meanwhile is not taken for unreadable. */
    phi_texts all = {0};
    int result = phi_layout_check(engine, history, error);
    result = result ?: engine->list(engine, pattern, &all, error);
    result = result ?: list_readable(engine, history, pattern, folders, error);
    if (result == 0)
        add_others(&all, folders, unread);
    phi_texts_fini(&all);
    if (result < 0 || folders->count)
        return result;
    if (unread->count)
        return phi_fail(error,
                        "cannot read %s/%s/runs.parquet, nor any other run; check that it is "
                        "there, and its permissions",
                        history, unread->items[0]);
    return refuse_heap(engine, history, heap, error);
}
