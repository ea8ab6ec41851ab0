#include "present/answers/answers.h"
#include "present/terminal.h"
#include "present/view.h"
#include "util/json.h"
#include "util/units.h"
#include <stdlib.h>
#include <unistd.h>

static const struct {
    const char *key;
    phi_shown (*show)(uint64_t);
} figures[PHI_FIGURES] = {
    [PHI_FIGURE_TOTAL] = {"total_ns", phi_show_time},
    [PHI_FIGURE_P50] = {"p50_ns", phi_show_time},
    [PHI_FIGURE_P999] = {"p999_ns", phi_show_time},
    [PHI_FIGURE_WORST_CALL] = {"worst_call_ns", phi_show_time},
    [PHI_FIGURE_WORST_FRAME] = {"worst_frame_ns", phi_show_time},
    [PHI_FIGURE_FAULTS] = {"page_faults", phi_show_count},
    [PHI_FIGURE_PEAK_RSS] = {"peak_rss_bytes", phi_show_bytes},
};

static const char *const step_names[] = {
    [PHI_STEP_MALLOC] = "malloc",          [PHI_STEP_FREE] = "free",
    [PHI_STEP_CALLOC] = "calloc",          [PHI_STEP_REALLOC] = "realloc",
    [PHI_STEP_ALIGNED] = "posix_memalign",
};

/* The stand-in comes last, after the allocators. */
static size_t allocator_count(const phi_race *race) { return race->entrants.count - 1; }

static void write_entrant(phi_json *json, const char *key, const phi_entrant *entrant)
{
    const phi_lap *median = &entrant->median;
    phi_json_object(json, key);
    phi_json_string(json, "name", entrant->rival.name);
    for (int i = 0; i < PHI_FIGURES; i++)
        phi_json_uint(json, figures[i].key, median->figures[i]);
    phi_json_uint(json, "least_total_ns", entrant->least_total_ns);
    phi_json_uint(json, "most_total_ns", entrant->most_total_ns);
    phi_json_uint(json, "repeated_worst_call_ns", entrant->repeated_worst_ns);
    phi_json_uint(json, "worst_frame", median->worst_frame);
    phi_json_object(json, "worst_call");
    phi_json_string(json, "call", step_names[median->worst_call.kind]);
    phi_json_uint(json, "size", median->worst_call.size);
    phi_json_uint(json, "frame", median->worst_call.frame);
    phi_json_end(json);
    if (entrant->rival.kind == PHI_RIVAL_PANOHEAP_RESERVE) {
        phi_json_uint(json, "reserve_bytes", entrant->rival.reserve_bytes);
        phi_json_uint(json, "growths", median->growths);
    }
    phi_json_end(json);
}

static void print_json(const phi_race *race, const phi_query *query)
{
    phi_json json = phi_json_start(query);
    phi_json_uint(&json, "calls", race->script.calls);
    phi_json_uint(&json, "threads", race->script.threads);
    phi_json_uint(&json, "runs", race->runs);
    phi_json_array(&json, "allocators");
    for (size_t i = 0; i < allocator_count(race); i++)
        write_entrant(&json, NULL, &race->entrants.items[i]);
    phi_json_end(&json);
    write_entrant(&json, "noise_floor", &race->entrants.items[allocator_count(race)]);
    phi_json_object(&json, "taken_out");
    phi_json_uint(&json, "total_ns", race->player_ns);
    phi_json_uint(&json, "call_ns", race->clock_ns);
    phi_json_uint(&json, "rss_bytes", race->player_rss_bytes);
    phi_json_end(&json);
    if (race->suggested_reserve_bytes) {
        phi_json_uint(&json, "needed_reserve_bytes", race->needed_reserve_bytes);
        phi_json_uint(&json, "suggested_reserve_bytes", race->suggested_reserve_bytes);
    }
    phi_json_end(&json);
}

static bool is_best(const phi_race *race, int figure, uint64_t value)
{
    for (size_t i = 0; i < allocator_count(race); i++)
        if (race->entrants.items[i].median.figures[figure] < value)
            return false;
    return allocator_count(race) > 1;
}

static void print_table(const phi_race *race)
{
    phi_table table = phi_table_start(
        "~allocator|>total|>p50|>p99.9|>worst call|>worst frame|<|>faults|>peak RSS");
    for (size_t row = 0; row < race->entrants.count; row++) {
        const phi_entrant *entrant = &race->entrants.items[row];
        bool is_floor = row == allocator_count(race);
        phi_table_styled(&table, is_floor ? PHI_DIM : PHI_PLAIN, "%s", entrant->rival.name);
        for (int i = 0; i < PHI_FIGURES; i++) {
            uint64_t value = entrant->median.figures[i];
            enum phi_style style = is_floor                  ? PHI_DIM
                                   : is_best(race, i, value) ? PHI_GREEN
                                                             : PHI_PLAIN;
            phi_table_styled(&table, style, "%s", figures[i].show(value).text);
            if (i == PHI_FIGURE_WORST_FRAME && is_floor)
                phi_table_blanks(&table, 1);
            else if (i == PHI_FIGURE_WORST_FRAME)
                phi_table_styled(&table, PHI_DIM, "#%u", entrant->median.worst_frame);
        }
    }
    phi_table_print(&table);
}

static void print_repeated_worst(const phi_race *race)
{
    phi_heading("Worst call that came back in every run");
    for (size_t i = 0; i < allocator_count(race); i++)
        phi_line(PHI_PLAIN, "%9s on %s",
                 phi_show_time(race->entrants.items[i].repeated_worst_ns).text,
                 race->entrants.items[i].rival.name);
}

static void print_reserve(const phi_race *race)
{
    phi_heading("Reserve");
    phi_line(PHI_PLAIN, "These calls need %s. With a quarter to spare:",
             phi_show_bytes(race->needed_reserve_bytes).text);
    phi_line(PHI_PLAIN, "  PANOHEAP_MALLOC_RESERVE=%juM LD_PRELOAD=%s GAME",
             (uintmax_t)race->suggested_reserve_bytes >> 20, "libpanoheap-malloc.so");
    for (size_t i = 0; i < allocator_count(race); i++) {
        const phi_entrant *entrant = &race->entrants.items[i];
        uint64_t growths = entrant->median.growths;
        phi_shown reserve = phi_show_bytes(entrant->rival.reserve_bytes);
        if (entrant->rival.kind != PHI_RIVAL_PANOHEAP_RESERVE)
            continue;
        if (growths)
            phi_line(PHI_YELLOW, "%s had %s, and grew past it %s time%s.", entrant->rival.name,
                     reserve.text, phi_show_count(growths).text, phi_plural(growths));
        else
            phi_line(PHI_PLAIN, "%s had %s, and stayed within it.", entrant->rival.name,
                     reserve.text);
    }
}

static void print_text(const phi_race *race, const phi_query *query)
{
    const phi_script *script = &race->script;
    phi_line(PHI_BOLD, "%s: %s call%s on %u thread%s, median of %u run%s",
             phi_scope_process(query->scope)->name, phi_show_count(script->calls).text,
             phi_plural(script->calls), script->threads, phi_plural(script->threads), race->runs,
             phi_plural(race->runs));
    phi_print_caveats(query, PHI_EFFECT_MISSING);
    putchar('\n');
    print_table(race);
    putchar('\n');
    phi_line(PHI_DIM,
             "The noise floor is an allocator that does nothing: figures near it mean little.");
    phi_line(PHI_DIM,
             "Totals and frames include first writes to blocks; the worst is of frames %u to %u.",
             race->judged.first, race->judged.last);
    phi_line(PHI_DIM, "Taken out: %s of replaying, %s a call for the clock, %s of RSS.",
             phi_show_time(race->player_ns).text, phi_show_time(race->clock_ns).text,
             phi_show_bytes(race->player_rss_bytes).text);
    if (race->runs > 1)
        print_repeated_worst(race);
    if (race->suggested_reserve_bytes)
        print_reserve(race);
}

void phi_present_race(const phi_race *race, const phi_query *query, const phi_view *view)
{
    (view->json ? print_json : print_text)(race, query);
}
