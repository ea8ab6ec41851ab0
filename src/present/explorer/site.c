/* The explorer's panel of one site: its stack, its figures, its advice and its source lines. */
#include "present/advice_text.h"
#include "present/explorer/explorer.h"
#include "present/page/page.h"
#include "present/view.h"

enum { ADVICE_ITEMS = 4 };

static void write_figure(phi_json *json, const char *key, const phi_downsample *chart,
                         phi_figure *figure)
{
    phi_json_array(json, key);
    for (size_t i = 0; i < chart->columns.count; i++)
        phi_json_uint(json, NULL, figure(&chart->columns.items[i].worst));
    phi_json_end(json);
}

void phi_explorer_calls(phi_callstacks *callstacks, uint32_t stack, const char *command)
{
    phi_json json = {.out = stdout};
    phi_catalog catalog = {.source = callstacks};
    phi_json_object(&json, NULL);
    phi_json_string(&json, "command", command);
    phi_catalog_refer(&catalog, &json, "stack", stack);
    phi_catalog_finish(&catalog, &json);
    phi_json_end(&json);
}

void phi_explorer_site(const phi_site_history *site)
{
    const phi_frame_row *total = &site->timeline.total;
    const phi_downsample *chart = &site->downsample;
    phi_json json = phi_json_start(&site->query);
    phi_json_uint(&json, "frames", site->query.scope->frames);
    phi_json_uint(&json, "stacks", site->stacks);
    phi_json_uint(&json, "peak_bytes", total->peak_bytes);
    phi_json_errors(&json, phi_errors_of(&site->timeline.variances, site->timeline.sample_bytes));
    phi_json_uint(&json, "peak_frame", total->frame);
    phi_json_object(&json, "allocated");
    phi_page_amount(&json, total->flow.allocated);
    phi_json_end(&json);

    phi_json_object(&json, "columns");
    phi_json_uint(&json, "first_frame", chart->first_frame);
    phi_json_uint(&json, "last_frame", chart->last_frame);
    phi_json_uint(&json, "width", chart->width);
    write_figure(&json, "peak_bytes", chart, phi_row_peak_bytes);
    write_figure(&json, "allocations", chart, phi_row_allocations);
    phi_json_end(&json);
    phi_page_histograms(&json, &site->histograms);
    phi_json_end(&json);
}

static bool concerns(const phi_advice_item *item, phi_callstacks *callstacks, uint64_t key)
{
    for (size_t i = 0; i < item->stacks.count; i++)
        if (phi_page_look(callstacks, item->stacks.items[i]) == key)
            return true;
    return false;
}

static void write_items(phi_json *json, const phi_advice *advice, uint32_t stack, bool is_withheld)
{
    const phi_advice_items *items = is_withheld ? &advice->withheld : &advice->items;
    phi_callstacks *callstacks = advice->scope->callstacks;
    uint64_t key = phi_page_look(callstacks, stack);
    phi_json_array(json, is_withheld ? "withheld" : "edits");
    for (size_t i = 0, listed = 0; i < items->count && listed < ADVICE_ITEMS; i++) {
        if (!concerns(&items->items[i], callstacks, key))
            continue;
        phi_json_object(json, NULL);
        phi_page_advice_item(json, advice, &items->items[i], is_withheld);
        phi_json_end(json);
        listed++;
    }
    phi_json_end(json);
}

void phi_explorer_advice(const phi_advice *advice, uint32_t stack)
{
    phi_json json = {.out = stdout};
    phi_json_object(&json, NULL);
    phi_json_string(&json, "party", phi_party_name(phi_party_of(advice->scope->callstacks, stack)));
    write_items(&json, advice, stack, false);
    write_items(&json, advice, stack, true);
    phi_json_end(&json);
}

void phi_explorer_source(const phi_source_lines *source)
{
    phi_json json = {.out = stdout};
    phi_json_object(&json, NULL);
    phi_json_string(&json, "missing", source->missing.text);
    phi_json_uint(&json, "line", source->call->line);
    phi_json_uint(&json, "first_line", source->first_line);
    phi_json_bool(&json, "is_newer", source->is_newer);
    phi_json_array(&json, "lines");
    for (size_t i = 0; !*source->missing.text && i < source->lines.count; i++)
        phi_json_string(&json, NULL, source->lines.items[i]);
    phi_json_end(&json);
    phi_json_end(&json);
}
