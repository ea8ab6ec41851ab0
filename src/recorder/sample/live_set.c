/* A key has one bucket in each level, and goes into the first that has room. Buckets are always
 * read whole, so a removal leaves no mark, and nothing ever moves. */
#include "recorder/sample/live_set.h"

#include "recorder/transport/image.h"

#include <sys/mman.h>

enum { BUCKET_KEYS = 8, FIRST_LEVEL_BITS = 9, LEVEL_STEP_BITS = 2, LEVELS = 12 };

typedef struct {
    alignas(64) _Atomic uintptr_t keys[BUCKET_KEYS];
} bucket;

_Atomic uint8_t phi_live_filter[PHI_LIVE_FILTER_SLOTS];

static bucket first_level[1 << FIRST_LEVEL_BITS];
static bucket *_Atomic levels[LEVELS] = {first_level};

static unsigned bits_of(unsigned level) { return FIRST_LEVEL_BITS + LEVEL_STEP_BITS * level; }

static _Atomic uintptr_t *keys_of(unsigned level, uintptr_t key)
{
    return levels[level][key * 0x9e3779b97f4a7c15u >> (64 - bits_of(level))].keys;
}

static _Atomic uintptr_t *find(uintptr_t key)
{
    if (!key || !phi_live_set_may_have(key))
        return NULL;
    for (unsigned level = 0; level < LEVELS && levels[level]; level++) {
        _Atomic uintptr_t *keys = keys_of(level, key);
        for (unsigned i = 0; i < BUCKET_KEYS; i++)
            if (atomic_load_explicit(&keys[i], memory_order_relaxed) == key)
                return &keys[i];
    }
    return NULL;
}

static void count(uintptr_t key, int change)
{
    _Atomic uint8_t *slot = phi_live_filter_slot(key);
    for (uint8_t seen = *slot; seen != UINT8_MAX;)
        if (atomic_compare_exchange_weak(slot, &seen, (uint8_t)(seen + change)))
            return;
}

static bool add_level(unsigned level)
{
    size_t bytes = sizeof(bucket) << bits_of(level);
    bucket *none = NULL, *added = phi_seccomp_allows(PHI_NEED_MMAP)
                                      ? phi_sys_map(bytes, PROT_READ | PROT_WRITE)
                                      : NULL;

    /* The loser of a race leaves its pages untouched; a filter may forbid munmap. */
    if (added && atomic_compare_exchange_strong(&levels[level], &none, added))
        phi_send(&(phi_note){PHI_NOTE_OWN_MEMORY, PHI_VALUES((uintptr_t)added, bytes)});
    return levels[level] != NULL;
}

bool phi_live_set_add(uintptr_t key)
{
    /* It is still there if its last block was released by a path that we do not see. */
    if (find(key))
        return true;
    for (unsigned level = 0; level < LEVELS && (levels[level] || add_level(level)); level++) {
        _Atomic uintptr_t *keys = keys_of(level, key);
        for (unsigned i = 0; i < BUCKET_KEYS; i++) {
            uintptr_t empty = 0;
            if (!keys[i] && atomic_compare_exchange_strong(&keys[i], &empty, key)) {
                count(key, 1);
                return true;
            }
        }
    }
    phi_sealed_add(&phi_recorder.session->lost_events, 1);
    return false;
}

void phi_live_set_clear(void)
{
    __builtin_memset((void *)phi_live_filter, 0, sizeof phi_live_filter);
    __builtin_memset((void *)first_level, 0, sizeof first_level);
    for (unsigned level = 1; level < LEVELS && levels[level]; level++)
        phi_process_clear_pages(levels[level], sizeof(bucket) << bits_of(level));
}

bool phi_live_set_has(uintptr_t key) { return find(key) != NULL; }

bool phi_live_set_remove(uintptr_t key)
{
    _Atomic uintptr_t *found = find(key);
    uintptr_t expected = key;
    if (!found || !atomic_compare_exchange_strong(found, &expected, 0))
        return false;
    count(key, -1);
    return true;
}
