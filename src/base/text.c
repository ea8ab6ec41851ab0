#include "base/text.h"

#include "base/memory.h"

#include <ctype.h>
#include <fnmatch.h>
#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

int32_t phi_utf8_next(const char **text)
{
    static const int32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)(*text)++;
    if (at[0] < 0x80)
        return at[0];
    if (at[0] < 0xc2 || at[0] > 0xf4)
        return PHI_UTF8_INVALID;

    int more = 1 + (at[0] >= 0xe0) + (at[0] >= 0xf0);
    int32_t code = at[0] & (0x3f >> more);
    for (int i = 1; i <= more; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return PHI_UTF8_INVALID;
        code = code << 6 | (at[i] & 0x3f);
    }
    if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        return PHI_UTF8_INVALID;
    *text += more;
    return code;
}

size_t phi_utf8_put(char *out, uint32_t code)
{
    static const unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};
    size_t more = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = more; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(lead[more] | code);
    return more + 1;
}

/* Beyond ASCII: C1 controls, line separators, direction overrides, and what XML forbids. */
static bool is_unsafe(int32_t code)
{
    return (code >= 0x80 && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

char *phi_text_printable(const char *text)
{
    size_t room = 4 * strlen(text) + 1, used = 0;
    char *copy = phi_zalloc(room, 1);
    while (*text) {
        unsigned char first = (unsigned char)*text;
        int32_t code = phi_utf8_next(&text);
        if (code < ' ' || code == 0x7f)
            used += (size_t)snprintf(copy + used, room - used, "\\x%02x", first);
        else if (is_unsafe(code))
            used += (size_t)snprintf(copy + used, room - used, "\\u%04x", (unsigned)code);
        else
            used += phi_utf8_put(copy + used, (uint32_t)code);
    }
    return copy;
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
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    size_t used = strlen(*text), room = (size_t)PHI_MAX(length, 0) + 1;
    *text = phi_resize(*text, used + room, 1);
    va_start(arguments, format);
    vsnprintf(*text + used, room, format, arguments);
    va_end(arguments);
}

char *phi_text_quoted(const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,@=:";
    if (*word && !word[strspn(word, plain)])
        return phi_strdup(word);
    char *text = phi_zalloc(4 * strlen(word) + 3, 1), *end = stpcpy(text, "'");
    for (; *word; word++)
        end = *word == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, word, 1);
    stpcpy(end, "'");
    return text;
}

bool phi_text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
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

/* Insertions, deletions, replacements and swaps of neighbours. */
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
