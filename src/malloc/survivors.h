/* A slab that a few long-lived blocks keep from falling empty is dissolved, so that the holes
 * between them can serve any size. Each run of adjacent survivors becomes one used block of the
 * heap's TLSF, with its header in the hole before it. A survivor has no header of its own, so a bit
 * marks it. */
#ifndef PHI_MALLOC_SURVIVORS_H
#define PHI_MALLOC_SURVIVORS_H

#include "alloc/tlsf.h"
#include "malloc/classes.h"
#include "malloc/space.h"

/* Two headers would not fit around a hole of the smallest class. */
enum { PHI_FIRST_DISSOLVING_CLASS = 2 };

/* The class of a live survivor, or 0 for any other live block. Any thread may ask. */
PHI_INLINE size_t phi_survivor_class(const void *block)
{
    size_t offset = phi_space_offset(block), bit = offset / PHI_CLASS_STEP;
    if (PHI_LIKELY(phi_the_space.classes[offset / PHI_SLAB_BYTES] != PHI_DISSOLVED))
        return 0;
    uint64_t word = atomic_load_explicit(&phi_the_space.survivors[bit / 64], memory_order_relaxed);
    return word >> bit % 64 & 1 ? phi_slab_of(block)->survivor_class : 0;
}

/* The rest needs the heap's lock. The slab is on no list, and has both free and used blocks.
 * Cost: linear in its at most 511 blocks. */
void phi_survivors_dissolve(phi_tlsf *tlsf, phi_slab *slab, size_t class);

/* Returns a used block of the TLSF, which the caller frees, or NULL if it has seen to that. */
void *phi_survivors_release(phi_tlsf *tlsf, char *block, size_t class);

#endif
