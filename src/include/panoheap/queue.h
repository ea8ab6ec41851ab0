/* A bounded queue of commands from one thread to another, such as logic to render.
 *
 * Commands have one size and are copied; for bulk data, send a pointer into a double_frame.h. A
 * full queue holds the producer back, so it cannot run ahead without limit. Exactly one thread
 * pushes and one pops. No call takes a lock unless the other side is asleep.
 *
 *     static char memory[4096];
 *     ph_queue queue;
 *     ph_queue_desc desc = {{memory, sizeof memory}, sizeof(int), 0};
 *     ph_queue_init(&queue, &desc);
 *     int command = 7;
 *     ph_queue_push(&queue, &command);                          // on the logic thread
 *     ph_queue_close(&queue);
 *     while (ph_queue_pop(&queue, &command))                    // on the render thread
 *         assert(command == 7);
 *     ph_queue_fini(&queue);
 */
#ifndef PANOHEAP_QUEUE_H
#define PANOHEAP_QUEUE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include <panoheap/region.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ph_queue_desc {
    ph_region region;     /* capacity * command_bytes */
    size_t command_bytes; /* required */
    size_t capacity;      /* default: as many as fit */
} ph_queue_desc;

/* Private: what one side writes, padded away from the other's. */
typedef struct ph_queue_side {
    char padding[PH_CACHE_LINE];
    uint64_t done;       /* atomic */
    uint64_t other_done; /* as last seen */
    size_t next;
} ph_queue_side;

typedef struct ph_queue {
    char *commands;
    size_t command_bytes, capacity;
    uint32_t sleepers; /* atomic */
    bool closed;       /* atomic */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    ph_queue_side producer, consumer;
} ph_queue;

/* Returns 0, -EINVAL for a bad descriptor, or -ENOMEM if the region is too small. */
int ph_queue_init(ph_queue *queue, const ph_queue_desc *desc);
void ph_queue_fini(ph_queue *queue);

/* Return false at once: a push if the queue is full or closed, a pop if it is empty.
 * Cost: O(command_bytes). */
bool ph_queue_try_push(ph_queue *queue, const void *command);
bool ph_queue_try_pop(ph_queue *queue, void *command);

/* Sleep until there is room, or a command. They return false once the queue is closed; a pop first
 * gives all that was pushed before. */
bool ph_queue_push(ph_queue *queue, const void *command);
bool ph_queue_pop(ph_queue *queue, void *command);

/* Refuses further pushes and wakes both sides. Threads: any. */
void ph_queue_close(ph_queue *queue);

#ifdef __cplusplus
}
#endif

#endif
