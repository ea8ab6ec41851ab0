#include "malloc/pool.h"

#include "malloc/background.h"
#include "malloc/sparse.h"
#include "malloc/system.h"

/* Past the ceiling, a free gives back its own size and at most this much more. */
enum { CATCH_UP_UNITS = 32 };

/* From here on the system zeroes a block, as it always does for glibc. That costs next to nothing
 * for untouched pages. Smaller blocks may be taken in every frame, so their pages are kept. */
enum { DISCARD_MIN_BYTES = 32 << 20 };

/* Pages are moved only from the first size on. Up to the second, not if that drops resident ones.
 */
enum { MOVE_MIN_UNITS = 16, MOVE_ALWAYS_UNITS = 256 };

enum {
    NOTIFY_UNITS = 32, /* the background thread hears of each that many that are given */
    HURRY_UNITS = 64,  /* and of growth by that many, and by a sixteenth */
};

static _Alignas(64) struct {
    atomic_size_t held;  /* beyond the reserve, and taken or dirty */
    atomic_size_t given; /* in this period */
    atomic_size_t grown; /* the new units taken lately, less those given meanwhile */
    atomic_size_t reach;
} unit_counts;

static atomic_size_t returned_bytes;

static size_t end_unit(void) { return phi_space_bytes() / PHI_UNIT_BYTES; }
static void *address_of(size_t unit) { return phi_space_at(unit * PHI_UNIT_BYTES); }

/* Where the first free run of `units` starts, or `end`. */
static size_t find(size_t from, size_t end, size_t units)
{
    while ((from = phi_bits_next(phi_the_space.free, from, end, true)) + units <= end) {
        size_t stop = phi_bits_next(phi_the_space.free, from, from + units, false);
        if (stop == from + units)
            return from;
        from = stop + 1;
    }
    return end;
}

/* Threads may lose each other's steps, which only delays the hurry. */
static void note_growth(size_t fresh)
{
    size_t held = atomic_fetch_add(&unit_counts.held, fresh), grown = unit_counts.grown + fresh;
    bool is_steady = grown >= HURRY_UNITS + held / 16;
    atomic_store_explicit(&unit_counts.grown, is_steady ? 0 : grown, memory_order_relaxed);
    if (is_steady)
        phi_background_hurry();
}

static void note_given(size_t from, size_t to)
{
    size_t grown = unit_counts.grown;
    if (grown)
        atomic_store_explicit(&unit_counts.grown, grown - PHI_MIN(grown, to - from),
                              memory_order_relaxed);
    size_t more = phi_bits_mark(phi_the_space.recent, from, to);
    if (more && atomic_fetch_add(&unit_counts.given, more) % NOTIFY_UNITS + more >= NOTIFY_UNITS)
        phi_background_notify(phi_pool_held_bytes());
}

static bool claim(size_t from, size_t to)
{
    if (!phi_bits_take(phi_the_space.free, from, to))
        return false;
    size_t beyond = PHI_MAX(from, phi_the_space.reserve_units);
    if (beyond < to) {
        size_t fresh = to - beyond - phi_bits_count(phi_the_space.dirty, beyond, to);
        if (fresh)
            note_growth(fresh);
    }
    size_t reach = unit_counts.reach;
    while (reach < to && !atomic_compare_exchange_weak(&unit_counts.reach, &reach, to)) {
    }
    return true;
}

static void *take_below(size_t end, size_t least, size_t *units)
{
    for (size_t at = 0; (at = find(at, end, least)) < end; at++) {
        size_t to = phi_bits_next(phi_the_space.free, at + least, PHI_MIN(at + *units, end), false);
        if (claim(at, to)) {
            *units = to - at;
            return address_of(at);
        }
    }
    return NULL;
}

void *phi_pool_take_some(size_t least, size_t *units)
{
    return take_below(end_unit(), least, units);
}

void *phi_pool_take_used(size_t units)
{
    size_t reach = unit_counts.reach;
    return take_below(PHI_MAX(reach, phi_the_space.reserve_units), units, &units);
}

void *phi_pool_take(size_t units) { return phi_pool_take_some(units, &units); }

void *phi_pool_take_or_grow(size_t units)
{
    for (;;) {
        size_t seen_bytes = phi_space_bytes();
        void *run = phi_pool_take(units);
        if (run || !phi_space_grow(units, seen_bytes))
            return run;
    }
}

bool phi_pool_lengthen(void *run, size_t units, size_t more)
{
    size_t from = phi_unit_of(run) + units, end = end_unit();
    if (from + more > end && phi_bits_next(phi_the_space.free, from, end, false) == end &&
        find(0, end, units + more) == end)
        phi_space_grow(more, end * PHI_UNIT_BYTES);
    return from + more <= end_unit() && claim(from, from + more);
}

size_t phi_pool_excess(void)
{
    size_t ceiling = phi_the_space.settings.ceiling_bytes / PHI_UNIT_BYTES, held = unit_counts.held;
    size_t allowed = ceiling - PHI_MIN(ceiling, phi_the_space.reserve_units);
    return held - PHI_MIN(held, allowed);
}

void phi_pool_give(void *run, size_t units)
{
    phi_space *space = &phi_the_space;
    size_t first = phi_unit_of(run);
    PHI_ASSERT(!phi_bits_count(space->free, first, first + units));
    phi_bits_mark(space->dirty, first, first + units);
    if (space->settings.background && first + units > space->reserve_units)
        note_given(PHI_MAX(first, space->reserve_units), first + units);
    phi_bits_set(space->free, first, first + units);
    size_t excess = phi_pool_excess();
    if (excess)
        phi_pool_trim(PHI_MIN(excess, units + CATCH_UP_UNITS), false);
}

size_t phi_pool_dirty_bytes(const void *run, size_t units)
{
    size_t first = phi_unit_of(run), from = PHI_MAX(first, phi_the_space.reserve_units);
    return phi_bits_count(phi_the_space.dirty, from, first + units) * PHI_UNIT_BYTES;
}

/* The caller has taken these units, and their pages are gone. Returns how many were dirty. */
static size_t give_clean(size_t from, size_t to)
{
    size_t dirty = phi_bits_count(phi_the_space.dirty, from, to);
    phi_bits_clear(phi_the_space.dirty, from, to);
    phi_bits_set(phi_the_space.free, from, to);
    return dirty;
}

/* Earlier moves have left the run in several mappings, whose ends are found by halving. */
static size_t move_pages(char *to, char *from, size_t units)
{
    size_t done = 0;
    for (size_t piece = units; piece;) {
        size_t offset = done * PHI_UNIT_BYTES;
        int error = phi_system_move(to + offset, from + offset, piece * PHI_UNIT_BYTES);
        if (error && error != -EFAULT)
            break;
        done += error ? 0 : piece;
        piece = error ? piece / 2 : units - done;
    }
    char *rest = to + done * PHI_UNIT_BYTES;
    size_t rest_bytes = (units - done) * PHI_UNIT_BYTES;

    /* Discarding succeeds only if there is no hole. */
    if (rest_bytes && !phi_space_map_again(rest, rest_bytes, true) &&
        !phi_system_discard(rest, rest_bytes))
        phi_system_abort("the system has taken the memory", to);
    return done;
}

size_t phi_pool_move(void *to, void *from, size_t units)
{
    size_t first = phi_unit_of(from);
    if (units < MOVE_MIN_UNITS || PHI_MIN(first, phi_unit_of(to)) < phi_the_space.reserve_units ||
        (units < MOVE_ALWAYS_UNITS && phi_pool_dirty_bytes(to, units) > units * PHI_UNIT_BYTES / 2))
        return 0;
    size_t done = move_pages(to, from, units);
    unit_counts.held -= done;

    /* If the hole cannot be filled, its units stay taken for ever. */
    if (done && phi_space_map_again(from, done * PHI_UNIT_BYTES, false))
        give_clean(first, first + done);
    return done;
}

void phi_pool_zero(void *run, size_t bytes)
{
    size_t at = phi_unit_of(run), end = at + phi_units_for(bytes);
    size_t beyond = PHI_MAX(at, phi_the_space.reserve_units);
    if (bytes >= DISCARD_MIN_BYTES && beyond < end &&
        phi_bits_count(phi_the_space.dirty, beyond, end) &&
        phi_system_discard(address_of(beyond), (end - beyond) * PHI_UNIT_BYTES))
        end = beyond;

    char *limit = (char *)run + bytes;
    while ((at = phi_bits_next(phi_the_space.dirty, at, end, true)) < end) {
        char *start = address_of(at);
        at = phi_bits_next(phi_the_space.dirty, at, end, false);
        phi_sparse_zero(start, (size_t)(PHI_MIN((char *)address_of(at), limit) - start));
    }
}

static size_t discard(size_t from, size_t to)
{
    phi_space *space = &phi_the_space;
    if (!phi_bits_take(space->free, from, to))
        return 0;
    if (!phi_system_discard(address_of(from), (to - from) * PHI_UNIT_BYTES)) {
        phi_bits_set(space->free, from, to);
        return 0;
    }
    size_t units = give_clean(from, to);
    unit_counts.held -= units;
    phi_pool_count_returned(units * PHI_UNIT_BYTES);
    return units;
}

static uint64_t surplus_in(size_t word, bool only_unused)
{
    const phi_space *space = &phi_the_space;
    uint64_t units = space->free[word] & space->dirty[word];
    if (word == space->reserve_units / 64)
        units &= ~0ull << space->reserve_units % 64;
    return only_unused ? units & ~space->recent[word] : units;
}

static size_t end_word(void) { return (end_unit() + 63) / 64; }

/* From the top down, since the top is the last to be needed again. A piece lies within one word of
 * the bitmap, so that a thread that maps memory does not wait long for the kernel's lock. */
size_t phi_pool_trim(size_t units, bool only_unused)
{
    size_t done = 0;
    for (size_t word = end_word(); done < units && word-- > phi_the_space.reserve_units / 64;) {
        phi_bits surplus = surplus_in(word, only_unused);
        for (size_t to = 64; done < units && (to = phi_bits_last(&surplus, 0, to, true));) {
            size_t length = to - phi_bits_last(&surplus, 0, to, false);
            size_t from = to - PHI_MIN(length, units - done);
            done += discard(word * 64 + from, word * 64 + to);
            to = from;
        }
    }
    return done;
}

void phi_pool_begin_period(void)
{
    unit_counts.given = 0;
    phi_bits_clear(phi_the_space.recent, 0, end_unit());
}

phi_surplus phi_pool_surplus(void)
{
    phi_surplus all = {0};
    for (size_t word = phi_the_space.reserve_units / 64, end = end_word(); word < end; word++) {
        uint64_t units = surplus_in(word, false), unused = units & ~phi_the_space.recent[word];
        all.bytes += (size_t)__builtin_popcountll(units) * PHI_UNIT_BYTES;
        all.unused_bytes += (size_t)__builtin_popcountll(unused) * PHI_UNIT_BYTES;
    }
    return all;
}

void phi_pool_count_returned(size_t bytes) { returned_bytes += bytes; }
size_t phi_pool_held_bytes(void) { return unit_counts.held * PHI_UNIT_BYTES; }

ph_malloc_counts phi_pool_counts(void)
{
    const phi_space *space = &phi_the_space;
    size_t free_bytes = phi_bits_count(space->free, 0, end_unit()) * PHI_UNIT_BYTES;
    return (ph_malloc_counts){
        .reserve_bytes = space->reserve_units * PHI_UNIT_BYTES,
        .mapped_bytes = space->mapped_bytes,
        .held_bytes = (space->reserve_units + unit_counts.held) * PHI_UNIT_BYTES,
        .used_bytes = space->mapped_bytes - free_bytes,
        .reach_bytes = unit_counts.reach * PHI_UNIT_BYTES,
        .returned_bytes = returned_bytes,
        .growths = space->growths,
    };
}
