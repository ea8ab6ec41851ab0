#include "collect/resident/layout.h"

#include "base/file_names.h"
#include "base/page.h"
#include "scan/pagemap.h"
#include "scan/proc.h"
#include "util/search.h"
#include "util/text.h"

#include "arch/arch.h"
#include <gelf.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STACK_GUARD_BYTES_MAX = 64 << 10 };

typedef struct {
    uint64_t top;
    pid_t tid;
} thread_stack;

typedef struct {
    pid_t pid, tid;
    const phi_scan_regions *regions;
    const phi_own_memory *own;
    phi_map *module_sizes;
    phi_memory_snapshot *snapshot;
    phi_stretches stretches;
    PHI_VECTOR(thread_stack) stacks; /* ascending */
    phi_extents own_extents;         /* ascending */
    bool has_drop_in;
    int pagemap;

    /* The module that the latest region belongs to. */
    const phi_scan_region *module;
    uint64_t module_end;
} finder;

void phi_own_memory_fini(phi_own_memory *own)
{
    free(own->segments.items);
    free(own->senders.items);
    free(own->tables.items);
}

/* For structs that start with an address. */
static int lower_first(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* The C library keeps a thread's descriptor at the top of its stack, and has told the kernel where
 * one field of that is. So this finds even threads that never call malloc. */
static void find_stacks(finder *all)
{
    PHI_AUTO phi_pids tids = {0};
    phi_proc_list_threads(all->pid, &tids);
    for (size_t i = 0; i < tids.count; i++) {
        uintptr_t head = 0;
        size_t length;
        if (tids.items[i] != all->pid &&
            syscall(SYS_get_robust_list, tids.items[i], &head, &length) == 0 && head)
            *PHI_PUSH(&all->stacks) = (thread_stack){phi_page_up(head + 1), tids.items[i]};
    }
    PHI_SORT(&all->stacks, lower_first);
}

static void add_own(finder *all, phi_extent extent, enum phi_stretch_use use)
{
    *PHI_PUSH(&all->stretches) = (phi_stretch){extent, use, .is_accessible = true};
}

static void add(finder *all, const phi_scan_region *region, phi_extent extent,
                enum phi_part_kind kind, const char *name)
{
    bool is_total = kind == PHI_PART_FILE || kind == PHI_PART_STATIC || kind == PHI_PART_SHARED;
    *PHI_PUSH(&all->stretches) =
        (phi_stretch){extent, is_total ? PHI_STRETCH_TOTAL : PHI_STRETCH_ANONYMOUS,
                      phi_memory_snapshot_label(all->snapshot, kind, name),
                      region->is_readable || region->is_writable || region->is_executable};
}

static bool is_anonymous(const phi_scan_region *region)
{
    return !region->is_shared && (region->is_anonymous ? !phi_text_starts(region->path, "[v")
                                                       : strcmp(region->path, "/dev/zero") == 0);
}

/* From its first segment to the end of its zeroed data; 0 if the file cannot be read. */
static uint64_t read_module_size(const phi_scan_region *region, pid_t tid)
{
    int file = phi_scan_region_open(region, tid);
    if (file < 0)
        return 0;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(file, ELF_C_READ, NULL);
    uint64_t start = UINT64_MAX, end = 0;
    GElf_Phdr segment;
    for (int i = 0; elf && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD) {
            start = PHI_MIN(start, phi_page_down(segment.p_vaddr));
            end = PHI_MAX(end, phi_page_up(segment.p_vaddr + segment.p_memsz));
        }
    }
    elf_end(elf);
    close(file);
    return end > start ? end - start : 0;
}

/* A module is a file with code. The kernel may have merged its zeroed data with what follows, so
 * only the file tells where it ends. */
static void look_for_module(finder *all, const phi_scan_region *first)
{
    const phi_scan_region *end = all->regions->items + all->regions->count, *next = first;
    bool has_code = false;
    for (; next < end && next->inode == first->inode && (next == first || next->follows_file);
         next++)
        has_code |= next->is_executable;
    all->module = has_code ? first : NULL;
    all->module_end = next[-1].extent.end;
    if (!has_code || next == end || !is_anonymous(next) || !next->follows_file)
        return;
    uint64_t key = phi_hash(first->extent.start) ^ first->inode;
    if (!phi_map_find(all->module_sizes, key))
        *phi_map_put(all->module_sizes, key) = read_module_size(first, all->tid);
    uint64_t size = *phi_map_find(all->module_sizes, key);
    if (size)
        all->module_end = PHI_MAX(all->module_end, first->extent.start + size);
    else if (next[-1].is_writable && !*next->path)
        all->module_end = next->extent.end;
}

static void add_of_module(finder *all, const phi_scan_region *region, phi_extent extent)
{
    /* What the loader has relocated and then made read-only lies just before the data. */
    const phi_scan_region *next = region + 1;
    bool is_relocated = !region->is_executable && region != all->module &&
                        !region[-1].is_executable && region->is_readable &&
                        next < all->regions->items + all->regions->count && next->is_writable &&
                        next->inode == region->inode;
    const char *path = all->module->path;
    if (PHI_FILE_IS(basename(path), "libpanoheap"))
        add_own(all, extent, PHI_STRETCH_OTHER_OWN);
    else if (region->is_writable || is_anonymous(region) || is_relocated)
        add(all, region, extent, PHI_PART_STATIC, path);
    else
        add(all, region, extent, PHI_PART_FILE, path);
}

static bool is_our_segment(const finder *all, const phi_scan_region *region)
{
    for (size_t i = 0; phi_text_starts(region->path, "/SYSV") && i < all->own->segments.count; i++)
        if (region->inode == (uint64_t)all->own->segments.items[i])
            return true;
    return false;
}

static void add_with_file(finder *all, const phi_scan_region *region, phi_extent extent)
{
    const char *path = region->path;
    if (phi_text_starts(path, "/anon_hugepage") || phi_text_starts(path, "/dev/hugepages/") ||
        strcmp(path, "[vsyscall]") == 0)
        return; /* RSS leaves these out */
    if (is_our_segment(all, region))
        add_own(all, extent, PHI_STRETCH_RING);
    else if (!region->is_shared || !(region->is_memory_file || region->is_ignored))
        add(all, region, extent, PHI_PART_FILE, path);
    else
        add(all, region, extent, PHI_PART_SHARED,
            phi_text_starts(path, "/dev/zero") ? "anonymous shared memory"
            : phi_text_starts(path, "/SYSV")   ? "System V shared memory"
                                               : path);
}

static void add_thread_stack(finder *all, const phi_scan_region *region, phi_extent extent,
                             pid_t tid)
{
    char file[32], name[32];
    snprintf(file, sizeof file, "task/%d/comm", tid);
    size_t length = phi_process_read(all->pid, file, name, sizeof name);
    name[length ? length - 1 : 0] = '\0';
    add(all, region, extent, PHI_PART_STACK, *name ? name : "a thread");
}

static bool follows_stack_guard(const finder *all, const phi_scan_region *region)
{
    const phi_scan_region *guard = region > all->regions->items ? region - 1 : NULL;
    return guard && is_anonymous(guard) && !guard->is_readable && region->is_writable &&
           guard->extent.end == region->extent.start &&
           guard->extent.end - guard->extent.start <= STACK_GUARD_BYTES_MAX;
}

/* From glibc 2.42 on, a stack's guard is a marked page of the stack's own mapping. */
static bool starts_with_stack_guard(const finder *all, const phi_scan_region *region)
{
    uint64_t entry = 0;
    off_t at = (off_t)(region->extent.start / phi_page_bytes() * sizeof entry);
    return region->is_writable && pread(all->pagemap, &entry, sizeof entry, at) > 0 &&
           entry & PHI_ENTRY_GUARD;
}

/* The drop-in malloc maps with raw system calls, in a quarter of the address space of its own. */
static bool is_of_drop_in(const finder *all, uint64_t address)
{
    return all->has_drop_in && address >> (phi_address_bits() - 2) == 1;
}

static void add_anonymous(finder *all, const phi_scan_region *region, phi_extent extent)
{
    size_t at = PHI_FIRST_WHERE(i, 0, all->stacks.count, all->stacks.items[i].top > extent.start);
    if (region->is_stack)
        return add(all, region, extent, PHI_PART_STACK, "main thread");
    if (region->is_heap || is_of_drop_in(all, extent.start))
        return add(all, region, extent, PHI_PART_ALLOCATOR, "");
    for (; at < all->stacks.count && all->stacks.items[at].top <= extent.end; at++) {
        const thread_stack *stack = &all->stacks.items[at];
        if (stack->top > extent.start)
            add_thread_stack(all, region, (phi_extent){extent.start, stack->top}, stack->tid);
        extent.start = stack->top;
    }
    if (extent.start == extent.end)
        return;
    if ((extent.start == region->extent.start && follows_stack_guard(all, region)) ||
        starts_with_stack_guard(all, region))
        add(all, region, extent, PHI_PART_STACK, "");
    else
        add(all, region, extent, PHI_PART_UNKNOWN, region->path);
}

static bool is_of_senders(const finder *all, uint64_t address)
{
    for (size_t i = 0; i < all->own->senders.count; i++)
        if (phi_extent_has(all->own->senders.items[i], address))
            return true;
    return false;
}

/* Adds the start of `extent`, as far as that has one use. Returns where it ends. */
static uint64_t add_start(finder *all, const phi_scan_region *region, phi_extent extent)
{
    const phi_extents *own = &all->own_extents;
    size_t at = PHI_FIRST_WHERE(i, 0, own->count, own->items[i].end > extent.start);
    if (all->module && extent.start < all->module_end) {
        extent.end = PHI_MIN(extent.end, all->module_end);
        add_of_module(all, region, extent);
    } else if (!is_anonymous(region)) {
        add_with_file(all, region, extent);
    } else if (at < own->count && own->items[at].start <= extent.start) {
        extent.end = PHI_MIN(extent.end, own->items[at].end);
        add_own(all, extent,
                is_of_senders(all, extent.start) ? PHI_STRETCH_RING : PHI_STRETCH_OTHER_OWN);
    } else {
        extent.end = at < own->count ? PHI_MIN(extent.end, own->items[at].start) : extent.end;
        add_anonymous(all, region, extent);
    }
    return extent.end;
}

/* The game may have made these addresses up. */
static void list_own(finder *all, const phi_extents *extents)
{
    for (size_t i = 0; i < extents->count; i++) {
        phi_extent pages = {phi_page_down(extents->items[i].start),
                            phi_page_up(extents->items[i].end)};
        if (pages.start < pages.end)
            *PHI_PUSH(&all->own_extents) = pages;
    }
}

phi_stretches phi_stretches_find(pid_t pid, pid_t tid, const phi_scan_regions *regions,
                                 const phi_own_memory *own, phi_map *module_sizes,
                                 phi_memory_snapshot *snapshot)
{
    finder all = {pid,
                  tid,
                  regions,
                  own,
                  module_sizes,
                  .snapshot = snapshot,
                  .pagemap = phi_proc_open(tid, "pagemap")};
    find_stacks(&all);
    list_own(&all, &own->senders);
    list_own(&all, &own->tables);
    PHI_SORT(&all.own_extents, lower_first);
    for (size_t i = 0; i < regions->count; i++)
        all.has_drop_in |= PHI_FILE_IS(basename(regions->items[i].path), "libpanoheap-malloc");

    /* The list was read in pieces while it changed, so a region may overlap the one before. */
    uint64_t at = 0;
    for (size_t i = 0; i < regions->count; i++) {
        const phi_scan_region *region = &regions->items[i];
        if (region->inode && !region->is_shared && region->extent.start >= all.module_end)
            look_for_module(&all, region);
        for (at = PHI_MAX(at, region->extent.start); at < region->extent.end;)
            at = add_start(&all, region, (phi_extent){at, region->extent.end});
    }
    if (all.pagemap >= 0)
        close(all.pagemap);
    free(all.stacks.items);
    free(all.own_extents.items);
    return all.stretches;
}
