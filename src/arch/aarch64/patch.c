/* The jump replaces a function's first instruction, even if that is its landing pad for indirect
 * calls. That is safe because the mprotect with which the game writes it takes PROT_BTI off that
 * page. */
#include "arch/patch.h"

#include "arch/aarch64/instruction.h"
#include "arch/survey.h"

#include <string.h>

enum { JUMP_BYTES = PHI_INSTRUCTION_BYTES, SCRATCH = 17 };

#define MAKE_ROOM "; hook its caller instead, or build with -fpatchable-function-entry=1"

static const uint32_t strip_return_address = 0xd50320ff; /* xpaclri */

static const char *displace(phi_code_patch *patch, phi_machine_code function)
{
    phi_instruction one;
    if (function.address % JUMP_BYTES || !phi_instruction_at(function, function.address, &one))
        return "it holds bytes that are no instruction";
    bool loads_integer = one.count && one.registers[0] < PHI_X_SP;
    if (one.kind == PHI_IS_UNKNOWN || phi_instruction_calls(&one) ||
        (one.kind == PHI_IS_LOAD_LITERAL && !loads_integer))
        return "its first instruction cannot be moved" MAKE_ROOM;
    patch->address = function.address;
    patch->displaced_bytes = JUMP_BYTES;
    memcpy(patch->displaced, &one.word, JUMP_BYTES);
    return NULL;
}

static void note_stack_use(phi_code_survey *all, uint64_t address, const phi_instruction *one)
{
    /* A load reaches only this far, so in a larger frame it may start from any local's address. */
    enum { LOAD_REACH_BYTES = 256 };
    bool is_access = one->kind == PHI_IS_LOAD || one->kind == PHI_IS_STORE;
    bool is_sum = (one->kind == PHI_IS_ADD || one->kind == PHI_IS_COMPUTE) && one->count > 1 &&
                  one->registers[0] != PHI_X_SP && one->registers[0] != PHI_X_FRAME;
    unsigned used = is_access ? one->base : is_sum ? one->registers[1] : PHI_X_NONE, base;
    if (used != PHI_X_SP && used != PHI_X_FRAME)
        return;
    int64_t cfa;
    if (!all->source->cfa_at(all->source->context, address, &base, &cfa))
        return phi_code_survey_guess_from(all, one->number);

    /* GCC counts the CFA from sp, and may still reach the arguments from x29, which is no lower. */
    if (base == PHI_X_SP && used == PHI_X_FRAME)
        return phi_code_survey_guess_from(all, one->number);

    /* Clang counts it from x29, and may still reach them from sp, which is no higher. */
    int64_t offset = one->number - cfa;
    bool is_address = !is_access || one->index != PHI_X_NONE;
    if (base != used) {
        if (offset >= 0)
            phi_code_survey_guess(all, (uint64_t)PHI_MIN(offset, (int64_t)PHI_ESCAPED_BYTES) +
                                           (is_address ? PHI_ESCAPED_BYTES : 32));
    } else if (is_address && (offset >= 0 || cfa >= LOAD_REACH_BYTES)) {
        phi_code_survey_guess(all, (uint64_t)PHI_MAX(offset, (int64_t)0) + PHI_ESCAPED_BYTES);
    } else if (!is_address) {
        for (unsigned i = 0; i < one->count; i++, offset += one->bytes)
            if (offset >= 0)
                phi_code_survey_read(all, (uint64_t)offset, one->bytes);
    }
}

/* Other than to save it or to return. Once it is saved, x30 may serve for anything. */
static void note_link_use(phi_code_survey *all, const phi_instruction *one, bool *is_changed)
{
    bool is_saving = one->kind == PHI_IS_STORE && one->base == PHI_X_SP;
    for (unsigned i = one->count; i-- > 0;) {
        if (one->registers[i] != PHI_X_LINK)
            continue;
        if (i < phi_instruction_writes(one))
            *is_changed = true;
        else if (!*is_changed && !is_saving && one->kind != PHI_IS_RETURN)
            all->reads_return_address = true;
    }
    all->reads_return_address |= one->word == strip_return_address;
}

static const char *survey_part(phi_code_survey *all, size_t index)
{
    const phi_machine_code part = all->parts[index];
    bool is_link_changed = false;
    phi_instruction one;
    for (uint64_t at = part.address; phi_instruction_at(part, at, &one); at += JUMP_BYTES) {
        if (one.kind == PHI_IS_UNKNOWN || one.kind == PHI_IS_JUMP_TO_REGISTER)
            phi_code_survey_guess(all, PHI_UNFOLLOWED_BYTES);
        if (one.kind >= PHI_IS_JUMP) {
            if (!index && (uint64_t)one.number == part.address)
                return "its first instruction is the target of a branch" MAKE_ROOM;
            phi_code_survey_follow(all, (uint64_t)one.number);
        }
        note_stack_use(all, at, &one);
        note_link_use(all, &one, &is_link_changed);
    }
    return NULL;
}

static bool is_narrow(phi_machine_code function, unsigned position)
{
    unsigned number = position - 1;
    bool is_read = false, is_written = false;
    phi_instruction one;
    for (uint64_t at = function.address;
         !is_written && phi_instruction_at(function, at, &one) && !phi_instruction_calls(&one);
         at += JUMP_BYTES) {
        if (one.base == number || (one.index == number && !(one.narrow & PHI_NARROW_INDEX)))
            return false;
        is_read |= one.index == number;
        for (unsigned i = 0; i < one.count; i++) {
            if (one.registers[i] != number)
                continue;
            is_written |= i < phi_instruction_writes(&one);
            if (i < phi_instruction_first_read(&one))
                continue;
            if (!(one.narrow >> i & 1))
                return false;
            is_read |= one.kind != PHI_IS_BRANCH; /* a test of a low bit names w for x as well */
        }
    }
    return is_read;
}

const char *phi_patch_study(phi_code_patch *patch, const phi_code_source *source, uint64_t start)
{
    phi_code_survey all = {
        patch, source, {source->function_at(source->context, start)}, .count = 1};
    unsigned base;
    int64_t cfa;
    if (source->cfa_at(source->context, start, &base, &cfa) && (base != PHI_X_SP || cfa))
        return PHI_IS_SPLIT_OFF;
    const char *obstacle = displace(patch, all.parts[0]);
    for (size_t i = 0; !obstacle && i < all.count; i++)
        obstacle = survey_part(&all, i);
    return obstacle ? obstacle : phi_code_survey_finish(&all, is_narrow);
}

unsigned phi_argument_position(uint64_t dwarf_register)
{
    return dwarf_register < PHI_ARGUMENT_REGISTERS ? (unsigned)dwarf_register + 1 : 0;
}

typedef struct {
    uint8_t *at;
    uint64_t address; /* that `at` will have in the game */
    bool is_out_of_reach;
} emitter;

static void emit(emitter *out, uint32_t word)
{
    memcpy(out->at, &word, sizeof word);
    out->at += sizeof word;
    out->address += sizeof word;
}

static void emit_jump(emitter *out, uint64_t target)
{
    const uint64_t reach = 128 << 20, distance = target - out->address;
    out->is_out_of_reach |= distance + reach >= 2 * reach;
    emit(out, 0x14000000 | (distance / 4 & 0x3ffffff));
}

/* One movz, and a movk for each further 16 bits. */
static void emit_constant(emitter *out, unsigned number, uint64_t value)
{
    for (uint32_t part = 0; part < 4; part++)
        emit(out, (part ? 0xf2800000 : 0xd2800000) | part << 21 |
                      (uint32_t)(value >> 16 * part & 0xffff) << 5 | number);
}

static void emit_moved(emitter *out, const phi_instruction *one, uint64_t next)
{
    uint64_t target = (uint64_t)one->number;
    if (one->kind == PHI_IS_PAGE || one->kind == PHI_IS_ADDRESS) {
        emit_constant(out, one->word & 31, target);
    } else if (one->kind == PHI_IS_LOAD_LITERAL) {
        static const uint32_t loads[4] = {0xb9400000, 0xf9400000, 0xb9800000}; /* w, x, sw */
        emit_constant(out, SCRATCH, target);
        emit(out, loads[one->word >> 30] | SCRATCH << 5 | (one->word & 31));
    } else if (one->kind == PHI_IS_BRANCH) { /* it skips the first of two jumps */
        bool tests_bit = (one->word & 0x7e000000) == 0x36000000;
        emit(out, (one->word & ~((tests_bit ? 0x3fffu : 0x7ffffu) << 5)) | 2 << 5);
    } else if (one->kind != PHI_IS_JUMP) {
        emit(out, one->word);
    }
    if (one->kind != PHI_IS_JUMP)
        emit_jump(out, next);
    if (one->kind >= PHI_IS_JUMP)
        emit_jump(out, target);
}

bool phi_patch_assemble(phi_code_patch *patch, uint64_t bias, uint64_t slot)
{
    phi_code_patch_move(patch, bias);
    emitter out = {patch->code, slot + offsetof(phi_code_patch, code), false};
    emitter jump = {patch->jump, patch->address, false};
    emit_jump(&jump, out.address);
    patch->jump_bytes = JUMP_BYTES;

    /* What patch_entry.S expects. */
    emit_constant(&out, 16, slot);
    emit(&out, 0xf9400211 | PHI_PATCH_ENTRY_AT / 8 << 10); /* ldr x17, [x16, entry] */
    emit(&out, 0xd61f0220);                                /* br x17 */
    patch->original = out.address;
    phi_instruction one;
    phi_instruction_at((phi_machine_code){patch->displaced, JUMP_BYTES, patch->address},
                       patch->address, &one);
    emit_moved(&out, &one, patch->address + JUMP_BYTES);
    patch->checksum = phi_code_patch_checksum(patch);
    return !out.is_out_of_reach && !jump.is_out_of_reach;
}
