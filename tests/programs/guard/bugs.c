/* bugs SCENARIO [bug]: each scenario is correct, unless "bug" plants its fault. For each planted
 * fault it prints "KIND SIZE OFFSET". */
#define _GNU_SOURCE
#include "busy.h"
#include "first_glibc.h"

#include <panoheap/marks.h>

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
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
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { PAGE = 4096, WAYS = 9, INK = 0x41 };

static const size_t sizes[] = {1, 7, 8, 15, 16, 17, 24, 100, 511, 512, 1000, 4096, 70001, 3 << 20};
static int bug;
static char *volatile kept;

static void expect(const char *kind, size_t size, long offset)
{
    if (bug)
        dprintf(STDOUT_FILENO, "%s %zu %ld\n", kind, size, offset);
}

NOINLINE static char *make(size_t size) { return kept = malloc(size); }
NOINLINE static char *make_neighbour(size_t size) { return kept = malloc(size); }
NOINLINE static void drop(void *block) { free(block), kept = NULL; }
NOINLINE static void drop_again(void *block) { free(block), kept = NULL; }
NOINLINE static void poke(char *block, long offset) { block[offset] = INK; } /* the guilty write */
NOINLINE static char peek(const char *block, long offset) { return block[offset]; }

NOINLINE static char *make_by(int way, size_t size)
{
    static const size_t alignments[WAYS] = {16, 16, 16, 16, 16, 64, 256, 1 << 16, PAGE};
    void *block = way == 0   ? malloc(size)
                  : way == 1 ? calloc(size, 1)
                  : way == 2 ? realloc(malloc(3), size)
                  : way == 3 ? realloc(malloc(2 * size + 2000), size)
                  : way == 4 ? reallocarray(NULL, 1, size)
                  : way == 5 ? aligned_alloc(64, size)
                  : way == 6 ? memalign(256, size)
                  : way == 8 ? valloc(size)
                             : NULL;
    assert(way != 7 || posix_memalign(&block, 1 << 16, size) == 0);
    assert((uintptr_t)block % alignments[way] == 0 && malloc_usable_size(block) == size);
    return kept = block;
}

static void each_block(void (*use)(char *, size_t, int))
{
    for (int way = 0; way < WAYS; way++)
        for (size_t i = 0; i < COUNT(sizes); i++)
            use(make_by(way, sizes[i]), sizes[i], way);
}

static void write_past(char *block, size_t size, int way)
{
    poke(block, (long)size + (bug ? way : -1));
    expect("overrun", size, (long)size + way);
    drop(way % 2 ? realloc(block, size + 5) : block);
}

static void write_before(char *block, size_t size, int way)
{
    poke(block, bug ? -1 - way : 0);
    expect("underrun", size, -1 - way);
    drop(block);
}

static void write_late(char *block, size_t size, int way)
{
    long offset = (long)(size - 1) * way / (WAYS - 1);
    poke(block, offset);
    drop(block);
    if (bug)
        poke(block, offset);
    expect("write-after-free", size, offset);
}

static void free_twice(char *block, size_t size, int way)
{
    drop(block);
    drop_again(!bug ? NULL : way % 2 ? realloc(block, 10) : block);
    expect("double-free", size, 0);
}

static void free_inside(char *block, size_t size, int way)
{
    long offset = way % 2 ? (long)size / 2 + 1 : -8;
    drop_again(bug ? block + offset : NULL);
    expect("invalid-free", size, offset);
    drop(block);
}

static void overrun(void) { each_block(write_past); }
static void underrun(void) { each_block(write_before); }
static void write_after_free(void) { each_block(write_late); }
static void double_free(void) { each_block(free_twice); }
static void invalid_free(void) { each_block(free_inside); }

static void *free_no_heap(void *unused)
{
    static _Alignas(16) char global[64];
    _Alignas(16) char local[64];
    char *mapped = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *pointers[] = {global + 16, local + 16, mapped + 32, (void *)64, (void *)UINTPTR_MAX};
    for (size_t i = 0; i < COUNT(pointers); i++) {
        drop(bug ? pointers[i] : make(1));
        expect("invalid-free", 0, 0);
    }
    return unused;
}

static void in_threads(void *(*work)(void *), size_t count)
{
    pthread_t threads[8];
    for (size_t i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void no_heap(void)
{
    free_no_heap(NULL);
    in_threads(free_no_heap, 1);
}

/* Threads free and resize each other's blocks, while each also ends frames and so sweeps. */
static void *trade(void *number)
{
    static char *shared[512];
    unsigned seed = (unsigned)(uintptr_t)number;
    for (int i = 0; i < 30000; i++) {
        size_t size = 1 + (size_t)rand_r(&seed) % (i % 500 ? i % 16 ? 200 : 5000 : 400000);
        char **slot = &shared[(size_t)rand_r(&seed) % COUNT(shared)];
        char *block = realloc(__atomic_exchange_n(slot, NULL, __ATOMIC_ACQ_REL), size);
        block[0] = block[size - 1] = 1;
        if (i % 20000 == 777) {
            poke(block, (long)size - !bug);
            expect("overrun", size, (long)size);
        }
        free(__atomic_exchange_n(slot, i % 2 ? block : NULL, __ATOMIC_ACQ_REL));
        if (i % 2 == 0)
            free(block);
        if (i % 100 == 0)
            ph_mark_frame();
    }
    return NULL;
}

static void threads(void) { in_threads(trade, 4); }

/* A block that is never freed is damaged in frame 40, in a heap that takes several to sweep. */
static void dated(void)
{
    for (int i = 0; i < 20000; i++)
        make_neighbour(40);
    ph_mark_system_push("audio");
    char *block = make(40);
    ph_mark_system_pop();
    make_neighbour(40);
    for (int frame = 1; frame <= 80; frame++) {
        if (frame == 40)
            memcpy(block + (bug ? 40 : 0), "oops", 4);
        ph_mark_frame();
    }
    expect("overrun", 40, 40);
}

static void frameless(void)
{
    poke(make(40), 39 + bug);
    expect("overrun", 40, 40);
    for (int i = 0; i < 100; i++)
        drop(make_neighbour(8)), usleep(2000);
    kill(getpid(), SIGKILL);
}

/* It runs over live and freed blocks, and the allocator's words between them. */
static void long_overrun(void)
{
    char *blocks[400];
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = i == 300 ? make(200) : make_neighbour(200);
    drop(blocks[302]);
    blocks[302] = NULL;
    memset(blocks[300], INK, bug ? 1100 : 200);
    expect("overrun", 200, 200);
    memset(blocks[350] - (bug ? 28 : 0), INK, 28);
    expect("underrun", 200, -28);
    for (size_t i = COUNT(blocks); i--;)
        drop(blocks[i]);
    for (int i = 0; i < 100000; i++)
        drop(make(200));
}

static void crash(void)
{
    poke(make(33), 32 + bug);
    expect("overrun", 33, 33);
    poke(NULL, 8);
}

static void forked(void)
{
    char *block = make(50), *freed = make(60);
    drop(freed);
    if (fork() == 0) {
        poke(block, 49 + bug);
        drop(block);
        drop_again(bug ? freed : NULL);
        expect("overrun", 50, 50), expect("double-free", 60, 0);
        for (int i = 0; i < 100; i++)
            drop(make(1));
        _exit(0);
    }
    wait(NULL);
}

static void free_twice_late(void)
{
    char *block = make(100);
    drop(block);
    for (int i = 0; i < 200; i++)
        drop(make(300));
    drop_again(bug ? block : NULL);
    expect("double-free", 100, 0);
}

/* What a program may count on, with guards as without. */
static void contract(void)
{
    volatile size_t huge = SIZE_MAX - 8;
    unsigned char *block = (unsigned char *)make(5);
    assert(memcmp(block - 4, "\xcd\xcd\xcd\xcd", 4) == 0 &&
           memcmp(block + 5, "\xfe\xfe\xfe\xfe", 4) == 0);
    void *unset = NULL;
    assert(!malloc(huge) && errno == ENOMEM && !calloc(huge, 2) && !realloc(block, huge));
    assert(!memalign(64, huge) && !pvalloc(huge) && posix_memalign(&unset, 24, 8) == EINVAL);
    errno = EDOM;
    drop(block);
    assert(errno == EDOM && (unsigned char)peek((char *)block, 4) == 0xdd);

    char *grown = NULL;
    for (size_t size = 1; size < 3 << 20; size += 1 + size / 7) {
        grown = realloc(grown, size);
        assert(size == 1 || grown[0] == 7);
        grown[0] = grown[size - 1] = 7;
    }
    assert(!realloc(grown, 0));
    drop(memset(pvalloc(10), 1, PAGE));

    /* Whole pages are protected, with whatever lies in them. */
    char *small = valloc(100), *stack = valloc(16 * PAGE);
    assert(mprotect(stack, PAGE, PROT_NONE) == 0 && mprotect(small, 100, PROT_NONE) == 0);
    ph_mark_frame();
    assert(mprotect(small, 100, PROT_READ | PROT_WRITE) == 0);
    drop(stack);

    struct sigaction action;
    assert(sigaction(SIGSEGV, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
    assert(signal(SIGINT, SIG_IGN) != SIG_ERR && signal(SIGINT, SIG_DFL) == SIG_IGN);
    assert(signal(SIGINT, SIG_DFL) == SIG_DFL);
}

static void bypass(void)
{
    extern void __libc_free(void *);
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    void (*const frees[])(void *) = {__libc_free, dlsym(libc, "free"),
                                     dlvsym(libc, "free", FIRST_GLIBC)};
    for (size_t i = 0; i < COUNT(frees); i++) {
        char *block = make(10 + i);
        poke(block, 9 + (long)i + bug);
        expect("overrun", 10 + i, 10 + (long)i);
        frees[i](block);
    }
    void *(*real_malloc)(size_t) = dlvsym(libc, "malloc", FIRST_GLIBC);
    drop(real_malloc(10));
    drop(realloc(real_malloc(10), 5000));
}

static void write_over(void) { poke(make(48), 47 + bug), expect("overrun", 48, 48); }
static void write_odd(void) { poke(make(13), 12 + bug), expect("overrun", 13, 13); }
static void read_over(void)
{
    peek(make(PAGE * 5), PAGE * 5 - !bug), expect("overrun", PAGE * 5, PAGE * 5);
}
static void write_under(void) { poke(make(48), -bug), expect("underrun", 48, -1); }

static void come_and_go(void) { drop(make(77777)); }

static void write_freed(void) { write_late(make(72), 72, 4); }

static void *read_freed_blocked(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    char *block = make(72);
    drop(block);
    peek(bug ? block : make(72), 9);
    expect("read-after-free", 72, 9);
    return unused;
}

static void read_freed(void) { in_threads(read_freed_blocked, 1); }

static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)context;
    _exit(number == SIGSEGV && info->si_addr == (void *)8 ? 42 : 1);
}

static void own_handler(void)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, seen;
    assert(sigaction(SIGSEGV, &action, NULL) == 0 && sigaction(SIGSEGV, NULL, &seen) == 0);
    assert(seen.sa_sigaction == on_fault);
    write_over();
    poke(NULL, 8);
}

/* Prints how many mappings are in use, with more live blocks than could each have their own. */
static void many_blocks(void)
{
    for (int i = 0; i < 40000; i++)
        make(32);
    FILE *maps = fopen("/proc/self/maps", "r");
    size_t lines = 0;
    for (int letter; (letter = getc(maps)) != EOF;)
        lines += letter == '\n';
    printf("%zu\n", lines);
}

int main(int argc, char **argv)
{
    /* clang-format off */
#define ROW(name) {#name, name}
    static const struct { const char *name; void (*run)(void); } scenarios[] = {
        ROW(overrun), ROW(underrun), ROW(write_after_free), ROW(double_free), ROW(invalid_free),
        ROW(no_heap), ROW(threads), ROW(dated), ROW(frameless), ROW(long_overrun), ROW(crash),
        ROW(forked), ROW(free_twice_late), ROW(contract), ROW(bypass), ROW(write_over),
        ROW(write_odd), ROW(read_over), ROW(write_under), ROW(write_freed), ROW(read_freed),
        ROW(own_handler), ROW(many_blocks), ROW(come_and_go)};
    /* clang-format on */
    bug = argc > 2;
    for (size_t i = 0; argc > 1 && i < COUNT(scenarios); i++)
        if (strcmp(argv[1], scenarios[i].name) == 0)
            return scenarios[i].run(), 0;
    return 2;
}
