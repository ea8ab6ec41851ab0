#include "recorder/unwind/rule_cache.h"

#include "recorder/loader/lookup.h"
#include "recorder/process/state.h"
#include "recorder/unwind/fde.h"

struct phi_rule_cache phi_rule_cache;

/* A forked child must announce its modules again, and learning a rule is what does that. */
void phi_rule_cache_init(void)
{
    phi_process_wipe_on_fork(&phi_rule_cache, sizeof phi_rule_cache);
    phi_fde_cache_init();
}

static _Atomic uint64_t *set_of(uintptr_t return_address)
{
    uintptr_t mixed = return_address ^ return_address >> PHI_RULE_SET_BITS;
    return phi_rule_cache.sets[mixed % (1 << PHI_RULE_SET_BITS)];
}

static void remember(uintptr_t return_address, phi_unwind_rule rule)
{
    _Atomic uint64_t *set = set_of(return_address);
    PHI_ASSERT(rule && !(rule >> PHI_RULE_BITS));
    unsigned way = 0;
    while (way < PHI_RULE_WAYS && atomic_load_explicit(&set[way], memory_order_relaxed))
        way++;
    if (way == PHI_RULE_WAYS)
        way = (unsigned)(phi_clock_ns() >> 6) % PHI_RULE_WAYS;
    atomic_store_explicit(&set[way], return_address >> PHI_RULE_SET_BITS << PHI_RULE_BITS | rule,
                          memory_order_release);
}

/* It is not remembered: a library may be loaded there later. */
static phi_unwind_rule rule_outside_modules(phi_walk *walk, uintptr_t return_address)
{
    return PHI_SIGNAL_RETURN_MAY_LACK_MODULE && phi_fde_signal_return_at(walk, return_address).at
               ? PHI_UNWIND_GENERAL
               : PHI_UNWIND_UNKNOWN;
}

PHI_NOINLINE static phi_unwind_rule learn(phi_walk *walk, uintptr_t return_address)
{
    /* The call is before its return address, which may already be in the next function. */
    uintptr_t pc = return_address - 1;
    phi_object_place found;
    if (pc >> PHI_ADDRESS_BITS || !phi_object_locate(pc, &found))
        return rule_outside_modules(walk, return_address);

    walk->callbacks->announce_module(walk, found.object);
    phi_unwind_rule rule = PHI_UNWIND_UNKNOWN;
    phi_fde description;
    if (phi_fde_find(walk, &found, pc, &description)) {
        const phi_cfi_row *row = phi_cfi_row_at(&walk->machines, &description.function, pc);
        if (row)
            rule =
                description.function.is_signal_frame ? PHI_UNWIND_GENERAL : phi_unwind_rule_of(row);
        phi_fde_release(&description);
    }

    /* The loader's entry point and the bottom of a makecontext stack have no unwind information. */
    if (rule == PHI_UNWIND_UNKNOWN &&
        (found.object == phi_startup.libc || phi_in_range(phi_startup.loader, pc)))
        rule = PHI_UNWIND_OUTERMOST;
    remember(return_address, rule);
    return rule;
}

phi_unwind_rule phi_rule_cache_get_slow(phi_walk *walk, uintptr_t return_address)
{
    _Atomic uint64_t *set = set_of(return_address);
    for (unsigned way = 0; way < PHI_RULE_WAYS; way++) {
        uint64_t entry = atomic_load_explicit(&set[way], memory_order_acquire);
        if (entry >> PHI_RULE_BITS != return_address >> PHI_RULE_SET_BITS || !entry)
            continue;
        phi_unwind_rule rule = entry & ((1u << PHI_RULE_BITS) - 1);
        if (rule >> PHI_HOT_RULE_BITS == 0)
            atomic_store_explicit(&phi_rule_cache.hot[return_address % PHI_HOT_RULES],
                                  (return_address / PHI_HOT_RULES + 1) << PHI_HOT_RULE_BITS | rule,
                                  memory_order_release);
        return rule;
    }
    return learn(walk, return_address);
}

void phi_rule_cache_forget(phi_mem_range range)
{
    phi_fde_cache_forget(range);
    uint64_t first = range.start >> PHI_RULE_SET_BITS;
    uint64_t last = (range.start + range.size) >> PHI_RULE_SET_BITS;
    for (size_t set = 0; set < PHI_COUNT(phi_rule_cache.sets); set++) {
        for (unsigned way = 0; way < PHI_RULE_WAYS; way++) {
            _Atomic uint64_t *slot = &phi_rule_cache.sets[set][way];
            uint64_t entry = atomic_load_explicit(slot, memory_order_relaxed);
            if (entry && entry >> PHI_RULE_BITS >= first && entry >> PHI_RULE_BITS <= last)
                atomic_store_explicit(slot, 0, memory_order_relaxed);
        }
    }
    for (size_t i = 0; i < PHI_HOT_RULES; i++)
        atomic_store_explicit(&phi_rule_cache.hot[i], 0, memory_order_relaxed);
}
