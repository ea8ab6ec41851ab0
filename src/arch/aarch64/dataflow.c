#include "arch/dataflow.h"

#include "arch/aarch64/instruction.h"

#include <string.h>

enum { SPILLS = 64, BRANCHES = 31 };

typedef struct {
    uint64_t offset;
    phi_flow_value value;
} spill;

typedef struct {
    uint64_t target;
    phi_flow_value registers[PHI_X_SP + 1];
} branch;

/* The stack pointer is a value like any other: the address of a local, counted from the CFA. */
typedef struct {
    const phi_flow_visitor *visitor;
    uint64_t address; /* of this instruction */
    bool is_unreached;
    phi_flow_value registers[PHI_X_COUNT]; /* of a vector, only the lowest word */
    spill spills[SPILLS];
    branch branches[BRANCHES]; /* by target */
} machine;

static phi_flow_value plus(phi_flow_value value, int64_t number)
{
    value.number += value.origin == PHI_FROM_LOCAL ? (uint64_t)number : 0;
    return phi_flow_plus(value, (uint64_t)number);
}

static void set(machine *state, unsigned number, phi_flow_value value)
{
    if (number != PHI_X_ZERO && number != PHI_X_NONE &&
        (number != PHI_X_SP || value.origin == PHI_FROM_LOCAL))
        state->registers[number] = value;
}

static spill *spill_at(machine *state, uint64_t offset)
{
    return &state->spills[offset / 4 % SPILLS];
}

static phi_flow_value load(machine *state, phi_flow_value address)
{
    const spill *local = spill_at(state, address.number);
    if (address.origin == PHI_FROM_LOCAL && local->offset == address.number)
        return local->value;
    uint64_t word = address.origin == PHI_FROM_CONSTANT
                        ? state->visitor->word_at(state->visitor->memory, address.number)
                        : 0;
    return word ? phi_flow_constant(word) : (phi_flow_value){0};
}

static void store(machine *state, phi_flow_value address, phi_flow_value value)
{
    if (address.origin == PHI_FROM_LOCAL)
        *spill_at(state, address.number) = (spill){address.number, value};
    else if (state->visitor->on_store)
        state->visitor->on_store(state->visitor->context, address, value);
}

static void access_memory(machine *state, const phi_instruction *one)
{
    phi_flow_value base = state->registers[one->base];
    phi_flow_value address = one->index == PHI_X_NONE
                                 ? plus(base, one->number)
                                 : phi_flow_mixed(base, state->registers[one->index]);
    for (unsigned i = 0; i < one->count; i++, address = plus(address, one->bytes)) {
        unsigned number = one->registers[i];
        if (one->kind == PHI_IS_STORE) {
            store(state, address, state->registers[number]);
            continue;
        }
        /* The code after a return may need a register as it was before the epilogue. */
        phi_flow_value value = load(state, address);
        if (one->base != PHI_X_SP || !phi_register_survives_call(number) || value.origin ||
            value.arguments)
            set(state, number, value);
    }
    if (one->step && (one->base != PHI_X_SP || one->step < 0))
        set(state, one->base, plus(base, one->step));
}

static void report_call(machine *state)
{
    if (state->visitor->on_call)
        state->visitor->on_call(state->visitor->context, state->address, state->registers);
}

static void call(machine *state)
{
    report_call(state);
    phi_flow_value result = {.origin = PHI_FROM_CALL, .number = state->address};
    phi_flow_value first = state->registers[0];
    if (first.origin == PHI_FROM_LOCAL && !load(state, first).arguments)
        store(state, first, result); /* as posix_memalign has it */
    for (unsigned i = 0; i < PHI_X_COUNT; i++)
        if (!phi_register_survives_call(i))
            state->registers[i] = (phi_flow_value){0};
    state->registers[0] = result;
}

static phi_flow_value computed(const machine *state, const phi_instruction *one)
{
    phi_flow_value result = {0};
    for (unsigned i = phi_instruction_first_read(one); i < one->count; i++)
        result = phi_flow_mixed(result, state->registers[one->registers[i]]);
    return result;
}

static void step(machine *state, const phi_instruction *one, phi_machine_code function)
{
    unsigned to = one->count ? one->registers[0] : PHI_X_NONE;
    switch (one->kind) {
    case PHI_IS_ADD:
        if (to != PHI_X_SP || one->number < 0)
            set(state, to, plus(state->registers[one->registers[1]], one->number));
        return;
    case PHI_IS_CONSTANT:
    case PHI_IS_PAGE:
    case PHI_IS_ADDRESS:
        return set(state, to, phi_flow_constant((uint64_t)one->number));
    case PHI_IS_LOAD_LITERAL:
        return set(state, to, load(state, phi_flow_constant((uint64_t)one->number)));
    case PHI_IS_COMPUTE:
    case PHI_IS_UPDATE:
        return set(state, to, computed(state, one));
    case PHI_IS_LOAD:
    case PHI_IS_STORE:
        return access_memory(state, one);
    case PHI_IS_CALL:
    case PHI_IS_CALL_TO_REGISTER:
        return call(state);
    case PHI_IS_JUMP:
    case PHI_IS_JUMP_TO_REGISTER:
        if (one->kind != PHI_IS_JUMP || (uint64_t)one->number - function.address >= function.size)
            report_call(state);
        return;
    case PHI_IS_RETURN:
        if (state->visitor->on_return)
            state->visitor->on_return(state->visitor->context, state->registers[0]);
        return;
    default:
        return;
    }
}

/* The code after a jump or a return goes on with the registers of a branch that leads there. */
static void follow_branch(machine *state, const phi_instruction *one)
{
    if (one->kind >= PHI_IS_JUMP) {
        branch *taken = &state->branches[(uint64_t)one->number % BRANCHES];
        taken->target = (uint64_t)one->number;
        memcpy(taken->registers, state->registers, sizeof taken->registers);
    }
    if (one->kind != PHI_IS_HINT)
        state->is_unreached = phi_instruction_ends_flow(one);
    state->address += PHI_INSTRUCTION_BYTES;
    const branch *arriving = &state->branches[state->address % BRANCHES];
    if (arriving->target != state->address)
        return;
    if (state->is_unreached)
        memcpy(state->registers, arriving->registers, sizeof arriving->registers);
    else
        state->registers[0] = phi_flow_joined(state->registers[0], arriving->registers[0]);
}

void phi_flow_follow(phi_machine_code function, const phi_flow_visitor *visitor)
{
    machine state = {.visitor = visitor, .address = function.address};
    for (size_t i = 0; i < PHI_FLOW_ARGUMENTS; i++)
        state.registers[i] = (phi_flow_value){.origin = PHI_FROM_ARGUMENT, .arguments = 1 << i};
    state.registers[PHI_X_SP].origin = PHI_FROM_LOCAL;
    state.registers[PHI_X_ZERO] = phi_flow_constant(0);
    for (phi_instruction one; phi_instruction_at(function, state.address, &one);) {
        step(&state, &one, function);
        follow_branch(&state, &one);
    }
}
