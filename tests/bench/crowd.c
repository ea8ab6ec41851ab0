/* crowd PAIRS THREADS: that many malloc/free pairs in all, shared among threads that are all alive
 * and busy at once. Prints the nanoseconds that they took, and the peak RSS in KiB. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LIVE = 64, STACK_BYTES = 256 << 10 };

static pthread_barrier_t barrier;
static long pairs_each;

static void *work(void *unused)
{
    void *volatile live[LIVE];
    for (size_t i = 0; i < LIVE; i++)
        live[i] = malloc(16);
    uint64_t random = 1;
    pthread_barrier_wait(&barrier);
    for (long i = 0; i < pairs_each; i++) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        free(live[i % LIVE]);
        live[i % LIVE] = malloc(16 + (random >> 57));
    }
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < LIVE; i++)
        free(live[i]);
    return unused;
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* getrusage would give that of the program before the exec, if it was higher. */
static long peak_rss_kib(void)
{
    long kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", 6) == 0)
            kib = strtol(line + 6, NULL, 10);
    fclose(status);
    return kib;
}

int main(int argc, char **argv)
{
    long threads = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (threads < 1)
        return 2;
    pairs_each = strtol(argv[1], NULL, 10) / threads;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    pthread_barrier_init(&barrier, NULL, (unsigned)threads + 1);
    int64_t start_ns = now_ns();
    for (long i = 0; i < threads; i++) {
        pthread_t thread;
        if (pthread_create(&thread, &small, work, NULL) != 0)
            return 1;
    }
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    long long took_ns = now_ns() - start_ns;
    printf("%lld %ld\n", took_ns, peak_rss_kib());
    return 0;
}
