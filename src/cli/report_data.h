/* The JSON from which the panorama is drawn. Its size is bounded, whatever the trace. */
#ifndef PHI_CLI_REPORT_DATA_H
#define PHI_CLI_REPORT_DATA_H

#include "analyze/panorama.h"
#include "cli/report_catalog.h"

/* `baseline` may be NULL. */
void phi_report_write(FILE *out, phi_panorama *panorama, phi_panorama *baseline);

/* What follows is shared by the files that write its parts. */
typedef struct {
    phi_json *json;
    phi_panorama *run;
    const phi_scope *scope;
    phi_catalog catalog;
} phi_report;

/* An object with the totals of all sites, and the first `top` of them. `ledger` may be NULL. */
void phi_report_sites(phi_report *report, const char *key, const phi_ledger *ledger,
                      const phi_sites *sites, enum phi_order order, size_t top);
/* The same for a measure of an account: calls by count, and the others by bytes. */
void phi_report_ranking(phi_report *report, const char *key, phi_subject subject,
                        enum phi_measure measure, size_t top);
void phi_report_call(phi_report *report, const char *key, const phi_timed_call *call);
void phi_report_amount(phi_json *json, phi_amount amount);

/* Each writes some members of the open object. */
void phi_report_totals(phi_report *report);
void phi_report_columns(phi_report *report);
void phi_report_frames(phi_report *report);
void phi_report_systems(phi_report *report);
void phi_report_budgets(phi_report *report);
void phi_report_changes(phi_report *old, phi_report *new);
void phi_report_heap(phi_report *report);
void phi_report_flames(phi_report *report);
void phi_report_advice(const phi_report *report);

#endif
