#include "recorder/unwind/stack_cache.h"

#include <limits.h>

enum { GUESSES_MAX = 8 };

void phi_stacks_touch(phi_stacks *stacks)
{
    /* Writes, since a read and then a write would take two faults. Zero is as good a guess as any.
     */
    for (size_t at = offsetof(phi_stacks, guesses); at < offsetof(phi_stacks, older_with_hash);
         at += PHI_MIN_PAGE_BYTES)
        ((volatile char *)stacks)[at] = 0;
}

static bool is_piece(const phi_stacks *stacks, unsigned number)
{
    return number - PHI_STACK_NUMBER_FIRST < stacks->piece_count;
}

/* How many of a stack's words are there, or UINT_MAX if all are. Gives the first that differs.
 * `probes` is NULL if all the words are known to be readable. */
PHI_INLINE unsigned count_matches(const phi_stacks *stacks, const phi_piece *piece,
                                  phi_walk *probes, const uintptr_t *at, phi_stack_word *differing)
{
    for (unsigned count = 0;; count += PHI_PIECE_WORDS) {
#pragma GCC unroll 5
        for (unsigned i = 0; i < PHI_PIECE_WORDS; i++) {
            const uintptr_t *word = i ? at + piece->offsets[i - 1] : at;
            if (probes && !phi_walk_can_read(probes, (uintptr_t)word))
                return 0;
            if (*word != piece->values[i]) {
                *differing = (phi_stack_word){(uintptr_t)word, *word};
                return count + i;
            }
        }
        if (!piece->outer)
            return UINT_MAX;
        at += piece->outer_offset;
        piece = &stacks->pieces[piece->outer];
    }
}

static unsigned accept(phi_stacks *stacks, unsigned number, uintptr_t at, phi_stacks_search search)
{
    stacks->pieces[number].checked_at = at ^ stacks->salt;
    return stacks->latest = *search.first = *search.last = (uint16_t)number;
}

/* When a guess fails, the word that differs selects the next guess, which must match more words. */
unsigned phi_stacks_find(phi_stacks *stacks, phi_walk *walk, const phi_caller *caller,
                         phi_stacks_search *search)
{
    phi_stack_word word = phi_stacks_first_word(caller);
    const uintptr_t *at = &caller->return_address;
    search->first = search->last = phi_stacks_guess(stacks, stacks->latest, word);
    for (unsigned tries = 1, least = 0; is_piece(stacks, *search->last); tries++) {
        unsigned number = *search->last;
        const phi_piece *piece = &stacks->pieces[number];
        if (!piece->is_sent)
            break;
        unsigned count = 0;
        if (piece->checked_at == ((uintptr_t)at ^ stacks->salt))
            count = count_matches(stacks, piece, NULL, at, &word);
        else if (!piece->has_one_place || (uint32_t)piece->checked_at == (uint32_t)(uintptr_t)at)
            count = count_matches(stacks, piece, walk, at, &word);
        else
            word = (phi_stack_word){(uintptr_t)at, (uintptr_t)at};
        if (count == UINT_MAX)
            return accept(stacks, number, (uintptr_t)at, *search);
        if (count < least || tries == GUESSES_MAX)
            break;
        least = count + 1;
        search->last = phi_stacks_guess(stacks, number + PHI_STACK_NUMBERS, word);
    }
    return 0;
}

bool phi_stacks_hold(const phi_stacks *stacks, unsigned number, phi_mem_range range)
{
    for (; number; number = stacks->pieces[number].outer)
        for (unsigned i = 0; i < PHI_PIECE_WORDS; i++)
            if (phi_in_range(range, phi_strip_signature(stacks->pieces[number].values[i])))
                return true;
    return false;
}

static intptr_t words_between(const phi_stack_word *from, const phi_stack_word *to)
{
    return (intptr_t)(to->address - from->address) / 8;
}

/* The first of the words before `end` that fit into one piece. */
static const phi_stack_word *start_of_piece(const phi_walk *walk, const phi_stack_word *end)
{
    const phi_stack_word *start = end - 1;
    while (start > walk->words && end - start < PHI_PIECE_WORDS &&
           (uintptr_t)words_between(start - 1, end - 1) + INT16_MAX / 2 < INT16_MAX)
        start--;
    return start;
}

/* Returns its hash. */
static unsigned fill_piece(phi_piece *piece, const phi_stack_word *start, const phi_stack_word *end,
                           unsigned outer)
{
    piece->outer_offset = outer ? (int32_t)words_between(start, end) : 0;
    uint64_t hash = outer + ((uint64_t)piece->outer_offset << 16);
#pragma GCC unroll 5
    for (unsigned i = 0; i < PHI_PIECE_WORDS; i++) {
        const phi_stack_word *word = start + i < end ? start + i : start;
        piece->values[i] = word->value;
        if (i)
            piece->offsets[i - 1] = (int16_t)words_between(start, word);
        hash = (hash << 9 | hash >> 55) + word->value + (word->address - start->address);
    }
    piece->outer = (uint16_t)outer;
    piece->is_sent = false;
    piece->checked_at = 0;
    return (unsigned)(hash * 0x9e3779b97f4a7c15u >> (64 - PHI_PIECE_HASH_BITS));
}

static bool is_equal(const phi_piece *a, const phi_piece *b)
{
    bool is_same = a->outer == b->outer && a->outer_offset == b->outer_offset;
#pragma GCC unroll 5
    for (unsigned i = 0; i < PHI_PIECE_WORDS; i++)
        is_same &= a->values[i] == b->values[i] && (!i || a->offsets[i - 1] == b->offsets[i - 1]);
    return is_same;
}

/* The number of an equal piece, which is added if there is none. */
static unsigned intern(phi_stacks *stacks, const phi_stack_word *start, const phi_stack_word *end,
                       unsigned outer)
{
    unsigned fresh = PHI_STACK_NUMBER_FIRST + stacks->piece_count;
    PHI_ASSERT(outer < fresh && fresh < PHI_STACK_NUMBERS);
    phi_piece *piece = &stacks->pieces[fresh];
    uint16_t *newest = &stacks->newest_by_hash[fill_piece(piece, start, end, outer)];
    unsigned older = is_piece(stacks, *newest) ? *newest : 0;

    /* A piece is always newer than its outer piece, so the search can stop there. */
    for (unsigned number = older; number > outer; number = stacks->older_with_hash[number])
        if (is_equal(&stacks->pieces[number], piece))
            return number;
    stacks->older_with_hash[fresh] = (uint16_t)older;
    stacks->piece_count++;
    return *newest = (uint16_t)fresh;
}

unsigned phi_stacks_add(phi_stacks *stacks, const phi_walk *walk, phi_stacks_search search)
{
    if (!walk->word_count)
        return 0;
    if (PHI_STACK_NUMBER_FIRST + stacks->piece_count + walk->word_count > PHI_STACK_NUMBERS)
        phi_stacks_clear(stacks);
    unsigned number = 0;
    for (const phi_stack_word *end = walk->words + walk->word_count; end > walk->words;) {
        const phi_stack_word *start = start_of_piece(walk, end);
        number = intern(stacks, start, end, number);
        end = start;
    }
    stacks->pieces[number].has_one_place = walk->follows_frame_pointer;
    return accept(stacks, number, walk->words[0].address, search);
}
