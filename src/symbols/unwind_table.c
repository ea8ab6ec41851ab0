#include "symbols/unwind_table.h"

#include "symbols/go_table.h"
#include "symbols/locate.h"
#include "symbols/symtab.h"
#include "util/sort.h"

#include "util/text.h"
#include <dwarf.h>
#include <string.h>
#include <unistd.h>

struct phi_unwind_table {
    phi_elf_file *module, *debug; /* either may be NULL */
    Elf *mini;
    void *mini_bytes;
    PHI_VECTOR(phi_frame_entry) entries; /* those from symbols have only their bounds */
};

static void add_entry(void *table, const phi_frame_entry *entry)
{
    *PHI_PUSH(&((phi_unwind_table *)table)->entries) = *entry;
}

static void describe(phi_frame_entry *entry, phi_cfi_bytes cfi)
{
    entry->initial = entry->instructions = cfi.at;
    entry->instruction_bytes = (uint32_t)(cfi.end - cfi.at);
    entry->data_scale = -8;
}

static bool has_only_bounds(const phi_frame_entry *entry)
{
    return entry->is_from_prologue && !entry->instructions;
}

static void add_debug_frame(phi_unwind_table *table, Elf *elf)
{
    GElf_Shdr header;
    Elf_Scn *section = phi_elf_section(elf, ".debug_frame", &header);
    if (section && header.sh_flags & SHF_COMPRESSED)
        phi_elf_unpack_section(table->module, section, &header);
    if (section && header.sh_flags & SHF_COMPRESSED && elf_compress(section, 0, 0) < 0)
        return;
    if (!section && (section = phi_elf_section(elf, ".zdebug_frame", &header)) &&
        elf_compress_gnu(section, 0, 0) < 0)
        return;
    phi_debug_frame_visit(elf, elf_getdata(section, NULL), add_entry, table);
}

static size_t prologue_bytes(const phi_unwind_table *table, uint64_t start, uint64_t end,
                             phi_cfi_bytes *cfi, uint8_t *room)
{
    uint8_t code[48];
    uint64_t offset;
    ssize_t got =
        phi_elf_offset_of(table->module->elf, start, &offset)
            ? pread(table->module->fd, code, PHI_MIN(sizeof code, end - start), (off_t)offset)
            : 0;
    return got > 0 && phi_elf_file_unchanged(table->module)
               ? phi_frame_pointer_prologue(code, (size_t)got, cfi, room)
               : 0;
}

/* Go keeps the frame pointer in every function that calls, also while cgo has moved to the system
 * stack. Its .debug_frame knows nothing of that move, and is gone once the program is stripped. */
static void add_go_function(void *table, const char *name, uint64_t start, uint64_t end)
{
    /* Below these is no caller, or the frame pointer of a goroutine that may be running again. */
    static const char *const outermost[] = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go",
                                            "runtime.mcall", "runtime.morestack"};
    static const uint8_t no_caller[] = {DW_CFA_undefined, PHI_REGISTER_RETURN};

    /* Go's own linker lists C functions too. The two exceptions are how C calls back into Go. */
    bool is_crosscall = strcmp(name, "crosscall2") == 0;
    if (!strchr(name, '.') && !is_crosscall && !phi_text_starts(name, "_cgoexp_"))
        return;

    uint8_t room[PHI_PROLOGUE_CFI_BYTES];
    phi_cfi_bytes cfi = phi_go_frame_cfi();
    if (is_crosscall)
        cfi = phi_go_crosscall_cfi(prologue_bytes(table, start, end, &cfi, room));
    for (size_t i = 0; i < PHI_COUNT(outermost); i++)
        if (strcmp(name, outermost[i]) == 0)
            cfi = (phi_cfi_bytes){no_caller, no_caller + sizeof no_caller, false};
    phi_frame_entry entry = {.start = start, .end = end, .is_from_prologue = true};
    describe(&entry, cfi);
    add_entry(table, &entry);
}

static void add_symbols(phi_unwind_table *table)
{
    const phi_elf_file *file =
        table->debug && phi_has_symtab(table->debug) ? table->debug : table->module;
    phi_symtab symbols = {0};
    phi_symtab_read(&symbols, file->elf);
    for (size_t i = 0; i < symbols.ranges.count; i++) {
        const phi_range *range = &symbols.ranges.items[i];
        if (!symbols.entries.items[range->value].sizeless)
            add_entry(table, &(phi_frame_entry){.start = range->start,
                                                .end = range->end,
                                                .is_from_prologue = true});
    }
    phi_symtab_fini(&symbols);
}

/* Of two that overlap, a real description wins over a symbol, and otherwise the first. */
static void put_in_order(phi_unwind_table *table)
{
    phi_frame_entry *entries = table->entries.items;
    phi_sort_stably(entries, table->entries.count, sizeof *entries);
    size_t kept = 0;
    for (size_t i = 0; i < table->entries.count; i++) {
        if (!kept || entries[kept - 1].end <= entries[i].start)
            entries[kept++] = entries[i];
        else if (has_only_bounds(&entries[kept - 1]) && !has_only_bounds(&entries[i]))
            entries[kept - 1] = entries[i];
    }
    table->entries.count = kept;
}

phi_unwind_table *phi_unwind_table_open(const phi_symbols_desc *desc)
{
    phi_unwind_table *table = phi_zalloc(1, sizeof *table);
    if (!(table->module = phi_locate_module(desc)))
        return table;
    Elf *elf = table->module->elf;
    phi_go_table_visit(elf, add_go_function, table);
    phi_eh_frame_visit(elf, add_entry, table);
    add_debug_frame(table, elf);
    if ((table->debug = phi_locate_debug(desc, table->module)))
        add_debug_frame(table, table->debug->elf);
    table->mini_bytes = phi_elf_unpack_mini(elf, &table->mini);
    if (table->mini)
        add_debug_frame(table, table->mini);
    add_symbols(table);
    if (!phi_elf_file_unchanged(table->module) ||
        (table->debug && !phi_elf_file_unchanged(table->debug)))
        table->entries.count = 0;
    put_in_order(table);
    return table;
}

size_t phi_unwind_table_count(const phi_unwind_table *table) { return table->entries.count; }

uint64_t phi_unwind_table_start(const phi_unwind_table *table, size_t index)
{
    return table->entries.items[index].start;
}

bool phi_unwind_table_get(const phi_unwind_table *table, size_t index, phi_frame_entry *entry,
                          uint8_t room[PHI_PROLOGUE_CFI_BYTES])
{
    *entry = table->entries.items[index];
    if (!has_only_bounds(entry))
        return true;
    phi_cfi_bytes cfi = {0};
    size_t skipped = prologue_bytes(table, entry->start, entry->end, &cfi, room);
    entry->start += skipped;
    describe(entry, cfi);
    return skipped != 0;
}

void phi_unwind_table_close(phi_unwind_table *table)
{
    if (!table)
        return;
    elf_end(table->mini);
    phi_elf_file_close(table->debug);
    phi_elf_file_close(table->module);
    free(table->mini_bytes);
    free(table->entries.items);
    free(table);
}
