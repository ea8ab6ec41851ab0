/* The sizes of blocks, and the classes by which free ones are kept in bins.
 *
 *     small    to 1 KiB     classes 1 to 64, 16 bytes apart; divided from slabs
 *     medium   to 16 KiB    classes 65 to 96, eight to a doubling; from a heap's segregated fit
 *              to 256 KiB   classes 97 to 128; the same, but only inboxes keep them by class
 *     large    beyond       whole units from the pool */
#ifndef PHI_MALLOC_CLASSES_H
#define PHI_MALLOC_CLASSES_H

#include "base/compiler.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    PHI_CLASS_STEP = 16,
    PHI_SMALL_MAX = 1 << 10,
    PHI_BINNED_MAX = 16 << 10,
    PHI_MEDIUM_MAX = 256 << 10,
    PHI_LAST_SMALL_CLASS = PHI_SMALL_MAX / PHI_CLASS_STEP,
    PHI_BIN_CLASSES = PHI_LAST_SMALL_CLASS + 4 * 8 + 1,
    PHI_CLASSES = PHI_BIN_CLASSES + 4 * 8,
    PHI_BATCH_MAX = 32,

    /* In place of a slab's class (see survivors.h). Its bin, like that of class 0, never has room.
     */
    PHI_DISSOLVED = PHI_BIN_CLASSES,
};

PHI_INLINE bool phi_is_small_class(size_t class) { return class - 1 < PHI_LAST_SMALL_CLASS; }

/* The highest class that a block of `size` bytes, at least PHI_SMALL_MAX, is large enough for. */
PHI_INLINE size_t phi_class_within(size_t size)
{
    unsigned top = 63 ^ (unsigned)__builtin_clzl(size);
    return PHI_LAST_SMALL_CLASS + (top - 10) * 8 + (size >> (top - 3) & 7);
}

/* The lowest class that is large enough for `size` bytes, at most PHI_MEDIUM_MAX. */
PHI_INLINE size_t phi_class_for(size_t size)
{
    return size <= PHI_SMALL_MAX ? (size + PHI_CLASS_STEP - 1) / PHI_CLASS_STEP
                                 : phi_class_within(size - 1) + 1;
}

PHI_INLINE size_t phi_class_bytes(size_t class)
{
    if (class <= PHI_LAST_SMALL_CLASS)
        return class * PHI_CLASS_STEP;
    size_t steps = class - PHI_LAST_SMALL_CLASS;
    return (8 + steps % 8) * (PHI_SMALL_MAX / 8) << steps / 8;
}

/* How many blocks move at once between a bin and a heap. */
PHI_INLINE unsigned phi_batch_of(size_t class)
{
    return class <= 16                          ? PHI_BATCH_MAX
           : class <= 32                        ? 16
           : class <= PHI_LAST_SMALL_CLASS + 24 ? 8
                                                : 4;
}

#endif
