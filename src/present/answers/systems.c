#include "present/answers/answers.h"
#include "present/view.h"
#include "query/describe.h"
#include "util/text.h"

enum { USUAL_ROWS = 12 };

static void write_system(phi_json *json, const char *key, const phi_ranking *all, uint32_t number)
{
    const phi_breakdown *breakdown = &all->breakdown;
    const phi_category *category = phi_stats_category(&breakdown->stats, number);
    phi_json_object(json, key);
    phi_json_category(json, &breakdown->stats, category);
    phi_json_uint(json, "allocator_ns", category->allocator_ns);
    phi_json_uint(json, "max_call_ns", category->slowest.duration_ns);
    if (number != PHI_TOTAL) {
        const phi_system *system = &breakdown->systems.list.items[number];
        phi_json_string(json, "origin", phi_origin_name(system->origin));
        phi_json_bool(json, "guessed", system->is_guessed);
        phi_json_string(json, "party", phi_party_name(all->parties[number]));
    }
    phi_json_end(json);
}

static void write_systems(const phi_ranking *all, const phi_view *view, enum phi_order order)
{
    const phi_breakdown *breakdown = &all->breakdown;
    size_t count;
    PHI_AUTO uint32_t *ranked = phi_stats_rank(&breakdown->stats, order, &count);
    phi_json json = phi_json_start(&all->query);
    phi_json_array(&json, "systems");
    for (size_t i = 0; i < PHI_MIN(count, view->top); i++)
        write_system(&json, NULL, all, ranked[i]);
    phi_json_end(&json);
    write_system(&json, "total", all, PHI_TOTAL);
    phi_json_parties(&json, &all->totals);
    phi_json_arenas(&json, &breakdown->arenas, view->top);
    phi_json_end(&json);
}

static const phi_budget *budget_of(const phi_breakdown *breakdown, uint32_t number)
{
    return number == PHI_TOTAL
               ? phi_config_find(breakdown->scope->config, PHI_BUDGET_TOTAL, "total")
               : breakdown->systems.list.items[number].budget;
}

static void put_limit(phi_table *table, const phi_budget *budget, enum phi_limit_kind kind,
                      uint64_t measured, uint64_t error)
{
    if (!budget || !budget->limits[kind].line)
        return phi_table_blanks(table, 1);
    uint64_t limit = budget->limits[kind].value;
    bool is_over = phi_excess(measured, error) > limit, is_kept = measured + error <= limit;
    phi_table_styled(table,
                     is_over   ? PHI_RED
                     : is_kept ? PHI_GREEN
                               : PHI_YELLOW,
                     "%s%s",
                     is_over   ? "over "
                     : is_kept ? ""
                               : "near ",
                     phi_limit_show(kind, limit).text);
}

static void put_system(phi_table *table, const phi_breakdown *breakdown, uint32_t number,
                       enum phi_order order)
{
    const phi_stats *stats = &breakdown->stats;
    const phi_category *category = phi_stats_category(stats, number);
    phi_errors errors = phi_stats_errors(stats, category);
    phi_table_styled(table, number == PHI_TOTAL ? PHI_BOLD : PHI_PLAIN, "%s", category->name);
    if (order == PHI_BY_BYTES) {
        PHI_CELLS(table, phi_show_bytes(category->peak.bytes).text,
                  phi_show_error(errors.peak_bytes).text);
        put_limit(table, budget_of(breakdown, number), PHI_LIMIT_BYTES, category->peak.bytes,
                  errors.peak_bytes);
        PHI_CELLS(
            table,
            phi_category_is_used(category)
                ? phi_show_frame(breakdown->scope, category->peak_frame).text
                : "matched nothing",
            phi_show_change(category->settled_bytes, category->final_bytes, phi_show_bytes).text,
            phi_show_error(errors.growth_bytes).text, phi_show_bytes(category->live.bytes).text);
    } else if (stats->sample_bytes) {
        PHI_CELLS(
            table,
            phi_show_estimate(category->flow.allocated.blocks, errors.allocations, phi_show_count)
                .text,
            phi_show_rate(phi_stats_rate(stats, category)).text);
        phi_table_blanks(table, 4);
    } else {
        PHI_CELLS(table, phi_show_count(category->flow.allocated.blocks).text,
                  phi_show_rate(phi_stats_rate(stats, category)).text,
                  phi_show_count(category->busiest_allocations).text);
        put_limit(table, budget_of(breakdown, number), PHI_LIMIT_ALLOCATIONS_PER_FRAME,
                  category->busiest_allocations, 0);
        PHI_CELLS(table,
                  category->busiest_frame
                      ? phi_show_frame(breakdown->scope, category->busiest_frame).text
                      : "",
                  phi_show_time(category->allocator_ns).text);
    }
    const phi_system *system = number == PHI_TOTAL ? NULL : &breakdown->systems.list.items[number];
    phi_table_styled(table, PHI_DIM, "%s%s", system ? phi_origin_name(system->origin) : "",
                     system && system->is_guessed ? ", guessed" : "");
}

static void print_ranking(const phi_ranking *all, const phi_view *view, enum phi_order order)
{
    const phi_breakdown *breakdown = &all->breakdown;
    size_t count, left_out = 0, top = phi_view_rows(view, USUAL_ROWS);
    PHI_AUTO uint32_t *ranked = phi_stats_rank(&breakdown->stats, order, &count);
    phi_table table =
        phi_table_start(order == PHI_BY_BYTES
                            ? "~system|>own peak|<|>budget|<peak in|>growth|<|>at the end|<from"
                            : "~system|>calls|>a frame|>at most|>budget|<most in|>allocator|<from");
    /* The game's come first. The driver's are one line below, unless they were asked for. */
    bool lists_driver = all->query.scope->has_party || view->has_top;
    for (int party = 0, all_rows = 0; party < PHI_PARTIES; party++) {
        size_t rows = 0, room = party == PHI_PARTY_GAME || lists_driver ? top
                                : party == PHI_PARTY_LIBRARY            ? top / 2
                                                                        : 0;
        for (size_t i = 0; i < count; i++) {
            if (all->parties[ranked[i]] != party)
                continue;
            bool is_sum = breakdown->systems.list.items[ranked[i]].origin == PHI_ORIGIN_SMALL;
            if ((!is_sum || view->has_top) &&
                ((view->has_top ? (size_t)all_rows++ : rows++) < room ||
                 (!view->has_top && budget_of(breakdown, ranked[i]))))
                put_system(&table, breakdown, ranked[i], order);
            else
                left_out += party != PHI_PARTY_DRIVER || lists_driver;
        }
    }
    if (left_out) {
        phi_table_styled(&table, PHI_DIM, "%s more", phi_show_count(left_out).text);
        phi_table_blanks(&table, table.columns - 1);
    }
    put_system(&table, breakdown, PHI_TOTAL, order);
    phi_heading(order == PHI_BY_BYTES ? "By size" : "By count");
    phi_table_print(&table);
    const phi_party_total *driver = &all->totals.of[PHI_PARTY_DRIVER];
    if (driver->peak_bytes && !lists_driver && order == PHI_BY_BYTES)
        phi_line(PHI_YELLOW, "  The total includes the driver, which peaks at %s in %s.",
                 phi_show_bytes(driver->peak_bytes).text,
                 phi_show_frame(breakdown->scope, driver->peak_frame).text);
    else if (driver->allocations && !lists_driver)
        phi_line(PHI_YELLOW, "  The total includes the driver, with %s calls.",
                 phi_show_count(driver->allocations).text);
}

static void print_systems(const phi_ranking *all, const phi_view *view)
{
    const phi_breakdown *breakdown = &all->breakdown;
    const phi_scope *scope = all->query.scope;
    phi_steady steady = phi_scope_steady(scope);
    phi_print_title(&all->query);
    print_ranking(all, view, PHI_BY_BYTES);
    print_ranking(all, view, PHI_BY_BLOCKS);
    phi_print_heaps(scope, &breakdown->arenas, phi_view_rows(view, USUAL_ROWS));
    putchar('\n');
    if (phi_steady_count(steady))
        phi_line(PHI_DIM, "Growth and calls a frame cover %s.",
                 phi_show_frames(scope, steady.first, steady.last).text);
    PHI_AUTO char *trace = phi_scope_operands(scope);
    PHI_AUTO char *config = phi_text_quoted_path(view->has_config ? scope->config->path : "");
    if (all->query.scope->config->path)
        phi_line(PHI_DIM, "Systems are defined in %s. Next: panoheap check %s%s%s",
                 all->query.scope->config->path, trace, view->has_config ? " --config " : "",
                 view->has_config ? config : "");
    else
        phi_line(PHI_DIM,
                 "To define your own and give them budgets: panoheap init %s > panoheap.ini",
                 trace);
}

void phi_present_systems(const phi_ranking *all, const phi_view *view)
{
    if (view->json)
        write_systems(all, view, view->by_count ? PHI_BY_BLOCKS : PHI_BY_BYTES);
    else
        print_systems(all, view);
}
