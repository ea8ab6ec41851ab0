#include "recorder/process/other_platform.h"

#include "base/environment.h"
#include "recorder/process/seccomp.h"
#include "recorder/process/state.h"

#include <fcntl.h>
#include <sys/stat.h>

static const char any_platform[] = PHI_PLATFORMS_FOLDER "$PLATFORM/";
static const char empty_library[] = PHI_PLATFORMS_FOLDER "lib32/libpanoheap.so";
static const char *const our_names[] = {"libpanoheap.so", "libpanoheap-malloc.so"};

static bool is_program(const char *path)
{
    struct stat file = {0};
    return PHI_SYS(newfstatat, AT_FDCWD, path, &file, 0) == 0 && S_ISREG(file.st_mode) &&
           PHI_SYS(faccessat, AT_FDCWD, path, X_OK) == 0;
}

static bool is_32_bit(const char *path)
{
    char start[EI_CLASS + 1] = "";
    long fd = PHI_SYS(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    PHI_SYS(read, fd, start, sizeof start);
    PHI_SYS(close, fd);
    return strncmp(start, ELFMAG, SELFMAG) == 0 && start[EI_CLASS] == ELFCLASS32;
}

static bool finds_32_bit(const char *name)
{
    const char *at = phi_environment_find(environ, "PATH") ?: "/bin:/usr/bin";
    size_t name_bytes = strlen(name) + 1;
    do {
        size_t length = strcspn(at, ":");
        if (length + name_bytes < PATH_MAX) {
            char path[length + 1 + name_bytes];
            stpcpy(stpcpy(mempcpy(path, at, length), length ? "/" : ""), name);
            if (is_program(path))
                return is_32_bit(path);
        }
        at += length;
    } while (*at++);
    return false;
}

/* If an entry of LD_PRELOAD is one of our libraries and has an empty twin, the length of its
 * folder with the slash; or else 0. */
static size_t folder_of_ours(const char *entry, size_t length)
{
    size_t folder = length;
    while (folder && entry[folder - 1] != '/')
        folder--;
    bool is_ours = false;
    for (size_t i = 0; i < PHI_COUNT(our_names); i++)
        is_ours |= strlen(our_names[i]) == length - folder &&
                   strncmp(entry + folder, our_names[i], length - folder) == 0;
    if (!is_ours || !folder || folder >= PATH_MAX)
        return 0;
    char path[folder + sizeof empty_library];
    stpcpy(mempcpy(path, entry, folder), empty_library);
    return PHI_SYS(faccessat, AT_FDCWD, path, R_OK) == 0 ? folder : 0;
}

size_t phi_other_platform_bytes(char *const *environment, const char *program, bool searches_path)
{
    if (!phi_recorder.session || !phi_seccomp_is_absent())
        return 0;
    const char *list = phi_environment_find(environment, "LD_PRELOAD");
    if (!list ||
        !(searches_path && !strchr(program, '/') ? finds_32_bit(program)
                                                 : is_program(program) && is_32_bit(program)))
        return 0;
    /* No entry can grow by more than twice its length. */
    return (phi_environment_count(environment) + 1) * sizeof(char *) +
           sizeof "LD_PRELOAD=" + 3 * strlen(list);
}

char **phi_other_platform_adapt(char *const *environment, void *memory)
{
    size_t count = phi_environment_count(environment);
    char **entries = memory, *preload = (char *)(entries + count + 1);
    char *end = stpcpy(preload, "LD_PRELOAD=");
    for (const char *at = phi_environment_find(environment, "LD_PRELOAD"); *at;) {
        size_t length = strcspn(at, " :"), folder = folder_of_ours(at, length);
        length += at[length] != '\0';
        end = stpcpy(mempcpy(end, at, folder), folder ? any_platform : "");
        end = mempcpy(end, at + folder, length - folder);
        at += length;
    }
    *end = '\0';
    for (size_t i = 0; i < count; i++)
        entries[i] = phi_entry_is_named(environment[i], "LD_PRELOAD") ? preload : environment[i];
    entries[count] = NULL;
    return entries;
}

void phi_other_platform_settle(void)
{
    char *list = (char *)phi_environment_find(environ, "LD_PRELOAD"), *end = list;
    if (!list)
        return;
    const char *at = list;
    for (; *at; at++, end++) {
        if (strncmp(at, any_platform, sizeof any_platform - 1) == 0)
            at += sizeof any_platform - 1;
        if (end != at && !(*end = *at))
            break;
    }
    while (end != at)
        *end++ = '\0';
}
