/* Allocator tail latency over six level loads and unloads; the first two warm up.
 * Times each free, and each malloc with the first write to its pages. Run it under LD_PRELOAD.
 *
 * With FILE it times the calls alone, in all levels, and keeps there the shortest time that each
 * has taken in any run. The longest of those is the repeated worst, which no interruption decides.
 * usage: tail [FILE] */
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { SLOTS = 50000, CALLS_PER_LEVEL = 250000, LEVELS = 6, WARM_LEVELS = 2, PAGE = 4096 };

static void *slots[SLOTS];
static uint32_t samples[2 * CALLS_PER_LEVEL * LEVELS];
static size_t sample_count;
static bool is_call_alone;

static uint64_t now_ns(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (uint64_t)t.tv_sec * 1000000000 + (uint64_t)t.tv_nsec;
}

static uint64_t next_random(void)
{
    static uint64_t x = 88172645463325252u;
    x ^= x << 13;
    x ^= x >> 7;
    x ^= x << 17;
    return x;
}

static size_t next_size(void)
{
    unsigned kind = next_random() % 10000;
    if (kind < 9000)
        return 16 + next_random() % 240;
    if (kind < 9900)
        return 256 + next_random() % 3840;
    if (kind < 9995)
        return 4096 + next_random() % 61440;
    return 262144 + next_random() % (4 << 20);
}

static void release(size_t slot)
{
    if (!slots[slot])
        return;
    uint64_t start = now_ns();
    free(slots[slot]);
    samples[sample_count++] = (uint32_t)(now_ns() - start);
    slots[slot] = NULL;
}

static void acquire(size_t slot, size_t size)
{
    uint64_t start = now_ns();
    volatile char *block = malloc(size);
    uint64_t returned = is_call_alone ? now_ns() : 0;
    for (size_t offset = 0; offset < size; offset += PAGE)
        block[offset] = 1;
    samples[sample_count++] = (uint32_t)((is_call_alone ? returned : now_ns()) - start);
    slots[slot] = (void *)block;
}

static int ascending(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

/* The longest that the machine interrupts a loop that only reads the clock, in as long as the timed
 * calls took. A worst call near this says nothing about the allocator. */
static uint64_t noise_ns(void)
{
    uint64_t last = now_ns(), end = last, worst = 0;
    for (size_t i = 0; i < sample_count; i++)
        end += samples[i];
    for (uint64_t now; (now = now_ns()) < end; last = now)
        worst = now - last > worst ? now - last : worst;
    return worst;
}

static uint32_t repeated_worst(const char *path)
{
    int fd = open(path, O_RDWR | O_CREAT, 0600);
    uint32_t *least = MAP_FAILED, worst = 0;
    if (fd >= 0 && ftruncate(fd, sizeof samples) == 0)
        least = mmap(NULL, sizeof samples, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (least == MAP_FAILED)
        err(1, "%s", path);
    for (size_t i = 0; i < sample_count; i++) {
        if (!least[i] || samples[i] < least[i])
            least[i] = samples[i];
        worst = least[i] > worst ? least[i] : worst;
    }
    return worst;
}

int main(int argc, char **argv)
{
    is_call_alone = argc > 1;
    struct rusage warm, end;
    memset(samples, 1, sizeof samples);
    for (int level = 0; level < LEVELS; level++) {
        if (level == (is_call_alone ? 0 : WARM_LEVELS)) {
            sample_count = 0;
            getrusage(RUSAGE_SELF, &warm);
        }
        for (int call = 0; call < CALLS_PER_LEVEL; call++) {
            size_t slot = next_random() % SLOTS;
            release(slot);
            acquire(slot, next_size());
        }
        for (size_t slot = 0; slot < SLOTS; slot++)
            release(slot);
    }
    getrusage(RUSAGE_SELF, &end);
    if (is_call_alone)
        return printf("repeated_ns=%u\n", repeated_worst(argv[1])) < 0;
    qsort(samples, sample_count, sizeof *samples, ascending);
    printf("p50_ns=%u p99.9_ns=%u p99.99_ns=%u max_ns=%u faults=%ld rss_mib=%ld noise_ns=%lu\n",
           samples[sample_count / 2], samples[sample_count - sample_count / 1000],
           samples[sample_count - sample_count / 10000], samples[sample_count - 1],
           end.ru_minflt - warm.ru_minflt, end.ru_maxrss / 1024, noise_ns());
    return 0;
}
