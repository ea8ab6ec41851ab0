/* The stacks that one thread has seen, each kept as the words that walking it read.
 *
 * If the stack memory still holds the same words, the cached stack is reused. The loads do not
 * depend on each other, so checking costs a fraction of a walk. */
#ifndef PHI_RECORDER_UNWIND_STACK_CACHE_H
#define PHI_RECORDER_UNWIND_STACK_CACHE_H

#include "recorder/unwind/walk.h"

#include <stdalign.h>

enum { PHI_PIECE_WORDS = 5, PHI_GUESS_BITS = 14, PHI_PIECE_HASH_BITS = 13 };

/* Some words of a stack, in one cache line. Stacks are cut into pieces from the outside in, so that
 * they share the outer ones. A stack's number is that of its innermost piece. */
typedef struct {
    alignas(64) uintptr_t values[PHI_PIECE_WORDS]; /* a shorter piece repeats its first */
    int16_t offsets[PHI_PIECE_WORDS - 1];          /* in words, of the others from the first */
    int32_t outer_offset;                          /* of the next piece's first word */
    uint16_t outer;                                /* the next piece, or 0 */
    bool is_sent;        /* the collector knows the stack that starts here */
    bool has_one_place;  /* that stack follows the frame pointer, so cannot move */
    uint64_t checked_at; /* the address at which that stack last matched, xor `salt` */
} phi_piece;

/* A stale entry only makes a bad guess, so the tables are never cleared, not even for a new thread.
 */
typedef struct {
    uint64_t salt;                        /* changes to invalidate every `checked_at` */
    uint32_t generation, code_generation; /* the recorder's, as of the latest stack */
    uint32_t latest;
    uint32_t piece_count; /* from PHI_STACK_NUMBER_FIRST on */
    uint16_t guesses[1 << PHI_GUESS_BITS];
    uint16_t newest_by_hash[1 << PHI_PIECE_HASH_BITS], older_with_hash[PHI_STACK_NUMBERS];
    phi_piece pieces[PHI_STACK_NUMBERS];
} phi_stacks;

/* Takes the tables' page faults now, when the collector expects them. */
void phi_stacks_touch(phi_stacks *stacks);

/* Call it when memory may have been unmapped. The low half of each `checked_at` stays valid. */
static inline void phi_stacks_recheck(phi_stacks *stacks) { stacks->salt += 0x9e3779b900000000u; }

static inline void phi_stacks_clear(phi_stacks *stacks)
{
    phi_stacks_recheck(stacks);
    stacks->piece_count = 0;
}

/* The slot that predicts the next stack from the previous one's number and a word of the stack.
 * Only the address's low bits count, so that fibers which run the same code share predictions. */
PHI_INLINE uint16_t *phi_stacks_guess(phi_stacks *stacks, uint64_t number, phi_stack_word word)
{
    uint64_t key = word.value + (word.address << 52 >> 12) + (number << 26);
    return &stacks->guesses[key * 0x9e3779b97f4a7c15u >> (64 - PHI_GUESS_BITS)];
}

PHI_INLINE phi_stack_word phi_stacks_first_word(const phi_caller *caller)
{
    return (phi_stack_word){(uintptr_t)&caller->return_address, caller->return_address};
}

/* Predicts the number of the caller's stack. */
PHI_INLINE unsigned phi_stacks_expect(phi_stacks *stacks, const phi_caller *caller)
{
    return *phi_stacks_guess(stacks, stacks->latest, phi_stacks_first_word(caller));
}

/* Whether a guess is the caller's stack. Any number is safe to pass, and false may be wrong. */
PHI_INLINE bool phi_stacks_confirm(phi_stacks *stacks, const phi_caller *caller, unsigned number)
{
    const uintptr_t *at = &caller->return_address;
    const phi_piece *piece = &stacks->pieces[number];
    if (PHI_UNLIKELY(piece->checked_at != ((uintptr_t)at ^ stacks->salt)))
        return false;

    /* Without the empty asm statements, GCC works out each address twice. */
    const phi_piece *pieces = stacks->pieces;
    __asm__("" : "+r"(pieces));
    for (;;) {
        __asm__("" : "+r"(piece));
        if (PHI_UNLIKELY(*at != piece->values[0]))
            return false;
#pragma GCC unroll 4
        for (unsigned i = 1; i < PHI_PIECE_WORDS; i++)
            if (PHI_UNLIKELY(at[piece->offsets[i - 1]] != piece->values[i]))
                return false;
        size_t outer = piece->outer;
        if (!outer) {
            stacks->latest = number;
            return true;
        }
        at += piece->outer_offset;
        piece = &pieces[outer];
    }
}

/* The slots whose guesses were wrong, to be corrected. */
typedef struct {
    uint16_t *first, *last;
} phi_stacks_search;

/* Whether a word of a stack lies in the range. */
bool phi_stacks_hold(const phi_stacks *stacks, unsigned number, phi_mem_range range);

/* The caller's stack, if a few more guesses find it; otherwise 0. Neither of these two may touch a
 * vector register, so they call nothing in the C library. */
unsigned phi_stacks_find(phi_stacks *stacks, phi_walk *walk, const phi_caller *caller,
                         phi_stacks_search *search);

/* The number for a walk, after a search that failed; 0 if it cannot have one. */
unsigned phi_stacks_add(phi_stacks *stacks, const phi_walk *walk, phi_stacks_search search);

#endif
