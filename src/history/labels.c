#include "history/labels.h"

#include "base/escape.h"

static bool is_utf8(const char *text)
{
    while (*text)
        if (phi_utf8_next(&text) == PHI_UTF8_INVALID)
            return false;
    return true;
}

int phi_label_pairs_parse(const char *option, const phi_words *words, phi_label_pairs *pairs,
                          phi_strings *texts, phi_error *error)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i], *sign = strchr(word, '=');
        if (!sign || sign == word)
            return phi_fail(error, "--%s takes KEY=VALUE, such as commit=abc, not '%s'", option,
                            word);
        if (!is_utf8(word))
            return phi_fail(error, "--%s takes UTF-8, as Parquet does, and this is not: '%s'",
                            option, word);
        PHI_AUTO char *key = phi_format("%.*s", (int)(sign - word), word);
        if (phi_label_pairs_find(pairs, key))
            return phi_fail(error, "--%s has the key '%s' twice, and a run has one value for each",
                            option, key);
        uint32_t id = phi_strings_intern(texts, key);
        *PHI_PUSH(pairs) = (phi_label_pair){texts->texts.items[id], sign + 1};
    }
    return 0;
}
