#include "analysis/phases.h"

/* What is live of one level's blocks. */
typedef struct {
    const phi_phase *loading; /* NULL before there is a level */
    PHI_VECTOR(phi_site) by_stack;
} level;

typedef struct {
    phi_phases_result *all;
    phi_suppressions *suppressions;
    level previous, current;
    phi_phase_figures *now; /* NULL outside the range */
    uint64_t live_bytes, frame_allocations, time_ns;
    uint32_t frame;
    uint64_t sample_bytes;
    phi_variances variances; /* of the current phase */
} counter;

static void add_to_level(level *owner, const phi_block *block, phi_amount change, double variance)
{
    phi_site *site = PHI_AT(&owner->by_stack, block->stack);
    site->stack = block->stack;
    phi_amount_add(&site->amount, change);
    site->variance += variance;
}

/* Returns the change in the variance of what is live. */
static double take_variance(counter *own, const phi_event *event)
{
    double variance = phi_block_variance(&event->block);
    bool frees = event->kind == PHI_EVENT_FREE;
    bool is_new = own->now && event->block.frame >= own->now->phase.first;
    double grown = event->kind == PHI_EVENT_INHERIT ? 0 : frees && is_new ? -variance : variance;
    phi_variances_take(&own->variances, event, grown);
    phi_variances_note_peak(&own->variances, own->sample_bytes, event);
    if (is_new)
        own->now->kept_variance += grown;
    return frees ? -variance : variance;
}

static void take_block(counter *own, const phi_event *event)
{
    const phi_block *block = &event->block;
    uint64_t count = phi_block_count(block);
    double variance = own->sample_bytes ? take_variance(own, event) : 0;
    phi_amount change = {block->size, phi_is_transfer(event) ? 0 : count};
    if (event->kind == PHI_EVENT_FREE)
        change = (phi_amount){-block->size, -count};
    own->live_bytes += change.bytes;
    phi_phase_figures *now = own->now;
    if (!now)
        return;
    own->frame_allocations += event->kind == PHI_EVENT_ALLOC ? count : 0;
    if (own->live_bytes > now->peak_bytes) {
        now->peak_bytes = own->live_bytes;
        now->peak_frame = own->frame;
    }
    if (block->frame >= now->phase.first)
        phi_amount_add(&now->kept, change);
    if (own->current.loading && block->frame >= own->current.loading->first)
        add_to_level(&own->current, block, change, variance);
    else if (own->previous.loading && block->frame >= own->previous.loading->first)
        add_to_level(&own->previous, block, change, variance);
}

static void open_phase(counter *own, phi_phase_figures *figures)
{
    own->now = figures;
    own->variances = phi_variances_restart(&own->variances);
    phi_variances_note_peak(&own->variances, own->sample_bytes, NULL);
    figures->start_bytes = figures->peak_bytes = own->live_bytes;
    figures->peak_frame = figures->phase.first;
    if (figures->phase.name.kind != PHI_PHASE_LOADING)
        return;
    free(own->previous.by_stack.items);
    own->previous = own->current;
    own->current = (level){.loading = &figures->phase};
}

/* The next level has just loaded. */
static void list_left_behind(counter *own)
{
    phi_left_behind left = {.loading = *own->previous.loading,
                            .play = own->now[-1].phase,
                            .next_loading = own->now->phase};
    for (size_t i = 0; i < own->previous.by_stack.count; i++) {
        const phi_site *site = &own->previous.by_stack.items[i];
        if (!site->amount.blocks)
            continue;
        if (phi_suppressions_match(own->suppressions, own->all->query.scope->callstacks,
                                   site->stack))
            phi_amount_add(&left.suppressed, site->amount);
        else
            *PHI_PUSH(&left.sites) = *site;
    }
    phi_sites_rank(&left.sites, PHI_BY_BYTES);
    phi_query_own(&own->all->query, left.sites.items);
    left.total = phi_sites_total(&left.sites);
    *PHI_PUSH(&own->all->levels) = left;
}

static void end_frame(counter *own, const phi_event *event)
{
    phi_phase_figures *now = own->now, *phases = own->all->phases.items;
    if (now) {
        now->duration_ns += phi_excess(event->time_ns, own->time_ns);
        now->allocations += own->frame_allocations;
        now->busiest_allocations = PHI_MAX(now->busiest_allocations, own->frame_allocations);
        now->end_bytes = own->live_bytes;
        now->variances = own->variances;
    }
    own->frame_allocations = 0;
    own->time_ns = event->time_ns;
    own->frame = event->frame + 1;
    if (now && event->frame == now->phase.last) {
        if (now->phase.name.kind == PHI_PHASE_LOADING && own->previous.loading)
            list_left_behind(own);
        own->now = NULL;
        if (now + 1 < phases + own->all->phases.count)
            open_phase(own, now + 1);
    } else if (own->all->phases.count && own->frame == phases->phase.first) {
        open_phase(own, phases);
    }
}

static void feed(void *self, const phi_event *event)
{
    if (event->kind <= PHI_EVENT_FREE || event->kind == PHI_EVENT_INHERIT)
        take_block(self, event);
    else if (event->kind == PHI_EVENT_FRAME)
        end_frame(self, event);
}

phi_phases_result *phi_query_phases(const phi_scope *scope, phi_suppressions *suppressions)
{
    /* Phases are made of whole frames, so a range that starts or ends at a mark takes its frame. */
    phi_phases_result *all = phi_query_new(scope, sizeof *all);
    phi_scope *rounded = phi_query_own(&all->query, phi_zalloc(1, sizeof *rounded));
    *rounded = *scope;
    rounded->from.mark = rounded->to.mark = rounded->until.mark = 0;
    all->query.scope = rounded;

    PHI_AUTO phi_phases phases = phi_phases_find(scope);
    for (size_t i = 0; i < phases.count; i++) {
        phi_phase phase = phases.items[i];
        phase.first = PHI_MAX(phase.first, scope->from.frame);
        phase.last = PHI_MIN(phase.last, scope->to.frame);
        if (phase.first <= phase.last)
            *PHI_PUSH(&all->phases) = (phi_phase_figures){.phase = phase};
    }
    counter own = {all, suppressions, .time_ns = phi_scope_process(scope)->start_ns, .frame = 1,
                   .sample_bytes = phi_scope_sample_bytes(scope)};
    if (all->phases.count && scope->from.frame == 1)
        open_phase(&own, all->phases.items);
    phi_query_add(&all->query, (phi_consumer){&own, .feed = feed});
    phi_query_run(&all->query);
    free(own.previous.by_stack.items);
    free(own.current.by_stack.items);
    phi_query_own(&all->query, all->phases.items);
    phi_query_own(&all->query, all->levels.items);
    return all;
}
