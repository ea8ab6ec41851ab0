/* parts CASE: a program whose resident memory is known by construction. Sizes are in MiB. */
#define _GNU_SOURCE
#include <panoheap/marks.h>

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define NAMED __attribute__((noipa))

enum { PAGE = 4096, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS, RW = PROT_READ | PROT_WRITE };

static char static_table[40 * MIB];
static pthread_barrier_t ready;

NAMED static void *touch(void *start, size_t bytes) { return memset(start, 1, bytes); }

NAMED static void *look_at(void *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += PAGE)
        (void)((volatile char *)start)[at];
    return start;
}

NAMED static void *load_texture(size_t bytes) { return touch(malloc(bytes), bytes); }

/* Reading maps the zero page, which is not resident. */
NAMED static void reserve_for_later(void) { look_at(malloc(64 * MIB), 16 * MIB); }

/* Pages that were given back still belong to their mapping when they are used again. */
NAMED static void map_script_heap(void)
{
    char *start = touch(mmap(NULL, 48 * MIB, RW, ANONYMOUS, -1, 0), 20 * MIB);
    madvise(start + 8 * MIB, 16 * MIB, MADV_DONTNEED);
    touch(start, 20 * MIB);
    __asm__ volatile("");
}

NAMED static void commit_in_reservation(void)
{
    char *start = mmap(NULL, (size_t)1 << 40, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0);
    mprotect(start + ((size_t)1 << 39), 6 * MIB, RW);
    touch(start + ((size_t)1 << 39), 6 * MIB);
    __asm__ volatile("");
}

/* Leaves 4 in blocks, and 12 free between them. */
NAMED static void *fragment(void *unused)
{
    enum { COUNT = 8192 };
    static void *blocks[COUNT];
    for (int i = 0; i < COUNT; i++)
        blocks[i] = load_texture(i % 2 ? 1024 : 3072);
    for (int i = 0; i < COUNT; i += 2)
        free(blocks[i]);
    return unused;
}

static void *recurse_deeply(void *unused)
{
    char frames[10 * MIB];
    prctl(PR_SET_NAME, "pathfinder");
    touch(frames, sizeof frames);
    pthread_barrier_wait(&ready);
    pause();
    return unused;
}

static void start_thread(void *(*run)(void *), int joins)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 16 * MIB);
    pthread_create(&thread, &attributes, run, NULL);
    if (joins)
        pthread_join(thread, NULL);
}

static void map_files(void)
{
    int pack = open("assets.pak", O_RDWR | O_CREAT | O_TRUNC, 0600);
    for (int i = 0; i < 14; i++)
        if (write(pack, static_table, MIB) != (ssize_t)MIB)
            exit(1);
    look_at(mmap(NULL, 14 * MIB, PROT_READ, MAP_PRIVATE, pack, 0), 14 * MIB);
    int buffer = memfd_create("swapchain", 0);
    if (ftruncate(buffer, 16 * MIB) != 0)
        exit(1);
    touch(mmap(NULL, 16 * MIB, RW, MAP_SHARED, buffer, 0), 9 * MIB);
}

static void print_rss(void)
{
    char line[256];
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, "Rss:", 4) == 0)
            printf("%ld\n", 1024 * strtol(line + 4, NULL, 10));
    fflush(stdout);
}

static void play(int frames)
{
    for (int i = 0; i < frames; i++) {
        usleep(10000);
        ph_mark_frame();
    }
}

/* The gaps keep Linux from merging it with an allocator's memory. */
static void map_unseen(void)
{
    long start = syscall(SYS_mmap, NULL, 12 * MIB, (long)PROT_NONE, (long)ANONYMOUS, -1L, 0L);
    syscall(SYS_mprotect, start + 2 * MIB, 8 * MIB, (long)RW);
    touch((char *)start + 2 * MIB, 7 * MIB);
}

static void build_all(void)
{
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* a huge page would bring in more than is touched */
    touch(static_table, 12 * MIB);
    load_texture(32 * MIB);
    map_unseen();
    reserve_for_later();
    map_script_heap();
    commit_in_reservation();
    map_files();
    fragment(NULL);
    start_thread(fragment, 1);
    pthread_barrier_init(&ready, NULL, 2);
    start_thread(recurse_deeply, 0);
    pthread_barrier_wait(&ready);
}

/* With `frames` of 0, the level is gone right after its mark. */
static void load_levels(int frames)
{
    for (size_t level = 1; level <= 3; level++) {
        void *texture = load_texture(level == 2 ? 90 * MIB : 40 * MIB);
        ph_mark_point("loaded");
        play(frames);
        free(texture);
        play(3);
    }
}

/* A peak and a mark while our parent, the collector, is stopped. */
static void load_unwatched(void)
{
    free(load_texture(1)); /* the first call waits for the collector */
    play(3);
    kill(getppid(), SIGSTOP);
    usleep(50000);
    void *texture = load_texture(90 * MIB);
    ph_mark_point("loaded");
    free(texture);
    kill(getppid(), SIGCONT);
    play(3);
}

/* The last block keeps malloc from giving the others back. */
static void unload(void)
{
    static void *blocks[1024];
    for (int i = 0; i < 1024; i++)
        blocks[i] = load_texture(32 << 10);
    ph_mark_point("loaded");
    for (int i = 0; i < 1023; i++)
        free(blocks[i]);
    touch(static_table, MIB / 2);
}

static void *outlive_main(void *unused)
{
    play(3);
    load_texture(40 * MIB);
    exit(unused != NULL);
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    if (strcmp(name, "levels") == 0) {
        load_levels(atoi(argv[2]));
    } else if (strcmp(name, "unwatched") == 0) {
        load_unwatched();
    } else if (strcmp(name, "unload") == 0) {
        unload();
    } else if (strcmp(name, "closed") == 0) {
        load_texture(40 * MIB);
        prctl(PR_SET_DUMPABLE, 0);
        load_texture(40 * MIB);
        play(10);
    } else if (strcmp(name, "killed") == 0) {
        load_texture(40 * MIB);
        play(50);
        raise(SIGTERM);
    } else if (strcmp(name, "headless") == 0) {
        start_thread(outlive_main, 0);
        pthread_exit(NULL);
    } else if (strcmp(name, "huge") == 0) {
        char *block = aligned_alloc(2 * MIB, 64 * MIB);
        madvise(block, 64 * MIB, MADV_HUGEPAGE);
        for (size_t at = 0; at < 32 * MIB; at += 2 * MIB)
            touch(block + at, 1);
        print_rss();
    } else {
        build_all();
        if (strcmp(name, "fork") == 0 && fork() != 0)
            return wait(NULL) < 0;
        free(load_texture(1));
        print_rss();
    }
    return 0;
}
