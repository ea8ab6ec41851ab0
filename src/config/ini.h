/* The syntax of one line of a config: sections, keys, quotes and comments. */
#ifndef PHI_CONFIG_INI_H
#define PHI_CONFIG_INI_H

#include "util/message.h"

#include <stdbool.h>

/* The texts point into the line. A line without `section` and `key` is blank or a comment. */
typedef struct {
    const char *section, *name; /* [SECTION NAME] */
    bool is_exact;              /* [SECTION "NAME" exact] */
    const char *key, *value;    /* KEY = VALUE */
    bool is_quoted;             /* the value */
    const char *dropped;        /* a comment that may have been meant as text, or NULL */
    char comment_sign;          /* what started it */
} phi_ini_line;

/* Splits `text` in place. Returns 0, or -1 with the cause and the remedy in `error`. */
int phi_ini_split(char *text, phi_ini_line *line, phi_error *error);

/* Letter case does not matter, nor whether words are joined by _, - or a space. */
bool phi_ini_is_key(const char *typed, const char *key);

#endif
