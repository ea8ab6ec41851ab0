/* Capstone formats each instruction as text, which is slow, and a large game has ten million. But
 * most words occur many times, so the answers are cached. We go by its names for instructions and
 * registers, which its releases agree on better than on their numbers. */
#include "arch/aarch64/instruction.h"

#include "base/compiler.h"

#include <capstone/capstone.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { CACHE_BITS = 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static csh capstone;
static cs_insn *decoded;
static phi_instruction cache[1 << CACHE_BITS]; /* as at address 0; the word 0 is no instruction */

static uint8_t register_number(unsigned id, uint8_t *bytes)
{
    const char *name = id ? cs_reg_name(capstone, id) : NULL;
    *bytes = 8;
    if (!name)
        return PHI_X_NONE;
    *bytes = *name == 'q' || *name == 'v'                       ? 16
             : *name == 'w' || (*name == 's' && name[1] != 'p') ? 4
             : *name == 'h' || *name == 'b'                     ? 2
                                                                : 8;
    if (strstr(name, "sp"))
        return PHI_X_SP;
    if (strstr(name, "zr"))
        return PHI_X_ZERO;
    if (strcmp(name, "fp") == 0 || strcmp(name, "lr") == 0)
        return *name == 'f' ? PHI_X_FRAME : PHI_X_LINK;
    char *end;
    unsigned long number = strtoul(name + 1, &end, 10);
    if (*end || number > 31 || *name == 'p')
        return PHI_X_NONE;
    return (uint8_t)(*name == 'x' || *name == 'w' ? number : PHI_X_VECTORS + number);
}

/* Returns whether it has an immediate. */
static bool read_operands(const cs_arm64 *detail, phi_instruction *one)
{
    bool has_number = false;
    for (const cs_arm64_op *op = detail->operands; op < detail->operands + detail->op_count; op++) {
        uint8_t bytes;
        if (op->type == ARM64_OP_MEM) {
            one->base = register_number(op->mem.base, &bytes);
            one->index = register_number(op->mem.index, &bytes);
            one->narrow |= bytes == 4 ? PHI_NARROW_INDEX : 0;
            one->number = op->mem.disp;
            one->step = (int16_t)(detail->writeback ? op->mem.disp : 0);
        } else if (op->type == ARM64_OP_IMM && one->base != PHI_X_NONE) {
            one->step = (int16_t)op->imm;
            one->number = 0;
        } else if (op->type == ARM64_OP_IMM) {
            unsigned shift = op->shift.type == ARM64_SFT_LSL ? op->shift.value : 0;
            one->number = (int64_t)((uint64_t)op->imm << shift);
            has_number = true;
        } else if (op->type == ARM64_OP_REG && one->base == PHI_X_NONE &&
                   one->count < PHI_COUNT(one->registers)) {
            one->registers[one->count] = register_number(op->reg, &bytes);
            one->narrow |= (uint8_t)((bytes == 4) << one->count);
            one->bytes = one->count++ ? one->bytes : bytes;
        }
    }
    return has_number;
}

/* `names` has a space before and after each. */
static bool is_among(const char *name, const char *names)
{
    size_t length = strlen(name);
    for (const char *at = names; (at = strstr(at + 1, name));)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static enum phi_instruction_kind kind_of(const char *name, const phi_instruction *one,
                                         bool has_number)
{
    static const struct {
        enum phi_instruction_kind kind;
        const char *names;
    } known[] = {
        {PHI_IS_JUMP, " b "},
        {PHI_IS_CALL, " bl "},
        {PHI_IS_BRANCH, " cbz cbnz tbz tbnz "},
        {PHI_IS_PAGE, " adrp "},
        {PHI_IS_ADDRESS, " adr "},
        {PHI_IS_RETURN, " ret retaa retab "},
        {PHI_IS_JUMP_TO_REGISTER, " br braa brab braaz brabz "},
        {PHI_IS_CALL_TO_REGISTER, " blr blraa blrab blraaz blrabz "},
        {PHI_IS_READ, " cmp cmn tst ccmp ccmn fcmp fcmpe fccmp fccmpe msr dc ic "},
        {PHI_IS_UPDATE, " movk bfi bfxil bfm "},
    };
    for (size_t i = 0; i < PHI_COUNT(known); i++)
        if (is_among(name, known[i].names))
            return known[i].kind;
    if (strncmp(name, "b.", 2) == 0 || strncmp(name, "bc.", 3) == 0)
        return PHI_IS_BRANCH;
    if (one->base != PHI_X_NONE)
        return strncmp(name, "ld", 2) == 0 ? PHI_IS_LOAD : PHI_IS_STORE;
    if (is_among(name, " ldr ldrsw prfm "))
        return PHI_IS_LOAD_LITERAL;
    if (one->count == 1 && has_number && is_among(name, " mov movz movn movi "))
        return PHI_IS_CONSTANT;
    if (one->count == 2 && is_among(name, has_number ? " add sub " : " mov fmov dup ins "))
        return PHI_IS_ADD;
    if (one->count == 2 && one->registers[1] == PHI_X_ZERO && strcmp(name, "orr") == 0)
        return PHI_IS_CONSTANT;
    return PHI_IS_COMPUTE;
}

static phi_instruction decode(uint32_t word)
{
    phi_instruction one = {.word = word, .base = PHI_X_NONE, .index = PHI_X_NONE};
    if ((word & 0xfffff01f) == 0xd503201f) { /* Capstone 4 has no names for most of these */
        one.kind = PHI_IS_HINT;
        return one;
    }
    if (!capstone && cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &capstone) == CS_ERR_OK) {
        cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON);
        decoded = cs_malloc(capstone);
    }
    const uint8_t *bytes = (const uint8_t *)&word;
    if (!decoded ||
        !cs_disasm_iter(capstone, &bytes, &(size_t){sizeof word}, &(uint64_t){0}, decoded))
        return one;
    const cs_arm64 *detail = &decoded->detail->arm64;
    bool has_number = read_operands(detail, &one);
    one.kind = kind_of(decoded->mnemonic, &one, has_number);
    if (one.count && detail->operands[0].vector_index > 0)
        one.kind = PHI_IS_LANE;
    if (strcmp(decoded->mnemonic, "sub") == 0)
        one.number = -one.number;
    if (strcmp(decoded->mnemonic, "movn") == 0)
        one.number = ~one.number;
    return one;
}

bool phi_instruction_at(phi_machine_code code, uint64_t address, phi_instruction *one)
{
    uint32_t word;
    uint64_t offset = address - code.address;
    if (offset >= code.size || code.size - offset < sizeof word)
        return false;
    memcpy(&word, code.bytes + offset, sizeof word);
    pthread_mutex_lock(&lock);
    phi_instruction *known = &cache[word * 0x9e3779b1u >> (32 - CACHE_BITS)];
    if (known->word != word || !word)
        *known = decode(word);
    *one = *known;
    pthread_mutex_unlock(&lock);
    if (one->kind >= PHI_IS_PAGE)
        one->number = (int64_t)((uint64_t)one->number +
                                (one->kind == PHI_IS_PAGE ? address & ~0xfffull : address));
    return true;
}
