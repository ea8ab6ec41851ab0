/* What the parts of the guards share. A guarded block is laid out as
 *
 *     base: [padding to its alignment][head: 0xCD...]  start: [size bytes][tail: 0xFE...]
 *
 * All that we know of it is kept elsewhere, where no overrun reaches: in a slot of the shadow, or
 * of the table of paged blocks. Nothing here waits for another thread, so it is safe after fork and
 * in signal handlers. */
#ifndef PHI_RECORDER_GUARD_BLOCK_H
#define PHI_RECORDER_GUARD_BLOCK_H

#include "recorder/guard/guard.h"
#include "recorder/loader/lookup.h"
#include "recorder/transport/image.h"

#include <string.h>

enum { PHI_HEAD_BYTE = 0xcd, PHI_TAIL_BYTE = 0xfe, PHI_FREED_BYTE = 0xdd };

/* The low bits of a slot. Whoever makes a block BUSY owns it. */
enum {
    PHI_SLOT_LIVE = 1,
    PHI_SLOT_BUSY = 2,
    PHI_SLOT_FREED = 3,
    PHI_SLOT_STATE = 3,
    PHI_SLOT_STATE_BITS = 2,
    PHI_SLOT_HEAD_KNOWN = 1 << 2, /* damage to the head guard was reported */
    PHI_SLOT_TAIL_KNOWN = 1 << 3,
    PHI_SLOT_HANDS_OFF = 1 << 4, /* the game protected part of it, or its fill was reported */
    PHI_SLOT_KEEP = 1 << 5,      /* the allocator's own words beside it may be damaged */
    PHI_SLOT_FLAGS = 15 << 2,
};

typedef _Atomic uint32_t phi_slot;

/* A block as its slot described it at one moment. */
typedef struct {
    uintptr_t start;
    size_t size;
    uint32_t head_bytes, tail_bytes;
    uint32_t word; /* the slot's value */
    phi_slot *slot;
} phi_guarded;

/* The real allocator, which the guards call. */
extern struct phi_next phi_guard_real PHI_HIDDEN;

extern __thread struct phi_guard_thread {
    bool in_real_allocator; /* the real allocator is running, and its own calls pass straight
                               through */
    uint32_t until_sample;
    uint32_t lane; /* of the slabs */
    uint64_t queue_position;
    uint64_t own_ticks; /* spent on guards in this call, and so not the allocator's */
} phi_guard_thread __attribute__((tls_model("initial-exec")));

#define PHI_GUARD (phi_recorder.settings.guard)

/* Evaluates a call of the real allocator. */
#define PHI_UNGUARDED(call)                                                                        \
    __extension__({                                                                                \
        bool was_inside = phi_guard_thread.in_real_allocator;                                      \
        phi_guard_thread.in_real_allocator = true;                                                 \
        __auto_type real_result = (call);                                                          \
        phi_guard_thread.in_real_allocator = was_inside;                                           \
        real_result;                                                                               \
    })

PHI_INLINE void phi_guard_real_free(uintptr_t base)
{
    phi_this_thread.has_spared_allocator = false;
    PHI_UNGUARDED((phi_guard_real.free((void *)base), 0));
}

PHI_INLINE unsigned phi_guarded_state(const phi_guarded *block)
{
    return block->word & PHI_SLOT_STATE;
}

PHI_INLINE uintptr_t phi_guarded_end(const phi_guarded *block)
{
    return block->start + block->size;
}

PHI_INLINE uint32_t phi_slot_in_state(uint32_t word, unsigned state)
{
    return (word & ~(uint32_t)PHI_SLOT_STATE) | state;
}

PHI_INLINE uint32_t phi_guard_tail_bytes(size_t size)
{
    return phi_guard_tail_for(&PHI_GUARD, size);
}

/* Whether `count` bytes all have a value. */
PHI_INLINE bool phi_bytes_are(uintptr_t start, size_t count, uint8_t value)
{
    PHI_ASSERT(count >= sizeof(phi_vector));
    const char *at = (const char *)start, *last = at + count - sizeof(phi_vector);
    if (PHI_UNLIKELY(count > 128))
        return *(const uint8_t *)at == value && memcmp(at, at + 1, 63) == 0 &&
               memcmp(at, at + 64, count - 64) == 0;
    phi_vector same = *(const phi_vector *)last == (char)value;
    for (; at < last; at += sizeof(phi_vector))
        same &= *(const phi_vector *)at == (char)value;
    return phi_vector_all(same);
}

/* allocator.c */

/* NULL if the block cannot be guarded, which leaves the answer to the real allocator. */
void *phi_guard_allocate(size_t size, size_t alignment, bool zeroes);

/* False if the pointer is none of ours, and is to be passed on. */
bool phi_guard_free(void *pointer, bool is_for_libc);
bool phi_guard_resize(void *pointer, size_t size, bool is_for_libc, void **resized);

/* Returns the size afterwards, which is the old one if there was no room. */
size_t phi_guard_resize_in_place(void *pointer, size_t size);

/* The usable size of a block of the real allocator. */
size_t phi_guard_real_size(void *block);

/* Finds the block that starts at an address, in any state. */
bool phi_guard_find(uintptr_t address, phi_guarded *block);

/* damage.c */

/* Reports what is damaged and not yet known, looking at up to `fill_bytes` of a freed block. The
 * block is the caller's own, or one that cannot be released meanwhile. Updates `block->word`. */
void phi_damage_examine(phi_guarded *block, size_t fill_bytes, enum phi_fault_check occasion);

/* Adds the block and its neighbour to a fault, and sends it. */
void phi_damage_report(phi_guard_fault *fault, const phi_guarded *block, const phi_caller *caller);

/* For --guard-abort. The game's memory must be as the fault found it: a core file will show it. */
void phi_damage_abort_if_asked(void);

/* invalid_free.c: reports a free of what is no live block, unless it may be an unguarded one. */
bool phi_refuse_invalid_free(uintptr_t address, bool is_for_libc);

/* Counts a free of a block that has no guards. */
void phi_count_unguarded_free(void);

/* quarantine.c */
/* Maps one of the tables that the guards start with. NULL on failure. */
void *phi_guard_map_table(size_t bytes);

/* Tells the collector of those, once, and of one more unless that is empty. */
void phi_guard_announce_tables(phi_mem_range added);

bool phi_quarantine_init(void);

/* Takes a BUSY block whose guards were checked. */
void phi_quarantine_admit(phi_guarded *block);

/* sweep.c */
extern struct phi_sweep {
    PHI_OWN_PAGES _Atomic uintptr_t zone; /* being read, so nothing in it may be released */
    _Atomic uint32_t sweeper;             /* a thread's id, or 0 */
    alignas(64) _Atomic uint32_t served_requests;
    atomic_bool has_had_frame;
} phi_sweep PHI_HIDDEN;

/* So that a step has a bounded cost, it looks at only this much of a freed block. */
enum { PHI_SWEPT_FILL_BYTES = 16 << 10 };

void phi_sweep_serve_request(void);

/* Keeps us away from what the game makes inaccessible. */
void phi_sweep_avoid(phi_mem_range range);

/* signals.c */
void phi_signals_watch(void);
uintptr_t phi_signals_set_action(const phi_hook_spec *spec, phi_any_function *real,
                                 const uintptr_t *arguments);
uintptr_t phi_signals_set_mask(phi_any_function *real, const uintptr_t *arguments);

#endif
