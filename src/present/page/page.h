/* The JSON from which the panorama is drawn. Its size is bounded, whatever the trace. */
#ifndef PHI_PRESENT_PAGE_PAGE_H
#define PHI_PRESENT_PAGE_PAGE_H

#include "analysis/panorama/flame.h"
#include "analysis/panorama/panorama.h"
#include "present/page/catalog.h"

/* `baseline` may be NULL. */
void phi_page_write(FILE *out, phi_panorama *panorama, phi_panorama *baseline);

/* What follows is shared by the files that write its parts, and by the explorer. */
typedef struct {
    phi_json *json;
    phi_panorama *run; /* NULL in the explorer */
    const phi_scope *scope;
    phi_catalog catalog;
} phi_page_writer;

/* Equal for the stacks that would read the same in a table. */
uint64_t phi_page_look(phi_callstacks *callstacks, uint32_t stack);

typedef struct {
    phi_site site; /* with the stack of its first, and so its largest */
    uint64_t stacks;
    size_t position;
    enum phi_party party;
} phi_page_row;

typedef PHI_VECTOR(phi_page_row) phi_page_rows;

/* A row for each look, in the order of their first sites; free(rows.items) releases them. */
phi_page_rows phi_page_merge_sites(phi_catalog *catalog, const phi_sites *sites);

/* An object with the totals of all sites, and the first `top` of them. `stats` may be NULL. */
void phi_page_sites(phi_page_writer *report, const char *key, const phi_stats *stats,
                    const phi_sites *sites, enum phi_order order, size_t top);
/* The same for a measure of a category: calls by count, and the others by bytes. */
void phi_page_ranking(phi_page_writer *report, const char *key, phi_subject subject,
                      enum phi_measure measure, size_t top);
void phi_page_call(phi_page_writer *report, const char *key, const phi_timed_call *call);
void phi_page_amount(phi_json *json, phi_amount amount);

/* Each writes some members of the open object. */
void phi_page_tree(phi_page_writer *report, const phi_sites *sites, phi_flame_desc desc,
                   bool names_sites);
void phi_page_histograms(phi_json *json, const phi_histograms *histograms);
void phi_page_advice_item(phi_json *json, const phi_advice *advice, const phi_advice_item *item,
                          bool is_withheld);
void phi_page_totals(phi_page_writer *report);
void phi_page_columns(phi_page_writer *report);
void phi_page_frames(phi_page_writer *report);
void phi_page_systems(phi_page_writer *report);
void phi_page_budgets(phi_page_writer *report);
void phi_page_changes(phi_page_writer *old, phi_page_writer *new);
void phi_page_heap(phi_page_writer *report);
void phi_page_account(phi_page_writer *report);
void phi_page_gpu(phi_page_writer *report);
void phi_page_flames(phi_page_writer *report);
void phi_page_advice(const phi_page_writer *report);

#endif
