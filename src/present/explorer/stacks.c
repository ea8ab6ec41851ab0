/* The explorer's answer for the selected frames: a table, two trees, and the totals. */
#include "analysis/compare.h"
#include "present/explorer/explorer.h"
#include "present/page/page.h"
#include "present/view.h"

enum { ROWS = 200, BOXES = 4000 };

static void write_amount(phi_json *json, const char *key, phi_amount amount)
{
    phi_json_object(json, key);
    phi_page_amount(json, amount);
    phi_json_end(json);
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const phi_page_row *a = left, *b = right;
    enum phi_order order = *(const enum phi_order *)context;
    return phi_descending(phi_amount_by(a->site.amount, order),
                          phi_amount_by(b->site.amount, order))
               ?: phi_descending(b->position, a->position);
}

static void write_rows(phi_page_writer *page, const phi_sites *sites, enum phi_order order)
{
    phi_json *json = page->json;
    PHI_AUTO phi_page_rows rows = phi_page_merge_sites(&page->catalog, sites);
    if (rows.count)
        qsort_r(rows.items, rows.count, sizeof *rows.items, compare_rows, &order);
    phi_json_uint(json, "row_count", rows.count);
    phi_json_array(json, "rows");
    for (size_t i = 0; i < PHI_MIN(rows.count, ROWS); i++) {
        const phi_page_row *row = &rows.items[i];
        phi_json_object(json, NULL);
        phi_page_amount(json, row->site.amount);
        phi_json_error(json, "error_bytes",
                       phi_error_bytes(phi_scope_sample_bytes(page->scope), row->site.variance));
        phi_json_uint(json, "stacks", row->stacks);
        phi_json_uint(json, "system", row->site.category);
        phi_json_string(json, "party", phi_party_name(row->party));
        phi_json_uint(json, "site", row->site.stack);
        phi_catalog_refer(&page->catalog, json, "stack", row->site.stack);
        phi_json_end(json);
    }
    phi_json_end(json);
}

/* Renumbers the sites' systems as they are listed, which is by their largest site. */
static void write_systems(phi_json *json, const phi_systems *systems, phi_sites *sites)
{
    phi_map numbers = {0};
    phi_json_array(json, "system_names");
    for (phi_site *site = sites->items; site < sites->items + sites->count; site++) {
        if (!phi_map_find(&numbers, site->category))
            phi_json_string(json, NULL, systems->list.items[site->category].name);
        site->category = (uint32_t)phi_map_number(&numbers, site->category) - 1;
    }
    phi_json_end(json);
    phi_map_fini(&numbers);
}

/* The sites have the stacks and systems of `owner`. */
static void write_sites(phi_json *json, const phi_selection *owner, const phi_sites *found)
{
    const phi_scope *scope = owner->query.scope;
    enum phi_order order = owner->desc.order;
    phi_page_writer page = {json, NULL, scope, {.source = scope->callstacks}};
    PHI_AUTO phi_sites sites = {0};
    for (size_t i = 0; i < found->count; i++)
        if (phi_amount_by(found->items[i].amount, order))
            *PHI_PUSH(&sites) = found->items[i];
    write_amount(json, "listed", phi_sites_total(&sites));
    write_systems(json, &owner->systems, &sites);
    write_rows(&page, &sites, order);
    phi_json_object(json, "trees");
    phi_page_tree(&page, &sites, (phi_flame_desc){order, false, BOXES}, true);
    phi_page_tree(&page, &sites, (phi_flame_desc){order, true, BOXES}, true);
    phi_json_end(json);
    phi_catalog_finish(&page.catalog, json);
}

static void write_difference(phi_json *json, const phi_selection *const runs[PHI_RUNS], int side)
{
    const phi_scope *old = runs[PHI_OLD]->query.scope;
    phi_sites excess[PHI_RUNS];
    phi_compare_lists((const phi_scope *[]){old, runs[PHI_NEW]->query.scope},
                      (const phi_sites *[]){&runs[PHI_OLD]->sites, &runs[PHI_NEW]->sites},
                      runs[PHI_NEW]->desc.order, excess);
    phi_json_object(json, "compared");
    phi_json_uint(json, "from", old->from.frame);
    phi_json_uint(json, "to", old->to.frame);
    phi_json_uint(json, "frames", old->frames);
    write_amount(json, "total", runs[PHI_OLD]->total);
    write_amount(json, "more", phi_sites_total(&excess[PHI_NEW]));
    write_amount(json, "less", phi_sites_total(&excess[PHI_OLD]));
    phi_json_end(json);
    phi_json_string(json, "side", side == PHI_NEW ? "more" : "less");
    write_sites(json, runs[side], &excess[side]);
    free(excess[PHI_OLD].items);
    free(excess[PHI_NEW].items);
}

void phi_explorer_stacks(const phi_selection *selection, const phi_selection *other,
                         bool shows_less, const char *command)
{
    const phi_scope *scope = selection->query.scope;
    phi_json json = phi_json_start(&selection->query);
    phi_json_string(&json, "heap_name", scope->typed.heap ?: scope->heap.name);
    phi_json_bool(&json, "growing", scope->trace->growing);
    phi_json_uint(&json, "frames", scope->frames);
    phi_json_uint(&json, "until", scope->until.frame);
    phi_json_string(&json, "blocks", phi_selected_name(selection->desc.blocks));
    phi_json_bool(&json, "by_count", selection->desc.order == PHI_BY_BLOCKS);
    phi_json_string(&json, "command", command);
    write_amount(&json, "total", selection->total);
    phi_json_error(
        &json, "error_bytes",
        phi_error_bytes(phi_scope_sample_bytes(scope), phi_sites_variance(&selection->sites)));
    if (other)
        write_difference(&json, (const phi_selection *[]){other, selection},
                         shows_less ? PHI_OLD : PHI_NEW);
    else
        write_sites(&json, selection, &selection->sites);
    phi_json_end(&json);
}

void phi_explorer_totals(const phi_amount *totals, const phi_heap_selections *heaps)
{
    phi_json json = {.out = stdout};
    phi_json_object(&json, NULL);
    for (unsigned blocks = 0; blocks <= PHI_BLOCKS_GROWN; blocks++)
        write_amount(&json, phi_selected_name(blocks), totals[blocks]);
    phi_json_array(&json, "heaps");
    for (size_t i = 0; i < heaps->count; i++) {
        phi_json_object(&json, NULL);
        phi_json_string(&json, "name", heaps->scopes[i].typed.heap);
        phi_page_amount(&json, heaps->selections[i]->total);
        phi_json_end(&json);
    }
    phi_json_end(&json);
    phi_json_end(&json);
}
