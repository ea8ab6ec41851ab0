#include "attach/presents.h"

#include "arch/decode.h"

/* Vulkan's loader begins each device with this word, and goes on with its table of functions. */
#define DEVICE_MAGIC 0x10aded040410adedu

enum { BLOCKS_MAX = 8192, BLOCK_WORDS = 64, ENTRY_BYTES = 64 };

typedef struct {
    const phi_target *target;
    uint64_t *addresses;
    size_t count;
} presents;

static void add(presents *found, uint64_t address)
{
    const phi_scan_region *region = phi_scan_regions_find(&found->target->regions, address);
    bool is_new = region && region->is_executable;
    for (size_t i = 0; i < found->count; i++)
        is_new &= found->addresses[i] != address;
    if (is_new && found->count < PHI_BREAKPOINTS_MAX)
        found->addresses[found->count++] = address;
}

/* An overlay or a wrapper comes before the library to which it passes the call. */
static const phi_target_module *last_to_define(const phi_target *target, const char *name)
{
    for (size_t i = target->modules.count; i-- > 0;)
        if (phi_target_symbol(target, &target->modules.items[i], name).end)
            return &target->modules.items[i];
    return NULL;
}

static void add_named(presents *found, const char *name)
{
    const phi_target_module *module = last_to_define(found->target, name);
    if (module)
        add(found, phi_target_symbol(found->target, module, name).start);
}

/* The loader's data leads to its instances, and those to their devices. Its structures are private,
 * so every pointer is followed, nearest first. `offset` is that of the present in a device. */
static void add_of_devices(presents *found, phi_extent data, uint64_t offset)
{
    const phi_target *target = found->target;
    uint64_t words[BLOCK_WORDS], present;
    PHI_VECTOR(uint64_t) blocks = {0};
    phi_map seen = {0};
    for (uint64_t at = data.start & -sizeof words; at < data.end && blocks.count < BLOCKS_MAX;
         at += sizeof words)
        *PHI_PUSH(&blocks) = at;
    for (size_t i = 0; i < blocks.count; i++) {
        if (!phi_target_read(target, blocks.items[i], words, sizeof words))
            continue;
        if (words[0] == DEVICE_MAGIC &&
            phi_target_read(target, blocks.items[i] + offset, &present, sizeof present))
            add(found, present);
        for (size_t j = 0; j < BLOCK_WORDS && blocks.count < BLOCKS_MAX; j++) {
            const phi_scan_region *region = phi_scan_regions_find(&target->regions, words[j]);
            if (region && region->is_writable && !region->inode && !region->is_ignored &&
                words[j] % sizeof *words == 0 && !(*phi_map_put(&seen, words[j]))++)
                *PHI_PUSH(&blocks) = words[j];
        }
    }
    phi_map_fini(&seen);
    free(blocks.items);
}

/* vkGetDeviceProcAddr gives the function to which the loader's own only jumps. */
static void add_vulkan(presents *found)
{
    const phi_target *target = found->target;
    for (size_t i = 0; i < target->modules.count; i++) {
        const phi_target_module *module = &target->modules.items[i];
        uint8_t code[ENTRY_BYTES];
        uint64_t entry = phi_target_symbol(target, module, "vkQueuePresentKHR").start;
        uint64_t offset = entry && phi_target_read(target, entry, code, sizeof code)
                              ? phi_code_table_offset((phi_machine_code){code, sizeof code, entry})
                              : 0;

        if (offset)
            add_of_devices(found, phi_target_data(target, module), offset);
    }
}

size_t phi_find_presents(pid_t pid, uint64_t addresses[PHI_BREAKPOINTS_MAX])
{
    static const char *const layers[][4] = {
        {"glXSwapBuffers", "eglSwapBuffers"},
        {"SDL_GL_SwapWindow", "SDL_RenderPresent", "SDL_UpdateWindowSurface"}};
    phi_target target;
    presents found = {&target, addresses, 0};
    if (phi_target_open(&target, pid)) {
        add_vulkan(&found);
        for (size_t i = 0; i < PHI_COUNT(layers) && !found.count; i++)
            for (const char *const *name = layers[i]; *name; name++)
                add_named(&found, *name);
    }
    phi_target_close(&target);
    return found.count;
}
