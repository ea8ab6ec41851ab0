#include "present/account_text.h"

#include "base/file_names.h"
#include "present/view.h"
#include "util/text.h"

/* A kind is large from this many bytes and this share of RSS on. */
enum { LARGE_BYTES = 1 << 20, LARGE_SHARE = 20, NAMED_PARTS = 2 };

const char *phi_part_kind_title(enum phi_part_kind kind)
{
    static const char *const titles[PHI_PART_KINDS] = {
        "live blocks",  "held by malloc", "mappings",      "thread stacks",
        "mapped files", "static data",    "shared memory", "unknown"};
    return titles[kind];
}

char *phi_part_name(const phi_scope *scope, const phi_part *part)
{
    if (part->kind == PHI_PART_MAPPING) {
        PHI_AUTO phi_call_site_list calls = {0};
        phi_stack_visible(scope->callstacks, part->stack, 1, &calls);
        return phi_call_site_label(calls.count ? calls.items[0] : NULL);
    }
    return phi_strdup(*part->name                        ? part->name
                      : part->kind == PHI_PART_STACK     ? "other threads"
                      : part->kind == PHI_PART_UNKNOWN   ? "anonymous memory"
                      : part->kind == PHI_PART_ALLOCATOR ? "malloc's own and free memory"
                                                         : phi_part_kind_title(part->kind));
}

static char *name_largest(const phi_scope *scope, const phi_split *split, enum phi_part_kind kind)
{
    char *text = phi_strdup("");
    size_t count = 0;
    for (size_t i = 0; i < split->parts.count; i++) {
        const phi_part *part = &split->parts.items[i];
        if (part->kind != kind || !part->resident_bytes || count++ >= NAMED_PARTS)
            continue;
        PHI_AUTO char *name = phi_part_name(scope, part);
        phi_append(&text, "%s%s %s", *text ? ", " : "", *name == '/' ? phi_file_name(name) : name,
                   phi_show_bytes(part->resident_bytes).text);
    }
    if (count > NAMED_PARTS)
        phi_append(&text, " and %zu more", count - NAMED_PARTS);
    return text;
}

static char *describe_mappers(const phi_scope *scope, const phi_split *split)
{
    uint64_t by_party[PHI_PARTIES] = {0};
    for (size_t i = 0; i < split->parts.count; i++) {
        const phi_part *part = &split->parts.items[i];
        if (part->kind == PHI_PART_MAPPING)
            by_party[phi_party_of(scope->callstacks, part->stack)] += part->resident_bytes;
    }
    return phi_describe_parties(by_party, phi_show_bytes);
}

char *phi_part_kind_detail(const phi_scope *scope, const phi_split *split, enum phi_part_kind kind)
{
    if (kind == PHI_PART_HEAP)
        return phi_describe_parties(split->heap_by_party, phi_show_bytes);
    if (kind == PHI_PART_MAPPING)
        return describe_mappers(scope, split);
    if (kind != PHI_PART_ALLOCATOR)
        return name_largest(scope, split, kind);
    if (phi_scope_sample_bytes(scope))
        return NULL;
    return phi_format("%s beside and between blocks, %s in pages without any",
                      phi_show_bytes(split->totals.by_kind[kind] - split->free_page_bytes).text,
                      phi_show_bytes(split->free_page_bytes).text);
}

/* The trace and the process, as a suggested command needs them; to be freed. */
static char *operands_of(const phi_scope *scope)
{
    char *operands = phi_scope_operands(scope);
    if (scope->typed.process) {
        PHI_AUTO char *word = phi_text_quoted(scope->typed.process);
        phi_append(&operands, " --process %s", word);
    }
    if (scope->typed.frames) {
        PHI_AUTO char *word = phi_text_quoted(scope->typed.frames);
        phi_append(&operands, " --frames %s", word);
    }
    return operands;
}

char *phi_part_kind_next_step(const phi_scope *scope, const phi_split *split,
                              enum phi_part_kind kind)
{
    uint64_t bytes = split->totals.by_kind[kind];
    if (bytes < PHI_MAX((uint64_t)LARGE_BYTES, split->totals.rss_bytes / LARGE_SHARE))
        return NULL;
    PHI_AUTO char *trace = operands_of(scope);
    uint32_t frame = split->totals.frame;
    switch (kind) {
    case PHI_PART_HEAP:
        return phi_format("`panoheap peak %s --from %u --to %u` shows who holds them", trace, frame,
                          frame);
    case PHI_PART_ALLOCATOR:
        if (phi_scope_sample_bytes(scope))
            return phi_strdup("a recording without --sample tells free pages from fragmentation");
        return phi_format("%s; `panoheap replay %s` tries other allocators on this run",
                          split->free_page_bytes > bytes / 2
                              ? "most is free pages, which glibc's malloc_trim(0) gives back"
                              : "most is headers and fragmentation, which pools avoid",
                          trace);
    case PHI_PART_MAPPING:
        return phi_format("`panoheap leaks %s --heap mapped` shows which stacks keep mapping more",
                          trace);
    case PHI_PART_STACK:
        return phi_strdup(
            "a stack stays as large as it ever was; look for deep recursion and large "
            "local arrays");
    case PHI_PART_FILE:
        return phi_strdup("the kernel can drop unchanged pages and read them again; for assets, "
                          "madvise(MADV_DONTNEED) does so at once");
    case PHI_PART_STATIC:
        return phi_strdup("`nm --size-sort -S FILE` lists a module's largest variables");
    case PHI_PART_SHARED:
        return phi_strdup("other processes or a device may hold the same pages; unmap the buffers "
                          "that are no longer needed");
    default:
        if (scope->trace->is_attached)
            return phi_strdup("it is from before --pid attached; record the game from its start");
        return split->totals.rss_bytes == bytes
                   ? NULL
                   : phi_strdup("it was mapped without libc's mmap, or while recording was paused; "
                                "`strace -k -e mmap` finds raw system calls");
    }
}

char *phi_split_gpu_place(const phi_split *split)
{
    if (!split->gpu_bytes)
        return NULL;
    char *text = phi_format("GPU memory, %s, is not added:", phi_show_bytes(split->gpu_bytes).text);
    bool is_all_software = split->software_gpu_bytes == split->gpu_bytes;
    if (split->software_gpu_bytes)
        phi_append(
            &text,
            " the driver renders in software, so %s lies in the driver's live blocks and mappings.",
            is_all_software ? "it" : phi_show_bytes(split->software_gpu_bytes).text);
    if (!is_all_software)
        phi_append(&text,
                   " %s outside RSS, except for what is mapped as shared memory. A built-in GPU "
                   "takes it from the same RAM.",
                   split->software_gpu_bytes ? "The rest lies" : "it lies");
    return text;
}

size_t phi_part_kinds_rank(const phi_split *split, enum phi_part_kind kinds[PHI_PART_KINDS])
{
    const uint64_t *bytes = split->totals.by_kind;
    size_t count = 0;
    for (int kind = 0; kind < PHI_PART_KINDS; kind++) {
        if (!bytes[kind])
            continue;
        size_t at = count++;
        for (; at && bytes[kinds[at - 1]] < bytes[kind]; at--)
            kinds[at] = kinds[at - 1];
        kinds[at] = kind;
    }
    return count;
}

uint64_t phi_part_kind_error(const phi_scope *scope, const phi_split *split,
                             enum phi_part_kind kind)
{
    return kind <= PHI_PART_ALLOCATOR
               ? phi_error_bytes(phi_scope_sample_bytes(scope), split->heap_variance)
               : 0;
}
