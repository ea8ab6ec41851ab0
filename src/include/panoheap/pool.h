/* A pool of objects of one size, behind handles that refuse stale use.
 *
 * Use it for things that come and go all the time and outlive a frame: bullets, voices, timers.
 * Items never move. If a loop visits all of them in every frame, columns.h is faster.
 *
 *     struct bullet { float x, y; };
 *     static char memory[1 << 16];
 *     ph_pool bullets;
 *     ph_pool_init(&bullets, &(ph_pool_desc){.name = "bullets", .region = {memory, sizeof memory},
 *                                            .item_bytes = sizeof(struct bullet)});
 *     ph_pool_handle handle;
 *     struct bullet *bullet = ph_pool_alloc(&bullets, &handle);
 *     assert(bullet->x == 0 && ph_pool_get(&bullets, handle) == bullet);
 *     ph_pool_free(&bullets, handle);
 *     assert(ph_pool_get(&bullets, handle) == NULL);
 *     ph_pool_fini(&bullets);
 */
#ifndef PANOHEAP_POOL_H
#define PANOHEAP_POOL_H

#include <string.h>

#include <panoheap/allocator.h>
#include <panoheap/slots.h>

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

typedef struct ph_pool {
    ph_allocator allocator;
    ph_slots slots;
    char *items;
    size_t stride, zeroed_bytes;
    uint32_t live;
    uint32_t fast_live; /* this many live items or more take the slow path, which notes peaks */
    bool plain;         /* neither watched nor hooked */
    uint32_t high_water;
    size_t item_bytes, item_align;
    ph_pool_hooks hooks;
    uint64_t bound_at; /* the context's count of reloads */
} ph_pool;

/* The size of a region that holds `desc->capacity` items; 0 if the descriptor is bad. */
size_t ph_pool_region_bytes(const ph_pool_desc *desc);

int ph_pool_init(ph_pool *pool, const ph_pool_desc *desc);

/* Destructs the items that are still live. */
void ph_pool_fini(ph_pool *pool);

/* Private. */
void *ph_pool_alloc_slow(ph_pool *pool, ph_pool_handle *handle);
bool ph_pool_free_slow(ph_pool *pool, ph_pool_handle handle);

/* Returns a zeroed and constructed item, and its handle unless `handle` is null. When the pool is
 * full it gives null and the null handle.
 * Cost: O(1), no system call.  Threads: one at a time. */
static inline void *ph_pool_alloc(ph_pool *pool, ph_pool_handle *handle)
{
    if (pool->live >= pool->fast_live || pool->slots.first_free == PH_NO_SLOT)
        return ph_pool_alloc_slow(pool, handle);
    uint32_t index = ph_slots_reuse(&pool->slots);
    char *item = pool->items + index * pool->stride;
    if (handle) {
        ph_pool_handle issued = {index, pool->slots.at[index].generation};
        *handle = issued;
    }
    pool->live++;
    pool->allocator.stats.allocations++;
    return pool->zeroed_bytes ? memset(item, 0, pool->zeroed_bytes) : item;
}

/* Destructs and frees an item. Returns false, and does nothing, for a stale or null handle.
 * Cost: O(1).  Threads: one at a time. */
static inline bool ph_pool_free(ph_pool *pool, ph_pool_handle handle)
{
    if (!pool->plain || !ph_slots_holds(&pool->slots, handle.index, handle.generation))
        return ph_pool_free_slow(pool, handle);
    ph_slots_release(&pool->slots, handle.index);
    pool->live--;
    return true;
}

/* Returns the item, or null for a stale or null handle.
 * Cost: O(1).  Threads: any, while none allocates or frees. */
static inline void *ph_pool_get(const ph_pool *pool, ph_pool_handle handle)
{
    if (!ph_slots_holds(&pool->slots, handle.index, handle.generation))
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
