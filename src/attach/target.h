/* A running game's modules, read from its memory while it runs. Its files may have been replaced,
 * or lie in a container. */
#ifndef PHI_ATTACH_TARGET_H
#define PHI_ATTACH_TARGET_H

#include "scan/stacks.h"

typedef struct {
    uint64_t bias, dynamic;
    uint64_t symbols, names, versions, gnu_hash, hash; /* the addresses of its tables, or 0 */
    uint64_t names_bytes, plt_relocations, plt_bytes;
    const phi_scan_region *region; /* one of its file */
    bool is_allocator;             /* it has a malloc that hides libc's */
} phi_target_module;

enum { PHI_LOADER_LOCKS_MAX = 3 };

typedef struct {
    phi_reader reader; /* it stops working at an exec */
    phi_scan_regions regions;
    PHI_VECTOR(phi_target_module) modules; /* in the loader's order, the executable first */
    const phi_target_module *libc, *loader;
    const phi_target_module *recorder; /* NULL unless it is loaded */
    phi_thread_walker *walker;

    /* Recursive mutexes of the loader: for loading, for its list, and from glibc 2.35 on for TLS.
     */
    uint64_t locks[PHI_LOADER_LOCKS_MAX];
    size_t lock_count;
} phi_target;

/* False if the process has no loader with a C library yet, or has changed meanwhile. Call
 * phi_target_close either way. `target` must not move. */
bool phi_target_open(phi_target *target, pid_t pid);
void phi_target_close(phi_target *target);

static inline bool phi_target_read(const phi_target *target, uint64_t address, void *out,
                                   size_t bytes)
{
    return phi_reader_copy(&target->reader, address, out, bytes);
}

/* Where the module's own definition lies; empty, at 0, if it has none. */
phi_extent phi_target_symbol(const phi_target *target, const phi_target_module *module,
                             const char *name);

/* Whether a module calls <panoheap/marks.h>; true too if that cannot be read. */
bool phi_target_uses_marks(const phi_target *target);

/* Whether one of the functions that libc chose for this processor, such as memcpy, begins here. */
bool phi_target_is_string_function(const phi_target *target, uint64_t address);

/* NULL for code in no module, such as a JIT's or the vDSO's. */
const phi_target_module *phi_target_module_at(const phi_target *target, uint64_t address);

/* The module's mappings, from the first to the last. */
phi_extent phi_target_extent(const phi_target *target, const phi_target_module *module);

/* Its last writable segment, which has its variables. */
phi_extent phi_target_data(const phi_target *target, const phi_target_module *module);

/* Room that is executable and never used, after the code of a module that is never unloaded. It is
 * the same each time, and a multiple of 16; or 0 if there is none. */
uint64_t phi_target_spare_code(const phi_target *target, size_t bytes);

/* A thread that has not ended, since /proc tells little through one that has; 0 if there is none.
 */
pid_t phi_live_thread(pid_t pid);

#endif
