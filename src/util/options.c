#include "util/options.h"

#include "util/message.h"
#include "util/text.h"
#include "util/units.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

enum { OPTIONS_MAX = 48, FIRST_CODE = 256, HELP_COLUMN = 24 };

/* A command's options, and the same in the two forms that getopt_long takes. */
typedef struct {
    const phi_option *options[OPTIONS_MAX];
    size_t count;
    struct option longs[OPTIONS_MAX + 1];
    char letters[2 * OPTIONS_MAX + 3];
} option_set;

static void add_options(option_set *set, const phi_option *option)
{
    for (; option && option->name; option++) {
        PHI_ASSERT(set->count < OPTIONS_MAX);
        int has_argument = option->implied ? optional_argument : option->argument != NULL;
        int code = option->letter ? option->letter : FIRST_CODE + (int)set->count;
        set->longs[set->count] = (struct option){option->name, has_argument, NULL, code};
        set->options[set->count++] = option;
        if (option->letter) {
            char *end = strchr(set->letters, '\0');
            end[0] = option->letter;
            end[1] = has_argument == required_argument ? ':' : '\0';
        }
    }
}

static const phi_option *find_option(const option_set *set, int code)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->longs[i].val == code)
            return set->options[i];
    return NULL;
}

static void print_indented(const char *text, int first_indent, int indent)
{
    for (int blanks = first_indent; *text; blanks = indent) {
        int length = (int)strcspn(text, "\n");
        printf("%*s%.*s\n", blanks, "", length, text);
        text += length + (text[length] != '\0');
    }
}

static void print_option(const phi_option *option)
{
    int width = option->letter ? printf("  -%c, --%s", option->letter, option->name)
                               : printf("  --%s", option->name);
    if (option->argument)
        width += printf(option->implied ? "[=%s]" : " %s", option->argument);
    if (width + 2 > HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    print_indented(option->help, HELP_COLUMN - width, HELP_COLUMN);
}

static void print_help(const phi_usage *usage, const option_set *set, const char *command)
{
    puts("Example:");
    print_indented(usage->example, 2, 2);
    printf("\nusage: panoheap %s [OPTIONS] %s\n\n", command, usage->operands);
    print_indented(usage->about, 0, 0);
    puts("\nOptions:");
    for (size_t i = 0; i < set->count; i++)
        if (set->options[i]->help)
            print_option(set->options[i]);
}

static void refuse_unknown(const option_set *set, const char *command, const char *typed)
{
    PHI_AUTO char *name = phi_strdup(typed + strspn(typed, "-"));
    name[strcspn(name, "=")] = '\0';
    phi_guess guess = {.word = name};
    for (size_t i = 0; i < set->count; i++)
        phi_guess_offer(&guess, set->options[i]->name);
    if (guess.best)
        phi_say("%s has no option '%s'; did you mean '--%s'?", command, typed, guess.best);
    else
        phi_say("%s has no option '%s'; `panoheap %s --help` lists them", command, typed, command);
}

/* The argument that getopt refused. In the middle of one such as -json, optind still points at it.
 */
static const char *refused_word(char **argv)
{
    const char *next = argv[optind];
    return optopt && next && next[0] == '-' && next[1] != '-' && strchr(next, optopt)
               ? next
               : argv[optind - 1];
}

static void store(const phi_option *option)
{
    const char *value = optarg ? optarg : option->implied;
    if (option->flag)
        *option->flag = true;
    else if (option->list)
        *PHI_PUSH(option->list) = value;
    else
        *option->value = value;
}

int phi_options_parse(const phi_usage *usage, int argc, char **argv)
{
    bool help = false;
    const phi_option help_option[] = {
        {"help", NULL, "show this help", .flag = &help, .letter = 'h'}, {0}};
    option_set set = {0};
    snprintf(set.letters, sizeof set.letters, "%s:", usage->runs_program ? "+" : "");
    add_options(&set, usage->options);
    add_options(&set, usage->more_options);
    add_options(&set, help_option);

    optind = opterr = 0;
    for (int code; !help && (code = getopt_long(argc, argv, set.letters, set.longs, NULL)) >= 0;) {
        const phi_option *option = find_option(&set, code == ':' || code == '?' ? optopt : code);
        if (!option)
            refuse_unknown(&set, argv[0], refused_word(argv));
        else if (code == ':')
            phi_say("--%s needs a value: --%s %s", option->name, option->name, option->argument);
        else if (code == '?')
            phi_say("--%s takes no value", option->name);
        if (!option || code == ':' || code == '?')
            return PHI_OPTIONS_BAD;
        store(option);
    }
    if (help)
        print_help(usage, &set, argv[0]);
    return help ? PHI_OPTIONS_HELPED : optind;
}

int phi_parse_amount(const char *option, const char *typed, size_t *amount, phi_error *error)
{
    uint64_t number = SIZE_MAX;
    if (!typed)
        return 0;
    if (strcmp(typed, "all") != 0 && (phi_parse_count(typed, &number, error) < 0 || !number))
        return phi_fail(error, "--%s takes a number from 1, or 'all', not '%s'", option, typed);
    *amount = number;
    return 0;
}
