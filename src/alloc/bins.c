/* The region is | page records | live bits | pages |. A page is cut into cells of one bin's size as
 * they are needed, and its free cells are linked through their first bytes. A live bit for each 16
 * bytes marks where a block starts, which is what lets every bad free be refused.
 *
 * Each bin keeps its last few freed cells as spares, which their pages still count as live. Without
 * them, random frees make pages go from full to open and back at nearly every call. Spares come
 * and go in batches, so that most calls find them neither used up nor full. */
#include <errno.h>
#include <string.h>

#include <panoheap/bins.h>

#include "alloc/common.h"
#include "alloc/debug.h"

#define NONE UINT32_MAX

enum {
    GRANULE = 16,
    LINEAR_BINS = 8,
    CELLS_PER_PAGE = 8,
    MIN_PAGE_BYTES = 64 * GRANULE,
    DEFAULT_MAX_BLOCK = 1 << 10,
    BATCH_CELLS = 8,
    LARGEST_MAX_BLOCK = 256 << 10,
};

typedef struct ph_bins_page {
    uint32_t first_free; /* an offset in the page, or NONE */
    uint32_t cut_bytes, cell_bytes;
    uint32_t live, cells, bin;
    uint32_t next, previous; /* among its bin's pages with room; `next` also among the empty */
} page;

/* Four bins to each doubling; below 128 that gives steps of one granule. It has no branch, because
 * sizes come in no predictable order. */
PHI_INLINE unsigned bin_of(size_t size)
{
    unsigned step_shift = phi_log2((size - 1) | (size_t)4 * GRANULE) - 2;
    return (step_shift - 4) * 4 + (unsigned)((size - 1) >> step_shift);
}

static uint32_t bytes_of(unsigned bin)
{
    if (bin < LINEAR_BINS)
        return (bin + 1) * GRANULE;
    bin -= LINEAR_BINS;
    return (5 + bin % 4) << (5 + bin / 4);
}

/* The same two for the sizes up to the default limit, by (size - 1) / GRANULE. */
/* clang-format off */
static const struct {
    uint16_t bin, bytes;
} usual_sizes[DEFAULT_MAX_BLOCK / GRANULE] = {
    {0, 16}, {1, 32}, {2, 48}, {3, 64}, {4, 80}, {5, 96}, {6, 112}, {7, 128},
    [8 ... 9] = {8, 160},    [10 ... 11] = {9, 192},  [12 ... 13] = {10, 224}, [14 ... 15] = {11, 256},
    [16 ... 19] = {12, 320}, [20 ... 23] = {13, 384}, [24 ... 27] = {14, 448}, [28 ... 31] = {15, 512},
    [32 ... 39] = {16, 640}, [40 ... 47] = {17, 768}, [48 ... 55] = {18, 896}, [56 ... 63] = {19, 1024},
};
/* clang-format on */

int ph_bins_init(ph_bins *bins, const ph_bins_desc *desc)
{
    *bins = (ph_bins){.fallback = desc->fallback, .first_empty_page = NONE};
    memset(bins->first_page, 0xff, sizeof bins->first_page);
    size_t max_block = desc->max_block_bytes ? desc->max_block_bytes : DEFAULT_MAX_BLOCK;
    if (phi_allocator_prepare(&bins->allocator, PHI_COMMON_DESC(desc)) ||
        max_block > LARGEST_MAX_BLOCK)
        return -EINVAL;

    bins->page_shift = phi_log2(PHI_MAX(max_block * CELLS_PER_PAGE, MIN_PAGE_BYTES) - 1) + 1;
    size_t page_bytes = (size_t)1 << bins->page_shift, bits_bytes = page_bytes / GRANULE / 8;
    size_t align = page_bytes / CELLS_PER_PAGE, padding = align + sizeof(uint64_t);
    ph_region rest = desc->region;
    if (rest.bytes < padding + page_bytes + bits_bytes + sizeof(page))
        return -ENOMEM;
    size_t count = PHI_MIN((rest.bytes - padding) / (page_bytes + bits_bytes + sizeof(page)),
                           (size_t)NONE * GRANULE / page_bytes);
    bins->pages = phi_carve(&rest, count, sizeof(page), sizeof(uint64_t));
    bins->live_bits = phi_carve(&rest, count, bits_bytes, sizeof(uint64_t));
    bins->blocks = phi_carve(&rest, count, page_bytes, align);
    bins->page_count = (uint32_t)count;
    bins->max_block_bytes = (uint32_t)max_block;
    if (!bins->allocator.watched)
        bins->max_fast_bytes = (uint32_t)PHI_MIN(max_block, (size_t)DEFAULT_MAX_BLOCK);
    phi_allocator_open(&bins->allocator, PHI_KIND_BINS,
                       (ph_region){bins->blocks, count * page_bytes});
    return 0;
}

void ph_bins_fini(ph_bins *bins)
{
    if (bins->allocator.debug)
        ph_allocator_check(&bins->allocator);
    phi_allocator_close(&bins->allocator);
    bins->max_block_bytes = bins->max_fast_bytes = 0;
    bins->pages_touched = 0;
}

static size_t offset_of(const ph_bins *bins, uint32_t index)
{
    return (size_t)index << bins->page_shift;
}

PHI_INLINE bool is_live(const ph_bins *bins, size_t offset)
{
    return PHI_LIKELY(offset % GRANULE == 0) &&
           bins->live_bits[offset / GRANULE / 64] >> (offset / GRANULE % 64) & 1;
}

PHI_INLINE void flip_live(ph_bins *bins, size_t offset)
{
    bins->live_bits[offset / GRANULE / 64] ^= (uint64_t)1 << (offset / GRANULE % 64);
}

PHI_INLINE void copy_link(const ph_bins *bins, void *to, const void *from)
{
    if (PHI_UNLIKELY(bins->allocator.debug))
        phi_debug_copy(to, from, sizeof(uint32_t));
    else
        memcpy(to, from, sizeof(uint32_t));
}

static void list_page(ph_bins *bins, uint32_t index)
{
    page *p = &bins->pages[index];
    p->previous = NONE;
    p->next = bins->first_page[p->bin];
    if (p->next != NONE)
        bins->pages[p->next].previous = index;
    bins->first_page[p->bin] = index;
}

static void unlist_page(ph_bins *bins, const page *p)
{
    if (p->next != NONE)
        bins->pages[p->next].previous = p->previous;
    *(p->previous != NONE ? &bins->pages[p->previous].next : &bins->first_page[p->bin]) = p->next;
}

static uint32_t open_page(ph_bins *bins, unsigned bin)
{
    uint32_t index = bins->first_empty_page, page_bytes = 1u << bins->page_shift;
    if (index != NONE) {
        bins->first_empty_page = bins->pages[index].next;
    } else if (bins->pages_touched < bins->page_count) {
        index = bins->pages_touched++;
        memset(&bins->live_bits[offset_of(bins, index) / GRANULE / 64], 0,
               page_bytes / GRANULE / 8);
    } else {
        return NONE;
    }
    bins->pages[index] = (page){.first_free = NONE,
                                .cell_bytes = bytes_of(bin),
                                .cells = page_bytes / bytes_of(bin),
                                .bin = bin};
    list_page(bins, index);
    return index;
}

static void return_cell(ph_bins *bins, size_t offset)
{
    uint32_t index = (uint32_t)(offset >> bins->page_shift);
    page *p = &bins->pages[index];
    copy_link(bins, bins->blocks + offset, &p->first_free);
    p->first_free = (uint32_t)(offset - offset_of(bins, index));
    if (p->live-- == p->cells)
        list_page(bins, index);
    if (p->live == 0) {
        unlist_page(bins, p);
        p->next = bins->first_empty_page;
        bins->first_empty_page = index;
    }
}

PHI_INLINE size_t take_spare(struct ph_bins_spares *spares)
{
    return (size_t)spares->granule[--spares->count] * GRANULE;
}

/* Spares may be all that keeps a page from being empty. */
PHI_COLD static void return_spares(ph_bins *bins)
{
    for (unsigned bin = 0; bin < PH_BIN_COUNT; bin++)
        while (bins->spares[bin].count)
            return_cell(bins, take_spare(&bins->spares[bin]));
}

PHI_NOINLINE static void return_batch(ph_bins *bins, unsigned bin, size_t offset)
{
    for (int i = 1; i < BATCH_CELLS; i++)
        return_cell(bins, take_spare(&bins->spares[bin]));
    return_cell(bins, offset);
}

PHI_INLINE void free_cell(ph_bins *bins, unsigned bin, size_t offset)
{
    struct ph_bins_spares *spares = &bins->spares[bin];
    if (PHI_LIKELY(spares->count < PH_BIN_SPARES))
        spares->granule[spares->count++] = (uint32_t)(offset / GRANULE);
    else
        return_batch(bins, bin, offset);
}

/* The offset of a cell of a page that has room. */
PHI_INLINE size_t take_from_page(ph_bins *bins, uint32_t index)
{
    page *p = &bins->pages[index];
    size_t offset = offset_of(bins, index);
    if (p->first_free != NONE) {
        offset += p->first_free;
        copy_link(bins, &p->first_free, bins->blocks + offset);
        if (p->first_free != NONE && p->first_free >= p->cut_bytes) {
            p->first_free = NONE;
            p->cells = p->live + 1; /* the rest of the list is lost until the page empties */
            phi_fault_at(&bins->allocator, PH_FAULT_WRITE_AFTER_FREE, bins->blocks + offset,
                         "a free block was written to");
        }
    } else {
        offset += p->cut_bytes;
        p->cut_bytes += p->cell_bytes;
    }
    if (++p->live == p->cells)
        unlist_page(bins, p);
    return offset;
}

/* The offset of a cell from one of the bin's pages, or SIZE_MAX. The bin has no spares, and gets
 * some if its pages have more room. */
PHI_NOINLINE static size_t take_cell(ph_bins *bins, unsigned bin)
{
    uint32_t index = bins->first_page[bin];
    if (index == NONE && (index = open_page(bins, bin)) == NONE) {
        return_spares(bins);
        if ((index = open_page(bins, bin)) == NONE)
            return SIZE_MAX;
    }

    size_t offset = take_from_page(bins, index);
    /* They are taken from the end, and should come in the order of their addresses. */
    uint32_t batch[BATCH_CELLS - 1], count = 0;
    while (count < PHI_COUNT(batch) && (index = bins->first_page[bin]) != NONE)
        batch[count++] = (uint32_t)(take_from_page(bins, index) / GRANULE);
    while (count)
        bins->spares[bin].granule[bins->spares[bin].count++] = batch[--count];
    return offset;
}

/* Cells lie at multiples of their size, and a size that is a multiple of `align` gets a bin whose
 * size is too. So rounding the size is all that alignment takes. */
PHI_INLINE void *alloc_cell(ph_bins *bins, size_t size, size_t align)
{
    ph_allocator *allocator = &bins->allocator;
    size_t front = allocator->debug ? PHI_MAX(align, PHI_GUARD_HEAD) : 0, offset;
    unsigned bin = bin_of(phi_align_up(front + size + (front ? PHI_GUARD_TAIL : 0), align));
    if (PHI_LIKELY(bins->spares[bin].count))
        offset = take_spare(&bins->spares[bin]);
    else if ((offset = take_cell(bins, bin)) == SIZE_MAX)
        return NULL;

    char *block = bins->blocks + offset + front;
    flip_live(bins, offset + front);
    if (PHI_UNLIKELY(front))
        phi_guard_arm(allocator, block, (phi_guard){.size = size});
    phi_count_alloc(allocator, block, size, bins->pages[offset >> bins->page_shift].cell_bytes);
    return block;
}

PHI_NOINLINE static void *alloc_slow(ph_bins *bins, size_t size, size_t align)
{
    if (!phi_accept(&bins->allocator, &size, &align))
        return NULL;
    bool small = size <= bins->max_block_bytes &&
                 (align <= bins->max_block_bytes || align <= PH_DEFAULT_ALIGN);
    void *block = small ? alloc_cell(bins, size, align) : NULL;
    if (PHI_LIKELY(block))
        return block;
    if (!phi_is_open(&bins->allocator))
        return NULL;
    if (bins->fallback)
        block =
            (bins->allocator.is_trying ? phi_allocator_try : ph_alloc)(bins->fallback, size, align);
    return block ? block : phi_out_of_room(&bins->allocator, size);
}

void *ph_bins_alloc(ph_bins *bins, size_t size, size_t align)
{
    if (PHI_UNLIKELY(size - 1 >= bins->max_fast_bytes || !phi_is_usual_align(align)))
        return alloc_slow(bins, size, align);
    struct ph_bins_spares *spares = bins->spares + usual_sizes[(size - 1) / GRANULE].bin;
    if (PHI_UNLIKELY(!spares->count))
        return alloc_slow(bins, size, align);
    size_t offset = take_spare(spares);
    flip_live(bins, offset);
    return phi_count_unwatched_alloc(&bins->allocator, bins->blocks + offset,
                                     usual_sizes[(size - 1) / GRANULE].bytes);
}

static bool owns(const ph_bins *bins, const void *block)
{
    return phi_is_within(block, bins->blocks, offset_of(bins, bins->pages_touched));
}

PHI_COLD static bool refuse_block(const ph_bins *bins, const void *block)
{
    return phi_fault_at(&bins->allocator, PH_FAULT_BAD_FREE, block,
                        "not a live block of these bins");
}

/* Not for an address in the bins' own region, which may itself be a block of the fallback. */
static bool is_for_fallback(const ph_bins *bins, const void *block)
{
    const ph_region *own = &bins->allocator.region;
    return bins->fallback && !phi_is_within(block, own->base, own->bytes);
}

PHI_NOINLINE static void free_slow(ph_bins *bins, void *block)
{
    ph_allocator *allocator = &bins->allocator;
    size_t offset = (uintptr_t)block - (uintptr_t)bins->blocks;
    if (PHI_UNLIKELY(!owns(bins, block) || !is_live(bins, offset))) {
        if (is_for_fallback(bins, block))
            ph_free(bins->fallback, block);
        else if (block)
            refuse_block(bins, block);
        return;
    }

    const page *p = &bins->pages[offset >> bins->page_shift];
    size_t cell = offset;
    if (PHI_UNLIKELY(allocator->debug)) {
        size_t size = phi_guard_live_size(allocator, block);
        if (!size)
            return;
        phi_guard_release(allocator, block, size);
        cell -= offset % ((size_t)1 << bins->page_shift) % p->cell_bytes;
    }
    phi_count_free(allocator, block, p->cell_bytes);
    flip_live(bins, offset);
    free_cell(bins, p->bin, cell);
}

void ph_bins_free(ph_bins *bins, void *block)
{
    size_t offset = (uintptr_t)block - (uintptr_t)bins->blocks, index = offset >> bins->page_shift;
    if (PHI_LIKELY(index < bins->pages_touched) && PHI_LIKELY(!bins->allocator.watched) &&
        PHI_LIKELY(is_live(bins, offset))) {
        const page *p = &bins->pages[index];
        flip_live(bins, offset);
        phi_count_unwatched_free(&bins->allocator, p->cell_bytes);
        free_cell(bins, p->bin, offset);
    } else {
        free_slow(bins, block);
    }
}

static void *alloc(ph_allocator *allocator, size_t size, size_t align)
{
    return ph_bins_alloc((ph_bins *)allocator, size, align);
}

static void release(ph_allocator *allocator, void *block)
{
    ph_bins_free((ph_bins *)allocator, block);
}

static bool check_block(ph_allocator *allocator, const void *block, size_t bytes)
{
    const ph_bins *bins = (ph_bins *)allocator;
    if (is_for_fallback(bins, block))
        return phi_allocator_check_block(bins->fallback, block, bytes);
    size_t offset = (uintptr_t)block - (uintptr_t)bins->blocks;
    if (!owns(bins, block) || !is_live(bins, offset))
        return refuse_block(bins, block);
    size_t held_bytes = allocator->debug ? phi_guard_live_size(allocator, block)
                                         : bins->pages[offset >> bins->page_shift].cell_bytes;
    return held_bytes && phi_block_holds(allocator, block, held_bytes, bytes);
}

static bool resize(ph_allocator *allocator, void *block, size_t old_size, size_t new_size)
{
    ph_bins *bins = (ph_bins *)allocator;
    if (!owns(bins, block))
        return bins->fallback && phi_allocator_resize(bins->fallback, block, old_size, new_size);
    size_t offset = (size_t)((char *)block - bins->blocks);
    const page *p = &bins->pages[offset >> bins->page_shift];
    if (allocator->debug || new_size > p->cell_bytes || bin_of(new_size) != p->bin)
        return false;
    phi_count_free(allocator, block, p->cell_bytes);
    phi_count_alloc(allocator, block, new_size, p->cell_bytes);
    return true;
}

/* The offset of the first live block from `offset` on, or of the end of the pages in use. */
static size_t next_live(const ph_bins *bins, size_t offset)
{
    size_t end = offset_of(bins, bins->pages_touched);
    for (size_t bit = offset / GRANULE; bit < end / GRANULE; bit = (bit | 63) + 1) {
        uint64_t bits = bins->live_bits[bit / 64] >> bit % 64;
        if (bits)
            return (bit + (size_t)__builtin_ctzl(bits)) * GRANULE;
    }
    return end;
}

static bool check_free_cells(const ph_bins *bins, uint32_t index)
{
    const page *p = &bins->pages[index];
    const char *start = bins->blocks + offset_of(bins, index), *last = start;
    uint32_t expected = p->cut_bytes / p->cell_bytes - p->live, cell = p->first_free;
    for (; expected && cell < p->cut_bytes && cell % p->cell_bytes == 0; expected--) {
        last = start + cell;
        copy_link(bins, &cell, last);
    }
    return (!expected && cell == NONE) || phi_fault_at(&bins->allocator, PH_FAULT_WRITE_AFTER_FREE,
                                                       last, "a free block was written to");
}

static bool check(ph_allocator *allocator)
{
    const ph_bins *bins = (ph_bins *)allocator;
    size_t in_pages = 0, in_bits = 0, end = offset_of(bins, bins->pages_touched);
    for (uint32_t index = 0; index < bins->pages_touched; index++) {
        const page *p = &bins->pages[index];
        if (p->bin >= PH_BIN_COUNT || p->cell_bytes != bytes_of(p->bin) || p->live > p->cells)
            return phi_fault_at(allocator, PH_FAULT_CORRUPT, p, "a page's record was overwritten");
        if (p->live && !check_free_cells(bins, index))
            return false;
        in_pages += (size_t)p->live * p->cell_bytes;
    }
    for (unsigned bin = 0; bin < PH_BIN_COUNT; bin++)
        in_pages -= (size_t)bins->spares[bin].count * bytes_of(bin);
    for (size_t at = next_live(bins, 0); at < end; at = next_live(bins, at + GRANULE)) {
        if (allocator->debug && !phi_guard_check(allocator, bins->blocks + at))
            return false;
        in_bits += bins->pages[at >> bins->page_shift].cell_bytes;
    }
    return (in_pages == allocator->stats.used_bytes && in_bits == in_pages) ||
           phi_fault_at(allocator, PH_FAULT_CORRUPT, bins->pages,
                        "its pages disagree with its count");
}

static void walk(ph_allocator *allocator, ph_visitor *visit, void *user)
{
    const ph_bins *bins = (ph_bins *)allocator;
    size_t end = offset_of(bins, bins->pages_touched);
    for (size_t at = next_live(bins, 0); at < end; at = next_live(bins, at + GRANULE)) {
        size_t cell_bytes = bins->pages[at >> bins->page_shift].cell_bytes;
        visit(bins->blocks + at, phi_guard_size(allocator, bins->blocks + at, cell_bytes), user);
    }
}

const phi_operations phi_bins_operations = {
    .alloc = alloc,
    .free = release,
    .check_block = check_block,
    .resize = resize,
    .check = check,
    .walk = walk,
};
