#include "preload/cfi.h"

#include "base/compiler.h"

#include <dwarf.h>
#include <stdbool.h>
#include <string.h>

/* DWARF's numbers for x86-64. */
enum { REGISTER_BP = 6, REGISTER_SP = 7, REGISTER_RETURN = 16 };

enum where { SAME, UNDEFINED, AT_CFA, AT_BP, ELSEWHERE };
enum { CFA_STORED = -1, CFA_EXPRESSION = -2, REMEMBERED_MAX = 8, BOOKMARKED_BYTES_MIN = 256 };

typedef struct {
    int32_t offset;
    enum where where;
} saved;

typedef struct {
    int32_t cfa_register; /* or CFA_STORED, at rbp + offset; or CFA_EXPRESSION */
    int32_t cfa_offset;
    saved bp, return_address;
    bool sp_is_special;
} row;

typedef struct {
    const uint8_t *at, *end;
    uintptr_t location;
    uint64_t code_scale;
    int64_t data_scale;
    uint8_t encoding;
    bool has_augmentation, too_hard;
    row row, initial, remembered[REMEMBERED_MAX];
    unsigned remembered_count;
} machine;

static uint64_t fixed(machine *m, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)*m->at++ << 8 * i;
    return value;
}

static uint64_t leb(machine *m, bool is_signed)
{
    uint64_t value = 0;
    unsigned shift = 0, byte;
    do {
        byte = *m->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < 64);
    return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static uint64_t uleb(machine *m) { return leb(m, false); }
static int64_t sleb(machine *m) { return (int64_t)leb(m, true); }

static uintptr_t pointer(machine *m, uint8_t encoding)
{
    uintptr_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? (uintptr_t)m->at : 0;
    switch (encoding & 0x0f) {
    case DW_EH_PE_sdata4:
        return base + (uintptr_t)(int32_t)fixed(m, 4);
    case DW_EH_PE_udata4:
        return base + fixed(m, 4);
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return base + fixed(m, 8);
    default:
        m->too_hard = true;
        return 0;
    }
}

static int32_t narrow(machine *m, int64_t value)
{
    m->too_hard |= value != (int32_t)value;
    return (int32_t)value;
}

static void save(machine *m, uint64_t reg, enum where where, int64_t offset)
{
    saved place = {narrow(m, offset), where};
    if (reg == REGISTER_BP)
        m->row.bp = place;
    else if (reg == REGISTER_RETURN)
        m->row.return_address = place;
    else if (reg == REGISTER_SP)
        m->row.sp_is_special = where != SAME;
}

static void restore(machine *m, uint64_t reg)
{
    saved place = reg == REGISTER_BP       ? m->initial.bp
                  : reg == REGISTER_RETURN ? m->initial.return_address
                                           : (saved){0};
    save(m, reg, place.where, place.offset);
}

/* Passes over an expression. Returns whether it is rbp + offset, then a load if `loads`. These are
 * what GCC writes for a function that realigns its stack. */
static bool bp_expression(machine *m, bool loads, int64_t *offset)
{
    uint64_t length = uleb(m);
    const uint8_t *end = m->at + length;
    bool matches = length >= 2 && *m->at++ == DW_OP_breg6;
    *offset = matches ? sleb(m) : 0;
    matches = matches && m->at + loads == end && (!loads || *m->at == DW_OP_deref);
    m->at = end;
    return matches;
}

static bool run_cfa_op(machine *m, unsigned op)
{
    int64_t offset;
    if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_register)
        m->row.cfa_register = narrow(m, (int64_t)uleb(m));
    switch (op) {
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_offset:
        m->row.cfa_offset = narrow(m, (int64_t)uleb(m));
        return true;
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_offset_sf:
        m->row.cfa_offset = narrow(m, sleb(m) * m->data_scale);
        return true;
    case DW_CFA_def_cfa_expression:
        m->row.cfa_register = bp_expression(m, true, &offset) ? CFA_STORED : CFA_EXPRESSION;
        m->row.cfa_offset = narrow(m, offset);
        return true;
    default:
        return op == DW_CFA_def_cfa_register;
    }
}

static void run_register_op(machine *m, unsigned op)
{
    uint64_t reg = uleb(m);
    int64_t offset;
    switch (op) {
    case DW_CFA_offset_extended:
        save(m, reg, AT_CFA, (int64_t)uleb(m) * m->data_scale);
        break;
    case DW_CFA_offset_extended_sf:
        save(m, reg, AT_CFA, sleb(m) * m->data_scale);
        break;
    case DW_CFA_restore_extended:
        restore(m, reg);
        break;
    case DW_CFA_undefined:
    case DW_CFA_same_value:
        save(m, reg, op == DW_CFA_undefined ? UNDEFINED : SAME, 0);
        break;
    case DW_CFA_register:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        uleb(m);
        save(m, reg, ELSEWHERE, 0);
        break;
    case DW_CFA_expression:
    case DW_CFA_val_expression: {
        bool at_bp = bp_expression(m, false, &offset) && op == DW_CFA_expression;
        save(m, reg, at_bp ? AT_BP : ELSEWHERE, offset);
        break;
    }
    case DW_CFA_GNU_args_size:
        break;
    default:
        m->too_hard = true;
    }
}

static void run(machine *m, uintptr_t pc)
{
    while (m->at < m->end && m->location <= pc && !m->too_hard) {
        unsigned op = *m->at++, operand = op & 0x3f;
        if (op - operand == DW_CFA_advance_loc)
            m->location += operand * m->code_scale;
        else if (op - operand == DW_CFA_offset)
            save(m, operand, AT_CFA, (int64_t)uleb(m) * m->data_scale);
        else if (op - operand == DW_CFA_restore)
            restore(m, operand);
        else if (op >= DW_CFA_advance_loc1 && op <= DW_CFA_advance_loc4)
            m->location += fixed(m, 1u << (op - DW_CFA_advance_loc1)) * m->code_scale;
        else if (op == DW_CFA_set_loc)
            m->location = pointer(m, m->encoding);
        else if (op == DW_CFA_remember_state && m->remembered_count < REMEMBERED_MAX)
            m->remembered[m->remembered_count++] = m->row;
        else if (op == DW_CFA_restore_state && m->remembered_count)
            m->row = m->remembered[--m->remembered_count];
        else if (op != DW_CFA_nop && !run_cfa_op(m, op))
            run_register_op(m, op);
    }
}

static void open_entry(machine *m, const uint8_t *entry)
{
    m->at = entry;
    uint64_t length = fixed(m, 4);
    m->too_hard |= length == UINT32_MAX;
    m->end = m->at + length;
}

/* Returns whether it describes a signal frame. */
static bool run_cie(machine *m, const uint8_t *cie)
{
    open_entry(m, cie);
    m->at += 4;
    unsigned version = *m->at++;
    const char *letters = (const char *)m->at;
    m->at += strlen(letters) + 1;
    m->code_scale = uleb(m);
    m->data_scale = sleb(m);
    m->too_hard |= (version == 1 ? *m->at++ : uleb(m)) != REGISTER_RETURN || version > 3;
    m->has_augmentation = *letters == 'z';
    m->too_hard |= *letters && !m->has_augmentation;
    if (m->has_augmentation) {
        uint64_t length = uleb(m);
        const uint8_t *end = m->at + length;
        for (const char *letter = letters + 1; *letter; letter++) {
            uint8_t encoding = strchr("RPL", *letter) ? *m->at++ : 0;
            if (*letter == 'R')
                m->encoding = encoding;
            else if (*letter == 'P')
                pointer(m, encoding);
        }
        m->at = end;
    }
    run(m, UINTPTR_MAX);
    m->initial = m->row;
    return strchr(letters, 'S') != NULL;
}

static phi_rule rule_of(const row *r)
{
    if (r->return_address.where == UNDEFINED)
        return PHI_RULE_OUTERMOST;
    bool realigned = r->cfa_register == CFA_STORED;
    int64_t offset = realigned ? -(int64_t)r->cfa_offset : r->cfa_offset;
    int64_t saved_bp = r->bp.where == AT_CFA ? -(int64_t)r->bp.offset : 0;
    bool bp_fits = realigned ? r->bp.where == AT_BP && r->bp.offset == 0
                             : r->bp.where == SAME || (saved_bp > 0 && !(saved_bp & ~0x7f8));
    if (r->return_address.where != AT_CFA || r->return_address.offset != -8 || r->sp_is_special ||
        !bp_fits || offset < 0 || offset % 8 || offset >= 8 << 20 ||
        (!realigned && r->cfa_register != REGISTER_SP && r->cfa_register != REGISTER_BP))
        return PHI_RULE_GENERAL;
    unsigned kind = realigned                        ? PHI_RULE_REALIGNED
                    : r->cfa_register == REGISTER_SP ? PHI_RULE_FROM_SP
                                                     : PHI_RULE_FROM_BP;
    return (phi_rule)(offset / 8 << 11 | saved_bp | kind);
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

static void run_from_bookmark(machine *m, const uint8_t *fde, uintptr_t pc,
                              phi_cfi_bookmark *bookmark)
{
    _Static_assert(sizeof *m <= sizeof bookmark->state, "a bookmark must hold a machine");
    if (bookmark->function == fde && bookmark->pc <= pc)
        memcpy(m, bookmark->state, sizeof *m);
    run(m, pc);
    if (m->at - fde >= BOOKMARKED_BYTES_MIN) {
        memcpy(bookmark->state, m, sizeof *m);
        bookmark->function = fde;
        bookmark->pc = pc;
    }
}

phi_rule phi_cfi_learn(const void *eh_frame_hdr, uintptr_t pc, phi_cfi_bookmark *bookmark)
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
        return PHI_RULE_UNKNOWN;

    const uint8_t *fde = (const uint8_t *)eh_frame_hdr + table[2 * low - 1];
    machine m = {.at = fde + 4};
    bool is_signal_frame = run_cie(&m, fde + 4 - fixed(&m, 4));
    open_entry(&m, fde);
    m.at += 4;
    m.location = pointer(&m, m.encoding);
    uintptr_t size = pointer(&m, m.encoding & 0x0f);
    if (!m.too_hard && pc - m.location >= size)
        return PHI_RULE_UNKNOWN;
    if (m.has_augmentation) {
        uint64_t length = uleb(&m);
        m.at += length;
    }
    run_from_bookmark(&m, fde, pc, bookmark);
    return m.too_hard || is_signal_frame ? PHI_RULE_GENERAL : rule_of(&m.row);
}
