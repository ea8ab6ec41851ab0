#include "query/prefetch.h"

#include "util/channel.h"
#include "util/thread.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* In a buffer, a header comes before each run of calls, and before each other event and its text.
 */
typedef struct {
    uint32_t count, bytes;
} header;

enum {
    SUM_BYTES = offsetof(phi_event, as.sum) + sizeof((phi_event *)NULL)->as.sum,
    HEAP_BYTES = offsetof(phi_event, as.heap) + sizeof((phi_event *)NULL)->as.heap,
    ENTRY_BYTES_MAX = sizeof(header) + sizeof(phi_event) + PHI_TEXT_MAX + 1
};

/* Single events are fetched this far ahead; consumers do that for runs. */
enum { AHEAD_BYTES = 1024, LINE_BYTES = 64 };

_Static_assert(sizeof(header) % _Alignof(phi_event) == 0, "events in a buffer stay aligned");

struct phi_prefetch {
    phi_replay *replay;
    phi_prefetch_stop *stops;
    void *context;
    pthread_t thread;
    phi_channel *channel;
    char *at, *end; /* what is left of the buffer that was received last */
};

/* Returns the bytes that it took. */
static size_t copy_event(char *place, const phi_event *event)
{
    if (event->kind >= PHI_EVENT_SUM) {
        memcpy(place, event, SUM_BYTES);
        return SUM_BYTES;
    }
    if (event->kind == PHI_EVENT_HEAP && !*event->text) {
        memcpy(place, event, HEAP_BYTES);
        ((phi_event *)place)->text = "";
        return HEAP_BYTES;
    }
    memcpy(place, event, sizeof *event);
    char *text = place + sizeof *event;
    size_t length = strnlen(event->text, PHI_TEXT_MAX);
    *(char *)mempcpy(text, event->text, length) = '\0';
    return sizeof *event + (length / _Alignof(phi_event) + 1) * _Alignof(phi_event);
}

/* Returns whether it is the last. */
static bool send_buffer(phi_prefetch from)
{
    char *bytes = phi_channel_reserve(from.channel);
    size_t used = 0;
    bool is_last = false;
    while (!is_last && used <= PHI_CHANNEL_BYTES - ENTRY_BYTES_MAX) {
        header *entry = (header *)(bytes + used);
        char *place = (char *)(entry + 1);
        size_t room = (PHI_CHANNEL_BYTES - used - sizeof *entry) / PHI_CALL_BYTES;
        room = PHI_MIN(room, PHI_RUN_CALLS);
        size_t count = phi_replay_next_calls(from.replay, place, room).count;
        const phi_event *event = count ? NULL : phi_replay_next(from.replay);
        if (event)
            *entry = (header){1, (uint32_t)copy_event(place, event)};
        else
            *entry = (header){(uint32_t)count, (uint32_t)count * PHI_CALL_BYTES};
        used += sizeof *entry + entry->bytes;
        is_last = event ? from.stops(from.context, event) : !count;
    }
    phi_channel_send(from.channel, used, is_last);
    return is_last;
}

static void *decode(void *context)
{
    /* A copy, since the other thread keeps writing to that cache line. */
    const phi_prefetch *shared = context;
    phi_prefetch own = {shared->replay, shared->stops, shared->context, .channel = shared->channel};
    while (!send_buffer(own))
        continue;
    return NULL;
}

phi_prefetch *phi_prefetch_open(phi_replay *replay, phi_prefetch_stop *stops, void *context)
{
    if (!phi_has_second_core())
        return NULL;
    phi_prefetch *prefetch = phi_zalloc(1, sizeof *prefetch);
    *prefetch = (phi_prefetch){replay, stops, context, .channel = phi_channel_open()};
    if (pthread_create(&prefetch->thread, NULL, decode, prefetch) == 0)
        return prefetch;
    phi_channel_close(prefetch->channel);
    free(prefetch);
    return NULL;
}

phi_calls phi_prefetch_next(phi_prefetch *prefetch)
{
    if (prefetch->at == prefetch->end) {
        size_t bytes;
        char *buffer = phi_channel_receive(prefetch->channel, &bytes);
        if (!buffer)
            return (phi_calls){0};
        prefetch->at = buffer;
        prefetch->end = buffer + bytes;
    }
    header *entry = (header *)prefetch->at;
    phi_event *event = (phi_event *)(entry + 1);
    prefetch->at += sizeof *entry + entry->bytes;
    for (size_t bytes = 0; entry->count == 1 && bytes < HEAP_BYTES; bytes += LINE_BYTES)
        __builtin_prefetch((const char *)((uintptr_t)entry + AHEAD_BYTES + bytes));
    if (entry->count == 1 && entry->bytes > sizeof *event)
        event->text = (const char *)(event + 1);
    return (phi_calls){event, entry->count};
}

void phi_prefetch_close(phi_prefetch *prefetch)
{
    pthread_join(prefetch->thread, NULL);
    phi_channel_close(prefetch->channel);
    free(prefetch);
}
