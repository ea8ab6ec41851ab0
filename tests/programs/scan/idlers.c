/* Each thread loses a block of its own size, and goes straight on to wait in another way.
 * It also keeps one, which an optimised build has only in a register that the wait has saved. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { WAYS = 8 };

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, free_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t never;
static int ends[2];
static atomic_int started;

__attribute__((noipa)) static void lose(size_t size)
{
    static void *volatile passing[2 << WAYS];
    passing[size / 16] = calloc(1, size);
    passing[size / 16] = NULL;
}

static inline __attribute__((always_inline)) void *lose_and_wait(void *way)
{
    lose((size_t)16 << (long)way);
    started++;
    switch ((long)way) {
    case 0:
        return (void *)(long)pause();
    case 1:
        return (void *)(long)sleep(1000);
    case 2:
        return (void *)(long)sem_wait(&never);
    case 3:
        return (void *)(long)pthread_mutex_lock(&held);
    case 4:
        pthread_mutex_lock(&free_mutex);
        return (void *)(long)pthread_cond_wait(&condition, &free_mutex);
    case 5:
        return (void *)(long)pthread_barrier_wait(&barrier);
    case 6:
        return (void *)(long)poll(NULL, 0, -1);
    default:
        return (void *)read(ends[0], &ends[1], 1);
    }
}

static void *idle(void *way)
{
    void *kept = malloc(10000);
    void *result = lose_and_wait(way);
    __asm__ volatile("" : : "r"(kept) : "memory");
    free(kept);
    return result;
}

int main(void)
{
    pthread_mutex_lock(&held);
    pthread_barrier_init(&barrier, NULL, 2);
    sem_init(&never, 0, 0);
    if (pipe(ends) != 0)
        return 1;
    for (long way = 0; way < WAYS; way++)
        pthread_create(&(pthread_t){0}, NULL, idle, (void *)way);
    while (started < WAYS)
        usleep(1000);
    usleep(100000);
    return 0;
}
