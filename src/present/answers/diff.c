#include "present/answers/answers.h"
#include "present/view.h"

enum { USUAL_ROWS = 12, USUAL_SITES = 5 };

static void write_figure(phi_json *json, const char *name, uint64_t old, uint64_t new)
{
    char key[64];
    snprintf(key, sizeof key, "old_%s", name);
    phi_json_uint(json, key, old);
    snprintf(key, sizeof key, "new_%s", name);
    phi_json_uint(json, key, new);
    snprintf(key, sizeof key, "delta_%s", name);
    phi_json_int(json, key, (int64_t)(new - old));
}

static void write_pair(phi_json *json, const char *key, const phi_pair *both)
{
    const phi_category *old = both->in[PHI_OLD], *new = both->in[PHI_NEW];
    phi_json_object(json, key);
    phi_json_string(json, "name", both->name);
    write_figure(json, "peak_bytes", old->peak.bytes, new->peak.bytes);
    write_figure(json, "allocations", old->flow.allocated.blocks, new->flow.allocated.blocks);
    write_figure(json, "allocated_bytes", old->flow.allocated.bytes, new->flow.allocated.bytes);
    write_figure(json, "live_bytes", old->live.bytes, new->live.bytes);
    write_figure(json, "max_allocations_per_frame", old->busiest_allocations,
                 new->busiest_allocations);
    write_figure(json, "allocator_ns", old->allocator_ns, new->allocator_ns);
    write_figure(json, "max_call_ns", old->slowest.duration_ns, new->slowest.duration_ns);
    phi_json_errors(json, both->errors);
    phi_json_end(json);
}

static void write_pairs(phi_json *json, const char *key, const phi_pairs *list, size_t top)
{
    phi_json_array(json, key);
    for (size_t i = 0; i < PHI_MIN(list->count, top); i++)
        write_pair(json, NULL, &list->items[i]);
    phi_json_end(json);
}

static phi_errors errors_of_change(const phi_change *change)
{
    phi_errors both = {0};
    for (int side = 0; side < PHI_RUNS; side++) {
        __auto_type in = &change->in[side];
        both.peak_bytes = phi_error_of_both(both.peak_bytes,
                                            phi_error_bytes(in->sample_bytes, in->peak_variance));
        both.live_bytes = phi_error_of_both(both.live_bytes,
                                            phi_error_bytes(in->sample_bytes, in->live_variance));
        both.allocated_bytes = phi_error_of_both(
            both.allocated_bytes, phi_error_bytes(in->sample_bytes, in->allocated_variance));
    }
    return both;
}

static void write_change(phi_json *json, const phi_diff *all, const phi_change *change)
{
    int side = change->in[PHI_NEW].exists ? PHI_NEW : PHI_OLD;
    const phi_breakdown *breakdown = all->breakdowns[side];
    __auto_type old = &change->in[PHI_OLD];
    __auto_type new = &change->in[PHI_NEW];
    phi_json_object(json, NULL);
    phi_json_string(json, "change", !old->exists ? "new" : !new->exists ? "gone" : "changed");
    phi_json_string(json, "system",
                    phi_stats_category(&breakdown->stats, change->in[side].category)->name);
    write_figure(json, "peak_bytes", old->peak.bytes, new->peak.bytes);
    write_figure(json, "allocations", old->allocated.blocks, new->allocated.blocks);
    write_figure(json, "allocated_bytes", old->allocated.bytes, new->allocated.bytes);
    write_figure(json, "live_bytes", old->live.bytes, new->live.bytes);
    phi_errors errors = errors_of_change(change);
    phi_json_error(json, "error_bytes", errors.peak_bytes);
    phi_json_error(json, "live_error_bytes", errors.live_bytes);
    phi_json_error(json, "allocated_error_bytes", errors.allocated_bytes);
    phi_json_owner(json, breakdown->scope->callstacks, change->in[side].stack);
    phi_json_end(json);
}

static void write_diff(const phi_diff *all, const phi_view *view)
{
    phi_json json = phi_json_start(&all->query);
    phi_json_string(&json, "old_trace", all->query.scope->baseline->trace->path);
    phi_json_bool(&json, "old_complete", all->query.scope->baseline->trace->complete);
    phi_json_process(&json, "old_process", phi_scope_process(all->query.scope->baseline));
    write_figure(&json, "frames", all->query.scope->baseline->frames, all->query.scope->frames);
    write_pair(&json, "total", &all->total);
    write_pairs(&json, "systems", &all->systems, view->top);
    write_pairs(&json, "arenas", &all->arenas, view->top);
    phi_json_array(&json, "sites");
    for (size_t i = 0; i < PHI_MIN(all->changes.count, view->top); i++)
        write_change(&json, all, &all->changes.items[i]);
    phi_json_end(&json);
    phi_json_end(&json);
}

static void put_change(phi_table *table, uint64_t old, uint64_t new, uint64_t error,
                       phi_shown (*show)(uint64_t))
{
    PHI_CELLS(table, show(old).text, show(new).text);
    enum phi_style style = new > old + error ? PHI_RED : old > new + error ? PHI_GREEN : PHI_DIM;
    phi_table_styled(table, style, "%s%s%s", old == new ? "" : phi_show_change(old, new, show).text,
                     error ? " ± " : "", error ? show(error).text : "");
    phi_table_styled(table, style, "%s", old == new ? "" : phi_show_growth(old, new).text);
}

static void print_total(const phi_diff *all)
{
    const phi_category *old = all->total.in[PHI_OLD], *new = all->total.in[PHI_NEW];
    phi_errors errors = all->total.errors;
    const struct {
        const char *name;
        uint64_t old, new;
        phi_shown (*show)(uint64_t);
        uint64_t error; /* 0 for what sampling cannot tell */
    } rows[] = {
        {"Heap peak", old->peak.bytes, new->peak.bytes, phi_show_bytes, errors.peak_bytes},
        {"Live at the end", old->live.bytes, new->live.bytes, phi_show_bytes, errors.live_bytes},
        {"Allocations", old->flow.allocated.blocks, new->flow.allocated.blocks, phi_show_count,
         errors.allocations},
        {"Most in a frame", old->busiest_allocations, new->busiest_allocations, phi_show_count, 0},
        {"Allocator time", old->allocator_ns, new->allocator_ns, phi_show_time, 0},
        {"Slowest call", old->slowest.duration_ns, new->slowest.duration_ns, phi_show_time, 0}};
    phi_table table = phi_table_start("<|>old|>new|>change|>");
    for (size_t i = 0; i < PHI_COUNT(rows) && (rows[i].error || !errors.peak_bytes); i++) {
        phi_table_cell(&table, "%s", rows[i].name);
        put_change(&table, rows[i].old, rows[i].new, rows[i].error, rows[i].show);
    }
    putchar('\n');
    phi_table_print(&table);
}

static void print_pairs(const phi_view *view, const char *what, const phi_pairs *list)
{
    size_t changed = 0, top = phi_view_rows(view, USUAL_ROWS);
    while (changed < list->count && list->items[changed].weight > 0)
        changed++;
    if (!list->count)
        return;
    phi_heading("%s of %s %s%s changed", phi_show_count(changed).text,
                phi_show_count(list->count).text, what, phi_plural(list->count));
    phi_table table =
        phi_table_start("~|>old peak|>new peak|>change|>|>old calls|>new calls|>change|>");
    for (size_t i = 0; i < PHI_MIN(changed, top); i++) {
        const phi_category *const *in = list->items[i].in;
        phi_table_cell(&table, "%s", list->items[i].name);
        put_change(&table, in[PHI_OLD]->peak.bytes, in[PHI_NEW]->peak.bytes,
                   list->items[i].errors.peak_bytes, phi_show_bytes);
        put_change(&table, in[PHI_OLD]->flow.allocated.blocks, in[PHI_NEW]->flow.allocated.blocks,
                   list->items[i].errors.allocations, phi_show_count);
    }
    phi_table_print(&table);
}

static void print_sites(const phi_diff *all, const phi_view *view, int side, enum phi_order order,
                        const char *heading)
{
    PHI_AUTO phi_sites sites = phi_changes_excess(&all->changes, side, order);
    phi_site_list list = phi_list_sites(all->query.scope, view, &sites, USUAL_SITES);
    list.callstacks = all->breakdowns[side]->scope->callstacks;
    list.order = order;
    list.sample_bytes =
        PHI_MAX(list.sample_bytes, phi_scope_sample_bytes(all->query.scope->baseline));
    list.counts_calls = order == PHI_BY_BLOCKS;
    phi_print_section(&list, "%s", heading);
}

static void print_diff(const phi_diff *all, const phi_view *view)
{
    fputs("old ", stdout);
    phi_print_subject(all->query.scope->baseline);
    fputs("new ", stdout);
    phi_print_title(&all->query);
    print_total(all);
    print_pairs(view, "system", &all->systems);
    print_pairs(view, "arena", &all->arenas);
    print_sites(all, view, PHI_NEW, PHI_BY_BYTES,
                "Sites that hold more at their system's peak, by");
    print_sites(all, view, PHI_NEW, PHI_BY_BLOCKS, "Sites that allocate more often, by");
    print_sites(all, view, PHI_OLD, PHI_BY_BYTES,
                "Sites that hold less at their system's peak, by");
    print_sites(all, view, PHI_OLD, PHI_BY_BLOCKS, "Sites that allocate less often, by");
}

void phi_present_diff(const phi_diff *all, const phi_view *view)
{
    if (view->json)
        write_diff(all, view);
    else
        print_diff(all, view);
}
