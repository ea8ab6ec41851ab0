#include "util/install.h"

#include "util/memory.h"

#include <string.h>

static const char program[] = "/proc/self/exe";

static char *find(const char *folder, const char *name)
{
    PHI_AUTO char *path = phi_format("%s/%s", folder, name);
    return realpath(path, NULL);
}

static char *find_beside_program(const char *name)
{
    PHI_AUTO char *path = realpath(program, NULL);
    if (!path)
        return NULL;
    *strrchr(path, '/') = '\0';
    return find(path, name);
}

static size_t next_part(const char **path)
{
    *path += strspn(*path, "/");
    return strcspn(*path, "/");
}

/* The way from the program's configured folder to a file in another one, to be freed. */
static char *relative_path(const char *folder, const char *name)
{
    const char *from = PHI_BINDIR;
    size_t length;
    while ((length = next_part(&from)) && length == next_part(&folder) &&
           memcmp(from, folder, length) == 0) {
        from += length;
        folder += length;
    }
    char *path = phi_format("%s/%s", folder, name);
    for (; (length = next_part(&from)); from += length) {
        PHI_AUTO char *below = path;
        path = phi_format("../%s", below);
    }
    return path;
}

/* A copy that was moved along with the program wins over one in the configured folder. */
static char *find_installed(const char *folder, const char *name)
{
    PHI_AUTO char *moved = relative_path(folder, name);
    char *found = find_beside_program(moved);
    return found ? found : find(folder, name);
}

char *phi_install_library(const char *name)
{
    char *beside = find_beside_program(name);
    return beside ? beside : find_installed(PHI_LIBDIR "/", name);
}

/* An installed program never uses the sources, which may have changed, or belong to anyone. */
char *phi_install_data(const char *name)
{
    PHI_AUTO char *build_file = find_beside_program("config.status");
    return build_file ? find(PHI_SCRIPTS, name) : find_installed(PHI_DATADIR "/", name);
}

const char *phi_install_python(void) { return PHI_PYTHON; }
