/* Size-binned free lists, for many small blocks of mixed sizes.
 *
 * Use it under a script interpreter, strings or containers. Blocks have no header. Sizes round up
 * to 16 bytes until 128 and by less than 25% above. Each page serves one size, and an empty page
 * can serve any. Give it a `fallback` for large blocks.
 *
 *     static char memory[1 << 20];
 *     ph_bins bins;
 *     ph_bins_desc desc = PH_DEFAULTS;
 *     desc.name = "strings";
 *     desc.region = ph_region_of(memory, sizeof memory);
 *     ph_bins_init(&bins, &desc);
 *     char *text = (char *)ph_bins_alloc(&bins, 24, 0);
 *     text[23] = 0;
 *     ph_bins_free(&bins, text);
 *     ph_bins_fini(&bins);
 */
#ifndef PANOHEAP_BINS_H
#define PANOHEAP_BINS_H

#include <panoheap/allocator.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ph_bins_desc {
    const char *name;
    ph_region region;
    ph_context *context;
    bool debug;
    /* Default 1 KiB, at most 256 KiB. A page is 8 times this, rounded up to a power of two. */
    size_t max_block_bytes;
    /* Serves, and counts, what is too large or no longer fits. May be null. */
    ph_allocator *fallback;
} ph_bins_desc;

#define PH_BIN_COUNT 60
#define PH_BIN_SPARES 31

struct ph_bins_spares {
    uint32_t count, granule[PH_BIN_SPARES];
};

typedef struct ph_bins {
    ph_allocator allocator;
    char *blocks;
    struct ph_bins_page *pages;
    uint64_t *live_bits;
    uint32_t max_block_bytes, max_fast_bytes;
    ph_allocator *fallback;
    uint32_t page_shift, page_count, pages_touched, first_empty_page;
    uint32_t first_page[PH_BIN_COUNT]; /* of those with room */
    struct ph_bins_spares spares[PH_BIN_COUNT];
} ph_bins;

int ph_bins_init(ph_bins *bins, const ph_bins_desc *desc);
void ph_bins_fini(ph_bins *bins);

/* A size or alignment above `max_block_bytes` goes to the fallback. Returns null and changes
 * nothing if the block fits nowhere.
 * Cost: O(1), no system call; before it gives up, it sorts out at most 1,860 spare cells.
 * Threads: one at a time. */
void *ph_bins_alloc(ph_bins *bins, size_t size, size_t align);

/* Accepts null. Anything else that is not a live block is a fault, in every mode.
 * Cost: O(1).  Threads: one at a time. */
void ph_bins_free(ph_bins *bins, void *block);

#ifdef __cplusplus
}
#endif

#endif
