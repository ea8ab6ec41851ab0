#include "base/install.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

/* Relative folders start at the running program's own. */
static char *search(const char *const *folders, size_t count, const char *name)
{
    char *home = realpath("/proc/self/exe", NULL), *found = NULL;
    if (home)
        *strrchr(home, '/') = '\0';
    for (size_t i = 0; i < count && !found; i++) {
        if (folders[i][0] != '/' && !home)
            continue;
        char *path = phi_format("%s/%s/%s", folders[i][0] == '/' ? "" : home, folders[i], name);
        found = realpath(path, NULL);
        free(path);
    }
    free(home);
    return found;
}

char *phi_install_library(const char *name)
{
    const char *const folders[] = {".", "../lib", PHI_LIBDIR};
    return search(folders, PHI_COUNT(folders), name);
}

char *phi_install_data(const char *name)
{
    const char *const folders[] = {"../share/panoheap", PHI_SCRIPTS, PHI_DATADIR};
    return search(folders, PHI_COUNT(folders), name);
}

const char *phi_install_python(void) { return PHI_PYTHON; }
