/* A piece of memory that the caller owns and lends to an allocator.
 *
 * Any memory will do, at any alignment: a static array, a block from malloc or from another
 * allocator. ph_region_map is for a game that wants no page fault in the middle of a frame.
 *
 *     ph_region all;
 *     if (ph_region_map(&all, 4 << 20, PH_REGION_PREFAULT) != 0)
 *         abort();
 *     ph_region rest = all;
 *     ph_region audio = ph_region_take(&rest, 1 << 20);
 *     assert(audio.bytes == 1 << 20 && rest.bytes == 3 << 20);
 *     ph_region_unmap(&all);
 */
#ifndef PANOHEAP_REGION_H
#define PANOHEAP_REGION_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Two 64-byte lines, because processors fetch lines in pairs. */
#define PH_CACHE_LINE 128

/* Touch every page now, so that no allocation takes the first-touch fault later. It asks for
 * huge pages too, which make scattered accesses faster. */
#define PH_REGION_PREFAULT 1u

typedef struct ph_region {
    void *base;
    size_t bytes;
} ph_region;

static inline ph_region ph_region_of(void *base, size_t bytes)
{
    ph_region region = {base, bytes};
    return region;
}

/* Maps zeroed memory. Returns 0, or -errno and an empty region.
 * Cost: a system call; O(bytes) with PH_REGION_PREFAULT.  Threads: any. */
int ph_region_map(ph_region *region, size_t bytes, unsigned flags);

/* Gives back what ph_region_map made, and empties `region`.
 * Cost: a system call.  Threads: any. */
void ph_region_unmap(ph_region *region);

/* Cuts `bytes`, aligned to PH_CACHE_LINE, off the front of `rest`. If they do not fit it changes
 * nothing and returns an empty region, which every init function refuses.
 * Cost: O(1).  Threads: one at a time. */
ph_region ph_region_take(ph_region *rest, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
