/* The code of one image: which module is where, and so which stack a return address makes. */
#ifndef PHI_COLLECT_CODE_H
#define PHI_COLLECT_CODE_H

#include "collect/tables.h"

typedef struct {
    uint64_t start, end, bias;
    uint32_t module;
    uint32_t flags; /* PHI_MODULE_* */
} phi_loaded_module;

/* A whole stack that has been seen. It is known by a 64-bit hash of its return addresses, which
 * takes one look into memory where following the tree takes one for each call. */
typedef struct {
    uint64_t hash;
    uint32_t stack;
    uint32_t next; /* the path that followed it last time */
} phi_path;

typedef struct {
    phi_tables *tables;
    PHI_VECTOR(phi_loaded_module) modules; /* by address */
    PHI_VECTOR(phi_path) paths;            /* in the order first seen, which loops repeat */
    phi_map path_by_hash;
    phi_map location_by_address;
    uint32_t last_path;
    bool has_stray_addresses; /* in no module, where one may yet be loaded */
    uint32_t version;         /* changes when addresses may mean other code */
} phi_code;

/* The latest stack of one ring, by depth; entry 0 is the root. All zero is empty. */
typedef struct {
    uint32_t depth;
    uint32_t known_depth, known_version; /* how much of `stacks` is up to date */
    uint64_t hashes[PHI_DEPTH_MAX + 1], return_addresses[PHI_DEPTH_MAX + 1];
    uint32_t stacks[PHI_DEPTH_MAX + 1];
} phi_call_chain;

void phi_code_init(phi_code *code, phi_tables *tables);
void phi_code_fini(phi_code *code);

/* Opens the file of a module as process `pid` sees it; -1 if it cannot. */
int phi_code_open_file(pid_t pid, const char *path);

/* Adds a module, which replaces any that it overlaps, and takes over `fd`. */
void phi_code_load(phi_code *code, phi_loaded_module loaded, int fd, const char *path,
                   const char *build_id);

/* The game is waiting, and may overwrite a plugin's file once this returns. */
void phi_code_unload(phi_code *code, uint64_t start);

uint32_t phi_code_stack_slow(phi_code *code, phi_call_chain *chain);

/* Applies a record's change to the chain, and gives the stack that results. */
PHI_INLINE uint32_t phi_code_stack(phi_code *code, phi_call_chain *chain, uint64_t head,
                                   const uint64_t *added)
{
    unsigned depth = phi_head_keep(head);
    if (PHI_UNLIKELY(!depth)) {
        chain->stacks[0] = head & PHI_HEAD_CUT ? PHI_STACK_CUT : PHI_STACK_EMPTY;
        chain->hashes[0] = 0x6a09e667f3bcc909u + chain->stacks[0];
    }
    chain->known_depth = PHI_MIN(chain->known_depth, depth);
    uint64_t hash = chain->hashes[depth];
    for (const uint64_t *end = added + phi_head_add(head); added < end; added++) {
        hash = (hash ^ *added) * 0x9e3779b97f4a7c15u;
        chain->hashes[++depth] = hash ^= hash >> 32;
        chain->return_addresses[depth] = *added;
    }
    chain->depth = depth;

    uint32_t expected = code->paths.items[code->last_path].next;
    const phi_path *path = &code->paths.items[expected];
    if (PHI_UNLIKELY(path->hash != hash))
        return phi_code_stack_slow(code, chain);
    __builtin_prefetch(&code->paths.items[path->next]);
    code->last_path = expected;
    return path->stack;
}

#endif
