#include "collect/game/code_map.h"

#include "base/file_names.h"
#include "collect/game/heartbeat.h"
#include "scan/proc.h"
#include "scan/regions.h"
#include "util/search.h"
#include "util/text.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* A stack that differs from the last in this few calls is found faster in the tree than by hash. */
enum { FEW_CALLS = 6 };

static void forget_addresses(phi_code_map *code)
{
    phi_map_fini(&code->stack_by_hash);
    phi_map_fini(&code->location_by_address);
    code->latest.depth = 0;
    code->has_stray_addresses = false;
}

void phi_code_map_fini(phi_code_map *code)
{
    forget_addresses(code);
    free(code->modules.items);
    phi_root_release(code->root);
}

static int open_in_proc(pid_t pid, const char *folder, const char *rest)
{
    PHI_AUTO char *path = PHI_PROC_PATH(pid, "%s%s", folder, rest);
    return phi_root_open(NULL, path);
}

/* The inode of the file that is mapped at an address; 0 if unknown. */
static uint64_t mapped_inode(pid_t pid, uint64_t address)
{
    phi_scan_regions regions = {0};
    phi_scan_regions_read(&regions, pid, "maps");
    const phi_scan_region *region = phi_scan_regions_find(&regions, address);
    uint64_t inode = region ? region->inode : 0;
    phi_scan_regions_fini(&regions);
    return inode;
}

static uint64_t inode_of(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 ? file.st_ino : 0;
}

int phi_code_map_open_file(phi_code_map *code, pid_t pid, const char *path, uint64_t start)
{
    phi_root_follow(&code->root, pid);
    if (path[0] != '/')
        return -1;
    if (phi_text_starts(path, "/proc/self/"))
        return open_in_proc(pid, "", path + 11);
    if (phi_text_starts(path, "/dev/fd/"))
        return open_in_proc(pid, "fd/", path + 8);
    if (!code->root)
        return phi_root_open(NULL, path);

    /* Only the kernel can follow the magic links in /proc. */
    int theirs = phi_text_starts(path, "/proc/") ? open_in_proc(pid, "root", path)
                                                 : phi_root_open(code->root, path);

    /* Our file of that name is the right one if the game loaded it before it changed its root. */
    int ours = phi_root_open(NULL, path);
    uint64_t inode = inode_of(ours);
    bool is_ours = inode && inode != inode_of(theirs) && inode == mapped_inode(pid, start);
    int other = is_ours ? theirs : ours;
    if (other >= 0)
        close(other);
    return is_ours ? ours : theirs;
}

int phi_code_map_open_old_file(phi_code_map *code, pid_t pid, char *path, size_t capacity,
                               const phi_loaded_module *loaded)
{
    if (loaded->flags & PHI_MODULE_IS_RECORDER)
        return -1;
    if (phi_path_is_system(path) || !strchr(path, '/'))
        return phi_code_map_open_file(code, pid, path, loaded->start);
    phi_scan_regions regions = {0};
    phi_scan_regions_read(&regions, pid, "maps");
    const phi_scan_region *region = phi_scan_regions_find(&regions, loaded->start);
    int fd = phi_code_map_open_file(code, pid, path, loaded->start);
    int mapped = region && region->inode != inode_of(fd) ? phi_scan_region_open(region, pid) : -1;
    if (mapped >= 0 && fd < 0 && !strstr(region->path, " (deleted)"))
        snprintf(path, capacity, "%s", region->path);
    if (mapped >= 0 && fd >= 0)
        close(fd);
    phi_scan_regions_fini(&regions);
    return mapped >= 0 ? mapped : fd;
}

/* The index of the first module that ends after the address. */
static size_t position_of(const phi_code_map *code, uint64_t address)
{
    return PHI_FIRST_WHERE(i, 0, code->modules.count, code->modules.items[i].end > address);
}

const phi_loaded_module *phi_code_map_module_at(const phi_code_map *code, uint64_t address)
{
    size_t at = position_of(code, address);
    bool is_inside = at < code->modules.count && code->modules.items[at].start <= address;
    return is_inside ? &code->modules.items[at] : NULL;
}

static void remove_at(phi_code_map *code, size_t at)
{
    phi_loaded_module *modules = code->modules.items;
    memmove(modules + at, modules + at + 1, (--code->modules.count - at) * sizeof *modules);
    forget_addresses(code);
}

static uint32_t define_module(phi_tables *tables, int fd, const char *path, const char *build_id)
{
    PHI_AUTO char *tidy = phi_strdup(path);
    for (char *dot; (dot = strstr(tidy, "/./"));)
        memmove(dot, dot + 2, strlen(dot + 2) + 1);

    struct stat file = {0};
    if (!*build_id && fd >= 0)
        fstat(fd, &file);
    PHI_AUTO char *identity = phi_format("%s %s %lu %ld %ld.%ld", tidy, build_id, file.st_ino,
                                         file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
    return phi_tables_module(tables, identity, tidy, build_id);
}

void phi_code_map_load(phi_code_map *code, phi_loaded_module loaded, int fd, const char *path,
                       const char *build_id)
{
    phi_tables *tables = code->tables;

    /* A forked child reports its parent's paths, whose files may be gone. Then the build ID
     * decides. */
    uint32_t build = phi_strings_intern(&tables->build_ids, build_id);
    uint64_t *known = phi_map_put(&tables->module_by_build, build);
    if (fd >= 0 || !*build_id || !*known)
        *known = define_module(tables, fd, path, build_id);
    loaded.module = (uint32_t)*known;
    phi_tables_find_drivers(tables, loaded.module, fd, path, loaded.loaded);
    phi_symbolizer_offer(tables->symbolizer, tables->module_files.items[loaded.module], fd,
                         code->root);

    if (code->has_stray_addresses)
        forget_addresses(code);
    size_t at = position_of(code, loaded.start);
    while (at < code->modules.count && code->modules.items[at].start < loaded.end)
        remove_at(code, at);
    (void)PHI_PUSH(&code->modules);
    phi_loaded_module *modules = code->modules.items;
    memmove(modules + at + 1, modules + at, (code->modules.count - 1 - at) * sizeof *modules);
    modules[at] = loaded;
}

void phi_code_map_unload(phi_code_map *code, const phi_loaded_module *loaded)
{
    phi_loaded_module gone = *loaded;
    remove_at(code, (size_t)(loaded - code->modules.items));
    if (gone.flags & PHI_MODULE_IS_PLUGIN) {
        phi_tables *tables = code->tables;
        phi_tables_flush(tables);
        phi_heartbeat_keep_alive(true);
        phi_symbolizer_withdraw(tables->symbolizer, tables->module_files.items[gone.module]);
        phi_heartbeat_keep_alive(false);
    }
}

/* Our own hooks are no part of the game's stacks. */
#define NO_LOCATION UINT32_MAX

static uint32_t find_location(phi_code_map *code, uint64_t return_address)
{
    const phi_loaded_module *loaded = phi_code_map_module_at(code, return_address - 1);
    if (!loaded) {
        code->has_stray_addresses = true;
        return phi_tables_location(code->tables, 0, return_address);
    }
    return loaded->flags & PHI_MODULE_IS_RECORDER
               ? NO_LOCATION
               : phi_tables_location(code->tables, loaded->module, return_address - loaded->bias);
}

/* How many outer calls a stack shares with the chain. */
static unsigned count_shared(const phi_call_chain *chain, const uint64_t *return_addresses,
                             unsigned depth, uint32_t root)
{
    unsigned same = 0, most = chain->stacks[0] == root ? PHI_MIN(depth, chain->depth) : 0;
    while (same < most && chain->return_addresses[same + 1] == return_addresses[depth - 1 - same])
        same++;
    return same;
}

static uint32_t follow_tree(phi_code_map *code, const uint64_t *return_addresses, unsigned depth,
                            uint32_t root, unsigned same)
{
    phi_call_chain *chain = &code->latest;
    for (unsigned i = depth - same; i-- > 0;)
        phi_map_prefetch(&code->location_by_address, return_addresses[i]);
    chain->stacks[0] = root;
    uint32_t stack = chain->stacks[same];
    for (chain->depth = same; chain->depth < depth;) {
        uint64_t address = return_addresses[depth - ++chain->depth];
        uint64_t *known = phi_map_put(&code->location_by_address, address);
        if (!*known)
            *known = (uint64_t)find_location(code, address) + 1;
        if (*known - 1 != NO_LOCATION)
            stack = phi_tables_stack(code->tables, stack, (uint32_t)(*known - 1));
        chain->return_addresses[chain->depth] = address;
        chain->stacks[chain->depth] = stack;
    }
    return stack;
}

uint32_t phi_code_map_stack(phi_code_map *code, const uint64_t *return_addresses, unsigned depth,
                            bool is_cut)
{
    uint32_t root = is_cut ? PHI_STACK_CUT : PHI_STACK_EMPTY;
    unsigned same = count_shared(&code->latest, return_addresses, depth, root);
    if (depth - same <= FEW_CALLS)
        return follow_tree(code, return_addresses, depth, root, same);
    uint64_t hash = XXH3_64bits_withSeed(return_addresses, depth * sizeof *return_addresses, root);
    uint64_t *known = phi_map_put(&code->stack_by_hash, hash);
    if (!*known)
        *known = (uint64_t)follow_tree(code, return_addresses, depth, root, same) + 1;
    return (uint32_t)(*known - 1);
}
