#include "present/export/export.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "history/labels.h"
#include "history/layout.h"
#include "history/store.h"
#include "present/export/parquet.h"
#include "util/sink.h"
#include "util/text.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *name;
    void (*write)(const phi_export *job); /* NULL for a history */
    const char *viewer;
    bool has_metric, binary;
} format;

static const format formats[] = {
    {"folded", phi_export_folded, "flamegraph.pl", .has_metric = true},
    {"pprof", phi_export_pprof, "go tool pprof -top", .has_metric = true, .binary = true},
    {"massif", phi_export_massif, .viewer = "ms_print"},
    {"heaptrack", phi_export_heaptrack, .viewer = "heaptrack --analyze"},
    {"perfetto", phi_export_perfetto, .viewer = "Perfetto or chrome://tracing"},
    {"csv", phi_export_csv, .viewer = "a spreadsheet"},
    {"csv-changes", phi_export_csv_changes, .viewer = "a spreadsheet"},
    {"parquet", .write = NULL},
};

static const char *const metrics[PHI_METRICS] = {
    [PHI_METRIC_CALLS] = "calls",
    [PHI_METRIC_ALLOCATED_BYTES] = "allocated-bytes",
    [PHI_METRIC_PEAK_BYTES] = "peak-bytes",
    [PHI_METRIC_LIVE_BYTES] = "live-bytes",
    [PHI_METRIC_LIVE_BLOCKS] = "live-blocks",
};

#define FORMATS "folded, pprof, massif, heaptrack, perfetto, csv, csv-changes or parquet"
#define METRICS "calls, allocated-bytes, peak-bytes, live-bytes or live-blocks"

typedef struct {
    const char *format_name, *metric_name, *output; /* as typed; NULL if absent */
    phi_words labels;
    const format *format;
    enum phi_metric metric;
} request;

static bool choose_format(phi_input *input, request *wanted)
{
    if (!wanted->format_name)
        return phi_input_refuse(input, "export needs --format: " FORMATS);
    for (size_t i = 0; i < PHI_COUNT(formats); i++)
        if (strcasecmp(formats[i].name, wanted->format_name) == 0)
            wanted->format = &formats[i];
    return wanted->format ||
           phi_input_refuse(input, "--format takes " FORMATS ", not '%s'", wanted->format_name);
}

static bool choose_metric(phi_input *input, request *wanted)
{
    if (!wanted->metric_name)
        return true;
    for (wanted->metric = 0; wanted->metric < PHI_METRICS; wanted->metric++)
        if (strcasecmp(metrics[wanted->metric], wanted->metric_name) == 0)
            return true;
    return phi_input_refuse(input, "--metric takes " METRICS ", not '%s'", wanted->metric_name);
}

static bool check_request(phi_input *input, request *wanted)
{
    if (!choose_format(input, wanted) || !choose_metric(input, wanted) || !wanted->format)
        return false;
    if (wanted->labels.count && wanted->format->write)
        return phi_input_refuse(input, "only --format parquet keeps a --label");
    if (wanted->output && strcmp(wanted->output, "-") == 0)
        wanted->output = NULL;
    if (phi_input_reads(input, NULL, wanted->output))
        return phi_input_refuse(input, "%s is the trace itself or its config; give -o another name",
                                wanted->output);
    if (!wanted->output && wanted->format->binary && isatty(STDOUT_FILENO))
        return phi_input_refuse(input, "%s is not text; name a file with -o", wanted->format->name);
    if (wanted->metric_name && !wanted->format->has_metric)
        phi_say("--metric makes no difference to %s", wanted->format->name);
    if (input->view.has_top || input->view.json)
        phi_say("--top and --json make no difference to an export, which is always whole");
    return true;
}

static void say_outcome(enum phi_stored outcome, const char *history, const phi_run_tables *tables)
{
    PHI_AUTO char *folder = phi_layout_run(tables);
    PHI_AUTO char *quoted = phi_text_quoted_path(history);
    PHI_AUTO char *key =
        phi_text_quoted(tables->labels.count ? tables->labels.items[0].key : "program");
    PHI_AUTO char *heap = phi_text_quoted(tables->run.heap);
    bool is_usual = strcmp(heap, "malloc") == 0;
    if (outcome == PHI_STORED)
        phi_say("added the run to %s; see the history with: panoheap trend %s --by %s%s%s", history,
                quoted, key, is_usual ? "" : " --heap ", is_usual ? "" : heap);
    else if (outcome == PHI_STORED_BEFORE)
        phi_say("%s has this run already, and counts it once", history);
    else
        phi_say("%s has this run already, with other labels, which it keeps; to change them, "
                "remove %s/%s and export again",
                history, history, folder);
}

static void add_run(phi_input *input, phi_duckdb *db, const char *history, phi_run_tables *tables)
{
    if (input->scope.trace->growing) {
        phi_input_refuse(input, "%s is still being recorded; export it when the game has ended",
                         input->scope.trace->path);
        return;
    }
    phi_error error;
    phi_export_tables(&input->scope, tables);
    enum phi_stored outcome = phi_store_run(db, history, tables, &error);
    if (outcome == PHI_NOT_STORED)
        phi_input_refuse(input, "%s", error.text);
    else
        say_outcome(outcome, history, tables);
}

static void add_to_history(phi_input *input, const char *history, const phi_words *labels)
{
    phi_run_tables tables = {0};
    phi_duckdb *db = NULL;
    phi_error error;
    if (!history || !*history)
        phi_input_refuse(input, "parquet adds the run to a folder; name it with -o");
    else if (strstr(history, "://"))
        phi_input_refuse(input, "-o takes a folder, not a URL; export to a folder, and copy that");
    else if (phi_label_pairs_parse("label", labels, &tables.labels, &tables.texts, &error) < 0 ||
             !(db = phi_duckdb_open(&error)))
        phi_input_refuse(input, "%s", error.text);
    else if (phi_input_load(input))
        add_run(input, db, history, &tables);
    phi_duckdb_close(db);
    phi_run_tables_fini(&tables);
}

static void write_export(phi_input *input, const request *wanted)
{
    phi_error error;
    if (!wanted->format->write) {
        add_to_history(input, wanted->output, &wanted->labels);
        return;
    }
    if (!phi_input_load(input))
        return;
    phi_sink *sink = phi_sink_open(wanted->output, wanted->format->binary, &error);
    if (sink)
        wanted->format->write(&(phi_export){&input->scope, wanted->metric, phi_sink_stream(sink)});
    if (!sink || phi_sink_close(sink, &error) < 0)
        phi_input_refuse(input, "%s", error.text);
    else if (wanted->output)
        phi_say("wrote %s; view it with %s", wanted->output, wanted->format->viewer);
}

int phi_command_export(int argc, char **argv)
{
    request wanted = {.metric = PHI_METRIC_ALLOCATED_BYTES};
    const phi_option options[] = {
        {"format", "FORMAT",
         "folded, pprof, massif, heaptrack, perfetto, csv,\ncsv-changes or parquet",
         .value = &wanted.format_name},
        {"metric", "METRIC",
         "for folded and pprof: calls, allocated-bytes (default),\n"
         "peak-bytes, live-bytes or live-blocks",
         .value = &wanted.metric_name},
        {"output", "FILE",
         "write here; .gz and .zst are compressed. For\nparquet, the history's folder",
         .value = &wanted.output, .letter = 'o'},
        {"label", "KEY=VALUE", "for parquet: names the run; may repeat", .list = &wanted.labels},
        {0}};
    const phi_usage usage = {
        .example = "panoheap export game.pht --format folded --metric peak-bytes\n"
                   "panoheap export game.pht --format perfetto -o game.json\n"
                   "panoheap export game.pht --format parquet -o history --label commit=abc",
        .operands = "TRACE",
        .about = "Writes a trace for another viewer, to standard output unless -o names a file.\n"
                 "Nothing is suppressed and no wrapper is skipped. With parquet, it adds the run\n"
                 "to a history for `panoheap trend`, which needs DuckDB.",
        .options = options};
    phi_input input = {0};
    if (phi_input_parse(&input, &usage, argc, argv) && check_request(&input, &wanted))
        write_export(&input, &wanted);
    free(wanted.labels.items);
    return phi_input_close(&input);
}
