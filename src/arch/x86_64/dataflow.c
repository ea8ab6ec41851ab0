#include "arch/dataflow.h"

#include "base/compiler.h"

#include <Zydis/Zydis.h>
#include <string.h>

enum { GENERAL = 16, VECTOR = 16, SPILLS = 64, BRANCHES = 31 };

static const ZydisRegister argument_registers[PHI_FLOW_ARGUMENTS] = {
    ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX,
    ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_R8,  ZYDIS_REGISTER_R9};

typedef struct {
    ZydisRegister base;
    int64_t offset;
    phi_flow_value value;
} spill;

typedef struct {
    uint64_t target;
    phi_flow_value registers[GENERAL];
} branch;

typedef struct {
    const phi_flow_visitor *visitor;
    uint64_t address, next; /* of this instruction and the following */
    bool has_frame_pointer, is_unreached;
    ZydisRegister local_base; /* of the last local variable whose address was taken */

    /* Of a vector register, only the lowest word. The last stands for all other registers. */
    phi_flow_value registers[GENERAL + VECTOR + 1];
    spill spills[SPILLS];
    branch branches[BRANCHES]; /* by target */
} machine;

static phi_flow_value *value_in(machine *state, ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
        return &state->registers[whole - ZYDIS_REGISTER_RAX];
    if (whole >= ZYDIS_REGISTER_ZMM0 && whole <= ZYDIS_REGISTER_ZMM15)
        return &state->registers[GENERAL + whole - ZYDIS_REGISTER_ZMM0];
    state->registers[GENERAL + VECTOR] = (phi_flow_value){0};
    return &state->registers[GENERAL + VECTOR];
}

static phi_flow_value address_of(machine *state, const ZydisDecodedOperand *operand)
{
    phi_flow_value base = operand->mem.base == ZYDIS_REGISTER_RIP
                              ? phi_flow_constant(state->next)
                              : *value_in(state, operand->mem.base);
    return operand->mem.index ? phi_flow_mixed(base, *value_in(state, operand->mem.index))
                              : phi_flow_plus(base, (uint64_t)operand->mem.disp.value);
}

static bool is_local(const machine *state, const ZydisDecodedOperand *operand)
{
    return !operand->mem.index &&
           (operand->mem.base == ZYDIS_REGISTER_RSP ||
            (operand->mem.base == ZYDIS_REGISTER_RBP && state->has_frame_pointer));
}

/* Where a word of the stack frame is remembered. */
static spill *spill_at(machine *state, uint64_t offset)
{
    return &state->spills[offset / 4 % SPILLS];
}

static spill *spill_of(machine *state, const ZydisDecodedOperand *operand)
{
    return spill_at(state, (uint64_t)operand->mem.disp.value);
}

static phi_flow_value local_address(machine *state, ZydisRegister base, int64_t offset)
{
    state->local_base = base;
    return (phi_flow_value){.origin = PHI_FROM_LOCAL, .number = (uint64_t)offset};
}

static phi_flow_value read_operand(machine *state, const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return operand->reg.value == ZYDIS_REGISTER_RSP
                   ? local_address(state, ZYDIS_REGISTER_RSP, 0)
                   : *value_in(state, operand->reg.value);
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return phi_flow_constant(operand->imm.value.u);
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return (phi_flow_value){0};
    const spill *local = spill_of(state, operand);
    if (is_local(state, operand) && local->base == operand->mem.base &&
        local->offset == operand->mem.disp.value)
        return local->value;
    uint64_t word = 0;
    if (operand->mem.base == ZYDIS_REGISTER_RIP)
        word = state->visitor->word_at(state->visitor->memory, address_of(state, operand).number);
    return word ? phi_flow_constant(word) : (phi_flow_value){0};
}

static void write_operand(machine *state, const ZydisDecodedOperand *operand, phi_flow_value value)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        *value_in(state, operand->reg.value) = value;
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return;
    if (is_local(state, operand))
        *spill_of(state, operand) = (spill){operand->mem.base, operand->mem.disp.value, value};
    else if (state->visitor->on_store)
        state->visitor->on_store(state->visitor->context, address_of(state, operand), value);
}

static void report_call(machine *state)
{
    phi_flow_value arguments[PHI_FLOW_ARGUMENTS];
    for (size_t i = 0; i < PHI_FLOW_ARGUMENTS; i++)
        arguments[i] = *value_in(state, argument_registers[i]);
    if (state->visitor->on_call)
        state->visitor->on_call(state->visitor->context, state->address, arguments);
}

static void call(machine *state)
{
    report_call(state);
    phi_flow_value result = {.origin = PHI_FROM_CALL, .number = state->address};
    phi_flow_value first = *value_in(state, argument_registers[0]);
    if (first.origin == PHI_FROM_LOCAL &&
        !spill_at(state, first.number)->value.arguments) /* as posix_memalign has it */
        *spill_at(state, first.number) = (spill){state->local_base, (int64_t)first.number, result};
    for (size_t i = 0; i < PHI_FLOW_ARGUMENTS; i++)
        *value_in(state, argument_registers[i]) = (phi_flow_value){0};
    for (size_t i = 0; i < VECTOR; i++)
        state->registers[GENERAL + i] = (phi_flow_value){0};
    *value_in(state, ZYDIS_REGISTER_RAX) = result;
}

/* Any other instruction: all that it writes comes from all that it reads. */
static void compute(machine *state, const ZydisDecodedOperand *operands, size_t count)
{
    phi_flow_value result = {0};
    for (size_t i = 0; i < count; i++)
        if (operands[i].actions & (ZYDIS_OPERAND_ACTION_MASK_READ | ZYDIS_OPERAND_ACTION_CONDWRITE))
            result = phi_flow_mixed(result, read_operand(state, &operands[i]));
    for (size_t i = 0; i < count; i++)
        if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            write_operand(state, &operands[i], result);
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister name)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == name;
}

static void step(machine *state, const ZydisDecodedInstruction *instruction,
                 const ZydisDecodedOperand *operands, phi_machine_code function)
{
    const ZydisDecodedOperand *to = &operands[0], *from = &operands[1];
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        state->has_frame_pointer |= is_register(to, ZYDIS_REGISTER_RBP) &&
                                    is_register(from, ZYDIS_REGISTER_RSP) &&
                                    state->address - function.address < 8;
        /* fall through */
    case ZYDIS_MNEMONIC_MOVQ:
    case ZYDIS_MNEMONIC_MOVAPS:
    case ZYDIS_MNEMONIC_MOVUPS:
    case ZYDIS_MNEMONIC_MOVDQA:
    case ZYDIS_MNEMONIC_MOVDQU:
    case ZYDIS_MNEMONIC_VMOVQ:
    case ZYDIS_MNEMONIC_VMOVAPS:
    case ZYDIS_MNEMONIC_VMOVUPS:
    case ZYDIS_MNEMONIC_VMOVDQA:
    case ZYDIS_MNEMONIC_VMOVDQU:
    case ZYDIS_MNEMONIC_VMOVHPS: /* these three take the lowest word from the second operand */
    case ZYDIS_MNEMONIC_VPINSRQ:
    case ZYDIS_MNEMONIC_VPUNPCKLQDQ:
        return write_operand(state, to, read_operand(state, from));
    case ZYDIS_MNEMONIC_MOVHPS: /* these three leave the lowest word alone */
    case ZYDIS_MNEMONIC_PINSRQ:
    case ZYDIS_MNEMONIC_PUNPCKLQDQ:
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_POP: /* the code after the return may need the register as it was */
    case ZYDIS_MNEMONIC_NOP:
        return;
    case ZYDIS_MNEMONIC_LEA:
        return write_operand(state, to,
                             is_local(state, from)
                                 ? local_address(state, from->mem.base, from->mem.disp.value)
                                 : address_of(state, from));
    case ZYDIS_MNEMONIC_ADD:
        if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return write_operand(state, to,
                                 phi_flow_plus(read_operand(state, to), from->imm.value.u));
        break;
    case ZYDIS_MNEMONIC_XOR:
        if (from->type == ZYDIS_OPERAND_TYPE_REGISTER && is_register(to, from->reg.value))
            return write_operand(state, to, phi_flow_constant(0));
        break;
    case ZYDIS_MNEMONIC_CALL:
        return call(state);
    case ZYDIS_MNEMONIC_JMP:
        if (to->type != ZYDIS_OPERAND_TYPE_IMMEDIATE ||
            state->next + to->imm.value.u - function.address >= function.size)
            report_call(state);
        return;
    case ZYDIS_MNEMONIC_RET:
        if (state->visitor->on_return)
            state->visitor->on_return(state->visitor->context,
                                      *value_in(state, ZYDIS_REGISTER_RAX));
        return;
    default:
        break;
    }
    compute(state, operands, instruction->operand_count);
}

/* The code after a jump or a return goes on with the registers of a branch that leads there. */
static void follow_branch(machine *state, const ZydisDecodedInstruction *instruction)
{
    if (instruction->raw.imm[0].is_relative && instruction->mnemonic != ZYDIS_MNEMONIC_CALL) {
        uint64_t target = state->next + instruction->raw.imm[0].value.u;
        branch *taken = &state->branches[target % BRANCHES];
        taken->target = target;
        memcpy(taken->registers, state->registers, sizeof taken->registers);
    }
    if (instruction->mnemonic == ZYDIS_MNEMONIC_JMP || instruction->mnemonic == ZYDIS_MNEMONIC_RET)
        state->is_unreached = true;
    else if (instruction->mnemonic != ZYDIS_MNEMONIC_NOP)
        state->is_unreached = false;
    const branch *arriving = &state->branches[state->next % BRANCHES];
    if (arriving->target != state->next)
        return;
    if (state->is_unreached)
        memcpy(state->registers, arriving->registers, sizeof arriving->registers);
    else /* rax */
        state->registers[0] = phi_flow_joined(state->registers[0], arriving->registers[0]);
}

void phi_flow_follow(phi_machine_code function, const phi_flow_visitor *visitor)
{
    ZydisDecoder zydis;
    ZydisDecoderInit(&zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    machine state = {.visitor = visitor};
    for (size_t i = 0; i < PHI_FLOW_ARGUMENTS; i++)
        *value_in(&state, argument_registers[i]) =
            (phi_flow_value){.origin = PHI_FROM_ARGUMENT, .arguments = 1 << i};

    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    for (size_t at = 0; ZYAN_SUCCESS(ZydisDecoderDecodeFull(
             &zydis, function.bytes + at, function.size - at, &instruction, operands));
         at += instruction.length) {
        state.address = function.address + at;
        state.next = state.address + instruction.length;
        step(&state, &instruction, operands, function);
        follow_branch(&state, &instruction);
    }
}
