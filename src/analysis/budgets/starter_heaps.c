#include "analysis/budgets/starter_heaps.h"

#include "analysis/budgets/gate_total.h"
#include "config/signature.h"
#include "config/spelling.h"
#include "util/text.h"

typedef struct {
    phi_run_spread peak;
    bool is_doubted; /* `check` would not judge a limit on it */
    bool needs_gpu;  /* so a headless run in CI has no such heap */
} measured;

static bool is_doubted(const phi_scope *scope, const phi_heap_kind *kind, const char *name)
{
    phi_scope of_heap = *scope;
    of_heap.heap = (phi_heap){.kind = kind, .name = name};
    PHI_AUTO char *doubt = phi_worst_caveat(&of_heap, PHI_EFFECT_MISSING);
    return doubt != NULL;
}

static measured measure(const phi_starter_run *runs, size_t count, const char *name)
{
    measured found = {0};
    for (const phi_starter_run *run = runs; run < runs + count; run++) {
        for (size_t i = 0; i < PHI_COUNT(run->heaps); i++) {
            const phi_heap_stats *heaps = &run->heaps[i];
            int at = phi_stats_find(&heaps->stats, name);
            if (at < 0 || !heaps->stats.categories.items[at].has_had_blocks)
                continue;
            const phi_category *heap = &heaps->stats.categories.items[at];
            phi_run_spread_add_estimate(&found.peak, heap->peak.bytes,
                                        phi_stats_errors(&heaps->stats, heap).peak_bytes);
            found.is_doubted |= is_doubted(run->breakdown.scope, heaps->kind, name);
            found.needs_gpu = heaps->kind == &phi_gpu_kind;
            break;
        }
    }
    return found;
}

static void put_key(char **text, const char *key, const char *value)
{
    PHI_AUTO char *line = phi_config_spell_hook(key, value);
    phi_append(text, "%s\n", line);
}

static void put_hooks(char **text, const phi_budget *section)
{
    const char *required = NULL;
    for (size_t i = 0; i < section->hooks.count; i++) {
        const phi_patch_request *hook = &section->hooks.items[i];
        if (hook->requires != required)
            put_key(text, "requires", hook->requires);
        required = hook->requires;
        put_key(text, phi_signature_key(hook->role), hook->signature);
    }
}

/* `kept` is the section that hooks it, or NULL. */
static void put_heap(char **text, const phi_starter_run *runs, size_t count, const char *name,
                     const phi_budget *kept)
{
    measured heap = measure(runs, count, name);
    if (!kept && !heap.peak.runs)
        return;
    bool is_noisy = count > 1 && !phi_run_spread_is_steady(&heap.peak, 0);
    const char *off = heap.is_doubted || heap.needs_gpu || is_noisy ? "; " : "";
    PHI_AUTO char *head = phi_config_spell_section(PHI_BUDGET_HEAP, name, kept && kept->is_exact);
    phi_append(text, "\n%s%s\n", kept ? "" : off, head);
    if (kept)
        put_hooks(text, kept);
    if ((kept && kept->optional) || (!*off && heap.peak.runs && heap.peak.runs < count))
        phi_append(text, "optional = yes\n");
    if (!heap.peak.runs)
        return;
    uint64_t limit =
        count > 1 ? phi_run_spread_limit(&heap.peak, 0)
                  : phi_starter_headroom(heap.peak.most) + phi_starter_error_room(heap.peak.error);
    phi_append(text, "%smax_bytes = %-*s ; %s %s\n", off, *off ? 26 : 28,
               phi_starter_spell_bytes(limit).text,
               heap.is_doubted ? "a caveat keeps it from being judged; peaked at"
               : is_noisy      ? "too noisy to gate:"
                               : "peaked at",
               (count > 1 ? phi_gate_show_spread(&heap.peak, phi_show_bytes)
                          : phi_show_bytes(heap.peak.most))
                   .text);
}

static bool is_new(phi_strings *written, const char *name)
{
    PHI_AUTO char *lower = phi_text_lower(phi_strdup(name));
    size_t known = written->texts.count;
    return phi_strings_intern(written, lower) == known;
}

void phi_starter_put_heaps(char **text, const phi_starter_run *runs, size_t count)
{
    const phi_scope *scope = runs->breakdown.scope;
    phi_strings written = {0};
    for (size_t i = 0; i < scope->config->budgets.count; i++) {
        const phi_budget *section = &scope->config->budgets.items[i];
        if (!section->hooks.count)
            continue;
        is_new(&written, section->name);
        put_heap(text, runs, count, section->name, section);
    }
    for (size_t run = 0; phi_starter_is_whole_game(scope) && run < count; run++) {
        for (size_t i = 0; i < PHI_COUNT(runs->heaps); i++) {
            const phi_heap_stats *heaps = &runs[run].heaps[i];
            for (size_t j = 0; j < heaps->list.count; j++) {
                const char *name = heaps->stats.categories.items[j].name;
                if (!heaps->list.items[j].is_hidden && is_new(&written, name))
                    put_heap(text, runs, count, name, NULL);
            }
        }
    }
    phi_strings_fini(&written);
}
