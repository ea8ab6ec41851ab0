#include "history/trend.h"
#include "cli/commands.h"
#include "history/labels.h"
#include "present/trend/trend.h"
#include "util/sink.h"
#include "util/units.h"

#include <limits.h>
#include <signal.h>

enum { USUAL_STEPS = 10, EXPLAINED_STEPS = 100, USUAL_DEPTH = 4, SITES = 5 };

#define METRICS "peak-bytes, live-bytes, allocated-bytes or calls"

static const phi_trend_metric metrics[] = {
    {"peak-bytes", "peak_bytes", "error_bytes", "Peak bytes", false},
    {"live-bytes", "live_bytes", "live_error_bytes", "Bytes left at the end", false},
    {"allocated-bytes", "allocated_bytes", "allocated_error_bytes", "Allocated bytes", false},
    {"calls", "allocations", "allocations_error", "Allocations", true},
};

/* As typed; NULL if absent. */
typedef struct {
    const char *metric, *top, *depth, *markdown, *chart, *engine_socket;
    phi_words where, min_steps;
    bool json;
} request;

static bool is_standard_output(const char *path) { return path && strcmp(path, "-") == 0; }

static int read_metric(phi_trend_desc *desc, const request *typed, phi_error *error)
{
    for (size_t i = 0; i < PHI_COUNT(metrics); i++)
        if (strcasecmp(metrics[i].name, typed->metric ?: "peak-bytes") == 0)
            desc->metric = &metrics[i];
    if (!desc->metric)
        return phi_fail(error, "--metric takes " METRICS ", not '%s'", typed->metric);
    desc->min_share = PHI_SHIFT_SHARE_MIN;
    desc->min_amount = desc->metric->counts_calls ? PHI_SHIFT_CALLS_MIN : PHI_SHIFT_BYTES_MIN;
    for (size_t i = 0; i < typed->min_steps.count; i++) {
        const char *text = typed->min_steps.items[i];
        bool is_share = strchr(text, '%');
        uint64_t number;
        phi_error cause;
        if ((is_share                     ? phi_parse_percent
             : desc->metric->counts_calls ? phi_parse_count
                                          : phi_parse_bytes)(text, &number, &cause) < 0)
            return phi_fail(error, "--min-step: %s", cause.text);
        *(is_share ? &desc->min_share : &desc->min_amount) = (double)number / (is_share ? 1e6 : 1);
    }
    return 0;
}

static int read_request(phi_trend *trend, const request *typed, phi_trend_view *view,
                        phi_error *error)
{
    phi_trend_desc *desc = &trend->desc;
    if (!desc->by)
        return phi_fail(error, "trend needs --by and the key of a label, such as --by commit");
    if (typed->json + is_standard_output(typed->markdown) + is_standard_output(typed->chart) > 1)
        return phi_fail(error, "only one of --json, --markdown and --chart can go to standard "
                               "output; give the others a file");
    const char *suffix = typed->chart ? strrchr(basename(typed->chart), '.') : NULL;
    if (suffix && strcasecmp(suffix, ".svg") != 0)
        return phi_fail(error, "--chart draws SVG, so end the name with .svg, not %s", suffix);
    if (phi_parse_amount("top", typed->top, &view->top, error) < 0 ||
        phi_parse_amount("depth", typed->depth, &view->depth, error) < 0 ||
        phi_label_pairs_parse("where", &typed->where, &desc->where, &trend->texts, error) < 0)
        return -1;
    desc->explained = PHI_MAX(view->top, EXPLAINED_STEPS);
    return read_metric(desc, typed, error);
}

static int find(phi_trend *trend, const request *typed, phi_error *error)
{
    uint64_t socket = 0;
    if (typed->engine_socket && phi_parse_count(typed->engine_socket, &socket, error) < 0)
        return -1;
    if (typed->engine_socket)
        signal(SIGPIPE, SIG_IGN);
    phi_engine *engine = typed->engine_socket
                             ? phi_engine_open_piped((int)PHI_MIN(socket, INT_MAX), error)
                             : phi_engine_open_local(trend->desc.history, error);
    if (!engine)
        return -1;
    int result = phi_trend_find(trend, engine, error);
    engine->close(engine);
    return result;
}

static int write_file(const char *path, const phi_trend *trend, const phi_trend_view *view,
                      void (*write)(FILE *, const phi_trend *, const phi_trend_view *),
                      phi_error *error)
{
    if (!path)
        return 0;
    phi_sink *sink = phi_sink_open(is_standard_output(path) ? NULL : path, false, error);
    if (!sink)
        return -1;
    write(phi_sink_stream(sink), trend, view);
    return phi_sink_close(sink, error);
}

static int run(phi_trend *trend, const request *typed, phi_error *error)
{
    phi_trend_view view = {USUAL_STEPS, USUAL_DEPTH};
    if (read_request(trend, typed, &view, error) < 0 || find(trend, typed, error) < 0)
        return -1;
    if (typed->json)
        phi_print_trend_json(trend);
    else if (!is_standard_output(typed->markdown) && !is_standard_output(typed->chart))
        phi_print_trend(trend, &view);
    return write_file(typed->markdown, trend, &view, phi_write_trend_markdown, error)
               ?: write_file(typed->chart, trend, &view, phi_write_trend_chart, error);
}

static int parse(phi_trend_desc *desc, request *typed, int argc, char **argv)
{
    const phi_option options[] = {
        {"by", "KEY", "the label that names the runs", .value = &desc->by},
        {"system", "NAME", "only this system, or 'total'", .value = &desc->system},
        {"where", "KEY=VALUE", "only the runs with this label; may repeat", .list = &typed->where},
        {"heap", "NAME", "the runs exported with this --heap (default: malloc)",
         .value = &desc->heap},
        {"metric", "METRIC", "peak-bytes (default), live-bytes, allocated-bytes\nor calls",
         .value = &typed->metric},
        {"min-step", "AMOUNT",
         "the least step, as a size or a share; may repeat\n(default: 1KiB and 1%)",
         .list = &typed->min_steps},
        {"all-runs", NULL, "also judge runs that crashed or are incomplete",
         .flag = &desc->trusts_all},
        {"chart", "FILE", "also draw it, as SVG", .value = &typed->chart},
        {"markdown", "FILE", "also write a summary for a CI job; - for standard\noutput",
         .value = &typed->markdown},
        {"json", NULL, "print one JSON object", .flag = &typed->json},
        {"top", "N", "show the newest N steps, or 'all' (default: 10)", .value = &typed->top},
        {"depth", "N", "show N calls of each stack, up to 8 (default: 4)", .value = &typed->depth},
        {"engine-socket", "FD", NULL, .value = &typed->engine_socket},
        {0}};
    const phi_usage usage = {
        .example = "panoheap export game.pht --format parquet -o history --label commit=abc\n"
                   "panoheap trend history --by commit\n"
                   "panoheap trend history --by commit --where level=docks --chart trend.svg",
        .operands = "DIR",
        .about = "Finds the runs at which a system stepped up or down, or began to drift, beyond\n"
                 "the noise between runs, and names the sites behind it. It needs DuckDB.",
        .options = options};
    return phi_options_parse(&usage, argc, argv);
}

int phi_command_trend(int argc, char **argv)
{
    phi_trend trend = {.desc = {.heap = "malloc", .sites = SITES}};
    request typed = {0};
    phi_error error;
    int first = parse(&trend.desc, &typed, argc, argv), result = 0;
    if (first > 0) {
        trend.desc.history = argv[first];
        result = argc - first == 1 ? run(&trend, &typed, &error)
                                   : phi_fail(&error, "trend takes one folder, for example: "
                                                      "panoheap trend history --by commit");
    }
    if (result < 0)
        phi_say("%s", error.text);
    free(typed.where.items);
    free(typed.min_steps.items);
    free(trend.desc.where.items);
    phi_trend_fini(&trend);
    return result < 0 || first == PHI_OPTIONS_BAD ? PHI_EXIT_USAGE : 0;
}
