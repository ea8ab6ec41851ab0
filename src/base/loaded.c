#include "base/loaded.h"

#include "base/compiler.h"
#include "base/page.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

const struct r_debug *phi_loader_state(void)
{
    if (_r_debug.r_map)
        return &_r_debug;

    /* An executable that names the variable has its own copy, which is filled in last. */
    const Elf64_Phdr *segments = (const Elf64_Phdr *)getauxval(AT_PHDR);
    uintptr_t bias = 0;
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++) {
        if (segments[i].p_type == PT_PHDR)
            bias = (uintptr_t)segments - segments[i].p_vaddr;
        if (segments[i].p_type != PT_DYNAMIC)
            continue;
        for (const Elf64_Dyn *entry = (Elf64_Dyn *)(bias + segments[i].p_vaddr); entry->d_tag;
             entry++)
            if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr)
                return (const struct r_debug *)entry->d_un.d_ptr;
    }
    return &_r_debug;
}

typedef int object_finder(const void *address, phi_object_place *place);

static int find_nothing(const void *address, phi_object_place *place)
{
    (void)address, (void)place;
    return -1;
}

/* It is looked up by hand: a reference would keep us from loading where it is missing. */
static object_finder *loader_finder(void)
{
    static object_finder *_Atomic known;
    object_finder *finder = atomic_load_explicit(&known, memory_order_relaxed);
    if (PHI_LIKELY(finder))
        return finder;
    for (const phi_object *at = phi_loader_state()->r_map; at && !finder; at = at->l_next) {
        const Elf64_Sym *symbol = phi_object_symbol(at, "_dl_find_object", PHI_DEFAULT_VERSION);
        finder = symbol ? (object_finder *)(at->l_addr + symbol->st_value) : NULL;
    }
    finder = finder ? finder : find_nothing;
    known = finder;
    return finder;
}

bool phi_loader_finds_objects(void) { return loader_finder() != find_nothing; }

static phi_object *walk_objects(uintptr_t address)
{
    phi_object *object = phi_loader_state()->r_map;
    while (object && !phi_object_segment_at(object, PT_LOAD, address))
        object = object->l_next;
    return object;
}

phi_object *(*phi_object_search)(uintptr_t address) = walk_objects;

bool phi_object_locate(uintptr_t address, phi_object_place *place)
{
    object_finder *finder = loader_finder();
    if (finder != find_nothing)
        return finder((const void *)address, place) == 0;
    phi_object *object = phi_object_search(address);
    if (!object)
        return false;
    phi_mem_range range = phi_object_range(object);
    place->start = range.start;
    place->end = range.start + range.size;
    place->object = object;
    place->eh_frame_hdr = NULL;
    size_t count;
    for (const Elf64_Phdr *at = phi_object_segments(object, &count); count--; at++)
        if (at->p_type == PT_GNU_EH_FRAME)
            place->eh_frame_hdr = (void *)(object->l_addr + at->p_vaddr);
    return true;
}

phi_object *phi_object_at(uintptr_t address)
{
    object_finder *finder = loader_finder();
    if (finder == find_nothing)
        return phi_object_search(address);
    phi_object_place place;
    return finder((const void *)address, &place) == 0 ? place.object : NULL;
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

typedef struct {
    const phi_object *object;
    const char *name;
    enum phi_versions wanted;
} query;

static Elf64_Sym *definition(const query *asked, uint32_t index)
{
    enum { VERSION_HIDDEN = 0x8000 };
    Elf64_Sym *symbol = (Elf64_Sym *)phi_object_table(asked->object, DT_SYMTAB) + index;
    const Elf64_Half *versions = phi_object_table(asked->object, DT_VERSYM);
    const char *names = phi_object_table(asked->object, DT_STRTAB);
    if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
        (asked->wanted == PHI_DEFAULT_VERSION && versions && versions[index] & VERSION_HIDDEN))
        return NULL;
    return strcmp(names + symbol->st_name, asked->name) == 0 ? symbol : NULL;
}

/* The table is a header, a Bloom filter, buckets, and then chains. */
static Elf64_Sym *find_by_gnu_hash(const query *asked, const uint32_t *table)
{
    uint32_t hash = 5381, bucket_count = table[0], first_symbol = table[1], bloom_words = table[2];
    for (const char *at = asked->name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    const uint32_t *buckets = table + 4 + 2 * (size_t)bloom_words, *chain = buckets + bucket_count;
    uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
    for (bool more = index != 0; more; index++) {
        uint32_t link = chain[index - first_symbol];
        Elf64_Sym *found = (link | 1) == (hash | 1) ? definition(asked, index) : NULL;
        if (found)
            return found;
        more = !(link & 1);
    }
    return NULL;
}

static Elf64_Sym *find_by_sysv_hash(const query *asked, const uint32_t *table)
{
    uint32_t hash = 0, bucket_count = table[0];
    for (const char *at = asked->name; *at; at++) {
        hash = (hash << 4) + (unsigned char)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const uint32_t *buckets = table + 2, *chain = buckets + bucket_count;
    Elf64_Sym *found = NULL;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index && !found;
         index = chain[index])
        found = definition(asked, index);
    return found;
}

Elf64_Sym *phi_object_symbol(const phi_object *object, const char *name, enum phi_versions wanted)
{
    const query asked = {object, name, wanted};
    const uint32_t *table = phi_object_table(object, DT_GNU_HASH);
    if (table)
        return find_by_gnu_hash(&asked, table);
    table = phi_object_table(object, DT_HASH);
    return table ? find_by_sysv_hash(&asked, table) : NULL;
}

static size_t symbol_count(const phi_object *object)
{
    const uint32_t *table = phi_object_table(object, DT_HASH);
    if (table)
        return table[1];
    if (!(table = phi_object_table(object, DT_GNU_HASH)))
        return 0;
    const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *chain = buckets + table[0];
    uint32_t last = 0;
    for (uint32_t i = 0; i < table[0]; i++)
        last = PHI_MAX(last, buckets[i]);
    while (last && !(chain[last - table[1]] & 1))
        last++;
    return last + 1;
}

phi_mem_range phi_object_symbols(const phi_object *object)
{
    return (phi_mem_range){(uintptr_t)phi_object_table(object, DT_SYMTAB),
                           symbol_count(object) * sizeof(Elf64_Sym)};
}

/* Three private members of the loader's link_map. Their place differs between releases. */
typedef struct {
    const Elf64_Phdr *headers;
    Elf64_Addr entry;
    Elf64_Half count;
} header_members;

/* Finds them in the executable's link_map, whose values the auxiliary vector has too. */
static size_t find_header_members(void)
{
    enum { LINK_MAP_BYTES_MIN = 1024 };
    uintptr_t headers = getauxval(AT_PHDR), entry = getauxval(AT_ENTRY),
              count = getauxval(AT_PHNUM);
    for (size_t at = sizeof(phi_object); at + sizeof(header_members) <= LINK_MAP_BYTES_MIN;
         at += sizeof(void *)) {
        const header_members *found =
            (const header_members *)((const char *)phi_loader_state()->r_map + at);
        if ((uintptr_t)found->headers == headers && found->entry == entry && found->count == count)
            return at;
    }
    return SIZE_MAX;
}

/* For a loader whose link_map we cannot read: the headers where linkers put them. */
static const Elf64_Phdr *segments_in_first_page(const phi_object *object, size_t *count)
{
    phi_object_place found;
    *count = 0;
    if (loader_finder()(object->l_ld, &found) != 0)
        return NULL;

    /* The loader and the executable can be listed segment by segment. */
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)found.start;
    if (object->l_addr == phi_loader_state()->r_ldbase)
        header = (const Elf64_Ehdr *)object->l_addr;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > phi_page_bytes())
        return NULL;
    *count = header->e_phnum;
    return (const Elf64_Phdr *)((const char *)header + header->e_phoff);
}

/* Tools such as patchelf move the headers to any segment, or to none, and then only the loader
 * knows where they are. dl_iterate_phdr would tell, but takes a lock and sees one namespace. */
const Elf64_Phdr *phi_object_segments(const phi_object *object, size_t *count)
{
    static _Atomic size_t offset;
    if (!offset)
        offset = find_header_members();
    if (offset != SIZE_MAX) {
        const header_members *members = (const header_members *)((const char *)object + offset);
        *count = members->headers ? members->count : 0;
        return members->headers;
    }
    if (object->l_prev || object->l_name[0])
        return segments_in_first_page(object, count);
    *count = getauxval(AT_PHNUM);
    return (const Elf64_Phdr *)getauxval(AT_PHDR);
}

const Elf64_Phdr *phi_object_segment_at(const phi_object *object, uint32_t type, uintptr_t address)
{
    size_t count;
    for (const Elf64_Phdr *at = phi_object_segments(object, &count); count--; at++)
        if (at->p_type == type && address - object->l_addr - at->p_vaddr < at->p_memsz)
            return at;
    return NULL;
}

int phi_object_protection(const phi_object *object, uintptr_t address)
{
    const Elf64_Phdr *at = phi_object_segment_at(object, PT_LOAD, address);
    return at ? PROT_READ | (at->p_flags & PF_W ? PROT_WRITE : 0) |
                    (at->p_flags & PF_X ? PROT_EXEC : 0)
              : PROT_NONE;
}

phi_mem_range phi_object_range(const phi_object *object)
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
    phi_object_place found;
    if (!end && loader_finder()(object->l_ld, &found) == 0) {
        start = found.start;
        end = found.end;
    }
    return end ? (phi_mem_range){start, end - start} : (phi_mem_range){0};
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

bool phi_object_is_vdso(const phi_object *object)
{
    return strcmp(object->l_name, "linux-vdso.so.1") == 0;
}

static void *address_of(const phi_object *object, const Elf64_Sym *symbol)
{
    void *address = (void *)(object->l_addr + symbol->st_value);
    return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)() : address;
}

/* Assembly may leave a function without a type. */
static bool is_function(const phi_object *object, const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    return type == STT_FUNC || type == STT_GNU_IFUNC ||
           (type == STT_NOTYPE &&
            phi_object_protection(object, object->l_addr + symbol->st_value) & PROT_EXEC);
}

void *phi_object_find(const phi_object *object, const char *name)
{
    const Elf64_Sym *symbol = object ? phi_object_symbol(object, name, PHI_DEFAULT_VERSION) : NULL;
    return symbol && is_function(object, symbol) ? address_of(object, symbol) : NULL;
}

void *phi_object_find_any(const phi_object *object, const char *name)
{
    const Elf64_Sym *symbol = phi_object_symbol(object, name, PHI_DEFAULT_VERSION);
    return symbol ? address_of(object, symbol) : NULL;
}

bool phi_is_function(const char *name, const void *address)
{
    const phi_object *object = phi_object_at((uintptr_t)address);
    if (!object)
        return false;
    /* A constant can lie in the same segment as code, so trust the symbol if there is one. */
    const Elf64_Sym *symbol = phi_object_symbol(object, name, PHI_ANY_VERSION);
    if (symbol && object->l_addr + symbol->st_value == (uintptr_t)address)
        return is_function(object, symbol);
    return phi_object_protection(object, (uintptr_t)address) & PROT_EXEC;
}
