#include "malloc/loaded.h"

#include "malloc/system.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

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

int phi_loaded_protection(const phi_loaded *library, uintptr_t offset)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)library->base;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(library->base + header->e_phoff);
    for (const Elf64_Phdr *s = segments; s < segments + header->e_phnum; s++)
        if (s->p_type == PT_LOAD && offset - s->p_vaddr < s->p_memsz)
            return PROT_READ | (s->p_flags & PF_W ? PROT_WRITE : 0) |
                   (s->p_flags & PF_X ? PROT_EXEC : 0);
    return -1;
}

/* The linker puts the names after the symbols. */
bool phi_loaded_allow_writes(const phi_loaded *library, bool allow)
{
    uintptr_t start = (uintptr_t)library->symbols, end = (uintptr_t)library->names;
    int protection = phi_loaded_protection(library, start - library->base);
    return start < end && protection >= 0 &&
           protection == phi_loaded_protection(library, end - library->base) &&
           phi_system_protect(library->symbols, end - start, protection | (allow ? PROT_WRITE : 0));
}

bool phi_loaded_is_needed(const struct link_map *map, const char *name)
{
    while (map->l_prev)
        map = map->l_prev;
    for (; map; map = map->l_next) {
        const char *names = phi_loaded_tables(map).names;
        for (const Elf64_Dyn *entry = map->l_ld; names && entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_NEEDED && strcmp(names + entry->d_un.d_val, name) == 0)
                return true;
    }
    return false;
}
