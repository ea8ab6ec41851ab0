/* What the programs that are attached to share. Each runs as `PROGRAM FLAG-FILE MODE`, prints
 * "ready", and checks itself until the file's first byte is set. Then it prints "ok". */
#undef _GNU_SOURCE
#define _GNU_SOURCE 1
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            dprintf(STDOUT_FILENO, "line %d: %s\n", __LINE__, #condition);                         \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)

static volatile struct {
    uint64_t ends, laps, command;
} * flags;

static inline void open_flags(const char *path)
{
    flags = (__typeof__(flags))mmap(NULL, sizeof *flags, PROT_READ | PROT_WRITE, MAP_SHARED,
                                    open(path, O_RDWR), 0);
    CHECK(flags != MAP_FAILED);
}

static inline int goes_on(void)
{
    if (!flags->laps++)
        dprintf(STDOUT_FILENO, "ready\n");
    return !flags->ends;
}

static inline int finish(void) { return puts("ok") < 0; }

static inline int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline void *keep(void *block)
{
    __asm__ volatile("" : : "r"(block) : "memory");
    return block;
}
