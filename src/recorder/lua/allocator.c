#include "recorder/lua/allocator.h"

#include "arch/entry.h"
#include "recorder/lua/coroutines.h"
#include "recorder/lua/script_stacks.h"
#include "recorder/sample/calls.h"
#include "recorder/transport/heap_calls.h"

typedef void *lua_allocator(void *context, void *old, size_t old_size, size_t size);

/* Code that has got hold of an entry point may call it at any time, so `real` never changes. A
 * state lives in the entry that it was opened with. */
typedef struct entry {
    phi_lua_view state;
    lua_allocator *_Atomic real;
    atomic_bool is_taken;
    struct entry *home;
    struct entry *other; /* the state's next entry */
} entry;

static entry entries[PHI_LUA_ENTRIES];

_Static_assert(PHI_LUA_ENTRIES < PHI_SCRIPT_POOLS, "each state needs a pool");

static entry *entry_at(const void *function)
{
    uintptr_t offset = (uintptr_t)function - (uintptr_t)phi_lua_entries;
    return offset < sizeof phi_lua_entries ? &entries[offset / PHI_THUNK_BYTES] : NULL;
}

static entry *take_entry(void *allocator)
{
    for (entry *at = entries; at < entries + PHI_LUA_ENTRIES; at++) {
        if (at->is_taken || (at->real && (void *)at->real != allocator) ||
            atomic_exchange(&at->is_taken, true))
            continue;
        if (!at->real || (void *)at->real == allocator) {
            at->real = (lua_allocator *)allocator;
            return at;
        }
        at->is_taken = false;
    }
    phi_send(&(phi_note){PHI_NOTE_NOTICE, PHI_VALUES(PHI_CAVEAT_SCRIPT_UNRECORDED),
                         .text = "more than 4,096 Lua states were open at once; the heap lua lacks "
                                 "the rest"});
    return NULL;
}

PHI_INLINE unsigned unwind(phi_sender *sender, const phi_caller *caller)
{
    unsigned guess = phi_stacks_expect(&sender->stacks, caller);
    return phi_unwind_confirm(&sender->stacks, caller, guess) ? guess
                                                              : phi_sender_unwind(sender, caller);
}

/* As phi_heap_send, but every note has a size and a pool, and some a script's stack. */
PHI_INLINE void send(const phi_caller *caller, enum phi_heap_call call, entry *home,
                     phi_mem_range block, uint64_t script_stack)
{
    bool has_script =
        call == PHI_HEAP_ALLOC || call == PHI_HEAP_ADOPT || call == PHI_HEAP_COLLECTING;
    unsigned count = has_script ? PHI_HEAP_NOTE_SCRIPT + 1 : 4;
    PHI_WITH_SENDER (sender) {
        if (has_script && phi_heap_is_paused())
            continue;
        unsigned stack = has_script || phi_heap_note_has_stack(call) ? unwind(sender, caller) : 0;
        const uint64_t words[] = {PHI_RECORD_NOTE,
                                  phi_call_stamp(),
                                  phi_shape(PHI_NOTE_HEAP, count, 0),
                                  call | PHI_HEAP_LUA << 8,
                                  block.start,
                                  block.size,
                                  home->state.pool,
                                  0,
                                  script_stack};
        if (PHI_LIKELY(phi_ring_has_room(&sender->ring)))
            phi_call_put(sender, words, PHI_WORD_VALUES + count, stack);
    }
}

/* Returns the key of the script's stack, and may move `caller`. It must come before the real call,
 * which may move what it reads. */
PHI_NOINLINE static uint64_t read_script(phi_lua_view *state, const phi_caller **caller,
                                         phi_mem_range old, size_t size)
{
    uint64_t key = 0;
    PHI_WITH_SENDER (sender) {
        if (phi_heap_is_paused())
            continue;
        if (sender->stacks.generation != phi_recorder.generation)
            phi_walk_forget_pages(&sender->walk);
        phi_lua_stack stack; /* clearing its calls would take as long as reading them */
        __builtin_memset(&stack, 0, offsetof(phi_lua_stack, calls));
        stack.view = state;
        stack.walk = &sender->walk;
        stack.old = old.start;
        stack.old_size = old.size;
        stack.size = size;
        stack.caller = *caller;
        if (state->vm)
            state->vm->read(&stack);
        key = phi_script_stack_key(sender, &stack);
        *caller = stack.caller;
    }
    return key;
}

void *phi_lua_open(const phi_lua_view *state, void *allocator, size_t bytes,
                   const phi_caller *caller)
{
    static _Atomic uint64_t serials;
    entry *home = take_entry(allocator);
    if (!home)
        return NULL;
    home->state = *state;
    home->state.serial = ++serials;
    home->state.pool = (uint32_t)(home - entries) + 1;
    home->home = home;
    home->other = NULL;
    uint64_t script_stack = read_script(&home->state, &caller, (phi_mem_range){0}, 0);
    send(caller, PHI_HEAP_ADOPT, home, (phi_mem_range){~state->inverted_main, bytes}, script_stack);
    return (void *)phi_lua_entries[home - entries];
}

void *phi_lua_redirect(phi_lua_view *state, void *allocator, const phi_caller *caller)
{
    entry *home = (entry *)state, *found = home;
    while ((void *)found->real != allocator && (found = found->other))
        continue;
    if (!found && (found = take_entry(allocator))) {
        found->home = home;
        found->other = home->other;
        home->other = found;
    }
    if (!found)
        phi_lua_close(state, caller);
    return found ? (void *)phi_lua_entries[found - entries] : NULL;
}

void phi_lua_close(phi_lua_view *state, const phi_caller *caller)
{
    entry *home = (entry *)state;
    send(caller, PHI_HEAP_RESET, home, (phi_mem_range){0}, 0);
    *state = (phi_lua_view){0};
    for (entry *at = home, *next; at; at = next) {
        next = at->other;
        at->home = NULL;
        at->is_taken = false;
    }
}

phi_lua_view *phi_lua_state_of(const void *allocator)
{
    entry *found = entry_at(allocator);
    return found && found->home ? &found->home->state : NULL;
}

void *phi_lua_unwrap(void *allocator)
{
    const entry *found = entry_at(allocator);
    return found ? (void *)found->real : allocator;
}

void phi_lua_note_collection(phi_lua_view *state, enum phi_heap_call call, const phi_caller *caller)
{
    const phi_mem_range none = {0};
    uint64_t script_stack = call == PHI_HEAP_COLLECTING ? read_script(state, &caller, none, 0) : 0;
    send(caller, call, (entry *)state, none, script_stack);
}

/* Under --sample, each of these says whether the collector is told of a block. */
PHI_INLINE bool takes(size_t size)
{
    if (phi_recorder.records_all)
        return true;
    if (PHI_UNLIKELY(!phi_sample_is_seeded())) {
        if (!phi_image_start())
            return false;
        phi_sample_seed();
    }
    return !phi_sample_passes(size) && phi_sample_takes(size);
}

PHI_INLINE bool keeps(uintptr_t block)
{
    return phi_recorder.records_all || !block || phi_live_set_add(block | PHI_LIVE_SET_SCRIPT);
}

PHI_INLINE bool had_kept(uintptr_t block)
{
    uintptr_t key = block | PHI_LIVE_SET_SCRIPT;
    return phi_recorder.records_all || (phi_live_set_may_have(key) && phi_live_set_remove(key));
}

/* Returns whether the collector was told. */
PHI_INLINE bool release(entry *home, phi_mem_range block, bool is_resize, const phi_caller *caller)
{
    bool is_known = had_kept(block.start);
    phi_script_stacks_forget(&home->state, block);
    if (home->state.coroutine_bytes)
        phi_lua_coroutines_remove(&home->state, block);
    if (is_known)
        send(caller, is_resize ? PHI_HEAP_INNER_FREE : PHI_HEAP_FREE, home, block, 0);

    /* The last free of a lua_close that we did not see. */
    if (PHI_UNLIKELY(phi_in_range(block, ~home->state.inverted_main)))
        phi_lua_close(&home->state, caller);
    return is_known;
}

PHI_NOINLINE static void gain(entry *home, phi_mem_range block, uint64_t script_stack,
                              const phi_caller *caller)
{
    if (keeps(block.start))
        send(caller, PHI_HEAP_ALLOC, home, block, script_stack);
}

void *phi_lua_allocate(void *context, void *old, size_t old_size, size_t size, uint32_t index)
{
    const phi_caller *caller = PHI_SAVED_CALLER();
    lua_allocator *real = entries[index].real;
    entry *home = entries[index].home;
    if (!home || (!old && !size))
        return real(context, old, old_size, size);
    const phi_mem_range before = {(uintptr_t)old, old_size};
    bool is_taken = size && takes(size);
    uint64_t script_stack = is_taken ? read_script(&home->state, &caller, before, size) : 0;
    bool was_known = old && release(home, before, size != 0, caller);
    void *block = real(context, old, old_size, size);
    if (!size)
        return block;
    const phi_mem_range after = {(uintptr_t)block, size};
    if (is_taken || !block)
        gain(home, after, script_stack, caller);
    if (!block && was_known)
        gain(home, before, script_stack, caller);
    if (block && !old && home->state.vm && home->state.vm->thread_bytes)
        phi_lua_coroutines_add(&home->state, after, old_size);
    return block;
}
