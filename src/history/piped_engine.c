/* Another process reads the files. examples/spark/trend.py is one, and describes the protocol. */
#include "history/engine.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
    phi_engine engine;
    FILE *in, *out;
} piped;

/* In place. */
static const char *from_hex(char *text)
{
    char *end = text;
    for (const char *at = text; at[0] && at[1]; at += 2)
        *end++ = (char)strtol((char[]){at[0], at[1], '\0'}, NULL, 16);
    *end = '\0';
    return text;
}

/* The texts of lists go into `room`, which has a place for each byte of the line. */
static bool split_row(char *line, phi_cell *cells, size_t count, const char **room)
{
    for (phi_cell *cell = cells; cell < cells + count; cell++) {
        char *word = strsep(&line, "\t\n");
        if (!word || !*word)
            return false;
        *cell = (phi_cell){.text = "", .items = room};
        char kind = *word++;
        if (kind == 'i')
            cell->number = strtoll(word, NULL, 10);
        else if (kind == 's')
            cell->text = from_hex(word);
        for (; kind == 'l' && strchr(word, ','); cell->count++)
            *room++ = from_hex(strsep(&word, ","));
    }
    return true;
}

static int read_answer(piped *self, size_t columns, phi_row_taker *take, void *context,
                       phi_error *error)
{
    PHI_AUTO phi_cell *cells = phi_zalloc(columns, sizeof *cells);
    PHI_AUTO PHI_VECTOR(const char *) room = {0};
    PHI_AUTO char *line = NULL;
    size_t capacity = 0;
    fputc('\n', self->out);
    fflush(self->out);
    for (ssize_t length; (length = getline(&line, &capacity, self->in)) > 0;) {
        if (*line == '\n')
            return 0;
        if (*line == '!')
            return phi_fail(error, "%s", from_hex(line + 1));
        PHI_RESERVE(&room, (size_t)length);
        if (!room.items || !split_row(line, cells, columns, room.items))
            break;
        take(context, cells);
    }
    return phi_fail(error, "the engine's answer broke off; see what it printed");
}

static void take_path(void *paths, const phi_cell *cells)
{
    *PHI_PUSH((phi_texts *)paths) = phi_strdup(cells[0].text);
}

static int list(phi_engine *engine, const char *pattern, phi_texts *paths, phi_error *error)
{
    piped *self = (piped *)engine;
    fprintf(self->out, "list\t%s", pattern);
    return read_answer(self, 1, take_path, paths, error);
}

static int run_scan(phi_engine *engine, const phi_table_scan *scan, phi_error *error)
{
    piped *self = (piped *)engine;
    fprintf(self->out, "select\tSELECT %s FROM files WHERE %s", scan->columns,
            scan->condition ?: "true");
    for (size_t i = 0; i < scan->folder_count; i++)
        fprintf(self->out, "\t%s/%s.parquet", scan->folders[i], scan->table);
    return read_answer(self, scan->column_count, scan->take, scan->context, error);
}

static void close_engine(phi_engine *engine)
{
    piped *self = (piped *)engine;
    if (self->in)
        fclose(self->in);
    if (self->out)
        fclose(self->out);
    free(self);
}

phi_engine *phi_engine_open_piped(int socket, phi_error *error)
{
    piped *self = phi_zalloc(1, sizeof *self);
    self->engine = (phi_engine){list, run_scan, close_engine};
    if ((self->in = fdopen(socket, "r")) && (self->out = fdopen(dup(socket), "w")))
        return &self->engine;
    phi_fail(error, "cannot reach an engine through descriptor %d: %s", socket, strerror(errno));
    close_engine(&self->engine);
    return NULL;
}
