/* What a busy game may expect of its small blocks under --guard. It fails by assertion. */
#include "busy.h"

#include <assert.h>
#include <malloc.h>
#include <panoheap/marks.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>

enum { BLOCKS = 200000, THREADS = 80, SHARED = 4096 };

static char *blocks[BLOCKS];

static void push_through_quarantine(void)
{
    for (int i = 0; i < 20000; i++) {
        void *volatile block = malloc(40);
        free(block);
    }
}

/* Blocks die in no order, and yet their successors lie together. */
static void stay_together(void)
{
    unsigned seed = 1, close = 0;
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = malloc(40);
    uintptr_t last = 0;
    for (int i = 0; i < BLOCKS; i++) {
        char **place = &blocks[rand_r(&seed) % BLOCKS];
        free(*place);
        *place = malloc(40);
        close += (uintptr_t)*place - last < 1024;
        last = (uintptr_t)*place;
    }
    assert(close > BLOCKS * 8 / 10);
    for (int i = 0; i < BLOCKS; i++)
        free(blocks[i]);
}

/* mallinfo2 is too new for some systems. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static void go_back_to_malloc(void)
{
    push_through_quarantine();
    int before = mallinfo().uordblks;
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = malloc(200);
    assert(mallinfo().uordblks - before > BLOCKS * 200);
    for (int i = 0; i < BLOCKS; i++)
        free(blocks[i]);
    push_through_quarantine();
    assert(mallinfo().uordblks - before < BLOCKS * 2);
}

/* A place that two blocks got at once would lose one's pattern. The frames make sweeps. */
static void *trade(void *number)
{
    static unsigned char *shared[SHARED];
    unsigned seed = (unsigned)(uintptr_t)number;
    for (int i = 0; i < 4000; i++) {
        size_t size = 1 + (size_t)rand_r(&seed) % 120;
        unsigned char *block = calloc(size, 1);
        assert(!block[0] && !memcmp(block, block + 1, size - 1));
        memset(block, (int)size, size);
        block = __atomic_exchange_n(&shared[rand_r(&seed) % SHARED], block, __ATOMIC_ACQ_REL);
        assert(!block ||
               (malloc_usable_size(block) == *block && !memcmp(block, block + 1, *block - 1u)));
        free(block);
        if (i % 1000 == 0)
            ph_mark_frame();
    }
    return NULL;
}

/* They take the room of slabs that are gone. A stale word on the stack may keep a few. */
static void lose_blocks(void)
{
    go_back_to_malloc();
    memset(blocks, 0, sizeof blocks);
    for (int i = 0; i < 200; i++)
        *(char *volatile *)blocks = calloc(65536, 1);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "lose") == 0)
        return lose_blocks(), 0;
    stay_together();
    go_back_to_malloc();
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        assert(pthread_create(&threads[i], NULL, trade, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
