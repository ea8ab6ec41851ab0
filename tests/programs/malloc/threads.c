/* Blocks that pass between threads, and threads that end, sleep or fork. */
#include "scenario.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>

static size_t *_Atomic shared[4096];
static atomic_bool stop;
static pthread_barrier_t barrier;

/* Puts a block that describes itself in a shared slot, and checks and frees the one from there. */
static void trade(uint64_t *seed)
{
    size_t size = sizeof(size_t) + mixed_size(seed);
    size_t *block = filled(size, (int)size);
    *block = size;
    block = atomic_exchange(&shared[next_random(seed) % COUNT(shared)], block);
    if (block && size % 4 == 0)
        block = realloc(block, *block + size);
    CHECK(!block || is_filled(block + 1, *block - sizeof *block, (unsigned char)*block));
    free(block);
}

static void *trade_a_while(void *argument)
{
    uint64_t seed = (uintptr_t)argument;
    for (uint32_t left = next_random(&seed) % 10000; left; left--)
        trade(&seed);
    if (seed % 4 == 0)
        ph_malloc_trim(4 * MIB);
    return NULL;
}

static void trading_threads_lose_nothing(void)
{
    pthread_t threads[6];
    for (size_t i = 0; i < 60 + COUNT(threads); i++) {
        if (i >= COUNT(threads))
            pthread_join(threads[i % COUNT(threads)], NULL);
        if (i < 60)
            threads[i % COUNT(threads)] = start_thread(trade_a_while, i);
    }
    for (size_t i = 0; i < COUNT(shared); i++)
        free(shared[i]);
    malloc_trim(0);
    CHECK(ph_malloc_stats().used_bytes < 4 * MIB);
}

/* Each level leaves survivors in the shared slots, which other threads free while their slabs are
 * dissolved. Now and then a large buffer grows. */
static void *play_levels(void *argument)
{
    uint64_t seed = (uintptr_t)argument;
    for (int level = 0; level < 6; level++) {
        size_t size = 32 + next_random(&seed) % 400, *list = NULL;
        for (size_t bytes = 0; bytes < 4 * MIB; bytes += size) {
            size_t *block = filled(size, (int)size);
            if (next_random(&seed) % 30) {
                *block = (uintptr_t)list;
                list = block;
                continue;
            }
            *block = size;
            block = atomic_exchange(&shared[next_random(&seed) % COUNT(shared)], block);
            CHECK(!block || is_filled(block + 1, *block - sizeof *block, (unsigned char)*block));
            free(block);
        }
        char *buffer = filled(MIB, level), *in_the_way = malloc(MIB);
        CHECK(is_filled(buffer = realloc(buffer, 3 * MIB), MIB, level));
        free(buffer);
        free(in_the_way);
        for (size_t *next; list; list = next) {
            next = (size_t *)*list;
            CHECK(is_filled(list + 1, size - sizeof *list, (unsigned char)size));
            free(list);
        }
    }
    return NULL;
}

static void traded_survivors_lose_nothing(void)
{
    pthread_t threads[] = {start_thread(play_levels, 1), start_thread(play_levels, 2),
                           start_thread(play_levels, 3)};
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < COUNT(shared); i++)
        free(shared[i]);
    malloc_trim(0);
    CHECK(ph_malloc_stats().used_bytes < 4 * MIB);
}

static void *trade_until_stopped(void *argument)
{
    for (uint64_t seed = (uintptr_t)argument; !stop;)
        trade(&seed);
    return NULL;
}

static void fork_with_threads(void)
{
    pthread_t threads[] = {start_thread(trade_until_stopped, 1),
                           start_thread(trade_until_stopped, 2)};
    for (uint64_t i = 0; i < 20; i++) {
        pid_t child = i % 2 ? fork() : _Fork();
        if (child == 0) {
            for (int n = 0; n < 3000; n++)
                trade(&i);
            _exit(!malloc(300 * MIB));
        }
        int status;
        CHECK(malloc(20 * MIB) && waitpid(child, &status, 0) == child && status == 0);
    }
    stop = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

static void *consume(void *count)
{
    for (size_t i = 0; i < (uintptr_t)count; i++) {
        size_t *block;
        while (!(block = atomic_exchange(&shared[i % COUNT(shared)], NULL)))
            sched_yield();
        CHECK(*block == i);
        free(block);
    }
    return NULL;
}

/* The size changes as it goes, so that what comes back is often not what is wanted. */
static void producer_and_consumer_stay_small(void)
{
    enum { BLOCKS = 1500000 };
    pthread_t consumer = start_thread(consume, BLOCKS);
    for (size_t i = 0; i < BLOCKS; i++) {
        size_t *block = malloc(8 + i / 10000 * 16);
        *block = i;
        while (shared[i % COUNT(shared)])
            sched_yield();
        shared[i % COUNT(shared)] = block;
    }
    pthread_join(consumer, NULL);
    CHECK(ph_malloc_stats().reach_bytes < 24 * MIB);
}

static void *level[200000];

static void *load_level(void *then_sleep)
{
    for (size_t i = 0; i < COUNT(level); i++)
        level[i] = level[i] ? level[i] : malloc(i % 50 ? 64 + i % 200 : 4000);
    if (then_sleep) {
        pthread_barrier_wait(&barrier);
        pause();
    }
    return NULL;
}

/* A tenth stays, so that no page falls empty and only taking its free blocks will do. */
static void reload_in_the_same_room(void)
{
    size_t once = ph_malloc_stats().reach_bytes;
    for (size_t i = 0; i < COUNT(level); i++) {
        if (i % 11) {
            free(level[i]);
            level[i] = NULL;
        }
    }
    load_level(NULL);
    CHECK(once > 40 * MIB && ph_malloc_stats().reach_bytes < once + 4 * MIB);
}

static void an_ended_threads_memory_is_reused(void)
{
    pthread_join(start_thread(load_level, false), NULL);
    reload_in_the_same_room();
}

static void a_sleeping_threads_memory_is_reused(void)
{
    pthread_barrier_init(&barrier, NULL, 2);
    start_thread(load_level, true);
    pthread_barrier_wait(&barrier);
    reload_in_the_same_room();
}

static void a_sleeping_threads_memory_serves_large_blocks(void)
{
    pthread_barrier_init(&barrier, NULL, 2);
    start_thread(load_level, true);
    pthread_barrier_wait(&barrier);
    size_t once = ph_malloc_stats().reach_bytes;
    for (size_t i = 0; i < COUNT(level); i++)
        free(level[i]);
    for (int i = 0; i < 32; i++)
        CHECK(malloc(MIB));
    CHECK(ph_malloc_stats().reach_bytes < once + 4 * MIB);
}

static pthread_key_t late_key;

static void allocate_in_every_round(void *block)
{
    free(block);
    for (int i = 0; i < 40; i++)
        free(malloc(500));
    static __thread int rounds;
    if (++rounds < 4)
        pthread_setspecific(late_key, malloc(500));
}

static void *live_briefly(void *unused)
{
    pthread_setspecific(late_key, malloc(500));
    for (int i = 0; i < 200; i++)
        free(malloc(i % 10 * 100));
    return unused;
}

static void short_threads_and_late_destructors_leave_nothing(void)
{
    free(malloc(1));
    pthread_key_create(&late_key, allocate_in_every_round);
    for (int i = 0; i < 1000; i++)
        pthread_join(start_thread(live_briefly, 0), NULL);
    CHECK(ph_malloc_stats().reach_bytes < MIB);
}

static void *trade_between_barriers(void *argument)
{
    uint64_t seed = (uintptr_t)argument;
    trade(&seed);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 30; i++)
        trade(&seed);
    return NULL;
}

static void more_threads_than_heaps(void)
{
    static pthread_t threads[1100];
    pthread_barrier_init(&barrier, NULL, COUNT(threads));
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(trade_between_barriers, i);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    static const scenario all[] = {
        SCENARIO(trading_threads_lose_nothing),
        SCENARIO(traded_survivors_lose_nothing),
        SCENARIO(fork_with_threads),
        SCENARIO(producer_and_consumer_stay_small),
        SCENARIO(an_ended_threads_memory_is_reused),
        SCENARIO(a_sleeping_threads_memory_is_reused),
        SCENARIO(a_sleeping_threads_memory_serves_large_blocks),
        SCENARIO(short_threads_and_late_destructors_leave_nothing),
        SCENARIO(more_threads_than_heaps),
    };
    return run_scenario(all, COUNT(all), argc > 1 ? argv[1] : NULL);
}
