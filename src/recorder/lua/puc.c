/* Reads the stacks of Lua 5.1 to 5.4. */
#include "recorder/lua/coroutines.h"
#include "recorder/lua/puc_names.h"

enum { THREAD_TOP = 16, THREAD_51_SAVEDPC = 48, CLOSURE_51_IS_C = 10, CALL_51_TAILCALLS = 36 };
enum { TABLE_51_BYTES = 64, UPVALUE_51_BYTES = 40 };
enum { OP_51_MOVE = 0, OP_51_LOADBOOL = 2, OP_51_JMP = 22, OP_51_CALL = 28, OP_51_SETLIST = 34 };
enum { TAG_LIGHT_C = 22, TAG_C_CLOSURE = 38 };
enum { THREADS_MAX = 16, CALLS_MAX = 4 * PHI_LUA_DEPTH_MAX, EXTRA_STACK_BYTES = 128 };

typedef struct {
    const phi_puc_layout *lua;
    phi_walk *walk;
    uintptr_t thread, stack, stack_bytes, base_call;
} thread_view;

/* At most one of `proto` and `c_function` is set. */
typedef struct {
    uintptr_t slot, proto, c_function, first_upvalue;
} callee;

static const phi_puc_layout *layout_of(const phi_lua_stack *stack)
{
    return (const phi_puc_layout *)stack->view->vm;
}

PHI_INLINE thread_view open_thread(const phi_puc_layout *lua, phi_walk *walk, uintptr_t thread)
{
    uintptr_t stack = phi_lua_word(walk, thread + lua->thread.stack);
    uintptr_t last = phi_lua_word(walk, thread + lua->thread.stack_last);
    uintptr_t base = thread + lua->thread.base_ci;
    return (thread_view){lua,
                         walk,
                         thread,
                         stack,
                         last - stack + EXTRA_STACK_BYTES,
                         lua->minor == 1 ? phi_lua_word(walk, base) : base};
}

PHI_INLINE uintptr_t top_call(const thread_view *in)
{
    return phi_lua_word(in->walk, in->thread + in->lua->thread.ci);
}

PHI_INLINE uintptr_t previous_call(const phi_puc_layout *lua, phi_walk *walk, uintptr_t call)
{
    return lua->minor == 1 ? call - PHI_PUC_51_CALL_BYTES
                           : phi_lua_word(walk, call + PHI_PUC_PREVIOUS_CALL);
}

/* Reads a pointer into the stack, or gives 0. Since 5.4.5, they are offsets while it is resized. */
PHI_INLINE uintptr_t slot_at(const thread_view *in, uintptr_t pointer)
{
    uintptr_t slot = phi_lua_word(in->walk, pointer);
    if (slot - in->stack < in->stack_bytes)
        return slot;
    return in->lua->minor == 4 && slot < in->stack_bytes ? in->stack + slot : 0;
}

PHI_INLINE callee callee_of(const thread_view *in, uintptr_t call)
{
    callee found = {.slot = slot_at(in, call + in->lua->call.func)};
    unsigned tag = phi_lua_byte(in->walk, found.slot + PHI_PUC_TAG) & 63;
    uintptr_t value = phi_lua_word(in->walk, found.slot), body = value + in->lua->closure_body;
    if (in->lua->minor == 1 && tag == PHI_PUC_FUNCTION &&
        phi_lua_byte(in->walk, value + CLOSURE_51_IS_C))
        tag = TAG_C_CLOSURE;
    if (tag == PHI_PUC_FUNCTION) {
        found.proto = phi_lua_word(in->walk, body);
    } else if (tag == TAG_LIGHT_C) {
        found.c_function = value;
    } else if (tag == TAG_C_CLOSURE) {
        found.c_function = phi_lua_word(in->walk, body);
        if (phi_lua_byte(in->walk, value + CLOSURE_51_IS_C + (in->lua->minor == 1)))
            found.first_upvalue = body + sizeof body;
    }
    return found;
}

/* It always points into the function's code, which proves the layout of both. */
PHI_INLINE bool read_saved_pc(const thread_view *in, uintptr_t call, uintptr_t proto, uint32_t *pc)
{
    bool is_in_thread = in->lua->minor == 1 && call == top_call(in);
    uintptr_t at = is_in_thread ? in->thread + THREAD_51_SAVEDPC : call + in->lua->call.savedpc;
    uintptr_t code = phi_lua_word(in->walk, proto + in->lua->proto.code);
    uintptr_t offset = phi_lua_word(in->walk, at) - code;
    *pc = (uint32_t)(offset / 4);
    return code && offset % 4 == 0 &&
           offset / 4 <= phi_lua_int(in->walk, proto + in->lua->proto.sizecode);
}

PHI_INLINE phi_puc_instruction instruction_before(const thread_view *in, uintptr_t proto,
                                                  uint32_t pc)
{
    uintptr_t code = phi_lua_word(in->walk, proto + in->lua->proto.code);
    return phi_puc_decode(in->lua, pc ? phi_lua_int(in->walk, code + 4 * (uintptr_t)(pc - 1)) : 0);
}

/* Lua 5.4 sets its top just above the table that it is making, which tells most NEWTABLEs apart. */
static bool is_running_newtable(const thread_view *in, const callee *running, uint32_t pc)
{
    phi_puc_instruction i = instruction_before(in, running->proto, pc);
    return i.op == in->lua->op.newtable &&
           slot_at(in, in->thread + THREAD_TOP) ==
               running->slot + (i.a + 2) * (uintptr_t)PHI_PUC_VALUE_BYTES;
}

/* Whether the request is for an upvalue. Open upvalues are not on the list of objects, so their
 * closure is still the newest, and its last upvalue is null until all are made. */
static bool is_for_upvalue_51(const phi_lua_stack *stack, const thread_view *in)
{
    enum { GLOBAL_ROOTGC = 40, CLOSURE_NUPVALUES = 11 };
    if (stack->old || stack->size != UPVALUE_51_BYTES)
        return false;
    uintptr_t global = phi_lua_word(in->walk, in->thread + in->lua->vm.global);
    uintptr_t newest = phi_lua_word(in->walk, global + GLOBAL_ROOTGC);
    if (phi_lua_byte(in->walk, newest + PHI_PUC_TAG) != PHI_PUC_FUNCTION ||
        phi_lua_byte(in->walk, newest + CLOSURE_51_IS_C))
        return false;
    /* The upvalues follow the proto, so without any this reads the proto. */
    unsigned count = phi_lua_byte(in->walk, newest + CLOSURE_NUPVALUES);
    return !phi_lua_word(in->walk, newest + in->lua->closure_body + count * sizeof newest);
}

static size_t closure_bytes_51(const thread_view *in, uintptr_t proto, phi_puc_instruction i)
{
    enum { PROTO_P = 32, PROTO_NUPS = 112 };
    uintptr_t bx = i.b << 9 | (uint32_t)i.k << 8 | i.c;
    uintptr_t child =
        phi_lua_word(in->walk, phi_lua_word(in->walk, proto + PROTO_P) + bx * sizeof bx);
    return in->lua->closure_body + (1 + phi_lua_byte(in->walk, child + PROTO_NUPS)) * sizeof child;
}

/* Whether the instruction before `pc` can make the request without saving its pc. A closure's
 * upvalues are written as moves. */
static bool may_ask_51(const phi_lua_stack *stack, const thread_view *in, uintptr_t proto,
                       uint32_t pc)
{
    phi_puc_instruction i = instruction_before(in, proto, pc);
    if (i.op == OP_51_SETLIST)
        return stack->size % PHI_PUC_VALUE_BYTES == 0;
    if (i.op == in->lua->op.newtable)
        return !stack->old && stack->size == TABLE_51_BYTES;
    if (i.op == in->lua->op.closure && !stack->old && stack->size == closure_bytes_51(in, proto, i))
        return true;
    return (i.op == in->lua->op.closure || i.op == OP_51_MOVE) && is_for_upvalue_51(stack, in);
}

/* Some compilers keep the pc from before the instruction was fetched in a register too. Whether
 * the word at `at`, which gives `pc`, is that one: the next pc is saved nearby, and fits. */
static bool is_previous_pc_51(const phi_lua_stack *stack, const thread_view *in, uintptr_t proto,
                              uintptr_t at, uint32_t pc)
{
    enum { NEARBY_WORDS = 32 };
    if (!may_ask_51(stack, in, proto, pc + 1))
        return false;
    uintptr_t next = phi_lua_word(in->walk, at) + 4;
    for (unsigned i = 1; i <= NEARBY_WORDS; i++)
        if (phi_lua_word(in->walk, at + i * sizeof at) == next)
            return true;
    return false;
}

/* Tables and closures save the pc once they are made; a closure's may end with its upvalues. */
static bool saves_afterwards_51(const thread_view *in, phi_puc_instruction i)
{
    const phi_puc_layout *lua = in->lua;
    return i.op == lua->op.newtable || i.op == lua->op.closure || i.op == OP_51_MOVE ||
           i.op == lua->op.getupval;
}

/* If code without a jump leads from the saved pc to a table or closure, the interpreter is not
 * past that. Returns the pc after it, or else 0. */
static uint32_t furthest_pc_51(const thread_view *in, uintptr_t proto, uint32_t saved)
{
    enum { STEPS_MAX = 16 };
    for (uint32_t pc = saved + 1; pc <= saved + STEPS_MAX; pc++) {
        phi_puc_instruction i = instruction_before(in, proto, pc);
        if (i.op == in->lua->op.newtable || i.op == in->lua->op.closure)
            return pc;
        bool goes_on = i.op == OP_51_SETLIST
                           ? i.c || i.k
                           : i.op == OP_51_CALL || (i.op < OP_51_JMP && i.op != OP_51_LOADBOOL);
        if (!goes_on)
            break;
    }
    return 0;
}

/* The pc that a word of the machine's stack would be, or 0. */
PHI_INLINE uint32_t pc_in(uintptr_t word, uintptr_t code, uint32_t count)
{
    uintptr_t offset = word - code;
    return offset % 4 || offset / 4 > count ? 0 : (uint32_t)(offset / 4);
}

/* The stack also has words from earlier calls, so a pc must fit the request and the saved pc. */
static uint32_t find_pc_51(const phi_lua_stack *stack, const thread_view *in, uintptr_t proto,
                           uint32_t saved)
{
    enum { WORDS = 256 };
    uintptr_t code = phi_lua_word(in->walk, proto + in->lua->proto.code);
    uint32_t count = phi_lua_int(in->walk, proto + in->lua->proto.sizecode);
    bool is_for_upvalue = is_for_upvalue_51(stack, in);
    for (unsigned word = 0; word < WORDS; word++) {
        uintptr_t at = phi_caller_word(stack->caller, word);
        uint32_t pc = pc_in(phi_lua_word(in->walk, at), code, count);
        if (!pc)
            continue;
        if (!is_for_upvalue && pc < count && is_previous_pc_51(stack, in, proto, at, pc))
            pc++;
        if (pc == saved && stack->size != TABLE_51_BYTES && !is_for_upvalue &&
            !saves_afterwards_51(in, instruction_before(in, proto, pc)))
            return 0;
        if (!may_ask_51(stack, in, proto, pc))
            continue;
        uint32_t furthest = is_for_upvalue ? 0 : furthest_pc_51(in, proto, saved);
        if (!furthest || (pc > saved && pc <= furthest))
            return pc;
    }
    return 0;
}

static uint32_t find_pc_54(const phi_lua_stack *stack, const thread_view *in, const callee *running)
{
    enum { WORDS = 768 }; /* without optimisation, the interpreter has a large frame */
    if (stack->old || stack->old_size != PHI_PUC_TABLE)
        return 0;
    uintptr_t code = phi_lua_word(in->walk, running->proto + in->lua->proto.code);
    uint32_t count = phi_lua_int(in->walk, running->proto + in->lua->proto.sizecode);
    for (unsigned word = 0; word < WORDS; word++) {
        uintptr_t at = phi_caller_word(stack->caller, word);
        uint32_t pc = pc_in(phi_lua_word(in->walk, at), code, count);
        /* It may be past the extra argument. */
        if (pc && (is_running_newtable(in, running, pc) || is_running_newtable(in, running, --pc)))
            return pc;
    }
    return 0;
}

/* Lua 5.1 and 5.4 do not save the pc before they make a table, nor 5.1 before a closure. It is
 * then in one of the interpreter's registers, which some callee has saved on the machine's stack.
 * A table's array and hash part are the next two requests. Returns 0 if the saved pc is right. */
static uint32_t find_table_pc(phi_lua_stack *stack, const thread_view *in, const callee *running,
                              uint32_t saved)
{
    phi_lua_view *view = stack->view;
    if (!stack->size)
        return 0;
    if (view->table_parts) {
        view->table_parts--;
        return view->table_pc;
    }
    uint32_t pc = in->lua->minor == 1   ? find_pc_51(stack, in, running->proto, saved)
                  : in->lua->minor == 4 ? find_pc_54(stack, in, running)
                                        : 0;
    if (!pc)
        return 0;
    phi_puc_instruction i = instruction_before(in, running->proto, pc);
    if (i.op == in->lua->op.newtable) {
        view->table_pc = pc;
        view->table_parts = (i.b != 0) + (i.c || i.k);
    }
    return pc;
}

/* Returns whether there is room for more. */
static bool read_thread(phi_lua_stack *stack, const thread_view *in, bool is_running)
{
    uintptr_t call = top_call(in);
    for (unsigned left = CALLS_MAX; call && call != in->base_call; is_running = false) {
        callee function = callee_of(in, call);
        uint32_t pc = 0;
        stack->is_strange =
            function.proto ? !read_saved_pc(in, call, function.proto, &pc) : !function.c_function;
        stack->is_cut = stack->is_strange || !left--;
        if (stack->is_cut)
            return false;
        if (is_running && function.proto)
            pc = find_table_pc(stack, in, &function, pc) ?: pc;
        if (function.c_function)
            phi_lua_stack_add_c(stack, function.c_function);
        else if (!phi_lua_stack_add(stack, function.proto, pc, call))
            return false;
        call = previous_call(in->lua, in->walk, call);
    }
    return true;
}

typedef struct {
    const phi_puc_layout *lua;
    phi_walk *walk;
    unsigned count;
    uintptr_t threads[THREADS_MAX]; /* each has resumed the next */
} thread_chain;

static unsigned position_in(const thread_chain *chain, uintptr_t thread)
{
    unsigned at = 0;
    while (at < chain->count && chain->threads[at] != thread)
        at++;
    return at;
}

/* Whether it is a thread of this state, and in the midst of a call. */
static bool is_active(const thread_chain *chain, uintptr_t thread)
{
    const phi_puc_layout *lua = chain->lua;
    if (phi_lua_byte(chain->walk, thread + PHI_PUC_TAG) != PHI_PUC_THREAD ||
        phi_lua_byte(chain->walk, thread + lua->thread.status) ||
        phi_lua_word(chain->walk, thread + lua->vm.global) !=
            chain->threads[0] + lua->vm.thread_bytes)
        return false;
    thread_view in = open_thread(lua, chain->walk, thread);
    return in.stack && top_call(&in) != in.base_call;
}

static bool add_if_active(thread_chain *chain, uintptr_t thread)
{
    if (position_in(chain, thread) < chain->count || chain->count == THREADS_MAX ||
        !is_active(chain, thread))
        return false;
    chain->threads[chain->count++] = thread;
    return true;
}

static bool add_value_if_active(thread_chain *chain, uintptr_t value)
{
    return (phi_lua_byte(chain->walk, value + PHI_PUC_TAG) & 63) == PHI_PUC_THREAD &&
           add_if_active(chain, phi_lua_word(chain->walk, value));
}

/* coroutine.wrap has its coroutine as an upvalue, and coroutine.resume as its first argument. */
static bool add_resumed_by_script(thread_chain *chain)
{
    thread_view in = open_thread(chain->lua, chain->walk, chain->threads[chain->count - 1]);
    callee running = callee_of(&in, top_call(&in));
    uintptr_t argument = running.slot + PHI_PUC_VALUE_BYTES;
    return running.c_function && (add_value_if_active(chain, running.first_upvalue) ||
                                  (argument < slot_at(&in, in.thread + THREAD_TOP) &&
                                   add_value_if_active(chain, argument)));
}

/* C may call into any thread without resuming it. The one that asks for memory is in a register of
 * the allocator's caller, or without optimisation in its frame. */
static void end_at_asker(thread_chain *chain, const phi_lua_stack *stack)
{
    enum { WORDS = PHI_SAVED_WORDS + 13 };
    uintptr_t words[WORDS];
    for (unsigned i = 0; i < WORDS; i++) {
        words[i] = phi_lua_word(chain->walk, phi_caller_word(stack->caller, i));
        if (words[i] == chain->threads[chain->count - 1] && is_active(chain, words[i]))
            return;
    }
    for (unsigned i = 0; i < WORDS; i++) {
        unsigned at = position_in(chain, words[i]);
        if (at < chain->count && is_active(chain, words[i])) {
            chain->count = at + 1;
            return;
        }
        if (phi_lua_coroutines_have(stack->view, words[i]) && add_if_active(chain, words[i]))
            return;
    }
}

static void find_running(thread_chain *chain, const phi_lua_stack *stack)
{
    const phi_lua_view *view = stack->view;
    unsigned resumed = PHI_MIN(view->resumed_count, (uint32_t)PHI_LUA_RESUMED_MAX);
    for (unsigned next = 0;; add_if_active(chain, view->resumed[next++])) {
        while (add_resumed_by_script(chain))
            continue;
        if (next == resumed)
            break;
    }
    if (stack->size)
        end_at_asker(chain, stack);
}

static void read_stack(phi_lua_stack *stack)
{
    thread_chain chain; /* clearing its threads would take longer than all else here */
    chain.lua = layout_of(stack);
    chain.walk = stack->walk;
    chain.count = 1;
    chain.threads[0] = ~stack->view->inverted_main;
    if (stack->view->coroutine_bytes || stack->view->resumed_count)
        find_running(&chain, stack);
    for (unsigned i = chain.count; i--;) {
        thread_view in = open_thread(chain.lua, chain.walk, chain.threads[i]);
        if (!read_thread(stack, &in, i + 1 == chain.count))
            return;
    }
}

static bool is_tail_call(const phi_puc_layout *lua, phi_walk *walk, uintptr_t call)
{
    return lua->minor == 1 ? phi_lua_int(walk, call + CALL_51_TAILCALLS) != 0
                           : phi_lua_byte(walk, call + lua->call.callstatus) & lua->call.tail_bit;
}

static phi_lua_place describe(const phi_lua_stack *stack, const phi_lua_call *call)
{
    const phi_puc_layout *lua = layout_of(stack);
    phi_walk *walk = stack->walk;
    phi_lua_place place = phi_puc_place((phi_puc_function){lua, walk, call->proto}, call->pc);
    const phi_lua_call *caller = call + 1;
    if (caller < stack->calls + stack->count && !is_tail_call(lua, walk, call->frame) &&
        caller->frame == previous_call(lua, walk, call->frame))
        place.name = phi_puc_callee_name((phi_puc_function){lua, walk, caller->proto}, caller->pc);
    return place;
}

/* Since Lua 5.2, a part of the total is kept as the collector's debt. */
static size_t count_bytes(const phi_lua_vm *vm, uintptr_t global)
{
    enum { TOTAL_51 = 15, TOTAL = 2, DEBT = 3 };
    const size_t *words = (const size_t *)global;
    return ((const phi_puc_layout *)vm)->minor == 1 ? words[TOTAL_51] : words[TOTAL] + words[DEBT];
}

/* clang-format off */
static const phi_puc_layout layouts[] = {
    {{32, 16, 184, false, read_stack, describe, count_bytes, false, PHI_PUC_TAG, 9},
     .minor = 1,
     .thread = {10, 40, 64, 56, 80}, .call = {8, 24, 0, 0}, .closure_body = 32,
     .proto = {16, 24, 80, 40, 48, 92, 56, 64, 96}, .op = {4, 5, 6, 11, 10, 28, 36}},
    {{24, 0, 208, true, read_stack, describe, count_bytes, false, PHI_PUC_TAG, 9},
     .minor = 2,
     .thread = {10, 32, 56, 48, 128}, .call = {0, 56, 34, 64}, .closure_body = 24,
     .proto = {16, 24, 88, 40, 48, 100, 56, 72, 104}, .op = {5, 6, 7, 12, 11, 29, 37}},
    {{24, 0, 208, true, read_stack, describe, count_bytes, false, PHI_PUC_TAG, 9},
     .minor = 3,
     .thread = {12, 32, 56, 48, 96}, .call = {0, 40, 66, 32}, .closure_body = 24,
     .proto = {48, 56, 24, 72, 80, 36, 88, 104, 40}, .op = {5, 6, 7, 12, 11, 36, 44}},
    {{24, 0, 200, true, read_stack, describe, count_bytes, false, PHI_PUC_TAG, 10},
     .minor = 4,
     .thread = {10, 32, 48, 40, 96}, .call = {0, 32, 62, 32}, .closure_body = 24,
     .proto = {56, 64, 24, 88, 104, 36, 80, 112, 44}, .op = {9, 11, 14, 20, 19, 68, 79}},
};
/* clang-format on */

/* The shared part directly follows the main thread, whose only call starts at its stack. */
const phi_lua_vm *phi_lua_recognise_puc(phi_walk *walk, uintptr_t main)
{
    for (const phi_puc_layout *lua = layouts; lua < layouts + PHI_COUNT(layouts); lua++) {
        if (phi_lua_byte(walk, main + PHI_PUC_TAG) != PHI_PUC_THREAD ||
            phi_lua_word(walk, main + lua->vm.global) != main + lua->vm.thread_bytes)
            continue;
        thread_view in = open_thread(lua, walk, main);
        if (in.stack && top_call(&in) == in.base_call &&
            phi_lua_word(walk, in.base_call + lua->call.func) == in.stack &&
            phi_lua_word(walk, main + THREAD_TOP) == in.stack + PHI_PUC_VALUE_BYTES &&
            phi_object_at(phi_lua_word(walk, main + lua->vm.thread_bytes + lua->vm.allocator)))
            return &lua->vm;
    }
    return NULL;
}
