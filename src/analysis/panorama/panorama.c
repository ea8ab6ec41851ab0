#include "analysis/panorama/panorama.h"
#include "analysis/budgets/phased.h"

enum { COLUMNS_MAX = 4096, MAP_CELLS_MAX = 9600, SLOWEST_CALLS = 40, JUMPS = 6, PHASES = 24 };

/* The order matters: some read a frame's figures before the breakdown closes it. */
static phi_panorama *start(const phi_scope *scope, phi_suppressions *suppressions,
                           phi_consumer observer, bool is_baseline)
{
    phi_panorama *all = phi_query_new(scope, sizeof *all);
    phi_timeline_init(&all->timeline, &all->query);
    phi_downsample_init(&all->downsample, &all->query, &all->breakdown, &all->timeline,
                        COLUMNS_MAX);
    if (!is_baseline)
        phi_notable_init(&all->notable, &all->query, &all->timeline, &all->breakdown.stats);
    phi_breakdown_init(&all->breakdown, &all->query);
    phi_leaks_init(&all->leaks, &all->query, &all->breakdown, suppressions);
    phi_query_add(&all->query, observer);
    return all;
}

phi_panorama *phi_query_baseline_panorama(const phi_scope *scope, phi_suppressions *suppressions,
                                          phi_consumer observer)
{
    phi_panorama *all = start(scope, suppressions, observer, true);
    phi_query_run(&all->query);
    return all;
}

static bool has_marks(const phi_scope *scope)
{
    phi_replay_desc desc = scope->replay;
    desc.ignores_calls = true;
    phi_replay *replay = phi_replay_open(scope->trace, &desc);
    const phi_event *event;
    while ((event = phi_replay_next(replay)) && event->kind != PHI_EVENT_MARK)
        continue;
    bool is_found = event != NULL;
    phi_replay_close(replay);
    return is_found;
}

static void explain_jumps(phi_panorama *all)
{
    const phi_scope *whole = all->query.scope;
    PHI_AUTO phi_jump_list jumps = phi_jumps_list(&all->rises, JUMPS);
    for (size_t i = 0; i < jumps.count; i++) {
        const phi_jump *jump = &jumps.items[i];
        phi_scope *scope = phi_query_own(&all->query, phi_zalloc(1, sizeof *scope));
        *scope = *whole;
        scope->heap = jump->heap;
        scope->from = jump->frame == whole->from.frame ? whole->from : (phi_bound){jump->frame, 0};
        scope->to = scope->until = (phi_bound){jump->frame, 0};
        phi_selection *allocated = phi_query_selection(scope, &(phi_selection_desc){0});
        phi_query_adopt(&all->query, &allocated->query);
        phi_explained_jump *at = PHI_PUSH(&all->jumps);
        for (; at > all->jumps.items && at[-1].jump.frame > jump->frame; at--)
            *at = at[-1];
        *at = (phi_explained_jump){*jump, allocated};
    }
    phi_query_own(&all->query, all->jumps.items);
}

/* The first replay. The phases are the whole run's, so beside a narrower scope they take their own.
 * A late page spares itself that if it has marks. */
static void survey(phi_panorama *all)
{
    const phi_scope *scope = all->query.scope;
    phi_query *first = phi_query_adopt(&all->query, phi_query_new(scope, sizeof *first));
    phi_advice_init(&all->advice, first);
    const phi_frame_activity *frames = phi_scope_is_whole(scope) ? phi_loads_measure(first) : NULL;
    phi_query_run(first);
    phi_advice_choose(&all->advice, &all->query);
    if (frames)
        all->phases = phi_phases_of(scope, frames);
    else if (scope->from.frame <= 1 || !has_marks(scope))
        all->phases = phi_phases_find(scope);
    phi_query_own(&all->query, all->phases.items);
}

phi_panorama *phi_query_panorama(const phi_scope *scope, phi_suppressions *suppressions,
                                 phi_consumer observer, const phi_panorama *baseline)
{
    phi_panorama *all = start(scope, suppressions, observer, false);
    phi_query *query = &all->query;
    phi_heap_stats_init(&all->mappings, query, &phi_mapped_kind);
    phi_heap_stats_init(&all->gpu, query, &phi_gpu_kind);
    if (phi_heap_is_malloc(&scope->heap)) {
        phi_heap_stats_init(&all->hooked, query, &phi_hooked_kind);
        phi_heap_stats_init(&all->scripts, query, &phi_script_kind);
    }
    phi_account_init(&all->account, query);
    phi_party_totals_init(&all->parties, query);
    phi_histograms_init(&all->histograms, query, &all->breakdown);
    phi_fragmentation_init(&all->fragmentation, query, &all->breakdown, MAP_CELLS_MAX);
    phi_spikes_init(&all->spikes, query, SLOWEST_CALLS);
    phi_call_counts_init(&all->call_counts, query);
    phi_faults_init(&all->faults, query);
    phi_verdicts_init(&all->verdicts, query, &all->breakdown);
    phi_keep_large_blocks_mapped();
    survey(all);
    phi_phase_sites_init(&all->phase_sites, query, &all->phases, &all->breakdown.stats, PHASES);
    phi_jumps_init(&all->rises, query);
    phi_query_run(query);
    phi_advice_conclude(&all->advice);
    explain_jumps(all);
    phi_verdicts_judge(&all->verdicts, baseline ? &baseline->breakdown : NULL, !baseline);
    phi_verdicts_keep_to_phases(&all->verdicts, query);
    return all;
}
