/* The allocator that the hooks call under --guard. */
#include "recorder/allocators/bulk_free.h"
#include "recorder/guard/pages.h"
#include "recorder/guard/slabs.h"

#include <errno.h>

#define SIZE_LIMIT ((size_t)1 << PHI_ADDRESS_BITS)
#define ALIGNMENT_LIMIT ((size_t)1 << 30)

struct phi_next phi_guard_real;
__thread struct phi_guard_thread phi_guard_thread;

static const char *obstacle;
static bool real_is_libc;
static size_t (*real_usable_size)(void *);

PHI_NOINLINE static void leave_slow(void)
{
    phi_sweep_serve_request();
    uint64_t ticks = phi_guard_thread.own_ticks;
    phi_guard_thread.own_ticks = 0;
    if (ticks && phi_this_thread.in_allocator)
        phi_send(&(phi_note){PHI_NOTE_GUARD_TIME, PHI_VALUES(ticks)});
}

PHI_INLINE void leave(void)
{
    uint32_t requests =
        atomic_load_explicit(&phi_recorder.session->guard.sweep_requests, memory_order_relaxed);
    if (PHI_UNLIKELY(phi_guard_thread.own_ticks || requests != phi_sweep.served_requests))
        leave_slow();
}

PHI_INLINE void write_guard(uintptr_t start, size_t count, uint8_t value)
{
    if (PHI_LIKELY(count == 16))
        memset((void *)start, value, 16);
    else
        memset((void *)start, value, count);
}

/* Returns the block's start; or, if it cannot be guarded, `base` with `size` bytes moved there. */
PHI_INLINE void *adopt(void *base, size_t size, unsigned origin)
{
    uintptr_t start = (uintptr_t)base + phi_origin_lead_bytes(origin);
    write_guard(start - PHI_GUARD.width, PHI_GUARD.width, PHI_HEAD_BYTE);
    write_guard(start + size, phi_guard_tail_bytes(size), PHI_TAIL_BYTE);
    if (PHI_LIKELY(start % 16 == 0 && phi_shadow_add(start, size, origin)))
        return (void *)start;
    return memmove(base, (void *)start, size);
}

PHI_INLINE void *allocate(size_t size, size_t alignment, bool zeroes)
{
    if (PHI_UNLIKELY(phi_guard_thread.in_real_allocator || phi_uses_own_heap ||
                     size >= SIZE_LIMIT || alignment & (alignment - 1) ||
                     alignment > ALIGNMENT_LIMIT))
        return NULL;
    void *base = PHI_UNLIKELY(phi_pages.size) ? phi_pages_allocate(size, alignment) : NULL;
    if (PHI_UNLIKELY(base))
        return base;

    size_t lead_bytes = PHI_MAX(alignment, PHI_GUARD.width);
    size_t bytes = lead_bytes + size + phi_guard_tail_bytes(size);
    unsigned origin;
    if (PHI_LIKELY(alignment <= 16 && (base = phi_slabs_take(bytes, &origin)))) {
        if (zeroes)
            memset((char *)base + lead_bytes, 0, size);
        return adopt(base, size, origin);
    }
    if (PHI_LIKELY(alignment <= 16)) {
        base =
            PHI_UNGUARDED(zeroes ? phi_guard_real.calloc(1, bytes) : phi_guard_real.malloc(bytes));
    } else if (PHI_UNGUARDED(phi_guard_real.posix_memalign(&base, alignment, bytes)) != 0) {
        base = NULL;
    } else if (zeroes) {
        memset((char *)base + lead_bytes, 0, size);
    }
    return PHI_LIKELY(base) ? adopt(base, size, (unsigned)__builtin_ctzll(lead_bytes)) : NULL;
}

void *phi_guard_allocate(size_t size, size_t alignment, bool zeroes)
{
    void *block = allocate(size, alignment, zeroes);
    leave();
    return block;
}

PHI_INLINE bool find(uintptr_t address, phi_guarded *block)
{
    return PHI_LIKELY(phi_shadow_find(address, block)) ||
           (phi_pages_around(address, block) && block->start == address);
}

bool phi_guard_find(uintptr_t address, phi_guarded *block) { return find(address, block); }

/* Makes a live block ours and checks it. Of two threads that free it at once, one fails. */
PHI_INLINE bool claim(uintptr_t address, phi_guarded *block)
{
    if (PHI_UNLIKELY(!find(address, block)))
        return false;
    do {
        if (PHI_UNLIKELY(phi_guarded_state(block) != PHI_SLOT_LIVE))
            return false;
    } while (!atomic_compare_exchange_weak(block->slot, &block->word,
                                           phi_slot_in_state(block->word, PHI_SLOT_BUSY)));
    block->word = phi_slot_in_state(block->word, PHI_SLOT_BUSY);
    if (PHI_UNLIKELY(
            block->word & PHI_SLOT_FLAGS || phi_in_range(phi_pages, address) ||
            !phi_bytes_are(address - block->head_bytes, block->head_bytes, PHI_HEAD_BYTE) ||
            !phi_bytes_are(address + block->size, block->tail_bytes, PHI_TAIL_BYTE)))
        phi_damage_examine(block, 0, PHI_FOUND_BY_CALL);
    return true;
}

PHI_INLINE void retire(phi_guarded *block)
{
    PHI_ASSERT(phi_guarded_state(block) == PHI_SLOT_BUSY);
    if (PHI_UNLIKELY(phi_in_range(phi_pages, block->start)))
        phi_pages_close(block);
    else
        phi_quarantine_admit(block);
}

bool phi_guard_free(void *pointer, bool is_for_libc)
{
    phi_guarded block;
    if (PHI_LIKELY(claim((uintptr_t)pointer, &block)))
        retire(&block);
    else if (phi_guard_thread.in_real_allocator ||
             !phi_refuse_invalid_free((uintptr_t)pointer, is_for_libc))
        return false;
    leave();
    return true;
}

static void *guarded_malloc(size_t size)
{
    void *block = allocate(size, 0, false);
    if (PHI_UNLIKELY(!block))
        return PHI_UNGUARDED(phi_guard_real.malloc(size));
    leave();
    return block;
}

/* Allocators differ on whether realloc to no bytes gives a block. */
static bool real_keeps_empty_blocks(void)
{
    void *left = PHI_UNGUARDED(phi_guard_real.realloc(phi_guard_real.malloc(1), 0));
    if (left)
        phi_guard_real_free((uintptr_t)left);
    return left != NULL;
}

/* A move puts the old block in the quarantine, where a stale pointer is caught. But a large block
 * that grows by small steps would be copied at each. */
static bool is_worth_moving(const phi_guarded *block, size_t size)
{
    return block->size <= PHI_GUARD_SMALL_BYTES || phi_pages.size || phi_uses_own_heap ||
           block->word & PHI_SLOT_FLAGS || phi_shadow_lead_bytes(block) != PHI_GUARD.width ||
           size >= SIZE_LIMIT ||
           (size >= block->size + block->size / 4 && block->size <= PHI_GUARD.quarantine_bytes / 2);
}

/* NULL leaves the block BUSY and unchanged. */
static void *resize_real(const phi_guarded *block, size_t size)
{
    size_t lead_bytes = PHI_GUARD.width, bytes = lead_bytes + size + phi_guard_tail_bytes(size);
    void *base = (void *)(block->start - lead_bytes);
    base = phi_shadow_remove(block) ? PHI_UNGUARDED(phi_guard_real.realloc(base, bytes)) : NULL;
    if (base)
        return adopt(base, size, phi_shadow_origin(block));
    *block->slot = block->word;
    return NULL;
}

static void *resize(phi_guarded *block, size_t size)
{
    if (!size && !real_keeps_empty_blocks()) {
        retire(block);
        return NULL;
    }
    void *moved = is_worth_moving(block, size) ? NULL : resize_real(block, size);
    if (moved)
        return moved;
    if (!(moved = allocate(size, 0, false)) &&
        !(moved = PHI_UNGUARDED(phi_guard_real.malloc(size)))) {
        *block->slot = phi_slot_in_state(*block->slot, PHI_SLOT_LIVE);
        return NULL;
    }
    memcpy(moved, (const void *)block->start, PHI_MIN(size, block->size));
    retire(block);
    return moved;
}

bool phi_guard_resize(void *pointer, size_t size, bool is_for_libc, void **resized)
{
    phi_guarded block;
    if (PHI_LIKELY(claim((uintptr_t)pointer, &block)))
        *resized = resize(&block, size);
    else if (phi_guard_thread.in_real_allocator ||
             !phi_refuse_invalid_free((uintptr_t)pointer, is_for_libc))
        return false;
    else
        *resized = size ? allocate(size, 0, true) : NULL; /* so that the game can run on */
    leave();
    return true;
}

const phi_object *phi_guard_real_allocator(void)
{
    return phi_object_at((uintptr_t)phi_guard_real.malloc);
}

size_t phi_guard_real_size(void *block) { return PHI_UNGUARDED(real_usable_size(block)); }

static bool has_room(const phi_guarded *block, size_t size)
{
    size_t lead_bytes = phi_shadow_lead_bytes(block);
    size_t bytes = lead_bytes + size + phi_guard_tail_bytes(size);
    if (phi_shadow_origin(block) >= PHI_ORIGIN_SLAB)
        return bytes <= phi_guarded_slab(block->start)->stride;
    return bytes <= phi_guard_real_size((void *)(block->start - lead_bytes));
}

size_t phi_guard_resize_in_place(void *pointer, size_t size)
{
    phi_guarded block;
    if (!claim((uintptr_t)pointer, &block))
        return 0;
    if (size < PHI_SLOT_SIZE_LARGE && !(block.word & PHI_SLOT_FLAGS) &&
        !phi_in_range(phi_pages, block.start) && has_room(&block, size) &&
        phi_shadow_remove(&block)) {
        if (size > block.size)
            memset((char *)pointer + block.size, 0, size - block.size);
        adopt((char *)pointer - phi_shadow_lead_bytes(&block), size, phi_shadow_origin(&block));
        return size;
    }
    *block.slot = phi_slot_in_state(block.word, PHI_SLOT_LIVE);
    return block.size;
}

static void prefetch_for_free(const void *block)
{
    phi_region *region = phi_shadow_region((uintptr_t)block);
    if (PHI_LIKELY(region))
        __builtin_prefetch(phi_region_slot(region, (uintptr_t)block), 1);
    __builtin_prefetch((const char *)block - 16, 1);
    __builtin_prefetch((const char *)block + 48, 1);
}

static void guarded_free(void *pointer)
{
    phi_this_thread.has_spared_allocator = true;
    if (!phi_guard_free(pointer, real_is_libc))
        phi_guard_real_free((uintptr_t)pointer);
}

static void *guarded_realloc(void *old, size_t size)
{
    void *block;
    if (!old)
        return guarded_malloc(size);
    if (phi_guard_resize(old, size, real_is_libc, &block))
        return block;
    return PHI_UNGUARDED(phi_guard_real.realloc(old, size));
}

static void *guarded_calloc(size_t count, size_t size)
{
    size_t bytes;
    void *block =
        __builtin_mul_overflow(count, size, &bytes) ? NULL : phi_guard_allocate(bytes, 0, true);
    return block ? block : PHI_UNGUARDED(phi_guard_real.calloc(count, size));
}

static int guarded_posix_memalign(void **result, size_t alignment, size_t size)
{
    void *block = alignment >= sizeof block ? phi_guard_allocate(size, alignment, false) : NULL;
    if (!block)
        return PHI_UNGUARDED(phi_guard_real.posix_memalign(result, alignment, size));
    *result = block;
    return 0;
}

static void *guarded_aligned_alloc(size_t alignment, size_t size)
{
    void *block = alignment ? phi_guard_allocate(size, alignment, false) : NULL;
    return block ? block : PHI_UNGUARDED(phi_guard_real.aligned_alloc(alignment, size));
}

static void *guarded_memalign(size_t alignment, size_t size)
{
    void *block = alignment ? phi_guard_allocate(size, alignment, false) : NULL;
    return block ? block : PHI_UNGUARDED(phi_guard_real.memalign(alignment, size));
}

static void *guarded_valloc(size_t size)
{
    void *block = phi_guard_allocate(size, phi_page_bytes(), false);
    return block ? block : PHI_UNGUARDED(phi_guard_real.valloc(size));
}

static void *guarded_pvalloc(size_t size)
{
    void *block =
        phi_guard_allocate(size < SIZE_LIMIT ? phi_page_up(size) : size, phi_page_bytes(), false);
    return block ? block : PHI_UNGUARDED(phi_guard_real.pvalloc(size));
}

void phi_guard_install(void)
{
    if (!phi_guard_is_on())
        return;
    if (phi_startup.malloc_is_replaced)
        obstacle = "a program that has its own malloc is not guarded; link the allocator as a "
                   "shared library, or build without it";
    else if (phi_lookup("__sanitizer_get_allocated_size"))
        obstacle = "a program built with a sanitizer is not guarded; build it without";
    else if (!phi_shadow_init() || !phi_quarantine_init() || !phi_slabs_init())
        obstacle = "a program is not guarded for lack of address space; raise `ulimit -v`";
    if (obstacle) {
        PHI_GUARD.mode = PHI_GUARD_OFF;
        return;
    }
    if (PHI_GUARD.mode == PHI_GUARD_PAGES && !phi_pages_init())
        obstacle = "a program gets no guard pages for lack of address space; raise `ulimit -v`";
    phi_process_wipe_on_fork(&phi_sweep, sizeof phi_sweep);
    real_is_libc = !phi_startup.allocator.size;
    phi_recorder.prefetch_for_free = prefetch_for_free;
    phi_guard_real = phi_next;
    real_usable_size = (size_t(*)(void *))phi_lookup_next("malloc_usable_size");
    phi_next.malloc = guarded_malloc;
    phi_next.calloc = guarded_calloc;
    phi_next.realloc = guarded_realloc;
    phi_next.free = guarded_free;
    phi_next.posix_memalign = guarded_posix_memalign;
    phi_next.aligned_alloc = guarded_aligned_alloc;
    phi_next.memalign = guarded_memalign;
    phi_next.valloc = guarded_valloc;
    phi_next.pvalloc = guarded_pvalloc;
}

void phi_guard_start(void)
{
    if (obstacle)
        phi_send(
            &(phi_note){PHI_NOTE_NOTICE, PHI_VALUES(PHI_CAVEAT_GUARDS_NOT_RUN), .text = obstacle});
    if (phi_checks_at_end())
        phi_signals_watch();

    /* The first blocks all get pages, and malloc must not start up behind a later seccomp filter.
     */
    if (PHI_GUARD.mode == PHI_GUARD_PAGES && real_is_libc)
        phi_guard_real.free(phi_guard_real.malloc(1));
}
