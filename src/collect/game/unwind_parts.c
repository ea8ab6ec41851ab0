#include "collect/game/unwind_parts.h"

#include "collect/game/heartbeat.h"
#include "util/search.h"

#include <dwarf.h>

/* Parts are aligned groups of this many functions, halved until they fit, so none overlap. */
enum { FUNCTIONS_MAX = 512 };

/* Returns false if there is no room. */
static bool append(phi_unwind_part *part, const phi_frame_entry *entry)
{
    size_t words = phi_part_function_words((size_t)entry->initial_bytes + entry->instruction_bytes);
    if (words > PHI_PART_WORDS - part->word_count)
        return false;

    /* An address that is relative to its place in the section would be misread. */
    const phi_part_function head = {.start = entry->start + part->bias,
                                    .size = entry->end - entry->start,
                                    .initial_bytes = (uint16_t)entry->initial_bytes,
                                    .instruction_bytes = (uint16_t)entry->instruction_bytes,
                                    .data_scale = entry->data_scale,
                                    .code_scale = entry->code_scale,
                                    .encoding =
                                        entry->encoding & 0x70 ? DW_EH_PE_omit : entry->encoding,
                                    .is_signal_frame = entry->is_signal_frame,
                                    .is_from_prologue = entry->is_from_prologue};
    char *to = mempcpy(part->words + part->word_count, &head, sizeof head);
    memcpy(mempcpy(to, entry->initial, entry->initial_bytes), entry->instructions,
           entry->instruction_bytes);
    part->word_count += words;
    return true;
}

static bool fill(phi_unwind_part *part, const phi_unwind_table *table, size_t first, size_t end)
{
    part->word_count = 0;
    phi_frame_entry entry;
    uint8_t room[PHI_PROLOGUE_CFI_BYTES];
    for (size_t i = first; i < end; i++)
        if (phi_unwind_table_get(table, i, &entry, room) && !append(part, &entry))
            return false;
    return true;
}

bool phi_unwind_part_write(phi_code_map *code, uint64_t address, phi_unwind_part *shared)
{
    const phi_loaded_module *loaded = phi_code_map_module_at(code, address);
    if (!loaded)
        return false;
    phi_tables *tables = code->tables;
    phi_heartbeat_keep_alive(true);
    const phi_unwind_table *table =
        phi_symbolizer_unwind_table(tables->symbolizer, tables->module_files.items[loaded->module]);
    phi_heartbeat_keep_alive(false);

    /* A function that alone is too large is left out. */
    PHI_AUTO phi_unwind_part *part = phi_zalloc(1, sizeof *part);
    part->bias = loaded->bias;
    size_t count = phi_unwind_table_count(table), first, end, group = 2 * (size_t)FUNCTIONS_MAX;
    size_t wanted =
        PHI_FIRST_WHERE(i, 1, count, phi_unwind_table_start(table, i) > address - loaded->bias) - 1;
    do {
        group /= 2;
        first = wanted - wanted % group;
        end = PHI_MIN(first + group, count);
    } while (!fill(part, table, first, end) && group > 1);

    uint64_t from = first ? phi_unwind_table_start(table, first) : 0;
    uint64_t to = end < count ? phi_unwind_table_start(table, end) : UINT64_MAX;
    part->start = PHI_MAX(from + loaded->bias, loaded->start);
    part->end = PHI_MIN(to, loaded->end - loaded->bias) + loaded->bias;
    part->checksum = phi_part_checksum(part);
    memcpy(shared, part, phi_part_bytes(part->word_count));
    return true;
}
