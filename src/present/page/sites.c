/* The panorama's lists of sites. Sites that would read the same in a table share a row. */
#include "present/page/page.h"

#include "present/estimates.h"

#include <stdlib.h>
#include <string.h>

uint64_t phi_page_look(phi_callstacks *callstacks, uint32_t stack)
{
    PHI_AUTO phi_call_site_list leads = {0};
    phi_stack_visible(callstacks, stack, PHI_CATALOG_LEADS, &leads);
    uint64_t look = phi_party_of(callstacks, stack) + 1;
    for (size_t i = 0; i < leads.count; i++)
        look = phi_hash(look) * 0x100000001b3u + leads.items[i]->name + 1 +
               (i ? 0 : (uint64_t)leads.items[i]->line << 32);
    return look;
}

static uint64_t look_of(phi_catalog *catalog, const phi_site *site)
{
    uint64_t *look = phi_map_put(&catalog->looks, site->stack);
    if (!*look)
        *look = phi_page_look(catalog->source, site->stack);
    return phi_hash(*look) * 0x100000001b3u + site->category;
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const phi_page_row *a = left, *b = right;
    enum phi_order order = *(const enum phi_order *)context;
    return phi_descending(b->party == PHI_PARTY_DRIVER, a->party == PHI_PARTY_DRIVER) ?: phi_descending(phi_amount_by(a->site.amount, order),
                          phi_amount_by(b->site.amount, order))
               ?: phi_descending(b->position, a->position);
}

phi_page_rows phi_page_merge_sites(phi_catalog *catalog, const phi_sites *sites)
{
    phi_page_rows rows = {0};
    phi_map positions = {0};
    for (size_t i = 0; i < sites->count; i++) {
        const phi_site *site = &sites->items[i];
        size_t at = phi_map_number(&positions, look_of(catalog, site)) - 1;
        if (at >= rows.count) {
            *PHI_PUSH(&rows) =
                (phi_page_row){*site, 1, at, phi_party_of(catalog->source, site->stack)};
        } else {
            phi_site_add(&rows.items[at].site, site);
            rows.items[at].stacks++;
        }
    }
    phi_map_fini(&positions);
    return rows;
}

/* Only a few, or its smallest rows would push a library's large ones out of sight. */
static void lead_with_the_game(phi_page_rows *rows)
{
    enum { LEADING_ROWS = 3 };
    for (size_t i = 0, leading = 0; i < rows->count && leading < LEADING_ROWS; i++) {
        phi_page_row moved = rows->items[i];
        if (moved.party != PHI_PARTY_GAME)
            continue;
        memmove(&rows->items[leading + 1], &rows->items[leading], (i - leading) * sizeof moved);
        rows->items[leading++] = moved;
    }
}

void phi_page_sites(phi_page_writer *report, const char *key, const phi_stats *stats,
                    const phi_sites *sites, enum phi_order order, size_t top)
{
    phi_json *json = report->json;
    PHI_AUTO phi_page_rows rows = phi_page_merge_sites(&report->catalog, sites);
    if (rows.count)
        qsort_r(rows.items, rows.count, sizeof *rows.items, compare_rows, &order);
    phi_json_object(json, key);
    phi_page_amount(json, phi_sites_total(sites));
    double variance = phi_sites_variance(sites);
    uint64_t sample_bytes = stats          ? stats->sample_bytes
                            : variance > 0 ? report->scope->trace->recording.sample_bytes
                                           : 0;
    phi_json_error(json, "error_bytes", phi_error_bytes(sample_bytes, variance));
    /* The driver's rows are one line, unless they are all. */
    phi_amount driver = {0};
    while (rows.count && rows.items[0].party != PHI_PARTY_DRIVER &&
           rows.items[rows.count - 1].party == PHI_PARTY_DRIVER)
        phi_amount_add(&driver, rows.items[--rows.count].site.amount);
    phi_json_uint(json, "count", rows.count);
    if (driver.blocks) {
        phi_json_object(json, "driver");
        phi_page_amount(json, driver);
        phi_json_end(json);
    }
    lead_with_the_game(&rows);
    phi_json_array(json, "sites");
    for (size_t i = 0; i < PHI_MIN(rows.count, top); i++) {
        const phi_site *site = &rows.items[i].site;
        phi_json_object(json, NULL);
        phi_page_amount(json, site->amount);
        phi_json_error(json, "error_bytes", phi_error_bytes(sample_bytes, site->variance));
        phi_json_uint(json, "stacks", rows.items[i].stacks);
        phi_json_string(json, "party", phi_party_name(rows.items[i].party));
        if (stats)
            phi_json_string(json, "system", phi_stats_category(stats, site->category)->name);
        if (site->last_frame) {
            phi_json_uint(json, "first_frame", site->first_frame);
            phi_json_uint(json, "last_frame", site->last_frame);
        }
        phi_catalog_refer(&report->catalog, json, "stack", site->stack);
        phi_json_end(json);
    }
    phi_json_end(json);
    phi_json_end(json);
}

void phi_page_ranking(phi_page_writer *report, const char *key, phi_subject subject,
                      enum phi_measure measure, size_t top)
{
    bool counts_calls = measure == PHI_ALLOCATED || measure == PHI_STEADY;
    enum phi_order order = counts_calls ? PHI_BY_BLOCKS : PHI_BY_BYTES;
    PHI_AUTO phi_sites sites = phi_stats_sites(subject.stats, subject.category, measure, order);
    phi_page_sites(report, key, subject.stats, &sites, order, top);
}
