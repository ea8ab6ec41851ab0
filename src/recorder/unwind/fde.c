#include "recorder/unwind/fde.h"

#include "recorder/loader/lookup.h"
#include "recorder/process/state.h"

#include <string.h>

enum { PARTS_MAX = 128, BEING_WRITTEN = 1 << 30 };

typedef struct {
    _Atomic uint32_t users; /* a part is replaced only while it has none, so nobody waits */
    _Atomic uintptr_t start, size;
} slot;

/* Only a game that needs it touches this memory. */
static struct {
    PHI_OWN_PAGES slot slots[PARTS_MAX];
    _Atomic uint32_t turn;
    PHI_OWN_PAGES phi_unwind_part parts[PARTS_MAX];
} cache;

/* A forked child lacks the threads that were using parts. */
void phi_fde_cache_init(void) { phi_process_wipe_on_fork(&cache, sizeof cache); }

static bool covers(const slot *at, uintptr_t pc) { return pc - at->start < at->size; }

/* This and the next return a slot of which the caller is now a user, or NULL. */
static slot *use_cached(uintptr_t pc)
{
    for (slot *at = cache.slots; at < cache.slots + PARTS_MAX; at++) {
        if (!covers(at, pc))
            continue;
        if (at->users++ < BEING_WRITTEN && covers(at, pc))
            return at;
        at->users--;
    }
    return NULL;
}

static slot *keep_answer(const phi_unwind_part *answer, uintptr_t pc)
{
    uint64_t word_count = __atomic_load_n(&answer->word_count, __ATOMIC_RELAXED);
    if (word_count > PHI_PART_WORDS)
        phi_process_stop(PHI_STOP_DAMAGED);
    for (unsigned tries = 0; tries < PARTS_MAX && word_count <= PHI_PART_WORDS; tries++) {
        uint32_t index = cache.turn++ % PARTS_MAX, none = 0;
        slot *at = &cache.slots[index];
        if (!atomic_compare_exchange_strong(&at->users, &none, BEING_WRITTEN))
            continue;
        phi_unwind_part *part = memcpy(&cache.parts[index], answer, phi_part_bytes(word_count));
        bool is_intact =
            part->word_count == word_count && part->checksum == phi_part_checksum(part);
        bool is_sound = is_intact && part->start <= pc && pc < part->end;
        if (!is_intact)
            phi_process_stop(PHI_STOP_DAMAGED);
        at->start = part->start;
        at->size = is_sound ? part->end - part->start : 0;
        at->users -= BEING_WRITTEN - is_sound;
        return is_sound ? at : NULL;
    }
    return NULL;
}

static bool find_in_part(const phi_unwind_part *part, uintptr_t pc, phi_cfi_function *function)
{
    for (size_t at = 0; at < part->word_count;) {
        phi_part_function head;
        __builtin_memcpy(&head, part->words + at, sizeof head);
        const uint8_t *initial = (const uint8_t *)(part->words + at) + sizeof head;
        const uint8_t *own = initial + head.initial_bytes;
        at += phi_part_function_words((size_t)head.initial_bytes + head.instruction_bytes);
        if (pc - head.start >= head.size)
            continue;
        *function = (phi_cfi_function){.start = head.start,
                                       .size = head.size,
                                       .initial = {initial, own, false},
                                       .instructions = {own, own + head.instruction_bytes, false},
                                       .code_scale = head.code_scale,
                                       .data_scale = (uint64_t)head.data_scale,
                                       .encoding = head.encoding,
                                       .bias = part->bias,
                                       .is_signal_frame = head.is_signal_frame,
                                       .is_from_prologue = head.is_from_prologue};
        return true;
    }
    return false;
}

static bool find_through_collector(phi_walk *walk, uintptr_t pc, phi_fde *found)
{
    slot *at = use_cached(pc);
    const phi_unwind_part *answer = at ? NULL : walk->callbacks->fetch_table(walk, pc);
    if (answer)
        at = keep_answer(answer, pc);
    if (!at)
        return false;
    found->users = &at->users;
    if (find_in_part(&cache.parts[at - cache.slots], pc, &found->function))
        return true;
    phi_fde_release(found);
    return false;
}

phi_cfi_bytes phi_fde_signal_return_at(phi_walk *walk, uintptr_t address)
{
    uint8_t code[PHI_SIGNAL_RETURN_BYTES] = {0};
    for (size_t i = 0; i < sizeof code && phi_walk_can_read(walk, address + i); i++)
        code[i] = ((const uint8_t *)address)[i];
    return phi_signal_return_cfi(code);
}

/* A game that sets a signal handler by a raw system call brings its own sigreturn trampoline, often
 * without an unwind table. Like gdb, we recognise it by its code. */
static bool find_signal_return(phi_walk *walk, uintptr_t pc, phi_cfi_function *function)
{
    *function = (phi_cfi_function){.start = pc,
                                   .size = 1,
                                   .instructions = phi_fde_signal_return_at(walk, pc + 1),
                                   .data_scale = sizeof(uintptr_t),
                                   .is_signal_frame = true};
    return function->instructions.at;
}

bool phi_fde_find(phi_walk *walk, const phi_object_place *module, uintptr_t pc, phi_fde *found)
{
    found->users = NULL;
    if (!module)
        return find_signal_return(walk, pc, &found->function);
    return phi_cfi_find(module->eh_frame_hdr, pc, &found->function) ||
           find_signal_return(walk, pc, &found->function) ||
           (module->object != phi_startup.libc && !phi_in_range(phi_startup.loader, pc) &&
            find_through_collector(walk, pc, found));
}

void phi_fde_release(const phi_fde *found)
{
    if (found->users)
        (*found->users)--;
}

void phi_fde_cache_forget(phi_mem_range range)
{
    for (slot *at = cache.slots; at < cache.slots + PARTS_MAX; at++)
        if (at->size && phi_in_range(range, at->start))
            at->size = 0;
}
