#include "util/text.h"

#include "util/memory.h"

#include <ctype.h>
#include <fnmatch.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

char *phi_text_printable(const char *text)
{
    char *copy = phi_zalloc(4 * strlen(text) + 1, 1);
    for (char *end = copy; *text;)
        end = phi_escape_next(end, &text);
    return copy;
}

bool phi_text_is_printable(const char *text)
{
    PHI_AUTO char *printable = phi_text_printable(text);
    return strcmp(printable, text) == 0;
}

/* Output is UTF-8 whatever the user's locale is, so widths come from a locale of our own. */
static locale_t utf8_locale;

static void load_locale(void) { utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0); }

static size_t next_width(const char **text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int32_t code = phi_utf8_next(text);
    if (code < 0x300)
        return 1;
    pthread_once(&once, load_locale);
    locale_t before = uselocale(utf8_locale);
    int width = wcwidth(code);
    uselocale(before);
    return width < 0 ? 1 : (size_t)width;
}

size_t phi_text_width(const char *text)
{
    size_t width = 0;
    while (*text)
        width += next_width(&text);
    return width;
}

char *phi_text_fit(const char *text, size_t width)
{
    size_t left = phi_text_width(text);
    if (left <= width || width < 2)
        return phi_strdup(text);

    /* The end of a name or path says more than its start. */
    size_t head_width = (width - 1) / 3, used = 0;
    const char *head_end = text;
    for (const char *next = text;; head_end = next) {
        size_t step = next_width(&next);
        if (used + step > head_width)
            break;
        used += step;
    }
    const char *tail = text;
    while (left > width - 1 - used)
        left -= next_width(&tail);
    return phi_format("%.*s…%s", (int)(head_end - text), text, tail);
}

void phi_append(char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PHI_AUTO char *more = phi_vformat(format, arguments);
    va_end(arguments);
    size_t used = strlen(*text), added = strlen(more) + 1;
    *text = phi_resize(*text, used + added, 1);
    memcpy(*text + used, more, added);
}

char *phi_text_quoted(const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,@=:";
    /* zsh expands a leading = to a program's path. */
    if (*word && *word != '=' && !word[strspn(word, plain)])
        return phi_strdup(word);

    /* Only $'...' can escape a control character. Its escapes are octal here, because shells differ
     * in how many digits they take after \x. */
    bool escapes = !phi_text_is_printable(word);
    char *text = phi_zalloc(4 * strlen(word) + 4, 1), *end = stpcpy(text, escapes ? "$'" : "'");
    for (const unsigned char *at = (const unsigned char *)word; *at; at++) {
        if (escapes && (*at < ' ' || *at > '~' || *at == '\'' || *at == '\\'))
            end += sprintf(end, "\\%03o", *at);
        else
            end = *at == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, at, 1);
    }
    stpcpy(end, "'");
    return text;
}

char *phi_text_quoted_path(const char *path)
{
    PHI_AUTO char *word = phi_format("%s%s", *path == '-' ? "./" : "", path);
    return phi_text_quoted(word);
}

char *phi_text_lower(char *text)
{
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text;
}

char *phi_text_as_pattern(const char *text)
{
    char *pattern = phi_zalloc(3 * strlen(text) + 1, 1);
    for (char *end = pattern; *text; text++)
        end += sprintf(end, strchr("*?[", *text) ? "[%c]" : "%c", *text);
    return pattern;
}

bool phi_text_matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_NOESCAPE) == 0 || strcmp(pattern, text) == 0;
}

enum { WORD_MAX = 80 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Counts insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t cost[WORD_MAX + 1][WORD_MAX + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            int best = (int)(i + j);
            if (i && j) {
                best = PHI_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = PHI_MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            }
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = PHI_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_length][b_length];
}

void phi_guess_offer(phi_guess *guess, const char *candidate)
{
    size_t typed = strlen(guess->word), length = strlen(candidate);
    if (typed > WORD_MAX || length > WORD_MAX)
        return;
    size_t distance = edit_distance(guess->word, typed, candidate, length);
    bool is_part = PHI_MIN(typed, length) >= 3 &&
                   (strcasestr(candidate, guess->word) || strcasestr(guess->word, candidate));
    if (!is_part && distance > (PHI_MAX(typed, length) + 1) / 3)
        return;
    if (!guess->best || distance < guess->distance) {
        guess->best = candidate;
        guess->distance = distance;
    }
}
