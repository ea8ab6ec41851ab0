#include "malloc/settings.h"

#include "base/environment.h"
#include "malloc/system.h"

#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>

static const char *skip_blanks(const char *text) { return text + strspn(text, " \t\r\n"); }

/* NULL if it is unset or blank. */
static const char *variable(const char *name)
{
    const char *value = getauxval(AT_SECURE) ? NULL : phi_environment_find(phi_environment(), name);
    return value && *skip_blanks(value) ? skip_blanks(value) : NULL;
}

/* strcasecmp needs a locale, and there may be none yet. `word` is in lower case. */
static bool is_word(const char *text, const char *word)
{
    for (; *word; text++, word++)
        if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *word)
            return false;
    return !*skip_blanks(text);
}

/* 0 if `text` is no unit. */
static uint64_t unit_bytes(const char *text)
{
    uint64_t binary = 1, decimal = 1;
    for (const char *letter = "kmgt"; *letter; letter++) {
        binary *= 1024;
        decimal *= 1000;
        if ((*text | ('a' - 'A')) != *letter)
            continue;
        if (is_word(text + 1, "") || is_word(text + 1, "i") || is_word(text + 1, "ib"))
            return binary;
        return is_word(text + 1, "b") ? decimal : 0;
    }
    return is_word(text, "") || is_word(text, "b") || is_word(text, "bytes");
}

static bool parse_bytes(const char *text, size_t *bytes)
{
    uint64_t digits = 0, scale = 1;
    int count = 0;
    for (bool fraction = false;; text++) {
        if (*text == '.' && !fraction) {
            fraction = true;
        } else if (*text >= '0' && *text <= '9' && count++ < 18) {
            digits = digits * 10 + (uint64_t)(*text - '0');
            scale *= fraction ? 10 : 1;
        } else {
            break;
        }
    }
    uint64_t unit = unit_bytes(skip_blanks(text));
    if (!count || !unit || (unit == 1 && scale > 1))
        return false;
    *bytes = (size_t)PHI_MIN((__uint128_t)digits * unit / scale, SIZE_MAX);
    return true;
}

static size_t read_bytes(const char *name, size_t fallback)
{
    const char *text = variable(name);
    if (text && !parse_bytes(text, &fallback))
        phi_system_say("ignoring %s='%.60s', which is not a size; write it like 512M or 1.5 GiB",
                       name, text);
    return fallback;
}

static enum phi_switch read_switch(const char *name)
{
    static const char *const words[] = {"0", "1", "no", "yes", "off", "on", "false", "true"};
    const char *text = variable(name);
    for (size_t i = 0; text && i < PHI_COUNT(words); i++)
        if (is_word(text, words[i]))
            return i % 2 ? PHI_ON : PHI_OFF;
    if (text)
        phi_system_say("ignoring %s='%.60s'; write 1 or 0", name, text);
    return PHI_UNSET;
}

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_this_program(const char *name)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    return !path || strcmp(file_name(path), file_name(name)) == 0;
}

phi_malloc_settings phi_malloc_read_settings(void)
{
    const char *program = variable("PANOHEAP_MALLOC_PROGRAM");
    if (program && !is_this_program(program))
        return (phi_malloc_settings){.ceiling_bytes = SIZE_MAX, .background = true};
    phi_malloc_settings settings = {
        .reserve_bytes = read_bytes("PANOHEAP_MALLOC_RESERVE", 0),
        .ceiling_bytes = read_bytes("PANOHEAP_MALLOC_CEILING", SIZE_MAX),
        .huge_pages = read_switch("PANOHEAP_MALLOC_HUGE_PAGES"),
        .stats = read_switch("PANOHEAP_MALLOC_STATS") == PHI_ON,
    };
    enum phi_switch background = read_switch("PANOHEAP_MALLOC_BACKGROUND");
    settings.background = background == PHI_UNSET
                              ? !settings.reserve_bytes && settings.ceiling_bytes == SIZE_MAX
                              : background == PHI_ON;
    settings.background_in_sandbox = background == PHI_ON;
    return settings;
}
