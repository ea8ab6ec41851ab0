/* cached [fresh|reused]: small calls that glibc's thread cache serves. Then one more call of the
 * same size, for a fresh or a reused block, runs into a page whose fault takes 20 ms to handle. */
#include "cases/case.h"

#include <malloc.h>
#include <stdbool.h>
#include <time.h>

enum { PAIRS = 100000, BYTES = 1000 };

static void *page;

static void stall(int number)
{
    (void)number;
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    mprotect(page, (size_t)getpagesize(), PROT_READ | PROT_WRITE);
}

NOINLINE static void reuse(void)
{
    for (int i = 0; i < PAIRS; i++) {
        void *volatile block = malloc(BYTES);
        free(block);
    }
}

/* The heap grows into the next page within a page's worth of blocks. */
NOINLINE static void *grow(bool is_slow)
{
    uintptr_t page_bytes = (uintptr_t)getpagesize();
    void *volatile block = malloc(BYTES);
    page = (void *)(((uintptr_t)block + 2 * page_bytes) & -page_bytes);
    if (is_slow)
        mprotect(page, page_bytes, PROT_NONE);
    while ((char *)block < (char *)page)
        block = malloc(BYTES);
    return block;
}

NOINLINE static void *reuse_protected(void *freed)
{
    page = (void *)((uintptr_t)freed & -(uintptr_t)getpagesize());
    free(freed);
    mprotect(page, (size_t)getpagesize(), PROT_NONE);
    void *volatile block = malloc(BYTES);
    return block;
}

int main(int argc, char **argv)
{
    signal(SIGSEGV, stall);
    mallopt(M_TOP_PAD, 1 << 20);
    reuse();
    void *last = grow(argc > 1 && strcmp(argv[1], "fresh") == 0);
    if (argc > 1 && strcmp(argv[1], "reused") == 0)
        reuse_protected(last);
    return 0;
}
