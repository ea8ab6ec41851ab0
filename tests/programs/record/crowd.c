/* crowd trade THREADS ROUNDS: threads allocate, grow and free each other's blocks.
 * crowd brief THREADS: short threads, eight at a time. Prints the shared memory in use, in KiB. */
#include "cases/case.h"

#include <malloc.h>
#include <stdatomic.h>

enum { MAILBOXES = 8, BATCH = 8 };

static void *_Atomic mailboxes[MAILBOXES];
static long rounds;

KEEPER(keep_one, 24)

NOINLINE static void *make_message(size_t size)
{
    void *volatile block = malloc(size);
    return block;
}

NOINLINE static void *grow_message(void *message)
{
    void *volatile block = realloc(message, 3000);
    return block;
}

static void *trade(void *unused)
{
    for (long round = 0; round < rounds; round++) {
        void *message = make_message(round % 2 ? 1100 : 40);
        message = atomic_exchange(&mailboxes[round % MAILBOXES], message);
        free(round % 4 ? message : grow_message(message));
    }
    keep_one();
    return unused;
}

static void run_threads(long count)
{
    pthread_t threads[count];
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, trade, NULL) != 0)
            errx(1, "cannot start a thread");
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    mallopt(M_ARENA_MAX, 2);
    long threads = atol(argv[2]);
    rounds = argc > 3 ? atol(argv[3]) : 4;
    for (long done = 0; done<threads; done += argc> 3 ? threads : BATCH)
        run_threads(argc > 3 ? threads : BATCH);
    for (int i = 0; i < MAILBOXES; i++)
        free(mailboxes[i]);

    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "RssShmem:", 9))
            printf("%ld\n", atol(line + 9));
    return 0;
}
