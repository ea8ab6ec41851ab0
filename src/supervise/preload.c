#include "supervise/preload.h"

#include "supervise/game_variables.h"
#include "util/cache.h"
#include "util/install.h"
#include "util/memory.h"
#include "util/message.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

static bool is_plain(const char *path) { return !strpbrk(path, " :$"); }

/* -1 unless nobody else can change it. */
static int open_temporary_folder(void)
{
    PHI_AUTO char *path = phi_format("/tmp/panoheap-%u", geteuid());
    mkdir(path, 0755);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)))
        return folder;
    if (folder >= 0)
        close(folder);
    return -1;
}

/* The plain path of a link to `target` in `folder`, which is closed; or NULL. The link stays, since
 * the game's processes may outlive us. */
static char *link_in(int folder, const char *target)
{
    if (folder < 0)
        return NULL;
    PHI_AUTO char *descriptor = phi_format("/proc/self/fd/%d", folder);
    PHI_AUTO char *place = realpath(descriptor, NULL);
    close(folder);
    if (!place || !is_plain(place))
        return NULL;
    PHI_AUTO char *link = phi_format("%s/%016" PRIx64, place, XXH3_64bits(target, strlen(target)));
    if (symlink(target, link) == 0)
        return phi_strdup(link);
    PHI_AUTO char *found = realpath(link, NULL);
    return found && strcmp(found, target) == 0 ? phi_strdup(link) : NULL;
}

static char *preload_name(const char *name)
{
    PHI_AUTO char *path = phi_install_library(name);
    if (!path) {
        phi_say("%s is missing; install panoheap again, and move an installation only as a whole",
                name);
        return NULL;
    }
    if (is_plain(path))
        return phi_strdup(path);

    *strrchr(path, '/') = '\0';
    PHI_AUTO char *link =
        link_in(phi_cache_open("preload", true), path) ?: link_in(open_temporary_folder(), path);
    if (link)
        return phi_format("%s/%s", link, name);
    /* The last resort is a descriptor of ours, which a game in a container cannot reach. */
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return phi_format("/proc/%d/fd/%d/%s", getpid(), folder, name);
}

/* The recorder comes first, so that it sees the calls of any allocator after it. */
char *phi_preload_list(bool has_own_malloc)
{
    const char *others = phi_game_variable("LD_PRELOAD");
    PHI_AUTO char *recorder = preload_name("libpanoheap.so");
    PHI_AUTO char *allocator =
        has_own_malloc ? preload_name("libpanoheap-malloc.so") : phi_strdup("");
    if (!recorder || !allocator)
        return NULL;
    return phi_format("%s%s%s%s%s", recorder, *allocator ? ":" : "", allocator,
                      others && *others ? ":" : "", others ? others : "");
}
