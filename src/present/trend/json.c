#include "util/json.h"
#include "history/runs.h"
#include "present/trend/trend.h"

static void write_pairs(phi_json *json, const char *key, const phi_label_pairs *pairs)
{
    phi_json_object(json, key);
    for (size_t i = 0; i < pairs->count; i++)
        phi_json_string(json, pairs->items[i].key, pairs->items[i].value);
    phi_json_end(json);
}

static void write_caveat(phi_json *json, const char *kind, const char *message)
{
    phi_json_object(json, NULL);
    phi_json_string(json, "kind", kind);
    phi_json_string(json, "message", message);
    phi_json_end(json);
}

static void write_run(phi_json *json, const phi_trend *trend, const phi_past_run *run,
                      const phi_reading *reading)
{
    const char *column = trend->desc.metric->column;
    phi_json_object(json, NULL);
    phi_json_string(json, "label", run->label);
    phi_json_uint(json, "peak_bytes", reading->peak_bytes);
    phi_json_uint(json, "allocations", reading->allocations);
    if (strcmp(column, "peak_bytes") != 0 && strcmp(column, "allocations") != 0)
        phi_json_uint(json, column, reading->value);
    if (run->sample_bytes) {
        phi_json_uint(json, "sample_bytes", run->sample_bytes);
        phi_json_uint(json, "error_bytes", reading->peak_error_bytes);
        if (strcmp(column, "peak_bytes") != 0)
            phi_json_uint(json, trend->desc.metric->error_column, reading->error);
    }
    phi_json_string(json, "run", run->id);
    phi_json_uint(json, "recorded_unix_us", run->recorded_unix_us);
    phi_json_bool(json, "judged", run->is_judged);
    write_pairs(json, "labels", &run->labels);
    phi_json_array(json, "caveats");
    for (size_t i = 0; i < run->caveats.count; i++)
        write_caveat(json, run->caveats.items[i].key, run->caveats.items[i].value);
    phi_json_end(json);
    phi_json_end(json);
}

static void write_change(phi_json *json, const phi_trend *trend, double before, double after)
{
    bool calls = trend->desc.metric->counts_calls;
    phi_json_int(json, calls ? "delta_allocations" : "delta_bytes",
                 (int64_t)((uint64_t)after - (uint64_t)before));
    phi_json_uint(json, calls ? "old_allocations" : "old_bytes", (uint64_t)before);
    phi_json_uint(json, calls ? "new_allocations" : "new_bytes", (uint64_t)after);
}

static void write_site(phi_json *json, const phi_trend *trend, const phi_step_site *site)
{
    phi_json_object(json, NULL);
    phi_json_string(json, "site", site->id);
    phi_json_string(json, "system", site->system);
    write_change(json, trend, site->before, site->after);
    phi_json_array(json, "stack");
    for (size_t i = 0; i < site->stack.count; i++) {
        const phi_past_call *call = &site->stack.items[i];
        phi_json_object(json, NULL);
        phi_json_string(json, "function", call->function);
        phi_json_string(json, "module", call->module);
        if (*call->file)
            phi_json_string(json, "file", call->file);
        if (call->line)
            phi_json_uint(json, "line", call->line);
        if (*call->guess)
            phi_json_string(json, "guess", call->guess);
        phi_json_end(json);
    }
    phi_json_end(json);
    phi_json_end(json);
}

static void write_step(phi_json *json, const phi_trend *trend, const phi_trend_step *step)
{
    const phi_shift *shift = &step->shift;
    phi_json_object(json, NULL);
    phi_json_string(json, "label", phi_trend_run_at(trend, shift->first)->label);
    phi_json_string(json, "system", step->system->name);
    write_change(json, trend, shift->before, shift->after);
    phi_json_string(json, "kind", shift->is_drift ? "drift" : "step");
    phi_json_bool(json, "confirmed", shift->is_confirmed);
    phi_json_string(json, "run", phi_trend_run_at(trend, shift->first)->id);
    phi_json_string(json, "previous_label", phi_trend_run_at(trend, step->previous)->label);
    phi_json_string(json, "earliest_label", phi_trend_run_at(trend, shift->earliest)->label);
    phi_json_string(json, "latest_label", phi_trend_run_at(trend, shift->latest)->label);
    phi_json_string(json, "last_label", phi_trend_run_at(trend, shift->last)->label);
    phi_json_array(json, "sites");
    for (size_t i = 0; i < step->sites.count; i++)
        write_site(json, trend, &step->sites.items[i]);
    phi_json_end(json);
    phi_json_end(json);
}

void phi_print_trend_json(const phi_trend *trend)
{
    phi_json json = {.out = stdout};
    phi_json_object(&json, NULL);
    phi_json_string(&json, "history", trend->desc.history);
    phi_json_string(&json, "by", trend->desc.by);
    phi_json_string(&json, "heap", trend->desc.heap);
    phi_json_string(&json, "metric", trend->desc.metric->name);
    phi_json_string(&json, "system", trend->subject->name);
    phi_json_array(&json, "caveats");
    for (size_t i = 0; i < trend->caveats.count; i++)
        write_caveat(&json, trend->caveats.items[i].kind, trend->caveats.items[i].message);
    phi_json_end(&json);
    phi_json_array(&json, "steps");
    for (size_t i = 0; i < trend->steps.count; i++)
        write_step(&json, trend, &trend->steps.items[i]);
    phi_json_end(&json);
    PHI_AUTO phi_reading *readings = phi_readings_by_run(trend, trend->subject);
    phi_json_array(&json, "runs");
    for (size_t i = 0; i < trend->runs.count; i++)
        write_run(&json, trend, &trend->runs.items[i], &readings[i]);
    phi_json_end(&json);
    phi_json_end(&json);
}
