/* Allocation churn: THREADS threads each make PAIRS malloc/free pairs from
 * varied call paths about 20 frames deep, keeping 4096 blocks live.
 * usage: churn [PAIRS [THREADS]] */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#define KEEP __attribute__((noinline, noclone))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
enum { LIVE = 4096, TRUNK_DEPTH = 12, BRANCH_DEPTH = 4, BURST = 8, THREADS_MAX = 4096 };

struct state {
    uint64_t random;
    long pairs_left;
    void *live[LIVE];
};

static uint32_t next(struct state *s)
{
    s->random = s->random * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(s->random >> 33);
}

/* With -DPOOL, an allocator of the program's own, for hooking. */
#ifdef POOL
enum { SLOT_BYTES = 256 };
static __thread void *spare;

KEEP void *pool_alloc(size_t size)
{
    void **slot = spare;
    if (!slot)
        return (char *)malloc(SLOT_BYTES) + size / SLOT_BYTES;
    spare = *slot;
    return slot;
}

KEEP void pool_free(void *block)
{
    if (!block)
        return;
    *(void **)block = spare;
    spare = block;
}

#define malloc pool_alloc
#define free pool_free
#endif

KEEP static void replace_block(struct state *s)
{
    uint32_t r = next(s);
    void **slot = &s->live[r % LIVE];
    free(*slot);
    *slot = malloc(16 + (r >> 12) % 240);
    *(volatile char *)*slot = 1;
    s->pairs_left--;
}

static void left(struct state *s, int depth), right(struct state *s, int depth);

static inline __attribute__((always_inline)) void descend(struct state *s, int depth)
{
    if (depth == 0)
        for (int i = 0; i < BURST; i++)
            replace_block(s);
    else if (next(s) & 1)
        left(s, depth - 1);
    else
        right(s, depth - 1);
    NO_TAIL_CALL();
}

KEEP static void left(struct state *s, int depth) { descend(s, depth); }
KEEP static void right(struct state *s, int depth) { descend(s, depth); }

KEEP static void trunk(struct state *s, int depth)
{
    if (depth > 0)
        trunk(s, depth - 1);
    else
        while (s->pairs_left > 0)
            descend(s, BRANCH_DEPTH);
    NO_TAIL_CALL();
}

static void *worker(void *pairs)
{
    struct state s = {.random = 1, .pairs_left = *(long *)pairs};
    trunk(&s, TRUNK_DEPTH);
    for (int i = 0; i < LIVE; i++)
        free(s.live[i]);
    return NULL;
}

int main(int argc, char **argv)
{
    long pairs = argc > 1 ? strtol(argv[1], NULL, 10) : 4000000;
    long threads = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
    static pthread_t ids[THREADS_MAX];
    if (pairs < 1 || threads < 1 || threads > THREADS_MAX)
        return 2;
    for (int i = 0; i < threads; i++)
        pthread_create(&ids[i], NULL, worker, &pairs);
    for (int i = 0; i < threads; i++)
        pthread_join(ids[i], NULL);
    return 0;
}
