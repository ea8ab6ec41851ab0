#include "analysis/budgets/attached.h"

#include "analysis/budgets/subjects.h"
#include "heap/arenas.h"
#include "util/text.h"
#include "util/units.h"

#define ADVICE "record it from its start"

static void feed(void *self, const phi_event *event)
{
    phi_earlier_frees *frees = self;
    if (event->kind != PHI_EVENT_CALL || event->as.call.outcome != PHI_OUTCOME_UNKNOWN_BLOCK ||
        !frees->breakdown->stats.is_steady)
        return;
    frees->count++;
    frees->last_frame = event->frame;
}

void phi_earlier_frees_init(phi_earlier_frees *frees, phi_query *query,
                            const phi_breakdown *breakdown)
{
    *frees = (phi_earlier_frees){.breakdown = breakdown};
    if (query->scope->trace->is_attached)
        phi_query_add(query, (phi_consumer){frees, .ignores_calls = true, .feed = feed});
}

static const phi_heap_kind *kind_of(const phi_scope *scope, const phi_verdict *verdict)
{
    return phi_limit_is_mapped(verdict->kind) ? &phi_mapped_kind
                                              : phi_subject_heap_kind(verdict->subject, scope);
}

static bool has_earlier_arena(const phi_breakdown *breakdown)
{
    return phi_stats_find(&breakdown->arenas.stats, PHI_UNNAMED_ARENA) >= 0;
}

/* Earlier blocks would only add to a peak, and their frees only take from growth. But an earlier
 * mapping can grow unseen, and new blocks may go uncounted for lack of an earlier name. */
static char *explain_pass(const phi_breakdown *breakdown, const phi_verdict *verdict)
{
    const phi_trace *trace = breakdown->scope->trace;
    const phi_heap_kind *kind = kind_of(breakdown->scope, verdict);
    enum phi_limit_kind base = phi_limit_base(verdict->kind);
    if (base == PHI_LIMIT_BYTES || base == PHI_LIMIT_RSS ||
        (base == PHI_LIMIT_GROWTH && kind == &phi_mapped_kind))
        return phi_strdup("what the game held before --pid attached is unknown; " ADVICE);
    if (kind == &phi_arena_kind && has_earlier_arena(breakdown))
        return phi_strdup("an arena from before --pid attached may have this name too; " ADVICE);
    if (verdict->budget->kind == PHI_BUDGET_SYSTEM && !verdict->subject.is_arena &&
        (trace->has_missed_marks || phi_budget_is_tag(trace, verdict->budget)))
        return phi_strdup("the game uses marks.h, so a thread may have pushed this system before "
                          "--pid attached; " ADVICE);
    return NULL;
}

static bool may_lack_frees(const phi_scope *scope)
{
    for (size_t i = 0; i < scope->trace->caveats.count; i++) {
        const phi_recorded_caveat *caveat = &scope->trace->caveats.items[i];
        if (caveat->kind == PHI_CAVEAT_INEXACT && caveat->process == scope->replay.process)
            return true;
    }
    return false;
}

/* Only a full recording of malloc has the free of each earlier block, and not its size. */
static char *explain_failure(const phi_earlier_frees *frees, const phi_verdict *verdict)
{
    const phi_scope *scope = frees->breakdown->scope;
    enum phi_limit_kind base = phi_limit_base(verdict->kind);
    bool is_malloc = kind_of(scope, verdict) == &phi_malloc_kind;
    if ((base == PHI_LIMIT_GROWTH || base == PHI_LIMIT_BYTES) && is_malloc && may_lack_frees(scope))
        return phi_format("it seems to be %s, but some frees may have been missed; " ADVICE,
                          phi_show_bytes(verdict->measured).text);
    if (base != PHI_LIMIT_GROWTH)
        return NULL;
    if (!is_malloc || scope->heap.kind != &phi_malloc_kind || frees->breakdown->stats.sample_bytes)
        return phi_format("new blocks grew by %s, but may have replaced ones from before --pid "
                          "attached; " ADVICE,
                          phi_show_bytes(verdict->measured).text);
    if (!frees->count)
        return NULL;
    return phi_format("new blocks grew by %s, but may have replaced the %s from before --pid "
                      "attached that it freed up to frame %u; set warmup past that, or " ADVICE,
                      phi_show_bytes(verdict->measured).text, phi_show_count(frees->count).text,
                      frees->last_frame);
}

char *phi_verdict_explain_attaching(const phi_verdict *verdict, const phi_earlier_frees *frees)
{
    if (!frees->breakdown->scope->trace->is_attached)
        return NULL;
    return verdict->outcome == PHI_PASSED ? explain_pass(frees->breakdown, verdict)
                                          : explain_failure(frees, verdict);
}
