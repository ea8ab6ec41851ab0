#include "attribute/names.h"

#include "util/memory.h"
#include "util/text.h"

#include <ctype.h>
#include <string.h>

static const char anonymous[] = "(anonymous namespace)";

static bool is_word(char c) { return isalnum((unsigned char)c) || c == '_' || (c & 0x80); }

/* The length of the operator's name at `at`, whose brackets are not brackets; 0 if there is none.
 */
static size_t operator_length(const char *start, const char *at)
{
    static const char *const with_brackets[] = {"()", "<=>", "<<=", ">>=", "->*", "<<", ">>",
                                                "<=", ">=",  "->",  "<",   ">",   "[]"};
    const size_t word = sizeof "operator" - 1;
    if (*at != 'o' || !phi_text_starts(at, "operator") || is_word(at[word]) ||
        (at > start && is_word(at[-1])))
        return 0;
    for (size_t i = 0; i < PHI_COUNT(with_brackets); i++) {
        if (phi_text_starts(at + word, with_brackets[i])) {
            size_t length = word + strlen(with_brackets[i]);
            return length + phi_text_starts(at + length, " <");
        }
    }
    return word + strcspn(at + word, "(<");
}

/* Past the bracket that closes the one at `at`, or the end of the text. */
static const char *skip_brackets(const char *at)
{
    const char *start = at;
    size_t rounds = 0, angles = 0;
    do {
        size_t length = operator_length(start, at);
        if (*at == '(' || *at == '[' || *at == '{')
            rounds++;
        else if ((*at == ')' || *at == ']' || *at == '}') && rounds)
            rounds--;
        else if (*at == '<' && !rounds)
            angles++;
        else if (*at == '>' && !rounds && angles)
            angles--;
        at += length ? length : 1;
    } while (*at && (rounds || angles));
    return at;
}

/* Past a parameter list and its qualifiers if a nested name follows, as for a lambda; else NULL. */
static const char *skip_parameters(const char *at)
{
    at = skip_brackets(at);
    at += strspn(at, " &constvlaie");
    return phi_text_starts(at, "::") ? at : NULL;
}

static void drop_clone_suffix(char *name)
{
    static const char *const suffixes[] = {".isra",     ".constprop", ".part",       ".cold",
                                           ".lto_priv", ".llvm.",     ".localalias", "@"};
    if (!strpbrk(name, ".@"))
        return;
    for (size_t i = 0; i < PHI_COUNT(suffixes); i++) {
        char *found = strstr(name, suffixes[i]);
        if (found && found > name && !isalpha((unsigned char)found[strlen(suffixes[i])]))
            *found = '\0';
    }
}

char *phi_name_qualified(const char *function)
{
    char *name = phi_zalloc(strlen(function) + 1, 1), *end = name;
    for (const char *at = function; at && *at;) {
        size_t length = operator_length(function, at);
        if (phi_text_starts(at, anonymous)) {
            length = sizeof anonymous - 1;
        } else if (*at == '<' || *at == '{') {
            length = (size_t)(skip_brackets(at) - at);
        } else if (phi_text_starts(at, "decltype (")) {
            at = skip_brackets(strchr(at, '('));
        } else if (*at == '(') {
            at = skip_parameters(at);
        } else if (phi_text_starts(at, "[abi:") || phi_text_starts(at, " [clone")) {
            at = skip_brackets(strchr(at, '['));
        } else if (*at == ' ') {
            end = name; /* what came so far was the return type */
            at++;
        } else if (!length) {
            length = 1;
        }
        if (length) {
            end = mempcpy(end, at, length);
            at += length;
        }
    }
    *end = '\0';
    if (!*name)
        memcpy(name, function, strlen(function) + 1);
    drop_clone_suffix(name);
    return name;
}

char *phi_name_without_templates(const char *qualified, const char *marker)
{
    char *name = phi_zalloc(strlen(qualified) + 1, strlen(marker) + 1), *end = name;
    for (const char *at = qualified; *at;) {
        size_t length = operator_length(qualified, at);
        if (*at == '<' && at > qualified && at[-1] != ':') {
            end = stpcpy(end, marker);
            at = skip_brackets(at);
        } else {
            length += !length;
            end = mempcpy(end, at, length);
            at += length;
        }
    }
    return name;
}

char *phi_name_library(const char *module)
{
    char *name = phi_strdup(module), *suffix = strstr(name, ".so");
    if (!suffix || suffix == name || (suffix[3] && suffix[3] != '.'))
        return name;
    *suffix = '\0';
    char *version = strrchr(name, '-');
    if (version && version > name && !version[1 + strspn(version + 1, "0123456789.")])
        *version = '\0';
    return name;
}

const char *phi_name_last_part(const char *name)
{
    for (const char *next; (next = strstr(name, "::"));)
        name = next + 2;
    return name;
}

bool phi_name_is_one_of(const char *word, size_t length, const char *words)
{
    for (const char *at = words, *end; *at; at = end + 1) {
        for (end = at; *end != ' ';)
            end++;
        if ((size_t)(end - at) == length && strncasecmp(at, word, length) == 0)
            return true;
    }
    return false;
}

size_t phi_name_word_length(const char *at)
{
    size_t length = 1;
    while (isalpha((unsigned char)*at) && isalpha((unsigned char)at[length]) &&
           !(isupper((unsigned char)at[length]) &&
             (islower((unsigned char)at[length - 1]) || islower((unsigned char)at[length + 1]))))
        length++;
    return length;
}
