/* A ring with a count for each side. A side that wants to sleep raises `sleepers` and looks again;
 * a side that has advanced its count reads `sleepers`. All four are sequentially consistent, so one
 * of the two always sees the other. */
#include <errno.h>
#include <string.h>

#include <panoheap/queue.h>

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)

int ph_queue_init(ph_queue *queue, const ph_queue_desc *desc)
{
    *queue = (ph_queue){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (!desc->region.base || !desc->command_bytes)
        return -EINVAL;
    size_t room = desc->region.bytes / desc->command_bytes;
    if (!room || desc->capacity > room)
        return -ENOMEM;
    queue->commands = desc->region.base;
    queue->command_bytes = desc->command_bytes;
    queue->capacity = desc->capacity ? desc->capacity : room;
    return 0;
}

void ph_queue_fini(ph_queue *queue)
{
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->mutex);
}

static void wake(ph_queue *queue)
{
    /* A sleeper holds the mutex from its last look until it waits. */
    pthread_mutex_lock(&queue->mutex);
    pthread_mutex_unlock(&queue->mutex);
    pthread_cond_broadcast(&queue->changed);
}

static void advance(ph_queue *queue, ph_queue_side *side)
{
    side->next = side->next + 1 == queue->capacity ? 0 : side->next + 1;
    __atomic_store_n(&side->done, side->done + 1, __ATOMIC_SEQ_CST);
    if (LOAD(queue->sleepers))
        wake(queue);
}

/* These two read the other side's cache line only when their last look is used up. */
static bool has_room(ph_queue *queue)
{
    ph_queue_side *side = &queue->producer;
    if (side->done - side->other_done == queue->capacity)
        side->other_done = LOAD(queue->consumer.done);
    return side->done - side->other_done < queue->capacity;
}

static bool has_command(ph_queue *queue)
{
    ph_queue_side *side = &queue->consumer;
    if (side->done == side->other_done)
        side->other_done = LOAD(queue->producer.done);
    return side->done != side->other_done;
}

bool ph_queue_try_push(ph_queue *queue, const void *command)
{
    if (LOAD(queue->closed) || !has_room(queue))
        return false;
    memcpy(queue->commands + queue->producer.next * queue->command_bytes, command,
           queue->command_bytes);
    advance(queue, &queue->producer);
    return true;
}

bool ph_queue_try_pop(ph_queue *queue, void *command)
{
    if (!has_command(queue))
        return false;
    memcpy(command, queue->commands + queue->consumer.next * queue->command_bytes,
           queue->command_bytes);
    advance(queue, &queue->consumer);
    return true;
}

static void sleep_until(ph_queue *queue, bool (*ready)(ph_queue *))
{
    if (ready(queue))
        return;
    pthread_mutex_lock(&queue->mutex);
    __atomic_add_fetch(&queue->sleepers, 1, __ATOMIC_SEQ_CST);
    while (!LOAD(queue->closed) && !ready(queue))
        pthread_cond_wait(&queue->changed, &queue->mutex);
    __atomic_sub_fetch(&queue->sleepers, 1, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&queue->mutex);
}

bool ph_queue_push(ph_queue *queue, const void *command)
{
    sleep_until(queue, has_room);
    return ph_queue_try_push(queue, command);
}

bool ph_queue_pop(ph_queue *queue, void *command)
{
    sleep_until(queue, has_command);
    return ph_queue_try_pop(queue, command);
}

void ph_queue_close(ph_queue *queue)
{
    __atomic_store_n(&queue->closed, true, __ATOMIC_SEQ_CST);
    wake(queue);
}
