/* The patch of one function. The collector works it out, and the game copies it to a slot near the
 * function, whose first bytes it then replaces by a jump to `code`. */
#ifndef PHI_BASE_CODE_PATCH_H
#define PHI_BASE_CODE_PATCH_H

#define PHI_PATCH_ENTRY_AT 0
#define PHI_PATCH_ORIGINAL_AT 8

#ifndef __ASSEMBLER__
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum phi_patch_role {
    PHI_PATCH_ALLOC, /* these six call the function, and report what it did */
    PHI_PATCH_REALLOC,
    PHI_PATCH_FREE,
    PHI_PATCH_RESET,
    PHI_PATCH_WINDOW, /* it presents or closes one, and has a hook spec */
    PHI_PATCH_LUA,    /* it is of Lua's API, and has a hook spec */
    PHI_PATCH_MARK,   /* these two report the call, and then jump to the function */
    PHI_PATCH_FRAME,
};

static inline bool phi_patch_wraps(enum phi_patch_role role) { return role < PHI_PATCH_MARK; }

enum phi_parameter {
    PHI_PARAMETER_SIZE,
    PHI_PARAMETER_COUNT,
    PHI_PARAMETER_PTR,
    PHI_PARAMETER_POOL,
    PHI_PARAMETER_OUT, /* where the block is stored, if the function returns 0 */
    PHI_PARAMETERS
};

/* What the constants are instead, with PHI_PATCH_LUA: Lua's code, whether that surely has none of
 * the game's, and its lua_getinfo or 0. */
enum { PHI_LUA_CODE_START, PHI_LUA_CODE_BYTES, PHI_LUA_CODE_IS_PURE, PHI_LUA_GETINFO };

enum { PHI_PATCHES_MAX = 256 /* in a module */, PHI_DISPLACED_MAX = 24 };

typedef struct {
    uint64_t entry;    /* where `code` goes on; the game fills it in */
    uint64_t original; /* in `code`: what does the work of the unpatched function */
    uint64_t address;  /* of the displaced instructions */

    uint32_t stack_bytes;        /* of arguments that the function may read */
    uint32_t proven_stack_bytes; /* those that it is known to have */
    uint32_t hook;               /* its heap's number | its request's << 8 */
    uint8_t role;                /* enum phi_patch_role */
    bool sets_mark, ends_frame;  /* in any role */
    bool imitates_call;          /* which a shadow stack forbids */

    /* A parameter's value is its argument, if it has one, plus its constant. */
    uint8_t positions[PHI_PARAMETERS]; /* among the integer arguments, from 1; 0 if there is none */
    uint8_t narrow;                    /* a bit for each parameter that has only 32 bits */
    uint8_t wide;                      /* and for each that is known to have 64 */
    uint8_t indirect;                  /* and for each whose argument points at it */
    uint8_t relocated;                 /* and for each whose constant is an address in the module */
    uint64_t constants[PHI_PARAMETERS];

    uint8_t displaced_bytes, displaced[PHI_DISPLACED_MAX];
    uint8_t jump_bytes, jump[8];
    _Alignas(16) uint8_t code[128];
    char spec_name[32], mark[256];
    uint64_t checksum;
} phi_code_patch;

_Static_assert(offsetof(phi_code_patch, original) == PHI_PATCH_ORIGINAL_AT, "assembly reads it");

/* For a module that was moved by `bias`. */
static inline void phi_code_patch_move(phi_code_patch *patch, uint64_t bias)
{
    patch->address += bias;
    for (unsigned i = 0; i < PHI_PARAMETERS; i++)
        patch->constants[i] += patch->relocated >> i & 1 ? bias : 0;
}

static inline uint64_t phi_code_patch_checksum(const phi_code_patch *patch)
{
    uint64_t sum = 1;
    for (size_t at = 0; at < offsetof(phi_code_patch, checksum); at++)
        sum = (sum + ((const unsigned char *)patch)[at]) * 0x9e3779b97f4a7c15u;
    return sum;
}

/* What the game says in a PATCH note. It asks for each patch with the address of its slot, finds
 * it in its ring if the answer is yes, and ends with DONE or a later one. */
enum phi_patch_step {
    PHI_PATCHING_ANY, /* asks whether the module has patches */
    PHI_PATCHING_NEXT,
    PHI_PATCHING_DONE,
    PHI_PATCHING_INHERITED, /* a forked child finds them applied */
    PHI_PATCHING_THREADS,
    PHI_PATCHING_FORBIDDEN,
    PHI_PATCHING_NO_ROOM,
    PHI_PATCHING_CHANGED,
    PHI_PATCHING_SHADOW_STACK,
    PHI_PATCHING_STEPS
};
#endif

#endif
