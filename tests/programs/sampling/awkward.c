/* What sampling could get wrong in the recorder. The argument names the case. */
#define _GNU_SOURCE
#include <panoheap/marks.h>

#include <fenv.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline, noipa))

enum { BLOCKS = 20000, MANY_BLOCKS = 200000 };

static void *blocks[MANY_BLOCKS];
static void *volatile kept;
static volatile size_t too_much = SIZE_MAX / 2;

/* The sizes all differ, so two callers get the same estimate only from the same samples. */
NOINLINE static void *same_work(void *unused)
{
    for (size_t i = 0; i < 4000; i++)
        kept = malloc(i);
    return unused;
}

NOINLINE static void inherited(void)
{
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = malloc(200);
}

static void twins(void)
{
    inherited();
    for (int i = 0; i < 2; i++) {
        if (fork() == 0) {
            same_work(NULL);
            for (int j = 0; j < BLOCKS; j++)
                free(blocks[j]);
            _exit(0);
        }
        wait(NULL);
    }
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, same_work, NULL);
        pthread_join(thread, NULL);
    }
}

NOINLINE static void at_the_limit(void) { kept = malloc(16 << 10); }
NOINLINE static void by_calloc(void) { kept = calloc(10, 30); }
NOINLINE static void by_memalign(void) { kept = memalign(64, 300); }
NOINLINE static void by_posix_memalign(void) { (void)!posix_memalign(blocks, 64, 300); }
NOINLINE static void *before_resizing(void) { return kept = malloc(5000); }
NOINLINE static void by_realloc(void) { kept = realloc(before_resizing(), 300); }
NOINLINE static void by_reallocarray(void) { kept = reallocarray(NULL, 10, 30); }

/* The block must still be known afterwards, and then go. */
NOINLINE static void after_failure(void)
{
    void *block = malloc(8000), *none = realloc(block, too_much);
    kept = realloc(none ? none : block, 0);
}

static void calls(void)
{
    feclearexcept(FE_ALL_EXCEPT);
    for (int i = 0; i < BLOCKS; i++) {
        by_calloc();
        by_memalign();
        by_posix_memalign();
        by_realloc();
        by_reallocarray();
    }
    for (int i = 0; i < 100; i++) {
        at_the_limit();
        after_failure();
    }
    exit(fetestexcept(FE_ALL_EXCEPT) != 0);
}

static void *free_half(void *first)
{
    for (size_t i = (size_t)first; i < MANY_BLOCKS; i += 2)
        free(blocks[i]);
    return NULL;
}

NOINLINE static void crowd(void)
{
    for (int i = 0; i < MANY_BLOCKS; i++)
        blocks[i] = malloc(8);
    pthread_t thread;
    pthread_create(&thread, NULL, free_half, (void *)1);
    free_half(NULL);
    pthread_join(thread, NULL);
}

/* The blocks come from memory that malloc has already, and nothing more can be mapped. */
static void cramped(void)
{
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_MMAP_MAX, 0);
    free(kept = malloc(16 << 20));
    setrlimit(RLIMIT_AS, &(struct rlimit){1, 1});
    for (int i = 0; i < MANY_BLOCKS; i++)
        blocks[i] = malloc(8);
}

static void forbidden(void)
{
    ph_mark_no_alloc_begin("mixer");
    ph_mark_no_alloc_begin("voice");
    ph_mark_no_alloc_end();
    for (int i = 0; i < 3; i++)
        free(kept = malloc(1));
    ph_mark_no_alloc_end();
    free(kept = malloc(1));
}

static void aligned(void)
{
    for (int frame = 0; frame < 20; frame++) {
        for (int i = 0; i < 2000; i++)
            free(kept = aligned_alloc(256, 256));
        ph_mark_frame();
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"twins", twins},     {"calls", calls},         {"crowd", crowd},
                 {"cramped", cramped}, {"forbidden", forbidden}, {"aligned", aligned}};
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    return 0;
}
