/* Cross-thread frees: one thread allocates and writes blocks, and another reads and frees them.
 * They travel in parcels, so that the queue costs little beside the allocator.
 * usage: cross [BLOCKS [MAX_BYTES]] */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

enum { PARCEL = 256, PARCELS = 16, MIN_BYTES = 16 };

static unsigned char *queue[PARCELS][PARCEL];
static _Alignas(64) atomic_long sent;
static _Alignas(64) atomic_long received;
static _Alignas(64) long total_parcels;

static void wait_for(const atomic_long *counter, long value)
{
    for (int spins = 0; *counter < value; spins++)
        if (spins > 1000)
            sched_yield();
}

static void *consume(void *unused)
{
    for (long parcel = 0; parcel < total_parcels; parcel++) {
        wait_for(&sent, parcel + 1);
        for (int i = 0; i < PARCEL; i++) {
            unsigned char *block = queue[parcel % PARCELS][i];
            if (*block != i)
                abort();
            free(block);
        }
        received = parcel + 1;
    }
    return unused;
}

int main(int argc, char **argv)
{
    total_parcels = (argc > 1 ? strtol(argv[1], NULL, 10) : 10000000) / PARCEL;
    long max_bytes = argc > 2 ? strtol(argv[2], NULL, 10) : 256;
    pthread_t consumer;
    if (max_bytes <= MIN_BYTES || pthread_create(&consumer, NULL, consume, NULL) != 0)
        return 2;
    uint64_t random = 1;
    for (long parcel = 0; parcel < total_parcels; parcel++) {
        wait_for(&received, parcel + 1 - PARCELS);
        for (int i = 0; i < PARCEL; i++) {
            random = random * 6364136223846793005u + 1442695040888963407u;
            unsigned char *block =
                malloc(MIN_BYTES + ((random >> 32) * (max_bytes - MIN_BYTES) >> 32));
            *block = (unsigned char)i;
            queue[parcel % PARCELS][i] = block;
        }
        sent = parcel + 1;
    }
    return pthread_join(consumer, NULL);
}
