#include "malloc/heaps.h"

#include "malloc/background.h"
#include "malloc/pool.h"

enum {
    LENDING_BYTES = 1 << 20,
    NEGLECTED_BYTES = 32 << 20,
    LENDERS_PER_CALL = 8,
    REGION_UNITS_MIN = 4,
};

enum { HOME, LENDING, NEGLECTED, VACANT };

/* A heap's entry is set before its state first leaves HOME. Heaps are never destroyed. */
static phi_local_heap *_Atomic heaps[PHI_HEAPS_MAX];
static _Alignas(64) _Atomic uint8_t states[PHI_HEAPS_MAX];
static atomic_uint heap_count;

/* Where the search for a lender goes on; each thread's own, so that it is not fought over. */
static __thread unsigned next_lender;

unsigned phi_heaps_count(void) { return heap_count; }
phi_local_heap *phi_heaps_at(unsigned index) { return heaps[index]; }

static uint8_t state_of(unsigned index)
{
    return atomic_load_explicit(&states[index], memory_order_acquire);
}

static bool change_state(unsigned index, uint8_t from, uint8_t to)
{
    return state_of(index) == from && atomic_compare_exchange_strong(&states[index], &from, to);
}

static bool is_open(const phi_local_heap *heap) { return state_of(heap->index) >= NEGLECTED; }

static void *take_units(size_t units, bool may_grow)
{
    return may_grow ? phi_pool_take_or_grow(units) : phi_pool_take(units);
}

/* Returns it locked. */
static phi_local_heap *create(uint8_t state, bool may_grow)
{
    unsigned index = heap_count;
    void *unit = index < PHI_HEAPS_MAX ? take_units(1, may_grow) : NULL;
    if (!unit)
        return NULL;
    do {
        if (index == PHI_HEAPS_MAX) {
            phi_pool_give(unit, 1);
            return NULL;
        }
    } while (!atomic_compare_exchange_weak(&heap_count, &index, index + 1));
    phi_local_heap *heap = phi_heap_create(unit, (uint16_t)index);
    heaps[index] = heap;
    states[index] = state;
    return heap;
}

phi_local_heap *phi_heaps_adopt(bool may_grow)
{
    static atomic_uint sharers;
    unsigned count = heap_count;
    for (unsigned i = 0; i < count; i++)
        if (change_state(i, VACANT, HOME))
            return heaps[i];
    if (count == PHI_HEAPS_MAX)
        return heaps[sharers++ % PHI_HEAPS_MAX];
    phi_local_heap *heap = create(HOME, may_grow);
    if (heap)
        phi_heap_unlock(heap);
    return heap;
}

static void tidy(phi_local_heap *heap, size_t batches)
{
    if (!phi_heap_try_lock(heap))
        return;
    phi_heap_drain(heap, batches);
    phi_heap_drop_spare(heap);
    phi_heap_unlock(heap);
}

void phi_heaps_abandon(phi_local_heap *home)
{
    states[home->index] = VACANT;
    tidy(home, SIZE_MAX);
}

void phi_heaps_tidy(phi_local_heap *home, size_t batches)
{
    for (unsigned i = 0, count = heap_count; i < count; i++) {
        phi_local_heap *heap = heaps[i];
        if (heap && (heap == home || is_open(heap) || phi_inbox_bytes(&heap->inbox)))
            tidy(heap, batches);
    }
}

/* Locks the next heap that lends, having looked at no more than `*left`. */
static phi_local_heap *lock_lender(unsigned *left)
{
    for (unsigned count = heap_count; *left; next_lender++) {
        --*left;
        if (next_lender >= count)
            next_lender = 0;
        if (state_of(next_lender) != HOME && phi_heap_try_lock(heaps[next_lender]))
            return heaps[next_lender];
    }
    return NULL;
}

static void *serve_and_unlock(phi_local_heap *heap, const phi_block_request *request)
{
    void *block = phi_heap_serve(heap, request);
    phi_heap_unlock(heap);
    return block;
}

PHI_NOINLINE static void *borrow(const phi_block_request *request)
{
    unsigned left = heap_count;
    for (int i = 0; i < LENDERS_PER_CALL; i++, next_lender++) {
        phi_local_heap *lender = lock_lender(&left);
        void *block = lender ? serve_and_unlock(lender, request) : NULL;
        if (block || !lender)
            return block;
    }
    return NULL;
}

PHI_NOINLINE static void come_home(const phi_local_heap *home)
{
    change_state(home->index, NEGLECTED, LENDING);

    /* Now and then, since other threads keep writing that count. */
    static __thread uint8_t calls;
    if (++calls % 16 == 0 && phi_inbox_bytes(&home->inbox) < LENDING_BYTES / 2)
        change_state(home->index, LENDING, HOME);
}

void *phi_heaps_serve(phi_local_heap *home, const phi_block_request *request)
{
    void *block = NULL;
    if (PHI_LIKELY(home)) {
        if (PHI_UNLIKELY(state_of(home->index) != HOME))
            come_home(home);
        if (PHI_LIKELY(phi_heap_try_lock(home)))
            block = serve_and_unlock(home, request);
    }
    return PHI_LIKELY(block) ? block : borrow(request);
}

static phi_local_heap *lock_any(phi_local_heap *home, bool may_grow)
{
    if (home && phi_heap_try_lock(home))
        return home;
    unsigned left = heap_count;
    phi_local_heap *heap = lock_lender(&left);
    if (!heap)
        heap = create(VACANT, may_grow);
    for (unsigned i = 0; !heap && i < heap_count; i++) {
        phi_local_heap *other = heaps[i];
        if (other && phi_heap_try_lock(other))
            heap = other;
    }
    return heap;
}

void *phi_heaps_serve_from_pool(phi_local_heap *home, const phi_block_request *request,
                                bool may_grow)
{
    phi_local_heap *heap = lock_any(home, may_grow);
    if (!heap)
        return NULL;

    /* Regions grow with their heap, so that a thread that needs little takes little. */
    size_t least = phi_heap_units_for(request);
    size_t units = PHI_MIN(REGION_UNITS_MIN + heap->units / 2, (size_t)PHI_REGION_UNITS_MAX);
    units = PHI_MAX(units, least);

    /* A gap low in the pool is probably resident already, unless it is too short to be of use. */
    void *run = phi_pool_take_some(PHI_MIN(units, 2 * least), &units);
    if (!run && may_grow)
        run = phi_pool_take_or_grow(units);
    if (!run && (may_grow || phi_the_space.reserve_units))
        run = take_units(units = least, may_grow);
    if (run)
        phi_heap_add_region(heap, run, units);
    return serve_and_unlock(heap, request);
}

static void give_back(phi_local_heap *home, phi_local_heap *heap, phi_link *batch, size_t class,
                      unsigned count)
{
    if ((heap == home || is_open(heap)) && phi_heap_try_lock(heap)) {
        phi_heap_free(heap, batch, class);
        if (heap != home)
            phi_heap_drain(heap, 2);
        phi_heap_unlock(heap);
        return;
    }
    size_t waiting = phi_inbox_post(&heap->inbox, batch, class, count);
    if (waiting > LENDING_BYTES) {
        change_state(heap->index, HOME, LENDING);
        phi_background_notify(phi_pool_held_bytes());
    }
    if (waiting > NEGLECTED_BYTES)
        change_state(heap->index, LENDING, NEGLECTED);
}

void phi_heaps_free_one(phi_local_heap *home, phi_link *block, size_t class)
{
    block->next = NULL;
    give_back(home, phi_heap_of(block), block, class, 1);
}

/* One pass for each heap that the list has blocks of, which is nearly always one. */
void phi_heaps_free_list(phi_local_heap *home, phi_link *list, size_t class)
{
    while (list) {
        phi_local_heap *heap = phi_heap_of(list);
        unsigned count = 1;
        phi_link *batch = list, *last = list;
        list = NULL;
        for (phi_link *block; (block = last->next);) {
            if (PHI_LIKELY(phi_heap_of(block) == heap)) {
                last = block;
                count++;
            } else {
                last->next = block->next;
                block->next = list;
                list = block;
            }
        }
        give_back(home, heap, batch, class, count);
    }
}

bool phi_heaps_resize_medium(phi_local_heap *home, void *block, size_t size)
{
    phi_local_heap *heap = phi_heap_of(block);
    if ((heap != home && !is_open(heap)) || !phi_heap_try_lock(heap))
        return false;
    bool resized = phi_heap_resize(heap, block, size);
    phi_heap_unlock(heap);
    return resized;
}
