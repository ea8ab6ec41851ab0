/* What the guards inside the game and the collector agree on. */
#ifndef PHI_PROTOCOL_GUARD_H
#define PHI_PROTOCOL_GUARD_H

#include "base/fault.h"
#include "protocol/seal.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum phi_guard_mode { PHI_GUARD_OFF, PHI_GUARD_WORDS, PHI_GUARD_PAGES };

/* Fixed before the first process attaches. */
typedef struct {
    uint8_t mode; /* enum phi_guard_mode */
    bool aborts;
    uint32_t width; /* of the head guard, and the least of the tail: a power of two, from 16 */
    uint32_t sweep_blocks;
    uint64_t quarantine_bytes;

    /* Which blocks get guard pages, and how. */
    uint64_t size_min, size_max;
    uint32_t sample; /* one in so many; 0: the first few thousand, then a few */
    uint32_t alignment;
    bool has_site, pages_before;
} phi_guard_settings;

enum {
    PHI_GUARD_SMALL_BYTES = 1024,
    PHI_GUARD_PAGED_SLOTS = 1 << 15, /* of each size class */
    PHI_GUARD_SITES_MAX = 256,
};

/* The quarantine is two queues of this length, a power of two, so that many small blocks do not
 * push out the large ones. Each has half of the bytes. */
static inline uint64_t phi_guard_queue_length(const phi_guard_settings *settings)
{
    uint64_t most = settings->quarantine_bytes / 2 / PHI_GUARD_SMALL_BYTES;
    return (uint64_t)1 << (63 - __builtin_clzll(most | 1));
}

/* An array of larger items is overrun by more. */
static inline uint32_t phi_guard_tail_for(const phi_guard_settings *settings, uint64_t size)
{
    return size >= 512 && settings->width < 64 ? 64 : settings->width;
}

/* Return addresses from `start` to `end`, inclusive, belong to --guard-site. */
typedef struct {
    _Atomic uint32_t image; /* set last; 0 if the entry is free */
    uint64_t start, end;
} phi_guard_site;

typedef struct {
    _Atomic uint32_t count;
    phi_guard_site items[PHI_GUARD_SITES_MAX];
} phi_guard_sites;

typedef struct {
    _Atomic uint32_t sweep_requests; /* the collector's stand-in for frames that the game lacks */
    phi_guard_sites sites;
    phi_sealed unguarded_frees, paged_blocks;
} phi_guard_shared;

/* The values of a FAULT note. */
typedef struct {
    uint64_t kind, found_by; /* enum phi_fault_kind, enum phi_fault_check */
    uint64_t address, size, has_block, is_freed;
    int64_t offset;
    uint64_t length;
    uint8_t bytes[PHI_FAULT_BYTES_MAX];
    uint64_t swept_stamp; /* when a sweep last found the place intact, or 0 */
    uint64_t neighbour_address, neighbour_size, neighbour_is_freed;
} phi_guard_fault;

#endif
