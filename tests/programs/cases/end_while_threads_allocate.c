// about: Exits while four threads allocate as fast as they can.
// exit: 3
// live: keep_from_worker 4 1600
// live: keep_last 1 999
#include "case.h"

KEEPER(keep_from_worker, 400)
KEEPER(keep_last, 999)

static pthread_barrier_t started;

static void *work(void *unused)
{
    keep_from_worker();
    pthread_barrier_wait(&started);
    for (;;) {
        void *volatile block = malloc(40);
        block = realloc(block, 4000);
        free(block);
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_barrier_init(&started, NULL, 5);
    for (int i = 0; i < 4; i++)
        pthread_create(&thread, NULL, work, NULL);
    pthread_barrier_wait(&started);
    usleep(10000);
    keep_last();
    exit(3);
}
