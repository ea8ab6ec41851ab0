/* Says why an item is advised, and what to check before following it. */
#include "present/advice_text.h"

#include "attribute/names.h"
#include "attribute/wrappers.h"
#include "base/file_names.h"
#include "util/units.h"

#include "present/gpu_text.h"
#include "present/view.h"
#include <stdlib.h>
#include <string.h>

#define COUNT(number) phi_show_count(number).text
#define BYTES(number) phi_show_bytes(number).text

const char *phi_advice_name(enum phi_advice_kind kind)
{
    static const char *const names[PHI_ADVICE_KINDS] = {
        "frame-arena", "double-frame",    "pool",     "reserve", "flyweight", "reuse",
        "keep",        "update-in-place", "compress", "unload"};
    return names[kind];
}

static char *describe_arena(const phi_advice *advice, const phi_advice_item *item)
{
    const char *frame = phi_frame_word(advice->scope);
    bool is_double = item->kind == PHI_ADVICE_DOUBLE_FRAME;
    PHI_AUTO char *when = is_double
                              ? phi_format("by the end of the next %s, and %s outlived their own",
                                           frame, COUNT(item->usage.past_frame))
                              : phi_format("in the %s that made them", frame);
    char *text = phi_format("All %s blocks died %s. The arena needs %s%s, for %s %u.",
                            COUNT(item->usage.allocated.blocks), when, is_double ? "twice " : "",
                            BYTES(item->demand.frame_bytes), frame, item->demand.fullest_frame);
    return text;
}

static char *describe_growth(const phi_growth *growth)
{
    const char *how = growth->realloc_steps == growth->steps ? "realloc"
                      : growth->realloc_steps                ? "realloc and by copying"
                                                             : "allocate, copy and free";
    uint64_t buffers = PHI_MAX(growth->buffers, 1);
    return phi_format(
        "%s buffer%s grew in %s steps by %s, which copied %s. The final size is %s%s.",
        COUNT(buffers), phi_plural(buffers), COUNT(growth->steps), how, BYTES(growth->copied_bytes),
        buffers > 1 ? "at most " : "", BYTES(growth->final_bytes));
}

char *phi_advice_evidence(const phi_advice *advice, const phi_advice_item *item)
{
    const phi_site_usage *usage = &item->usage;
    const char *frame = phi_frame_word(advice->scope);
    if (item->kind >= PHI_ADVICE_KEEP)
        return phi_gpu_advice_evidence(advice, item);
    switch (item->kind) {
    case PHI_ADVICE_POOL:
        return phi_format("%s blocks of %s lived for up to %s %ss. At most %s were live at once, "
                          "in %s %u, so the capacity is %s.",
                          COUNT(usage->allocated.blocks), BYTES(usage->max_size),
                          COUNT(usage->longest_frames + 1ull), frame,
                          COUNT(item->demand.peak_blocks), frame, item->demand.peak_frame,
                          COUNT(phi_advice_capacity(item)));
    case PHI_ADVICE_RESERVE:
        return describe_growth(&usage->growth);
    case PHI_ADVICE_FLYWEIGHT:
        return phi_format("%s live blocks held %s distinct value%s. Sharing them saves %s of %s.",
                          COUNT(item->live.blocks), COUNT(item->distinct),
                          phi_plural(item->distinct), BYTES(item->redundant.bytes),
                          BYTES(item->live.bytes));
    case PHI_ADVICE_REUSE:
        return phi_format("It made %s blocks with %s in all, and %s of them were garbage before "
                          "the game ended. Each is work for the collector.",
                          COUNT(usage->allocated.blocks), BYTES(usage->allocated.bytes),
                          COUNT(item->saves.blocks));
    default:
        return describe_arena(advice, item);
    }
}

char *phi_advice_objection(const phi_advice *advice, const phi_advice_item *withheld)
{
    const char *frame = phi_frame_word(advice->scope);
    const phi_site_usage *usage = &withheld->usage;
    if (!withheld->outlived_blocks)
        return phi_format("The blocks die young, but an arena would need %s, for %s %u.",
                          BYTES(phi_advice_arena_bytes(withheld)), frame,
                          withheld->demand.fullest_frame);
    return phi_format("%s of %s blocks outlived %s %s, by up to %s %ss. An arena would reuse their "
                      "memory; give them a path of their own first.",
                      COUNT(withheld->outlived_blocks), COUNT(usage->allocated.blocks),
                      withheld->kind == PHI_ADVICE_FRAME_ARENA ? "their" : "the next", frame,
                      COUNT(usage->longest_frames - (withheld->kind != PHI_ADVICE_FRAME_ARENA)),
                      frame);
}

/* The C library allocates for its own functions, and takes no allocator. */
static bool is_sealed(const phi_call_site *wrapper)
{
    return PHI_FILE_IS(wrapper->module->name, "libc") && !strstr(wrapper->qualified, "dup") &&
           !strstr(wrapper->qualified, "alloc");
}

static void caution_on_call_site(const phi_advice *advice, const phi_advice_item *item,
                                 phi_texts *out)
{
    phi_callstack path = phi_callstack_of(advice->scope->callstacks, item->stack);
    if (path.wrappers + item->callers >= path.count)
        return;
    if (item->callers) {
        PHI_AUTO char *name = phi_call_site_label(path.calls[path.wrappers + item->callers]);
        *PHI_PUSH(out) =
            item->outlived_blocks
                ? phi_format("Change only the calls that come through %s: %s block%s of other "
                             "callers outlived the pattern.",
                             name, COUNT(item->outlived_blocks), phi_plural(item->outlived_blocks))
                : phi_format("This is for the calls that come through %s; other callers differ.",
                             name);
    }
    const phi_module *module = path.calls[path.wrappers]->module;
    if (path.wrappers && is_sealed(path.calls[path.wrappers - 1]))
        *PHI_PUSH(out) = phi_format("The C library makes these calls inside %s, which takes no "
                                    "allocator; call it less often instead.",
                                    path.calls[path.wrappers - 1]->qualified);
    else if (phi_module_is_installed(module) && path.calls[path.wrappers]->party != PHI_PARTY_GAME)
        *PHI_PUSH(out) = phi_format("This code is in the installed library %s.", module->name);
}

static void caution_on_pool(const phi_advice *advice, const phi_advice_item *item, phi_texts *out)
{
    const phi_demand *demand = &item->demand;
    const phi_site_usage *usage = &item->usage;
    if (usage->past_frame && usage->past_frame <= usage->allocated.blocks / 5)
        *PHI_PUSH(out) =
            phi_format("Most die in their %s, but %s outlived it, so an arena is not safe.",
                       phi_frame_word(advice->scope), COUNT(usage->past_frame));
    if (10 * demand->peak_blocks > 13 * demand->early_peak_blocks &&
        10 * demand->final_blocks >= 9 * demand->peak_blocks)
        *PHI_PUSH(out) = phi_strdup("The live count was still rising at the end, so a longer run "
                                    "may need more; see `panoheap leaks`.");
    if (demand->threads > 1)
        *PHI_PUSH(out) = phi_format("Up to %u threads allocate or free these in one %s; give each "
                                    "a pool, or share one through ph_locked.",
                                    demand->threads, phi_frame_word(advice->scope));
}

static void caution_on_arena(const phi_advice *advice, const phi_advice_item *item, phi_texts *out)
{
    const phi_demand *demand = &item->demand;
    if (advice->scope->replay.frame_source == PHI_FRAMES_TIME)
        *PHI_PUSH(out) = phi_strdup("Lifetimes are in time slices. Confirm them with real frames "
                                    "(--frames function:NAME or ph_mark_frame) first.");
    if (demand->steady_frame_bytes < demand->frame_bytes / 2)
        *PHI_PUSH(out) =
            phi_format("Between warm-up and shutdown, no %s takes more than %s.",
                       phi_frame_word(advice->scope), BYTES(demand->steady_frame_bytes));
    if (demand->allocating_threads > 1 && item->kind == PHI_ADVICE_DOUBLE_FRAME)
        *PHI_PUSH(out) = phi_format("Up to %u threads allocate these; give each an arena, or share "
                                    "one through ph_locked.",
                                    demand->allocating_threads);
}

phi_texts phi_advice_cautions(const phi_advice *advice, const phi_advice_item *item)
{
    phi_texts out = {0};
    if (item->kind >= PHI_ADVICE_KEEP) {
        char *caution = phi_gpu_advice_caution(advice, item);
        if (caution)
            *PHI_PUSH(&out) = caution;
        return out;
    }
    if (item->usage.recorded)
        *PHI_PUSH(&out) = phi_format("This rests on %s samples. Other blocks may live longer or "
                                     "have other sizes, so confirm it without --sample.",
                                     COUNT(item->usage.recorded));
    caution_on_call_site(advice, item, &out);
    if (item->kind != PHI_ADVICE_FLYWEIGHT &&
        item->usage.steady_calls < item->usage.allocated.blocks / 2)
        *PHI_PUSH(&out) = phi_format("Only %s of its calls come between warm-up and shutdown.",
                                     COUNT(item->usage.steady_calls));
    if (item->kind == PHI_ADVICE_POOL)
        caution_on_pool(advice, item, &out);
    else if (item->kind == PHI_ADVICE_FLYWEIGHT)
        *PHI_PUSH(&out) = phi_strdup("A scan sees one moment. Share these only if the game never "
                                     "writes to them afterwards.");
    else if (item->kind < PHI_ADVICE_POOL)
        caution_on_arena(advice, item, &out);
    return out;
}

void phi_json_remedy(phi_json *json, const phi_advice *advice, const phi_advice_item *item)
{
    phi_json_owned(json, "evidence", phi_advice_evidence(advice, item));
    phi_texts cautions = phi_advice_cautions(advice, item);
    phi_json_array(json, "cautions");
    for (size_t i = 0; i < cautions.count; i++)
        phi_json_string(json, NULL, cautions.items[i]);
    phi_json_end(json);
    phi_texts_fini(&cautions);
    if (item->kind >= PHI_ADVICE_KEEP)
        phi_json_owned(json, "remedy", phi_gpu_advice_remedy(advice, item));
    else
        phi_json_owned(json, "code", phi_advice_code(advice, item));
}
