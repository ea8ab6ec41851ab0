#include "symbols/eh_frame.h"

#include "arch/frame.h"
#include "symbols/elf_file.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

/* 0 for the LEB128 forms, which no tool uses for addresses. */
static size_t encoded_bytes(uint8_t encoding)
{
    static const uint8_t bytes[8] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    return bytes[encoding & 7];
}

static uint64_t read_number(phi_cfi_bytes *in, uint8_t encoding)
{
    return phi_cfi_fixed(in, encoded_bytes(encoding), encoding & DW_EH_PE_signed);
}

/* How the functions that share this entry write their addresses. */
static uint8_t address_encoding(const Dwarf_CIE *common)
{
    const uint8_t *data = common->augmentation_data;
    size_t at = 0;
    for (const char *letter = common->augmentation;
         *letter && data && at < common->augmentation_data_size; letter++) {
        if (*letter == 'R')
            return data[at];
        if (*letter == 'P')
            at += 1 + encoded_bytes(data[at]);
        else if (*letter == 'L')
            at++;
    }
    return DW_EH_PE_absptr;
}

/* Without section headers, the table is found as the unwinder finds it. It ends itself. */
static Elf_Data *table_from_segments(Elf *elf, uint64_t *address)
{
    GElf_Phdr segment;
    *address = 0;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_GNU_EH_FRAME)
            continue;
        const Elf_Data *data = elf_getdata_rawchunk(elf, (int64_t)segment.p_offset, 8, ELF_T_BYTE);
        const uint8_t *header = data ? data->d_buf : NULL;
        if (header && header[1] == (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
            *address = segment.p_vaddr + 4 +
                       read_number(&(phi_cfi_bytes){header + 4, header + 8, false}, header[1]);
    }
    uint64_t offset, bytes = *address ? phi_elf_offset_of(elf, *address, &offset) : 0;
    return bytes ? elf_getdata_rawchunk(elf, (int64_t)offset, bytes, ELF_T_BYTE) : NULL;
}

/* Sets what the functions of a CIE share. Returns false if compilers make none like it here. */
static bool read_common(const Dwarf_CIE *common, phi_frame_entry *entry)
{
    *entry = (phi_frame_entry){.initial = common->initial_instructions,
                               .initial_bytes = (uint32_t)(common->initial_instructions_end -
                                                           common->initial_instructions),
                               .data_scale = (int8_t)common->data_alignment_factor,
                               .code_scale = (uint8_t)common->code_alignment_factor,
                               .encoding = address_encoding(common),
                               .is_signal_frame = strchr(common->augmentation, 'S') != NULL};
    return common->initial_instructions <= common->initial_instructions_end &&
           common->return_address_register == PHI_REGISTER_RETURN &&
           entry->data_scale == common->data_alignment_factor &&
           entry->code_scale == common->code_alignment_factor;
}

/* `address` is where the FDE's own fields are loaded. */
static bool read_function(const Dwarf_CIE *common, const Dwarf_FDE *own, uint64_t address,
                          phi_frame_entry *entry)
{
    phi_cfi_bytes in = {own->start, own->end, false};
    if (!read_common(common, entry) || !encoded_bytes(entry->encoding) || own->end < own->start)
        return false;
    entry->start = read_number(&in, entry->encoding);
    if (entry->start <= 1)
        return false; /* the linker dropped its code */
    if ((entry->encoding & 0x70) == DW_EH_PE_pcrel)
        entry->start += address;
    entry->end = entry->start + read_number(&in, entry->encoding);
    if (*common->augmentation == 'z')
        phi_cfi_block(&in);
    entry->instructions = in.at;
    entry->instruction_bytes = (uint32_t)(in.end - in.at);
    return !in.has_failed && entry->start < entry->end;
}

static void visit_table(Elf *elf, Elf_Data *table, bool is_eh_frame, uint64_t address,
                        phi_cfi_visitor *visit, void *context)
{
    const unsigned char *identity = (const unsigned char *)elf_getident(elf, NULL);
    Dwarf_CFI_Entry own, common;
    phi_frame_entry entry;
    for (Dwarf_Off at = 0, next = 0, unused; table && table->d_buf; at = next) {
        /* After an entry that it does not understand, libdw still says where the next is. */
        int result = dwarf_next_cfi(identity, table, is_eh_frame, at, &next, &own);
        if (result > 0 || next <= at)
            return;
        if (result < 0 || dwarf_cfi_cie_p(&own) ||
            dwarf_next_cfi(identity, table, is_eh_frame, own.fde.CIE_pointer, &unused, &common) ||
            !dwarf_cfi_cie_p(&common))
            continue;
        uint64_t skipped = (uint64_t)(own.fde.start - (const uint8_t *)table->d_buf);
        if (read_function(&common.cie, &own.fde, address + skipped, &entry))
            visit(context, &entry);
    }
}

void phi_eh_frame_visit(Elf *elf, phi_cfi_visitor *visit, void *context)
{
    GElf_Shdr header = {0};
    Elf_Scn *section = phi_elf_section(elf, ".eh_frame", &header);
    uint64_t address = header.sh_addr;
    Elf_Data *table = section ? elf_rawdata(section, NULL) : table_from_segments(elf, &address);
    visit_table(elf, table, true, address, visit, context);
}

void phi_debug_frame_visit(Elf *elf, Elf_Data *table, phi_cfi_visitor *visit, void *context)
{
    visit_table(elf, table, false, 0, visit, context);
}

static void add_bounds(void *functions, const phi_frame_entry *entry)
{
    phi_ranges_add(functions, entry->start, entry->end, 0);
}

void phi_eh_frame_read(Elf *elf, phi_ranges *functions)
{
    phi_eh_frame_visit(elf, add_bounds, functions);
    phi_ranges_seal(functions);
}
