#include "preload/object.h"

#include "base/compiler.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/auxv.h>

phi_object *phi_object_at(uintptr_t address)
{
    struct dl_find_object found;
    return _dl_find_object((void *)address, &found) == 0 ? found.dlfo_link_map : NULL;
}

uintptr_t phi_object_number(const phi_object *object, int64_t tag)
{
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

const void *phi_object_table(const phi_object *object, int64_t tag)
{
    /* The loader adds the bias in place, unless the dynamic section is read-only. */
    uintptr_t address = phi_object_number(object, tag);
    return (const void *)(address && address < object->l_addr ? address + object->l_addr : address);
}

const Elf64_Phdr *phi_object_segments(const phi_object *object, size_t *count)
{
    if (!object->l_prev && !object->l_name[0]) {
        *count = getauxval(AT_PHNUM);
        return (const Elf64_Phdr *)getauxval(AT_PHDR);
    }
    struct dl_find_object found;
    *count = 0;
    if (_dl_find_object(object->l_ld, &found) != 0)
        return NULL;

    /* The loader and the vDSO can be listed segment by segment. */
    const Elf64_Ehdr *header = found.dlfo_map_start;
    if (object->l_addr == _r_debug.r_ldbase)
        header = (const Elf64_Ehdr *)object->l_addr;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > 4096)
        return NULL;
    *count = header->e_phnum;
    return (const Elf64_Phdr *)((const char *)header + header->e_phoff);
}

phi_range phi_object_range(const phi_object *object)
{
    size_t count;
    const Elf64_Phdr *segments = phi_object_segments(object, &count);
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (size_t i = 0; i < count; i++) {
        if (segments[i].p_type == PT_LOAD) {
            start = PHI_MIN(start, object->l_addr + segments[i].p_vaddr);
            end = PHI_MAX(end, object->l_addr + segments[i].p_vaddr + segments[i].p_memsz);
        }
    }
    struct dl_find_object found;
    if (!end && _dl_find_object(object->l_ld, &found) == 0) {
        start = (uintptr_t)found.dlfo_map_start;
        end = (uintptr_t)found.dlfo_map_end;
    }
    return end ? (phi_range){start, end - start} : (phi_range){0};
}

size_t phi_object_build_id(const phi_object *object, void *id, size_t capacity)
{
    size_t count;
    const Elf64_Phdr *segments = phi_object_segments(object, &count);
    for (const Elf64_Phdr *segment = segments; count--; segment++) {
        if (segment->p_type != PT_NOTE || !segment->p_vaddr)
            continue;
        const char *notes = (const char *)(object->l_addr + segment->p_vaddr);
        size_t mask = segment->p_align == 8 ? 7 : 3;
        for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= segment->p_memsz;) {
            const Elf64_Nhdr *note = (const Elf64_Nhdr *)(notes + at);
            size_t data = (at + sizeof *note + note->n_namesz + mask) & ~mask;
            at = (data + note->n_descsz + mask) & ~mask;
            if (at <= segment->p_memsz && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
                memcmp(note + 1, "GNU", 4) == 0 && note->n_descsz <= capacity) {
                memcpy(id, notes + data, note->n_descsz);
                return note->n_descsz;
            }
        }
    }
    return 0;
}

const char *phi_object_name(const phi_object *object)
{
    const char *slash = strrchr(object->l_name, '/');
    return slash ? slash + 1 : object->l_name;
}

static void *definition(const phi_object *object, uint32_t index, const char *name)
{
    enum { VERSION_HIDDEN = 0x8000 };
    const Elf64_Sym *symbol = (const Elf64_Sym *)phi_object_table(object, DT_SYMTAB) + index;
    const Elf64_Half *versions = phi_object_table(object, DT_VERSYM);
    const char *names = phi_object_table(object, DT_STRTAB);
    if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
        (versions && versions[index] & VERSION_HIDDEN) ||
        strcmp(names + symbol->st_name, name) != 0)
        return NULL;
    void *address = (void *)(object->l_addr + symbol->st_value);
    return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)() : address;
}

static void *find_by_gnu_hash(const phi_object *object, const uint32_t *table, const char *name)
{
    uint32_t hash = 5381, bucket_count = table[0], first_symbol = table[1], bloom_words = table[2];
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    const uint32_t *buckets = table + 4 + 2 * (size_t)bloom_words, *chain = buckets + bucket_count;
    uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
    for (bool more = index != 0; more; index++) {
        uint32_t link = chain[index - first_symbol];
        void *found = (link | 1) == (hash | 1) ? definition(object, index, name) : NULL;
        if (found)
            return found;
        more = !(link & 1);
    }
    return NULL;
}

static void *find_by_sysv_hash(const phi_object *object, const uint32_t *table, const char *name)
{
    uint32_t hash = 0, bucket_count = table[0];
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (unsigned char)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const uint32_t *buckets = table + 2, *chain = buckets + bucket_count;
    void *found = NULL;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index && !found;
         index = chain[index])
        found = definition(object, index, name);
    return found;
}

void *phi_object_find(const phi_object *object, const char *name)
{
    const uint32_t *table = phi_object_table(object, DT_GNU_HASH);
    if (table)
        return find_by_gnu_hash(object, table, name);
    table = phi_object_table(object, DT_HASH);
    return table ? find_by_sysv_hash(object, table, name) : NULL;
}
