#include "present/answers/answers.h"
#include "present/view.h"

enum { USUAL_ROWS = 10 };

static const char *const headings[] = {[PHI_ALLOCATED] = "Allocated",
                                       [PHI_AT_PEAK] = "Live at the peak",
                                       [PHI_LIVE] = "Live at the end",
                                       [PHI_GROWN] = "Gained after warm-up"};

void phi_present_sites(const phi_ranking *all, const phi_view *view)
{
    const phi_scope *scope = all->query.scope;
    const phi_site_metric *by = all->metric;
    phi_subject subject = all->subject;
    phi_sites sites = all->sites;
    phi_amount total = phi_sites_total(&sites);
    phi_site_list list = phi_list_sites(all->query.scope, view, &sites, USUAL_ROWS);
    list.order = by->order;
    list.counts_calls = by->measure == PHI_ALLOCATED;
    list.stats = subject.stats;
    list.owner = phi_subject_kind(subject);
    list.sample_bytes = subject.stats->sample_bytes;
    uint64_t error = by->measure == PHI_AT_PEAK
                         ? phi_stats_errors(subject.stats, phi_subject_category(subject)).peak_bytes
                         : phi_site_list_error(&list);
    /* An average over start-up too would describe no frame at all. */
    if (list.counts_calls && scope->from.frame > 1)
        list.per_frames =
            phi_excess(PHI_MIN(scope->to.frame, scope->frames) + 1, scope->from.frame);

    if (view->json) {
        phi_json json = phi_json_start(&all->query);
        phi_json_string(&json, "metric", by->name);
        phi_json_uint(&json, "total_bytes", total.bytes);
        phi_json_error(&json, "error_bytes", error);
        phi_json_uint(&json, list.counts_calls ? "total_allocations" : "total_blocks",
                      total.blocks);
        phi_json_sites(&json, "sites", &list);
        phi_json_end(&json);
    } else {
        bool is_total = subject.category == PHI_TOTAL;
        phi_print_title(&all->query);
        phi_heading(
            "%s%s%s: %s, from %s stack%s", headings[by->measure], is_total ? "" : ", by ",
            is_total ? "" : phi_subject_category(subject)->name,
            phi_show_estimated_amount(total, error, list.counts_calls ? "call" : "block").text,
            phi_show_count(sites.count).text, phi_plural(sites.count));
        phi_print_site_parties(scope, &sites, by->order);
        phi_print_sites(&list);
    }
}

void phi_present_selection(const phi_selection *all, const phi_view *view)
{
    static const char *const titles[] = {"Allocated", "Freed",  "Live at the end",
                                         "Kept",      "Gained", "Lost"};
    const phi_scope *scope = all->query.scope;
    bool is_kept = all->desc.blocks == PHI_BLOCKS_KEPT;
    phi_site_list list = phi_list_sites(scope, view, &all->sites, USUAL_ROWS);
    list.order = all->desc.order;
    list.systems = &all->systems;
    if (view->json) {
        phi_json json = phi_json_start(&all->query);
        phi_json_string(&json, "blocks", phi_selected_name(all->desc.blocks));
        if (is_kept)
            phi_json_uint(&json, "alive_at", scope->until.frame);
        phi_json_uint(&json, "total_bytes", all->total.bytes);
        phi_json_error(&json, "error_bytes", phi_site_list_error(&list));
        phi_json_uint(&json, "total_blocks", all->total.blocks);
        phi_json_sites(&json, "sites", &list);
        phi_json_end(&json);
        return;
    }
    phi_print_title(&all->query);
    phi_heading("%s%s%s: %s, from %s stack%s", titles[all->desc.blocks], is_kept ? " through " : "",
                is_kept ? phi_show_frame(scope, scope->until.frame).text : "",
                phi_show_listed(&list, "block").text, phi_show_count(all->sites.count).text,
                phi_plural(all->sites.count));
    phi_print_site_parties(scope, &all->sites, list.order);
    phi_print_sites(&list);
}
