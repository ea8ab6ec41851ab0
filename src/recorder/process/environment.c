#include "recorder/process/environment.h"

#include "recorder/loader/lookup.h"
#include "recorder/process/other_platform.h"
#include "recorder/process/seccomp.h"
#include "recorder/process/state.h"

#include <fcntl.h>
#include <string.h>

/* Its value is "s" if the session was added, then LD_PRELOAD's original entry if there was one. */
#define UNDO_VARIABLE "PANOHEAP_UNDO"

/* Made absolute at start-up, since the game may change its directory. */
static char path_through_host[sizeof PHI_HOST_ROOT + PATH_MAX] = PHI_HOST_ROOT;
static char *const library_path = path_through_host + sizeof PHI_HOST_ROOT - 1;

/* A launcher may have entered a container since it started. NULL if we are not there. */
static const char *find_library(void)
{
    if (!phi_seccomp_is_absent() || PHI_SYS(faccessat, AT_FDCWD, library_path, F_OK) == 0)
        return library_path;
    return PHI_SYS(faccessat, AT_FDCWD, path_through_host, F_OK) == 0 ? path_through_host : NULL;
}

/* What follows this library at the start of the list; NULL if it is not there. */
static const char *after_us(const char *list)
{
    list += strspn(list, " :");
    const char *end = list + strcspn(list, " :"), *name = phi_file_name(phi_startup.self->l_name);
    size_t length = strlen(name);
    if ((size_t)(end - list) < length || strncmp(end - length, name, length) != 0)
        return NULL;
    return end - length == list || *(end - length - 1) == '/' ? end : NULL;
}

/* Whether the list leads to this library first, and from any directory. */
static bool leads_with_us(const char *list)
{
    list += strspn(list, " :");
    return after_us(list) && (list[0] == '/' || list[strcspn(list, "/ :")] != '/');
}

/* What the list names beside this library. */
static const char *others_in(const char *list)
{
    const char *others = !list ? "" : after_us(list) ?: list;
    return others + strspn(others, " :");
}

size_t phi_environment_repair_bytes(char *const *environment)
{
    if (!phi_recorder.session || phi_recorder.off || !library_path[0])
        return 0;
    const char *preload = phi_environment_find(environment, "LD_PRELOAD"), *path = find_library();
    bool is_left_behind = preload && path != library_path &&
                          strncmp(preload, library_path, strlen(library_path)) == 0;
    if (!path || (preload && leads_with_us(preload) && !is_left_behind &&
                  phi_environment_find(environment, PHI_SESSION_VARIABLE)))
        return 0;
    return (phi_environment_count(environment) + 4) * sizeof(char *) + strlen(path_through_host) +
           2 * (preload ? strlen(preload) : 0) + 64;
}

char **phi_environment_repair(char *const *environment, void *memory)
{
    const char *preload = phi_environment_find(environment, "LD_PRELOAD");
    bool has_session = phi_environment_find(environment, PHI_SESSION_VARIABLE) != NULL;
    size_t count = phi_environment_count(environment);
    char **entries = memory, **end = entries, *text = (char *)(entries + count + 4);

    char *new_preload = text;
    text = stpcpy(stpcpy(text, "LD_PRELOAD="), find_library() ?: library_path);
    const char *others = others_in(preload);
    text = stpcpy(stpcpy(text, *others ? ":" : ""), others) + 1;
    char *undo = text;
    text = stpcpy(stpcpy(text, UNDO_VARIABLE "="), has_session ? "" : "s");
    stpcpy(stpcpy(text, preload ? "LD_PRELOAD=" : ""), preload ? preload : "");

    for (size_t i = 0; i < count; i++)
        *end++ = phi_entry_is_named(environment[i], "LD_PRELOAD") ? new_preload : environment[i];
    if (!preload)
        *end++ = new_preload;
    if (!has_session)
        *end++ = phi_recorder.session_entry;
    *end++ = undo;
    *end = NULL;
    return entries;
}

static bool is_ours(const char *entry)
{
    return phi_entry_is_named(entry, "LD_PRELOAD") ||
           phi_entry_is_named(entry, PHI_SESSION_VARIABLE) ||
           phi_entry_is_named(entry, UNDO_VARIABLE);
}

/* Appends `before` and the quoted word, if `out` is not NULL. Returns the new length. */
static size_t put_word(char *out, size_t length, const char *before, const char *word)
{
    if (out)
        stpcpy(stpcpy(out + length, before), "'");
    length += strlen(before) + 1;
    for (; *word; word++) {
        const char *piece = *word == '\'' ? "'\\''" : (char[]){*word, '\0'};
        if (out)
            stpcpy(out + length, piece);
        length += strlen(piece);
    }
    if (out)
        stpcpy(out + length, "'");
    return length + 1;
}

size_t phi_environment_wrap(char *const *repaired, const char *command, char *out)
{
    size_t length = 0;
    for (; *repaired; repaired++)
        if (is_ours(*repaired))
            length = put_word(out, length, length ? " " : "export ", *repaired);
    return put_word(out, put_word(out, length, "; exec /bin/sh -c ", command), " ", "sh") + 1;
}

static void undo_repair(const char *undo)
{
    bool added_session = *undo == 's';
    char *preload = (char *)undo + added_session, **end = environ;

    /* A launcher that was not recorded may have changed the list since, and its change stays. */
    bool is_as_repaired = strcmp(others_in(phi_environment_find(environ, "LD_PRELOAD")),
                                 others_in(*preload ? preload + strlen("LD_PRELOAD=") : NULL)) == 0;
    for (char **at = environ; *at; at++) {
        char *entry = is_as_repaired && phi_entry_is_named(*at, "LD_PRELOAD") ? preload : *at;
        if (*entry && !phi_entry_is_named(entry, UNDO_VARIABLE) &&
            !(added_session && phi_entry_is_named(entry, PHI_SESSION_VARIABLE)))
            *end++ = entry;
    }
    while (*end)
        *end++ = NULL;
}

static void add_session(void)
{
    size_t count = phi_environment_count(environ);
    char **entries = phi_sys_map((count + 2) * sizeof(char *), PROT_READ | PROT_WRITE);
    if (!entries)
        return;
    for (size_t i = 0; i < count; i++)
        entries[i] = environ[i];
    entries[count] = phi_recorder.session_entry;
    environ = entries;
}

static void remember_library(void)
{
    const char *path = phi_startup.self->l_name;
    long used = path[0] == '/' ? 0 : PHI_SYS(getcwd, library_path, PATH_MAX);
    if (used < 0 || (size_t)used + strlen(path) >= PATH_MAX)
        return;
    if (used)
        library_path[used - 1] = '/';
    memcpy(library_path + used, path, strlen(path) + 1);

    char *platform = strstr(library_path, "/" PHI_PLATFORMS_FOLDER);
    if (platform)
        stpcpy(platform + 1, phi_file_name(path));

    /* LD_PRELOAD cannot quote these. The bare name works where LD_LIBRARY_PATH leads to it. */
    if (strpbrk(library_path, " :"))
        library_path[0] = '\0';
}

void phi_environment_settle(void)
{
    remember_library();
    phi_other_platform_settle();
    const char *undo = phi_environment_find(environ, UNDO_VARIABLE);
    if (undo)
        undo_repair(undo);
    else if (phi_recorder.session && !phi_environment_find(environ, PHI_SESSION_VARIABLE))
        add_session();
}
