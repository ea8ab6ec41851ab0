/* Reads the stacks of LuaJIT 2.1. Offsets have the names of lj_obj.h and lj_jit.h. */
#include "recorder/lua/vm.h"

typedef struct {
    phi_lua_vm vm;
    uint8_t reference_bytes; /* 8 in the mode GC64, otherwise 4 */
    uint8_t string_text;
    struct {
        uint8_t size, base, maxstack, stack, cframe;
    } thread;
    struct {
        uint16_t vmstate, mainthref, cur_thread, jit_base;
    } global;
    struct {
        uint8_t ffid, pc, f;
    } function;
    struct {
        uint8_t size, sizebc, chunkname, firstline, numline, lineinfo;
    } proto;
    struct {
        uint8_t startpt, startpc, traceno;
    } trace;
} jit_layout;

typedef struct {
    const jit_layout *lua;
    phi_walk *walk;
} reader;

enum { GCT_STRING = 4, GCT_THREAD = 6, GCT_PROTO = 7, GCT_FUNCTION = 8, GCT_TRACE = 9 };
enum { FF_LUA = 0, FF_C = 1 };
enum { FRAME_CONT = 2, FRAME_VARG = 3, SLOT_BYTES = 8, EXTRA_STACK_BYTES = 16 * SLOT_BYTES };
enum { FRAMES_MAX = 4 * PHI_LUA_DEPTH_MAX, C_FRAMES_MAX = 4, THREADS_MAX = 16 };

static reader reader_of(const phi_lua_stack *stack)
{
    return (reader){(const jit_layout *)stack->view->vm, stack->walk};
}

PHI_INLINE uintptr_t reference(reader in, uintptr_t address)
{
    return in.lua->reference_bytes == sizeof address ? phi_lua_word(in.walk, address)
                                                     : phi_lua_int(in.walk, address);
}

/* A frame is the address of its link, which follows its function. The high bits are a type. */
PHI_INLINE uintptr_t function_of(reader in, uintptr_t frame)
{
    return reference(in, frame - in.lua->reference_bytes) & (((uintptr_t)1 << 47) - 1);
}

PHI_INLINE bool is_built_in(reader in, uintptr_t proto)
{
    return phi_lua_int(in.walk, proto + in.lua->proto.firstline) == UINT32_MAX;
}

PHI_INLINE bool is_a(reader in, uintptr_t object, unsigned type)
{
    return phi_lua_byte(in.walk, object + in.lua->vm.tag) == type;
}

/* As phi_lua_call has it. */
PHI_INLINE uint32_t pc_in(reader in, uintptr_t proto, uintptr_t address)
{
    uintptr_t offset = address - (proto + in.lua->proto.size);
    return offset % 4 == 0 && offset / 4 <= phi_lua_int(in.walk, proto + in.lua->proto.sizebc)
               ? (uint32_t)(offset / 4)
               : 0;
}

/* The low bits are flags. */
PHI_INLINE uintptr_t c_frame_at(reader in, uintptr_t pointer)
{
    return phi_lua_word(in.walk, pointer) & ~(uintptr_t)3;
}

/* A function that has called no other has its pc in one of the interpreter's own frames. */
static uint32_t pc_in_c_frames(reader in, uintptr_t thread, uintptr_t proto)
{
    uintptr_t frame = c_frame_at(in, thread + in.lua->thread.cframe);
    uint32_t pc = 0;
    for (unsigned left = C_FRAMES_MAX; frame && left-- && !pc;) {
        pc = pc_in(in, proto,
                   reference(in, frame + PHI_LUAJIT_FRAME_PC_END - in.lua->reference_bytes));
        frame = c_frame_at(in, frame + PHI_LUAJIT_FRAME_PREVIOUS);
    }
    return pc;
}

/* `table` is the compiler's list of traces, which its two sizes follow. */
static uintptr_t trace_in(reader in, uintptr_t table, uint32_t number)
{
    uint32_t first_free = phi_lua_int(in.walk, table + 8), size = phi_lua_int(in.walk, table + 12);
    if (number >= size || size > 1 << 16 || !first_free || first_free > size)
        return 0;
    uintptr_t trace =
        reference(in, phi_lua_word(in.walk, table) + (uintptr_t)in.lua->reference_bytes * number);
    return is_a(in, trace, GCT_TRACE) &&
                   phi_lua_short(in.walk, trace + in.lua->trace.traceno) == number
               ? trace
               : 0;
}

/* The list moves from release to release, so it is searched for, once. */
static uintptr_t find_trace(phi_lua_stack *stack, uintptr_t global, uint32_t number)
{
    enum { FIRST = 512, LAST = 2048 };
    int32_t *offset = &stack->view->traces_offset;
    if (!*offset)
        phi_walk_forget_pages(stack->walk); /* the search follows words that may be stale */
    for (int32_t at = FIRST; !*offset; at += sizeof global) {
        if (at == LAST || trace_in(reader_of(stack), global + (uintptr_t)at, number))
            *offset = at == LAST ? -1 : at;
    }
    return *offset > 0 ? trace_in(reader_of(stack), global + (uintptr_t)*offset, number) : 0;
}

/* Compiled code keeps no pc and writes no frames, but the frames outside its base are valid. It
 * cannot be unwound, so the native stack goes on from the interpreter's frame. */
static void enter_trace(phi_lua_stack *stack, uintptr_t global, uintptr_t thread)
{
    reader in = reader_of(stack);
    stack->thread = thread;
    int32_t number = (int32_t)phi_lua_int(in.walk, global + in.lua->global.vmstate);
    uintptr_t trace = number > 0 ? find_trace(stack, global, (uint32_t)number) : 0;
    uintptr_t proto = trace ? reference(in, trace + in.lua->trace.startpt) : 0;
    if (is_a(in, proto, GCT_PROTO) && !is_built_in(in, proto))
        phi_lua_stack_add(stack, proto,
                          pc_in(in, proto, reference(in, trace + in.lua->trace.startpc) + 4), 0);
    uintptr_t record = c_frame_at(in, thread + in.lua->thread.cframe) + PHI_LUAJIT_FRAME_RECORD;
    if (record > (uintptr_t)stack->caller && phi_lua_word(in.walk, record + sizeof record))
        stack->caller = phi_caller_move(stack->caller, (const uintptr_t *)record);
    stack->is_compiled = true;
}

/* `pc_address` is 0 if unknown. */
PHI_INLINE bool add_frame(phi_lua_stack *stack, uintptr_t frame, uintptr_t pc_address,
                          bool is_trace_base)
{
    reader in = reader_of(stack);
    uintptr_t function = function_of(in, frame);
    if (function == stack->thread)
        return true; /* a dummy */
    stack->is_cut = !is_a(in, function, GCT_FUNCTION);
    if (stack->is_cut)
        return false;
    unsigned kind = phi_lua_byte(in.walk, function + in.lua->function.ffid);
    if (kind == FF_C)
        phi_lua_stack_add_c(stack, phi_lua_word(in.walk, function + in.lua->function.f));
    uintptr_t proto = reference(in, function + in.lua->function.pc) - in.lua->proto.size;
    if (kind != FF_LUA || is_built_in(in, proto))
        return true;
    if (is_trace_base && stack->count && stack->calls[0].proto == proto) {
        stack->calls[0].frame = frame; /* the trace starts in it */
        return true;
    }
    uint32_t pc = pc_address      ? pc_in(in, proto, pc_address)
                  : is_trace_base ? 0
                                  : pc_in_c_frames(in, stack->thread, proto);
    return phi_lua_stack_add(stack, proto, pc, frame);
}

/* A link is the caller's pc, or the distance to its frame with a type in the low bits. */
PHI_INLINE uintptr_t previous_frame(reader in, uintptr_t frame)
{
    uintptr_t link = reference(in, frame);
    if (link % 4)
        return frame - (link & ~(uintptr_t)7);
    return frame - SLOT_BYTES * (in.lua->reference_bytes / 4 +
                                 (uintptr_t)(phi_lua_int(in.walk, link - 4) >> 8 & 255));
}

/* `base` is that of the running trace, or 0. Returns whether all its frames were read. */
static bool read_thread(phi_lua_stack *stack, uintptr_t thread, uintptr_t base)
{
    reader in = reader_of(stack);
    stack->thread = thread;
    uintptr_t bottom = reference(in, thread + in.lua->thread.stack) + in.lua->reference_bytes;
    uintptr_t limit = reference(in, thread + in.lua->thread.maxstack) + EXTRA_STACK_BYTES;
    uintptr_t frame = (base ? base : phi_lua_word(in.walk, thread + in.lua->thread.base)) -
                      in.lua->reference_bytes,
              pc = 0;
    for (unsigned count = 0; frame > bottom; count++) {
        if ((reference(in, frame) & 7) == FRAME_VARG && frame < limit)
            frame = previous_frame(in, frame); /* such a function has two */
        stack->is_cut = frame <= bottom || frame >= limit || count == FRAMES_MAX;
        if (stack->is_cut || !add_frame(stack, frame, pc, base && !count))
            return false;
        uintptr_t link = reference(in, frame);
        pc = link % 4 == 0 ? link
             : (link & 7) == FRAME_CONT
                 ? reference(in, frame - 2 * (uintptr_t)in.lua->reference_bytes)
                 : 0;
        limit = frame;
        frame = previous_frame(in, frame);
    }
    return true;
}

/* coroutine.resume enters the interpreter again, directly below the resumer's frame. Who called
 * lua_resume is not known, so the main thread stands for it. */
static uintptr_t resumer_of(const phi_lua_stack *stack, uintptr_t thread)
{
    reader in = reader_of(stack);
    uintptr_t frame = c_frame_at(in, thread + in.lua->thread.cframe);
    for (unsigned left = FRAMES_MAX; left-- && c_frame_at(in, frame + PHI_LUAJIT_FRAME_PREVIOUS);)
        frame = c_frame_at(in, frame + PHI_LUAJIT_FRAME_PREVIOUS);
    uintptr_t outer = frame + PHI_LUAJIT_FRAME_RECORD + 2 * sizeof frame;
    uintptr_t resumer =
        phi_in_range(stack->view->code,
                     phi_strip_signature(phi_lua_word(in.walk, outer - sizeof outer)))
            ? reference(in, phi_luajit_frame_thread(outer, in.lua->reference_bytes))
            : 0;
    return is_a(in, resumer, GCT_THREAD) && c_frame_at(in, resumer + in.lua->thread.cframe) == outer
               ? resumer
               : ~stack->view->inverted_main;
}

static void read_stack(phi_lua_stack *stack)
{
    reader in = reader_of(stack);
    uintptr_t main = ~stack->view->inverted_main, global = reference(in, main + in.lua->vm.global);
    uintptr_t thread = reference(in, global + in.lua->global.cur_thread);
    if (!is_a(in, thread, GCT_THREAD) || !c_frame_at(in, thread + in.lua->thread.cframe))
        thread = main;
    uintptr_t base = reference(in, global + in.lua->global.jit_base);
    if (base)
        enter_trace(stack, global, thread);
    for (unsigned left = THREADS_MAX; left-- && c_frame_at(in, thread + in.lua->thread.cframe);) {
        if (!read_thread(stack, thread, base) || thread == main)
            return;
        thread = resumer_of(stack, thread);
        base = 0;
    }
}

/* LuaJIT has no lock, and for a function that Lua has called, it finds the name from that frame
 * and its caller's alone. */
static const char *ask_name(const phi_lua_stack *stack, const phi_lua_call *call)
{
    reader in = reader_of(stack);
    const phi_lua_call *caller = call + 1;
    if (!stack->view->getinfo || !call->frame || reference(in, call->frame) % 4 ||
        caller == stack->calls + stack->count || !caller->pc ||
        function_of(in, previous_frame(in, call->frame)) != function_of(in, caller->frame))
        return NULL;

    /* A lua_Debug ends with the frame's number, at an offset that depends on the build. */
    union {
        uint32_t numbers[128];
        struct {
            int event;
            const char *name;
        } start;
    } record;
    uintptr_t number =
        (call->frame - reference(in, call->thread + in.lua->thread.stack)) / SLOT_BYTES;
    for (size_t i = 0; i < PHI_COUNT(record.numbers); i++)
        record.numbers[i] = (uint32_t)number;
    int (*getinfo)(uintptr_t, const char *, void *) = stack->view->getinfo;
    return number <= UINT16_MAX && getinfo(call->thread, "n", &record) ? record.start.name : NULL;
}

static phi_lua_place describe(const phi_lua_stack *stack, const phi_lua_call *call)
{
    reader in = reader_of(stack);
    uintptr_t source = reference(in, call->proto + in.lua->proto.chunkname);
    uintptr_t lines = reference(in, call->proto + in.lua->proto.lineinfo), index = call->pc - 2ul;
    uint32_t first = phi_lua_int(in.walk, call->proto + in.lua->proto.firstline);
    uint32_t count = phi_lua_int(in.walk, call->proto + in.lua->proto.numline);
    uint32_t step = !lines || call->pc < 2 ? 0
                    : count < 1 << 8       ? phi_lua_byte(in.walk, lines + index)
                    : count < 1 << 16      ? phi_lua_short(in.walk, lines + 2 * index)
                                           : phi_lua_int(in.walk, lines + 4 * index);
    return (phi_lua_place){
        ask_name(stack, call),
        is_a(in, source, GCT_STRING) ? (const char *)source + in.lua->string_text : NULL,
        lines ? first + step : 0, first, phi_lua_int(in.walk, call->proto + in.lua->proto.sizebc)};
}

static size_t count_bytes(const phi_lua_vm *vm, uintptr_t global)
{
    enum { GC_TOTAL = 16 };
    (void)vm;
    return *(const uint32_t *)(global + GC_TOTAL);
}

/* clang-format off */
#define READERS .read = read_stack, .describe = describe, .count_bytes = count_bytes
#define GC64(cur_thread)                                                                           \
    {{.global = 16, .tag = 9, .proto_tag = GCT_PROTO, READERS}, 8, .string_text = 24,              \
     .thread = {96, 32, 48, 56, 80}, .global = {184, 192, cur_thread, (cur_thread) + 8},           \
     .function = {10, 32, 40}, .proto = {104, 12, 64, 72, 76, 80}, .trace = {64, 72, 104}}

static const jit_layout layouts[] = {
    GC64(368),
    GC64(376), /* newer releases have a vmthref before it */
    {{.global = 8, .has_short_global = true, .tag = 5, .proto_tag = GCT_PROTO, READERS}, 4,
     .string_text = 20, .thread = {64, 16, 32, 36, 48}, .global = {136, 140, 288, 292},
     .function = {6, 16, 24}, .proto = {64, 8, 40, 44, 48, 52}, .trace = {48, 52, 80}},
};
/* clang-format on */

static bool is_new_state(reader in, uintptr_t main)
{
    const jit_layout *lua = in.lua;
    enum { ADDED_BYTES_MAX = 32 }; /* OpenResty's threads have more fields at their end */
    uintptr_t global = reference(in, main + lua->vm.global);
    return is_a(in, main, GCT_THREAD) && global - (main + lua->thread.size) <= ADDED_BYTES_MAX &&
           phi_lua_word(in.walk, main + lua->thread.base) ==
               reference(in, main + lua->thread.stack) + 2 * (uintptr_t)lua->reference_bytes &&
           reference(in, global + lua->global.mainthref) == main &&
           reference(in, global + lua->global.cur_thread) == main &&
           !reference(in, global + lua->global.jit_base) &&
           (int32_t)phi_lua_int(in.walk, global + lua->global.vmstate) <= 0 &&
           phi_object_at(phi_lua_word(in.walk, global));
}

const phi_lua_vm *phi_lua_recognise_jit(phi_walk *walk, uintptr_t main)
{
    for (const jit_layout *lua = layouts; lua < layouts + PHI_COUNT(layouts); lua++)
        if (is_new_state((reader){lua, walk}, main))
            return &lua->vm;
    return NULL;
}
