#include "attach/target.h"

#include "base/page.h"
#include "scan/proc.h"

#include <libelf.h>
#include <link.h>
#include <pthread.h>
#include <string.h>

/* The game's memory is untrusted, so every list in it has a bound. */
enum { MODULES_MAX = 1 << 16, CHAIN_MAX = 1 << 16, SEGMENTS_MAX = 64, NAME_BYTES_MAX = 64 };
enum { NAMES_BYTES_MAX = 256 << 20 };

#define MARKS_HOOK "panoheap_marks_v1"

#define READ(target, address, variable)                                                            \
    phi_target_read(target, address, &(variable), sizeof(variable))

pid_t phi_live_thread(pid_t pid)
{
    phi_process_stat stat;
    if (phi_process_read_stat(pid, &stat) && stat.state != 'Z' && stat.state != 'X')
        return pid;
    PHI_AUTO phi_pids tids = {0};
    phi_proc_list_threads(pid, &tids);
    for (size_t i = 0; i < tids.count; i++)
        if (phi_process_read_stat(tids.items[i], &stat) && stat.state != 'Z' && stat.state != 'X')
            return tids.items[i];
    return 0;
}

static uint32_t word_at(const phi_target *target, uint64_t table, uint64_t index)
{
    uint32_t word = 0;
    READ(target, table + index * sizeof word, word);
    return word;
}

static phi_extent definition(const phi_target *target, const phi_target_module *module,
                             uint32_t index, const char *name)
{
    enum { VERSION_HIDDEN = 0x8000 };
    Elf64_Sym symbol;
    Elf64_Half version = 0;
    char found[NAME_BYTES_MAX];
    size_t bytes = strlen(name) + 1;
    PHI_ASSERT(bytes <= sizeof found);
    if (!READ(target, module->symbols + index * sizeof symbol, symbol) ||
        symbol.st_shndx == SHN_UNDEF ||
        !phi_target_read(target, module->names + symbol.st_name, found, bytes) ||
        memcmp(found, name, bytes) != 0 ||
        (module->versions && READ(target, module->versions + index * sizeof version, version) &&
         version & VERSION_HIDDEN))
        return (phi_extent){0};
    uint64_t start =
        symbol.st_value + (ELF64_ST_TYPE(symbol.st_info) == STT_TLS ? 0 : module->bias);
    return (phi_extent){start, start + symbol.st_size};
}

static phi_extent find_by_gnu_hash(const phi_target *target, const phi_target_module *module,
                                   const char *name)
{
    struct {
        uint32_t bucket_count, first_symbol, bloom_words, bloom_shift;
    } header;
    phi_extent found = {0};
    if (!READ(target, module->gnu_hash, header) || !header.bucket_count)
        return found;
    uint32_t hash = (uint32_t)elf_gnu_hash(name);
    uint64_t buckets = module->gnu_hash + sizeof header + header.bloom_words * sizeof(uint64_t);
    uint32_t index = word_at(target, buckets, hash % header.bucket_count);
    for (unsigned steps = 0; index && !found.end && steps < CHAIN_MAX; steps++) {
        uint32_t link =
            word_at(target, buckets, (uint64_t)header.bucket_count + index - header.first_symbol);
        if ((link | 1) == (hash | 1))
            found = definition(target, module, index, name);
        index = link & 1 ? 0 : index + 1;
    }
    return found;
}

phi_extent phi_target_symbol(const phi_target *target, const phi_target_module *module,
                             const char *name)
{
    if (module->gnu_hash)
        return find_by_gnu_hash(target, module, name);
    phi_extent found = {0};
    uint64_t bucket_count = module->hash ? word_at(target, module->hash, 0) : 0;
    uint32_t index =
        bucket_count ? word_at(target, module->hash, 2 + elf_hash(name) % bucket_count) : 0;
    for (unsigned steps = 0; index && !found.end && steps < CHAIN_MAX; steps++) {
        found = definition(target, module, index, name);
        index = word_at(target, module->hash, 2 + bucket_count + index);
    }
    return found;
}

static bool defines(const phi_target *target, const phi_target_module *module, const char *name)
{
    return phi_target_symbol(target, module, name).end != 0;
}

static phi_target_module read_module(const phi_target *target, uint64_t bias, uint64_t dynamic)
{
    phi_target_module module = {bias, dynamic,
                                .region = phi_scan_regions_find(&target->regions, dynamic)};
    Elf64_Dyn entries[512];
    uint64_t room =
        module.region ? PHI_MIN(module.region->extent.end - dynamic, sizeof entries) : 0;
    size_t count = phi_target_read(target, dynamic, entries, room) ? room / sizeof *entries : 0;
    for (const Elf64_Dyn *at = entries; at < entries + count && at->d_tag != DT_NULL; at++) {
        /* The loader adds the bias in place, unless the dynamic section is read-only. */
        uint64_t address = at->d_un.d_ptr + (at->d_un.d_ptr < bias ? bias : 0);
        module.symbols = at->d_tag == DT_SYMTAB ? address : module.symbols;
        module.names = at->d_tag == DT_STRTAB ? address : module.names;
        module.names_bytes = at->d_tag == DT_STRSZ ? at->d_un.d_val : module.names_bytes;
        module.versions = at->d_tag == DT_VERSYM ? address : module.versions;
        module.gnu_hash = at->d_tag == DT_GNU_HASH ? address : module.gnu_hash;
        module.hash = at->d_tag == DT_HASH ? address : module.hash;
        module.plt_relocations = at->d_tag == DT_JMPREL ? address : module.plt_relocations;
        module.plt_bytes = at->d_tag == DT_PLTRELSZ ? at->d_un.d_val : module.plt_bytes;
    }
    return module;
}

static bool is_same_file(const phi_scan_region *a, const phi_scan_region *b)
{
    return a && b && a->inode && a->inode == b->inode && strcmp(a->path, b->path) == 0;
}

/* Reads the program headers of the file that has this region. Returns how many there are. */
static size_t read_segments(const phi_target *target, const phi_scan_region *region,
                            Elf64_Phdr segments[SEGMENTS_MAX], uint64_t *start)
{
    const phi_scan_region *first = region;
    while (first > target->regions.items &&
           (first->offset || !is_same_file(first, region) ||
            (is_same_file(first - 1, region) && !first[-1].offset &&
             first[-1].extent.end == first->extent.start)))
        first--;
    Elf64_Ehdr header;
    *start = first->extent.start;
    bool is_read = READ(target, *start, header) && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
                   header.e_phnum <= SEGMENTS_MAX &&
                   phi_target_read(target, *start + header.e_phoff, segments,
                                   header.e_phnum * sizeof *segments);
    return is_read ? header.e_phnum : 0;
}

/* A loader that was run by hand is the program itself. */
static phi_target_module find_loader(const phi_target *target)
{
    Elf64_auxv_t values[64] = {0};
    phi_process_read(target->reader.tid, "auxv", (char *)values, sizeof values - sizeof *values);
    uint64_t base = 0, entry = 0;
    for (const Elf64_auxv_t *at = values; at->a_type != AT_NULL; at++) {
        base = at->a_type == AT_BASE ? at->a_un.a_val : base;
        entry = at->a_type == AT_ENTRY ? at->a_un.a_val : entry;
    }
    const phi_scan_region *region = phi_scan_regions_find(&target->regions, base ?: entry);
    Elf64_Phdr segments[SEGMENTS_MAX];
    for (size_t i = region ? read_segments(target, region, segments, &base) : 0; i-- > 0;)
        if (segments[i].p_type == PT_DYNAMIC)
            return read_module(target, base, base + segments[i].p_vaddr);
    return (phi_target_module){0};
}

static bool is_recorder(const phi_target *target, const phi_target_module *module)
{
    return defines(target, module, MARKS_HOOK) && defines(target, module, "__gmon_start__");
}

static bool read_modules(phi_target *target)
{
    const phi_target_module loader = find_loader(target);
    struct r_debug state;
    if (!READ(target, phi_target_symbol(target, &loader, "_r_debug").start, state) ||
        state.r_state != RT_CONSISTENT)
        return false;
    struct link_map link = {.l_next = state.r_map};
    while (link.l_next) {
        if (target->modules.count == MODULES_MAX || !READ(target, (uintptr_t)link.l_next, link))
            return false;
        *PHI_PUSH(&target->modules) = read_module(target, link.l_addr, (uintptr_t)link.l_ld);
    }
    for (size_t i = 0; i < target->modules.count; i++) {
        phi_target_module *module = &target->modules.items[i];
        if (!module->region)
            return false;
        if (module->dynamic == loader.dynamic)
            target->loader = module;
        else if (!target->libc && defines(target, module, "gnu_get_libc_version"))
            target->libc = module;
        else if (!target->recorder && is_recorder(target, module))
            target->recorder = module;
        else
            module->is_allocator = !target->libc && defines(target, module, "malloc");
    }
    return target->libc && target->loader;
}

static bool is_recursive_mutex(const char *bytes)
{
    pthread_mutex_t mutex;
    memcpy(&mutex, bytes, sizeof mutex);
    return mutex.__data.__kind == PTHREAD_MUTEX_RECURSIVE_NP && !mutex.__data.__spins &&
           !mutex.__data.__list.__prev && !mutex.__data.__list.__next;
}

/* The loader's private state differs between releases, but has only one run of such mutexes. */
static void find_locks(phi_target *target)
{
    enum { STATE_BYTES_MAX = 16 << 10, MUTEX_BYTES = sizeof(pthread_mutex_t) };
    phi_extent state = phi_target_symbol(target, target->loader, "_rtld_global");
    size_t size = PHI_MIN(state.end - state.start, (uint64_t)STATE_BYTES_MAX);
    char bytes[STATE_BYTES_MAX];
    if (!phi_target_read(target, state.start, bytes, size))
        return;
    for (size_t start = 0; start < size && !target->lock_count; start += sizeof(void *)) {
        size_t count = 0;
        for (size_t at = start; count < PHI_LOADER_LOCKS_MAX && at + MUTEX_BYTES <= size &&
                                is_recursive_mutex(bytes + at);
             at += MUTEX_BYTES)
            target->locks[count++] = state.start + at;
        target->lock_count = count > 1 ? count : 0;
    }
}

bool phi_target_open(phi_target *target, pid_t pid)
{
    *target = (phi_target){0};
    pid_t tid = phi_live_thread(pid);
    phi_reader_init(&target->reader, tid, NULL);
    if (target->reader.memory < 0 || phi_scan_regions_read(&target->regions, tid, "maps") != 0 ||
        !read_modules(target))
        return false;
    find_locks(target);
    target->walker = phi_thread_walker_open(&target->regions, &target->reader);
    return true;
}

void phi_target_close(phi_target *target)
{
    phi_thread_walker_close(target->walker);
    phi_reader_fini(&target->reader);
    phi_scan_regions_fini(&target->regions);
    free(target->modules.items);
}

bool phi_target_uses_marks(const phi_target *target)
{
    for (size_t i = 0; i < target->modules.count; i++) {
        const phi_target_module *module = &target->modules.items[i];
        if (module == target->recorder)
            continue;
        if (module->names_bytes > NAMES_BYTES_MAX)
            return true;
        PHI_AUTO char *names = phi_zalloc(module->names_bytes + 1, 1);
        if (!phi_target_read(target, module->names, names, module->names_bytes) ||
            memmem(names, module->names_bytes, MARKS_HOOK, sizeof MARKS_HOOK))
            return true;
    }
    return false;
}

/* libc calls them through its own PLT, with relocations that have no symbol. */
bool phi_target_is_string_function(const phi_target *target, uint64_t address)
{
    const phi_target_module *libc = target->libc;
    Elf64_Rela relocations[256];
    size_t count = PHI_MIN(libc->plt_bytes, sizeof relocations) / sizeof *relocations;
    if (!phi_target_read(target, libc->plt_relocations, relocations, count * sizeof *relocations))
        return false;
    uint64_t chosen;
    for (const Elf64_Rela *at = relocations; at < relocations + count; at++)
        if (!ELF64_R_SYM(at->r_info) && READ(target, libc->bias + at->r_offset, chosen) &&
            chosen == address)
            return true;
    return false;
}

const phi_target_module *phi_target_module_at(const phi_target *target, uint64_t address)
{
    const phi_scan_region *region = phi_scan_regions_find(&target->regions, address);
    for (size_t i = 0; i < target->modules.count; i++)
        if (is_same_file(region, target->modules.items[i].region))
            return &target->modules.items[i];
    return NULL;
}

phi_extent phi_target_extent(const phi_target *target, const phi_target_module *module)
{
    phi_extent extent = module->region->extent;
    for (const phi_scan_region *at = module->region;
         at >= target->regions.items && is_same_file(at, module->region); at--)
        extent.start = at->extent.start;
    return extent;
}

phi_extent phi_target_data(const phi_target *target, const phi_target_module *module)
{
    Elf64_Phdr segments[SEGMENTS_MAX];
    uint64_t unused;
    for (size_t i = read_segments(target, module->region, segments, &unused); i-- > 0;) {
        uint64_t start = module->bias + segments[i].p_vaddr;
        if (segments[i].p_type == PT_LOAD && segments[i].p_flags & PF_W)
            return (phi_extent){start, start + segments[i].p_memsz};
    }
    return (phi_extent){0};
}

static uint64_t spare_code_of(const phi_target *target, const phi_target_module *module,
                              size_t bytes)
{
    Elf64_Phdr segments[SEGMENTS_MAX];
    uint64_t unused;
    size_t count = read_segments(target, module->region, segments, &unused);
    for (const Elf64_Phdr *at = segments; at < segments + count; at++) {
        uint64_t end = module->bias + at->p_vaddr + at->p_memsz, start = (end + 15) & ~(uint64_t)15;
        const phi_scan_region *region = phi_scan_regions_find(&target->regions, end - 1);
        bool is_free = at->p_type == PT_LOAD && at->p_flags & PF_X && region &&
                       region->is_executable && !region->is_shared &&
                       start + bytes <= phi_page_up(end);
        for (const Elf64_Phdr *other = segments; other < segments + count; other++)
            is_free &= other->p_type != PT_LOAD ||
                       module->bias + other->p_vaddr - end >= phi_page_up(end) - end;
        if (is_free)
            return start;
    }
    return 0;
}

uint64_t phi_target_spare_code(const phi_target *target, size_t bytes)
{
    uint64_t found = spare_code_of(target, target->libc, bytes);
    found = found ?: spare_code_of(target, target->loader, bytes);

    /* The modules before the loader came at start-up. */
    for (const phi_target_module *at = target->modules.items; !found && at < target->loader; at++)
        found = at->region->inode ? spare_code_of(target, at, bytes) : 0;
    return found;
}
