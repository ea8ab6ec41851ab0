/* The engine's allocators beside glibc and mimalloc, in one run. */
#include <dlfcn.h>
#include <err.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "bench.h"

rival rivals[RIVALS] = {[GLIBC] = {"glibc", malloc, free}, [MIMALLOC] = {.name = "mimalloc"}};

double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

size_t resident_bytes(void)
{
    char line[200], *second;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file) || !(second = strchr(line, ' ')))
        err(1, "/proc/self/statm");
    fclose(file);
    return strtoul(second, NULL, 10) * (size_t)getpagesize();
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare);
    return values[count / 2];
}

ph_region map_region(size_t bytes, unsigned flags)
{
    ph_region region;
    if (ph_region_map(&region, bytes, flags))
        errx(1, "cannot map %zu bytes", bytes);
    return region;
}

void *map_shared(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

void run_in_child(void (*measure)(void *), void *argument)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        measure(argument);
        exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        errx(1, "a measurement failed");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {{"speed", bench_speed},
                 {"fragmentation", bench_fragmentation},
                 {"particles", bench_particles}};

    /* Opened privately, so that malloc stays glibc's. */
    void *mimalloc = dlopen("libmimalloc.so.3", RTLD_NOW | RTLD_LOCAL);
    if (!mimalloc)
        errx(1, "%s; run `scripts/bench engine`, which installs it", dlerror());
    int (*version)(void) = dlsym(mimalloc, "mi_version");
    printf("mimalloc's version number is %d.\n", version());
    rivals[MIMALLOC].alloc = dlsym(mimalloc, "mi_malloc");
    rivals[MIMALLOC].free = dlsym(mimalloc, "mi_free");

    bool ran = false;
    for (size_t i = 0; i < PHI_COUNT(parts); i++) {
        if (argc == 1 || (argc == 2 && strcmp(argv[1], parts[i].name) == 0)) {
            parts[i].run();
            ran = true;
        }
    }
    if (!ran)
        errx(2, "usage: engine-bench [speed|fragmentation|particles]");
    return 0;
}
