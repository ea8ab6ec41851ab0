/* One interface over every allocator, and the rules that they all follow.
 *
 * Each allocator begins with a member named `allocator`; pass its address to the functions below.
 * Use them for code that should not care which allocator it has. In a hot loop, call the
 * allocator's own functions, several of which are inline.
 *
 * - `align` is any power of two, or 0 for PH_DEFAULT_ALIGN. A size of 0 counts as 1.
 * - Running out returns null and changes nothing but the count of failures. No size overflows.
 * - An init function returns 0, -EINVAL for a bad descriptor, or -ENOMEM if the region is too
 *   small. In a descriptor, zero means the default.
 * - Misuse and corruption go to the context's handler, which aborts by default.
 * - An allocator must not be copied or moved between init and fini. Its members are private.
 * - Debug mode puts guard words around each block (48 bytes and padding), fills released memory
 *   with 0xDD, and informs ASan and Valgrind. The costs stated here are for normal mode.
 *
 *     static char memory[1 << 16];
 *     ph_heap heap;
 *     ph_allocator_desc desc = {"ui", {memory, sizeof memory}, NULL, false};
 *     ph_heap_init(&heap, &desc);
 *     ph_allocator *any = &heap.allocator;
 *     void *block = ph_alloc(any, 100, 0);
 *     assert(ph_allocator_stats(any).used_bytes >= 100 && ph_allocator_check(any));
 *     ph_free(any, block);
 *     ph_heap_fini(&heap);
 */
#ifndef PANOHEAP_ALLOCATOR_H
#define PANOHEAP_ALLOCATOR_H

#include <panoheap/context.h>
#include <panoheap/region.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The alignment of max_align_t. */
#define PH_DEFAULT_ALIGN 16

/* What released memory holds in debug mode. */
#define PH_RELEASED_BYTE 0xDD

/* Private. */
#ifdef __GNUC__
#define PH_RARELY(condition) __builtin_expect(!!(condition), 0)
#else
#define PH_RARELY(condition) (condition)
#endif

/* Every descriptor begins with these four members. */
typedef struct ph_allocator_desc {
    const char *name; /* as panoheap and fault reports show it */
    ph_region region;
    ph_context *context; /* may be null */
    bool debug;
} ph_allocator_desc;

/* Bytes are those taken from the region, so they include padding and block headers. */
typedef struct ph_stats {
    size_t capacity_bytes;
    size_t used_bytes;
    size_t peak_bytes;
    uint64_t peak_frame; /* the first frame that reached the peak; 0 if unknown */
    uint64_t allocations;
    uint64_t frees; /* a rewind or a reset counts each block that it releases */
    uint64_t failures;
} ph_stats;

typedef struct ph_allocator {
    ph_stats stats;
    size_t recent_peak_bytes;    /* since budgets were last checked */
    uint64_t allocations_judged; /* the count at that check */
    uint64_t own_frame;          /* for frame allocators without a context */
    uint32_t kind; /* a number, since a table of functions would not survive a reload */
    bool debug;
    bool watched;                     /* debug or recorded: inline paths are closed */
    bool is_trying;                   /* no room for the running request is no failure */
    const struct ph_allocator *arena; /* under which the recorder and Valgrind know its blocks */
    ph_context *context;
    ph_region region;
    char name[PH_NAME_BYTES];
} ph_allocator;

typedef void ph_visitor(void *block, size_t bytes, void *user);

/* Cost and threads: as the allocator's own function. */
void *ph_alloc(ph_allocator *allocator, size_t size, size_t align);

/* Accepts null. Stack and frame allocators ignore it, and release the block with its neighbours.
 * Cost and threads: as the allocator's own function. */
void ph_free(ph_allocator *allocator, void *block);

/* Resizes a block, in place where it can; a null `block` is allocated. If it cannot grow, it
 * returns null and the block stays as it was. Shrinking never fails. A block that is not live,
 * or is smaller than both sizes, is a fault and gives null.
 * Cost: an allocation, a copy and a free at most.  Threads: as the allocator. */
void *ph_realloc(ph_allocator *allocator, void *block, size_t old_size, size_t new_size,
                 size_t align);

/* Cost: O(1); O(lanes) for frame blocks.  Threads: while nobody allocates from it. */
ph_stats ph_allocator_stats(const ph_allocator *allocator);

/* Verifies the bookkeeping and, in debug mode, every guard word. On damage it calls the handler
 * and returns false.
 * Cost: O(blocks).  Threads: while nobody allocates from it. */
bool ph_allocator_check(ph_allocator *allocator);

/* Visits each live block, in no stated order, with at least its requested size. Outside debug
 * mode stack and frame allocators keep no record of blocks, and give each used span as one.
 * `visit` must not allocate or free here.
 * Cost: O(blocks).  Threads: while nobody allocates from it. */
void ph_allocator_walk(ph_allocator *allocator, ph_visitor *visit, void *user);

#ifdef __cplusplus
}
#endif

#endif
