/* What the drop-in malloc's test programs share. Each runs the scenario that its argument names.
 * They are built with -fno-builtin, so that every call is really made. */
#ifndef TESTS_MALLOC_SCENARIO_H
#define TESTS_MALLOC_SCENARIO_H

#include <panoheap/malloc.h>

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma weak ph_malloc_stats
#pragma weak ph_malloc_trim

#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CHECK(fact) ((fact) ? (void)0 : errx(1, "line %d: not so: %s", __LINE__, #fact))
#define SCENARIO(function)                                                                         \
    {                                                                                              \
#function, function                                                                        \
    }

typedef struct {
    const char *name;
    void (*run)(void);
} scenario;

static inline int run_scenario(const scenario *all, size_t count, const char *name)
{
    for (size_t i = 0; name && i < count; i++) {
        if (strcmp(all[i].name, name) == 0) {
            all[i].run();
            return 0;
        }
    }
    errx(2, "no such scenario");
}

static inline uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*seed >> 33);
}

/* Mostly small, often medium, and now and then large. */
static inline size_t mixed_size(uint64_t *seed)
{
    unsigned kind = next_random(seed) % 2000;
    return next_random(seed) % (kind < 1600 ? 256 : kind < 1950 ? 2048 : kind < 1998 ? 65536 : MIB);
}

static inline bool is_filled(const void *block, size_t size, unsigned char byte)
{
    const unsigned char *bytes = block;
    return !size || (bytes[0] == byte && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static inline void *filled(size_t size, int byte)
{
    void *block = malloc(size);
    CHECK(block);
    return memset(block, byte, size);
}

static inline pthread_t start_thread(void *(*function)(void *), uintptr_t argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 << 10);
    CHECK(pthread_create(&thread, &attributes, function, (void *)argument) == 0);
    return thread;
}

/* It allocates nothing. */
static inline long status_number(const char *key)
{
    char text[4096] = "";
    int fd = open("/proc/self/status", O_RDONLY);
    CHECK(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0 && strstr(text, key));
    return strtol(strstr(text, key) + strlen(key), NULL, 10);
}

static inline size_t resident_bytes(void) { return (size_t)status_number("VmRSS:") * 1024; }

#endif
