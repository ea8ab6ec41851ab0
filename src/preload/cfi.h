/* Reads .eh_frame to learn how to step out of a function. */
#ifndef PHI_PRELOAD_CFI_H
#define PHI_PRELOAD_CFI_H

#include <stdint.h>

/* How to find the CFA: the caller's stack pointer, just above the return address. */
enum phi_rule_kind {
    PHI_RULE_FROM_SP = 1, /* rsp + offset */
    PHI_RULE_FROM_BP,     /* rbp + offset */
    PHI_RULE_REALIGNED,   /* stored at rbp - offset; the caller's rbp is stored at rbp */
    PHI_RULE_OUTERMOST,   /* there is no caller */
    PHI_RULE_UNKNOWN,     /* there is no unwind information */
    PHI_RULE_GENERAL,     /* a signal frame, or anything else that needs libunwind */
};

/* 31 bits: offset / 8 << 11 | (CFA - where rbp is saved) / 8 << 3 | kind. Never 0. */
typedef uint32_t phi_rule;

static inline unsigned phi_rule_kind(phi_rule rule) { return rule & 7; }
static inline uintptr_t phi_rule_saved_bp(phi_rule rule) { return rule & 0x7f8; } /* 0: unchanged */
static inline uintptr_t phi_rule_offset(phi_rule rule) { return (uintptr_t)(rule >> 11) * 8; }

/* How far the description of a long function has been read. Its calls are mostly met in order, and
 * there can be thousands. */
typedef struct {
    const void *function; /* its FDE, or NULL */
    uintptr_t pc;
    unsigned char state[384];
} phi_cfi_bookmark;

/* The rule at `pc`, from the object's .eh_frame_hdr, which may be NULL. */
phi_rule phi_cfi_learn(const void *eh_frame_hdr, uintptr_t pc, phi_cfi_bookmark *bookmark);

/* The header's sorted table of pairs: function and FDE, each relative to the header. NULL if it has
 * none in the one encoding that linkers write. */
const int32_t *phi_cfi_table(const void *eh_frame_hdr, uint32_t *count);

#endif
