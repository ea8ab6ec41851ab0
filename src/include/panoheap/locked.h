/* Puts a mutex around any allocator, so that several threads can share it.
 *
 * Use it for a library that allocates from its own threads, such as SDL. A thread may wait here for
 * another, so for work inside the frame prefer frame_blocks.h or one allocator for each thread.
 * Every function of allocator.h is safe on `&locked.allocator` from any thread.
 *
 *     static char memory[1 << 16];
 *     ph_heap heap;
 *     ph_allocator_desc desc = {"io", {memory, sizeof memory}, NULL, false};
 *     ph_heap_init(&heap, &desc);
 *     ph_locked locked;
 *     ph_locked_init(&locked, &heap.allocator);
 *     ph_free(&locked.allocator, ph_alloc(&locked.allocator, 100, 0));
 *     ph_locked_fini(&locked);
 *     ph_heap_fini(&heap);
 */
#ifndef PANOHEAP_LOCKED_H
#define PANOHEAP_LOCKED_H

#include <pthread.h>

#include <panoheap/allocator.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ph_locked {
    ph_allocator allocator;
    ph_allocator *inner;
    pthread_mutex_t mutex;
} ph_locked;

/* Returns 0 or -errno. Until fini, use `inner` only through `locked`. */
int ph_locked_init(ph_locked *locked, ph_allocator *inner);
void ph_locked_fini(ph_locked *locked);

#ifdef __cplusplus
}
#endif

#endif
