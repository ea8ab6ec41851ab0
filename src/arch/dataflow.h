/* Follows a function's arguments and constants through its registers. For the tools, never the
 * game. The code is read once from top to bottom, and where paths join only one counts, so the
 * result is a clue and no proof. */
#ifndef PHI_ARCH_DATAFLOW_H
#define PHI_ARCH_DATAFLOW_H

#include "arch/decode.h"

enum { PHI_FLOW_ARGUMENTS = 6 };

enum phi_flow_origin {
    PHI_FROM_UNKNOWN,  /* or computed from `arguments` */
    PHI_FROM_ARGUMENT, /* the one in `arguments`, plus `number` */
    PHI_FROM_CONSTANT, /* `number` */
    PHI_FROM_CALL,     /* computed from what the call at address `number` returned, also through a
                          pointer in its first argument */
    PHI_FROM_LOCAL,    /* the address of a local variable, at offset `number` */
};

typedef struct {
    enum phi_flow_origin origin;
    uint8_t arguments; /* a bit for each that it was computed from, other than by reading memory */
    uint64_t number;
} phi_flow_value;

static inline bool phi_flow_is_this(phi_flow_value value)
{
    return value.origin == PHI_FROM_ARGUMENT && value.arguments == 1 && !value.number;
}

static inline phi_flow_value phi_flow_constant(uint64_t number)
{
    return (phi_flow_value){.origin = PHI_FROM_CONSTANT, .number = number};
}

static inline phi_flow_value phi_flow_mixed(phi_flow_value a, phi_flow_value b)
{
    if (a.origin == PHI_FROM_CALL || b.origin == PHI_FROM_CALL)
        return a.origin == PHI_FROM_CALL ? a : b;
    return (phi_flow_value){.arguments = a.arguments | b.arguments};
}

static inline phi_flow_value phi_flow_plus(phi_flow_value value, uint64_t number)
{
    if (value.origin == PHI_FROM_ARGUMENT || value.origin == PHI_FROM_CONSTANT)
        value.number += number;
    return value;
}

/* Where two paths join, a call's result says more than a failure's null. */
static inline phi_flow_value phi_flow_joined(phi_flow_value own, phi_flow_value arriving)
{
    bool is_null = own.origin == PHI_FROM_CONSTANT && !own.number;
    return is_null && arriving.origin == PHI_FROM_CALL ? arriving : own;
}

typedef struct {
    const void *memory;
    uint64_t (*word_at)(const void *memory, uint64_t address); /* 0 if it is not known */

    /* Each of the following may be NULL. */
    void *context;
    void (*on_store)(void *context, phi_flow_value address, phi_flow_value value);
    void (*on_return)(void *context, phi_flow_value value);

    /* For calls, and for jumps out of the function. `address` is the instruction's. */
    void (*on_call)(void *context, uint64_t address, const phi_flow_value *arguments);
} phi_flow_visitor;

/* Cost: about 200 ns an instruction. */
void phi_flow_follow(phi_machine_code function, const phi_flow_visitor *visitor);

#endif
