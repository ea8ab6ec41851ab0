/* Zydis takes about 100 ns for an instruction, and a large game has ten million. But the bytes up
 * to the first displacement or immediate decide all that we ask, and few such beginnings occur. So
 * Zydis is asked once about each, and its answers are kept in a trie of bytes. */
#include "arch/decode.h"

#include <Zydis/Zydis.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum { NODES_MAX = 8192, ENDBR_BYTES = 4 };

/* All zero until it is known. */
typedef union {
    struct {
        uint8_t length; /* not 0 */
        uint8_t use;
        uint8_t field_offset, field_bytes;
    };
    struct {
        uint16_t zero, node; /* where the next byte decides */
    };
} shape;

struct phi_code_reader {
    ZydisDecoder zydis;
    uint16_t last_node;
    shape nodes[NODES_MAX][256];
};

phi_code_reader *phi_code_reader_new(unsigned elf_machine)
{
    phi_code_reader *reader = elf_machine == EM_X86_64 ? calloc(1, sizeof *reader) : NULL;
    if (reader)
        ZydisDecoderInit(&reader->zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return reader;
}

static enum phi_operand_use use_of_memory(ZydisMnemonic mnemonic)
{
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_LEA:
        return PHI_USE_ADDRESS;
    case ZYDIS_MNEMONIC_CALL:
        return PHI_USE_CALL_THROUGH;
    case ZYDIS_MNEMONIC_JMP:
        return PHI_USE_JUMP_THROUGH;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVQ:
    case ZYDIS_MNEMONIC_VMOVQ:
        return PHI_USE_LOAD;
    default:
        return PHI_USE_NONE;
    }
}

static shape shape_of(const ZydisDecodedInstruction *decoded)
{
    const ZydisDecodedInstructionRaw *raw = &decoded->raw;
    bool is_call = decoded->mnemonic == ZYDIS_MNEMONIC_CALL;
    shape found = {.length = decoded->length,
                   .field_offset = raw->imm[0].offset,
                   .field_bytes = raw->imm[0].size / 8};
    if (raw->imm[0].is_relative) {
        found.use = is_call ? PHI_USE_CALL : PHI_USE_JUMP;
    } else if (decoded->attributes & ZYDIS_ATTRIB_IS_RELATIVE) {
        found.use = use_of_memory(decoded->mnemonic);
        found.field_offset = raw->disp.offset;
        found.field_bytes = raw->disp.size / 8;
    } else if (is_call) {
        found.use = PHI_USE_CALL_UNKNOWN;
    } else if (found.field_bytes == 4 && (decoded->mnemonic == ZYDIS_MNEMONIC_MOV ||
                                          decoded->mnemonic == ZYDIS_MNEMONIC_PUSH)) {
        found.use = PHI_USE_NUMBER;
    }
    return found;
}

/* The length is 0 if the bytes are no instruction. */
static shape learn(phi_code_reader *reader, const phi_machine_code *code)
{
    ZydisDecodedInstruction decoded;
    if (ZYAN_FAILED(
            ZydisDecoderDecodeInstruction(&reader->zydis, NULL, code->bytes, code->size, &decoded)))
        return (shape){0};
    size_t deciding = decoded.raw.disp.size     ? decoded.raw.disp.offset
                      : decoded.raw.imm[0].size ? decoded.raw.imm[0].offset
                                                : decoded.length;
    shape found = shape_of(&decoded), *entry = &reader->nodes[0][code->bytes[0]];
    for (size_t i = 1; i < deciding; i++) {
        if (entry->length || (!entry->node && reader->last_node == NODES_MAX - 1))
            return found;
        if (!entry->node)
            entry->node = ++reader->last_node;
        entry = &reader->nodes[entry->node][code->bytes[i]];
    }
    return *entry = found;
}

static shape shape_at(phi_code_reader *reader, const phi_machine_code *code)
{
    shape entry = {0};
    for (size_t i = 0; i < code->size; i++) {
        entry = reader->nodes[entry.node][code->bytes[i]];
        if (entry.length)
            return entry.length <= code->size ? entry : (shape){0};
        if (!entry.node)
            return learn(reader, code);
    }
    return (shape){0};
}

static int64_t field_of(const uint8_t *instruction, shape found)
{
    const uint8_t *field = instruction + found.field_offset;
    int32_t wide = 0;
    if (found.field_bytes == sizeof wide)
        memcpy(&wide, field, sizeof wide);
    return found.field_bytes == 1 ? (int8_t)*field : wide;
}

bool phi_code_next_operand(phi_code_reader *reader, phi_machine_code *code, phi_operand *operand)
{
    for (shape found; (found = shape_at(reader, code)).length;) {
        phi_machine_code at = *code;
        *code = (phi_machine_code){at.bytes + found.length, at.size - found.length,
                                   at.address + found.length};
        if (found.use == PHI_USE_NONE)
            continue;
        uint64_t base = found.use == PHI_USE_NUMBER ? 0 : code->address;
        *operand = (phi_operand){at.address, base + (uint64_t)field_of(at.bytes, found), found.use};
        return true;
    }
    return false;
}

uint64_t phi_code_stub_slot(phi_code_reader *reader, phi_machine_code code)
{
    enum { STUB_BYTES = 16, MOLD_INDEX_BYTES = 6 }; /* mold loads the entry's index first */
    uint64_t start = code.address;
    code.size = code.size < STUB_BYTES ? code.size : STUB_BYTES;
    phi_operand first = {0};
    bool loads_index = false;
    while (phi_code_next_operand(reader, &code, &first) && first.use == PHI_USE_NUMBER)
        loads_index = code.address - first.address == MOLD_INDEX_BYTES;
    uint64_t before = first.address - start - (loads_index ? MOLD_INDEX_BYTES : 0);
    return first.use == PHI_USE_JUMP_THROUGH && (!before || before == ENDBR_BYTES) ? first.target
                                                                                   : 0;
}

uint64_t phi_code_table_offset(phi_machine_code code)
{
    ZydisDecoder zydis;
    ZydisDecoderInit(&zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction at;
    for (size_t done = 0; ZYAN_SUCCESS(
             ZydisDecoderDecodeInstruction(&zydis, NULL, code.bytes + done, code.size - done, &at));
         done += at.length)
        if (at.raw.disp.size == 32 && at.raw.disp.value > 0 &&
            !(at.attributes & ZYDIS_ATTRIB_IS_RELATIVE))
            return (uint64_t)at.raw.disp.value;
    return 0;
}
