/* What most cases need. */
#ifndef CASE_H
#define CASE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline, noipa))

static void *volatile kept __attribute__((unused));

/* Defines a function that leaks one block. */
#define KEEPER(name, size)                                                                         \
    NOINLINE static void name(void) { kept = malloc(size); }

static inline const char *beside(const char *program, const char *suffix)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", program, suffix);
    return path;
}

static inline void *load(const char *path, int flags)
{
    void *plugin = dlopen(path, flags);
    if (!plugin)
        errx(1, "%s", dlerror());
    return plugin;
}

static inline void call(void *plugin, const char *name)
{
    void (*function)(void) = (void (*)(void))dlsym(plugin, name);
    if (!function)
        errx(1, "%s", dlerror());
    function();
}

#endif
