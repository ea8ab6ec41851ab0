/* A general heap with bounded cost: two-level segregated fit. A freed block merges with its
 * neighbours at once, except for a few of each size up to 1 KiB, which are kept for the next
 * request.
 *
 * Use it where sizes and lifetimes follow no pattern: a system's own malloc, with its own limit.
 * bins.h is faster for small blocks, and reloc.h can undo fragmentation. ph_realloc resizes.
 *
 *     static char memory[1 << 20];
 *     ph_heap heap;
 *     ph_allocator_desc desc = {"ai", {memory, sizeof memory}, NULL, false};
 *     ph_heap_init(&heap, &desc);
 *     void *graph = ph_heap_alloc(&heap, 50000, 0);
 *     graph = ph_realloc(&heap.allocator, graph, 50000, 80000, 0);
 *     assert(graph);
 *     ph_heap_free(&heap, graph);
 *     ph_heap_fini(&heap);
 */
#ifndef PANOHEAP_HEAP_H
#define PANOHEAP_HEAP_H

#include <panoheap/allocator.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ph_heap {
    ph_allocator allocator;
    void *core; /* about 9 KiB, at the start of the region */
    char *blocks;
} ph_heap;

int ph_heap_init(ph_heap *heap, const ph_allocator_desc *desc);
void ph_heap_fini(ph_heap *heap);

/* Returns null and changes nothing if no free block is found; one that is 1/32 larger than the
 * request and its alignment always is.
 * Cost: O(1), no system call; before it gives up, it merges the kept blocks, of which there are at
 * most 952.  Threads: one at a time. */
void *ph_heap_alloc(ph_heap *heap, size_t size, size_t align);

/* Accepts null. Anything else that is not a live block is a fault. Outside debug mode, a pointer
 * into a block goes unnoticed if the bytes around it look like two block headers.
 * Cost: O(1).  Threads: one at a time. */
void ph_heap_free(ph_heap *heap, void *block);

/* The largest request that would now succeed. Fragmentation is 1 - this / the free bytes.
 * Cost: O(1), with merging the kept blocks.  Threads: one at a time. */
size_t ph_heap_largest_free(const ph_heap *heap);

#ifdef __cplusplus
}
#endif

#endif
