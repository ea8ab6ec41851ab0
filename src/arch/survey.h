/* What each machine's patch.c gathers on its walk through a function, its cold part and those that
 * it ends by jumping to. */
#ifndef PHI_ARCH_SURVEY_H
#define PHI_ARCH_SURVEY_H

#include "arch/arch.h"
#include "arch/code.h"
#include "base/code_patch.h"

/* How many more bytes of stack arguments are passed on if the function jumps to code that we cannot
 * follow, and if it takes their address. */
enum { PHI_UNFOLLOWED_BYTES = 128, PHI_ESCAPED_BYTES = 1024 };

enum { PHI_FOLLOWED_MAX = 16 };

typedef struct {
    phi_code_patch *patch;
    const phi_code_source *source;
    phi_machine_code parts[PHI_FOLLOWED_MAX];
    size_t count;
    uint64_t read_bytes, guessed_bytes; /* of stack arguments */
    bool reads_return_address;
} phi_code_survey;

#define PHI_IS_SPLIT_OFF                                                                           \
    "it is a part that the compiler split off a function, and is never called; name the function " \
    "itself"

static inline void phi_code_survey_guess(phi_code_survey *all, uint64_t bytes)
{
    all->guessed_bytes = PHI_MAX(all->guessed_bytes, bytes);
}

/* For a use of the stack where the CFA is unknown. Neither the stack pointer nor the frame pointer
 * is above it, so this is too much rather than too little. */
static inline void phi_code_survey_guess_from(phi_code_survey *all, int64_t offset)
{
    uint64_t most = (uint64_t)PHI_MIN(PHI_MAX(offset, (int64_t)0), (int64_t)PHI_ESCAPED_BYTES);
    phi_code_survey_guess(all, most + PHI_UNFOLLOWED_BYTES);
}

/* For a read at this offset from the CFA. */
static inline void phi_code_survey_read(phi_code_survey *all, uint64_t offset, unsigned bytes)
{
    all->read_bytes = PHI_MAX(all->read_bytes, offset + bytes);
    for (unsigned i = 0; i <= PHI_PARAMETER_COUNT; i++)
        if (bytes == 4 &&
            (int64_t)offset == 8 * ((int64_t)all->patch->positions[i] - PHI_ARGUMENT_REGISTERS - 1))
            all->patch->narrow |= (uint8_t)(1 << i);
}

static inline void phi_code_survey_follow(phi_code_survey *all, uint64_t target)
{
    for (size_t i = 0; i < all->count; i++)
        if (target - all->parts[i].address < all->parts[i].size)
            return;
    phi_machine_code part = all->source->function_at(all->source->context, target);
    if (part.size && all->count < PHI_FOLLOWED_MAX)
        all->parts[all->count++] = part;
    else
        phi_code_survey_guess(all, PHI_UNFOLLOWED_BYTES);
}

/* Completes the patch, or returns why not. `is_narrow` tells whether the function reads only the
 * lower half of an argument's register before it changes it: the upper half of an `int` may hold
 * anything. */
static inline const char *phi_code_survey_finish(phi_code_survey *all,
                                                 bool is_narrow(phi_machine_code function,
                                                                unsigned position))
{
    enum { STACK_BYTES_MAX = 8192 };
    phi_code_patch *patch = all->patch;
    if (!phi_patch_wraps(patch->role))
        return NULL;
    if (all->reads_return_address)
        return "it reads its return address, which the hook would change; hook its caller instead";

    /* Only the signature proves that there are arguments: a variadic function may get fewer. */
    uint64_t bytes = PHI_MAX(all->read_bytes, (uint64_t)patch->proven_stack_bytes);
    bytes = (PHI_MAX(bytes + all->guessed_bytes, (uint64_t)patch->stack_bytes) + 7) / 8 * 8;
    if (bytes > STACK_BYTES_MAX)
        return "it takes more than 8 KiB of arguments";
    patch->stack_bytes = (uint32_t)bytes;
    for (unsigned i = 0; i <= PHI_PARAMETER_COUNT; i++)
        if (patch->positions[i] && patch->positions[i] <= PHI_ARGUMENT_REGISTERS &&
            is_narrow(all->parts[0], patch->positions[i]))
            patch->narrow |= (uint8_t)(1 << i);
    patch->narrow &= (uint8_t)~patch->wide;
    return NULL;
}

#endif
