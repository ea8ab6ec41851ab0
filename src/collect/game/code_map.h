/* Where an image's modules are loaded, and from that the trace's stack for its return addresses. */
#ifndef PHI_COLLECT_GAME_CODE_MAP_H
#define PHI_COLLECT_GAME_CODE_MAP_H

#include "collect/writer/tables.h"

typedef struct {
    uint64_t start, end, bias;
    uint32_t module;
    uint32_t flags;  /* PHI_MODULE_* */
    uint32_t loaded; /* PHI_LOADED_* */
} phi_loaded_module;

/* A stack by depth; entry 0 is the root. */
typedef struct {
    uint32_t depth;
    uint64_t return_addresses[PHI_DEPTH_MAX + 1];
    uint32_t stacks[PHI_DEPTH_MAX + 1];
} phi_call_chain;

/* Set `tables`, and leave the rest zero. */
typedef struct {
    phi_tables *tables;
    phi_root *root;                        /* the process's, as of its latest module */
    PHI_VECTOR(phi_loaded_module) modules; /* by address */
    phi_map location_by_address;
    phi_map stack_by_hash;    /* one lookup, where the call tree takes one for each call */
    bool has_stray_addresses; /* some were in no module, and one may yet be loaded there */
    phi_call_chain latest;    /* the last stack; the next usually has the same outer calls */
} phi_code_map;

void phi_code_map_fini(phi_code_map *code);

/* Opens the file of the module at `start` as process `pid` sees it; -1 if it cannot. */
int phi_code_map_open_file(phi_code_map *code, pid_t pid, const char *path, uint64_t start);

/* The same for a module that may have been loaded long ago. Its file may have been rebuilt since,
 * and the game may have left the folder that `path` started from; then that is corrected. */
int phi_code_map_open_old_file(phi_code_map *code, pid_t pid, char *path, size_t capacity,
                               const phi_loaded_module *loaded);

/* Adds a module, which replaces any that it overlaps, and takes over `fd`. */
void phi_code_map_load(phi_code_map *code, phi_loaded_module loaded, int fd, const char *path,
                       const char *build_id);

/* The game is waiting, and may overwrite a plugin's file once this returns. */
void phi_code_map_unload(phi_code_map *code, const phi_loaded_module *loaded);

/* NULL if there is none. */
const phi_loaded_module *phi_code_map_module_at(const phi_code_map *code, uint64_t address);

/* The stack that `depth` return addresses make, innermost first. */
uint32_t phi_code_map_stack(phi_code_map *code, const uint64_t *return_addresses, unsigned depth,
                            bool is_cut);

#endif
