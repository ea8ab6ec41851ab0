#include "util/map.h"

#include "util/memory.h"

#include <stdlib.h>

static phi_map_entry *probe(const phi_map *map, uint64_t key)
{
    for (size_t at = phi_hash(key);; at++) {
        phi_map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (entry->key == key || !entry->key)
            return entry;
    }
}

static void grow(phi_map *map)
{
    phi_map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->entries = phi_zalloc_table(map->capacity, sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key)
            *probe(map, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

uint64_t *phi_map_put(phi_map *map, uint64_t key)
{
    if (!key) {
        map->count += !map->has_zero;
        map->has_zero = true;
        return &map->zero_value;
    }
    if (3 * map->count >= 2 * map->capacity)
        grow(map);
    phi_map_entry *entry = probe(map, key);
    if (!entry->key) {
        *entry = (phi_map_entry){.key = key};
        map->count++;
    }
    return &entry->value;
}

void phi_map_remove(phi_map *map, uint64_t key)
{
    uint64_t *value = phi_map_find(map, key);
    if (!value)
        return;
    map->count--;
    if (!key) {
        map->has_zero = false;
        map->zero_value = 0;
        return;
    }
    /* Later entries move back into the hole, so that no tombstones pile up. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)((char *)value - (char *)map->entries) / sizeof *map->entries;
    for (size_t at = (hole + 1) & mask; map->entries[at].key; at = (at + 1) & mask) {
        if (((at - phi_hash(map->entries[at].key)) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].key = 0;
}

bool phi_map_next(const phi_map *map, size_t *cursor, phi_map_entry *entry)
{
    while (*cursor < map->capacity) {
        *entry = map->entries[(*cursor)++];
        if (entry->key)
            return true;
    }
    *entry = (phi_map_entry){.value = map->zero_value};
    return (*cursor)++ == map->capacity && map->has_zero;
}

void phi_map_fini(phi_map *map)
{
    free(map->entries);
    *map = (phi_map){0};
}
