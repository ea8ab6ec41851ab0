/* The patterns that make allocators grow in the field. Each plays a level, ends it, and then makes
 * no call for IDLE_MS. It prints its time, and how far RSS was above the start at the peak and at
 * the end. Run it under LD_PRELOAD. usage: field PATTERN [IDLE_MS [SECONDS]] */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { PAGE = 4096, LEVEL_BYTES = 128 << 20 };

static double seconds = 1;

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

static uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*seed >> 33);
}

/* Without stdio, which would allocate. */
static long status_kib(const char *key)
{
    char text[4096] = "";
    int fd = open("/proc/self/status", O_RDONLY);
    const char *line = read(fd, text, sizeof text - 1) > 0 ? strstr(text, key) : NULL;
    if (!line)
        err(1, "/proc/self/status");
    close(fd);
    return strtol(line + strlen(key), NULL, 10);
}

static void touch(volatile char *block, size_t from, size_t to)
{
    if (!block)
        errx(1, "out of memory");
    for (size_t at = from; at < to; at += PAGE)
        block[at] = 1;
    block[to - 1] = 1;
}

/* Blocks are kept in lists through their own first words, so that nothing else takes memory. */
typedef struct node {
    struct node *next;
} node;

static void push(node **list, node *block)
{
    block->next = *list;
    *list = block;
}

static void *make(size_t size)
{
    char *block = malloc(size);
    touch(block, 0, size);
    return block;
}

static void free_list(node *list)
{
    for (node *next; list; list = next) {
        next = list->next;
        free(list);
    }
}

enum { PARCELS = 64, PARCEL_BYTES = 512 << 10 };
static node *_Atomic parcels[PARCELS];
static node last_parcel;

static void *consume(void *unused)
{
    for (size_t i = 0;; i++) {
        node *parcel;
        while (!(parcel = parcels[i % PARCELS]))
            sched_yield();
        if (parcel == &last_parcel)
            return unused;
        /* It stays half the queue behind, so that as much is live on every allocator. */
        while (!parcels[(i + PARCELS / 2) % PARCELS])
            sched_yield();
        free_list(parcel);
        parcels[i % PARCELS] = NULL;
    }
}

static void send_parcel(size_t number, node *parcel)
{
    while (parcels[(number + PARCELS / 2 - 1) % PARCELS] || parcels[number % PARCELS])
        sched_yield();
    parcels[number % PARCELS] = parcel;
}

/* One thread allocates and another frees, while the sizes drift from 32 B to 128 KiB and again. */
static void pipeline(void)
{
    pthread_t consumer;
    pthread_create(&consumer, NULL, consume, NULL);
    uint64_t seed = 1;
    size_t sent = 0;
    for (double end = now() + seconds; now() < end; sent++) {
        node *parcel = NULL;
        size_t least = (size_t)32 << sent / 100 % 12;
        for (size_t bytes = 0, size; bytes < PARCEL_BYTES; bytes += size)
            push(&parcel, make(size = least + next_random(&seed) % least));
        send_parcel(sent, parcel);
    }
    for (int i = 0; i < PARCELS / 2; i++)
        send_parcel(sent++, &last_parcel);
    pthread_join(consumer, NULL);
    printf("parcels=%zu ", sent - PARCELS / 2);
}

static void *do_a_job(void *number)
{
    uint64_t seed = (uintptr_t)number;
    node *scratch = NULL, *results = NULL;
    for (int i = 0; i < 400; i++)
        push(i % 20 ? &scratch : &results,
             make(16 + next_random(&seed) % (next_random(&seed) % 8 ? 400 : 8000)));
    free_list(scratch);
    return results;
}

/* 4,000 threads, 16 at a time. Each leaves a twentieth of its blocks behind. */
static void threads(void)
{
    static void *results[4000];
    pthread_t running[16];
    for (size_t i = 0; i < COUNT(results) + COUNT(running); i++) {
        pthread_t *thread = &running[i % COUNT(running)];
        if (i >= COUNT(running))
            pthread_join(*thread, &results[i - COUNT(running)]);
        if (i < COUNT(results) && pthread_create(thread, NULL, do_a_job, (void *)i) != 0)
            errx(1, "cannot start a thread");
    }
    for (size_t i = 0; i < COUNT(results); i++)
        free_list(results[i]);
}

/* Loads blocks of `least` to `most` bytes, and frees all but one in every `stride` bytes. */
static void play_level(node **survivors, size_t least, size_t most, size_t stride)
{
    uint64_t seed = least;
    node *level = NULL;
    for (size_t bytes = 0, size; bytes < LEVEL_BYTES; bytes += size) {
        size = least + next_random(&seed) % (most - least + 1);
        push((bytes + size) / stride > bytes / stride ? survivors : &level, make(size));
    }
    free_list(level);
}

/* One block on each page outlives its level, and each level has another size. */
static void survivors(void)
{
    static const size_t sizes[] = {64, 160, 96, 1200};
    node *kept = NULL;
    for (size_t i = 0; i < COUNT(sizes); i++)
        play_level(&kept, sizes[i], sizes[i], sizes[i] < 1000 ? PAGE : LEVEL_BYTES);
    free_list(kept);
}

/* The sizes go up to megabytes and down again. A few blocks of each level stay to the very end. */
static void shifting(void)
{
    static const size_t sizes[] = {48, 700, 6000, 90000, 300000, 2 * MIB, 20000, 200};
    static node *kept;
    for (size_t i = 0; i < COUNT(sizes); i++)
        play_level(&kept, sizes[i], 2 * sizes[i], sizes[i] < 10000 ? MIB : 256 * sizes[i]);
}

static void grow_buffers(size_t count)
{
    enum { STEP = 64 << 10 };
    char *buffers[64] = {0};
    for (size_t size = STEP; size <= 256 * MIB / count; size += STEP)
        for (size_t i = 0; i < count; i++)
            touch(buffers[i] = realloc(buffers[i], size), size - STEP, size);
    for (size_t i = 0; i < count; i++)
        free(buffers[i]);
}

static void one_buffer(void) { grow_buffers(1); }
static void two_buffers(void) { grow_buffers(2); }
static void many_buffers(void) { grow_buffers(64); }

static void second_calloc(void)
{
    for (int i = 0; i < 2; i++) {
        char *table = calloc(800, MIB);
        touch(table, 0, 1);
        free(table);
    }
}

/* Takes 2,048 blocks and writes one byte of each. Between any two it takes a page of small ones. */
static void barely_use(size_t size, size_t offset)
{
    static char *blocks[2048];
    node *small = NULL;
    for (size_t i = 0; i < COUNT(blocks); i++) {
        for (int n = 0; n < PAGE / 256; n++)
            push(&small, make(256));
        touch(blocks[i] = malloc(size), offset, offset + 1);
    }
    for (size_t i = 0; i < COUNT(blocks); i++)
        free(blocks[i]);
    free_list(small);
}

static void fibers(void) { barely_use(320 << 10, (320 << 10) - 1); }
static void small_fibers(void) { barely_use(64 << 10, (64 << 10) - 1); }
static void packets(void) { barely_use(16000, 0); }

static void sparse_table(void)
{
    char *level = make(16 * MIB), *table = malloc(48 * MIB);
    for (size_t at = 0; at < 48 * MIB; at += MIB / 4)
        touch(table, at, at + 1);
    free(table);
    free(level);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } patterns[] = {
        {"pipeline", pipeline},     {"threads", threads},        {"survivors", survivors},
        {"shifting", shifting},     {"buffer", one_buffer},      {"buffers", two_buffers},
        {"calloc", second_calloc},  {"buffers64", many_buffers}, {"fibers", fibers},
        {"fibers64", small_fibers}, {"packets", packets},        {"table", sparse_table}};
    static char output[256];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    long idle_ms = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    seconds = argc > 3 ? strtod(argv[3], NULL) : seconds;
    for (size_t i = 0; argc > 1 && i < COUNT(patterns); i++) {
        if (strcmp(argv[1], patterns[i].name) != 0)
            continue;
        long before = status_kib("VmRSS:");
        double began = now();
        patterns[i].play();
        double ns = (now() - began) * 1e9;
        nanosleep(&(struct timespec){idle_ms / 1000, idle_ms % 1000 * 1000000}, NULL);
        long after = status_kib("VmRSS:") - before;
        printf("ns=%.0f peak_kib=%ld after_kib=%ld\n", ns, status_kib("VmHWM:") - before,
               after > 0 ? after : 0);
        return 0;
    }
    errx(2, "usage: field PATTERN [IDLE_MS [SECONDS]]");
}
