/* RFC 4180, with a row for each frame and system. No row is a total, so columns can be summed. */
#include "analysis/system_frames.h"
#include "present/export/export.h"
#include "present/export/labels.h"

#include <inttypes.h>
#include <string.h>

/* About 15 MB, and a quarter of the rows that a spreadsheet holds. */
enum { MANY_IDLE_ROWS = 250000 };

typedef struct {
    FILE *out;
    phi_labels labels;
    uint64_t idle_rows, sample_bytes;
} writer;

/* A spreadsheet would run a cell that starts like a formula, even in quotes. */
static void write_text(FILE *out, const char *text)
{
    char first = text[strspn(text, " ")];
    fputs(first && strchr("=+-@", first) ? "\"'" : "\"", out);
    for (; *text; text++) {
        if (*text == '"')
            putc('"', out);
        putc(*text, out);
    }
    putc('"', out);
}

static void write_row(writer *table, const phi_frame_row *frame, const phi_system_row *system)
{
    const uint64_t figures[] = {system->flow.allocated.blocks,
                                system->flow.freed.blocks,
                                system->flow.allocated.bytes,
                                system->flow.freed.bytes,
                                system->live.bytes,
                                system->live.blocks,
                                system->peak_bytes,
                                system->allocator_ns,
                                frame->start_ns,
                                frame->duration_ns,
                                frame->live.bytes,
                                frame->peak_bytes};
    fprintf(table->out, "%u,", frame->frame);
    write_text(table->out, phi_label(&table->labels, system->name));
    for (size_t i = 0; i < PHI_COUNT(figures); i++)
        fprintf(table->out, ",%" PRIu64, figures[i]);
    if (table->sample_bytes)
        fprintf(table->out, ",%" PRIu64 ",%" PRIu64,
                phi_error_bytes(table->sample_bytes, system->live_variance),
                phi_error_bytes(table->sample_bytes, frame->variances.live));
    putc('\n', table->out);
}

static void write_frame(void *self, const phi_frame_row *frame, const phi_system_row *systems,
                        size_t count)
{
    writer *table = self;
    bool written = false;
    for (size_t i = 0; i < count; i++) {
        /* A large game has hundreds of automatic groups, nearly all idle in any one frame. */
        if (systems[i].changed || (systems[i].live.blocks && !systems[i].automatic)) {
            write_row(table, frame, &systems[i]);
            written = true;
            if (!systems[i].changed && ++table->idle_rows == MANY_IDLE_ROWS)
                phi_say("by frame %u, %s rows only repeat a system that did not change; "
                        "--format csv-changes leaves such rows out",
                        frame->frame, phi_show_count(MANY_IDLE_ROWS).text);
        }
    }
    if (!written)
        write_row(table, frame, &(phi_system_row){.name = ""});
}

static void write_table(const phi_export *job, enum phi_visited_systems which)
{
    writer table = {.out = job->out, .sample_bytes = phi_scope_sample_bytes(job->scope)};
    fputs("frame,system,allocations,frees,allocated_bytes,freed_bytes,live_bytes,live_blocks,"
          "peak_bytes,allocator_ns,frame_start_ns,frame_duration_ns,frame_live_bytes,frame_peak_"
          "bytes",
          job->out);
    fputs(table.sample_bytes ? ",error_bytes,frame_error_bytes\n" : "\n", job->out);
    phi_query *query = phi_query_new(job->scope, sizeof *query);
    phi_frames_visit(query, which, write_frame, &table);
    phi_query_free(query);
    phi_labels_fini(&table.labels);
}

void phi_export_csv(const phi_export *job) { write_table(job, PHI_IDLE_SYSTEMS_TOO); }

void phi_export_csv_changes(const phi_export *job) { write_table(job, PHI_CHANGED_SYSTEMS); }
