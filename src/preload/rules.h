/* The unwind rule for each return address, learned once and shared by all threads. */
#ifndef PHI_PRELOAD_RULES_H
#define PHI_PRELOAD_RULES_H

#include "base/compiler.h"
#include "preload/cfi.h"
#include "preload/object.h"

#include <stdalign.h>
#include <stdatomic.h>

struct phi_lane;

enum { PHI_RULE_SET_BITS = 14, PHI_RULE_WAYS = 4, PHI_RULE_BITS = 31 };

/* An entry is one word, so it needs no lock: the 33 high bits of a 47-bit address, then the rule.
 * The set holds the rest of the address. */
extern struct phi_rules {
    alignas(4096) _Atomic uint64_t sets[1 << PHI_RULE_SET_BITS][PHI_RULE_WAYS];
} phi_rules;

PHI_INLINE _Atomic uint64_t *phi_rules_set(uintptr_t return_address)
{
    uintptr_t mixed = return_address ^ return_address >> PHI_RULE_SET_BITS;
    return phi_rules.sets[mixed % (1 << PHI_RULE_SET_BITS)];
}

/* Also announces the address's module through the lane, which must be open. */
phi_rule phi_rules_learn(struct phi_lane *lane, uintptr_t return_address);

PHI_INLINE phi_rule phi_rules_get(struct phi_lane *lane, uintptr_t return_address)
{
    _Atomic uint64_t *set = phi_rules_set(return_address);
    for (unsigned way = 0; way < PHI_RULE_WAYS; way++) {
        uint64_t entry = atomic_load_explicit(&set[way], memory_order_acquire);
        if (PHI_LIKELY(entry >> PHI_RULE_BITS == return_address >> PHI_RULE_SET_BITS && entry))
            return entry & ((1u << PHI_RULE_BITS) - 1);
    }
    return phi_rules_learn(lane, return_address);
}

void phi_rules_init(void);
void phi_rules_forget(phi_range range);

#endif
