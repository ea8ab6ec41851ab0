#include "attribute/suppressions.h"

#include "base/file_names.h"
#include "config/textfile.h"
#include "util/text.h"

#include "arch/arch.h"
#include <stdlib.h>
#include <string.h>

/* The loader's functions have no names without its debug file, so this one is told by shape. */
static const char library_start_up[] = "[start-up of installed libraries]";

static const char *const defaults[] = {
    /* libc and the loader */
    "^_IO_file_doallocate$", "^_IO_wfile_doallocate$", "^_dl_allocate_tls", "^__tls_get_addr",
    "^dlopen", "^dlmopen", "^dlsym", "^dlerror", "^__libc_dlopen_mode$", "^__cxa_atexit$",
    "^__cxa_thread_atexit", "^__register_atfork$", "^__nss_", "^setlocale$", "^__tzset", "^tzset$",
    "^localtime", "^__tz_convert$", "^mktime$", "^getpwuid", "^getpwnam", "^getgrgid", "^setenv$",
    "^putenv$", "^textdomain$", "^bindtextdomain$", "^bind_textdomain_codeset$", "^__dcigettext$",
    "^dcgettext$", "^backtrace$", "^pthread_setspecific",
    /* X11, Wayland and the desktop */
    "^XOpenIM$", "^XInitThreads$", "^XSetLocaleModifiers$", "^XSupportsLocale$", "^XrmInitialize$",
    "^_XlcCreateLC$", "^_XlcCurrentLC$", "^_XrmInternalStringToQuark$", "^XextCreateExtension$",
    "^xkb_compose_table_new_from_locale$", "^dbus_bus_get", "^dbus_threads_init", "^FcInit",
    /* OpenGL and Vulkan, whose drivers load and start inside these */
    "^glXChooseVisual$", "^glXChooseFBConfig$", "^glXGetFBConfigs$", "^glXQueryExtension",
    "^glXQueryVersion$", "^glXQueryServerString$", "^glXGetClientString$", "^glXGetProcAddress",
    "^__glXInitialize$", "^__glDispatchInit$", "^eglInitialize$", "^eglGetDisplay$",
    "^eglGetPlatformDisplay", "^eglGetProcAddress$", "^vkEnumerateInstance",
    "^vkEnumeratePhysicalDevices$", "^drmGetDevices2$",
    "^llvm::ManagedStaticBase::", "^llvm::PassRegistry::", "^llvm::cl::",
    /* sound */
    "^snd_config_update", "^snd_dlopen$", "^pa_context_connect$", "^pw_init$", library_start_up};

bool phi_suppression_matches(const char *pattern, const char *text)
{
    if (!*text)
        return false;
    bool anchored = *pattern == '^';
    for (pattern += anchored;; anchored = false) {
        size_t length = strcspn(pattern, "*$"), room = strlen(text);
        if (pattern[length] == '$')
            return room >= length && (!anchored || room == length) &&
                   memcmp(text + room - length, pattern, length) == 0;
        const char *found = memmem(text, anchored ? PHI_MIN(room, length) : room, pattern, length);
        if (!found || !pattern[length])
            return found != NULL;
        text = found + length;
        pattern += length + 1;
    }
}

static int add_line(phi_suppressions *suppressions, char *line, unsigned number)
{
    for (char *sign = line; (sign = strchr(sign + 1, '#'));) {
        if (sign[-1] == ' ' || sign[-1] == '\t') {
            *sign = '\0';
            break;
        }
    }
    char *colon = strchr(line, ':');
    if (!colon)
        return -1;
    *colon = '\0';
    const char *pattern = phi_textfile_trim(colon + 1);
    if (strcasecmp(phi_textfile_trim(line), "leak") != 0 || !*pattern)
        return -1;
    *PHI_PUSH(&suppressions->list) =
        (phi_suppression){.pattern = phi_strdup(pattern), .line = number};
    return 0;
}

/* Takes over `text`. */
static int add_text(phi_suppressions *suppressions, const char *path, char *text, phi_error *error)
{
    int result = text ? 0 : -1;
    unsigned number = 0;
    for (char *rest = text, *line; result == 0 && (line = phi_textfile_line(&rest));) {
        number++;
        line = phi_textfile_trim(line);
        if (*line && *line != '#' && add_line(suppressions, line, number) < 0)
            result = phi_fail(error,
                              "%s:%u: expected leak:PATTERN, as in LeakSanitizer's files, "
                              "or a comment that starts with #",
                              path, number);
    }
    free(text);
    return result;
}

/* Why a pattern may hide more or less than it seems to, and the remedy; NULL if it is plain. */
static const char *doubt_about(const char *pattern)
{
    const char *dollar = strchr(pattern, '$');
    if (dollar && dollar[1])
        return "ends at its first $, and what follows is dropped; write * for a $ in a name";
    if (*pattern == '"' || *pattern == '\'' || phi_text_starts(pattern, "“"))
        return "includes the quotes; remove them";
    if (strchr(pattern, ';') || strstr(pattern, " //"))
        return "is one pattern; give each its own line, and start a comment with a space and #";
    return NULL;
}

int phi_suppressions_load(phi_suppressions *suppressions, const char *path, phi_error *error)
{
    size_t first = suppressions->list.count;
    int result = add_text(suppressions, path, phi_textfile_read(path, error), error);
    for (size_t i = first; i < suppressions->list.count; i++) {
        const phi_suppression *entry = &suppressions->list.items[i];
        const char *doubt = doubt_about(entry->pattern);
        if (doubt)
            phi_say("%s:%u: warning: '%.200s' %s", path, entry->line, entry->pattern, doubt);
    }
    return result;
}

int phi_suppressions_parse(phi_suppressions *suppressions, const char *path, const void *bytes,
                           size_t size, phi_error *error)
{
    return add_text(suppressions, path, phi_textfile_decode(path, bytes, size, error), error);
}

int phi_suppressions_complete(phi_suppressions *suppressions, const phi_config *config,
                              bool with_defaults, phi_error *error)
{
    for (size_t i = 0; i < config->suppressions.count; i++)
        if (phi_suppressions_load(suppressions, config->suppressions.items[i], error) < 0)
            return -1;
    for (size_t i = 0; with_defaults && config->default_suppressions && i < PHI_COUNT(defaults);
         i++)
        *PHI_PUSH(&suppressions->list) =
            (phi_suppression){.pattern = phi_strdup(defaults[i]), .is_default = true};
    return 0;
}

static bool matches_guess(const char *pattern, const phi_call_site *call)
{
    PHI_AUTO char *members =
        phi_format("%s%s", call->guess, call->guess_kind == PHI_GUESS_CLASS ? "::" : "");
    return call->matches_guess && (phi_suppression_matches(pattern, call->guess) ||
                                   phi_suppression_matches(pattern, members));
}

static bool matches_call_site(const phi_suppression *entry, const phi_call_site *call)
{
    const char *pattern = entry->pattern;
    if (phi_suppression_matches(pattern, call->qualified))
        return true;
    return !entry->is_default &&
           (phi_suppression_matches(pattern, call->function) ||
            phi_suppression_matches(pattern, call->file) || matches_guess(pattern, call) ||
            phi_suppression_matches(pattern, call->module->name) ||
            phi_suppression_matches(pattern, call->module->path));
}

/* The position of the first entry that matches; the length of the list if none does. */
static size_t first_match(phi_suppressions *suppressions, const phi_call_site *call)
{
    uint64_t *verdict = phi_map_put(&suppressions->verdicts, (uintptr_t)call);
    if (!*verdict) {
        size_t at = 0;
        while (at < suppressions->list.count &&
               !matches_call_site(&suppressions->list.items[at], call))
            at++;
        *verdict = at + 1;
    }
    return *verdict - 1;
}

/* The defaults look no further than the game's innermost code. */
static phi_callstack path_to_match(const phi_suppressions *suppressions, phi_callstacks *callstacks,
                                   uint32_t stack)
{
    if (!suppressions->list.count || suppressions->list.items[0].is_default) {
        phi_callstack head = phi_callstack_top(callstacks, stack, 1);
        if (head.count && !head.calls[head.count - 1]->installed)
            return head;
    }
    return phi_callstack_of(callstacks, stack);
}

phi_suppression *phi_suppressions_match(phi_suppressions *suppressions, phi_callstacks *callstacks,
                                        uint32_t stack)
{
    phi_callstack path = path_to_match(suppressions, callstacks, stack);
    phi_suppression *list = suppressions->list.items;
    size_t count = suppressions->list.count, best = count;
    bool outside_game = true;
    for (size_t i = 0; i < path.count; i++) {
        outside_game = outside_game && path.calls[i]->installed;
        size_t found = first_match(suppressions, path.calls[i]);
        if (found < best && (outside_game || !list[found].is_default))
            best = found;
    }
    if (best < count)
        return &list[best];

    bool has_defaults = count && list[count - 1].is_default;
    return has_defaults && outside_game && path.count &&
                   PHI_FILE_IS(path.calls[path.count - 1]->module->name, PHI_LOADER_NAMES)
               ? &list[count - 1]
               : NULL;
}

void phi_suppressions_fini(phi_suppressions *suppressions)
{
    for (size_t i = 0; i < suppressions->list.count; i++)
        free(suppressions->list.items[i].pattern);
    free(suppressions->list.items);
    phi_map_fini(&suppressions->verdicts);
}
