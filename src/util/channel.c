#include "util/channel.h"

#include "arch/stream.h"
#include "util/memory.h"

#include <pthread.h>
#include <stdint.h>
#include <time.h>

/* Waking a thread costs as much as filling a buffer, so one that sleeps waits for half of them. */
enum { BUFFERS = 32, WAKE_AT = BUFFERS / 2 };

/* Taking a cache line back from the reader takes 3 ns if the two cores share a cache, and 10 to
 * 25 ns if they do not. Then it is much faster to fill a private buffer, and copy that to memory.
 * Threads move, and a virtual machine hides where they are, so the writer times a few lines now and
 * then. */
enum { PROBE_EVERY = 8, PROBE_LINES = 128, FAR_NS_A_LINE = 7 };

typedef struct {
    _Alignas(PHI_STREAM_ALIGN) char bytes[PHI_CHANNEL_BYTES];
} buffer;

struct phi_channel {
    buffer buffers[BUFFERS], draft;
    size_t used_bytes[BUFFERS];
    pthread_mutex_t lock;
    pthread_cond_t changed; /* only one side can be waiting */
    size_t sent, released;
    bool has_ended;
    bool is_far;     /* the writer's */
    size_t received; /* the reader's */
};

phi_channel *phi_channel_open(void)
{
    phi_channel *channel = phi_alloc_aligned(_Alignof(phi_channel), sizeof *channel);
    memset(channel->used_bytes, 0, sizeof *channel - offsetof(phi_channel, used_bytes));
    pthread_mutex_init(&channel->lock, NULL);
    pthread_cond_init(&channel->changed, NULL);
    return channel;
}

void phi_channel_close(phi_channel *channel)
{
    pthread_mutex_destroy(&channel->lock);
    pthread_cond_destroy(&channel->changed);
    free(channel);
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool is_slow_to_write(buffer *next)
{
    int64_t start_ns = now_ns();
    for (size_t i = 0; i < PROBE_LINES; i++)
        ((volatile char *)next->bytes)[i * PHI_STREAM_ALIGN] = 0;
    __sync_synchronize();
    return now_ns() - start_ns > (int64_t)PROBE_LINES * FAR_NS_A_LINE;
}

char *phi_channel_reserve(phi_channel *channel)
{
    pthread_mutex_lock(&channel->lock);
    while (channel->sent - channel->released == BUFFERS)
        pthread_cond_wait(&channel->changed, &channel->lock);
    pthread_mutex_unlock(&channel->lock);

    buffer *next = &channel->buffers[channel->sent % BUFFERS];
    if (channel->sent >= BUFFERS && channel->sent % PROBE_EVERY == 0)
        channel->is_far = is_slow_to_write(next);
    return channel->is_far ? channel->draft.bytes : next->bytes;
}

void phi_channel_send(phi_channel *channel, size_t bytes, bool is_last)
{
    size_t at = channel->sent % BUFFERS;
    if (channel->is_far)
        phi_copy_past_caches(channel->buffers[at].bytes, channel->draft.bytes,
                             (bytes + PHI_STREAM_ALIGN - 1) / PHI_STREAM_ALIGN * PHI_STREAM_ALIGN);
    pthread_mutex_lock(&channel->lock);
    channel->used_bytes[at] = bytes;
    channel->has_ended = is_last;
    bool wakes = ++channel->sent - channel->released == WAKE_AT || is_last;
    pthread_mutex_unlock(&channel->lock);
    if (wakes)
        pthread_cond_signal(&channel->changed);
}

char *phi_channel_receive(phi_channel *channel, size_t *bytes)
{
    pthread_mutex_lock(&channel->lock);
    channel->released = channel->received;
    if (channel->sent - channel->released == WAKE_AT)
        pthread_cond_signal(&channel->changed);
    while (channel->sent == channel->received && !channel->has_ended)
        pthread_cond_wait(&channel->changed, &channel->lock);
    bool has_more = channel->received < channel->sent;
    pthread_mutex_unlock(&channel->lock);
    if (!has_more)
        return NULL;
    size_t at = channel->received++ % BUFFERS;
    *bytes = channel->used_bytes[at];
    return channel->buffers[at].bytes;
}
