/* Reads a command's arguments, and prints its --help, from one description. */
#ifndef PHI_UTIL_OPTIONS_H
#define PHI_UTIL_OPTIONS_H

#include "util/memory.h"
#include "util/message.h"

#include <stdbool.h>

typedef PHI_VECTOR(const char *) phi_words;

/* Exactly one of `flag`, `value` and `list` is set. An option that is absent leaves it alone. */
typedef struct {
    const char *name;     /* without dashes; NULL ends a list of options */
    const char *argument; /* as help shows it; NULL for a flag */
    const char *help;     /* NULL hides the option */
    bool *flag;
    const char **value;
    phi_words *list;     /* for an option that may repeat */
    const char *implied; /* makes the argument optional: the value of a bare --name */
    char letter;         /* a short form, or 0 */
} phi_option;

typedef struct {
    const char *example;  /* whole command lines, one a line; help opens with them */
    const char *operands; /* as the usage line shows them, such as "TRACE" */
    const char *about;    /* wrapped by hand at 80 columns */
    const phi_option *options, *more_options;
    bool runs_program; /* the first operand ends the options */
} phi_usage;

enum { PHI_OPTIONS_HELPED = 0, PHI_OPTIONS_BAD = -1 };

/* Returns the index of the first operand, having moved all operands to the end of `argv`; or
 * PHI_OPTIONS_HELPED after printing the help; or PHI_OPTIONS_BAD after saying what is wrong. */
int phi_options_parse(const phi_usage *usage, int argc, char **argv);

/* Reads the value of an option such as --top: a number from 1, or "all" for SIZE_MAX. NULL leaves
 * `amount` alone. Returns 0, or -1 with `error` filled. */
int phi_parse_amount(const char *option, const char *typed, size_t *amount, phi_error *error);

#endif
