#include "arch/patch.h"

#include "arch/survey.h"

#include <Zydis/Zydis.h>
#include <string.h>

enum { JUMP_BYTES = 5, ENDBR_BYTES = 4, DWARF_RBP = 6, DWARF_RSP = 7 };
enum { CALL_OPCODE = 0xe8, JUMP_OPCODE = 0xe9, TWO_BYTE_OPCODE = 0x0f, LONG_BRANCH_OPCODE = 0x80 };

#define MAKE_ROOM "; hook its caller instead, or build with -fpatchable-function-entry=5"

typedef struct {
    ZydisDecodedInstruction is;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    const uint8_t *bytes;
    uint64_t address, end;
} instruction;

static bool decode(phi_machine_code code, uint64_t address, instruction *one)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    uint64_t offset = address - code.address;
    if (offset >= code.size ||
        ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.bytes + offset, code.size - offset,
                                           &one->is, one->operands)))
        return false;
    one->bytes = code.bytes + offset;
    one->address = address;
    one->end = address + one->is.length;
    return true;
}

static bool is_direct(const instruction *one) { return one->is.raw.imm[0].is_relative; }
static bool is_call(const instruction *one) { return one->is.mnemonic == ZYDIS_MNEMONIC_CALL; }
static bool is_jump(const instruction *one) { return one->is.mnemonic == ZYDIS_MNEMONIC_JMP; }
static uint64_t target_of(const instruction *one)
{
    return one->end + (uint64_t)one->is.raw.imm[0].value.s;
}

static bool is_conditional(const instruction *one)
{
    return one->is.meta.category == ZYDIS_CATEGORY_COND_BR &&
           (one->is.opcode & 0xf0) == (one->is.opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : 0x70);
}

static bool ends_flow(const instruction *one)
{
    return is_jump(one) || one->is.mnemonic == ZYDIS_MNEMONIC_RET ||
           one->is.mnemonic == ZYDIS_MNEMONIC_UD2;
}

static bool uses_stack_pointer(const instruction *one)
{
    const ZydisDecodedOperand *first = one->operands;
    return first->type == ZYDIS_OPERAND_TYPE_MEMORY && first->mem.base == ZYDIS_REGISTER_RSP;
}

/* Chooses the instructions that the jump replaces. They may run on into padding. */
static const char *displace(phi_code_patch *patch, const phi_code_source *source,
                            phi_machine_code function)
{
    static const char too_short[] =
        "it is shorter than the 5 bytes of a jump, and no padding follows it" MAKE_ROOM;
    phi_machine_code segment = source->segment_at(source->context, function.address);
    instruction one;
    patch->address = function.address;
    if (decode(function, function.address, &one) && one.is.mnemonic == ZYDIS_MNEMONIC_ENDBR64)
        patch->address += ENDBR_BYTES; /* indirect calls must still land on it */
    uint64_t at = patch->address;
    for (bool has_ended = false; at < patch->address + JUMP_BYTES; at = one.end) {
        bool is_inside = at < function.address + function.size;
        if (!decode(segment, at, &one) ||
            (!is_inside && (!has_ended || source->function_at(source->context, at).size)))
            return too_short;
        if (has_ended && one.is.mnemonic != ZYDIS_MNEMONIC_NOP &&
            one.is.mnemonic != ZYDIS_MNEMONIC_INT3)
            return is_inside
                       ? "it leaves within its first 5 bytes, and other code follows" MAKE_ROOM
                       : too_short;
        if (is_call(&one) && (one.end < patch->address + JUMP_BYTES || uses_stack_pointer(&one)))
            return "a call within its first 5 bytes cannot be moved" MAKE_ROOM;
        if (is_direct(&one) && !is_call(&one) && !is_jump(&one) && !is_conditional(&one))
            return "a branch within its first 5 bytes cannot be moved" MAKE_ROOM;
        patch->imitates_call |= is_call(&one);
        has_ended |= ends_flow(&one);
    }
    patch->displaced_bytes = (uint8_t)(at - patch->address);
    memcpy(patch->displaced, segment.bytes + (patch->address - segment.address),
           patch->displaced_bytes);
    return NULL;
}

/* Any bytes that could be such a jump count, wherever they are. */
static bool has_far_jump_into(phi_machine_code segment, uint64_t start, uint64_t bytes)
{
    for (size_t at = 1; at + JUMP_BYTES <= segment.size; at++) {
        int32_t distance;
        memcpy(&distance, segment.bytes + at + 1, sizeof distance);
        const uint8_t *opcode = segment.bytes + at;
        if (segment.address + at + JUMP_BYTES + (uint64_t)distance - start < bytes &&
            (*opcode == JUMP_OPCODE || *opcode == CALL_OPCODE ||
             (opcode[-1] == TWO_BYTE_OPCODE && (*opcode & 0xf0) == LONG_BRANCH_OPCODE)))
            return true;
    }
    return false;
}

static void note_stack_use(phi_code_survey *all, const instruction *one,
                           const ZydisDecodedOperand *operand)
{
    unsigned used = operand->mem.base == ZYDIS_REGISTER_RSP ? DWARF_RSP : DWARF_RBP, base;
    int64_t cfa, offset = operand->mem.disp.value;
    if (!all->source->cfa_at(all->source->context, one->address, &base, &cfa))
        return phi_code_survey_guess_from(all, offset);
    if (base != used)
        return;
    offset -= cfa;
    bool is_address = operand->mem.type != ZYDIS_MEMOP_TYPE_MEM || operand->mem.index;
    if (offset >= 0 && is_address)
        phi_code_survey_guess(all, (uint64_t)offset + PHI_ESCAPED_BYTES);
    else if (offset >= 0)
        phi_code_survey_read(all, (uint64_t)offset, operand->size / 8u);

    /* A fence is often written as `lock or $0, (%rsp)`, which writes too. */
    all->reads_return_address |=
        offset == -8 && !is_address && operand->actions == ZYDIS_OPERAND_ACTION_READ;
}

static const char *survey_part(phi_code_survey *all, size_t index)
{
    const phi_machine_code part = all->parts[index];
    uint64_t first = index ? all->patch->address + 1 : part.address;
    instruction one;
    for (uint64_t at = part.address; at < part.address + part.size; at = one.end) {
        bool is_known = decode(part, at, &one);
        if (!is_known && !index)
            return "it holds bytes that are no instruction";
        if (!is_known || (is_jump(&one) && !is_direct(&one)))
            phi_code_survey_guess(all, PHI_UNFOLLOWED_BYTES);
        if (!is_known)
            break;
        if (is_direct(&one) && !is_call(&one)) {
            if (target_of(&one) >= first && target_of(&one) < all->patch->address + JUMP_BYTES)
                return "its first 5 bytes are the target of a branch" MAKE_ROOM;
            phi_code_survey_follow(all, target_of(&one));
        }
        for (const ZydisDecodedOperand *operand = one.operands;
             operand < one.operands + one.is.operand_count_visible; operand++)
            if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                (operand->mem.base == ZYDIS_REGISTER_RSP ||
                 operand->mem.base == ZYDIS_REGISTER_RBP))
                note_stack_use(all, &one, operand);
    }
    return NULL;
}

static bool is_part_of(ZydisRegister part, ZydisRegister whole)
{
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part) == whole;
}

static bool is_narrow(phi_machine_code function, unsigned position)
{
    static const ZydisRegister registers[PHI_ARGUMENT_REGISTERS] = {
        ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX,
        ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_R8,  ZYDIS_REGISTER_R9};
    ZydisRegister whole = registers[position - 1];
    bool is_read = false, is_written = false;
    instruction one;
    for (uint64_t at = function.address;
         !is_written && decode(function, at, &one) && !is_call(&one); at = one.end) {
        for (const ZydisDecodedOperand *operand = one.operands;
             operand < one.operands + one.is.operand_count; operand++) {
            bool is_register = operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                               is_part_of(operand->reg.value, whole);
            bool is_in_address =
                operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                one.is.mnemonic != ZYDIS_MNEMONIC_NOP &&
                (is_part_of(operand->mem.base, whole) || is_part_of(operand->mem.index, whole));
            bool reads =
                is_in_address || (is_register && operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ);
            unsigned bits = is_register                             ? operand->size
                            : one.is.mnemonic == ZYDIS_MNEMONIC_LEA ? one.operands[0].size
                                                                    : 64;
            if (reads && bits == 64)
                return false;
            is_read |= reads && bits == 32;
            is_written |= is_register && operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
        }
    }
    return is_read;
}

const char *phi_patch_study(phi_code_patch *patch, const phi_code_source *source, uint64_t start)
{
    phi_code_survey all = {
        patch, source, {source->function_at(source->context, start)}, .count = 1};
    const phi_machine_code function = all.parts[0];
    unsigned base;
    int64_t cfa;
    if (source->cfa_at(source->context, start, &base, &cfa) && (base != DWARF_RSP || cfa != 8))
        return PHI_IS_SPLIT_OFF;
    const char *obstacle = displace(patch, source, function);
    for (size_t i = 0; !obstacle && i < all.count; i++)
        obstacle = survey_part(&all, i);
    if (obstacle)
        return obstacle;
    if (has_far_jump_into(source->segment_at(source->context, start), patch->address + 1,
                          JUMP_BYTES - 1))
        return "its first 5 bytes are the target of a branch" MAKE_ROOM;
    return phi_code_survey_finish(&all, is_narrow);
}

unsigned phi_argument_position(uint64_t dwarf_register)
{
    static const uint8_t positions[] = {[5] = 1, [4] = 2, [1] = 3, [2] = 4, [8] = 5, [9] = 6};
    return dwarf_register < PHI_COUNT(positions) ? positions[dwarf_register] : 0;
}

typedef struct {
    uint8_t *at;
    uint64_t address; /* that `at` will have in the game */
    bool is_out_of_reach;
} emitter;

static void emit(emitter *out, const void *bytes, size_t size)
{
    memcpy(out->at, bytes, size);
    out->at += size;
    out->address += size;
}

#define EMIT(out, ...)                                                                             \
    emit(out, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

/* Stores the distance from the end of what was emitted. */
static void set_distance(emitter *out, uint8_t *field, uint64_t target)
{
    int64_t distance = (int64_t)(target - out->address);
    int32_t stored = (int32_t)distance;
    out->is_out_of_reach |= stored != distance;
    memcpy(field, &stored, sizeof stored);
}

static void emit_distance(emitter *out, uint64_t target)
{
    EMIT(out, 0, 0, 0, 0);
    set_distance(out, out->at - 4, target);
}

static void emit_jump(emitter *out, uint64_t target)
{
    EMIT(out, JUMP_OPCODE);
    emit_distance(out, target);
}

/* A call becomes a push and a jump, so that it returns to code which has an unwind table. */
static void emit_moved(emitter *out, const instruction *one)
{
    if (is_call(one)) {
        uint32_t low = (uint32_t)one->end, high = (uint32_t)(one->end >> 32);
        EMIT(out, 0x68); /* push $low */
        emit(out, &low, sizeof low);
        EMIT(out, 0xc7, 0x44, 0x24, 0x04); /* movl $high, 4(%rsp) */
        emit(out, &high, sizeof high);
    }
    if (is_conditional(one)) {
        EMIT(out, TWO_BYTE_OPCODE, LONG_BRANCH_OPCODE | (one->is.opcode & 0x0f));
        emit_distance(out, target_of(one));
    } else if (is_direct(one)) {
        emit_jump(out, target_of(one));
    } else {
        uint8_t *copy = out->at;
        emit(out, one->bytes, one->is.length);
        if (is_call(one))
            copy[one->is.raw.modrm.offset] += 2 << 3; /* from FF /2 to FF /4 */
        if (one->is.attributes & ZYDIS_ATTRIB_IS_RELATIVE)
            set_distance(out, copy + one->is.raw.disp.offset,
                         one->end + (uint64_t)one->is.raw.disp.value);
    }
}

/* What patch_entry.S expects. */
static void emit_entry(emitter *out, enum phi_patch_role role, uint64_t slot)
{
    bool wraps = phi_patch_wraps(role);
    EMIT(out, 0x55, 0x48, 0x89, 0xe5); /* push %rbp; mov %rsp, %rbp */
    if (!wraps)
        EMIT(out, 0x41, 0x57, 0x41, 0x56, 0x41, 0x55, 0x41, 0x54); /* push %r15 to %r12 */
    EMIT(out, 0x53, 0x48, 0x8d, 0x1d); /* push %rbx; lea slot(%rip), %rbx */
    emit_distance(out, slot);
    if (wraps)
        EMIT(out, 0xff, 0x63, PHI_PATCH_ENTRY_AT); /* jmp *entry(%rbx) */
    else
        EMIT(out, 0xff, 0x53, PHI_PATCH_ENTRY_AT); /* call *entry(%rbx) */
    if (!wraps)
        EMIT(out, 0x5b, 0xc9); /* pop %rbx; leave */
}

bool phi_patch_assemble(phi_code_patch *patch, uint64_t bias, uint64_t slot)
{
    phi_code_patch_move(patch, bias);
    emitter out = {patch->code, slot + offsetof(phi_code_patch, code), false};
    emitter jump = {patch->jump, patch->address, false};
    emit_jump(&jump, out.address);
    patch->jump_bytes = JUMP_BYTES;

    emit_entry(&out, patch->role, slot);
    patch->original = out.address;
    EMIT(&out, 0xf3, 0x0f, 0x1e, 0xfa); /* endbr64 */
    const phi_machine_code displaced = {patch->displaced, patch->displaced_bytes, patch->address};
    instruction one;
    for (uint64_t at = patch->address; decode(displaced, at, &one); at = one.end)
        emit_moved(&out, &one);
    emit_jump(&out, patch->address + patch->displaced_bytes);
    patch->checksum = phi_code_patch_checksum(patch);
    return !out.is_out_of_reach && !jump.is_out_of_reach;
}
