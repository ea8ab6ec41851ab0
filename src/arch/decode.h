/* Finds the addresses that machine code refers to. For the tools, never the game. */
#ifndef PHI_ARCH_DECODE_H
#define PHI_ARCH_DECODE_H

#include "arch/code.h"

enum phi_operand_use {
    PHI_USE_NONE,
    PHI_USE_ADDRESS, /* it computes the address */
    PHI_USE_NUMBER,  /* it holds the number, which is an address only in code at a fixed place */
    PHI_USE_LOAD,    /* it reads the word there */
    PHI_USE_CALL,    /* this and the following are branches */
    PHI_USE_JUMP,
    PHI_USE_CALL_THROUGH, /* to the address that is stored there */
    PHI_USE_JUMP_THROUGH,
    PHI_USE_CALL_UNKNOWN, /* through a register, so there is no target */
};

typedef struct {
    uint64_t address; /* of the instruction */
    uint64_t target;
    enum phi_operand_use use;
} phi_operand;

/* One thread at a time may use each. */
typedef struct phi_code_reader phi_code_reader;

/* NULL if it cannot read code for this ELF machine, or memory has run out. free() releases it. */
phi_code_reader *phi_code_reader_new(unsigned elf_machine);

/* Advances `code` past the next instruction that refers to an address. Returns false at the end,
 * or at bytes that are no instruction. */
bool phi_code_next_operand(phi_code_reader *reader, phi_machine_code *code, phi_operand *operand);

/* If the code starts as an entry of the PLT does, the address of its slot; else 0. */
uint64_t phi_code_stub_slot(phi_code_reader *reader, phi_machine_code code);

/* For a function that only jumps on through a large table: the offset of its entry; else 0. */
uint64_t phi_code_table_offset(phi_machine_code code);

#endif
