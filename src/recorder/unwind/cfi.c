#include "recorder/unwind/cfi.h"

#include <dwarf.h>
#include <string.h>

enum { LONG_FUNCTION_BYTES = 256, NEGATE_RA_STATE_WITH_PC = 0x2c };

static uintptr_t pointer(phi_cfi_bytes *in, uint8_t encoding)
{
    uintptr_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? (uintptr_t)in->at : 0;
    bool is_signed = encoding & DW_EH_PE_signed;
    in->has_failed |= (encoding & 0x70) > DW_EH_PE_pcrel;
    switch (encoding & 7) {
    case DW_EH_PE_uleb128:
        return base + phi_cfi_leb(in, is_signed);
    case DW_EH_PE_udata2:
        return base + phi_cfi_fixed(in, 2, is_signed);
    case DW_EH_PE_udata4:
        return base + phi_cfi_fixed(in, 4, is_signed);
    default:
        return base + phi_cfi_fixed(in, 8, is_signed);
    }
}

/* What follows the length of a CIE or an FDE. Linkers index none with a 64-bit length. */
static phi_cfi_bytes open_entry(const uint8_t *entry)
{
    uint32_t length;
    __builtin_memcpy(&length, entry, sizeof length);
    return (phi_cfi_bytes){entry + 4, entry + 4 + length, length == UINT32_MAX};
}

/* Returns whether its functions have augmentation data. */
static bool read_cie(const uint8_t *cie, phi_cfi_function *function)
{
    phi_cfi_bytes *in = &function->initial;
    *in = open_entry(cie);
    phi_cfi_fixed(in, 4, false);
    unsigned version = phi_cfi_byte(in);
    const uint8_t *letters = in->at;
    while (phi_cfi_byte(in))
        continue;
    if (version == 4)
        phi_cfi_fixed(in, 2, false); /* the sizes of an address and of a segment */
    function->code_scale = phi_cfi_uleb(in);
    function->data_scale = phi_cfi_sleb(in);
    uint64_t return_register = version == 1 ? phi_cfi_byte(in) : phi_cfi_uleb(in);
    in->has_failed |= return_register != PHI_REGISTER_RETURN || version > 4;
    if (in->has_failed || !*letters)
        return false;

    phi_cfi_bytes data = phi_cfi_block(in);
    for (const uint8_t *letter = letters + 1; *letter; letter++) {
        if (*letter == 'R')
            function->encoding = phi_cfi_byte(&data);
        else if (*letter == 'P')
            pointer(&data, phi_cfi_byte(&data) & 0x0f);
        else if (*letter == 'L')
            phi_cfi_byte(&data);
        function->is_signal_frame |= *letter == 'S';
    }
    in->has_failed |= data.has_failed || *letters != 'z';
    return true;
}

const int32_t *phi_cfi_table(const void *eh_frame_hdr, uint32_t *count)
{
    const uint8_t *header = eh_frame_hdr;
    if (!header || header[0] != 1 || (header[1] & 7) != DW_EH_PE_udata4 ||
        header[2] != DW_EH_PE_udata4 || header[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return NULL;
    memcpy(count, header + 8, sizeof *count);
    return (const int32_t *)(header + 12);
}

bool phi_cfi_find(const void *eh_frame_hdr, uintptr_t pc, phi_cfi_function *function)
{
    uint32_t count = 0;
    const int32_t *table = phi_cfi_table(eh_frame_hdr, &count);
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (table[2 * middle] <= (intptr_t)(pc - (uintptr_t)eh_frame_hdr))
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return false;

    const uint8_t *fde = (const uint8_t *)eh_frame_hdr + table[2 * low - 1];
    *function = (phi_cfi_function){.instructions = open_entry(fde)};
    phi_cfi_bytes *in = &function->instructions;
    if (in->has_failed)
        return false;
    bool has_augmentation = read_cie(fde + 4 - phi_cfi_fixed(in, 4, false), function);
    function->start = pointer(in, function->encoding);
    function->size = pointer(in, function->encoding & 0x0f);
    if (has_augmentation)
        phi_cfi_block(in);
    return !in->has_failed && !function->initial.has_failed &&
           pc - function->start < function->size;
}

static phi_cfi_place expression_place(phi_cfi_bytes *in, enum phi_cfi_where where)
{
    phi_cfi_bytes block = phi_cfi_block(in);
    return (phi_cfi_place){{.expression = block.at}, (uint32_t)(block.end - block.at), where};
}

static phi_cfi_place number_place(enum phi_cfi_where where, uint64_t number)
{
    return (phi_cfi_place){{.number = number}, 0, where};
}

static bool run_cfa_op(phi_cfi_machine *m, const phi_cfi_function *function, unsigned op)
{
    if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_register)
        m->row.cfa = number_place(PHI_CFI_IN_REGISTER, phi_cfi_uleb(&m->in));
    switch (op) {
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_offset:
        m->row.cfa_offset = phi_cfi_uleb(&m->in);
        return true;
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_offset_sf:
        m->row.cfa_offset = phi_cfi_sleb(&m->in) * function->data_scale;
        return true;
    case DW_CFA_def_cfa_expression:
        m->row.cfa = expression_place(&m->in, PHI_CFI_IS_EXPRESSION);
        return true;
    default:
        return op == DW_CFA_def_cfa_register;
    }
}

static phi_cfi_place read_place(phi_cfi_machine *m, unsigned op, uint64_t reg, uint64_t scale)
{
    phi_cfi_bytes *in = &m->in;
    switch (op) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        return number_place(PHI_CFI_AT_CFA, phi_cfi_leb(in, op != DW_CFA_offset_extended) * scale);
    case DW_CFA_GNU_negative_offset_extended:
        return number_place(PHI_CFI_AT_CFA, -phi_cfi_uleb(in) * scale);
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        return number_place(PHI_CFI_IS_CFA, phi_cfi_leb(in, op != DW_CFA_val_offset) * scale);
    case DW_CFA_register:
        return number_place(PHI_CFI_IN_REGISTER, phi_cfi_uleb(in));
    case DW_CFA_expression:
        return expression_place(in, PHI_CFI_AT_EXPRESSION);
    case DW_CFA_val_expression:
        return expression_place(in, PHI_CFI_IS_EXPRESSION);
    case DW_CFA_restore_extended:
        return m->initial.registers[reg < PHI_REGISTERS ? reg : 0];
    case DW_CFA_same_value:
        return number_place(PHI_CFI_SAME, 0);
    default:
        in->has_failed |= op != DW_CFA_undefined;
        return number_place(PHI_CFI_UNDEFINED, 0);
    }
}

static void run_register_op(phi_cfi_machine *m, const phi_cfi_function *function, unsigned op,
                            uint64_t reg)
{
    phi_cfi_place place = read_place(m, op, reg, function->data_scale);
    if (reg < PHI_REGISTERS)
        m->row.registers[reg] = place;
}

static void run(phi_cfi_machine *m, const phi_cfi_function *function, uintptr_t pc)
{
    phi_cfi_bytes *in = &m->in;
    while (in->at < in->end && m->location <= pc && !in->has_failed) {
        unsigned op = phi_cfi_byte(in), operand = op & 0x3f;
        if (op - operand == DW_CFA_advance_loc)
            m->location += operand * function->code_scale;
        else if (op - operand == DW_CFA_offset)
            run_register_op(m, function, DW_CFA_offset_extended, operand);
        else if (op - operand == DW_CFA_restore)
            run_register_op(m, function, DW_CFA_restore_extended, operand);
        else if (op >= DW_CFA_advance_loc1 && op <= DW_CFA_advance_loc4)
            m->location +=
                phi_cfi_fixed(in, 1u << (op - DW_CFA_advance_loc1), false) * function->code_scale;
        else if (op == DW_CFA_set_loc)
            m->location = pointer(in, function->encoding) + function->bias;
        else if (op == DW_CFA_remember_state && m->remembered_count < PHI_CFI_REMEMBERED_MAX)
            m->remembered[m->remembered_count++] = m->row;
        else if (op == DW_CFA_restore_state && m->remembered_count)
            m->row = m->remembered[--m->remembered_count];
        else if (op == DW_CFA_GNU_args_size)
            phi_cfi_uleb(in);
        else if (op == DW_CFA_AARCH64_negate_ra_state || op == NEGATE_RA_STATE_WITH_PC)
            continue; /* every return address is stripped, signed or not */
        else if (op != DW_CFA_nop && !run_cfa_op(m, function, op))
            run_register_op(m, function, op, phi_cfi_uleb(in));
    }
}

static void enter(phi_cfi_machine *m, const phi_cfi_function *function)
{
    m->row = m->initial = (phi_cfi_row){.cfa.where = PHI_CFI_UNDEFINED};
    m->remembered_count = 0;
    m->in = function->initial;
    run(m, function, UINTPTR_MAX);
    m->initial = m->row;
    m->instructions = function->instructions.at;
    m->location = m->start = function->start;
    if (!m->in.has_failed)
        m->in = function->instructions;
}

const phi_cfi_row *phi_cfi_row_at(phi_cfi_machines *machines, const phi_cfi_function *function,
                                  uintptr_t pc)
{
    const phi_cfi_bytes *code = &function->instructions;
    phi_cfi_machine *m =
        code->end - code->at < LONG_FUNCTION_BYTES ? &machines->of_short : &machines->of_long;
    if (m->instructions != code->at || m->start != function->start || m->pc > pc)
        enter(m, function);
    m->pc = pc;
    run(m, function, pc);
    return m->in.has_failed ? NULL : &m->row;
}
