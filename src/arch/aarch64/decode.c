/* An address takes several instructions here: adrp gives its page, and add or ldr the rest. GCC
 * also reaches a file's constants by adding to the address of its first. So we follow addresses
 * through the registers, and report each only when the code uses it for something else. */
#include "arch/decode.h"

#include "arch/aarch64/instruction.h"
#include "arch/arch.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum { BRANCHES = 127, QUEUE_MAX = 16 };

typedef struct {
    uint64_t target;
    uint8_t use;     /* PHI_USE_ADDRESS, PHI_USE_LOAD, or none if the value is unknown */
    bool is_page;    /* and so no whole address */
    bool is_pending; /* nothing has used it yet */
} value;

typedef struct {
    uint64_t target;
    value registers[PHI_X_SP];
} branch;

struct phi_code_reader {
    uint64_t next; /* the address at which this state holds */
    value registers[PHI_X_COUNT];
    branch branches[BRANCHES]; /* by target */
    phi_operand queue[QUEUE_MAX];
    unsigned queued, taken;
};

phi_code_reader *phi_code_reader_new(unsigned elf_machine)
{
    return elf_machine == EM_AARCH64 ? calloc(1, sizeof(phi_code_reader)) : NULL;
}

static void report(phi_code_reader *reader, uint64_t target, enum phi_operand_use use)
{
    reader->queue[reader->queued++] = (phi_operand){reader->next, target, use};
}

static void use(phi_code_reader *reader, unsigned number)
{
    value *held = &reader->registers[number];
    if (held->use && (held->is_pending || (held->use == PHI_USE_ADDRESS && !held->is_page)))
        report(reader, held->target, held->use);
    held->is_pending = false;
}

static void use_arguments(phi_code_reader *reader, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        if (reader->registers[i].is_pending)
            use(reader, i);
}

static value pending(uint64_t target, enum phi_operand_use use)
{
    return (value){target, use, .is_pending = true};
}

static value added(phi_code_reader *reader, const phi_instruction *one)
{
    value *from = &reader->registers[one->registers[1]];
    bool is_move = !one->number && (one->word & 0x1f000000) != 0x11000000; /* not add #0 */
    if (from->use == PHI_USE_LOAD && !is_move)
        use(reader, one->registers[1]);
    from->is_pending = false;
    if (is_move)
        return from->is_page ? *from : pending(from->target, from->use);
    return from->use == PHI_USE_ADDRESS
               ? pending(from->target + (uint64_t)one->number, PHI_USE_ADDRESS)
               : (value){0};
}

static value accessed(phi_code_reader *reader, const phi_instruction *one)
{
    value *base = &reader->registers[one->base];
    if (base->is_pending && (base->use == PHI_USE_LOAD || one->index != PHI_X_NONE))
        use(reader, one->base);
    base->is_pending = false;
    bool is_word = one->kind == PHI_IS_LOAD && one->bytes >= 8 && one->index == PHI_X_NONE;
    value loaded = is_word && base->use == PHI_USE_ADDRESS
                       ? pending(base->target + (uint64_t)one->number, PHI_USE_LOAD)
                       : (value){0};
    base->use = one->step ? PHI_USE_NONE : base->use;
    return loaded;
}

static void leave(phi_code_reader *reader, const phi_instruction *one)
{
    bool calls = phi_instruction_calls(one);
    value through = {0};
    if (one->kind == PHI_IS_JUMP_TO_REGISTER || one->kind == PHI_IS_CALL_TO_REGISTER) {
        through = reader->registers[one->registers[0]];
        reader->registers[one->registers[0]].is_pending = false;
    }
    use_arguments(reader, one->kind == PHI_IS_RETURN ? 1 : PHI_ARGUMENT_REGISTERS);
    if (one->kind >= PHI_IS_CALL)
        report(reader, (uint64_t)one->number, calls ? PHI_USE_CALL : PHI_USE_JUMP);
    else if (through.use == PHI_USE_LOAD)
        report(reader, through.target, calls ? PHI_USE_CALL_THROUGH : PHI_USE_JUMP_THROUGH);
    else if (calls)
        report(reader, 0, PHI_USE_CALL_UNKNOWN);
    for (unsigned i = 0; calls && i < PHI_X_COUNT; i++)
        if (!phi_register_survives_call(i))
            reader->registers[i] = (value){0};
}

/* What it gives its first register. */
static value run(phi_code_reader *reader, const phi_instruction *one)
{
    if (one->kind == PHI_IS_ADD)
        return added(reader, one);
    if (phi_instruction_calls(one) || phi_instruction_ends_flow(one)) {
        leave(reader, one);
        return (value){0};
    }
    for (unsigned i = phi_instruction_first_read(one); i < one->count; i++)
        use(reader, one->registers[i]);
    switch (one->kind) {
    case PHI_IS_PAGE:
        return (value){(uint64_t)one->number, PHI_USE_ADDRESS, .is_page = true};
    case PHI_IS_ADDRESS:
        return pending((uint64_t)one->number, PHI_USE_ADDRESS);
    case PHI_IS_LOAD_LITERAL:
        return pending((uint64_t)one->number, PHI_USE_LOAD);
    case PHI_IS_LOAD:
    case PHI_IS_STORE:
        return accessed(reader, one);
    case PHI_IS_CONSTANT:
    case PHI_IS_BRANCH:
        if (one->number)
            report(reader, (uint64_t)one->number,
                   one->kind == PHI_IS_BRANCH ? PHI_USE_JUMP : PHI_USE_NUMBER);
        return (value){0};
    default:
        return (value){0};
    }
}

/* Code that the instruction before it does not lead to has the registers of a branch that does. A
 * call may be one that never returns. */
static void follow_branch(phi_code_reader *reader, const phi_instruction *one)
{
    if (one->kind >= PHI_IS_JUMP) {
        branch *taken = &reader->branches[(uint64_t)one->number % BRANCHES];
        taken->target = (uint64_t)one->number;
        memcpy(taken->registers, reader->registers, sizeof taken->registers);
    }
    const branch *arriving = &reader->branches[reader->next % BRANCHES];
    if (arriving->target == reader->next &&
        (phi_instruction_ends_flow(one) || phi_instruction_calls(one)))
        memcpy(reader->registers, arriving->registers, sizeof arriving->registers);
}

static void step(phi_code_reader *reader, const phi_instruction *one)
{
    value result = run(reader, one);
    for (unsigned i = 0; i < phi_instruction_writes(one); i++) {
        unsigned to = one->registers[i];

        /* The code after a return may need a register as it was before the epilogue. */
        bool is_restored = one->base == PHI_X_SP && phi_register_survives_call(to);
        if (!is_restored && (to < PHI_X_SP || to >= PHI_X_VECTORS))
            reader->registers[to] = result;
        result.target += one->bytes;
    }
    reader->next += PHI_INSTRUCTION_BYTES;
    follow_branch(reader, one);
}

bool phi_code_next_operand(phi_code_reader *reader, phi_machine_code *code, phi_operand *operand)
{
    if (reader->next != code->address) {
        memset(reader->registers, 0, sizeof reader->registers);
        reader->queued = reader->taken = 0;
        reader->next = code->address;
    }
    for (phi_instruction one; reader->taken == reader->queued;) {
        if (!phi_instruction_at(*code, code->address, &one)) {
            reader->next = 0;
            return false;
        }
        reader->queued = reader->taken = 0;
        step(reader, &one);
        *code = (phi_machine_code){code->bytes + PHI_INSTRUCTION_BYTES,
                                   code->size - PHI_INSTRUCTION_BYTES, reader->next};
    }
    *operand = reader->queue[reader->taken++];
    return true;
}

/* Every linker starts an entry with `adrp x16` and `ldr x17, [x16]`, after any landing pad. */
uint64_t phi_code_stub_slot(phi_code_reader *reader, phi_machine_code code)
{
    (void)reader;
    phi_instruction page, load;
    uint64_t at = code.address;
    if (phi_instruction_at(code, at, &page) && page.kind == PHI_IS_HINT)
        at += PHI_INSTRUCTION_BYTES;
    return phi_instruction_at(code, at, &page) && page.kind == PHI_IS_PAGE &&
                   page.registers[0] == 16 &&
                   phi_instruction_at(code, at + PHI_INSTRUCTION_BYTES, &load) &&
                   load.kind == PHI_IS_LOAD && load.registers[0] == 17 && load.base == 16
               ? (uint64_t)(page.number + load.number)
               : 0;
}

/* Only `record --pid` asks, and stub.c says why this machine refuses that. */
uint64_t phi_code_table_offset(phi_machine_code code)
{
    (void)code;
    return 0;
}
