/* The stacks and names of a panorama, each written once and referred to by its number.
 *
 * It keeps the page's size bounded: past a first budget it shortens new stacks and names, and past
 * a second one it leaves new names out. So write what matters most first. */
#ifndef PHI_PRESENT_PAGE_CATALOG_H
#define PHI_PRESENT_PAGE_CATALOG_H

#include "present/stacks.h"

enum { PHI_CATALOG_LEADS = 4 }; /* the call sites that sum a stack up in a table */

typedef struct {
    char *label, *function; /* `function` is "" if it adds nothing, or was left out */
    const char *module;
} phi_catalog_name;

typedef struct {
    const phi_call_site *call;
    uint32_t name, file;
} phi_catalog_call_site;

typedef struct {
    size_t first, leads, count; /* in `numbers`: the call sites of its summary, then those of all */
    size_t wrappers, omitted;
    char *resource; /* NULL unless it is of the heap gpu */
} phi_catalog_stack;

/* Start as {.source = call sites}. */
typedef struct {
    phi_callstacks *source;
    PHI_VECTOR(phi_catalog_name) names;
    PHI_VECTOR(phi_catalog_call_site) calls;
    PHI_VECTOR(phi_catalog_stack) stacks;
    PHI_VECTOR(uint32_t) numbers;
    phi_strings files;
    phi_map name_numbers, call_site_numbers, stack_numbers;
    phi_map looks; /* by stack: what phi_page_look gave */
    size_t spent_bytes;
    uint64_t shortened; /* names and stacks */
} phi_catalog;

/* A catalog with a small budget, for a part of the page that has few stacks. */
phi_catalog phi_catalog_minor(phi_callstacks *callstacks);

/* The number of the call site's function; NULL stands for no stack. */
uint32_t phi_catalog_function(phi_catalog *catalog, const phi_call_site *call);

/* Writes the stack's number. */
void phi_catalog_refer(phi_catalog *catalog, phi_json *json, const char *key, uint32_t stack);

/* Writes the tables as the member "catalog", and releases them. */
void phi_catalog_finish(phi_catalog *catalog, phi_json *json);

#endif
