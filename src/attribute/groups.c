#include "attribute/groups.h"

#include "attribute/names.h"
#include "base/file_names.h"
#include "util/map.h"
#include "util/text.h"

#include "arch/arch.h"
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Below this many locations, a majority is chance rather than the shape of the game. */
enum { MAJORITY_MIN = 100 };

/* Fewer guesses give a game no words of its own. */
enum { GUESSED_FUNCTIONS_MIN = 3 };

/* How many callers are asked for a name that the owner lacks. Further out they say too little. */
enum { CALLERS_MAX = 6 };

const char *phi_origin_name(enum phi_origin origin)
{
    static const char *const names[PHI_ORIGINS] = {"config", "tag",  "library", "namespace",
                                                   "folder", "file", "thread",  "function",
                                                   "module", "small"};
    return names[origin];
}

/* The length of the scope that a name without templates starts with; 0 if it has none. */
static size_t scope_length(const char *name)
{
    const char *end = strstr(name, "::");
    return end && *name != '(' && end[2] != '{' ? (size_t)(end - name) : 0;
}

static const phi_process *game_of(const phi_grouper *grouper)
{
    return &grouper->trace->processes.items[grouper->process];
}

static char *folder_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return phi_format("%.*s", slash ? (int)(slash - path) : 0, path);
}

/* A location's function, or what was guessed in its place; NULL if that is not the game's. */
static const char *game_name(const phi_trace *trace, const bool *is_game, bool uses_guesses,
                             size_t index)
{
    const phi_location *location = &trace->locations.items[index];
    if (trace->modules.items[location->module].is_script)
        return NULL;
    const char *name = location->symbol_count
                           ? location->symbols[location->symbol_count - 1].function
                       : uses_guesses && location->guess_kind > PHI_GUESS_FILE ? location->guess
                                                                               : "";
    return is_game[location->module] && *name && !phi_text_starts(name, "std::") ? name : NULL;
}

/* Boyer and Moore's vote finds the only scope that can have a majority; then it is counted. */
void phi_grouper_survey(phi_grouper *grouper, const bool *is_game)
{
    const phi_trace *trace = grouper->trace;
    size_t lead = 0, named = 0, inside = 0, length = 0;
    const char *leader = "";
    for (size_t i = 0; i < trace->locations.count; i++) {
        const char *name = game_name(trace, is_game, !grouper->is_old, i);
        if (!name)
            continue;
        const phi_location *location = &trace->locations.items[i];
        const char *file =
            location->symbol_count ? location->symbols[location->symbol_count - 1].file : "";
        if (!grouper->main_folder && *file && strcmp(name, "main") == 0)
            grouper->main_folder = folder_of(file);
        if (!lead) {
            leader = name;
            length = strcspn(leader, ":(<");
        }
        lead += strncmp(name, leader, length + 1) == 0 ? 1 : -1;
    }
    for (size_t i = 0; i < trace->locations.count; i++) {
        const char *name = game_name(trace, is_game, !grouper->is_old, i);
        named += name != NULL;
        inside += name && strncmp(name, leader, length + 1) == 0;
    }
    if (inside >= MAJORITY_MIN && inside > named / 2 && leader[length] == ':')
        grouper->umbrella = phi_format("%.*s", (int)length, leader);
    else
        grouper->umbrella = phi_strdup(game_of(grouper)->name);
}

/* Of the game's modules, the one with the most classes and namespaces speaks for all. A run that
 * leaves a plugin out then has the same names. */
static void take_umbrella_from_files(phi_grouper *grouper, const bool *is_game)
{
    const phi_survey *largest = NULL;
    for (size_t i = 0; i < grouper->trace->modules.count; i++) {
        const phi_survey *survey = &grouper->trace->modules.items[i].survey;
        if (is_game[i] && survey->is_known &&
            (!largest || survey->scoped_functions > largest->scoped_functions))
            largest = survey;
    }
    if (!largest)
        return;
    free(grouper->umbrella);
    grouper->umbrella = phi_strdup(*largest->umbrella ? largest->umbrella : game_of(grouper)->name);
}

void phi_grouper_init(phi_grouper *grouper, const phi_trace *trace, uint32_t process,
                      const phi_config *config)
{
    *grouper = (phi_grouper){.trace = trace, .process = process};
    PHI_AUTO uint8_t *parties = phi_module_parties(trace, config);
    PHI_AUTO bool *is_game = phi_zalloc(trace->modules.count + 1, sizeof *is_game);
    for (size_t i = 0; i < trace->modules.count; i++)
        is_game[i] = parties[i] == PHI_PARTY_GAME;
    phi_grouper_survey(grouper, is_game);
    take_umbrella_from_files(grouper, is_game);
    for (size_t i = 0; i < trace->locations.count; i++)
        grouper->has_guesses |=
            is_game[trace->locations.items[i].module] && trace->locations.items[i].guess_kind;
}

void phi_grouper_fini(phi_grouper *grouper)
{
    free(grouper->umbrella);
    free(grouper->main_folder);
}

/* A rule for `name` as it is, whatever wildcards it holds, between two patterns. */
static phi_rule rule_for(enum phi_rule_kind kind, const char *before, const char *name,
                         const char *after)
{
    PHI_AUTO char *literal = phi_text_as_pattern(name);
    return (phi_rule){kind, phi_format("%s%s%s", before, literal, after), 0};
}

static bool is_umbrella(const phi_grouper *grouper, const char *name, size_t length)
{
    const char *program = game_of(grouper)->name;
    return (length == strlen(grouper->umbrella) && strncmp(name, grouper->umbrella, length) == 0) ||
           (!grouper->is_old && length == strlen(program) &&
            strncasecmp(name, program, length) == 0);
}

/* Go's functions read "package.Function" or "host/path/package.(*Type).Method". */
static phi_group by_package(const char *function)
{
    const char *last = phi_file_name(function), *dot = strchr(last, '.');
    if (!dot || dot == last || strpbrk(function, ":<"))
        return (phi_group){0};
    PHI_AUTO char *path = phi_format("%.*s", (int)(dot - function), function);
    return (phi_group){phi_strdup(phi_file_name(path)), rule_for(PHI_RULE_FUNCTION, "", path, ".*"),
                       .origin = PHI_ORIGIN_NAMESPACE};
}

phi_group phi_group_by_namespace(const phi_grouper *grouper, const char *qualified)
{
    /* Rust's `<TYPE as TRAIT>::method` is where its type is. */
    bool is_trait_method = *qualified == '<' && !grouper->is_old;
    char *name = phi_name_without_templates(qualified + is_trait_method, "");
    if (is_trait_method)
        name[strcspn(name, " >")] = '\0';
    size_t length = scope_length(name);
    if (length && is_umbrella(grouper, name, length) && scope_length(name + length + 2))
        length += 2 + scope_length(name + length + 2);
    if (!length) {
        free(name);
        return grouper->is_old ? (phi_group){0} : by_package(qualified);
    }
    name[length] = '\0';
    return (phi_group){name, rule_for(PHI_RULE_FUNCTION, "", name, "::*"),
                       .origin = PHI_ORIGIN_NAMESPACE};
}

static bool is_plain_folder(const char *name, size_t length)
{
    return !length || phi_name_is_one_of(
                          name, length, ". .. src source sources lib include private public impl ");
}

/* Whether a folder is the whole game, and not a system of it. */
static bool is_root(const phi_grouper *grouper, const char *folder)
{
    size_t length = strlen(folder);
    const char *main_folder = grouper->main_folder, *program = game_of(grouper)->name;
    if (main_folder)
        return strncmp(main_folder, folder, length) == 0 &&
               (!main_folder[length] || main_folder[length] == '/');
    /* Sources are unpacked to NAME-1.2, or checked out as NAME. */
    return !grouper->is_old && (phi_text_matches("*[0-9].[0-9]*", basename(folder)) ||
                                strcasecmp(basename(folder), program) == 0);
}

phi_group phi_group_by_source(const phi_grouper *grouper, const char *file)
{
    PHI_AUTO char *folder = folder_of(file);
    PHI_AUTO char *stem = phi_format("%.*s", (int)strcspn(basename(file), "."), basename(file));
    /* These hold a bit of everything, so each file is a system. */
    if (!grouper->is_old &&
        phi_name_is_one_of(basename(folder), strlen(basename(folder)),
                           "core common base engine shared misc util utils ") &&
        !is_root(grouper, folder)) {
        char *name = phi_format("%s/%s", basename(folder), stem);
        return (phi_group){name, rule_for(PHI_RULE_SOURCE, "*/", name, ".*"),
                           .origin = PHI_ORIGIN_FILE};
    }
    while (*folder && is_plain_folder(basename(folder), strlen(basename(folder))))
        folder[PHI_MAX(basename(folder) - folder, 1) - 1] = '\0';
    if (!*folder || is_root(grouper, folder))
        return (phi_group){phi_strdup(stem), rule_for(PHI_RULE_SOURCE, "*/", stem, ".*"),
                           .origin = PHI_ORIGIN_FILE};
    char *name = phi_strdup(basename(folder));
    return (phi_group){name, rule_for(PHI_RULE_SOURCE, "*/", name, "/*"),
                       .origin = PHI_ORIGIN_FOLDER};
}

phi_group phi_group_by_function(const char *qualified)
{
    char *name = phi_name_without_templates(qualified, "");
    return (phi_group){name, rule_for(PHI_RULE_FUNCTION, "", name, ""),
                       .origin = PHI_ORIGIN_FUNCTION};
}

phi_group phi_group_by_library(const phi_call_site *call)
{
    if (!call || !*call->module->name)
        return (phi_group){phi_strdup(call ? "[generated]" : PHI_NO_STACK),
                           .origin = PHI_ORIGIN_LIBRARY};
    char *name = phi_name_library(call->module->name);
    /* A rule for the runtime would match every stack. */
    char *rule = phi_module_is_runtime(call->module) ? NULL : phi_text_as_pattern(name);
    return (phi_group){name, {PHI_RULE_MODULE, rule, 0}, .origin = PHI_ORIGIN_LIBRARY};
}

/* Without debug information Go's inlined functions are lost, but cgo's stub is in their package.
 * What has no owner at all is the runtime's. NULL for other code. */
static const phi_call_site *go_call_site(phi_callstacks *callstacks, phi_callstack path)
{
    const phi_call_site *owner = path.calls[path.wrappers];
    for (size_t i = path.wrappers; !*owner->file && i-- > 0;)
        if (path.calls[i]->is_cgo_stub)
            return path.calls[i];
    for (size_t i = 0; !owner->cut && phi_call_site_wraps(callstacks, owner) && i < path.count; i++)
        if (phi_text_starts(path.calls[i]->qualified, "runtime."))
            return path.calls[i];
    return NULL;
}

const phi_call_site *phi_group_choose_call_site(phi_callstacks *callstacks, uint32_t stack)
{
    enum phi_party party = phi_party_of(callstacks, stack);
    phi_callstack path = phi_callstack_top(callstacks, stack,
                                           party == PHI_PARTY_DRIVER ? SIZE_MAX : CALLERS_MAX + 1);
    if (!path.count)
        return NULL;
    const phi_call_site *owner = path.calls[path.wrappers];
    for (size_t i = 0; party == PHI_PARTY_DRIVER && owner->party != PHI_PARTY_DRIVER; i++)
        owner = path.calls[i];

    const phi_call_site *of_go = party == PHI_PARTY_GAME ? go_call_site(callstacks, path) : NULL;
    if (of_go)
        return of_go;
    for (size_t i = path.wrappers;
         party == PHI_PARTY_GAME && i < PHI_MIN(path.count, path.wrappers + CALLERS_MAX + 1); i++) {
        const phi_call_site *call = path.calls[i];
        if (call != owner &&
            (call->party != PHI_PARTY_GAME || strcmp(call->qualified, "main") == 0))
            break;
        if (call == owner
                ? call->named || call->guess_kind
                : (call->named || call->guess_kind) && !phi_call_site_wraps(callstacks, call))
            return call;
    }
    return owner;
}

/* A guessed path that is relative starts at the project's root, so its first folders say most. */
static phi_group by_guessed_file(const phi_grouper *grouper, const char *file)
{
    phi_group group = phi_group_by_source(grouper, file);
    group.is_guessed = true;
    while (is_plain_folder(file, strcspn(file, "/")) && strchr(file, '/') && *file != '/')
        file = strchr(file, '/') + 1;
    const char *first_end = strchr(file, '/'),
               *second_end = first_end ? strchr(first_end + 1, '/') : NULL;
    if (*file == '/' || !second_end ||
        is_plain_folder(first_end + 1, (size_t)(second_end - first_end - 1)))
        return group;
    free(group.name);
    free(group.rule.pattern);
    char *name = phi_format("%.*s", (int)(second_end - file), file);
    return (phi_group){name, rule_for(PHI_RULE_SOURCE, "*/", name, "/*"), PHI_ORIGIN_FOLDER, true};
}

static phi_group by_guessed_name(const phi_grouper *grouper, const phi_call_site *call)
{
    PHI_AUTO char *member =
        phi_format("%s%s", call->guess, call->guess_kind == PHI_GUESS_CLASS ? "::" : "");
    phi_group group = phi_group_by_namespace(grouper, member);
    group = group.name ? group : phi_group_by_function(call->guess);
    group.is_guessed = true;
    return group;
}

/* Each script's name is a system. A package's is init.lua, so its folder names it. */
static phi_group by_script(const char *file)
{
    if (phi_text_starts(file, "[string "))
        return (phi_group){phi_strdup("[string]"), rule_for(PHI_RULE_SOURCE, "", "[string ", "*"),
                           .origin = PHI_ORIGIN_FILE};
    PHI_AUTO char *folder = folder_of(file);
    const char *name = *folder && strcmp(basename(file), "init.lua") == 0 ? folder : file;
    return (phi_group){
        phi_strdup(basename(name)),
        rule_for(PHI_RULE_SOURCE, "", basename(name), name == file ? "" : "/init.lua"),
        .origin = PHI_ORIGIN_FILE};
}

static bool has_words(const phi_grouper *grouper, const phi_module *module)
{
    return module->survey.is_known ? module->survey.guessed_functions >= GUESSED_FUNCTIONS_MIN
                                   : grouper->has_guesses;
}

phi_group phi_group_of_call_site(const phi_grouper *grouper, const phi_call_site *call)
{
    /* Such as the constructors of the C++ runtime, whose own frames are wrappers. */
    if (call && PHI_FILE_IS(call->module->name, PHI_LOADER_NAMES))
        return (phi_group){phi_strdup("[loader]"), .origin = PHI_ORIGIN_LIBRARY};
    if (!call || call->party != PHI_PARTY_GAME)
        return phi_group_by_library(call);
    if (call->script)
        return by_script(call->file);
    if (call->guess_kind > PHI_GUESS_FILE)
        return by_guessed_name(grouper, call);
    phi_group group =
        call->named ? phi_group_by_namespace(grouper, call->qualified) : (phi_group){0};
    if (group.name)
        return group;
    if (*call->file)
        return phi_group_by_source(grouper, call->file);
    if (*call->guessed_file)
        return by_guessed_file(grouper, call->guessed_file);
    /* Where the game has no words at all, addresses at least tell its parts apart. */
    if (call->named || !has_words(grouper, call->module))
        return phi_group_by_function(call->qualified);
    PHI_AUTO char *module = phi_name_library(call->module->name);
    return (phi_group){phi_format("%s (unnamed)", module), .origin = PHI_ORIGIN_MODULE};
}

uint64_t phi_group_key(const phi_grouper *grouper, const phi_call_site *call)
{
    if (!call || call->cut)
        return (uintptr_t)call;
    uint64_t module = grouper->trace->locations.items[call->location].module + 1ull;
    if (call->party != PHI_PARTY_GAME)
        return module | 1ull << 63;
    if (call->named || call->script || call->installed)
        return (uintptr_t)call;
    if (*call->guess)
        return (uintptr_t)call->guess | (uint64_t)call->guess_kind << 60;
    bool is_in_rest = !call->guess_kind && !*call->file && !*call->guessed_file &&
                      has_words(grouper, call->module);
    return is_in_rest ? module | 3ull << 62 : (uintptr_t)call;
}

phi_group phi_group_of_thread(const phi_grouper *grouper, const phi_thread *thread)
{
    /* Threads inherit the program's name, of which the kernel keeps 15 bytes. */
    const phi_process *process = game_of(grouper);
    size_t length = strlen(thread->name);
    if (thread->tid == process->pid || strncmp(thread->name, process->name, 15) == 0)
        return (phi_group){0};

    /* The threads of a pool differ only in a number. */
    while (length && strchr("0123456789 -_#:/", thread->name[length - 1]))
        length--;
    if (!length)
        return (phi_group){0};
    char *name = phi_format("%.*s", (int)length, thread->name);
    return (phi_group){name, rule_for(PHI_RULE_THREAD, "", name, "*"), .origin = PHI_ORIGIN_THREAD};
}
