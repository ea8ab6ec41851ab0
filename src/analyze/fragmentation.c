#include "analyze/fragmentation.h"

#include <stdlib.h>

/* A hole of up to this many cells is part of its region. */
enum { PAGE_BYTES = 1 << PHI_PAGE_LOG2, HOLE_CELLS = 256 };

static void mark_moment(phi_fragmentation *self, phi_layout *layout, uint32_t frame)
{
    layout->frame = frame;
    layout->last_id = self->last_id;
    layout->extents.count = 0;
}

PHI_INLINE void offer(phi_fragmentation *self, const phi_block *block)
{
    for (phi_layout *layout = self->layouts; layout < self->layouts + PHI_LAYOUTS; layout++)
        if (block->id <= layout->last_id)
            *PHI_PUSH(&layout->extents) =
                (phi_extent){block->address, PHI_MIN(block->size, ~block->address), block->stack,
                             block->thread, block->tag};
}

static void feed(void *context, const phi_event *event)
{
    phi_fragmentation *self = context;
    if (event->kind == PHI_EVENT_FREE) {
        offer(self, &event->block);
    } else if (event->kind == PHI_EVENT_ALLOC || event->kind == PHI_EVENT_INHERIT) {
        self->last_id = PHI_MAX(self->last_id, event->block.id);
        uint64_t live_bytes = self->systems->ledger.total.live.bytes;
        if (live_bytes > self->peak_bytes && self->begun) {
            self->peak_bytes = live_bytes;
            mark_moment(self, &self->layouts[PHI_LAYOUT_PEAK], self->systems->ledger.frame);
        }
    } else if (event->kind == PHI_EVENT_FRAME && event->frame == self->last_frame && self->begun) {
        mark_moment(self, &self->layouts[PHI_LAYOUT_END], event->frame);
    }
}

static void begin(void *context)
{
    phi_fragmentation *self = context;
    self->begun = true;
    self->peak_bytes = self->systems->ledger.total.live.bytes;
    mark_moment(self, &self->layouts[PHI_LAYOUT_PEAK], self->systems->ledger.frame);
}

static uint64_t last_byte(const phi_extent *extent)
{
    return extent->address + phi_excess(extent->size, 1);
}

/* How much of the extent lies in one page or cell, which it must touch. */
static uint64_t overlap(const phi_extent *extent, uint64_t unit, unsigned log2)
{
    uint64_t first = unit << log2, last = first + ((1ull << log2) - 1);
    return PHI_MIN(last_byte(extent), last) - PHI_MAX(extent->address, first) + (extent->size > 0);
}

static int compare_extents(const void *left, const void *right)
{
    return phi_descending(((const phi_extent *)right)->address,
                          ((const phi_extent *)left)->address);
}

static int compare_pins(const void *left, const void *right)
{
    const phi_pin *a = left, *b = right;
    int result = phi_descending(a->pages, b->pages);
    result = result ? result : phi_descending(a->alone, b->alone);
    return result ? result : phi_descending(b->site.stack, a->site.stack);
}

static phi_pin *pin_of(phi_fragmentation *self, phi_layout *layout, phi_map *positions,
                       const phi_extent *extent)
{
    size_t position = phi_map_number(positions, extent->stack) - 1;
    if (position == layout->pins.count) {
        phi_block block = {.stack = extent->stack, .thread = extent->thread, .tag = extent->tag};
        phi_site site = {.stack = extent->stack, .account = phi_systems_of(self->systems, &block)};
        *PHI_PUSH(&layout->pins) = (phi_pin){site, .last_page = UINT64_MAX};
    }
    return &layout->pins.items[position];
}

/* The extents from `first` up to `end` are those that touch the page. */
static void judge_page(phi_fragmentation *self, phi_layout *layout, phi_map *positions,
                       uint64_t page, const phi_extent *first, const phi_extent *end)
{
    uint64_t used_bytes = 0;
    bool is_shared = false;
    for (const phi_extent *at = first; at < end; at++) {
        used_bytes += at->size < PAGE_BYTES ? overlap(at, page, PHI_PAGE_LOG2) : PAGE_BYTES;
        is_shared |= at->stack != first->stack;
    }
    if (used_bytes > PHI_SPARSE_BYTES)
        return;
    layout->sparse_pages++;
    for (const phi_extent *at = first; at < end; at++) {
        phi_pin *pin = pin_of(self, layout, positions, at);
        if (pin->last_page != page - 1 || at->address >> PHI_PAGE_LOG2 == page)
            phi_amount_add(&pin->site.amount, (phi_amount){at->size, 1});
        pin->pages += pin->last_page != page;
        pin->alone += pin->last_page != page && !is_shared;
        pin->last_page = page;
    }
}

static void count_pages(phi_fragmentation *self, phi_layout *layout)
{
    phi_map positions = {0};
    const phi_extent *first = layout->extents.items;
    size_t left = layout->extents.count;
    for (uint64_t page = 0; left;) {
        page = PHI_MAX(page, first->address >> PHI_PAGE_LOG2);
        size_t count = 1;
        while (count < left && first[count].address >> PHI_PAGE_LOG2 <= page)
            count++;
        judge_page(self, layout, &positions, page, first, first + count);

        /* Only the last of them can go on; the pages before its last one are full. */
        uint64_t last_page = last_byte(&first[count - 1]) >> PHI_PAGE_LOG2;
        size_t done = count - (last_page > page);
        uint64_t next_page = PHI_MAX(last_page, page + 1);
        layout->pages += next_page - page;
        page = next_page;
        first += done;
        left -= done;
    }
    phi_map_fini(&positions);
    if (layout->pins.count)
        qsort(layout->pins.items, layout->pins.count, sizeof(phi_pin), compare_pins);
}

/* Covers the extents of both layouts; false if that takes too many cells of this size. */
static bool lay_regions(phi_fragmentation *self)
{
    const phi_layout *peak = &self->layouts[PHI_LAYOUT_PEAK], *end = &self->layouts[PHI_LAYOUT_END];
    self->regions.count = self->cells = 0;
    phi_map_region *region = NULL;
    for (size_t i = 0, j = 0; i < peak->extents.count || j < end->extents.count;) {
        bool is_peak = j == end->extents.count ||
                       (i < peak->extents.count &&
                        peak->extents.items[i].address < end->extents.items[j].address);
        const phi_extent *extent = is_peak ? &peak->extents.items[i++] : &end->extents.items[j++];
        uint64_t cell = extent->address >> self->cell_log2;
        if (!region || cell > region->first_cell + region->cells + HOLE_CELLS) {
            region = PHI_PUSH(&self->regions);
            *region = (phi_map_region){cell, 0};
        }
        uint64_t needed = (last_byte(extent) >> self->cell_log2) - region->first_cell + 1;
        self->cells += phi_excess(needed, region->cells);
        region->cells = PHI_MAX(region->cells, needed);
        if (self->cells > self->cells_max)
            return false;
    }
    return true;
}

static void fill_cells(const phi_fragmentation *self, phi_layout *layout)
{
    uint64_t *cells = layout->cell_bytes = phi_zalloc(self->cells + 1, sizeof *cells);
    const phi_map_region *region = self->regions.items;
    for (size_t i = 0; i < layout->extents.count; i++) {
        const phi_extent *extent = &layout->extents.items[i];
        uint64_t cell = extent->address >> self->cell_log2;
        for (; cell >= region->first_cell + region->cells; region++)
            cells += region->cells;
        for (; cell <= last_byte(extent) >> self->cell_log2; cell++)
            cells[cell - region->first_cell] += overlap(extent, cell, self->cell_log2);
        phi_amount_add(&layout->live, (phi_amount){extent->size, 1});
    }
}

static void stop(void *context, const phi_replay *replay)
{
    phi_fragmentation *self = context;
    if (!self->layouts[PHI_LAYOUT_END].frame)
        mark_moment(self, &self->layouts[PHI_LAYOUT_END], self->systems->ledger.frame);
    size_t cursor = 0;
    for (const phi_block *block; (block = phi_replay_next_live(replay, &cursor));)
        offer(self, block);
    for (phi_layout *layout = self->layouts; layout < self->layouts + PHI_LAYOUTS; layout++) {
        if (layout->extents.count)
            qsort(layout->extents.items, layout->extents.count, sizeof(phi_extent),
                  compare_extents);
        count_pages(self, layout);
    }
    while (!lay_regions(self))
        self->cell_log2++;
    for (size_t i = 0; i < PHI_LAYOUTS; i++)
        fill_cells(self, &self->layouts[i]);
}

phi_consumer phi_fragmentation_init(phi_fragmentation *self, phi_systems *systems, size_t cells_max)
{
    const phi_scope *scope = systems->scope;
    *self = (phi_fragmentation){.cell_log2 = PHI_PAGE_LOG2,
                                .systems = systems,
                                .cells_max = PHI_MAX(cells_max, 2),
                                .last_frame = PHI_MIN(scope->to.frame, scope->frames)};
    return (phi_consumer){self, .reads_addresses = true, .feed = feed, .begin = begin,
                          .stop = stop};
}

void phi_fragmentation_fini(phi_fragmentation *self)
{
    for (size_t i = 0; i < PHI_LAYOUTS; i++) {
        free(self->layouts[i].pins.items);
        free(self->layouts[i].cell_bytes);
        free(self->layouts[i].extents.items);
    }
    free(self->regions.items);
}
