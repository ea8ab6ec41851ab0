#include "malloc/thread.h"

#include "malloc/background.h"
#include "malloc/glibc.h"
#include "malloc/heaps.h"
#include "malloc/large.h"
#include "malloc/pool.h"
#include "malloc/sparse.h"
#include "malloc/survivors.h"
#include "malloc/system.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

enum {
    /* A size that a thread seldom asks for is not worth a slab. */
    CALLS_BEFORE_BIN = 8,

    /* glibc frees a little after a thread's destructors, which must not start its bins. */
    FREES_BEFORE_BINS = 16,

    /* A bin that only overflows is emptied, or its oldest blocks would pin their regions. */
    OVERFLOWS_BEFORE_SHRINKING = 3,

    /* Refills and overflows between two visits to a bin. A call above the bins always makes one. */
    TRAFFIC_PER_VISIT = 16,

    /* Leaving the reserve is worth much work to avoid. Without one, growth is only address space.
     */
    BATCHES_BEFORE_LEAVING_RESERVE = 256,
    BATCHES_BEFORE_GROWTH = 16,
};

enum { NEW, RUNNING, ENDED };

__thread phi_bins phi_the_bins;

static __thread struct {
    phi_local_heap *home;
    uint8_t stage;
    bool uses_holes; /* so small blocks that have a header are common, and go into the bins too */
    uint8_t first_frees;
    uint8_t slow_frees; /* wraps */
    uint8_t calls[PHI_BIN_CLASSES];
    uint8_t overflows[PHI_BIN_CLASSES]; /* since the last refill */
    uint8_t traffic, visited;
    uint16_t tops[PHI_BIN_CLASSES]; /* a hash of each bin's first block at the last visit */
} self;

static void flush_batch(size_t class)
{
    unsigned left = phi_batch_of(class);
    phi_link **top = &phi_the_bins.blocks[class];

    /* The thread's own blocks need only one pass. */
    if (*top && phi_heap_of(*top) == self.home && phi_heap_try_lock(self.home)) {
        left -= phi_heap_free_front(self.home, top, class, left);
        phi_heap_unlock(self.home);
    }
    phi_link *list = *top, *last = list;
    if (!list || !left)
        return;
    while (--left && last->next)
        last = last->next;
    *top = last->next;
    last->next = NULL;
    phi_heaps_free_list(self.home, list, class);
}

static void empty_bins(void)
{
    for (size_t class = 1; class < PHI_BIN_CLASSES; class ++) {
        while (phi_the_bins.blocks[class])
            flush_batch(class);
        phi_the_bins.room[class] = 0;
    }
}

/* Blocks of a size that the thread no longer uses would pin their slabs for ever. So it visits its
 * bins in turn, and empties those that have not changed, a batch at a time. */
PHI_NOINLINE static void visit_bin(void)
{
    size_t class = self.visited;
    phi_link *const *top = &phi_the_bins.blocks[class];
    bool is_stale = *top && self.tops[class] == (uint16_t)((uintptr_t)*top / PHI_CLASS_STEP);
    if (is_stale)
        flush_batch(class);
    self.tops[class] = (uint16_t)((uintptr_t)*top / PHI_CLASS_STEP);
    if (!is_stale || !*top) {
        self.visited = (uint8_t)((class + 1) % PHI_BIN_CLASSES);
        self.traffic = 0;
    }
}

PHI_INLINE void note_traffic(bool is_past_bins)
{
    if (is_past_bins || self.traffic == TRAFFIC_PER_VISIT)
        visit_bin();
    else
        self.traffic++;
}

void phi_malloc_tidy(size_t batches)
{
    empty_bins();
    phi_heaps_tidy(self.home, batches);
}

/* Calls from later destructors still work: they pass the bins by, and borrow a heap. */
static void end_thread(void *unused)
{
    (void)unused;
    empty_bins();
    if (self.home)
        phi_heaps_abandon(self.home);
    self.home = NULL;
    self.stage = ENDED;
}

/* The first call in the process makes the key, so it is among the 32 that need no allocation. */
PHI_COLD static void begin_thread(void)
{
    static _Atomic pthread_key_t key_plus_one;
    self.stage = RUNNING;
    pthread_key_t key, none = 0;
    if (!key_plus_one && pthread_key_create(&key, end_thread) == 0 &&
        !atomic_compare_exchange_strong(&key_plus_one, &none, key + 1))
        pthread_key_delete(key);
    if (key_plus_one)
        pthread_setspecific(key_plus_one - 1, &self);
}

void phi_malloc_start(void)
{
    phi_space_start();
    if (self.stage == NEW)
        begin_thread();
    if (self.stage == RUNNING && !self.home)
        self.home = phi_heaps_adopt(false);
}

static void tidy_before_growth(void)
{
    if (phi_the_space.reserve_units)
        phi_malloc_tidy(BATCHES_BEFORE_LEAVING_RESERVE);
    else
        phi_heaps_tidy(self.home, BATCHES_BEFORE_GROWTH);
}

static void tidy_before_failing(void)
{
    phi_background_pause();
    phi_malloc_tidy(SIZE_MAX);
    phi_background_resume();
}

PHI_NOINLINE static void *obtain_from_pool(const phi_block_request *request)
{
    void *block = phi_heaps_serve_from_pool(self.home, request, false);
    if (block)
        return block;
    tidy_before_growth();
    if ((block = phi_heaps_serve(self.home, request)) ||
        (block = phi_heaps_serve_from_pool(self.home, request, true)))
        return block;
    tidy_before_failing();
    return phi_heaps_serve_from_pool(self.home, request, true);
}

static void *obtain(const phi_block_request *request)
{
    void *block = phi_heaps_serve(self.home, request);
    return PHI_LIKELY(block) ? block : obtain_from_pool(request);
}

/* A bin may hold what it was given, which is at most a slab and a batch, and two batches more. */
static void *refill(size_t class)
{
    phi_link *list = obtain(&(phi_block_request){.class = class});
    if (list) {
        phi_the_bins.blocks[class] = list->next;
        phi_the_bins.room[class] = 2 * phi_batch_of(class);
        self.overflows[class] = 0;
        self.uses_holes |= phi_is_small_class(class) && phi_class_of(list) != class;
    }
    return list;
}

PHI_NOINLINE static void *alloc_large(size_t size, size_t align)
{
    if (size >= PHI_SPACE_MAX || align >= PHI_SPACE_MAX)
        return NULL;
    size_t units = phi_large_units_for(size, align);
    void *run = phi_pool_take_used(units);
    if (!run && units < PHI_REGION_UNITS_MAX) {
        void *block =
            phi_heaps_serve(self.home, &(phi_block_request){.size = size, .align = align});
        if (block)
            return block;
    }
    if (!run) {
        tidy_before_growth();
        run = phi_pool_take_or_grow(units);
    }
    if (!run) {
        tidy_before_failing();
        run = phi_pool_take_or_grow(units);
    }
    return run ? phi_large_make(run, size, align) : NULL;
}

static bool has_earned_bin(size_t class)
{
    if (PHI_LIKELY(self.calls[class] == CALLS_BEFORE_BIN))
        return self.stage == RUNNING;
    self.calls[class]++;
    return false;
}

/* `class` is 0 if no bin may serve. */
PHI_NOINLINE static void *alloc_past_bin(size_t class, size_t size, size_t align)
{
    void *block;
    if (PHI_UNLIKELY(!self.home))
        phi_malloc_start();
    note_traffic(size > PHI_BINNED_MAX);
    if (class && has_earned_bin(class))
        block = refill(class);
    else if (size <= PHI_MEDIUM_MAX && align <= PHI_UNIT_BYTES)
        block = obtain(&(phi_block_request){.size = size, .align = align});
    else
        block = alloc_large(size, align);
    if (PHI_UNLIKELY(!block))
        errno = ENOMEM;
    return block;
}

void *phi_malloc_slow(size_t size)
{
    size += !size;
    size_t class = size <= PHI_BINNED_MAX ? phi_class_for(size) : 0;
    void *block = phi_bin_pop(class);
    return block ? block : alloc_past_bin(class, size, 0);
}

/* Slabs are aligned, so their blocks are aligned to every power of two that divides their size.
 * A block from a hole may not be. */
void *phi_malloc_aligned(size_t size, size_t align)
{
    size += !size;
    if (PHI_MAX(size, align) <= PHI_SMALL_MAX) {
        size_t class = phi_class_for((size + align - 1) & -align);
        void *block = phi_bin_pop(class);
        if (!block)
            block = alloc_past_bin(class, size, align);
        if ((uintptr_t)block % align == 0)
            return block;
        phi_heaps_free_one(self.home, block, class);
    }
    return alloc_past_bin(0, size, align);
}

PHI_NOINLINE static void free_to_bin(phi_link *block, size_t class)
{
    if (block == phi_the_bins.blocks[class])
        phi_system_abort("double free", block);
    if (self.stage == NEW && ++self.first_frees == FREES_BEFORE_BINS)
        begin_thread();
    if (self.stage != RUNNING) {
        block->next = NULL;
        phi_heaps_free_list(NULL, block, class);
        return;
    }
    note_traffic(false);
    flush_batch(class);
    if (self.overflows[class] == OVERFLOWS_BEFORE_SHRINKING)
        flush_batch(class);
    else
        self.overflows[class]++;
    block->next = phi_the_bins.blocks[class];
    phi_the_bins.blocks[class] = block;
    phi_the_bins.room[class] = phi_batch_of(class) - 1;
}

/* The run of a block that is not small, or NULL if glibc's own allocator made the block. */
PHI_INLINE phi_unit_run *checked_run(void *block)
{
    size_t bytes = phi_space_bytes(), unit = phi_unit_of(block);
    if (phi_space_offset(block) >= bytes)
        return NULL;
    phi_unit_run *entry = phi_run_of(block);
    if (phi_heap_of(block)
            ? (uintptr_t)block % PHI_TLSF_ALIGN || (phi_tlsf_shared_word(block) & PHI_TLSF_FREE)
            : !entry->count || (uintptr_t)block % PHI_UNIT_BYTES) {
        if (phi_space_stepped_over(unit))
            return NULL;
        phi_system_abort("double or invalid free", block);
    }
    return entry;
}

/* 0 if it is larger than any class. */
static size_t class_of_medium(const void *block)
{
    size_t size = phi_tlsf_usable_in(phi_tlsf_shared_word(block));
    size_t class = size < PHI_SMALL_MAX ? size / PHI_CLASS_STEP : phi_class_within(size);
    return class < PHI_CLASSES ? class : 0;
}

/* The class of a block that is, or was, part of a slab; else 0. */
PHI_INLINE size_t slab_class_of(const void *block)
{
    size_t class = phi_class_of(block);
    return PHI_LIKELY(class != PHI_DISSOLVED) ? class : phi_survivor_class(block);
}

static void free_other(void *block)
{
    if (!checked_run(block)) {
        phi_glibc_free(block);
    } else if (!phi_heap_of(block)) {
        phi_large_free(block);
    } else {
        size_t class = class_of_medium(block);
        if (class >= PHI_BIN_CLASSES)
            note_traffic(true);
        if (!class || class >= PHI_BIN_CLASSES || (phi_is_small_class(class) && !self.uses_holes))
            phi_heaps_free_one(self.home, block, class);
        else if (!phi_bin_push(class, block))
            free_to_bin(block, class);
    }
}

void phi_free_slow(void *block)
{
    size_t class = slab_class_of(block);
    if (!class)
        free_other(block);
    else if (!phi_bin_push(class, block))
        free_to_bin(block, class);

    /* A few blocks in the bins can keep many regions from falling below the ceiling. */
    if (PHI_UNLIKELY(++self.slow_frees == 0) && phi_pool_excess())
        empty_bins();
}

size_t phi_malloc_size_if_ours(void *block)
{
    size_t class = slab_class_of(block);
    if (class || !block)
        return class * PHI_CLASS_STEP;
    const phi_unit_run *entry = checked_run(block);
    if (!entry)
        return 0;
    return phi_heap_of(block) ? phi_tlsf_usable_size(block) : (size_t)entry->count * PHI_UNIT_BYTES;
}

size_t phi_malloc_usable_size(void *block)
{
    size_t size = phi_malloc_size_if_ours(block);
    return size || !block ? size : phi_glibc_usable_size(block);
}

PHI_NOINLINE static void *alloc_zeroed_sparsely(size_t size)
{
    void *block = phi_malloc(size);
    if (block && !phi_heap_of(block))
        phi_pool_zero(block, size);
    else if (block)
        phi_sparse_zero(block, size);
    return block;
}

void *phi_malloc_zeroed(size_t size)
{
    if (PHI_UNLIKELY(size >= PHI_SPARSE_MIN_BYTES))
        return alloc_zeroed_sparsely(size);
    void *block = phi_malloc(size);
    return block ? memset(block, 0, size) : NULL;
}

static bool resize_in_place(void *block, size_t size)
{
    if (!checked_run(block) || size >= PHI_SPACE_MAX)
        return false;
    return phi_heap_of(block) ? phi_heaps_resize_medium(self.home, block, size)
                              : phi_large_resize(block, size);
}

/* A large block that must move to grow gets an eighth more, or buffers that grow by turns would be
 * copied at every step. Failing to get that is no failure. */
static void *alloc_to_move(size_t size, size_t old_size)
{
    size_t roomy = old_size + old_size / 8;
    void *block = NULL;
    if (old_size > PHI_MEDIUM_MAX && size > old_size && size < roomy) {
        int saved = errno;
        block = phi_malloc(roomy);
        errno = saved;
    }
    return block ? block : phi_malloc(size);
}

PHI_NOINLINE static void move_sparsely(void *to, void *from, size_t bytes)
{
    if (!phi_heap_of(to) && checked_run(from) && !phi_heap_of(from)) {
        phi_large_move(to, from, bytes);
        return;
    }
    phi_sparse_copy(to, from, bytes);
    phi_free(from);
}

void *phi_realloc(void *block, size_t size)
{
    size_t old_size = slab_class_of(block) * PHI_CLASS_STEP;
    if (!old_size) {
        if (resize_in_place(block, size))
            return block;
        old_size = phi_malloc_usable_size(block);
    }
    if (size <= old_size && size + PHI_CLASS_STEP > old_size / 2)
        return block;
    void *moved = alloc_to_move(size, old_size);
    if (PHI_UNLIKELY(!moved))
        return size <= old_size ? block : NULL;
    size_t kept = PHI_MIN(size, old_size);
    if (PHI_LIKELY(kept < PHI_SPARSE_MIN_BYTES)) {
        memcpy(moved, block, kept);
        phi_free(block);
    } else {
        move_sparsely(moved, block, kept);
    }
    return moved;
}
