#include "malloc/loaded.h"

#include <dlfcn.h>
#include <string.h>

const struct link_map *phi_loaded_at(const void *address)
{
    struct dl_find_object found;
    return _dl_find_object((void *)address, &found) == 0 ? found.dlfo_link_map : NULL;
}

phi_loaded phi_loaded_tables(const struct link_map *map)
{
    phi_loaded library = {.base = map->l_addr};
    for (const Elf64_Dyn *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader adds the base only where it can write. */
        uintptr_t address = entry->d_un.d_ptr + (entry->d_un.d_ptr < map->l_addr ? map->l_addr : 0);
        if (entry->d_tag == DT_SYMTAB)
            library.symbols = (Elf64_Sym *)address;
        else if (entry->d_tag == DT_STRTAB)
            library.names = (const char *)address;
        else if (entry->d_tag == DT_GNU_HASH)
            library.hash = (const uint32_t *)address;
    }
    return library;
}

/* The table is a header, a Bloom filter, buckets, and then chains. */
Elf64_Sym *phi_loaded_find(const phi_loaded *library, const char *name)
{
    if (!library->hash || !library->symbols || !library->names || !library->hash[0])
        return NULL;
    uint32_t hash = 5381, bucket_count = library->hash[0], first_hashed = library->hash[1];
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    const uint32_t *buckets = library->hash + 4 + 2 * (size_t)library->hash[2];
    for (uint32_t i = buckets[hash % bucket_count]; i; i++) {
        Elf64_Sym *symbol = &library->symbols[i];
        uint32_t chain = buckets[bucket_count + i - first_hashed];
        if ((chain | 1) == (hash | 1) && symbol->st_shndx != SHN_UNDEF &&
            strcmp(library->names + symbol->st_name, name) == 0)
            return symbol;
        if (chain & 1)
            break;
    }
    return NULL;
}
