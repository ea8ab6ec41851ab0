#include "analysis/panorama/fragmentation.h"

#include "util/sort.h"

#include <stdlib.h>

/* A hole of up to this many cells is part of its region. */
enum { HOLE_CELLS = 256 };

/* The low bits of a key; a trace's addresses leave room for them. */
enum { IN_PEAK = 1 << PHI_LAYOUT_PEAK, IN_END = 1 << PHI_LAYOUT_END, IS_LARGE = 4, FLAG_BITS = 3 };

typedef struct {
    uint64_t address, size;
    uint32_t cell;
} extent;

static extent unpack(const phi_fragmentation *self, const phi_packed_extent *packed)
{
    return (extent){packed->key >> FLAG_BITS,
                    packed->key & IS_LARGE ? self->large_sizes.items[packed->size] : packed->size,
                    packed->cell};
}

static void mark_moment(phi_fragmentation *self, unsigned layout, uint32_t frame)
{
    self->layouts[layout].frame = frame;
    self->layouts[layout].moment = ++self->moments;
    self->layouts[layout].last_id = self->last_id;
}

/* What was freed so far is no part of the new peak. */
static void mark_peak(phi_fragmentation *self, uint32_t frame)
{
    self->peak_bytes = self->live_bytes;
    mark_moment(self, PHI_LAYOUT_PEAK, frame);
    size_t kept = self->extents_before_peak;
    for (size_t i = kept; i < self->extents.count; i++) {
        self->extents.items[i].key &= ~(uint64_t)IN_PEAK;
        if (self->extents.items[i].key & IN_END)
            self->extents.items[kept++] = self->extents.items[i];
    }
    self->extents.count = self->extents_before_peak = kept;
    self->large_sizes.count = kept ? self->large_sizes.count : 0;
}

static void offer(phi_fragmentation *self, const phi_block *block)
{
    const uint64_t *moved = self->moved.count ? phi_map_find(&self->moved, block->id) : NULL;
    uint64_t flags = 0;
    for (unsigned i = 0; i < PHI_LAYOUTS; i++)
        flags |= (uint64_t)(block->id <= self->layouts[i].last_id &&
                            (!moved || *moved < self->layouts[i].moment))
                 << i;
    if (!flags)
        return;
    uint32_t category = phi_breakdown_classify(self->breakdown, block);
    phi_packed_extent packed = {block->address << FLAG_BITS | flags, (uint32_t)block->size,
                                phi_stats_site(&self->breakdown->stats, category, block->stack)};
    if (block->size > UINT32_MAX) {
        packed.key |= IS_LARGE;
        packed.size = (uint32_t)self->large_sizes.count;
        *PHI_PUSH(&self->large_sizes) = block->size;
    }
    *PHI_PUSH(&self->extents) = packed;
}

PHI_INLINE void change_live(phi_fragmentation *self, const phi_event *event)
{
    self->last_id = PHI_MAX(self->last_id, event->block.id);
    self->live_bytes += phi_live_change(event);
    if (self->live_bytes > self->peak_bytes && self->begun)
        mark_peak(self, event->frame);
}

static void feed_calls(void *context, phi_calls calls)
{
    phi_fragmentation *self = context;
    const phi_layout *peak = &self->layouts[PHI_LAYOUT_PEAK], *end = &self->layouts[PHI_LAYOUT_END];
    for (size_t i = 0; i < calls.count; i++) {
        const phi_event *event = phi_calls_at(calls, i);
        /* Only a block that is freed can be older than a moment. */
        if (event->block.id <= PHI_MAX(peak->last_id, end->last_id))
            offer(self, &event->block);
        change_live(self, event);
    }
}

static void feed(void *context, const phi_event *event)
{
    phi_fragmentation *self = context;
    if (event->kind == PHI_EVENT_INHERIT) {
        change_live(self, event);
    } else if (event->kind == PHI_EVENT_MOVE) {
        offer(self, &event->block);
        *phi_map_put(&self->moved, event->block.id) = self->moments;
    } else if (event->kind == PHI_EVENT_FRAME && event->frame == self->last_frame && self->begun) {
        mark_moment(self, PHI_LAYOUT_END, event->frame);
    }
}

static void begin(void *context)
{
    phi_fragmentation *self = context;
    self->begun = true;
    mark_peak(self, self->breakdown->scope->from.frame);
}

static uint64_t last_byte(extent block) { return block.address + phi_excess(block.size, 1); }

/* How much of the block lies in one page or cell of the map, which it must touch. */
static uint64_t overlap(extent block, uint64_t unit, unsigned log2)
{
    uint64_t first = unit << log2, last = first + ((1ull << log2) - 1);
    return PHI_MIN(last_byte(block), last) - PHI_MAX(block.address, first) + (block.size > 0);
}

static int compare_pins(const void *left, const void *right)
{
    const phi_pin *a = left, *b = right;
    int order = phi_descending(a->pages, b->pages) ?: phi_descending(a->alone, b->alone);
    return order ?: phi_descending(b->site.stack, a->site.stack);
}

/* Goes through the pages of one layout, lowest first. */
typedef struct {
    phi_layout *layout;
    const phi_site_stats *cells;
    unsigned page_log2;
    phi_map pin_of_stack;
    uint64_t page;
    PHI_VECTOR(extent) blocks; /* that touch the page */
} page_walk;

static phi_pin *pin_of(page_walk *walk, const phi_site_stats *cell)
{
    size_t position = phi_map_number(&walk->pin_of_stack, cell->stack) - 1;
    if (position == walk->layout->pins.count)
        *PHI_PUSH(&walk->layout->pins) =
            (phi_pin){{.stack = cell->stack, .category = cell->category}, .last_page = UINT64_MAX};
    return &walk->layout->pins.items[position];
}

static void pin_page(page_walk *walk)
{
    const extent *blocks = walk->blocks.items;
    uint64_t page = walk->page;
    bool is_shared = false;
    for (size_t i = 0; i < walk->blocks.count; i++)
        is_shared |= walk->cells[blocks[i].cell].stack != walk->cells[blocks[0].cell].stack;
    walk->layout->sparse_pages++;
    for (size_t i = 0; i < walk->blocks.count; i++) {
        phi_pin *pin = pin_of(walk, &walk->cells[blocks[i].cell]);
        if (pin->last_page != page - 1 || blocks[i].address >> walk->page_log2 == page)
            phi_amount_add(&pin->site.amount, (phi_amount){blocks[i].size, 1});
        pin->pages += pin->last_page != page;
        pin->alone += pin->last_page != page && !is_shared;
        pin->last_page = page;
    }
}

static void turn_page(page_walk *walk, uint64_t next_page)
{
    uint64_t used_bytes = 0, page_bytes = 1ull << walk->page_log2;
    for (size_t i = 0; i < walk->blocks.count; i++) {
        extent block = walk->blocks.items[i];
        used_bytes +=
            block.size < page_bytes ? overlap(block, walk->page, walk->page_log2) : page_bytes;
    }
    if (walk->blocks.count && used_bytes <= page_bytes / 4)
        pin_page(walk);
    walk->layout->pages += walk->blocks.count != 0;
    walk->blocks.count = 0;
    walk->page = next_page;
}

static void count_pages(phi_fragmentation *self, unsigned which)
{
    phi_layout *layout = &self->layouts[which];
    page_walk walk = {.layout = layout,
                      .page_log2 = self->page_log2,
                      .cells = self->breakdown->stats.sites.items};
    for (size_t i = 0; i < self->extents.count; i++) {
        if (!(self->extents.items[i].key >> which & 1))
            continue;
        extent block = unpack(self, &self->extents.items[i]);
        if (block.address >> self->page_log2 > walk.page)
            turn_page(&walk, block.address >> self->page_log2);
        *PHI_PUSH(&walk.blocks) = block;
        uint64_t last_page = last_byte(block) >> self->page_log2;
        if (last_page > walk.page) {
            layout->pages += last_page - walk.page - 1; /* those in between are full */
            turn_page(&walk, last_page);
            *PHI_PUSH(&walk.blocks) = block;
        }
    }
    turn_page(&walk, 0);
    phi_map_fini(&walk.pin_of_stack);
    free(walk.blocks.items);
    PHI_SORT(&layout->pins, compare_pins);
}

/* Covers the blocks of both layouts; false if that takes too many cells of this size. */
static bool lay_regions(phi_fragmentation *self)
{
    self->regions.count = self->cells = 0;
    phi_map_region *region = NULL;
    for (size_t i = 0; i < self->extents.count; i++) {
        extent block = unpack(self, &self->extents.items[i]);
        uint64_t cell = block.address >> self->cell_log2;
        if (!region || cell > region->first_cell + region->cells + HOLE_CELLS) {
            region = PHI_PUSH(&self->regions);
            *region = (phi_map_region){cell, 0};
        }
        uint64_t needed = (last_byte(block) >> self->cell_log2) - region->first_cell + 1;
        self->cells += phi_excess(needed, region->cells);
        region->cells = PHI_MAX(region->cells, needed);
        if (self->cells > self->cells_max)
            return false;
    }
    return true;
}

static void fill_cells(phi_fragmentation *self, unsigned which)
{
    phi_layout *layout = &self->layouts[which];
    uint64_t *cells = layout->cell_bytes = phi_zalloc(self->cells + 1, sizeof *cells);
    const phi_map_region *region = self->regions.items;
    for (size_t i = 0; i < self->extents.count; i++) {
        if (!(self->extents.items[i].key >> which & 1))
            continue;
        extent block = unpack(self, &self->extents.items[i]);
        uint64_t cell = block.address >> self->cell_log2;
        for (; cell >= region->first_cell + region->cells; region++)
            cells += region->cells;
        for (; cell <= last_byte(block) >> self->cell_log2; cell++)
            cells[cell - region->first_cell] += overlap(block, cell, self->cell_log2);
        phi_amount_add(&layout->live, (phi_amount){block.size, 1});
    }
}

static void stop(void *context, const phi_pass *pass)
{
    phi_fragmentation *self = context;
    if (!self->layouts[PHI_LAYOUT_END].frame)
        mark_moment(self, PHI_LAYOUT_END, self->breakdown->stats.frame);
    size_t cursor = 0;
    for (const phi_block *block; (block = phi_pass_next_live(pass, &cursor));)
        offer(self, block);
    phi_sort_by_key(self->extents.items, self->extents.count, sizeof *self->extents.items);
    while (!lay_regions(self))
        self->cell_log2++;
    for (unsigned which = 0; which < PHI_LAYOUTS; which++) {
        count_pages(self, which);
        fill_cells(self, which);
    }
    free(self->extents.items);
    self->extents = (__typeof__(self->extents)){0};
}

static void release(void *context)
{
    phi_fragmentation *self = context;
    for (size_t i = 0; i < PHI_LAYOUTS; i++) {
        free(self->layouts[i].pins.items);
        free(self->layouts[i].cell_bytes);
    }
    free(self->regions.items);
    free(self->extents.items);
    free(self->large_sizes.items);
    phi_map_fini(&self->moved);
}

void phi_fragmentation_init(phi_fragmentation *self, phi_query *query, phi_breakdown *breakdown,
                            size_t cells_max)
{
    const phi_scope *scope = breakdown->scope;
    unsigned page_log2 = (unsigned)__builtin_ctz(scope->trace->recording.page_bytes);
    *self = (phi_fragmentation){.cell_log2 = page_log2,
                                .page_log2 = page_log2,
                                .breakdown = breakdown,
                                .cells_max = PHI_MAX(cells_max, 2),
                                .last_frame = PHI_MIN(scope->to.frame, scope->frames)};
    if (scope->heap.kind->lacks_addresses || phi_scope_sample_bytes(scope))
        return phi_query_add(query, (phi_consumer){self, .release = release});
    phi_query_add(query, (phi_consumer){self, .reads_addresses = true, .feed = feed,
                                        .feed_calls = feed_calls, .begin = begin, .stop = stop,
                                        .release = release});
}
