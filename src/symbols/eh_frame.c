#include "symbols/eh_frame.h"

#include "base/map.h"
#include "symbols/elf_file.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

/* 0 for the LEB128 forms, which no x86-64 tool uses for addresses. */
static size_t encoded_bytes(uint8_t encoding)
{
    static const uint8_t bytes[8] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    return bytes[encoding & 7];
}

static uint64_t read_number(const uint8_t *at, uint8_t encoding)
{
    uint64_t number = 0;
    size_t bytes = encoded_bytes(encoding);
    memcpy(&number, at, bytes);
    if ((encoding & DW_EH_PE_signed) && bytes && bytes < 8 && number >> (8 * bytes - 1))
        number |= UINT64_MAX << (8 * bytes);
    return number;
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
            *address = segment.p_vaddr + 4 + read_number(header + 4, header[1]);
    }
    for (int i = 0; *address && gelf_getphdr(elf, i, &segment); i++) {
        uint64_t skipped = *address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && skipped < segment.p_filesz)
            return elf_getdata_rawchunk(elf, (int64_t)(segment.p_offset + skipped),
                                        segment.p_filesz - skipped, ELF_T_BYTE);
    }
    return NULL;
}

static void add_function(phi_ranges *functions, const Dwarf_FDE *entry, uint64_t entry_address,
                         uint8_t encoding)
{
    size_t bytes = encoded_bytes(encoding);
    if (entry->end < entry->start || (size_t)(entry->end - entry->start) < 2 * bytes)
        return;
    uint64_t start = read_number(entry->start, encoding);
    if (!start)
        return; /* the linker dropped its code */
    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        start += entry_address;
    phi_ranges_add(functions, start, start + read_number(entry->start + bytes, encoding), 0);
}

void phi_eh_frame_read(Elf *elf, phi_ranges *functions)
{
    GElf_Shdr header = {0};
    Elf_Scn *section = phi_elf_section(elf, ".eh_frame", &header);
    uint64_t address = header.sh_addr;
    Elf_Data *table = section ? elf_rawdata(section, NULL) : table_from_segments(elf, &address);
    const unsigned char *identity = (const unsigned char *)elf_getident(elf, NULL);
    phi_map encodings = {0};
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0, next = 0;
         table && table->d_buf && dwarf_next_cfi(identity, table, true, at, &next, &entry) == 0 &&
         next > at;
         at = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            *phi_map_put(&encodings, at) = address_encoding(&entry.cie);
            continue;
        }
        const uint64_t *encoding = phi_map_find(&encodings, entry.fde.CIE_pointer);
        uint64_t skipped = (uint64_t)(entry.fde.start - (const uint8_t *)table->d_buf);
        if (encoding)
            add_function(functions, &entry.fde, address + skipped, (uint8_t)*encoding);
    }
    phi_map_fini(&encodings);
    phi_ranges_seal(functions);
}
