/* A flyweight store: equal definitions are kept once, behind a small id.
 *
 * Use it when many objects carry the same constant data: unit types, materials, particle looks.
 * Definitions are compared byte for byte, so zero a struct's padding. They cannot be changed.
 *
 *     struct look { float colour[4], size; };
 *     static char memory[1 << 16];
 *     ph_flyweights looks;
 *     ph_flyweights_desc desc = PH_DEFAULTS;
 *     desc.name = "looks";
 *     desc.region = ph_region_of(memory, sizeof memory);
 *     desc.capacity = 100;
 *     ph_flyweights_init(&looks, &desc);
 *     struct look spark = {{1, 0.5f, 0, 1}, 2};
 *     ph_flyweight_id id = ph_flyweights_intern(&looks, &spark, sizeof spark);
 *     assert(ph_flyweights_intern(&looks, &spark, sizeof spark) == id);
 *     assert(((const struct look *)ph_flyweights_get(&looks, id))->size == 2);
 *     ph_flyweights_fini(&looks);
 */
#ifndef PANOHEAP_FLYWEIGHT_H
#define PANOHEAP_FLYWEIGHT_H

#include <panoheap/heap.h>
#include <panoheap/locked.h>

#ifdef __cplusplus
extern "C" {
#endif

/* From 1 to the capacity, so it fits in 8 or 16 bits where that does; 0 is null. An id is used
 * again after its last release. */
typedef uint32_t ph_flyweight_id;

typedef struct ph_flyweights_desc {
    const char *name;
    ph_region region;
    ph_context *context;
    bool debug;
    uint32_t capacity; /* distinct definitions; required. Each takes about 40 bytes and its data */
} ph_flyweights_desc;

typedef struct ph_flyweight_entry {
    const void *definition;
    size_t bytes;
    uint64_t references; /* atomic */
    uint32_t next;       /* in its bucket, or among the free */
    uint32_t bucket;
} ph_flyweight_entry;

typedef struct ph_flyweights {
    ph_locked locked; /* public: &locked.allocator gives stats, check, walk and budgets */
    ph_heap heap;
    ph_flyweight_entry *entries;
    uint32_t *buckets;
    uint32_t capacity, first_free;
} ph_flyweights;

/* Cost: O(capacity). */
int ph_flyweights_init(ph_flyweights *store, const ph_flyweights_desc *desc);
void ph_flyweights_fini(ph_flyweights *store);

/* Returns the id of these bytes, copying them if they are new, and takes a reference. Returns 0 and
 * changes nothing if the store is full.
 * Cost: O(bytes), under a mutex.  Threads: any. */
ph_flyweight_id ph_flyweights_intern(ph_flyweights *store, const void *definition, size_t bytes);

/* Take one more reference, and give one back. An id that holds nothing is a fault; 0 is ignored.
 * Cost: one atomic operation; the last release takes the mutex.  Threads: any. */
void ph_flyweights_retain(ph_flyweights *store, ph_flyweight_id id);
void ph_flyweights_release(ph_flyweights *store, ph_flyweight_id id);

/* The definition, aligned to PH_DEFAULT_ALIGN; null if the id holds nothing.
 * Cost: O(1), no lock.  Threads: any that holds a reference. */
static inline const void *ph_flyweights_get(const ph_flyweights *store, ph_flyweight_id id)
{
    return id <= store->capacity ? store->entries[id].definition : NULL;
}

/* The definition's size; 0 if the id holds nothing. Cost and threads: as ph_flyweights_get. */
static inline size_t ph_flyweights_bytes(const ph_flyweights *store, ph_flyweight_id id)
{
    return id <= store->capacity ? store->entries[id].bytes : 0;
}

#ifdef __cplusplus
}
#endif

#endif
