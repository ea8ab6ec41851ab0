/* Lines are split here rather than by inih, which cuts them at 200 bytes, joins an indented key to
 * the line above, splits `audio::*` at its colon, and never reports a section that has no keys. */
#include "config/ini.h"

#include "config/textfile.h"
#include "util/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool is_space(char letter) { return isspace((unsigned char)letter); }

/* True for the comments in `Worker #1` and `f1 ;f2`, but not in `f1 ;why`. */
static bool looks_like_a_value(const char *comment)
{
    return strcspn(comment, "0123456789*:_./") < strcspn(comment, " \t");
}

/* A comment starts at # or ; except in the names of lambdas, such as {lambda()#1}. */
static void drop_comment(char *text, phi_ini_line *line)
{
    for (char *at = text; *at; at++) {
        bool after_blank = at == text || is_space(at[-1]);
        if (after_blank && phi_text_starts(at, "// ")) {
            *at = '\0';
            return;
        }
        if (*at != ';' && (*at != '#' || (!after_blank && isdigit((unsigned char)at[1]))))
            continue;
        bool is_ambiguous = at == text || !after_blank || looks_like_a_value(at + 1);
        const char *comment = phi_textfile_trim(at + 1);
        if (is_ambiguous && *comment) {
            line->dropped = comment;
            line->comment_sign = *at;
        }
        *at = '\0';
        return;
    }
}

/* Takes off quotes, blanks and a comment; NULL after an error. */
static char *read_value(char *text, phi_ini_line *line, phi_error *error)
{
    static const char *const quotes[][2] = {
        {"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"}, {"„", "“"}};
    text = phi_textfile_trim(text);
    for (size_t i = 0; i < PHI_COUNT(quotes); i++) {
        if (!phi_text_starts(text, quotes[i][0]))
            continue;
        char *value = text + strlen(quotes[i][0]), *end = strstr(value, quotes[i][1]);
        if (!end) {
            phi_fail(error, "the quote in %.200s is never closed", text);
            return NULL;
        }
        char *rest = end + strlen(quotes[i][1]);
        *end = '\0';
        line->is_quoted = true;
        drop_comment(rest, line);
        if (!*phi_textfile_trim(rest))
            return value;
        phi_fail(error, "text follows the closing quote; for several values, repeat the key");
        return NULL;
    }
    drop_comment(text, line);
    return phi_textfile_trim(text);
}

static bool ends_section(const char *bracket)
{
    char next = bracket[1 + strspn(bracket + 1, " \t")];
    return !next || strchr(";#/", next);
}

/* Names may hold brackets, so this is the first ] with nothing but a comment after it. */
static char *find_section_end(char *text)
{
    char *end = strchr(text, ']');
    while (end && !ends_section(end))
        end = strchr(end + 1, ']');
    return end;
}

/* The closing quote of `"NAME" exact]`; NULL if `name` is not of that form. */
static char *find_exact_name_end(char *name)
{
    char *quote = *name == '"' ? strchr(name + 1, '"') : NULL;
    if (!quote)
        return NULL;
    const char *at = quote + 1 + strspn(quote + 1, " \t");
    if (strncasecmp(at, "exact", strlen("exact")) != 0)
        return NULL;
    at += strlen("exact");
    at += strspn(at, " \t");
    return *at == ']' && ends_section(at) ? quote : NULL;
}

static int decode_escapes(char *name, phi_error *error)
{
    char *out = name;
    for (const char *at = name; *at; out++) {
        if (*at != '\\') {
            *out = *at++;
            continue;
        }
        bool is_hex =
            at[1] == 'x' && isxdigit((unsigned char)at[2]) && isxdigit((unsigned char)at[3]);
        long byte = is_hex ? strtol((char[]){at[2], at[3], '\0'}, NULL, 16) : 0;
        if (!byte)
            return phi_fail(error, "in an exact name, \\ starts a byte from \\x01 to \\xff; write "
                                   "\\x5c for a backslash, and \\x22 for a quote");
        *out = (char)byte;
        at += strlen("\\x00");
    }
    *out = '\0';
    return 0;
}

static int split_section(char *text, phi_ini_line *line, phi_error *error)
{
    char *word = text + 1 + strspn(text + 1, " \t"), *word_end = word + strcspn(word, " \t:.]\"");
    char *name = word_end + strspn(word_end, " \t:.");
    char *end = name > word_end ? find_exact_name_end(name) : NULL;
    if (end) {
        *word_end = *end = '\0';
        *line = (phi_ini_line){.section = word, .name = name + 1, .is_exact = true};
        return decode_escapes(name + 1, error);
    }

    if (!(end = find_section_end(text)))
        return phi_fail(error, "a section stands on a line of its own, like [system audio]");
    *end = '\0';
    if (end[1] && !is_space(end[1]) && strchr(end + 1, ']')) {
        line->comment_sign = end[1];
        line->dropped = end + 2;
    }
    word = phi_textfile_trim(text + 1);
    name = word + strcspn(word, " \t:.");
    if (*name)
        *name++ = '\0';
    name = phi_textfile_trim(name);
    line->section = word;
    line->name = *name && strchr("\"'", *name) ? read_value(name, line, error) : name;
    return line->name ? 0 : -1;
}

int phi_ini_split(char *text, phi_ini_line *line, phi_error *error)
{
    *line = (phi_ini_line){0};
    text = phi_textfile_trim(text);
    if (!*text || *text == ';' || *text == '#' || phi_text_starts(text, "//"))
        return 0;
    if (*text == '[')
        return split_section(text, line, error);

    char *sign = text + strcspn(text, "=:;#");
    if (sign == text || (*sign != '=' && (*sign != ':' || sign[1] == ':')))
        return phi_fail(error, "expected KEY = VALUE or a [section], not '%.200s'", text);
    *sign = '\0';
    line->key = phi_textfile_trim(text);
    if (!(line->value = read_value(sign + 1, line, error)))
        return -1;
    return *line->value
               ? 0
               : phi_fail(error, "%.200s has no value; give one, or remove the line", line->key);
}

bool phi_ini_is_key(const char *typed, const char *key)
{
    for (;; typed++, key++) {
        typed += strspn(typed, "_- ");
        key += *key == '_';
        if (tolower((unsigned char)*typed) != *key || !*key)
            return !*typed && !*key;
    }
}
