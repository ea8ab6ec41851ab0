/* What a file's name says about it. A prefix says nothing: libc++extras.so may be a game's own, and
 * so may all that is in /libraries. Safe inside the game. */
#ifndef PHI_BASE_FILE_NAMES_H
#define PHI_BASE_FILE_NAMES_H

#include <stdbool.h>
#include <string.h>

/* Where a container such as Steam's has the host's /usr. */
#define PHI_HOST_ROOT "/run/host"

/* Beside our own libraries, the portable build keeps others' here. */
#define PHI_BUNDLED_FOLDER "panoheap-bundled/"

static inline const char *phi_file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static inline bool phi_is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/* Whether text starts with ".so", and then ends or has a version. /proc may add " (deleted)". */
static inline bool phi_is_library_suffix(const char *text)
{
    return strncmp(text, ".so", 3) == 0 && (!text[3] || text[3] == ' ' || text[3] == '\n' ||
                                            (text[3] == '.' && phi_is_digit(text[4])));
}

/* "libm.so.6" is one, and "my.soccer" is not. */
static inline bool phi_file_is_library(const char *path)
{
    const char *at = phi_file_name(path);
    while (*at && !phi_is_library_suffix(at))
        at++;
    return *at;
}

/* Whether it is a version of one of these libraries: for "libc", libc.so.6 or libc-2.36.so. The
 * list ends with NULL. */
static inline bool phi_file_is_one_of(const char *path, const char *const *libraries)
{
    const char *name = phi_file_name(path);
    for (; *libraries; libraries++) {
        if (*name != **libraries)
            continue;
        size_t length = strlen(*libraries);
        if (strncmp(name, *libraries, length) != 0)
            continue;
        const char *rest = name + length;
        if (phi_is_library_suffix(rest) ||
            (rest[0] == '-' && phi_is_digit(rest[1]) && phi_file_is_library(rest)))
            return true;
    }
    return false;
}

#define PHI_FILE_IS(path, ...) phi_file_is_one_of(path, (const char *const[]){__VA_ARGS__, NULL})

static inline bool phi_file_is_cxx_runtime(const char *path)
{
    return PHI_FILE_IS(path, "libstdc++", "libc++", "libc++abi");
}

/* The libraries that replace malloc, in each of their builds. */
static inline bool phi_file_is_allocator(const char *path)
{
    return PHI_FILE_IS(path, "libpanoheap-malloc", "libjemalloc", "libmimalloc",
                       "libmimalloc-secure", "libmimalloc-debug", "libmimalloc-secure-debug",
                       "libtcmalloc", "libtcmalloc_minimal", "libtcmalloc_debug",
                       "libtcmalloc_minimal_debug", "libtcmalloc_and_profiler", "libtbbmalloc",
                       "libtbbmalloc_proxy", "libtbbmalloc_debug", "libtbbmalloc_proxy_debug");
}

/* A library of nothing but Lua, such as liblua5.4.so.0 or libluajit-5.1.so.2. */
static inline bool phi_file_is_lua(const char *path)
{
    const char *name = phi_file_name(path);
    return PHI_FILE_IS(name, "liblua", "libluajit") ||
           (strncmp(name, "liblua5", strlen("liblua5")) == 0 && phi_file_is_library(name));
}

/* Whether a path leads into `folder`, at any depth, and does not climb out of it again. */
static inline bool phi_path_is_in(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    if (strncmp(path, folder, length) != 0 || path[length] != '/')
        return false;
    int depth = 0;
    for (const char *at = path + length; *at && depth >= 0; at++) {
        if (strncmp(at, "/../", 4) == 0)
            depth--;
        else if (at[0] == '/' && at[1] != '/' && strncmp(at, "/./", 3) != 0)
            depth++;
    }
    return depth >= 0;
}

/* The path that a file of the host has outside the container; any other path as it is. */
static inline const char *phi_path_on_host(const char *path)
{
    return phi_path_is_in(path, PHI_HOST_ROOT) ? path + strlen(PHI_HOST_ROOT) : path;
}

/* In a folder where the system keeps its libraries. */
static inline bool phi_path_is_system(const char *path)
{
    path = phi_path_on_host(path);
    return phi_path_is_in(path, "/usr/lib") || phi_path_is_in(path, "/usr/lib64") ||
           phi_path_is_in(path, "/lib") || phi_path_is_in(path, "/lib64");
}

#endif
