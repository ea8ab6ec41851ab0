#include "recorder/unwind/unwind.h"

#include "recorder/unwind/dwarf_walk.h"
#include "recorder/unwind/fde.h"
#include "recorder/unwind/libunwind.h"
#include "recorder/unwind/rule_cache.h"

#include <string.h>

/* Logs the words that a walk reads, for the stack cache. */
typedef struct {
    phi_walk *walk;
    phi_stack_word *next_word;
    bool has_failed;
} word_log;

/* 0 if there is no such word, which ends the walk. */
static inline uintptr_t read_word(void *reader, uintptr_t address)
{
    word_log *log = reader;
    if (PHI_UNLIKELY(log->has_failed || address % 8 || !phi_walk_can_read(log->walk, address))) {
        log->has_failed = true;
        return 0;
    }
    PHI_ASSERT(log->next_word < log->walk->words + PHI_STACK_WORDS_MAX);
    *log->next_word = (phi_stack_word){address, *(const uintptr_t *)address};
    return log->next_word++->value;
}

/* Returns false if it stopped at a frame that needs the full DWARF walk. */
static bool walk_by_rules(phi_walk *walk, const phi_caller *caller)
{
    word_log log = {walk, walk->words, false};
    *log.next_word++ = phi_stacks_first_word(caller);
    phi_unwind_cursor at = phi_unwind_start(caller, read_word, &log);

    uintptr_t pc = caller->return_address;
    phi_unwind_rule rule = PHI_UNWIND_UNKNOWN;
    unsigned depth = 0;
    while (PHI_LIKELY(pc) && PHI_LIKELY(depth < PHI_DEPTH_MAX)) {
        walk->return_addresses[depth++] = pc;
        rule = phi_rule_cache_get(walk, pc);
        if (PHI_UNLIKELY(!phi_unwind_can_step(rule)))
            break;
        pc = phi_unwind_step(&at, rule, read_word, &log);
    }
    walk->depth = depth;
    walk->follows_frame_pointer = at.follows_frame_pointer;
    walk->is_cut = pc ? rule != PHI_UNWIND_OUTERMOST : log.has_failed;

    /* Another stack may be unmapped by next time. */
    bool is_repeatable = !log.has_failed && !at.changes_stack && rule != PHI_UNWIND_GENERAL;
    walk->word_count = is_repeatable ? (uint32_t)(log.next_word - walk->words) : 0;
    return rule != PHI_UNWIND_GENERAL;
}

static void walk_stack(phi_walk *walk, const phi_caller *caller)
{
    if (PHI_UNLIKELY(phi_recorder.settings.unwinder == PHI_UNWINDER_LIBUNWIND) &&
        phi_libunwind_walk(walk, caller) == PHI_LIBUNWIND_FINISHED)
        return;
    if (!walk_by_rules(walk, caller))
        phi_dwarf_walk(walk, caller);
}

void phi_unwind_reset(phi_stacks *stacks, phi_walk *walk)
{
    stacks->generation = phi_recorder.generation;
    stacks->code_generation = phi_recorder.code_generation;
    phi_walk_forget_pages(walk);
    phi_cfi_forget(&walk->machines);
    phi_stacks_clear(stacks);
}

static void catch_up(phi_stacks *stacks, phi_walk *walk)
{
    stacks->generation = phi_recorder.generation;
    phi_walk_forget_pages(walk);
    phi_stacks_recheck(stacks);
    if (stacks->code_generation != phi_recorder.code_generation)
        phi_unwind_reset(stacks, walk);
}

PHI_NOINLINE static unsigned walk_and_send(phi_stacks *stacks, phi_walk *walk,
                                           const phi_caller *caller, phi_stacks_search search)
{
    walk_stack(walk, caller);
    unsigned number = phi_stacks_add(stacks, walk, search);
    if (!number)
        number = PHI_STACK_NUMBER_ONCE;
    else if (stacks->pieces[number].is_sent)
        return number;
    stacks->pieces[number].is_sent = true;
    walk->callbacks->announce_stack(walk, number);
    return number;
}

/* Whether the words of a known stack hold these return addresses, in this order and up to the last.
 * The other words are saved registers. */
static bool holds_walk(const phi_stacks *stacks, unsigned number, const phi_walk *walk)
{
    unsigned found = 0;
    for (; number; number = stacks->pieces[number].outer) {
        const phi_piece *piece = &stacks->pieces[number];
        for (unsigned i = 0; i < PHI_PIECE_WORDS && (!i || piece->offsets[i - 1]); i++)
            found += found < walk->depth &&
                     phi_strip_signature(piece->values[i]) == walk->return_addresses[found];
    }
    return found == walk->depth;
}

/* Checks the rules against libunwind, and a stack that was recognised against both. */
PHI_COLD static void compare_with_libunwind(phi_stacks *stacks, phi_walk *walk,
                                            const phi_caller *caller, unsigned number)
{
    walk_stack(walk, caller);
    bool is_same = number == PHI_STACK_NUMBER_ONCE || holds_walk(stacks, number, walk);
    uint32_t depth = walk->depth;
    uintptr_t *by_rules = memcpy(walk->compared, walk->return_addresses, sizeof walk->compared);
    enum phi_libunwind_result result = phi_libunwind_walk(walk, caller);
    if (result == PHI_LIBUNWIND_FAILED)
        return;
    is_same &= (result == PHI_LIBUNWIND_FINISHED ? walk->depth == depth : walk->depth <= depth) &&
               memcmp(by_rules, walk->return_addresses, walk->depth * sizeof *by_rules) == 0;
    phi_sealed_add(&phi_recorder.session->stacks_compared, 1);
    phi_sealed_add(&phi_recorder.session->stacks_differing, !is_same);
}

unsigned phi_unwind(phi_stacks *stacks, phi_walk *walk, const phi_caller *caller)
{
    if (PHI_UNLIKELY(stacks->generation != phi_recorder.generation))
        catch_up(stacks, walk);
    phi_stacks_search search;
    unsigned number = phi_stacks_find(stacks, walk, caller, &search);
    if (!number)
        number = walk_and_send(stacks, walk, caller, search);
    if (PHI_UNLIKELY(phi_recorder.settings.unwinder == PHI_UNWINDER_CHECK)) {
        compare_with_libunwind(stacks, walk, caller, number);
        stacks->pieces[number].checked_at ^= 1ull << 63; /* so that it always comes here */
    }
    return number;
}

bool phi_unwind_passes_through(const phi_stacks *stacks, const phi_walk *walk, unsigned number,
                               phi_mem_range range)
{
    if (number != PHI_STACK_NUMBER_ONCE)
        return phi_stacks_hold(stacks, number, range);
    bool is_found = false;
    for (unsigned i = 0; i < walk->depth; i++)
        is_found |= phi_in_range(range, walk->return_addresses[i]);
    return is_found;
}

enum phi_relation phi_unwind_relate(const phi_stacks *stacks, phi_walk *walk, unsigned number,
                                    uintptr_t return_address)
{
    /* A stack with a signal's frame is never cached. */
    if (number != PHI_STACK_NUMBER_ONCE)
        return phi_stacks_hold(stacks, number, (phi_mem_range){return_address, 1})
                   ? PHI_INSIDE_CALL
                   : PHI_OUTSIDE_CALL;
    for (const uintptr_t *at = walk->return_addresses; at < walk->return_addresses + walk->depth;
         at++)
        if (*at == return_address || phi_fde_signal_return_at(walk, *at).at)
            return *at == return_address ? PHI_INSIDE_CALL : PHI_IN_HANDLER;
    return PHI_OUTSIDE_CALL;
}
