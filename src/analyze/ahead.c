#include "analyze/ahead.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 8, BATCH_BYTES = 256 << 10, STRIDE_MAX = sizeof(phi_event) + PHI_TEXT_MAX + 1 };

_Static_assert(STRIDE_MAX % _Alignof(phi_event) == 0, "events in a batch stay aligned");

typedef struct {
    _Alignas(phi_event) char bytes[BATCH_BYTES];
    size_t used;
    bool is_last;
} batch;

struct phi_ahead {
    phi_replay *replay;
    phi_ahead_stop *stops;
    void *context;
    pthread_t thread;
    sem_t filled, emptied;
    size_t taken;
    batch batches[BATCHES];
};

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

static void fill(const phi_ahead *ahead, batch *next)
{
    size_t used = 0;
    bool is_last = false;
    while (!is_last && used <= BATCH_BYTES - STRIDE_MAX) {
        const phi_event *event = phi_replay_next(ahead->replay);
        char *place = next->bytes + used;
        is_last = !event;
        if (is_last)
            break;
        if (PHI_LIKELY(event->kind <= PHI_EVENT_FREE)) {
            memcpy(place, event, offsetof(phi_event, as));
        } else {
            phi_event copy = *event;
            copy.text = place + sizeof copy;
            char *text = mempcpy(place, &copy, sizeof copy);
            *(char *)mempcpy(text, event->text, strnlen(event->text, PHI_TEXT_MAX)) = '\0';
            is_last = ahead->stops(ahead->context, event);
        }
        used += phi_ahead_stride(event);
    }
    next->used = used;
    next->is_last = is_last;
}

static void *decode(void *context)
{
    phi_ahead *ahead = context;
    bool is_last = false;
    for (size_t i = 0; !is_last; i++) {
        wait_for(&ahead->emptied);
        fill(ahead, &ahead->batches[i % BATCHES]);
        is_last = ahead->batches[i % BATCHES].is_last;
        sem_post(&ahead->filled);
    }
    return NULL;
}

phi_ahead *phi_ahead_open(phi_replay *replay, phi_ahead_stop *stops, void *context)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) < 2)
        return NULL;
    phi_ahead *ahead = phi_zalloc(1, sizeof *ahead);
    ahead->replay = replay;
    ahead->stops = stops;
    ahead->context = context;
    sem_init(&ahead->filled, 0, 0);
    sem_init(&ahead->emptied, 0, BATCHES);
    if (pthread_create(&ahead->thread, NULL, decode, ahead) == 0)
        return ahead;
    free(ahead);
    return NULL;
}

bool phi_ahead_next(phi_ahead *ahead, const char **start, const char **end)
{
    if (ahead->taken) {
        if (ahead->batches[(ahead->taken - 1) % BATCHES].is_last)
            return false;
        sem_post(&ahead->emptied);
    }
    wait_for(&ahead->filled);
    const batch *next = &ahead->batches[ahead->taken++ % BATCHES];
    *start = next->bytes;
    *end = next->bytes + next->used;
    return true;
}

void phi_ahead_close(phi_ahead *ahead)
{
    pthread_join(ahead->thread, NULL);
    sem_destroy(&ahead->filled);
    sem_destroy(&ahead->emptied);
    free(ahead);
}
