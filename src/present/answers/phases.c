#include "present/answers/answers.h"
#include "util/text.h"

enum { USUAL_PHASES = 40, USUAL_LEVELS = 3, USUAL_SITES = 3 };

/* To be freed. It has frame numbers, which no mark of the game's can shadow. */
static char *leaks_command(const phi_phases_result *all, const phi_left_behind *level,
                           const phi_view *view)
{
    const phi_scope *scope = all->query.scope;
    PHI_AUTO char *operands = phi_scope_operands(scope);
    char *command = phi_format("panoheap leaks %s --from %u --to %u --alive-at %u", operands,
                               level->loading.first, level->play.last, level->next_loading.last);
    const char *options[][2] = {{"process", scope->typed.process},
                                {"frames", scope->typed.frames},
                                {"config", view->has_config ? scope->config->path : NULL}};
    for (size_t i = 0; i < PHI_COUNT(options); i++) {
        PHI_AUTO char *value = options[i][1] ? phi_text_quoted(options[i][1]) : NULL;
        if (value)
            phi_append(&command, " --%s %s", options[i][0], value);
    }
    return command;
}

static void write_phase(phi_json *json, const phi_phase_figures *figures, uint64_t sample_bytes)
{
    const phi_phase *phase = &figures->phase;
    phi_json_object(json, NULL);
    phi_json_string(json, "name", phi_phase_name_show(phase->name).text);
    phi_json_string(json, "kind",
                    phi_phase_name_show((phi_phase_name){.kind = phase->name.kind}).text);
    phi_json_uint(json, "from", phase->first);
    phi_json_uint(json, "to", phase->last);
    phi_json_uint(json, "duration_ns", figures->duration_ns);
    phi_json_uint(json, "peak_bytes", figures->peak_bytes);
    phi_json_uint(json, "peak_frame", figures->peak_frame);
    phi_json_uint(json, "kept_bytes", figures->kept.bytes);
    phi_json_uint(json, "kept_blocks", figures->kept.blocks);
    phi_json_uint(json, "live_bytes", figures->end_bytes);
    phi_json_int(json, "growth_bytes", (int64_t)(figures->end_bytes - figures->start_bytes));
    phi_json_uint(json, "allocations", figures->allocations);
    phi_json_uint(json, "max_allocations_per_frame", figures->busiest_allocations);
    phi_json_errors(json, phi_errors_of(&figures->variances, sample_bytes));
    phi_json_error(json, "kept_error_bytes", phi_error_bytes(sample_bytes, figures->kept_variance));
    phi_json_end(json);
}

static void write_phases(const phi_phases_result *all, const phi_view *view)
{
    phi_json json = phi_json_start(&all->query);
    phi_json_array(&json, "phases");
    for (size_t i = 0; i < all->phases.count; i++)
        write_phase(&json, &all->phases.items[i], phi_scope_sample_bytes(all->query.scope));
    phi_json_end(&json);
    phi_json_array(&json, "left_behind");
    for (size_t i = 0; i < all->levels.count; i++) {
        const phi_left_behind *level = &all->levels.items[i];
        phi_json_object(&json, NULL);
        phi_json_string(&json, "loading", phi_phase_name_show(level->loading.name).text);
        phi_json_string(&json, "play", phi_phase_name_show(level->play.name).text);
        phi_json_string(&json, "alive_at", phi_phase_name_show(level->next_loading.name).text);
        phi_json_uint(&json, "bytes", level->total.bytes);
        phi_json_uint(&json, "blocks", level->total.blocks);
        phi_json_uint(&json, "suppressed_bytes", level->suppressed.bytes);
        phi_json_owned(&json, "command", leaks_command(all, level, view));
        phi_site_list list = phi_list_sites(all->query.scope, view, &level->sites, 0);
        phi_json_error(&json, "error_bytes", phi_site_list_error(&list));
        phi_json_sites(&json, "sites", &list);
        phi_json_end(&json);
    }
    phi_json_end(&json);
    phi_json_end(&json);
}

static void print_table(const phi_phases_result *all, const phi_view *view)
{
    const char *unit = phi_frame_word(all->query.scope);
    PHI_AUTO char *titles = phi_format(
        "<phase|>%ss|>time|>peak|<|>kept|<|>change|>calls a %s|>at most|>left behind", unit, unit);
    phi_table table = phi_table_start(titles);
    uint64_t sample_bytes = phi_scope_sample_bytes(all->query.scope);
    size_t rows = PHI_MIN(all->phases.count, phi_view_rows(view, USUAL_PHASES)), level = 0;
    for (size_t i = 0; i < rows; i++) {
        const phi_phase_figures *figures = &all->phases.items[i];
        const phi_phase *phase = &figures->phase;
        bool ends_level =
            level < all->levels.count && all->levels.items[level].play.first == phase->first;
        phi_table_styled(&table, phase->name.kind == PHI_PHASE_LOADING ? PHI_YELLOW : PHI_PLAIN,
                         "%s", phi_phase_name_show(phase->name).text);
        PHI_CELLS(
            &table,
            (phase->first == phase->last ? phi_show("%u", phase->first)
                                         : phi_show("%u-%u", phase->first, phase->last))
                .text,
            phi_show_time(figures->duration_ns).text, phi_show_bytes(figures->peak_bytes).text,
            phi_show_error(phi_peak_error_bytes(&figures->variances, sample_bytes)).text,
            phi_show_bytes(figures->kept.bytes).text,
            phi_show_error(phi_error_bytes(sample_bytes, figures->kept_variance)).text,
            phi_show_change(figures->start_bytes, figures->end_bytes, phi_show_bytes).text,
            phi_show_rate((double)figures->allocations / (phase->last - phase->first + 1)).text,
            sample_bytes ? "" : phi_show_count(figures->busiest_allocations).text,
            ends_level ? phi_show_bytes(all->levels.items[level++].total.bytes).text : "");
    }
    putchar('\n');
    phi_table_print(&table);
    if (rows < all->phases.count)
        phi_line(PHI_DIM, "%s more; --top all lists them",
                 phi_show_count(all->phases.count - rows).text);
    phi_line(PHI_DIM, "Kept is what a phase allocated and still held at its end.");
}

/* Most first; but the engine's own memory stays from start-up, which makes that level the least
 * suspect. */
static int compare_levels(const void *left, const void *right)
{
    const phi_left_behind *a = left, *b = right;
    return phi_descending(a->loading.first != 1, b->loading.first != 1)
               ?: phi_descending(a->total.bytes, b->total.bytes)
               ?: phi_descending(b->loading.first, a->loading.first);
}

static void print_level(const phi_phases_result *all, const phi_left_behind *level,
                        const phi_view *view)
{
    phi_site_list list = phi_list_sites(all->query.scope, view, &level->sites, USUAL_SITES);
    phi_heading("%s and %s left %s behind, once %s was over",
                phi_phase_name_show(level->loading.name).text,
                phi_phase_name_show(level->play.name).text,
                level->total.blocks ? phi_show_listed(&list, "block").text
                : list.sample_bytes ? "no sample"
                                    : "nothing",
                phi_phase_name_show(level->next_loading.name).text);
    if (!level->total.blocks)
        return;
    if (level->loading.first == 1)
        phi_line(PHI_DIM, "That includes start-up, so much of it may be meant to stay.");
    phi_print_sites(&list);
    PHI_AUTO char *command = leaks_command(all, level, view);
    phi_line(PHI_DIM, "All of it: %s", command);
}

static void print_phases(const phi_phases_result *all, const phi_view *view)
{
    phi_print_title(&all->query);
    if (!all->phases.count) {
        phi_line(PHI_PLAIN, "\nThe range has no frame, and shutdown belongs to no phase.");
        return;
    }
    print_table(all, view);
    if (all->phases.count == 1 && all->phases.items[0].phase.name.kind == PHI_PHASE_PLAY)
        phi_line(PHI_PLAIN, "No loading was found: no burst of memory stands out from the rest.");

    PHI_AUTO PHI_VECTOR(phi_left_behind) ranked = {0};
    for (size_t i = 0; i < all->levels.count; i++)
        *PHI_PUSH(&ranked) = all->levels.items[i];
    PHI_SORT(&ranked, compare_levels);
    for (size_t i = 0; i < PHI_MIN(ranked.count, phi_view_rows(view, USUAL_LEVELS)); i++)
        print_level(all, &ranked.items[i], view);
}

void phi_present_phases(const phi_phases_result *all, const phi_view *view)
{
    if (view->json)
        write_phases(all, view);
    else
        print_phases(all, view);
}
