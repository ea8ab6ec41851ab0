/* The unwind rule for each return address, learned once and shared by all threads. */
#ifndef PHI_RECORDER_UNWIND_RULE_CACHE_H
#define PHI_RECORDER_UNWIND_RULE_CACHE_H

#include "recorder/unwind/walk.h"

#include <stdatomic.h>

enum { PHI_RULE_SET_BITS = 14, PHI_RULE_WAYS = 4 };
enum { PHI_RULE_BITS = 64 - PHI_ADDRESS_BITS + PHI_RULE_SET_BITS }; /* an entry is one word */
enum { PHI_HOT_RULES = 4096, PHI_HOT_RULE_BITS = 27 };

/* An entry needs no lock: it is the high bits of an address, then the rule. The low bits choose its
 * set. */
extern struct phi_rule_cache {
    PHI_OWN_PAGES _Atomic uint64_t sets[1 << PHI_RULE_SET_BITS][PHI_RULE_WAYS];

    /* The rules in current use, close together so that they stay in the cache: the rest of the
     * address plus 1, then a rule that fits. */
    _Atomic uint64_t hot[PHI_HOT_RULES];
} phi_rule_cache PHI_HIDDEN;

/* Announces the address's module, if that is new. */
phi_unwind_rule phi_rule_cache_get_slow(phi_walk *walk, uintptr_t return_address);

PHI_INLINE phi_unwind_rule phi_rule_cache_get(phi_walk *walk, uintptr_t return_address)
{
    uint64_t entry = atomic_load_explicit(&phi_rule_cache.hot[return_address % PHI_HOT_RULES],
                                          memory_order_acquire);
    if (PHI_LIKELY(entry >> PHI_HOT_RULE_BITS == return_address / PHI_HOT_RULES + 1))
        return entry & ((1u << PHI_HOT_RULE_BITS) - 1);
    return phi_rule_cache_get_slow(walk, return_address);
}

void phi_rule_cache_init(void);
void phi_rule_cache_forget(phi_mem_range range);

#endif
