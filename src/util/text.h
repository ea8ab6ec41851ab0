/* Text that came from a game or a user, which may hold any bytes. For code outside the game. */
#ifndef PHI_UTIL_TEXT_H
#define PHI_UTIL_TEXT_H

#include "base/compiler.h"
#include "base/escape.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A copy, to be freed, that is valid UTF-8 and safe for a terminal: invalid bytes, control
 * characters and direction overrides are spelt as \xNN or \uNNNN. */
char *phi_text_printable(const char *text);

bool phi_text_is_printable(const char *text);

/* The terminal columns that printable text takes. */
size_t phi_text_width(const char *text);

/* A copy of printable text, to be freed, with its middle left out if it is wider than `width`. */
char *phi_text_fit(const char *text, size_t width);

/* Adds to a string from malloc, which may move. */
void phi_append(char **text, const char *format, ...) PHI_PRINTF(2, 3);

/* A printable copy, to be freed, that a shell reads as this one word. */
char *phi_text_quoted(const char *word);

/* The same for a path in a suggested command, which must not look like an option either. */
char *phi_text_quoted_path(const char *path);

/* Turns ASCII letters to lower case in place, and returns `text`. */
char *phi_text_lower(char *text);

/* A shell pattern, to be freed, that matches only `text`. */
char *phi_text_as_pattern(const char *text);

static inline bool phi_text_starts(const char *text, const char *prefix)
{
    while (*prefix && *prefix == *text) {
        prefix++;
        text++;
    }
    return !*prefix;
}

/* Whether all of `text` matches the shell pattern, or equals it. `*` also matches slashes. */
bool phi_text_matches(const char *pattern, const char *text);

/* For "did you mean": start as {.word = typed}, offer each candidate, and read `best`. */
typedef struct {
    const char *word;
    const char *best; /* NULL while nothing is close */
    size_t distance;
} phi_guess;

void phi_guess_offer(phi_guess *guess, const char *candidate);

#endif
