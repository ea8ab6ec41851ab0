/* A relocating heap: blocks sit behind handles, so it can close the holes a little in each frame.
 *
 * Use it for streamed assets in a long session. Blocks are moved with memmove, so they must not
 * point into themselves or each other. A pinned block stays put. The hole below it is filled
 * with later blocks that fit it and the budget. ph_alloc gives blocks that are pinned until
 * ph_free.
 *
 *     static char memory[1 << 20];
 *     ph_reloc assets;
 *     ph_reloc_desc desc = PH_DEFAULTS;
 *     desc.name = "assets";
 *     desc.region = ph_region_of(memory, sizeof memory);
 *     ph_reloc_init(&assets, &desc);
 *     ph_reloc_handle grass = ph_reloc_alloc(&assets, 400000, 0);
 *     ph_reloc_handle rock = ph_reloc_alloc(&assets, 300000, 0);
 *     ph_reloc_free(&assets, grass);
 *     assert(!ph_reloc_get(&assets, ph_reloc_alloc(&assets, 600000, 0)));
 *     while (!ph_reloc_is_compact(&assets))
 *         ph_reloc_defragment(&assets, 64 << 10);               // once a frame
 *     assert(ph_reloc_get(&assets, ph_reloc_alloc(&assets, 600000, 0)));
 *     assert(ph_reloc_get(&assets, rock));
 *     ph_reloc_fini(&assets);
 */
#ifndef PANOHEAP_RELOC_H
#define PANOHEAP_RELOC_H

#include <panoheap/allocator.h>
#include <panoheap/slots.h>

#ifdef __cplusplus
extern "C" {
#endif

/* All zeros is the null handle. */
typedef struct ph_reloc_handle {
    uint32_t index, generation;
} ph_reloc_handle;

typedef struct ph_reloc_desc {
    const char *name;
    ph_region region;
    ph_context *context;
    bool debug;
    uint32_t max_blocks; /* each takes 48 bytes of the region; default: one for each KiB */
} ph_reloc_desc;

typedef struct ph_reloc {
    ph_allocator allocator;
    ph_slots slots;
    struct ph_reloc_node *nodes;
    uintptr_t end;
    uint32_t swept;   /* the last block that this pass has put in its place */
    uint32_t hole;    /* the block before the largest gap that pins left in this pass */
    bool sweep_again; /* a hole has opened behind it */
    uint32_t moving;  /* the block that is half moved, or PH_NO_SLOT */
    size_t move_distance, moved_bytes;
    uint64_t gap_sizes; /* bit n: first_gap[n] lists gaps of 2^n bytes up to twice that */
    uint32_t first_gap[64];
} ph_reloc;

int ph_reloc_init(ph_reloc *heap, const ph_reloc_desc *desc);
void ph_reloc_fini(ph_reloc *heap);

/* Returns the null handle and changes nothing if no hole is large enough, or no handle is left. It
 * never moves a block.
 * Cost: O(1) if a hole of twice the size exists, else O(holes of about the size).
 * Threads: one at a time, as for every function here. */
ph_reloc_handle ph_reloc_alloc(ph_reloc *heap, size_t size, size_t align);

/* Returns false for a stale or null handle. Freeing a pinned block is a fault.
 * Cost: O(1). */
bool ph_reloc_free(ph_reloc *heap, ph_reloc_handle handle);

/* The block's address until the next ph_reloc_defragment; null for a stale or null handle.
 * Cost: O(1), but for the one block that may be half moved: that move is finished first. */
void *ph_reloc_get(ph_reloc *heap, ph_reloc_handle handle);

/* As ph_reloc_get, and the address holds until the matching unpin, so another thread or a device
 * can use it. Pins nest. Unpinning a block that is not pinned is a fault. */
void *ph_reloc_pin(ph_reloc *heap, ph_reloc_handle handle);
void ph_reloc_unpin(ph_reloc *heap, ph_reloc_handle handle);

/* Slides blocks toward the start, and returns the bytes copied: never more than `budget_bytes`. A
 * block larger than the budget is moved over several calls. It may return 0 before it is done.
 * Cost: O(budget_bytes); it looks at one block for each 64 bytes of the budget. */
size_t ph_reloc_defragment(ph_reloc *heap, size_t budget_bytes);

/* True when there is nothing left to move. Without pins, all free space but padding is then in one
 * piece. Cost: O(1). */
bool ph_reloc_is_compact(const ph_reloc *heap);

#ifdef __cplusplus
}
#endif

#endif
