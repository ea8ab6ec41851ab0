/* Turns allocator calls, in their final order, into the events of their images. */
#ifndef PHI_COLLECT_SOURCES_CALLS_H
#define PHI_COLLECT_SOURCES_CALLS_H

#include "collect/sources/note.h"

/* A checked copy of an ALLOC, FREE, RESIZING or REALLOC, with its time and stack worked out. */
typedef struct {
    phi_active_ring *ring;
    uint64_t address_word, size, old_address; /* those that its kind has */
    phi_timing timing;
    uint32_t stack;
    uint8_t kind, call;
} phi_call_record;

/* Without the alignment that shares its word. */
PHI_INLINE uint64_t phi_call_address(uint64_t address_word)
{
    return address_word << (64 - PHI_ALIGN_SHIFT) >> (64 - PHI_ALIGN_SHIFT);
}

/* What an ALLOC or a REALLOC gave; the encoder adds its id and thread. */
PHI_INLINE phi_block phi_call_block(uint64_t address_word, uint64_t size, uint32_t stack,
                                    uint16_t tag, unsigned call)
{
    return (phi_block){.address = phi_call_address(address_word),
                       .size = size,
                       .stack = stack,
                       .tag = tag,
                       .call = (uint8_t)call,
                       .align_log2 = address_word >> PHI_ALIGN_SHIFT & 63};
}

/* No request for this much succeeds. */
#define PHI_CALL_SIZE_LIMIT ((uint64_t)1 << 48)

void phi_calls_take(const phi_call_record *call);

/* Returns the block's size, or 0 if it is unknown. */
uint64_t phi_calls_take_free(const phi_call_record *call);

/* An allocation in a no-allocation scope is a fault, whether or not it is sampled. */
void phi_calls_take_forbidden(const phi_received_note *note);

/* Gives its duration to the ring's latest free, which was taken without one. */
void phi_calls_note_late_time(const phi_call_record *call, uint64_t address);

#endif
