#include <errno.h>
#include <sys/mman.h>

#include "alloc/common.h"
#include "base/page.h"

/* Huge pages spare the TLB, and their one drawback, a slow first touch, is paid here. */
static void prefault(char *base, size_t bytes)
{
    madvise(base, bytes, MADV_HUGEPAGE);
    for (size_t at = 0; at < bytes; at += PHI_MIN_PAGE_BYTES)
        ((volatile char *)base)[at] = 0;
}

int ph_region_map(ph_region *region, size_t bytes, unsigned flags)
{
    *region = (ph_region){0};
    if (flags & ~PH_REGION_PREFAULT)
        return -EINVAL;
    void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return -errno;
    if (flags & PH_REGION_PREFAULT)
        prefault(base, bytes);
    *region = (ph_region){base, bytes};
    return 0;
}

void ph_region_unmap(ph_region *region)
{
    if (region->base)
        munmap(region->base, region->bytes);
    *region = (ph_region){0};
}

void *phi_carve(ph_region *rest, size_t count, size_t item_bytes, size_t align)
{
    size_t pad = -(uintptr_t)rest->base & (align - 1), bytes;
    if (!rest->base || __builtin_mul_overflow(count, item_bytes, &bytes) || pad > rest->bytes ||
        bytes > rest->bytes - pad)
        return NULL;
    char *start = (char *)rest->base + pad;
    *rest = (ph_region){start + bytes, rest->bytes - pad - bytes};
    return start;
}

ph_region ph_region_take(ph_region *rest, size_t bytes)
{
    void *base = phi_carve(rest, 1, bytes, PH_CACHE_LINE);
    return (ph_region){base, base ? bytes : 0};
}
