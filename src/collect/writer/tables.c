#include "collect/writer/tables.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { NOTICES_MAX = 32, NEW_STACKS_MAX = 1 << 17, AFTER_STACKS_BYTES_MAX = 64 << 10 };

void phi_tables_init(phi_tables *tables, phi_output *output, phi_symbolizer *symbolizer)
{
    *tables = (phi_tables){.output = output,
                           .symbolizer = symbolizer,
                           .chunk.type = PHI_CHUNK_DEFINITIONS,
                           .thread_count = 1};
    phi_strings_intern(&tables->tags, "");
    phi_strings_intern(&tables->module_keys, "");
    *PHI_PUSH(&tables->module_files) = NULL;
    for (; tables->written_stacks < PHI_STACK_ROOTS; tables->written_stacks++)
        *PHI_PUSH(&tables->stacks) = (phi_stack){.parent = UINT32_MAX};
}

void phi_tables_fini(phi_tables *tables)
{
    for (size_t i = 0; i < tables->processes.count; i++) {
        free((char *)tables->processes.items[i].path);
        free((char *)tables->processes.items[i].unseen);
    }
    free(tables->processes.items);
    phi_chunk_fini(&tables->chunk);
    phi_strings_fini(&tables->module_keys);
    phi_strings_fini(&tables->build_ids);
    phi_map_fini(&tables->module_by_build);
    phi_drivers_fini(&tables->drivers);
    phi_strings_fini(&tables->tags);
    phi_strings_fini(&tables->notices);
    phi_strings_fini(&tables->caveats);
    phi_map_fini(&tables->locations);
    phi_map_fini(&tables->stack_by_call);
    free(tables->module_files.items);
    free(tables->new_locations.items);
    free(tables->addresses.items);
    free(tables->stacks.items);
    free(tables->after_stacks.items);
}

void phi_tables_flush(phi_tables *tables)
{
    size_t first = tables->written_stacks;
    if (first < tables->stacks.count)
        phi_define_stacks(&tables->chunk.columns[0], tables->stacks.items + first, first,
                          tables->stacks.count - first);
    if (tables->after_stacks.count)
        phi_put_data(&tables->chunk.columns[0], tables->after_stacks.items,
                     tables->after_stacks.count);
    tables->after_stacks.count = 0;
    if (tables->chunk.columns[0].count)
        phi_output_put(tables->output, &tables->chunk);
    if (tables->new_locations.count)
        phi_symbolizer_request(tables->symbolizer, tables->new_locations.items,
                               tables->new_locations.count);
    tables->written_stacks = tables->stacks.count;
    tables->new_locations.count = 0;
}

/* Where the next record goes. */
static phi_bytes *records(phi_tables *tables)
{
    if (tables->chunk.columns[0].count >= PHI_COLUMN_BYTES_FULL)
        phi_output_put(tables->output, &tables->chunk);
    return &tables->chunk.columns[0];
}

uint32_t phi_tables_module(phi_tables *tables, const char *identity, const char *path,
                           const char *build_id)
{
    uint32_t module = phi_strings_intern(&tables->module_keys, identity);
    if (module == tables->module_files.count) {
        *PHI_PUSH(&tables->module_files) =
            phi_symbolizer_add_file(tables->symbolizer, module, path, build_id);
        phi_define_module(records(tables), path, build_id);
    }
    return module;
}

void phi_tables_find_drivers(phi_tables *tables, uint32_t module, int fd, const char *path,
                             uint32_t loaded)
{
    phi_drivers *drivers = &tables->drivers;
    if (module < drivers->modules.count)
        return;
    phi_elf_file *file = fd >= 0 ? phi_elf_file_open(fd, NULL, path, "") : NULL;
    phi_drivers_add(drivers, module, path, file, loaded);
    phi_elf_file_close(file);

    PHI_AUTO bool *were_drivers = phi_zalloc(module + 1, sizeof *were_drivers);
    for (uint32_t i = 0; i <= module; i++)
        were_drivers[i] = drivers->modules.items[i].is_driver;
    phi_drivers_decide(drivers);
    for (uint32_t i = 0; i <= module; i++) {
        if (drivers->modules.items[i].is_driver == were_drivers[i])
            continue;
        phi_define_driver(records(tables), i, !were_drivers[i]);
        if (tables->module_files.items[i])
            phi_symbolizer_set_driver(tables->module_files.items[i], !were_drivers[i]);
    }
}

uint32_t phi_tables_location(phi_tables *tables, uint32_t module, uint64_t offset)
{
    /* An offset within a module has at most 40 bits; an address in none may have all 64. */
    uint64_t key = module ? (uint64_t)1 << 63 | (uint64_t)module << 40 | offset : offset << 1 >> 1;
    uint64_t *number = phi_map_put(&tables->locations, key);
    if (!*number) {
        *number = tables->locations.count;
        phi_define_location(records(tables), module, offset);
        *PHI_PUSH(&tables->addresses) = (phi_code_address){module, offset};
        *PHI_PUSH(&tables->new_locations) =
            (phi_name_request){.file = tables->module_files.items[module], .offset = offset};
    }
    return (uint32_t)(*number - 1);
}

uint32_t phi_tables_script_location(phi_tables *tables, uint64_t offset, uint64_t into_function,
                                    phi_symbol symbol)
{
    if (!tables->script_module) {
        tables->script_module = phi_strings_intern(&tables->module_keys, PHI_SCRIPT_MODULE);
        *PHI_PUSH(&tables->module_files) = NULL;
        phi_define_module(records(tables), PHI_SCRIPT_MODULE, "");
        phi_tables_find_drivers(tables, tables->script_module, -1, PHI_SCRIPT_MODULE, 0);
    }
    size_t known = tables->addresses.count;
    uint32_t location = phi_tables_location(tables, tables->script_module, offset);
    if (location == known)
        tables->new_locations.items[tables->new_locations.count - 1] =
            (phi_name_request){.offset = offset,
                               .script = {phi_strdup(symbol.function), phi_strdup(symbol.file),
                                          symbol.line, (uint32_t)into_function}};
    return location;
}

uint32_t phi_tables_stack(phi_tables *tables, uint32_t parent, uint32_t location)
{
    /* Most stacks directly follow their parents, and those stay out of the map. */
    size_t next = (size_t)parent + 1, count = tables->stacks.count;
    if (next < count && tables->stacks.items[next].parent == parent &&
        tables->stacks.items[next].location == location)
        return (uint32_t)next;
    if (next < count) {
        uint64_t *number = phi_map_put(&tables->stack_by_call, (uint64_t)parent << 32 | location);
        if (*number)
            return (uint32_t)*number;
        *number = count;
    }
    if (count - tables->written_stacks == NEW_STACKS_MAX)
        phi_tables_flush(tables);
    *PHI_PUSH(&tables->stacks) = (phi_stack){parent, location};
    return (uint32_t)count;
}

static phi_bytes *records_after_stacks(phi_tables *tables)
{
    if (tables->after_stacks.count >= AFTER_STACKS_BYTES_MAX ||
        tables->stacks.count - tables->written_stacks == NEW_STACKS_MAX)
        phi_tables_flush(tables);
    return &tables->after_stacks;
}

uint32_t phi_tables_resource(phi_tables *tables, phi_resource resource)
{
    phi_bytes *out = records_after_stacks(tables);
    phi_stack copy = tables->stacks.items[resource.site];
    resource.stack = (uint32_t)tables->stacks.count;
    *PHI_PUSH(&tables->stacks) = copy;
    phi_define_resource(out, &resource);
    return resource.stack;
}

void phi_tables_revise(phi_tables *tables, uint64_t block, phi_revision revision)
{
    phi_define_revision(records_after_stacks(tables), block, revision);
}

uint32_t phi_tables_thread(phi_tables *tables, phi_thread thread)
{
    if (!thread.first)
        thread.first = tables->thread_count;
    phi_define_thread(records(tables), &thread);
    return tables->thread_count++;
}

uint32_t phi_tables_process(phi_tables *tables, const phi_process *process)
{
    phi_define_process(records(tables), process);
    phi_process *copy = PHI_PUSH(&tables->processes);
    *copy = *process;
    copy->path = phi_strdup(process->path);
    copy->name = basename(copy->path);
    copy->unseen = phi_strdup(process->unseen);
    copy->command = copy->quoted_command = "";
    return (uint32_t)tables->processes.count - 1;
}

void phi_tables_ending(phi_tables *tables, uint32_t process)
{
    phi_define_ending(records(tables), process, &tables->processes.items[process]);
}

uint16_t phi_tables_tag(phi_tables *tables, const char *name)
{
    size_t known = tables->tags.texts.count;
    if (known > UINT16_MAX) {
        uint32_t tag;
        if (phi_strings_find(&tables->tags, name, &tag))
            return (uint16_t)tag;
        phi_tables_warn(tables, PHI_EVERY_PROCESS, PHI_CAVEAT_INEXACT,
                        "the game pushed more than 65,535 different system names; "
                        "blocks under the rest have no tag");
        return 0;
    }
    uint32_t tag = phi_strings_intern(&tables->tags, name);
    if (tag == known)
        phi_define_text(records(tables), PHI_DEFINE_TAG, name);
    return (uint16_t)tag;
}

void phi_tables_missed_marks(phi_tables *tables) { phi_define_missed_marks(records(tables)); }

void phi_tables_notice(phi_tables *tables, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    size_t known = tables->notices.texts.count;
    if (known < NOTICES_MAX && phi_strings_intern(&tables->notices, text) == known) {
        phi_define_text(records(tables), PHI_DEFINE_NOTICE, text);
        phi_say("%s", text);
    }
}

void phi_tables_caveat(phi_tables *tables, uint32_t process, enum phi_caveat_kind kind,
                       const char *text)
{
    PHI_AUTO char *key = phi_format("%u %s", process, text);
    size_t known = tables->caveats.texts.count;
    if (phi_strings_intern(&tables->caveats, key) == known)
        phi_define_caveat(records(tables), &(phi_recorded_caveat){process, kind, text});
}

void phi_tables_warn(phi_tables *tables, uint32_t process, enum phi_caveat_kind kind,
                     const char *format, ...)
{
    phi_error message;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message.text, sizeof message.text, format, arguments);
    va_end(arguments);
    phi_tables_notice(tables, "%s", message.text);
    phi_tables_caveat(tables, process, kind, message.text);
}
