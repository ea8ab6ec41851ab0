/* A pool of objects of one size, behind handles that refuse stale use.
 *
 * Use it for things that come and go all the time and outlive a frame: bullets, voices, timers.
 * Items never move. If a loop visits all of them in every frame, columns.h is faster.
 *
 *     struct bullet { float x, y; };
 *     static char memory[1 << 16];
 *     ph_pool bullets;
 *     ph_pool_desc desc = PH_DEFAULTS;
 *     desc.name = "bullets";
 *     desc.region = ph_region_of(memory, sizeof memory);
 *     desc.item_bytes = sizeof(struct bullet);
 *     ph_pool_init(&bullets, &desc);
 *     ph_pool_handle handle;
 *     struct bullet *shot = (struct bullet *)ph_pool_alloc(&bullets, &handle);
 *     assert(shot->x == 0 && ph_pool_get(&bullets, handle) == shot);
 *     ph_pool_free(&bullets, handle);
 *     assert(ph_pool_get(&bullets, handle) == NULL);
 *     ph_pool_fini(&bullets);
 */
#ifndef PANOHEAP_POOL_H
#define PANOHEAP_POOL_H

#include <string.h>

#include <panoheap/allocator.h>

#ifdef __cplusplus
extern "C" {
#endif

/* All zeros is the null handle. A handle means something only to the pool that issued it. */
typedef struct ph_pool_handle {
    uint32_t index, generation;
} ph_pool_handle;

/* Either may be null. They may allocate and free other items of the pool. */
typedef struct ph_pool_hooks {
    void (*construct)(void *item, void *user); /* runs on the zeroed item */
    void (*destruct)(void *item, void *user);  /* runs once its handle is already stale */
    void *user;
} ph_pool_hooks;

typedef struct ph_pool_desc {
    const char *name;
    ph_region region;
    ph_context *context;
    bool debug;
    size_t item_bytes; /* required */
    size_t item_align;
    uint32_t capacity;   /* default: as many as fit */
    uint32_t high_water; /* warn once when this many are live; default: 90% of the capacity */
    bool skip_zeroing;   /* for callers that set every member themselves */
    ph_pool_hooks hooks;
} ph_pool_desc;

/* As `high_water`: never warn. */
#define PH_POOL_NO_WARNING UINT32_MAX

/* Private. Two unrelated arrays, interleaved. */
typedef struct ph_pool_slot {
    uint32_t generation; /* of this item: odd while it is live, so a zeroed handle never matches */
    uint32_t free_item;  /* from slot `live` to slot `usable`, a stack of the free items */
} ph_pool_slot;

typedef struct ph_pool {
    ph_allocator allocator;
    ph_pool_slot *slots;
    char *items;
    size_t stride, zeroed_bytes;
    size_t live;
    /* The inline paths serve counts and indexes below these. Both are 0 if the pool is watched or
     * has hooks. A new peak takes the slow path, which notes it. */
    size_t fast_live, fast_items;
    uint32_t touched; /* slots from here on have never been written, so init is O(1) */
    uint32_t usable;  /* those touched and not retired */
    uint32_t capacity, high_water;
    size_t item_bytes, item_align;
    ph_pool_hooks hooks;
    uint64_t bound_at; /* the context's count of reloads */
} ph_pool;

/* The size of a region that holds `desc->capacity` items; 0 if the descriptor is bad. */
size_t ph_pool_region_bytes(const ph_pool_desc *desc);

int ph_pool_init(ph_pool *pool, const ph_pool_desc *desc);

/* Destructs the items that are still live; `panoheap leaks` lists them. */
void ph_pool_fini(ph_pool *pool);

/* Private. */
void *ph_pool_alloc_slow(ph_pool *pool, ph_pool_handle *handle);
bool ph_pool_free_slow(ph_pool *pool, ph_pool_handle handle);

/* Private. For the usual sizes, two overlapping stores cost less than a call. */
static inline void ph_pool_zero(char *item, size_t bytes)
{
    if (bytes >= 32 && bytes <= 64) {
        memset(item, 0, 32);
        memset(item + bytes - 32, 0, 32);
    } else if (bytes >= 16 && bytes < 32) {
        memset(item, 0, 16);
        memset(item + bytes - 16, 0, 16);
    } else {
        memset(item, 0, bytes);
    }
}

/* Returns a zeroed and constructed item, and its handle unless `handle` is null. When the pool is
 * full it gives null and the null handle.
 * Cost: O(1), no system call.  Threads: one at a time. */
static inline void *ph_pool_alloc(ph_pool *pool, ph_pool_handle *handle)
{
    void *item;
    size_t live = pool->live;
    if (PH_RARELY(live >= pool->fast_live)) {
        item = ph_pool_alloc_slow(pool, handle);
        live = pool->live;
    } else {
        uint32_t index = pool->slots[live++].free_item,
                 generation = ++pool->slots[index].generation;
        item = pool->items + index * pool->stride;
        pool->allocator.stats.allocations++;
        if (handle) {
            handle->index = index;
            handle->generation = generation;
        }
        if (pool->zeroed_bytes)
            ph_pool_zero((char *)item, pool->zeroed_bytes);
    }
    pool->live = live; /* on both paths, which lets a loop keep it in a register */
    return item;
}

/* Destructs and frees an item. Returns false, and does nothing, for a stale or null handle.
 * Cost: O(1).  Threads: one at a time. */
static inline bool ph_pool_free(ph_pool *pool, ph_pool_handle handle)
{
    bool freed = true;
    size_t live = pool->live - 1;
    uint32_t next = handle.generation + 1;
    if (PH_RARELY(handle.index >= pool->fast_items || (next & 1) || !next ||
                  pool->slots[handle.index].generation != handle.generation)) {
        freed = ph_pool_free_slow(pool, handle);
        live = pool->live;
    } else {
        pool->slots[handle.index].generation = next;
        pool->slots[live].free_item = handle.index;
    }
    pool->live = live;
    return freed;
}

/* Returns the item, or null for a stale or null handle.
 * Cost: O(1).  Threads: any, while none allocates or frees. */
static inline void *ph_pool_get(const ph_pool *pool, ph_pool_handle handle)
{
    if (handle.index >= pool->touched || !(handle.generation & 1) ||
        pool->slots[handle.index].generation != handle.generation)
        return NULL;
    return pool->items + handle.index * pool->stride;
}

/* The handle of a live item; the null handle for any other pointer.
 * Cost: O(1).  Threads: as ph_pool_get. */
ph_pool_handle ph_pool_handle_of(const ph_pool *pool, const void *item);

/* Frees every item. All handles become stale.
 * Cost: O(the most that were ever live).  Threads: one at a time. */
void ph_pool_reset(ph_pool *pool);

/* Replaces the hooks. After ph_context_code_unloaded, using a pool that has hooks is a fault until
 * this is called; the old code is never entered.
 * Cost: O(1).  Threads: one at a time. */
void ph_pool_bind(ph_pool *pool, const ph_pool_hooks *hooks);

#ifdef __cplusplus
}
#endif

#endif
