#include "supervise/options.h"

#include "base/sampling.h"
#include "collect/game/clock.h"
#include "util/text.h"
#include "util/units.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { SLICE_NS_MIN = 100000, FILE_BYTES_MIN = 1 << 20 };

static bool is_word(const char *typed, const char *word)
{
    return typed && strcasecmp(typed, word) == 0;
}

static bool take_variable(const phi_option *option)
{
    char name[64];
    snprintf(name, sizeof name, "PANOHEAP_%s", option->name);
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper(*at));
    const char *value = getenv(name);
    if (!value || !*value)
        return true;

    bool is_on = is_word(value, "1") || is_word(value, "yes") || is_word(value, "true") ||
                 is_word(value, "on");
    bool is_off = is_word(value, "0") || is_word(value, "no") || is_word(value, "false") ||
                  is_word(value, "off");
    if (option->flag && !is_on && !is_off) {
        phi_say("%s is '%s'; set it to 1 or 0", name, value);
        return false;
    }
    if (option->flag)
        *option->flag = is_on;
    else if (option->list)
        *PHI_PUSH(option->list) = value;
    else if (option->implied && (is_on || is_off))
        *option->value = is_on ? option->implied : NULL;
    else
        *option->value = value;
    return true;
}

bool phi_record_options_init(phi_record_options *typed)
{
    *typed = (phi_record_options){
        .list = {
            {"output", "FILE", "the trace (default: GAME.pht, numbered if that exists)",
             .value = &typed->output, .letter = 'o'},
            {"frames", "SOURCE", "auto, present, api, function:NAME or time:16ms",
             .value = &typed->frames},
            {"config", "FILE", "hook its heaps, and warn as soon as a budget is broken",
             .value = &typed->config},
            {"heaps", "LIST", "auto, all (also known allocators inside the game), or names",
             .value = &typed->heaps},
            {"mark", "function:NAME", "set a mark at each entry to this function; may repeat",
             .list = &typed->marks},
            {"sample", "SIZE", "record a block for about each SIZE allocated (default: 512KiB)",
             .value = &typed->sample, .implied = "512KiB"},
            {"sample-seed", "N", "choose the same samples in each run of a repeatable game",
             .value = &typed->sample_seed},
            {"malloc", NULL, "run the game on libpanoheap-malloc.so", .flag = &typed->own_malloc},
            {"scan", NULL, "at exit, find lost, identical and untouched blocks",
             .flag = &typed->scan},
            {"scan-at", "FRAME", "scan at this frame or mark too; a list, and may repeat",
             .list = &typed->scan_at},
            {"account", "WHEN", "read resident memory: auto, wait (at each mark) or off",
             .value = &typed->account},
            {"report", NULL, "write the panorama beside the trace", .flag = &typed->report},
            {"free-stacks", NULL, "take a stack at every free, not only at slow ones",
             .flag = &typed->free_stacks},
            {"time-all", NULL, "time even the calls that glibc's thread cache serves",
             .flag = &typed->times_all},
            {"unwinder", "NAME", "fast, libunwind, or check to compare the two",
             .value = &typed->unwinder},
            {"symbols", "DIR", "look for debug files here too; may repeat",
             .list = &typed->symbol_folders},
            {"paused", NULL, "record no allocation until `panoheap resume`",
             .flag = &typed->paused},
            {"max-size", "SIZE", "stop recording before the trace outgrows this",
             .value = &typed->max_size},
            {"clock", "NAME", "auto, or monotonic to do without the TSC", .value = &typed->clock},
            {"quiet", NULL, "leave out the closing summary", .flag = &typed->quiet, .letter = 'q'},
            {"checkpoint-events", "N", NULL, .value = &typed->checkpoint_events},
            {"guard", "KIND", "catch heap corruption with words (the default) or pages",
             .value = &typed->guard.mode, .implied = "words"},
            {"guard-abort", NULL, "abort at the first fault, for a debugger",
             .flag = &typed->guard.aborts},
            {"guard-quarantine", "SIZE", "hold back this much freed memory (default: 32 MiB)",
             .value = &typed->guard.quarantine},
            {"guard-sweep", "N", "check this many blocks a frame (default: 4096)",
             .value = &typed->guard.sweep},
            {"guard-width", "BYTES", "of each guard, from 16 (the default) to 4096",
             .value = &typed->guard.width},
            {"guard-site", "WHERE", "pages: for blocks allocated in FUNCTION or at MODULE+OFFSET",
             .value = &typed->guard.site},
            {"guard-size", "SIZE", "pages: for blocks of this size, or MIN-MAX",
             .value = &typed->guard.size},
            {"guard-sample", "N", "pages: for one block in N", .value = &typed->guard.sample},
            {"guard-side", "SIDE", "pages: after the block (the default), or before it",
             .value = &typed->guard.side},
            {"guard-align", "BYTES", "pages: align less than 16, to end right at the page",
             .value = &typed->guard.align},
        }};
    for (const phi_option *option = typed->list; option->name; option++)
        if (!take_variable(option))
            return false;
    return true;
}

typedef struct {
    const char *name, *typed;
    int (*parse)(const char *, uint64_t *, phi_error *);
    uint64_t least, most;
    bool is_power_of_two;
    const char *advice;
} number;

/* Leaves `value` alone if nothing was typed. */
static int parse_number(number option, uint64_t *value, phi_error *error)
{
    phi_error why;
    if (!option.typed)
        return 0;
    if (option.parse(option.typed, value, &why) != 0)
        return phi_fail(error, "--guard-%s: %s", option.name, why.text);
    if (*value < option.least || *value > option.most ||
        (option.is_power_of_two && *value & (*value - 1)))
        return phi_fail(error, "--guard-%s cannot be %s; use %s", option.name, option.typed,
                        option.advice);
    return 0;
}

static int parse_size_range(const char *typed, phi_guard_settings *settings, phi_error *error)
{
    settings->size_max = UINT64_MAX;
    if (!typed)
        return 0;
    PHI_AUTO char *first = phi_strdup(typed);
    char *last = strchr(first, '-');
    if (last)
        *last++ = '\0';
    number size = {"size", first, phi_parse_bytes, 0, UINT64_MAX, false, ""};
    int result = parse_number(size, &settings->size_min, error);
    size.typed = !last ? first : last[strspn(last, " ")] ? last : NULL;
    result = result ? result : parse_number(size, &settings->size_max, error);
    if (!result && settings->size_min > settings->size_max)
        return phi_fail(error, "--guard-size %s is empty; put the smaller size first", typed);
    return result;
}

static int parse_guard_numbers(const phi_guard_options *typed, phi_guard_settings *settings,
                               phi_error *error)
{
    enum { QUARANTINE, SWEEP, WIDTH, SAMPLE, ALIGN, NUMBERS };
    const number options[NUMBERS] = {
        {"quarantine", typed->quarantine, phi_parse_bytes, 64 << 10, (uint64_t)16 << 30, false,
         "64 KiB to 16 GiB"},
        {"sweep", typed->sweep, phi_parse_count, 0, 1000000000, false, "0 to 1000000000"},
        {"width", typed->width, phi_parse_bytes, 16, 4096, true, "a power of two from 16 to 4096"},
        {"sample", typed->sample, phi_parse_count, 1, 1000000000, false, "1 to 1000000000"},
        {"align", typed->align, phi_parse_bytes, 1, 16, true, "1, 2, 4, 8 or 16"}};
    uint64_t values[NUMBERS] = {[QUARANTINE] = 32 << 20,
                                [SWEEP] = 4096,
                                [WIDTH] = 16,
                                [SAMPLE] = typed->site || typed->size,
                                [ALIGN] = 16};
    for (size_t i = 0; i < NUMBERS; i++)
        if (parse_number(options[i], &values[i], error) != 0)
            return -1;
    settings->quarantine_bytes = values[QUARANTINE];
    settings->sweep_blocks = (uint32_t)values[SWEEP];
    settings->width = (uint32_t)values[WIDTH];
    settings->sample = (uint32_t)values[SAMPLE];
    settings->alignment = (uint32_t)values[ALIGN];
    return parse_size_range(typed->size, settings, error);
}

/* Any --guard-* option turns the guards on. */
static int parse_guards(const phi_guard_options *typed, phi_collector_desc *desc, phi_error *error)
{
    if (typed->mode && !is_word(typed->mode, "words") && !is_word(typed->mode, "pages"))
        return phi_fail(error, "--guard cannot be '%s'; use words or pages", typed->mode);
    if (typed->side && !is_word(typed->side, "after") && !is_word(typed->side, "before"))
        return phi_fail(error, "--guard-side cannot be '%s'; use after or before", typed->side);
    bool pages = is_word(typed->mode, "pages") || typed->site || typed->size || typed->sample ||
                 typed->side || typed->align;
    bool words = typed->mode || typed->aborts || typed->quarantine || typed->sweep || typed->width;
    desc->recording.guard = pages ? PHI_GUARD_PAGES : words ? PHI_GUARD_WORDS : PHI_GUARD_OFF;
    desc->guard_site = typed->site;
    desc->guard = (phi_guard_settings){.mode = desc->recording.guard,
                                       .aborts = typed->aborts,
                                       .has_site = typed->site != NULL,
                                       .pages_before = is_word(typed->side, "before")};
    return parse_guard_numbers(typed, &desc->guard, error);
}

static int parse_frames(const char *typed, phi_recording *recording, phi_error *error)
{
    if (!typed || strcmp(typed, "auto") == 0) {
        recording->frame_source = PHI_FRAMES_AUTO;
    } else if (strcmp(typed, "present") == 0 || strcmp(typed, "api") == 0) {
        recording->frame_source = *typed == 'p' ? PHI_FRAMES_PRESENT : PHI_FRAMES_API;
    } else if (phi_text_starts(typed, "function:") && typed[9]) {
        recording->frame_source = PHI_FRAMES_FUNCTION;
        recording->frame_function = typed + 9;
    } else if (phi_text_starts(typed, "time:")) {
        phi_error why;
        recording->frame_source = PHI_FRAMES_TIME;
        if (phi_parse_time(typed + 5, &recording->slice_ns, &why) != 0)
            return phi_fail(error, "--frames time: %s", why.text);
        if (recording->slice_ns < SLICE_NS_MIN || recording->slice_ns > 3600000000000u)
            return phi_fail(error, "--frames %s is out of range; use 100us to 60min", typed);
    } else {
        return phi_fail(
            error, "--frames cannot be '%s'; use auto, present, api, function:NAME or time:16ms",
            typed);
    }
    return 0;
}

/* The index of `typed` in a list such as "auto, monotonic". The first is the default. */
static int parse_choice(const char *option, const char *typed, const char *choices,
                        phi_error *error)
{
    int index = 0;
    for (const char *at = choices; typed; index++) {
        size_t length = strcspn(at, ",");
        if (strlen(typed) == length && strncasecmp(typed, at, length) == 0)
            break;
        if (!at[length])
            return phi_fail(error, "--%s cannot be '%s'; use one of %s", option, typed, choices);
        at += length + 2;
    }
    return index;
}

static int parse_sizes(const phi_record_options *typed, phi_collector_desc *desc, phi_error *error)
{
    phi_error why;
    if (typed->max_size && phi_parse_bytes(typed->max_size, &desc->file_bytes_max, &why) != 0)
        return phi_fail(error, "--max-size: %s", why.text);
    if (typed->max_size && desc->file_bytes_max < FILE_BYTES_MIN)
        return phi_fail(error, "--max-size %s is too small; give at least 1 MiB", typed->max_size);
    return typed->checkpoint_events
               ? phi_parse_count(typed->checkpoint_events, &desc->checkpoint_events, error)
               : 0;
}

static int add_scan_point(phi_record_options *typed, const char *at, size_t length,
                          phi_error *error)
{
    for (; length && isspace((unsigned char)*at); length--)
        at++;
    while (length && isspace((unsigned char)at[length - 1]))
        length--;
    char *point = *PHI_PUSH(&typed->scan_points) = phi_format("%.*s", (int)length, at);
    bool is_number = !point[strspn(point, "0123456789")];
    if (is_number && strtoull(point, NULL, 10) - 1 >= INT32_MAX)
        return phi_fail(error, "--scan-at cannot be '%s'; give a frame from 1 on, or a mark's name",
                        point);
    if (typed->scan_points.count > PHI_SCAN_POINTS_MAX)
        return phi_fail(error, "--scan-at takes up to %d frames and marks", PHI_SCAN_POINTS_MAX);
    return 0;
}

static int parse_scans(phi_record_options *typed, phi_collector_desc *desc, phi_error *error)
{
    for (size_t i = 0; i < typed->scan_at.count; i++) {
        for (const char *at = typed->scan_at.items[i], *end = at; *end || end == at; at = end + 1) {
            end = strchrnul(at, ',');
            if (add_scan_point(typed, at, (size_t)(end - at), error) != 0)
                return -1;
        }
    }
    desc->recording.scan = typed->scan || typed->scan_points.count;
    desc->scan_points = (const char *const *)typed->scan_points.items;
    desc->scan_point_count = typed->scan_points.count;
    return 0;
}

static int parse_sampling(const phi_record_options *typed, phi_recording *recording,
                          phi_error *error)
{
    phi_error why;
    if (!typed->sample)
        return typed->sample_seed ? phi_fail(error, "--sample-seed needs --sample") : 0;
    if (phi_parse_bytes(typed->sample, &recording->sample_bytes, &why) != 0)
        return phi_fail(error, "--sample: %s", why.text);
    if (!recording->sample_bytes || recording->sample_bytes > PHI_SAMPLE_BYTES_MAX)
        return phi_fail(error, "--sample cannot be %s; use 1 B to 64 MiB", typed->sample);
    if (recording->guard)
        return phi_fail(error, "--guard cannot go with --sample, since a fault is explained by the "
                               "stacks of blocks that a sample would lack; leave out one of them");
    if (recording->scan)
        return phi_fail(error, "--scan and --scan-at cannot go with --sample, since a scan follows "
                               "pointers through every block; leave out one of them");
    if (!typed->sample_seed)
        recording->sample_seed = phi_scramble(phi_monotonic_ns()) ^ (uint64_t)getpid();
    else if (phi_parse_count(typed->sample_seed, &recording->sample_seed, &why) != 0)
        return phi_fail(error, "--sample-seed: %s", why.text);
    return 0;
}

bool phi_record_options_has_heap(const phi_record_options *typed, const char *word)
{
    for (const char *at = typed->heaps ? typed->heaps : "auto"; *(at += strspn(at, ", "));) {
        size_t length = strcspn(at, ",");
        if (strncasecmp(at, word, strlen(word)) == 0 &&
            strlen(word) + strspn(at + strlen(word), " ") == length)
            return true;
        at += length;
    }
    return false;
}

int phi_record_options_parse(phi_record_options *typed, phi_collector_desc *desc, phi_error *error)
{
    int unwinder = parse_choice("unwinder", typed->unwinder, "fast, libunwind, check", error);
    int clock = unwinder < 0 ? -1 : parse_choice("clock", typed->clock, "auto, monotonic", error);
    int account =
        clock < 0 ? -1 : parse_choice("account", typed->account, "auto, wait, off", error);
    *desc = (phi_collector_desc){
        .times_all = typed->times_all,
        .recording = {.free_stacks = typed->free_stacks, .own_malloc = typed->own_malloc},
        .unwinder = (uint8_t)unwinder,
        .account = PHI_MAX(account, 0),
        .records_lua = phi_record_options_has_heap(typed, "auto") ||
                       phi_record_options_has_heap(typed, "all") ||
                       phi_record_options_has_heap(typed, "lua"),
        .records_gpu = phi_record_options_has_heap(typed, "auto") ||
                       phi_record_options_has_heap(typed, "all") ||
                       phi_record_options_has_heap(typed, "gpu"),
        .avoid_tsc = clock == 1,
        .start_paused = typed->paused,
        .symbol_folders = typed->symbol_folders.items,
        .symbol_folder_count = typed->symbol_folders.count};
    if (account < 0 || parse_frames(typed->frames, &desc->recording, error) != 0 ||
        parse_guards(&typed->guard, desc, error) != 0 || parse_sizes(typed, desc, error) != 0 ||
        parse_scans(typed, desc, error) != 0)
        return -1;
    return parse_sampling(typed, &desc->recording, error);
}

int phi_record_options_check_late(const phi_record_options *typed, phi_error *error)
{
    static const char knows_all[] = "it must know every block from the start";
    static const char patches[] = "it patches code that may be running";
    phi_collector_desc guards = {0};
    if (parse_guards(&typed->guard, &guards, error) != 0)
        return -1;
    const struct {
        bool is_given;
        const char *name, *why;
    } options[] = {{guards.recording.guard, "--guard", knows_all},
                   {typed->scan || typed->scan_at.count, "--scan", knows_all},
                   {typed->own_malloc, "--malloc", "the game has blocks of its present malloc"},
                   {typed->marks.count, "--mark", patches},
                   {phi_record_options_has_heap(typed, "all"), "--heaps all", patches},
                   {phi_record_options_has_heap(typed, "lua"), "--heaps lua",
                    "it must see each state being made"},
                   {phi_record_options_has_heap(typed, "gpu"), "--heaps gpu",
                    "it must see each context and device being made"},
                   {typed->unwinder && !is_word(typed->unwinder, "fast"), "--unwinder",
                    "libunwind is loaded only at the start"}};
    for (size_t i = 0; i < PHI_COUNT(options); i++)
        if (options[i].is_given)
            return phi_fail(error,
                            "%s cannot be used with --pid, since %s; start the game with `panoheap "
                            "record` instead",
                            options[i].name, options[i].why);
    return 0;
}

void phi_record_options_fini(phi_record_options *typed)
{
    for (size_t i = 0; i < typed->scan_points.count; i++)
        free(typed->scan_points.items[i]);
    free(typed->scan_points.items);
    free(typed->scan_at.items);
    free(typed->marks.items);
    free(typed->symbol_folders.items);
}
