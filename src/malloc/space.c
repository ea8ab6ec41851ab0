#include "malloc/space.h"

#include "malloc/classes.h"
#include "malloc/system.h"

#include <errno.h>
#include <string.h>

enum {
    FIRST_BYTES = 2 * PHI_HUGE_PAGE,
    STEP_MAX = 256 << 20,
    COVER_STEP =
        256 << 20, /* the tables grow for this much at once, so that most growth is one call */
};

enum { CLASSES, SLABS, RUNS, FREE, DIRTY, RECENT, SURVIVORS, FOREIGN, TABLES };

static const size_t bits_per_unit[TABLES] = {
    [CLASSES] = 8ul * PHI_UNIT_BYTES / PHI_SLAB_BYTES,
    [SLABS] = 8 * sizeof(phi_slab) * PHI_UNIT_BYTES / PHI_SLAB_BYTES,
    [RUNS] = 8 * sizeof(phi_unit_run),
    [FREE] = 1,
    [DIRTY] = 1,
    [RECENT] = 1,
    [SURVIVORS] = PHI_UNIT_BYTES / PHI_CLASS_STEP,
    [FOREIGN] = 1,
};

_Alignas(64) phi_space phi_the_space;

/* The lock on growth has a page of its own, which the kernel zeroes in any copy of the process. So
 * it is free exactly where its holder does not exist, and a child of vfork finds it held. */
static struct {
    PHI_OWN_PAGES atomic_int holder;
} growth_lock;

static struct {
    atomic_bool is_under_way;
    bool interrupted; /* by a fork, so the tables may be longer than noted */
    bool started;
    struct {
        char *start;
        size_t bytes;
    } tables[TABLES];
} growth;

static size_t round_up(size_t bytes, size_t to) { return (bytes + to - 1) / to * to; }

static size_t table_bytes(int table, size_t space_bytes)
{
    return round_up((space_bytes / PHI_UNIT_BYTES * bits_per_unit[table] + 7) / 8,
                    phi_page_bytes());
}

/* What this process writes into the lock; any other value there was left by a parent. Where pages
 * cannot be wiped, as before Linux 4.14, the process ID is the best that there is. */
static int own_mark(void)
{
    enum { UNKNOWN, WIPED, KEPT };
    static atomic_int on_fork;
    int unknown = UNKNOWN;
    if (on_fork == UNKNOWN)
        atomic_compare_exchange_strong(
            &on_fork, &unknown,
            phi_system_wipe_on_fork(&growth_lock, sizeof growth_lock) ? WIPED : KEPT);
    return on_fork == WIPED ? 1 : phi_system_pid();
}

static void lock(void)
{
    int mark = own_mark();
    while (atomic_exchange(&growth_lock.holder, mark) == mark)
        phi_system_nap();
    growth.interrupted |= atomic_exchange(&growth.is_under_way, true);
}

static void unlock(void)
{
    growth.is_under_way = false;
    growth_lock.holder = 0;
}

static int cover(size_t space_bytes)
{
    for (int i = 0; i < TABLES; i++) {
        size_t has = growth.tables[i].bytes,
               needs = table_bytes(i, round_up(space_bytes, COVER_STEP));
        if (needs <= has)
            continue;
        int error = phi_system_map(growth.tables[i].start + has, needs - has, growth.interrupted);
        if (error)
            return error;
        growth.tables[i].bytes = needs;
    }
    return 0;
}

static void place(char *at)
{
    phi_the_space.side_room = at;
    at += PHI_HUGE_PAGE;
    for (int i = 0; i < TABLES; i++) {
        growth.tables[i].start = at;
        growth.tables[i].bytes = 0;
        at += round_up(table_bytes(i, PHI_SPACE_MAX), PHI_HUGE_PAGE);
    }
    phi_space *space = &phi_the_space;
    space->classes = (_Atomic uint8_t *)growth.tables[CLASSES].start;
    space->slabs = (phi_slab *)growth.tables[SLABS].start;
    space->runs = (phi_unit_run *)growth.tables[RUNS].start;
    space->free = (phi_bits *)growth.tables[FREE].start;
    space->dirty = (phi_bits *)growth.tables[DIRTY].start;
    space->recent = (phi_bits *)growth.tables[RECENT].start;
    space->survivors = (phi_bits *)growth.tables[SURVIVORS].start;
    space->base = at;
}

static phi_bits *foreign(void) { return (phi_bits *)growth.tables[FOREIGN].start; }

bool phi_space_stepped_over(size_t unit) { return phi_bits_count(foreign(), unit, unit + 1); }

static void choose_page_size(void *address, size_t bytes, bool resident)
{
    enum phi_switch huge = phi_the_space.settings.huge_pages;
    if (huge != PHI_UNSET || resident)
        phi_system_use_huge_pages(address, bytes, huge != PHI_OFF);
}

bool phi_space_map_again(void *address, size_t bytes, bool replace)
{
    if (phi_system_map(address, bytes, replace) != 0)
        return false;
    choose_page_size(address, bytes, false);
    return true;
}

/* Maps `bytes` at the end, or beyond whatever is in the way, and adds them to the pool. */
static bool extend(size_t bytes, bool resident)
{
    phi_space *space = &phi_the_space;
    size_t start = space->bytes;
    for (size_t skip = PHI_HUGE_PAGE;; start += skip, skip *= 2) {
        if (start > PHI_SPACE_MAX || bytes > PHI_SPACE_MAX - start)
            return false;
        int error = phi_system_map(phi_space_at(start), bytes, false);
        if (!error)
            break;
        if (error != -EEXIST)
            return false;
    }
    if (cover(start + bytes) != 0) {
        phi_system_unmap(phi_space_at(start), bytes);
        return false;
    }
    choose_page_size(phi_space_at(start), bytes, resident);
    if (resident)
        phi_system_prefault(phi_space_at(start), bytes, true);
    phi_bits_set(foreign(), space->bytes / PHI_UNIT_BYTES, start / PHI_UNIT_BYTES);
    space->mapped_bytes += bytes;
    space->bytes = start + bytes;
    phi_bits_set(space->free, start / PHI_UNIT_BYTES, (start + bytes) / PHI_UNIT_BYTES);
    return true;
}

/* The first use of a page of this library's code or data, or of the code that it calls, would be a
 * fault too. */
static void prefault_library(void)
{
    const phi_object *library = phi_object_at((uintptr_t)prefault_library);
    size_t count = 0;
    for (const Elf64_Phdr *at = library ? phi_object_segments(library, &count) : NULL; count--;
         at++)
        if (at->p_type == PT_LOAD)
            phi_system_prefault((const void *)(library->l_addr + at->p_vaddr), at->p_memsz, false);

    extern char data_start[] __asm__("__bss_start") __attribute__((visibility("hidden")));
    extern char data_end[] __asm__("_end") __attribute__((visibility("hidden")));
    phi_system_prefault(data_start, (uintptr_t)data_end - (uintptr_t)data_start, true);
    phi_system_prefault((const void *)memcpy, PHI_MIN_PAGE_BYTES, false);
    phi_system_prefault((const void *)memset, PHI_MIN_PAGE_BYTES, false);
}

static void make_reserve(size_t bytes)
{
    size_t memory_bytes = PHI_MIN(phi_system_memory_bytes(), PHI_SPACE_MAX);
    if (bytes > memory_bytes || !extend(round_up(bytes, PHI_HUGE_PAGE), true)) {
        phi_system_say("running without a reserve, since the system cannot give %zu MiB (it has "
                       "%zu MiB); lower PANOHEAP_MALLOC_RESERVE, or see `ulimit -v`",
                       bytes >> 20, memory_bytes >> 20);
        return;
    }
    phi_the_space.reserve_units = phi_space_bytes() / PHI_UNIT_BYTES;
    for (int i = 0; i < TABLES; i++)
        phi_system_prefault(growth.tables[i].start, table_bytes(i, phi_space_bytes()), true);
    prefault_library();
}

static void start(void)
{
    phi_space *space = &phi_the_space;
    space->settings = phi_malloc_read_settings();
    unsigned attempt = 0;
    do
        place(phi_system_unused_address(attempt++));
    while (cover(FIRST_BYTES) == -EEXIST && attempt < 16);
    if (space->settings.reserve_bytes)
        make_reserve(space->settings.reserve_bytes);
    if (!space->bytes)
        extend(FIRST_BYTES, false);
    growth.started = true;
}

void phi_space_start(void)
{
    if (phi_space_bytes())
        return;
    lock();
    if (!growth.started)
        start();
    unlock();
}

static bool grow(size_t units)
{
    size_t bytes = phi_space_bytes(), end = bytes / PHI_UNIT_BYTES;
    size_t spare = end - phi_bits_last(phi_the_space.free, 0, end, false);
    if (spare >= units)
        return true;

    /* A generous step costs only address space, and makes the next one rare. */
    size_t least = round_up((units - spare) * PHI_UNIT_BYTES, PHI_HUGE_PAGE);
    size_t step = round_up(PHI_MIN(bytes / 2, (size_t)STEP_MAX), PHI_HUGE_PAGE);
    if (!(step > least && extend(step, false)) && !extend(least, false))
        return false;
    phi_the_space.growths++;
    return true;
}

bool phi_space_grow(size_t units, size_t seen_bytes)
{
    lock();
    bool grown = true;
    if (!growth.started)
        start();
    else if (phi_space_bytes() == seen_bytes)
        grown = grow(units);
    unlock();
    return grown;
}
