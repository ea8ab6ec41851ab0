/* The lines that apply an item. They hold only numbers from the trace, never its names, and compile
 * as both C and C++. */
#include "present/advice_text.h"

#include "util/text.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LANE_BLOCK_BYTES = 64 << 10, FLYWEIGHT_OVERHEAD_BYTES = 96, ROUNDING_BYTES = 4096 };

static uint64_t with_room(uint64_t bytes)
{
    return (bytes + bytes / 10 * 3) / ROUNDING_BYTES * ROUNDING_BYTES + ROUNDING_BYTES;
}

static uint64_t alignment_of(const phi_advice_item *item)
{
    return item->usage.align_log2 ? (uint64_t)1 << item->usage.align_log2 : 0;
}

static bool calls_container(const phi_advice *advice, const phi_advice_item *item)
{
    phi_callstack path = phi_callstack_of(advice->scope->callstacks, item->stack);
    return path.wrappers && phi_text_starts(path.calls[path.wrappers - 1]->qualified, "std::");
}

static char *arena_code(const phi_advice_item *item, const char *type, const char *reset)
{
    return phi_format(
        "static char memory[%" PRIu64 "];\n"
        "static %s arena;\n"
        "ph_allocator_desc desc = {\"arena\", {memory, sizeof memory}, NULL, false};\n"
        "%s_init(&arena, &desc);\n"
        "void *block = %s_alloc(&arena, size, %" PRIu64 "); /* and no free */\n"
        "%s_%s(&arena); /* at the end of each frame */\n",
        with_room(phi_advice_arena_bytes(item)), type, type, type, alignment_of(item), type, reset);
}

/* A block that does not fit in the rest of a lane's block wastes that rest, so up to half. */
static char *lanes_code(const phi_advice_item *item)
{
    uint64_t lanes = item->demand.allocating_threads, bytes = item->demand.frame_bytes;
    if (item->usage.max_size > LANE_BLOCK_BYTES / 8)
        bytes *= 2;
    return phi_format("static char memory[%" PRIu64 "];\n"
                      "static ph_frame_blocks arena;\n"
                      "ph_frame_blocks_desc desc = PH_DEFAULTS;\n"
                      "desc.name = \"arena\";\n"
                      "desc.region = ph_region_of(memory, sizeof memory);\n"
                      "desc.lanes = %" PRIu64 ";\n"
                      "ph_frame_blocks_init(&arena, &desc);\n"
                      "ph_frame_lane *lane = ph_frame_blocks_lane(&arena, worker);\n"
                      "void *block = ph_frame_lane_alloc(lane, size, %" PRIu64
                      "); /* and no free */\n"
                      "ph_frame_blocks_reset(&arena); /* at the end of each frame */\n",
                      with_room(bytes + lanes * LANE_BLOCK_BYTES), lanes, alignment_of(item));
}

static char *pool_code(const phi_advice_item *item)
{
    PHI_AUTO char *align = alignment_of(item)
                               ? phi_format("desc.item_align = %" PRIu64 ";\n", alignment_of(item))
                               : phi_strdup("");
    char *code = phi_format("static ph_pool pool;\n"
                            "ph_pool_desc desc = PH_DEFAULTS;\n"
                            "desc.name = \"pool\";\n"
                            "desc.item_bytes = %" PRIu64 ";\n"
                            "desc.capacity = %" PRIu64 ";\n%s"
                            "ph_region_map(&desc.region, ph_pool_region_bytes(&desc), 0);\n"
                            "ph_pool_init(&pool, &desc);\n"
                            "ph_pool_handle handle;\n"
                            "void *block = ph_pool_alloc(&pool, &handle);\n"
                            "ph_pool_free(&pool, handle);\n",
                            item->usage.max_size, phi_advice_capacity(item), align);
    return code;
}

static char *flyweight_code(const phi_advice_item *item)
{
    uint64_t capacity = (13 * item->distinct + 9) / 10;
    uint64_t bytes = phi_excess(item->live.bytes, item->redundant.bytes);
    return phi_format(
        "static char memory[%" PRIu64 "];\n"
        "static ph_flyweights store;\n"
        "ph_flyweights_desc desc = PH_DEFAULTS;\n"
        "desc.name = \"store\";\n"
        "desc.region = ph_region_of(memory, sizeof memory);\n"
        "desc.capacity = %" PRIu64 ";\n"
        "ph_flyweights_init(&store, &desc);\n"
        "ph_flyweight_id id = ph_flyweights_intern(&store, value, size);\n"
        "const void *block = ph_flyweights_get(&store, id);\n"
        "ph_flyweights_release(&store, id);\n",
        with_room(bytes + capacity * FLYWEIGHT_OVERHEAD_BYTES + 4ull * ROUNDING_BYTES), capacity);
}

static char *code_in_c(const phi_advice_item *item)
{
    switch (item->kind) {
    case PHI_ADVICE_FRAME_ARENA:
        return item->demand.allocating_threads > 1 ? lanes_code(item)
                                                   : arena_code(item, "ph_frame", "reset");
    case PHI_ADVICE_DOUBLE_FRAME:
        return arena_code(item, "ph_double_frame", "swap");
    case PHI_ADVICE_POOL:
        return pool_code(item);
    case PHI_ADVICE_RESERVE:
        return phi_format("void *block = malloc(%" PRIu64 "); /* once; grow only beyond this */\n",
                          item->usage.growth.final_bytes);
    default:
        return flyweight_code(item);
    }
}

char *phi_advice_code(const phi_advice *advice, const phi_advice_item *item)
{
    if (item->kind == PHI_ADVICE_REUSE)
        return phi_strdup("-- Make the table, closure or object once, and fill it again.\n"
                          "-- Build a string only when its text changes, and with table.concat.\n");
    bool is_container = calls_container(advice, item);
    if (is_container && item->kind == PHI_ADVICE_RESERVE)
        return phi_format("items.reserve(%" PRIu64 " / sizeof items[0]);\n",
                          item->usage.growth.final_bytes);
    char *code = code_in_c(item);
    if (!is_container || item->kind == PHI_ADVICE_FLYWEIGHT)
        return code;
    const char *owner =
        item->kind == PHI_ADVICE_POOL                                                 ? "pool."
        : item->kind == PHI_ADVICE_FRAME_ARENA && item->demand.allocating_threads > 1 ? "lane->"
                                                                                      : "arena.";
    char *longer = phi_format(
        "%s/* For std::pmr containers: ph::memory_resource(&%sallocator) */\n", code, owner);
    free(code);
    return longer;
}
