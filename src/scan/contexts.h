/* Recognises the registers that setjmp and swapcontext have saved. A suspended fiber may have its
 * only pointer to a block there, and its stack pointer shows which stack frames are in use. */
#ifndef PHI_SCAN_CONTEXTS_H
#define PHI_SCAN_CONTEXTS_H

#include "arch/debugger.h"
#include "scan/reader.h"

typedef struct {
    uint64_t address, value;
} phi_saved_register;

typedef struct {
    const phi_reader *reader;
    uint64_t pointer_guard;                  /* the secret with which glibc mangles a jmp_buf */
    PHI_VECTOR(phi_saved_register) possible; /* words that may be saved stack pointers */
} phi_contexts;

PHI_COLD static void phi_contexts_add_ucontext(phi_contexts *contexts, uint64_t sp_address)
{
    phi_saved_register saved = {sp_address, 0};
    if (phi_reader_copy(contexts->reader, saved.address, &saved.value, sizeof saved.value))
        *PHI_PUSH(&contexts->possible) = saved;
}

/* The block to which the word at `address` leads, or -1. Unmangles `*word` if it is from a jmp_buf.
 */
static inline int64_t phi_contexts_follow(phi_contexts *contexts, const phi_index *index,
                                          uint64_t address, uint64_t *word)
{
    uint64_t sp_address = phi_ucontext_sp_address(address, *word);
    if (PHI_UNLIKELY(sp_address))
        phi_contexts_add_ucontext(contexts, sp_address);

    int64_t block = phi_index_find(index, *word);
    uint64_t plain = phi_unmangle_pointer(*word, contexts->pointer_guard);
    if (PHI_LIKELY(plain >> PHI_ADDRESS_BITS) || block >= 0 || !*word)
        return block;
    *PHI_PUSH(&contexts->possible) = (phi_saved_register){address, plain};
    *word = plain;
    return phi_index_find(index, plain);
}

#endif
