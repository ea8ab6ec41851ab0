#include "present/answers/answers.h"
#include "present/scan_text.h"
#include "present/view.h"
#include "query/describe.h"

enum { USUAL_ROWS = 10, MINOR_ROWS = 5 };

static void write_suppressions(phi_json *json, const phi_leaks_result *all)
{
    phi_json_uint(json, "suppressed_bytes", all->leaks.suppressed.bytes);
    phi_json_uint(json, "suppressed_blocks", all->leaks.suppressed.blocks);
    phi_json_uint(json, "suppressed_growth_bytes", all->leaks.suppressed_growth.bytes);
    phi_json_array(json, "suppressions");
    for (size_t i = 0; i < all->leaks.suppressions->list.count; i++) {
        const phi_suppression *entry = &all->leaks.suppressions->list.items[i];
        if (entry->is_default && !entry->hidden_blocks)
            continue;
        phi_json_object(json, NULL);
        phi_json_string(json, "pattern", entry->pattern);
        phi_json_bool(json, "default", entry->is_default);
        phi_json_uint(json, "bytes", entry->hidden_bytes);
        phi_json_uint(json, "blocks", entry->hidden_blocks);
        phi_json_end(json);
    }
    phi_json_end(json);
}

static phi_site_list with_rates(phi_site_list list, const phi_leaks *leaks)
{
    list.sites = &leaks->growing;
    list.per_frames = phi_steady_count(phi_scope_steady(leaks->query->scope));
    list.grown_ns = leaks->steady_ns;
    return list;
}

static uint64_t total_error(const phi_leaks_result *all)
{
    return phi_error_bytes(phi_scope_sample_bytes(all->query.scope),
                           phi_sites_variance(&all->leaks.sites));
}

static void write_leaks(const phi_leaks_result *all, const phi_view *view)
{
    const phi_scope *scope = all->query.scope;
    const phi_leaks *leaks = &all->leaks;
    phi_json json = phi_json_start(&all->query);
    phi_json_uint(&json, "alive_at", scope->until.frame);
    phi_json_uint(&json, "total_bytes", leaks->total.bytes);
    phi_json_error(&json, "error_bytes", total_error(all));
    phi_json_uint(&json, "total_blocks", leaks->total.blocks);
    phi_amount sums[PHI_PARTIES] = {0};
    phi_sites_by_party(&leaks->sites, scope->callstacks, sums);
    phi_json_object(&json, "bytes_by_party");
    for (int party = 0; party < PHI_PARTIES; party++)
        phi_json_uint(&json, phi_party_name(party), sums[party].bytes);
    phi_json_end(&json);
    write_suppressions(&json, all);

    phi_site_list list = phi_list_sites(all->query.scope, view, &leaks->sites, 0);
    list.stats = &all->breakdown.stats;
    list.owner = "system";
    list.lost = phi_scans_latest(&leaks->scans) ? &leaks->lost : NULL;
    phi_json_sites(&json, "sites", &list);
    if (list.lost) {
        phi_json_lost(&json, leaks);
        list.sites = list.lost;
        list.lost = NULL;
        phi_json_sites(&json, "lost", &list);
    }
    phi_site_list growing = with_rates(list, leaks);
    phi_json_sites(&json, "growing", &growing);
    phi_site_list busy = list;
    busy.sites = &leaks->every_frame;
    busy.counts_calls = true;
    busy.per_frames = phi_steady_count(phi_scope_steady(scope));
    phi_json_sites(&json, "every_frame", &busy);

    list.sites = &leaks->in_arenas;
    list.stats = &all->breakdown.arenas.stats;
    list.owner = "arena";
    list.sample_bytes = 0;
    phi_json_uint(&json, "arena_bytes", phi_sites_total(list.sites).bytes);
    phi_json_sites(&json, "arena_sites", &list);
    list.sites = &leaks->in_ended_arenas;
    phi_json_uint(&json, "ended_arena_bytes", phi_sites_total(list.sites).bytes);
    phi_json_uint(&json, "ended_arena_blocks", phi_sites_total(list.sites).blocks);
    phi_json_sites(&json, "ended_arena_sites", &list);
    phi_json_end(&json);
}

static void print_suppressions(const phi_leaks_result *all)
{
    const phi_leaks *leaks = &all->leaks;
    phi_amount by_default = {0};
    phi_table table = phi_table_start(">bytes|>blocks|~by");
    for (size_t i = 0; i < all->leaks.suppressions->list.count; i++) {
        const phi_suppression *entry = &all->leaks.suppressions->list.items[i];
        if (entry->is_default) {
            phi_amount_add(&by_default, (phi_amount){entry->hidden_bytes, entry->hidden_blocks});
        } else if (entry->hidden_blocks) {
            PHI_CELLS(&table, phi_show_bytes(entry->hidden_bytes).text,
                      phi_show_count(entry->hidden_blocks).text);
            phi_table_cell(&table, "leak:%s", entry->pattern);
        }
    }
    putchar('\n');
    phi_line(PHI_PLAIN, "Suppressed: %s",
             leaks->suppressed.blocks ? phi_show_amount(leaks->suppressed, "block").text
                                      : "nothing");
    phi_table_print(&table);
    if (by_default.blocks)
        phi_line(PHI_DIM, "  libc and drivers keep %s; --no-default-suppressions shows it",
                 phi_show_bytes(by_default.bytes).text);
    if (leaks->suppressed_growth.bytes)
        phi_line(PHI_PLAIN, "  suppressed sites also kept growing, by %s",
                 phi_show_bytes(leaks->suppressed_growth.bytes).text);
}

static void print_by_arena(const phi_leaks_result *all, const phi_view *view,
                           const phi_sites *sites, bool have_ended)
{
    for (size_t first = 0, end = 0; first < sites->count; first = end) {
        uint32_t category = sites->items[first].category;
        while (end < sites->count && sites->items[end].category == category)
            end++;
        phi_sites part = {sites->items + first, end - first, 0};
        phi_site_list list = phi_list_sites(all->query.scope, view, &part, 3);
        list.sample_bytes = 0;
        phi_print_section(&list, "Still in the arena %s%s: %s",
                          phi_stats_category(&all->breakdown.arenas.stats, category)->name,
                          have_ended ? " when it ended" : "",
                          phi_show_amount(phi_sites_total(&part), "block").text);
    }
}

static void print_verdict(const phi_leaks_result *all)
{
    const phi_scope *scope = all->query.scope;
    const phi_process *process = phi_scope_process(scope);
    bool to_the_end = scope->until.frame > scope->frames;
    bool has_range = all->query.scope->typed.from || all->query.scope->typed.to;
    PHI_AUTO char *which = phi_format(
        "%s%s%s%s", scope->typed.system ? " of " : "",
        scope->typed.system ? scope->typed.system : "", has_range ? " from " : "",
        has_range ? phi_show_frames(scope, scope->from.frame, scope->to.frame).text : "");
    PHI_AUTO char *when =
        to_the_end ? phi_format("when the %s ended",
                                process->ending == PHI_ENDING_RUNNING ? "trace" : "game")
        : scope->until.mark
            ? phi_format("at '%s'", all->alive_at)
            : phi_format("at the end of %s", phi_show_frame(scope, scope->until.frame).text);
    if (scope->is_empty)
        phi_heading("There is nothing to judge");
    else if (all->leaks.total.blocks)
        phi_heading("%s%s still live %s",
                    phi_show_estimated_amount(all->leaks.total, total_error(all), "block").text,
                    which, when);
    else if (total_error(all))
        phi_heading("No sample%s was still live %s, so it is likely under %s", which, when,
                    phi_show_bytes(total_error(all)).text);
    else if (all->leaks.in_ended_arenas.count && !phi_heap_is_malloc(&scope->heap))
        phi_heading("No block%s was live %s, but the arena ended with some", which, when);
    else if (all->leaks.in_arenas.count || all->leaks.in_ended_arenas.count)
        phi_heading("Only arenas have blocks%s left; the heap had none %s", which, when);
    else
        phi_heading("No block%s was still live %s", which, when);
    if (to_the_end && process->ending == PHI_ENDING_EXEC && !scope->is_empty)
        phi_line(PHI_YELLOW, "The game %s, so it never freed what was still in use.",
                 phi_show_ending(process).text);
}

static void print_leaks(const phi_leaks_result *all, const phi_view *view)
{
    const phi_scope *scope = all->query.scope;
    phi_print_title(&all->query);
    print_verdict(all);
    phi_print_site_parties(scope, &all->leaks.sites, PHI_BY_BYTES);
    phi_site_list list = phi_list_sites(all->query.scope, view, &all->leaks.sites, USUAL_ROWS);
    if (phi_scans_latest(&all->leaks.scans)) {
        phi_print_lost(scope, view, &all->leaks, USUAL_ROWS);
    } else {
        phi_print_sites(&list);
        if (all->leaks.total.blocks && scope->heap.kind->is_scanned)
            phi_line(PHI_DIM, "  Some may still be in use: %s.", phi_scan_absence(scope));
    }
    print_suppressions(all);
    print_by_arena(all, view, &all->leaks.in_arenas, false);
    print_by_arena(all, view, &all->leaks.in_ended_arenas, true);

    phi_steady steady = phi_scope_steady(scope);
    phi_shown frames = phi_show_frames(scope, steady.first, steady.last);
    list = phi_list_sites(all->query.scope, view, &all->leaks.growing, MINOR_ROWS);
    phi_site_list growing = with_rates(list, &all->leaks);
    uint64_t bytes = phi_sites_total(growing.sites).bytes;
    phi_print_section(&growing, "Kept growing over %s, by %s: %s a %s, or %s an hour at this pace",
                      frames.text,
                      phi_show_estimate(bytes, phi_site_list_error(&growing), phi_show_bytes).text,
                      phi_show_bytes_each(bytes, growing.per_frames).text, phi_frame_word(scope),
                      phi_show_bytes(phi_bytes_per_hour(bytes, growing.grown_ns)).text);
    list.sites = &all->leaks.every_frame;
    list.order = PHI_BY_BLOCKS;
    list.counts_calls = true;
    list.per_frames = phi_steady_count(steady);
    phi_print_section(&list, "Allocated in every one of %s", frames.text);
}

void phi_present_leaks(const phi_leaks_result *all, const phi_view *view)
{
    if (view->json)
        write_leaks(all, view);
    else
        print_leaks(all, view);
}
