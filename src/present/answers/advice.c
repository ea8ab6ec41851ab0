#include "present/advice_text.h"
#include "present/answers/answers.h"
#include "present/gpu_text.h"
#include <stdlib.h>
#include <string.h>

enum { USUAL_ITEMS = 10, USUAL_WITHHELD = 3, TEXT_COLUMNS = 92 };

/* Indents each line, and breaks long ones between words. */
static void print_text(enum phi_style style, int indent, const char *text)
{
    while (*text) {
        size_t length = strcspn(text, "\n");
        const char *space = length > TEXT_COLUMNS ? memrchr(text, ' ', TEXT_COLUMNS) : NULL;
        if (space)
            length = (size_t)(space - text);
        phi_line(style, "%*s%.*s", indent, "", (int)length, text);
        text += length + (text[length] != '\0');
    }
}

static void print_and_free(enum phi_style style, int indent, char *text)
{
    print_text(style, indent, text);
    free(text);
}

static void print_call_site(const phi_advice_result *all, const phi_view *view,
                            const phi_advice_item *item)
{
    size_t depth = PHI_MAX(view->depth, item->callers + 1);
    PHI_AUTO char *text = phi_stack_text(all->query.scope->callstacks, item->stack, depth, 3);
    fputs(text, stdout);
    if (item->stacks.count > 1)
        phi_line(PHI_DIM, "   and %s more stack%s from the same place",
                 phi_show_count(item->stacks.count - 1).text, phi_plural(item->stacks.count - 1));
}

static void print_item(const phi_advice_result *all, const phi_view *view, size_t index)
{
    const phi_advice *advice = &all->advice;
    const phi_advice_item *item = &advice->items.items[index];
    phi_shown calls = phi_show_count(item->saves.blocks);
    if (item->kind == PHI_ADVICE_FLYWEIGHT)
        phi_heading("%zu. flyweight: saves %s of memory and about %s calls", index + 1,
                    phi_show_bytes(item->saves.bytes).text, calls.text);
    else if (item->kind >= PHI_ADVICE_COMPRESS)
        phi_heading("%zu. %s: saves %s of memory", index + 1, phi_advice_name(item->kind),
                    phi_show_bytes(item->saves.bytes).text);
    else
        phi_heading("%zu. %s: saves %s calls (%s)", index + 1, phi_advice_name(item->kind),
                    calls.text, phi_show_share(item->saves.blocks, advice->allocations).text);
    print_call_site(all, view, item);
    print_and_free(PHI_PLAIN, 3, phi_advice_evidence(advice, item));
    phi_texts cautions = phi_advice_cautions(advice, item);
    for (size_t i = 0; i < cautions.count; i++)
        print_text(PHI_YELLOW, 3, cautions.items[i]);
    phi_texts_fini(&cautions);
    if (item->kind >= PHI_ADVICE_KEEP)
        return print_and_free(PHI_GREEN, 3, phi_gpu_advice_remedy(advice, item));
    putchar('\n');
    print_and_free(PHI_GREEN, 7, phi_advice_code(advice, item));
}

static void print_verdict(const phi_advice *advice)
{
    const phi_scope *scope = advice->scope;
    if (advice->items.count && scope->heap.kind == &phi_gpu_kind)
        phi_heading("%s change%s would save GPU memory or calls",
                    phi_show_count(advice->items.count).text, phi_plural(advice->items.count));
    else if (advice->items.count)
        phi_heading("%s edit%s would remove %s of %s allocations (%s)",
                    phi_show_count(advice->items.count).text, phi_plural(advice->items.count),
                    phi_show_count(advice->saves_calls).text,
                    phi_show_count(advice->allocations).text,
                    phi_show_share(advice->saves_calls, advice->allocations).text);
    else if (!phi_steady_count(phi_scope_steady(scope)))
        phi_heading("No advice: no %s follows warm-up", phi_frame_word(scope));
    else if (phi_scope_sample_bytes(scope) && !advice->withheld.count)
        phi_heading("No advice from these samples; a smaller --sample, or none, may find some");
    else if (advice->withheld.count)
        phi_heading("No advice: nothing can be changed safely as it is");
    else
        phi_heading("No advice: nothing is worth changing");
}

static void print_advice(const phi_advice_result *all, const phi_view *view)
{
    const phi_advice *advice = &all->advice;
    phi_print_title(&all->query);
    print_verdict(advice);
    size_t shown = PHI_MIN(advice->items.count, phi_view_rows(view, USUAL_ITEMS));
    for (size_t i = 0; i < shown; i++)
        print_item(all, view, i);

    size_t withheld = PHI_MIN(advice->withheld.count, phi_view_rows(view, USUAL_WITHHELD));
    for (size_t i = 0; i < withheld; i++) {
        const phi_advice_item *item = &advice->withheld.items[i];
        phi_heading("Not for an arena: %s calls", phi_show_count(item->saves.blocks).text);
        print_call_site(all, view, item);
        print_and_free(PHI_YELLOW, 3, phi_advice_objection(advice, item));
    }
    putchar('\n');
    size_t hidden = advice->items.count - shown + advice->withheld.count - withheld;
    if (hidden)
        phi_line(PHI_DIM, "--top all shows %s more.", phi_show_count(hidden).text);
    if (advice->foreign_allocations)
        phi_line(PHI_DIM,
                 "The driver and installed libraries made %s allocation%s (%s), and get no advice.",
                 phi_show_count(advice->foreign_allocations).text,
                 phi_plural(advice->foreign_allocations),
                 phi_show_share(advice->foreign_allocations, advice->allocations).text);
    if (advice->scope->heap.kind == &phi_script_kind || advice->scope->heap.kind == &phi_gpu_kind)
        return;
    if (advice->scope->trace->resources.list.count)
        phi_line(PHI_DIM, "--heap gpu gives advice on textures and buffers.");
    if (shown)
        phi_line(PHI_DIM, "The code needs <panoheap/engine.h> and libpanoheap-engine.");
    if (phi_scope_sample_bytes(advice->scope))
        phi_line(PHI_DIM, "Growing buffers and identical blocks show only without --sample.");
    else if (!advice->scans.moments.count)
        phi_line(PHI_DIM, "To find identical blocks too, record with --scan or --scan-at FRAME.");
}

static void write_figures(phi_json *json, const phi_advice_item *item)
{
    const phi_growth *growth = &item->usage.growth;
    if (item->kind <= PHI_ADVICE_POOL)
        phi_json_uint(json, "threads", item->demand.threads);
    if (item->kind == PHI_ADVICE_POOL) {
        phi_json_uint(json, "capacity", phi_advice_capacity(item));
        phi_json_uint(json, "item_bytes", item->usage.max_size);
        phi_json_uint(json, "peak_blocks", item->demand.peak_blocks);
        phi_json_uint(json, "peak_frame", item->demand.peak_frame);
    } else if (item->kind == PHI_ADVICE_RESERVE) {
        phi_json_uint(json, "final_bytes", growth->final_bytes);
        phi_json_uint(json, "copied_bytes", growth->copied_bytes);
        phi_json_uint(json, "buffers", growth->buffers);
        phi_json_uint(json, "steps", growth->steps);
        phi_json_uint(json, "realloc_steps", growth->realloc_steps);
    } else if (item->kind == PHI_ADVICE_FLYWEIGHT) {
        phi_json_uint(json, "distinct_values", item->distinct);
        phi_json_uint(json, "live_blocks", item->live.blocks);
        phi_json_uint(json, "live_bytes", item->live.bytes);
        phi_json_uint(json, "scan_frame", item->scan_frame);
    } else if (item->kind >= PHI_ADVICE_COMPRESS) {
        phi_json_uint(json, "live_blocks", item->live.blocks);
        phi_json_uint(json, "live_bytes", item->live.bytes);
        if (item->kind == PHI_ADVICE_UNLOAD)
            phi_json_uint(json, "leaking_levels", item->levels);
    } else if (item->kind >= PHI_ADVICE_KEEP) {
        phi_json_uint(json, "frames", item->demand.active_frames);
    } else if (item->kind != PHI_ADVICE_REUSE) {
        phi_json_uint(json, "arena_bytes", phi_advice_arena_bytes(item));
        phi_json_uint(json, "frame_bytes", item->demand.frame_bytes);
        phi_json_uint(json, "peak_frame", item->demand.fullest_frame);
    }
}

static void write_call_site(phi_json *json, const phi_advice *advice, const phi_advice_item *item)
{
    phi_json_uint(json, "allocations", item->usage.allocated.blocks);
    phi_json_error(json, "error_bytes",
                   phi_error_bytes(phi_scope_sample_bytes(advice->scope), item->usage.variance));
    phi_json_uint(json, "steady_allocations", item->usage.steady_calls);
    phi_json_uint(json, "min_size", item->usage.min_size);
    phi_json_uint(json, "max_size", item->usage.max_size);
    phi_json_uint(json, "longest_life_frames", item->usage.longest_frames);
    phi_json_uint(json, "outlived_blocks", item->outlived_blocks);
    phi_json_uint(json, "stack_count", item->stacks.count);
    phi_json_uint(json, "callers", item->callers);
    phi_json_owner(json, advice->scope->callstacks, item->stack);
}

static void write_item(phi_json *json, const phi_advice *advice, const phi_advice_item *item)
{
    phi_json_object(json, NULL);
    phi_json_string(json, "kind", phi_advice_name(item->kind));
    phi_json_uint(json, "saves_calls", item->saves.blocks);
    phi_json_uint(json, "saves_bytes", item->saves.bytes);
    write_figures(json, item);
    phi_json_remedy(json, advice, item);
    write_call_site(json, advice, item);
    phi_json_end(json);
}

static void write_advice(phi_json *json, const phi_advice *advice, size_t top)
{
    phi_json_uint(json, "allocations", advice->allocations);
    phi_json_uint(json, "foreign_allocations", advice->foreign_allocations);
    phi_json_uint(json, "saves_calls", advice->saves_calls);
    phi_json_bool(json, "scanned", advice->scans.moments.count != 0);
    phi_json_uint(json, "advice_count", advice->items.count);
    phi_json_array(json, "advice");
    for (size_t i = 0; i < PHI_MIN(advice->items.count, top); i++)
        write_item(json, advice, &advice->items.items[i]);
    phi_json_end(json);

    phi_json_array(json, "withheld");
    for (size_t i = 0; i < PHI_MIN(advice->withheld.count, top); i++) {
        const phi_advice_item *item = &advice->withheld.items[i];
        phi_json_object(json, NULL);
        phi_json_string(json, "unsafe_kind", phi_advice_name(item->kind));
        phi_json_owned(json, "reason", phi_advice_objection(advice, item));
        write_call_site(json, advice, item);
        phi_json_end(json);
    }
    phi_json_end(json);
}

void phi_present_advice(const phi_advice_result *all, const phi_view *view)
{
    if (view->json) {
        phi_json json = phi_json_start(&all->query);
        write_advice(&json, &all->advice, view->top);
        phi_json_end(&json);
    } else {
        print_advice(all, view);
    }
}
