/* The reserved addresses are split among size classes of 1, 2, 4... pages. A class is a row of
 * cells, each four times that size, whose second quarter holds the block. So an address tells its
 * block. */
#include "recorder/guard/pages.h"

#include <fcntl.h>

enum {
    CLASSES = 17,
    CLASS_BITS = 32,
    FIRST_BLOCKS = 4096, /* all of these are chosen, unless a sample was asked for */
    USUAL_SAMPLE = 1000,
    USUAL_MAP_COUNT = 65530,
    SWEEP_COST = 4,
};

/* Above a slot's flags. */
enum {
    SLOT_SWEPT = 1 << 8,  /* the sweeper is reading it, and closes it if it is freed meanwhile */
    SLOT_OPENED = 1 << 9, /* after a fault; the cell stays accessible and is never used again */
};

/* No address is kept, so that a scan for leaks finds no pointer here. */
typedef struct {
    phi_slot slot;
    uint32_t offset, size; /* from the start of its quarter */
    uint64_t swept_stamp;
} cell;

phi_mem_range phi_pages;

static struct {
    cell (*cells)[PHI_GUARD_PAGED_SLOTS];
    _Atomic uint32_t taken[CLASSES]; /* cells are taken in turn, so a freed one rests longest */
    _Atomic uint32_t open, candidates;
    uint32_t open_max;
    size_t page_bytes;
    size_t swept; /* the sweep's cursor: class * PHI_GUARD_PAGED_SLOTS + index */
} pool;

static size_t quarter_bytes(size_t class) { return pool.page_bytes << class; }

static size_t cell_count(size_t class)
{
    return PHI_MIN(((size_t)1 << CLASS_BITS) / 4 / quarter_bytes(class),
                   (size_t)PHI_GUARD_PAGED_SLOTS);
}

static phi_mem_range extent(size_t class, size_t index)
{
    size_t bytes = 4 * quarter_bytes(class);
    return (phi_mem_range){phi_pages.start + (class << CLASS_BITS) + index * bytes, bytes};
}

static size_t class_at(uintptr_t address) { return (address - phi_pages.start) >> CLASS_BITS; }

static size_t index_at(uintptr_t address)
{
    return (uint32_t)(address - phi_pages.start) / (4 * quarter_bytes(class_at(address)));
}

/* 0 if it cannot be read. This takes a descriptor for a moment, so it is only for start-up. */
static uint64_t read_max_map_count(void)
{
    char text[32] = "";
    long fd = PHI_SYS(openat, AT_FDCWD, "/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    PHI_SYS(read, fd, text, sizeof text - 1);
    PHI_SYS(close, fd);
    return phi_read_decimal(&(const char *){text});
}

bool phi_pages_init(void)
{
    pool.page_bytes = phi_page_bytes();

    /* An open block costs two mappings, and half of them all are left to the game. */
    uint64_t map_count = read_max_map_count();
    pool.open_max = (uint32_t)PHI_MIN((map_count ? map_count : USUAL_MAP_COUNT) / 4,
                                      PHI_GUARD_PAGED_SLOTS / 2u);
    pool.cells = phi_guard_map_table(CLASSES * sizeof *pool.cells);
    size_t bytes = (size_t)CLASSES << CLASS_BITS;
    void *start = pool.cells ? phi_sys_map(bytes, PROT_NONE) : NULL;
    if (start) {
        PHI_SYS(madvise, start, bytes, MADV_NOHUGEPAGE);
        phi_pages = (phi_mem_range){(uintptr_t)start, bytes};
    }
    return start != NULL;
}

static bool read_cell(size_t class, size_t index, phi_guarded *block)
{
    cell *at = &pool.cells[class][index];
    uint32_t word = at->slot;
    uintptr_t start = extent(class, index).start + quarter_bytes(class) + at->offset;
    *block = (phi_guarded){.start = start,
                           .size = at->size,
                           .head_bytes = start & (pool.page_bytes - 1),
                           .tail_bytes = -(start + at->size) & (pool.page_bytes - 1),
                           .word = word,
                           .slot = &at->slot};
    return word & PHI_SLOT_STATE;
}

bool phi_pages_around(uintptr_t address, phi_guarded *block)
{
    return phi_in_range(phi_pages, address) && index_at(address) < cell_count(class_at(address)) &&
           read_cell(class_at(address), index_at(address), block);
}

static phi_mem_range own_pages(const phi_guarded *block)
{
    return (phi_mem_range){block->start - block->head_bytes,
                           block->head_bytes + block->size + block->tail_bytes};
}

PHI_NOINLINE static bool is_called_from_site(void)
{
    const phi_guard_sites *sites = &phi_recorder.session->guard.sites;
    bool is_found = false;
    PHI_WITH_SENDER (sender) {
        unsigned stack = phi_sender_unwind(sender, PHI_CALLER());
        for (uint32_t i = 0; i < PHI_GUARD_SITES_MAX && i < sites->count; i++) {
            const phi_guard_site *site = &sites->items[i];
            phi_mem_range code = {site->start, site->end - site->start + 1};
            is_found |= site->image == phi_recorder.image &&
                        phi_unwind_passes_through(&sender->stacks, &sender->walk, stack, code);
        }
    }
    return is_found;
}

/* The gaps are random, so that a regular pattern of calls cannot hide a site from the sample. */
static bool is_sampled(void)
{
    uint32_t sample = PHI_GUARD.sample;
    if (!sample && pool.candidates < FIRST_BLOCKS)
        return ++pool.candidates;
    sample = sample ? sample : USUAL_SAMPLE;
    if (!phi_guard_thread.until_sample)
        phi_guard_thread.until_sample =
            1 + (uint32_t)((phi_ticks() * 0x9e3779b97f4a7c15u >> 32) % (2 * (uint64_t)sample - 1));
    return !--phi_guard_thread.until_sample;
}

static bool take_room(void)
{
    static atomic_bool has_said;
    if (pool.open++ < pool.open_max)
        return true;
    pool.open--;
    if (!atomic_exchange(&has_said, true))
        phi_send(&(phi_note){PHI_NOTE_NOTICE, PHI_VALUES(PHI_CAVEAT_GUARDS_PARTIAL),
                             .text = "guard pages ran out, so some chosen blocks have only guard "
                                     "words; choose fewer with --guard-site, --guard-size or "
                                     "--guard-sample"});
    return false;
}

static long take_cell(size_t class)
{
    for (size_t tries = cell_count(class); tries; tries--) {
        size_t index = pool.taken[class]++ % cell_count(class);
        phi_slot *slot = &pool.cells[class][index].slot;
        uint32_t word = *slot;
        if ((!word || word == PHI_SLOT_FREED) &&
            atomic_compare_exchange_strong(slot, &word, PHI_SLOT_BUSY))
            return (long)index;
    }
    return -1;
}

static void *open_block(size_t class, size_t size, size_t alignment)
{
    long index = take_cell(class);
    if (index < 0)
        return NULL;
    cell *at = &pool.cells[class][index];
    at->size = (uint32_t)size;
    at->offset =
        PHI_GUARD.pages_before ? 0 : (uint32_t)((quarter_bytes(class) - size) & -alignment);
    at->swept_stamp = 0;
    phi_guarded block;
    read_cell(class, (size_t)index, &block);
    phi_mem_range pages = own_pages(&block);
    if (PHI_SYS(mprotect, pages.start, pages.size, PROT_READ | PROT_WRITE) != 0) {
        at->slot = 0;
        return NULL;
    }
    memset((void *)pages.start, PHI_HEAD_BYTE, block.head_bytes);
    memset((void *)phi_guarded_end(&block), PHI_TAIL_BYTE, block.tail_bytes);
    at->slot = PHI_SLOT_LIVE;
    return (void *)block.start;
}

/* The collector remembers freed paged blocks apart from the others, since they rest longer. */
static void announce(void)
{
    static _Atomic uint32_t told_image;
    phi_sealed_add(&phi_recorder.session->guard.paged_blocks, 1);
    if (!phi_this_thread.is_internal &&
        atomic_exchange(&told_image, phi_recorder.image) != phi_recorder.image) {
        phi_send(&(phi_note){PHI_NOTE_GUARD_PAGES, PHI_VALUES(phi_pages.start, phi_pages.size)});
        phi_guard_announce_tables((phi_mem_range){0});
    }
}

void *phi_pages_allocate(size_t size, size_t alignment)
{
    if (size < PHI_GUARD.size_min || size > PHI_GUARD.size_max || alignment > pool.page_bytes ||
        size > quarter_bytes(CLASSES - 1) || (PHI_GUARD.has_site && !is_called_from_site()) ||
        !is_sampled() || !take_room())
        return NULL;
    uint64_t since = phi_ticks();
    size_t class = 0;
    while (quarter_bytes(class) < size)
        class ++;
    void *block = open_block(class, size, PHI_MAX(alignment, PHI_GUARD.alignment));
    if (!block)
        pool.open--;
    else
        announce();
    phi_guard_thread.own_ticks += phi_ticks() - since;
    return block;
}

/* The last of the freeing thread and the sweeper does this. */
static void shut(const phi_guarded *block)
{
    phi_mem_range pages = own_pages(block);
    if (*block->slot & SLOT_OPENED ||
        (pages.size && (PHI_SYS(mprotect, pages.start, pages.size, PROT_NONE) != 0 ||
                        PHI_SYS(madvise, pages.start, pages.size, MADV_DONTNEED) != 0))) {
        *block->slot = PHI_SLOT_FREED | SLOT_OPENED;
        return;
    }
    *block->slot = PHI_SLOT_FREED;
    pool.open--;
}

void phi_pages_close(const phi_guarded *block)
{
    uint64_t since = phi_ticks();
    if (!(atomic_fetch_or(block->slot, PHI_SLOT_FREED) & SLOT_SWEPT))
        shut(block);
    phi_guard_thread.own_ticks += phi_ticks() - since;
}

static void sweep_cell(size_t class, size_t index, enum phi_fault_check occasion)
{
    phi_guarded block;
    cell *at = &pool.cells[class][index];
    uint32_t word = at->slot;
    if ((word & PHI_SLOT_STATE) != PHI_SLOT_LIVE ||
        !atomic_compare_exchange_strong(&at->slot, &word, word | SLOT_SWEPT))
        return;
    uint64_t stamp = phi_ticks();
    read_cell(class, index, &block);
    if (phi_guarded_state(&block) == PHI_SLOT_LIVE)
        phi_damage_examine(&block, 0, occasion);
    at->swept_stamp = stamp;
    if ((atomic_fetch_and(&at->slot, ~(uint32_t)SLOT_SWEPT) & PHI_SLOT_STATE) == PHI_SLOT_FREED)
        shut(&block);
}

size_t phi_pages_sweep(size_t budget, enum phi_fault_check occasion)
{
    const size_t lap = (size_t)CLASSES * PHI_GUARD_PAGED_SLOTS;
    size_t cost = 0;
    for (size_t left = phi_pages.size ? lap : 0, step; left && cost < budget;
         left -= PHI_MIN(step, left)) {
        size_t class = pool.swept / PHI_GUARD_PAGED_SLOTS,
               index = pool.swept % PHI_GUARD_PAGED_SLOTS;
        step = index < PHI_MIN(pool.taken[class], cell_count(class))
                   ? 1
                   : PHI_GUARD_PAGED_SLOTS - index;
        if (step == 1)
            sweep_cell(class, index, occasion);
        cost += SWEEP_COST;
        pool.swept = (pool.swept + step) % lap;
    }
    return cost;
}

uint64_t phi_pages_swept_stamp(const phi_guarded *block)
{
    return pool.cells[class_at(block->start)][index_at(block->start)].swept_stamp;
}

/* The unwinder starts from a hook's frame, so one is made for a moment where a call at the faulting
 * instruction would have left it.   */
static void report_access(phi_guard_fault *fault, const phi_guarded *block,
                          const ucontext_t *context)
{
    phi_caller frame, *caller = phi_context_caller(context, &frame), saved = *caller;
    *caller = frame;
    phi_damage_report(fault, block, caller);
    *caller = saved; /* a leaf function keeps its locals there */
    phi_damage_abort_if_asked();
}

static bool is_runaway(uintptr_t address)
{
    phi_guarded earlier;
    return address - extent(class_at(address), index_at(address)).start < pool.page_bytes / 2 &&
           phi_pages_around(address - pool.page_bytes, &earlier) && earlier.word & SLOT_OPENED;
}

bool phi_pages_catch(uintptr_t address, const ucontext_t *context)
{
    phi_guarded block;
    enum phi_access access = phi_context_access(context);
    if (access == PHI_ACCESS_EXECUTE || !phi_pages_around(address, &block) || is_runaway(address))
        return false;
    bool is_freed = phi_guarded_state(&block) == PHI_SLOT_FREED;
    bool writes = access == PHI_ACCESS_WRITE;
    if (phi_in_range(own_pages(&block), address) && !is_freed)
        return false; /* the game protected it */

    bool is_before = address < block.start;
    uint32_t known = is_before ? PHI_SLOT_HEAD_KNOWN : PHI_SLOT_TAIL_KNOWN;
    bool is_first = !(atomic_fetch_or(block.slot, SLOT_OPENED | known) & SLOT_OPENED);
    phi_guard_fault fault = {.kind = is_before ? PHI_FAULT_UNDERRUN : PHI_FAULT_OVERRUN,
                             .found_by = writes ? PHI_FOUND_BY_WRITE : PHI_FOUND_BY_READ,
                             .offset = (int64_t)(address - block.start)};
    if (is_freed)
        fault.kind = writes ? PHI_FAULT_WRITE_AFTER_FREE : PHI_FAULT_READ_AFTER_FREE;

    /* A run of writes has passed through the words between the block and the page. */
    const uint8_t *end = (const uint8_t *)phi_guarded_end(&block);
    if (fault.kind == PHI_FAULT_OVERRUN && writes && block.tail_bytes &&
        !(block.word & PHI_SLOT_TAIL_KNOWN) && *end != PHI_TAIL_BYTE)
        fault.offset = (int64_t)block.size;
    if (is_first)
        report_access(&fault, &block, context);

    phi_mem_range all = extent(class_at(address), index_at(address));
    if (PHI_SYS(mprotect, all.start, all.size, PROT_READ | PROT_WRITE) != 0)
        return false;
    if (is_first && is_freed) {
        pool.open++;
        memset((void *)block.start, PHI_FREED_BYTE, block.size);
    }
    return true;
}
