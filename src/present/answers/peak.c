#include "present/answers/answers.h"
#include "present/gpu_text.h"
#include "present/view.h"
#include "query/describe.h"
#include "query/small_systems.h"

enum { USUAL_ROWS = 8, MINOR_ROWS = 3 };

static uint64_t error_of_peak(const phi_peak *all)
{
    return phi_stats_errors(all->subject.stats, all->category).peak_bytes;
}

static uint64_t error_of_share(const phi_peak *all, const phi_site *share)
{
    return phi_error_bytes(all->subject.stats->sample_bytes, share->variance);
}

/* Past the rows that `systems` has, the rest is one. */
static void write_systems(phi_json *json, const phi_peak *all, size_t top)
{
    const phi_system *systems = all->breakdown.systems.list.items;
    phi_sites shares = all->by_system;
    size_t named = 0, rows = 0;
    phi_site small = {0};
    for (size_t i = 0; i < shares.count; i++)
        named += systems[shares.items[i].category].origin <= PHI_ORIGIN_TAG;
    phi_json_array(json, "systems");
    for (size_t i = 0; i <= shares.count && rows < top; i++) {
        const phi_site *share = i < shares.count ? &shares.items[i] : &small;
        bool is_group = i < shares.count && systems[share->category].origin > PHI_ORIGIN_TAG;
        if (is_group && shares.count > PHI_SYSTEM_ROWS && ++named >= PHI_SYSTEM_ROWS &&
            rows >= PHI_SYSTEM_ROWS / 4) {
            small.category = small.amount.blocks ? small.category : share->category;
            phi_site_add(&small, share);
        } else if (share->amount.blocks) {
            phi_json_object(json, NULL);
            phi_json_string(json, "name",
                            share == &small ? PHI_SMALL_SYSTEMS : systems[share->category].name);
            phi_json_string(json, "party", phi_party_name(all->parties[share->category]));
            phi_json_uint(json, "bytes", share->amount.bytes);
            phi_json_error(json, "error_bytes", error_of_share(all, share));
            phi_json_uint(json, "blocks", share->amount.blocks);
            phi_json_end(json);
            rows++;
        }
    }
    phi_json_end(json);
}

static void write_peak(const phi_peak *all, const phi_view *view)
{
    const phi_category *category = all->category;
    phi_json json = phi_json_start(&all->query);
    phi_json_uint(&json, "peak_bytes", category->peak.bytes);
    phi_json_error(&json, "error_bytes", error_of_peak(all));
    phi_json_uint(&json, "peak_blocks", category->peak.blocks);
    phi_json_uint(&json, "peak_frame", category->peak_frame);
    phi_site_list list = phi_list_sites(all->query.scope, view, &all->held, 0);
    list.stats = all->subject.stats;
    list.sample_bytes = list.stats->sample_bytes;
    list.owner = phi_subject_kind(all->subject);
    phi_json_sites(&json, "sites", &list);

    write_systems(&json, all, view->top);
    phi_json_gpu(&json, all->query.scope, &all->gpu, view->top);

    phi_json_uint(&json, "frame_allocated_bytes",
                  phi_sites_total(&category->peak_frame_allocated).bytes);
    phi_json_uint(&json, "frame_freed_bytes", phi_sites_total(&category->peak_frame_freed).bytes);
    list.sites = &category->peak_frame_allocated;
    phi_json_sites(&json, "frame_allocated", &list);
    list.sites = &category->peak_frame_freed;
    phi_json_sites(&json, "frame_freed", &list);

    const phi_category *mapped = phi_stats_category(&all->mappings.stats, PHI_MAPPED);
    phi_json_uint(&json, "peak_mapped_bytes", mapped->peak.bytes);
    phi_json_uint(&json, "peak_mapped_frame", mapped->peak_frame);
    list = phi_list_sites(all->query.scope, view, &all->mapped, 0);
    list.sample_bytes = 0;
    phi_json_sites(&json, "mappings", &list);
    phi_json_arenas(&json, &all->breakdown.arenas, view->top);
    phi_json_end(&json);
}

static void print_systems(const phi_peak *all, const phi_view *view)
{
    enum { SHOWN = 5 };
    if (all->by_system.count < 2)
        return;
    phi_heading("By system");
    phi_table table = phi_table_start(">bytes|<|>blocks|>share|~system");
    for (size_t i = 0, rows = 0; i < all->by_system.count; i++) {
        const phi_site *share = &all->by_system.items[i];
        if ((all->parties[share->category] == PHI_PARTY_DRIVER && !all->query.scope->has_party) ||
            rows++ >= phi_view_rows(view, SHOWN))
            continue;
        PHI_CELLS(&table, phi_show_bytes(share->amount.bytes).text,
                  phi_show_error(error_of_share(all, share)).text,
                  phi_show_count(share->amount.blocks).text,
                  phi_show_share(share->amount.bytes, all->category->peak.bytes).text,
                  phi_stats_category(all->subject.stats, share->category)->name);
    }
    phi_table_print(&table);
}

static void print_peak(const phi_peak *all, const phi_view *view)
{
    const phi_scope *scope = all->query.scope;
    const phi_category *category = all->category;
    bool is_total = all->subject.category == PHI_TOTAL;
    phi_shown frame = phi_show_frame(scope, category->peak_frame);
    phi_print_title(&all->query);
    uint64_t error = error_of_peak(all);
    phi_heading("%s peaked in %s, at %s%s", is_total ? "The heap" : category->name, frame.text,
                phi_show_estimated_amount(category->peak, error, "block").text,
                error ? ""
                      : phi_show(" (%s bytes)", phi_show_count(category->peak.bytes).text).text);
    phi_print_site_parties(scope, &all->held, PHI_BY_BYTES);
    if (all->gpu.total.bytes) {
        phi_print_gpu_parts(&all->gpu);
        phi_print_gpu_largest(scope, &all->gpu, view);
        phi_heading("By site");
    }
    phi_site_list list = phi_list_sites(all->query.scope, view, &all->held, USUAL_ROWS);
    list.sample_bytes = all->subject.stats->sample_bytes;
    phi_print_sites(&list);
    print_systems(all, view);

    list = phi_list_sites(all->query.scope, view, &category->peak_frame_allocated, MINOR_ROWS);
    list.sample_bytes = all->subject.stats->sample_bytes;
    phi_print_section(&list, "Allocated in %s: %s", frame.text,
                      phi_show_listed(&list, "block").text);
    list.sites = &category->peak_frame_freed;
    phi_print_section(&list, "Freed in %s: %s", frame.text, phi_show_listed(&list, "block").text);
    if (!is_total)
        return;

    const phi_category *mapped = phi_stats_category(&all->mappings.stats, PHI_MAPPED);
    list.sites = &all->mapped;
    list.sample_bytes = 0;
    if (phi_heap_is_malloc(&scope->heap))
        phi_print_section(&list, "Beside the heap, mappings peaked in %s, at %s",
                          phi_show_frame(scope, mapped->peak_frame).text,
                          phi_show_bytes(mapped->peak.bytes).text);
    phi_print_heaps(scope, &all->breakdown.arenas, phi_view_rows(view, USUAL_ROWS));
}

void phi_present_peak(const phi_peak *all, const phi_view *view)
{
    if (view->json)
        write_peak(all, view);
    else
        print_peak(all, view);
}
