#include "cli/input.h"

#include "cli/commands.h"
#include "present/caveat_text.h"

#include "query/open.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { USUAL_DEPTH = 4 };

static const char usual_config[] = "panoheap.ini";

bool phi_input_refuse(phi_input *input, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(input->refusal.text, sizeof input->refusal.text, format, arguments);
    va_end(arguments);
    phi_say("%s", input->refusal.text);
    input->status = PHI_EXIT_USAGE;
    return false;
}

bool phi_input_reads(const phi_input *input, const char *baseline, const char *output)
{
    const char *paths[] = {input->operands[0], baseline, input->config_path};
    struct stat written, read;
    for (size_t i = 0; output && i < PHI_COUNT(paths); i++)
        if (paths[i] && stat(output, &written) == 0 && stat(paths[i], &read) == 0 &&
            read.st_dev == written.st_dev && read.st_ino == written.st_ino)
            return true;
    return false;
}

static bool read_amount(phi_input *input, const char *option, const char *typed, size_t *amount)
{
    phi_error error;
    return phi_parse_amount(option, typed, amount, &error) == 0 ||
           phi_input_refuse(input, "%s", error.text);
}

static bool check_operands(phi_input *input, const phi_usage *usage, const char *command)
{
    size_t wanted = 1;
    for (const char *at = usage->operands; *at; at++)
        wanted += *at == ' ';
    if (input->operand_count > wanted && !strstr(usage->operands, "..."))
        return phi_input_refuse(input, "%s takes %s, so '%s' is one too many", command,
                                usage->operands, input->operands[wanted]);
    if (input->operand_count < wanted)
        return phi_input_refuse(input, "%s needs %s, for example: %.*s", command, usage->operands,
                                (int)strcspn(usage->example, "\n"), usage->example);
    for (size_t i = 0; i < input->typed.symbol_folders.count; i++) {
        struct stat status;
        const char *folder = input->typed.symbol_folders.items[i];
        if (stat(folder, &status) != 0 || !S_ISDIR(status.st_mode))
            return phi_input_refuse(input, "--symbols takes a folder, and '%s' is none", folder);
    }
    return true;
}

bool phi_input_parse(phi_input *input, const phi_usage *usage, int argc, char **argv)
{
    input->view.top = SIZE_MAX;
    input->view.depth = USUAL_DEPTH;
    input->config = phi_config_default();
    const char *top = NULL, *depth = NULL;
    const phi_option shared[] = {
        {"json", NULL, "print one JSON object", .flag = &input->view.json},
        {"top", "N", "list the first N, or 'all'", .value = &top},
        {"depth", "N", "show N calls of each stack, or 'all' (default: 4)", .value = &depth},
        {"from", "FRAME", "start at this frame, mark or phase", .value = &input->typed.from},
        {"to", "FRAME", "end with this frame, mark or phase", .value = &input->typed.to},
        {"heap", "NAME", "gpu, lua or another that summary lists (default: malloc)",
         .value = &input->typed.heap},
        {"party", "WHOSE", "only the blocks of the game, library or driver",
         .value = &input->typed.party},
        {"process", "WHICH", "a PID, a name or 'launched' (default: the game)",
         .value = &input->typed.process},
        {"frames", "SOURCE", "take frames from present, api, function or time:16ms",
         .value = &input->typed.frames},
        {"config", "FILE", "systems, budgets and warm-up (default: ./panoheap.ini)",
         .value = &input->config_path},
        {"symbols", "DIR", "look for binaries and debug files here; may repeat",
         .list = &input->typed.symbol_folders},
        {0}};
    phi_usage whole = *usage;
    whole.more_options = shared;
    int first = phi_options_parse(&whole, argc, argv);
    if (first <= 0) {
        input->status = first == PHI_OPTIONS_BAD ? PHI_EXIT_USAGE : 0;
        return false;
    }
    input->operands = argv + first;
    input->operand_count = (size_t)(argc - first);
    input->view.has_top = top != NULL;
    input->view.has_config = input->config_path != NULL;
    if (!input->config_path && !input->writes_config && access(usual_config, F_OK) == 0)
        input->config_path = usual_config;
    return check_operands(input, usage, argv[0]) &&
           read_amount(input, "top", top, &input->view.top) &&
           read_amount(input, "depth", depth, &input->view.depth);
}

static void say_notes(const phi_scope *scope, size_t first)
{
    for (size_t i = first; i < scope->notes.count; i++)
        phi_say("%s", scope->notes.items[i]);
}

static bool open_scope(phi_input *input, const char *path, phi_scope *scope)
{
    phi_error error;
    int result = phi_scope_open(scope, path, &input->typed, &input->config, &error);
    say_notes(scope, 0);
    input->notes_said = input->scope.notes.count;
    return result == 0 || phi_input_refuse(input, "%s", error.text);
}

bool phi_input_open_baseline(phi_input *input, const char *path)
{
    if (!open_scope(input, path, &input->baseline))
        return false;
    input->scope.baseline = &input->baseline;
    return true;
}

/* A copy of a run would pass for proof that runs do not differ. */
static bool is_same_run(const phi_scope *a, const phi_scope *b)
{
    const phi_process *one = phi_scope_process(a), *other = phi_scope_process(b);
    return a->trace->recording.started_unix_s == b->trace->recording.started_unix_s &&
           one->pid == other->pid && one->start_ns == other->start_ns &&
           one->end_ns == other->end_ns;
}

bool phi_input_open_runs(phi_input *input)
{
    input->other_runs = phi_zalloc(input->operand_count, sizeof *input->other_runs);
    for (size_t i = 0; i < input->operand_count; i++) {
        phi_scope *scope = i + 1 < input->operand_count ? &input->other_runs[i] : &input->scope;
        if (scope != &input->scope && !open_scope(input, input->operands[i], scope))
            return false;
        size_t twin = 0;
        while (twin < input->runs.count && !is_same_run(input->runs.items[twin], scope))
            twin++;
        if (twin < input->runs.count)
            phi_say("%s is the same run as %s, so it counts once", scope->trace->path,
                    input->runs.items[twin]->trace->path);
        else
            *PHI_PUSH(&input->runs) = scope;
    }
    return true;
}

bool phi_input_load(phi_input *input)
{
    phi_error error;
    if (input->config_path && phi_config_load(&input->config, input->config_path, &error) < 0)
        return phi_input_refuse(input, "%s", error.text);
    if (input->writes_config)
        input->config.guesses = PHI_GUESSES_YES;
    return open_scope(input, input->operands[input->operand_count - 1], &input->scope);
}

bool phi_input_open(phi_input *input, const phi_usage *usage, int argc, char **argv)
{
    return phi_input_parse(input, usage, argc, argv) && phi_input_load(input);
}

bool phi_input_load_suppressions(phi_input *input, size_t count)
{
    phi_error error;
    for (phi_suppressions *list = input->suppressions; list < input->suppressions + count; list++) {
        for (size_t i = 0; i < input->suppression_files.count; i++)
            if (phi_suppressions_load(list, input->suppression_files.items[i], &error) < 0)
                return phi_input_refuse(input, "%s", error.text);
        if (phi_suppressions_complete(list, &input->config, !input->no_default_suppressions,
                                      &error) < 0)
            return phi_input_refuse(input, "%s", error.text);
    }
    return true;
}

bool phi_input_take(phi_input *input, phi_query *query)
{
    input->query = query;
    say_notes(&input->scope, input->notes_said);
    return !*query->refusal.text || phi_input_refuse(input, "%s", query->refusal.text);
}

int phi_input_close(phi_input *input)
{
    if (input->scope.callstacks)
        phi_say_caveats(&input->scope);
    phi_query_free(input->query);
    for (size_t i = 0; i < PHI_COUNT(input->suppressions); i++)
        phi_suppressions_fini(&input->suppressions[i]);
    for (size_t i = 0; input->other_runs && i < input->operand_count; i++)
        phi_scope_close(&input->other_runs[i]);
    free(input->other_runs);
    free(input->runs.items);
    phi_scope_close(&input->baseline);
    phi_scope_close(&input->scope);
    phi_config_fini(&input->config);
    free(input->typed.symbol_folders.items);
    free(input->suppression_files.items);
    return input->status;
}
