/* The address range that holds every block, and the tables that describe it.
 *
 * The range is not set aside beforehand, which would count against RLIMIT_AS. It starts at a random
 * place far from other mappings and grows upward, stepping over any that it meets. Its tables lie
 * below it and grow with it, so finding a block's entry is a subtraction and a shift. */
#ifndef PHI_MALLOC_SPACE_H
#define PHI_MALLOC_SPACE_H

#include "base/compiler.h"
#include "malloc/bits.h"
#include "malloc/settings.h"

#include <stdatomic.h>

enum {
    PHI_SLAB_BYTES = 16 << 10, /* holds small blocks of one size */
    PHI_UNIT_BYTES = 64 << 10, /* what the pool deals in */
};

#define PHI_SPACE_MAX ((size_t)1 << 40)

/* A run of units from the pool. A heap's region has this entry for each of its units. A large block
 * has it for the first only, with no heap. All other entries are zero. */
typedef struct {
    struct phi_local_heap *_Atomic heap;
    uint32_t first, count;
} phi_unit_run;

/* Valid while the slab has a class. It needs its heap's lock. */
typedef struct phi_slab {
    union {
        void *free;            /* a list through the blocks' first words */
        size_t survivor_class; /* once it is dissolved; any thread may read it */
    };
    struct phi_slab *next, *previous; /* among its class's slabs that have free blocks */
    uint16_t last;                    /* offset of the end of `free` */
    uint16_t free_count;
    uint16_t carved;         /* blocks that have ever left it */
    uint16_t next_step : 15; /* the free count at which it becomes sparse, or else empty */
    uint16_t is_sparse : 1;
} phi_slab;

typedef struct {
    char *_Atomic base;
    atomic_size_t bytes;      /* read with acquire before anything else here */
    _Atomic uint8_t *classes; /* for each slab: its blocks' size / 16, 0 or PHI_DISSOLVED */
    phi_slab *slabs;
    phi_unit_run *runs;
    phi_bits *free;      /* for each unit: in the pool */
    phi_bits *dirty;     /* for each unit: may be resident, and not zero */
    phi_bits *recent;    /* for each unit: given to the pool in this period */
    phi_bits *survivors; /* for each 16 bytes */
    char *side_room;     /* the place of a huge page beside the tables, which is left unmapped */
    size_t reserve_units;
    phi_malloc_settings settings;
    atomic_size_t mapped_bytes, growths;
} phi_space;

extern phi_space phi_the_space __attribute__((visibility("hidden")));

PHI_INLINE size_t phi_space_bytes(void)
{
    return atomic_load_explicit(&phi_the_space.bytes, memory_order_acquire);
}

PHI_INLINE char *phi_space_at(size_t offset)
{
    return atomic_load_explicit(&phi_the_space.base, memory_order_relaxed) + offset;
}

/* Not below phi_space_bytes() for NULL and for other allocators' blocks. */
PHI_INLINE size_t phi_space_offset(const void *block)
{
    return (uintptr_t)block - (uintptr_t)phi_space_at(0);
}

PHI_INLINE size_t phi_unit_of(const void *block)
{
    return phi_space_offset(block) / PHI_UNIT_BYTES;
}

PHI_INLINE size_t phi_units_for(size_t bytes)
{
    return (bytes + PHI_UNIT_BYTES - 1) / PHI_UNIT_BYTES;
}

PHI_INLINE phi_unit_run *phi_run_of(const void *block)
{
    return &phi_the_space.runs[phi_unit_of(block)];
}

PHI_INLINE phi_slab *phi_slab_of(const void *block)
{
    return &phi_the_space.slabs[phi_space_offset(block) / PHI_SLAB_BYTES];
}

/* NULL for a large block. */
PHI_INLINE struct phi_local_heap *phi_heap_of(const void *block)
{
    return atomic_load_explicit(&phi_run_of(block)->heap, memory_order_relaxed);
}

PHI_INLINE char *phi_slab_start(const phi_slab *slab)
{
    return phi_space_at((size_t)(slab - phi_the_space.slabs) * PHI_SLAB_BYTES);
}

PHI_INLINE void phi_slab_set_class(const phi_slab *slab, size_t class)
{
    atomic_store_explicit(&phi_the_space.classes[slab - phi_the_space.slabs], (uint8_t) class,
                          memory_order_release);
}

/* For a block in no slab, 0 or PHI_DISSOLVED; 0 for NULL and for other allocators' blocks too. */
PHI_INLINE size_t phi_class_of(const void *block)
{
    size_t bytes = phi_space_bytes(), offset = phi_space_offset(block);
    return PHI_LIKELY(offset < bytes)
               ? atomic_load_explicit(&phi_the_space.classes[offset / PHI_SLAB_BYTES],
                                      memory_order_relaxed)
               : 0;
}

/* Whether a unit is part of somebody else's mapping. */
bool phi_space_stepped_over(size_t unit);

/* Maps zeros where pages were moved away, or over what may be left. Returns false if it cannot. */
bool phi_space_map_again(void *address, size_t bytes, bool replace);

/* Reads the settings and makes the reserve, unless that has been done. */
void phi_space_start(void);

/* Grows until its last `units` are free, unless it is no longer `seen_bytes` long. Returns false
 * if the system has no more. This is the only place where a thread may wait for another. */
bool phi_space_grow(size_t units, size_t seen_bytes);

#endif
