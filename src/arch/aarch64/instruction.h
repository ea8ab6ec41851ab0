/* What Capstone says about one instruction, in the few terms that this folder needs. */
#ifndef PHI_ARCH_AARCH64_INSTRUCTION_H
#define PHI_ARCH_AARCH64_INSTRUCTION_H

#include "arch/code.h"

enum { PHI_INSTRUCTION_BYTES = 4 };

/* x0 to x30 have their own numbers. */
enum {
    PHI_X_FRAME = 29,
    PHI_X_LINK,
    PHI_X_SP,
    PHI_X_ZERO,
    PHI_X_NONE,
    PHI_X_VECTORS,
    PHI_X_COUNT = PHI_X_VECTORS + 32
};

enum phi_instruction_kind {
    PHI_IS_UNKNOWN,  /* newer than Capstone, or data */
    PHI_IS_HINT,     /* nop, bti, and those that sign or strip x30 */
    PHI_IS_COMPUTE,  /* the first register from the others */
    PHI_IS_UPDATE,   /* likewise, and from itself */
    PHI_IS_LANE,     /* changes a vector, but not its lowest word */
    PHI_IS_READ,     /* changes none of its registers, as a comparison */
    PHI_IS_ADD,      /* the first register is the second plus `number`; also a move */
    PHI_IS_CONSTANT, /* the first register is `number` */
    PHI_IS_LOAD,     /* these two at `base` + `index` or `number` */
    PHI_IS_STORE,
    PHI_IS_JUMP_TO_REGISTER,
    PHI_IS_CALL_TO_REGISTER,
    PHI_IS_RETURN,
    PHI_IS_PAGE, /* from here on, `number` is an address that depends on the instruction's own */
    PHI_IS_ADDRESS,
    PHI_IS_LOAD_LITERAL,
    PHI_IS_CALL,
    PHI_IS_JUMP,
    PHI_IS_BRANCH, /* on a condition */
};

typedef struct {
    uint32_t word;
    uint8_t kind;
    uint8_t count, registers[4]; /* not those of the address */
    uint8_t narrow; /* a bit for each that is named with 32 bits, and one for `index` */
    uint8_t bytes;  /* of the first */
    uint8_t base, index;
    int16_t step; /* added to `base` afterwards */
    int64_t number;
} phi_instruction;

enum { PHI_NARROW_INDEX = 1 << 4 };

/* False if `address` is not within the code. Threads: any. */
bool phi_instruction_at(phi_machine_code code, uint64_t address, phi_instruction *one);

/* How many of its registers it writes. They come first. */
static inline unsigned phi_instruction_writes(const phi_instruction *one)
{
    if (one->kind == PHI_IS_LOAD || !one->count)
        return one->count;
    return one->kind == PHI_IS_COMPUTE || one->kind == PHI_IS_UPDATE || one->kind == PHI_IS_ADD ||
           one->kind == PHI_IS_CONSTANT ||
           (one->kind >= PHI_IS_PAGE && one->kind <= PHI_IS_LOAD_LITERAL);
}

/* The first of those that it reads. */
static inline unsigned phi_instruction_first_read(const phi_instruction *one)
{
    return one->kind == PHI_IS_UPDATE ? 0 : phi_instruction_writes(one);
}

static inline bool phi_instruction_calls(const phi_instruction *one)
{
    return one->kind == PHI_IS_CALL || one->kind == PHI_IS_CALL_TO_REGISTER;
}

static inline bool phi_instruction_ends_flow(const phi_instruction *one)
{
    return one->kind == PHI_IS_JUMP || one->kind == PHI_IS_JUMP_TO_REGISTER ||
           one->kind == PHI_IS_RETURN;
}

/* Whether a call leaves the register as it was; of a vector, its lowest word. */
static inline bool phi_register_survives_call(unsigned number)
{
    return (number >= 19 && number <= PHI_X_NONE && number != PHI_X_LINK) ||
           (number >= PHI_X_VECTORS + 8 && number < PHI_X_VECTORS + 16);
}

#endif
