#include "present/page/catalog.h"

#include "present/resources.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    SHORTEN_FROM_BYTES = 1600 << 10,
    OMIT_FROM_BYTES = 2000 << 10,
    ENTRY_BYTES = 32, /* what a name or a call site costs besides its text */
    NUMBER_BYTES = 6,
    LABEL_WIDTH = 100,
    TEXT_WIDTH = 4000,
    MINOR_BYTES = 100 << 10,
    SHORT_STACK = 8,
};

enum { KEY_NO_STACK, KEY_OMITTED, KEYS_RESERVED };

phi_catalog phi_catalog_minor(phi_callstacks *callstacks)
{
    return (phi_catalog){.source = callstacks, .spent_bytes = SHORTEN_FROM_BYTES - MINOR_BYTES};
}

/* Charges for the text as the page will hold it, where markup and backslashes are escaped. */
static char *take_text(phi_catalog *catalog, const char *text, size_t width)
{
    char *printable = phi_text_printable(text), *fitted = phi_text_fit(printable, width);
    free(printable);
    for (const char *at = fitted; *at; at++)
        catalog->spent_bytes += strchr("<\\\"", *at) ? 6 : 1;
    return fitted;
}

static phi_catalog_name name_of(phi_catalog *catalog, const phi_call_site *call)
{
    PHI_AUTO char *label = phi_call_site_label(call);
    phi_catalog_name name = {take_text(catalog, label, LABEL_WIDTH), .module = ""};
    PHI_AUTO char *in_full = !call              ? NULL
                             : call->guess_kind ? phi_call_site_evidence(call)
                                                : phi_strdup(call->function);
    bool has_more = call && strcmp(in_full, name.label) != 0;
    bool is_shortened = has_more && catalog->spent_bytes > SHORTEN_FROM_BYTES;
    catalog->shortened += is_shortened;
    name.function = take_text(catalog, has_more && !is_shortened ? in_full : "", TEXT_WIDTH);
    if (call && (call->named || call->guess_kind))
        name.module = call->named ? call->module->name : "guessed";
    catalog->spent_bytes += ENTRY_BYTES + strlen(name.module);
    return name;
}

uint32_t phi_catalog_function(phi_catalog *catalog, const phi_call_site *call)
{
    uint64_t key = call ? (uint64_t)call->name + KEYS_RESERVED : KEY_NO_STACK;
    if (catalog->spent_bytes > OMIT_FROM_BYTES && !phi_map_find(&catalog->name_numbers, key)) {
        key = KEY_OMITTED;
        catalog->shortened++;
    }
    size_t number = phi_map_number(&catalog->name_numbers, key) - 1;
    if (number == catalog->names.count)
        *PHI_PUSH(&catalog->names) =
            key == KEY_OMITTED
                ? (phi_catalog_name){phi_strdup("[name left out]"), phi_strdup(""), ""}
                : name_of(catalog, call);
    return (uint32_t)number;
}

static void add_call_site(phi_catalog *catalog, const phi_call_site *call)
{
    size_t number = phi_map_number(&catalog->call_site_numbers, (uintptr_t)call) - 1;
    *PHI_PUSH(&catalog->numbers) = (uint32_t)number;
    catalog->spent_bytes += NUMBER_BYTES;
    if (number < catalog->calls.count)
        return;
    size_t known_files = catalog->files.texts.count;
    const char *path = catalog->spent_bytes > OMIT_FROM_BYTES ? "" : call->file;
    uint32_t file = phi_strings_intern(&catalog->files, path);
    catalog->spent_bytes += ENTRY_BYTES + (file == known_files ? strlen(path) : 0);
    uint32_t name = phi_catalog_function(catalog, call);
    *PHI_PUSH(&catalog->calls) = (phi_catalog_call_site){call, name, file};
}

static void add_stack(phi_catalog *catalog, uint32_t stack)
{
    PHI_AUTO phi_call_site_list leads = {0};
    phi_stack_visible(catalog->source, stack, PHI_CATALOG_LEADS, &leads);
    phi_callstack path = phi_callstack_of(catalog->source, stack);
    size_t first = 0, end = path.count;
    if (catalog->spent_bytes > SHORTEN_FROM_BYTES) {
        first = path.wrappers;
        end = PHI_MIN(end, first + SHORT_STACK);
        catalog->shortened += end - first < path.count;
    }
    PHI_AUTO char *resource = phi_resource_title(catalog->source, stack);
    *PHI_PUSH(&catalog->stacks) =
        (phi_catalog_stack){catalog->numbers.count,
                            leads.count,
                            end - first,
                            path.wrappers - first,
                            path.count - end,
                            resource ? take_text(catalog, resource, LABEL_WIDTH) : NULL};
    for (size_t i = 0; i < leads.count; i++)
        add_call_site(catalog, leads.items[i]);
    for (size_t i = first; i < end; i++)
        add_call_site(catalog, path.calls[i]);
}

void phi_catalog_refer(phi_catalog *catalog, phi_json *json, const char *key, uint32_t stack)
{
    size_t number = phi_map_number(&catalog->stack_numbers, stack) - 1;
    if (number == catalog->stacks.count)
        add_stack(catalog, stack);
    phi_json_uint(json, key, number);
}

static void write_numbers(const phi_catalog *catalog, phi_json *json, const char *key, size_t first,
                          size_t count)
{
    phi_json_array(json, key);
    for (size_t i = first; i < first + count; i++)
        phi_json_uint(json, NULL, catalog->numbers.items[i]);
    phi_json_end(json);
}

static void write_stacks(const phi_catalog *catalog, phi_json *json)
{
    phi_json_array(json, "stacks");
    for (size_t i = 0; i < catalog->stacks.count; i++) {
        const phi_catalog_stack *stack = &catalog->stacks.items[i];
        phi_json_object(json, NULL);
        write_numbers(catalog, json, "leads", stack->first, stack->leads);
        write_numbers(catalog, json, "places", stack->first + stack->leads, stack->count);
        phi_json_uint(json, "wrappers", stack->wrappers);
        phi_json_uint(json, "omitted", stack->omitted);
        if (stack->resource)
            phi_json_string(json, "resource", stack->resource);
        free(stack->resource);
        phi_json_end(json);
    }
    phi_json_end(json);
}

/* Each is [name, file, line, offset, inlined]. */
static void write_call_sites(const phi_catalog *catalog, phi_json *json)
{
    phi_json_array(json, "places");
    for (size_t i = 0; i < catalog->calls.count; i++) {
        const phi_catalog_call_site *entry = &catalog->calls.items[i];
        phi_json_array(json, NULL);
        phi_json_uint(json, NULL, entry->name);
        phi_json_uint(json, NULL, entry->file);
        phi_json_uint(json, NULL, entry->call->line);
        phi_json_uint(json, NULL, entry->call->offset);
        phi_json_uint(json, NULL, entry->call->inlined);
        phi_json_end(json);
    }
    phi_json_end(json);
}

void phi_catalog_finish(phi_catalog *catalog, phi_json *json)
{
    phi_json_object(json, "catalog");
    phi_json_uint(json, "shortened", catalog->shortened);
    write_stacks(catalog, json);
    write_call_sites(catalog, json);
    phi_json_array(json, "files");
    for (size_t i = 0; i < catalog->files.texts.count; i++)
        phi_json_string(json, NULL, catalog->files.texts.items[i]);
    phi_json_end(json);
    phi_json_array(json, "names");
    for (size_t i = 0; i < catalog->names.count; i++) {
        phi_catalog_name *name = &catalog->names.items[i];
        phi_json_array(json, NULL);
        phi_json_string(json, NULL, name->label);
        phi_json_string(json, NULL, name->function);
        phi_json_string(json, NULL, name->module);
        phi_json_end(json);
        free(name->label);
        free(name->function);
    }
    phi_json_end(json);
    phi_json_end(json);

    free(catalog->names.items);
    free(catalog->calls.items);
    free(catalog->stacks.items);
    free(catalog->numbers.items);
    phi_strings_fini(&catalog->files);
    phi_map_fini(&catalog->name_numbers);
    phi_map_fini(&catalog->call_site_numbers);
    phi_map_fini(&catalog->stack_numbers);
    phi_map_fini(&catalog->looks);
}
