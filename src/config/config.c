#include "config/config.h"

#include "config/heap_keys.h"
#include "config/ini.h"
#include "config/textfile.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static phi_shown show_percent(uint64_t millionths)
{
    return phi_show("%.10g%%", (double)millionths / 10000);
}

static const struct {
    const char *key;
    int (*parse)(const char *text, uint64_t *value, phi_error *error);
    phi_shown (*show)(uint64_t value);
    const char *home; /* the sections that take it; NULL for all */
} limit_kinds[PHI_LIMITS] = {
    [PHI_LIMIT_BYTES] = {"max_bytes", phi_parse_bytes, phi_show_exact_bytes, NULL},
    [PHI_LIMIT_ALLOCATIONS_PER_FRAME] = {"max_allocations_per_frame", phi_parse_count,
                                         phi_show_count, NULL},
    [PHI_LIMIT_GROWTH] = {"max_growth", phi_parse_bytes, phi_show_exact_bytes, NULL},
    [PHI_LIMIT_CALL_TIME] = {"max_call_time", phi_parse_time, phi_show_exact_time, NULL},
    [PHI_LIMIT_INCREASE] = {"max_increase", phi_parse_percent, show_percent, NULL},
    [PHI_LIMIT_LOST] = {"max_lost", phi_parse_bytes, phi_show_exact_bytes, NULL},
    [PHI_LIMIT_FAILED_ALLOCATIONS] = {"max_failed_allocations", phi_parse_count, phi_show_count,
                                      "[arena NAME] or [heap NAME]"},
    [PHI_LIMIT_RSS] = {"max_rss", phi_parse_bytes, phi_show_exact_bytes, "[total]"},
    [PHI_LIMIT_MAPPED_BYTES] = {"max_mapped_bytes", phi_parse_bytes, phi_show_exact_bytes,
                                "[total] or [system NAME]"},
    [PHI_LIMIT_MAPPED_GROWTH] = {"max_mapped_growth", phi_parse_bytes, phi_show_exact_bytes,
                                 "[total] or [system NAME]"},
};

static const char *const rule_keys[PHI_RULE_KINDS] = {"function", "source", "module", "thread"};
static const char *const setting_keys[] = {
    "warmup", "min_frames", "skip",   "suppressions", "default_suppressions", "guesses",
    "game",   "library",    "driver", "phase",        "max_loading_frames"};

const char *phi_budget_word(enum phi_budget_kind kind)
{
    static const char *const words[PHI_BUDGET_KINDS] = {"total", "system", "arena", "heap"};
    return words[kind];
}

const char *phi_limit_key(enum phi_limit_kind kind) { return limit_kinds[kind].key; }

const char *phi_party_name(enum phi_party party)
{
    static const char *const names[PHI_PARTIES] = {"game", "library", "driver"};
    return names[party];
}

const char *phi_rule_key(enum phi_rule_kind kind) { return rule_keys[kind]; }

phi_shown phi_limit_show(enum phi_limit_kind kind, uint64_t value)
{
    return limit_kinds[kind].show(value);
}

phi_config phi_config_default(void)
{
    return (phi_config){.warmup = 1, .default_suppressions = true};
}

bool phi_config_has_limit(const phi_config *config, enum phi_limit_kind kind)
{
    for (size_t i = 0; i < config->budgets.count; i++)
        if (config->budgets.items[i].limits[kind].line)
            return true;
    return false;
}

bool phi_config_has_phases(const phi_config *config)
{
    for (size_t i = 0; i < config->budgets.count; i++)
        for (int kind = 0; kind < PHI_LIMITS; kind++)
            if (config->budgets.items[i].limits[kind].phase.kind)
                return true;
    return false;
}

bool phi_config_has_section(const phi_config *config, enum phi_budget_kind kind)
{
    for (size_t i = 0; i < config->budgets.count; i++)
        if (config->budgets.items[i].kind == kind)
            return true;
    return false;
}

/* The section's key in `phi_config.keys`; to be freed. */
static char *section_key(enum phi_budget_kind kind, const char *name, bool is_exact)
{
    char *key = phi_format("%d%c%s", (int)kind, is_exact ? '=' : '~', name);
    return is_exact ? key : phi_text_lower(key);
}

static const phi_budget *find_section(const phi_config *config, enum phi_budget_kind kind,
                                      const char *name, bool is_exact)
{
    uint32_t index;
    PHI_AUTO char *key = section_key(kind, name, is_exact);
    return phi_strings_find(&config->keys, key, &index) ? &config->budgets.items[index] : NULL;
}

const phi_budget *phi_config_find(const phi_config *config, enum phi_budget_kind kind,
                                  const char *name)
{
    const phi_budget *exact = find_section(config, kind, name, true);
    return exact ? exact : find_section(config, kind, name, false);
}

bool phi_budget_has_name(const phi_budget *budget, const char *name)
{
    return (budget->is_exact ? strcmp : strcasecmp)(budget->name, name) == 0;
}

typedef struct {
    phi_config *config;
    phi_error *error;
    unsigned line;
    unsigned warmup_line, min_frames_line, defaults_line,
        guesses_line; /* where each was set, or 0 */
    unsigned phase_line, loading_line;
    phi_ini_line text;       /* of the current line */
    phi_strings exact_names; /* the keys that the exact sections would have without `exact` */
    bool in_settings;
    phi_budget *budget; /* NULL outside a budget's section */
} parser;

PHI_PRINTF(2, 3) static int refuse(parser *in, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PHI_AUTO char *cause = phi_vformat(format, arguments);
    va_end(arguments);
    return phi_fail(in->error, "%s:%u: %s", in->config->path, in->line, cause);
}

PHI_PRINTF(2, 3) static void warn(parser *in, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PHI_AUTO char *cause = phi_vformat(format, arguments);
    va_end(arguments);
    *PHI_PUSH(&in->config->warnings) =
        phi_format("%s:%u: warning: %s", in->config->path, in->line, cause);
}

/* Whether the name has a section with `exact` and one without, which would both claim it. */
static bool mixes_exactness(parser *in, enum phi_budget_kind kind, const char *name)
{
    uint32_t index;
    PHI_AUTO char *key = section_key(kind, name, false);
    if (in->text.is_exact)
        phi_strings_intern(&in->exact_names, key);
    return phi_strings_find(in->text.is_exact ? &in->config->keys : &in->exact_names, key, &index);
}

static int open_budget(parser *in, enum phi_budget_kind kind, const char *name)
{
    phi_config *config = in->config;
    if (mixes_exactness(in, kind, name))
        return refuse(in, "'%.200s' has a section with exact and one without; add it to both",
                      name);
    PHI_AUTO char *key = section_key(kind, name, in->text.is_exact);
    uint32_t index = phi_strings_intern(&config->keys, key);
    if (index == config->budgets.count)
        *PHI_PUSH(&config->budgets) = (phi_budget){.kind = kind,
                                                   .name = phi_strdup(name),
                                                   .is_exact = in->text.is_exact,
                                                   .line = in->line};
    in->budget = &config->budgets.items[index];
    if (strcmp(in->budget->name, name) != 0)
        warn(in,
             "'%.200s' continues the section '%.200s' of line %u, since letter case does not "
             "matter; spell them alike, or keep them apart as [%s \"NAME\" exact]",
             name, in->budget->name, in->budget->line, in->text.section);
    return 0;
}

static int refuse_section(parser *in, const char *word, const char *name)
{
    phi_guess guess = {.word = word};
    for (int kind = 0; kind < PHI_BUDGET_KINDS; kind++)
        phi_guess_offer(&guess, phi_budget_word(kind));
    phi_guess_offer(&guess, "panoheap");
    const char *gap = *name ? " " : "";
    if (guess.best)
        return refuse(in, "unknown section [%.80s%s%.80s]; did you mean [%s%s%.80s]?", word, gap,
                      name, guess.best, gap, name);
    return refuse(in, "unknown section [%.80s%s%.80s]; did you mean [system %.80s%s%.80s]?", word,
                  gap, name, word, gap, name);
}

static int read_section(parser *in, const char *word, const char *name)
{
    bool has_name = *name || in->text.is_exact;
    in->budget = NULL;
    in->in_settings = strcasecmp(word, "panoheap") == 0;
    for (int kind = PHI_BUDGET_SYSTEM; kind < PHI_BUDGET_KINDS; kind++)
        if (strcasecmp(word, phi_budget_word(kind)) == 0)
            return has_name ? open_budget(in, kind, name)
                            : refuse(in, "[%s] needs a name, like [%s %s]", word, word,
                                     kind == PHI_BUDGET_HEAP ? "mapped" : "audio");
    if (!in->in_settings && strcasecmp(word, "total") != 0)
        return refuse_section(in, word, name);
    if (has_name)
        return refuse(in, "[%s] takes no name", word);
    return in->in_settings ? 0 : open_budget(in, PHI_BUDGET_TOTAL, "total");
}

static int read_bool(parser *in, const char *key, const char *value, bool *result, unsigned *line)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < PHI_COUNT(words); i++) {
        if (strcasecmp(value, words[i]) == 0) {
            if (*line && *result != i % 2)
                warn(in, "%s overrules the value on line %u; keep one of the two", key, *line);
            *result = i % 2;
            *line = in->line;
            return 0;
        }
    }
    return refuse(in, "%s is yes or no, not '%.200s'", key, value);
}

static int refuse_key(parser *in, const char *key)
{
    phi_guess guess = {.word = key};
    const char *home = "[panoheap]";
    for (size_t i = 0; i < PHI_COUNT(setting_keys); i++)
        phi_guess_offer(&guess, setting_keys[i]);
    const char *setting = guess.best;
    for (int i = 0; i < PHI_LIMITS; i++)
        phi_guess_offer(&guess, limit_kinds[i].key);
    const char *limit = guess.best;
    for (int i = 0; i < PHI_RULE_KINDS; i++)
        phi_guess_offer(&guess, rule_keys[i]);
    phi_guess_offer(&guess, "optional");
    phi_guess_offer(&guess, "build_id");
    if (guess.best != setting)
        home = guess.best == limit ? "[total], [system NAME] or [arena NAME]" : "[system NAME]";
    const char *other = guess.best;
    phi_heap_keys_offer(&guess);
    home = guess.best != other ? "[heap NAME]" : home;
    for (int i = 0; i < PHI_LIMITS; i++)
        if (guess.best == limit_kinds[i].key && limit_kinds[i].home)
            home = limit_kinds[i].home;

    if (guess.best && phi_ini_is_key(key, guess.best))
        return refuse(in, "%s belongs under %s", guess.best, home);
    if (guess.best)
        return refuse(in, "unknown key '%.200s'; did you mean '%s'?", key, guess.best);
    return refuse(
        in, "unknown key '%.200s'; this section takes %s", key,
        in->in_settings
            ? "warmup, min_frames, skip, suppressions, default_suppressions, "
              "guesses, game, library, driver, phase and max_loading_frames"
            : "max_bytes, max_allocations_per_frame, max_growth, max_lost, "
              "max_call_time, max_increase and phase; a system also function, source, module, "
              "thread and "
              "optional; a system or the total also max_mapped_bytes and max_mapped_growth; the "
              "total also max_rss; an arena or a heap also max_failed_allocations; a heap also "
              "alloc, realloc, free, reset and requires");
}

/* Relative to the config, so that it works from any folder. */
static char *resolve_path(const char *config, const char *path)
{
    const char *slash = strrchr(config, '/');
    int length = slash && *path != '/' ? (int)(slash + 1 - config) : 0;
    return phi_format("%.*s%s", length, config, path);
}

static int read_frames(parser *in, const char *key, const char *value, uint32_t *setting,
                       unsigned *line)
{
    phi_error cause;
    uint64_t frames;
    if (phi_parse_count(value, &frames, &cause) < 0)
        return refuse(in, "%s counts frames: %s", key, cause.text);
    if (frames >= UINT32_MAX)
        return refuse(in, "%s of %" PRIu64 " frames is more than a trace can hold", key, frames);
    if (*line && frames != *setting)
        return refuse(in, "%s is already set on line %u; keep one of the two", key, *line);
    *setting = (uint32_t)frames;
    *line = in->line;
    return 0;
}

/* Warns of likely typos, since a pattern that matches nothing would silently weaken a budget. */
static char *take_pattern(parser *in, const char *key, const char *value)
{
    const char *sign = value + strcspn(value, ",|<([{");
    bool may_be_list = (*sign == ',' || *sign == '|') && !strstr(value, "operator");
    if (!in->text.is_quoted && may_be_list)
        warn(in,
             "%s takes '%.200s' as one pattern, with the '%c' in it; for several patterns repeat "
             "the key, or else put it in quotes",
             key, value, *sign);
    if (!in->text.is_quoted && *value == '=')
        warn(in, "%s takes '%.200s' as its pattern; write one '=', or put the pattern in quotes",
             key, value);
    return phi_strdup(value);
}

static int read_guesses(parser *in, const char *key, const char *value)
{
    bool are_used = in->config->guesses == PHI_GUESSES_YES;
    int result = read_bool(in, key, value, &are_used, &in->guesses_line);
    in->config->guesses = are_used ? PHI_GUESSES_YES : PHI_GUESSES_NO;
    return result;
}

static int read_phase(parser *in, const char *value, phi_phase_name *phase, unsigned *line)
{
    phi_phase_name name;
    if (!phi_phase_name_parse(value, &name))
        return refuse(in, "a phase is play, loading, all, or one such as play#2, not '%.200s'",
                      value);
    if (*line && (name.kind != phase->kind || name.number != phase->number))
        return refuse(in, "the phase is already set on line %u; keep one of the two", *line);
    *phase = name;
    *line = in->line;
    return 0;
}

static int read_max_loading(parser *in, const char *value)
{
    uint32_t *frames = &in->config->max_loading_frames;
    if (read_frames(in, "max_loading_frames", value, frames, &in->loading_line) < 0)
        return -1;
    return *frames
               ? 0
               : refuse(in,
                        "max_loading_frames is at least 1; to exempt no frame, set phase = all");
}

static int read_setting(parser *in, const char *key, const char *value)
{
    if (phi_ini_is_key(key, "phase"))
        return read_phase(in, value, &in->config->phase, &in->phase_line);
    if (phi_ini_is_key(key, "max_loading_frames"))
        return read_max_loading(in, value);
    if (phi_ini_is_key(key, "warmup"))
        return read_frames(in, "warmup", value, &in->config->warmup, &in->warmup_line);
    if (phi_ini_is_key(key, "min_frames"))
        return read_frames(in, "min_frames", value, &in->config->min_frames, &in->min_frames_line);
    if (phi_ini_is_key(key, "default_suppressions"))
        return read_bool(in, key, value, &in->config->default_suppressions, &in->defaults_line);
    if (phi_ini_is_key(key, "guesses"))
        return read_guesses(in, key, value);
    for (int party = 0; party < PHI_PARTIES; party++) {
        if (phi_ini_is_key(key, phi_party_name(party))) {
            *PHI_PUSH(&in->config->modules_of[party]) = take_pattern(in, key, value);
            return 0;
        }
    }
    if (phi_ini_is_key(key, "skip"))
        *PHI_PUSH(&in->config->skips) = take_pattern(in, key, value);
    else if (phi_ini_is_key(key, "suppressions"))
        *PHI_PUSH(&in->config->suppressions) = resolve_path(in->config->path, value);
    else
        return refuse_key(in, key);
    return 0;
}

static bool is_at_home(enum phi_limit_kind kind, enum phi_budget_kind section)
{
    bool is_heap = section == PHI_BUDGET_ARENA || section == PHI_BUDGET_HEAP;
    if (kind == PHI_LIMIT_RSS)
        return section == PHI_BUDGET_TOTAL;
    return is_heap ? !phi_limit_is_mapped(kind) : kind != PHI_LIMIT_FAILED_ALLOCATIONS;
}

static int read_limit(parser *in, enum phi_limit_kind kind, const char *text)
{
    const char *ending = strcasestr(text, " in ");
    PHI_AUTO char *value =
        phi_format("%.*s", (int)(ending ? (size_t)(ending - text) : strlen(text)), text);
    phi_limit *limit = &in->budget->limits[kind];
    const char *key = limit_kinds[kind].key;
    phi_error cause;
    uint64_t number;
    if (limit_kinds[kind].parse(value, &number, &cause) < 0)
        return refuse(in, "%s: %s", key, cause.text);
    if (limit->line && limit->value != number)
        return refuse(in, "%s is already set on line %u; keep one of the two", key, limit->line);
    if (kind == PHI_LIMIT_CALL_TIME && in->budget->kind == PHI_BUDGET_ARENA)
        return refuse(in, "calls to arenas are not timed, so max_call_time cannot apply here");
    if (kind == PHI_LIMIT_LOST && in->budget->kind == PHI_BUDGET_ARENA)
        return refuse(in, "a scan does not look into arenas, so max_lost cannot apply here");
    if (!is_at_home(kind, in->budget->kind))
        return refuse(in, "%s belongs under %s", key, limit_kinds[kind].home);
    if (phi_number_is_ambiguous(value, &cause))
        warn(in, "%s: %s", key, cause.text);
    if (ending && !phi_limit_takes_phase(kind))
        return refuse(in, "%s always covers the whole run, so it takes no phase", key);
    unsigned phase_line = limit->has_own_phase ? limit->line : 0;
    if (ending &&
        read_phase(in, ending + 3 + strspn(ending + 3, " \t"), &limit->phase, &phase_line) < 0)
        return -1;
    *limit = (phi_limit){number, in->line, limit->phase, .has_own_phase = phase_line != 0};
    return 0;
}

/* As in `a::*, b::*`. A comma inside brackets, as in `map<a, b>`, is part of a name. */
static bool is_list(const char *pattern)
{
    size_t plain = strcspn(pattern, ",<([{");
    return pattern[plain] == ',' && pattern[plain + 1] == ' ';
}

static int read_build_id(parser *in, const char *value)
{
    if (value[strspn(value, "0123456789abcdefABCDEF")])
        return refuse(in, "build_id is hexadecimal, as `readelf -n` shows it, not '%.200s'", value);
    if (in->budget->build_id)
        return refuse(in, "build_id is already set in this section; keep one of the two");
    in->budget->build_id = phi_text_lower(phi_strdup(value));
    return 0;
}

static int read_rule(parser *in, enum phi_rule_kind kind, const char *value)
{
    if (is_list(value))
        return refuse(in, "%s takes one pattern; repeat the key for each", rule_keys[kind]);
    phi_rule *rule = PHI_PUSH(&in->budget->rules);
    *rule = (phi_rule){kind, take_pattern(in, rule_keys[kind], value), in->line};
    for (char *at = rule->pattern; kind == PHI_RULE_SOURCE && (at = strchr(at, '\\'));)
        *at = '/';
    return 0;
}

static int read_heap_key(parser *in, const char *key, const char *value)
{
    phi_budget *heap = in->budget;
    if (heap->kind != PHI_BUDGET_HEAP)
        return refuse(in, "%s belongs under [heap NAME]", key);
    phi_error cause;
    PHI_AUTO char *origin = phi_format("%s:%u", in->config->path, in->line);
    if (phi_heap_key_read(&heap->hooks, &heap->requirements, key, value, origin, &cause) < 0)
        return refuse(in, "%s", cause.text);
    return 0;
}

static int read_budget_key(parser *in, const char *key, const char *value)
{
    for (int i = 0; i < PHI_LIMITS; i++)
        if (phi_ini_is_key(key, limit_kinds[i].key))
            return read_limit(in, i, value);
    for (int i = 0; i < PHI_RULE_KINDS && in->budget->kind == PHI_BUDGET_SYSTEM; i++)
        if (phi_ini_is_key(key, rule_keys[i]))
            return read_rule(in, i, value);
    if (phi_ini_is_key(key, "build_id") && in->budget->kind == PHI_BUDGET_SYSTEM)
        return read_build_id(in, value);
    if (phi_ini_is_key(key, "phase"))
        return read_phase(in, value, &in->budget->phase, &in->budget->phase_line);
    const char *heap_key = phi_heap_key_find(key);
    if (heap_key)
        return read_heap_key(in, heap_key, value);
    if (phi_ini_is_key(key, "optional") && in->budget->kind != PHI_BUDGET_TOTAL)
        return read_bool(in, key, value, &in->budget->optional, &in->budget->optional_line);
    return refuse_key(in, key);
}

static void warn_about_comment(parser *in, const phi_ini_line *line)
{
    warn(in,
         "'%c' starts a comment, so '%.200s' is dropped and %s is '%.200s'; %s, and for a "
         "comment put a space on both sides of the '%c'",
         line->comment_sign, line->dropped, line->key ? line->key : "the name",
         line->key ? line->value : line->name,
         line->key ? "for several patterns repeat the key, for one that holds it use quotes"
                   : "to keep it write [KIND \"NAME\" exact]",
         line->comment_sign);
}

static int read_line(parser *in, char *text)
{
    phi_error cause;
    if (phi_ini_split(text, &in->text, &cause) < 0)
        return refuse(in, "%s", cause.text);
    if (in->text.dropped)
        warn_about_comment(in, &in->text);
    const char *key = in->text.key, *value = in->text.value;
    if (!key)
        return in->text.section ? read_section(in, in->text.section, in->text.name) : 0;
    if (!in->budget && !in->in_settings)
        return refuse(in,
                      "%.200s stands before any section; put [panoheap], [total] or "
                      "[system NAME] above it",
                      key);
    return in->budget ? read_budget_key(in, key, value) : read_setting(in, key, value);
}

static void hand_down_phases(phi_config *config)
{
    for (size_t i = 0; i < config->budgets.count; i++) {
        phi_budget *budget = &config->budgets.items[i];
        for (int kind = 0; kind < PHI_LIMITS; kind++)
            if (phi_limit_takes_phase(kind) && budget->limits[kind].line &&
                !budget->limits[kind].has_own_phase)
                budget->limits[kind].phase = budget->phase_line ? budget->phase : config->phase;
    }
}

/* The first release's `init` opened a config like this. Its limits were taken without guesses. */
static bool is_from_first_init(const char *text)
{
    return text && strstr(text, "; Memory budgets for ") &&
           strstr(text, ": what one run used, times 1.3.");
}

/* Takes over `text`. */
static int read_text(phi_config *config, const char *path, char *text, phi_error *error)
{
    *config = phi_config_default();
    config->path = phi_strdup(path);
    config->guesses = is_from_first_init(text) ? PHI_GUESSES_NO : PHI_GUESSES_UNSAID;
    parser in = {.config = config, .error = error};
    int result = text ? 0 : -1;
    for (char *rest = text, *line; result == 0 && (line = phi_textfile_line(&rest));) {
        in.line++;
        result = read_line(&in, line);
    }
    hand_down_phases(config);
    phi_strings_fini(&in.exact_names);
    free(text);
    return result;
}

int phi_config_load(phi_config *config, const char *path, phi_error *error)
{
    int result = read_text(config, path, phi_textfile_read(path, error), error);
    for (size_t i = 0; i < config->warnings.count; i++)
        phi_say("%s", config->warnings.items[i]);
    return result;
}

int phi_config_parse(phi_config *config, const char *path, const void *bytes, size_t size,
                     phi_error *error)
{
    return read_text(config, path, phi_textfile_decode(path, bytes, size, error), error);
}

void phi_rules_fini(phi_rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        free(rules->items[i].pattern);
    free(rules->items);
}

void phi_config_fini(phi_config *config)
{
    for (size_t i = 0; i < config->budgets.count; i++) {
        phi_rules_fini(&config->budgets.items[i].rules);
        free(config->budgets.items[i].name);
        free(config->budgets.items[i].build_id);
        phi_heap_keys_fini(&config->budgets.items[i].hooks, &config->budgets.items[i].requirements);
    }
    free(config->budgets.items);
    phi_strings_fini(&config->keys);
    phi_texts_fini(&config->warnings);
    phi_texts_fini(&config->skips);
    for (int party = 0; party < PHI_PARTIES; party++)
        phi_texts_fini(&config->modules_of[party]);
    phi_texts_fini(&config->suppressions);
    free(config->path);
    *config = phi_config_default();
}
