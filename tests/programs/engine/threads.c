/* Works the threaded parts hard, for ThreadSanitizer. With "race", it leaves out one lock. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include <panoheap/engine.h>

enum { THREADS = 4, FRAMES = 10, BLOCKS = 300, COMMANDS = 20000 };

static ph_context context;
static ph_frame_blocks jobs;
static ph_flyweights store;
static ph_heap heap;
static ph_locked locked;
static ph_allocator *shared;
static ph_queue queue;
static pthread_barrier_t barrier;

static void use_lane(uint32_t index)
{
    unsigned char *blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = memset(ph_frame_lane_alloc(ph_frame_blocks_lane(&jobs, index), 1 + i, 0),
                           (int)index, 1 + i);
    for (size_t i = 0; i < BLOCKS; i++)
        assert(blocks[i][0] == index && blocks[i][i] == index);
}

static void use_store_and_heap(uint32_t index)
{
    for (int i = 0; i < BLOCKS; i++) {
        int value = i % 3;
        ph_flyweight_id id = ph_flyweights_intern(&store, &value, sizeof value);
        ph_flyweights_retain(&store, id);
        assert(ph_flyweights_intern(&store, &value, sizeof value) == id);
        for (int references = 3; references > 0; references--) {
            assert(*(const int *)ph_flyweights_get(&store, id) == value);
            ph_flyweights_release(&store, id);
        }
        unsigned char *block = memset(ph_sized_malloc(shared, 40), (int)index, 40);
        block = ph_sized_realloc(shared, block, 41 + (size_t)i);
        assert(block[39] == index);
        ph_sized_free(shared, block);
    }
}

static void *work(void *argument)
{
    uint32_t index = (uint32_t)(uintptr_t)argument;
    for (int frame = 0; frame < FRAMES; frame++) {
        use_lane(index);
        pthread_barrier_wait(&barrier);
        if (index == 0) {
            assert(ph_allocator_check(&jobs.allocator));
            ph_frame_blocks_reset(&jobs);
            ph_context_end_frame(&context);
        }
        use_store_and_heap(index);
        assert(ph_allocator_stats(shared).failures == 0);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

/* Each command points at data that only the queue makes visible. */
static void *consume(void *count)
{
    for (const int *command; ph_queue_pop(&queue, &command); ++*(int *)count)
        assert(*command == *(int *)count);
    return NULL;
}

static void pass_commands(size_t capacity)
{
    static const int *memory[16];
    static int data[COMMANDS];
    ph_queue_init(&queue, &(ph_queue_desc){{memory, sizeof memory}, sizeof *memory, capacity});
    pthread_t consumer;
    int count = 0;
    pthread_create(&consumer, NULL, consume, &count);
    for (int i = 0; i < COMMANDS / 16 * (int)capacity; i++) {
        const int *command = &data[i];
        data[i] = i;
        assert((i % 2 && ph_queue_try_push(&queue, &command)) || ph_queue_push(&queue, &command));
    }
    ph_queue_close(&queue);
    pthread_join(consumer, NULL);
    assert(count == COMMANDS / 16 * (int)capacity);
    ph_queue_fini(&queue);
}

int main(int argc, char **argv)
{
    static char memory[1 << 20];
    ph_region rest = {memory, sizeof memory};
    context.debug = argc > 1 && strcmp(argv[1], "debug") == 0;
    ph_heap_init(&heap,
                 &(ph_allocator_desc){"heap", ph_region_take(&rest, 1 << 16), &context, false});
    ph_flyweights_init(
        &store, &(ph_flyweights_desc){"store", ph_region_take(&rest, 1 << 16), &context, false, 3});
    ph_frame_blocks_init(&jobs,
                         &(ph_frame_blocks_desc){"jobs", rest, &context, false, THREADS, 1024});
    ph_locked_init(&locked, &heap.allocator);
    shared = argc > 1 && strcmp(argv[1], "race") == 0 ? &heap.allocator : &locked.allocator;

    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (uintptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pass_commands(1);
    pass_commands(16);

    printf("%llu blocks, %zu bytes left\n",
           (unsigned long long)ph_allocator_stats(&jobs.allocator).frees,
           ph_allocator_stats(shared).used_bytes +
               ph_allocator_stats(&store.locked.allocator).used_bytes);
    return 0;
}
